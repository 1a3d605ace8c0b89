"""The risk model, and portfolios. docs/reference/risk-model.md has the equations.

From closes to a forecast of all stocks:

| Module | Gives |
|---|---|
| `margins/` | `StockForecasts`: nine quantiles for each stock |
| `dependence/` | How the stocks move together |
| `joint` | A `JointForecast`: both of those, from one origin over one horizon |
| `model`, `saved_model` | `RiskModel`, which makes one from closes, and its file |

From holdings to a portfolio's weights:

| Module | Gives |
|---|---|
| `listings`, `exchange_rates` | Each ticker's market, currency and unit; the user's rates |
| `match_holdings`, `reconcile` | The listing that each row means, checked against its close |
| `placement` | The markets that those rows are in, and the currency that they are measured in |
| `portfolio` | A `Portfolio`: all of that, from a file, table, Series or mapping |
| `universe`, `valuation` | Closes and rates on one calendar; the weights and capital at them |

And from both to its risk:

| Module | Gives |
|---|---|
| `proxies`, `context` | A forecast for each holding that the model gave none |
| `portfolio_risk` | A `PortfolioRisk`: one portfolio's quantiles, contributions and paths |
| `portfolio_figures` | The same quantiles for many portfolios and origins, as a backtest needs |
| `notices` | What its holder has to be told |
"""
