"""The inputs of the sample run folders."""

import drnflow
from drnflow.data.simulated import SIMULATED_CALENDARS
from drnflow.models.baselines.naive import Trailing

# Markup in HTML, a broken formula in matplotlib, and a script that matplotlib's font lacks.
AWKWARD = r"<b>$\x$&株"


class Own(Trailing):
    name = "_own"  # matplotlib's legends skip such names


def sample_prices():
    prices = drnflow.simulate_markets("2011-01-01", "2012-03-30", stocks=12)
    prices["sim_london"].columns = [f"{AWKWARD}{number}" for number in range(12)]
    prices["sim_london"].iloc[100, 0] *= 10  # a bad print, which puts a ticker in `quality`
    return prices


def sample_settings(out, **changes):
    return drnflow.Settings(
        out=out,
        calendar=SIMULATED_CALENDARS,
        target="sim_london",
        start="2011-03-01",
        train_size=80,
        validation_size=20,
        test_size=90,
        report=False,
        **changes,
    )
