"""Reading a run folder, and showing it.

Reading, from the bottom up: `tables` (rows), `portfolio_view` and `view` (one portfolio and one
target, day by day), and `results` (what a user asks of a folder). These know nothing of the rest.

What is said: `outlook`, `verdict`, `moments`, `scores`, `portfolios`, `holdings`, `findings`,
`notes` and `charts` turn a view into plain `blocks`. `contents` puts them in the
page's order, and `brief` in that of one screen.

Where it goes: `html`, `terminal`, `markdown` and `plots`. `run` joins `results` and `plots`.
"""
