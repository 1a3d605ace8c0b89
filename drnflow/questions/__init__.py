"""The questions that are put to a portfolio, in `drnflow risk` and in `Run.ask`.

Each is a function of a `JointForecast` and a `Portfolio` that returns a table, so the terminal,
the page and Python share it:

| Module | Answers |
|---|---|
| `contributions` | What each holding, or each group of them, adds to the risk |
| `stresses` | What if a market, a stock or a rate moves so far |
| `replay` | What it would have made over a period in the past |
| `trades` | What the portfolio is after some trades |
| `changes` | Why its risk differs from that of an earlier day |

To add a question:

1. Write that function, in a module here.
2. In `ask.py`, write the few lines that call it for a folder, and list them in `QUESTIONS`.
   `_grouped` is the shortest one to follow. A new figure that has a value in money goes in
   `_IN_MONEY`.
3. Give it an option of the same name in `_OPTIONS` of `reports/risk_command.py`, and print its
   rows in `blocks` of `reports/risk_text.py`.
4. Name it in the docstring of `Run.ask`, and in the two tables of docs/guide/portfolios.md.
5. Give it an example in tests/questions/test_more_questions.py, which then checks steps 3 and 4.
"""
