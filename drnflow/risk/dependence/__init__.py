"""How assets move together. docs/reference/risk-model.md gives each step as an equation.

| Module | Gives |
|---|---|
| `daily` | Returns in their own volatilities, and the weights of past days |
| `funds` | The assets that a basket of the others replicates |
| `markets` | Which assets make one market, and how markets are correlated |
| `shrinkage` | The residuals' correlations, with chance taken out |
| `estimate` | A `Dependence`: all of those, as known at some origins |
| `mixture` | The fat, skewed tails that all assets share |
| `copula` | A `Copula`: that estimate, joined to the assets' own forecasts over one horizon |
| `integral` | A portfolio's distribution, without drawing |
| `draws`, `stress` | Joint draws, free or given the moves of some assets |
"""
