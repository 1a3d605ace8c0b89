"""The largest inputs that drnflow accepts, each well above real use."""

MAX_FILE_BYTES = 1_000_000_000
MAX_TICKERS = 20_000
MAX_DAYS = 60_000
MAX_PRICES = 100_000_000  # tickers times days, in one market
MAX_BINS = 2_000
MAX_HORIZON = 250
MAX_SWEEP_RUNS = 10_000
MAX_SCENARIO_CELLS = 500_000_000  # draws times tickers
