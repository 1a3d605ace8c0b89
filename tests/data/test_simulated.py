import numpy as np
import pandas as pd
import pytest
from scipy.stats import kurtosis

from drnflow import InputError, simulate_markets, simulated_sector


def test_the_same_seed_gives_the_same_prices():
    first, again, other = (simulate_markets(end="2006-06-30", seed=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first["sim_tokyo"], again["sim_tokyo"])
    assert not first["sim_tokyo"].equals(other["sim_tokyo"])


def test_simulated_markets_have_the_features_of_real_ones():
    markets = simulate_markets()
    london = markets["sim_london"]
    moves = pd.DataFrame({name: np.log(it).diff().mean(axis=1) for name, it in markets.items()})
    assert moves.corr().min(axis=None) > 0.2
    assert moves["sim_london"].corr(moves["sim_new_york"].shift()) > 0.2
    assert abs(moves["sim_new_york"].corr(moves["sim_london"].shift())) < 0.15
    size = moves["sim_london"].abs()
    assert size.corr(size.shift(5)) > 0.1
    assert kurtosis(moves["sim_london"].dropna()) > 3
    assert moves["sim_london"].min() < -0.06
    assert "2007-07-04" in london.index
    assert "2007-07-04" not in markets["sim_new_york"].index
    assert london.iloc[0].isna().any()
    assert london.iloc[-1].isna().any()
    assert london.attrs["simulated"]


def test_stocks_of_a_sector_move_together_beyond_the_market():
    moves = np.log(simulate_markets()["sim_new_york"].dropna(axis=1)).diff()
    links = moves.sub(moves.mean(axis=1), axis=0).corr().to_numpy()
    sectors = np.array([simulated_sector(ticker) for ticker in moves])
    same = sectors[:, None] == sectors
    assert len(set(sectors)) == 4
    assert links[same & ~np.eye(len(same), dtype=bool)].mean() > 0.1
    assert links[~same].mean() < 0


def test_a_real_ticker_has_no_simulated_sector():
    with pytest.raises(InputError, match="not a simulated ticker"):
        simulated_sector("BP.L")


@pytest.mark.parametrize(
    "bad", [{"start": "soon"}, {"end": "2001-01-01"}, {"stocks": -1}, {"seed": -1}]
)
def test_a_bad_argument_gets_a_message(bad):
    with pytest.raises(InputError, match="Give "):
        simulate_markets(**bad)
