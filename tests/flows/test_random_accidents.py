"""A daily folder under random runs of accidents, on simulated prices."""

import shutil

import numpy as np
import pandas as pd
import pytest

import drnflow
from drnflow import DrnflowError, InputError
from drnflow.store.folder import RunFolder
from drnflow.store.schemas import RECORDS
from tests.small import files_in, small_prices, small_settings

FOLDERS = {
    "smoothed": {"models": "drn", "bins": 20},
    "two targets": {"target": "sim_london,sim_tokyo"},
    "cumulative": {"target": "sim_london,sim_tokyo", "cumulative": True},
}
MARKETS = ["sim_london", "sim_tokyo"]
ACCIDENTS = [
    "short",
    "rolling",
    "newest",
    "mistyped",
    "gap",
    "outage",
    "leavers",
    "dividend",
    "other",
]


class Vendor:
    """The true prices, and what an accident makes of their delivery."""

    def __init__(self, random):
        self.random, self.truth = random, {name: small_prices()[name] for name in MARKETS}
        self.misdated = set()

    def good(self, day):
        return {name: frame.loc[:day].copy() for name, frame in self.truth.items()}

    def spoiled(self, accident, name, day, stored_to):
        frame, count = self.good(day)[name], self.random.integers
        if accident == "dividend":
            self.truth[name] *= self.random.uniform(0.9, 1, frame.shape[1])
            return self.good(day)[name].loc[stored_to - pd.Timedelta(days=7) :]
        if accident == "mistyped" and frame.index[-1] > stored_to:
            wrong = frame.index[-1] + pd.Timedelta(days=int(self.random.choice([7, 364, 36400])))
            self.misdated.add(wrong)
            return frame.rename(index={frame.index[-1]: wrong})
        if accident == "other":
            other = small_prices(day)["sim_new_york"].iloc[: -count(1, 30)]
            return other.set_axis(frame.columns, axis=1) if count(2) else other
        return {
            "short": frame.iloc[: -count(1, 60)],
            "rolling": frame.iloc[-40:],
            "newest": frame.iloc[-count(1, 4) :],
            "gap": frame.drop(frame.index[-count(12, 40) : -count(1, 4)]),
            "outage": frame.loc[:stored_to],
            "leavers": frame.iloc[:, count(1, 5) :],
        }.get(accident, frame)


def contents(out):
    prices = {name: pd.read_parquet(out / "prices" / f"{name}.parquet") for name in MARKETS}
    return prices, {table: RunFolder(out).read(table).to_pandas() for table in RECORDS}


def assert_nothing_lost(before, after, vendor):
    for name in MARKETS:
        old, new = (
            each[0][name].drop(vendor.misdated, errors="ignore") for each in (before, after)
        )
        assert (new.reindex_like(old).notna() | old.isna()).all(axis=None)
        scales = np.log(new / vendor.truth[name].reindex_like(new))
        assert (scales.max() - scales.min()).max() < 1e-9  # so no return is false
    for table, key in RECORDS.items():
        pd.testing.assert_frame_equal(
            after[1][table].merge(before[1][table][key]), before[1][table]
        )


def drive(folder, changes, accidents, seed):
    random = np.random.default_rng(seed)
    vendor, first = Vendor(random), pd.Timestamp("2011-07-01")
    calendar = {name: drnflow.SIMULATED_CALENDARS[name] for name in MARKETS}
    settings = small_settings(
        folder / "run", calendar=calendar, test_size=20, horizons=2, **changes
    )
    drnflow.forecast(settings, prices=vendor.good(first), as_of=first)
    day, last = first, pd.Timestamp("2011-10-31")
    for step, accident in enumerate(accidents):
        day = min(
            day + pd.offsets.BDay(random.choice([1, 2, 14, 25], p=[0.3, 0.2, 0.3, 0.2])), last
        )
        name, before, files = random.choice(MARKETS), contents(settings.out), files_in(settings.out)
        stored_to = before[0][name].drop(vendor.misdated, errors="ignore").index[-1]
        prices = vendor.good(day) | {name: vendor.spoiled(accident, name, day, stored_to)}
        if accident == "other":
            with pytest.raises(InputError, match="does not continue"):
                drnflow.forecast(settings, prices=prices, as_of=day)
            assert files_in(settings.out) == files
            continue
        try:
            drnflow.forecast(settings, prices=prices, as_of=day)
        except DrnflowError as error:
            if name not in settings.targets or f"{name} are out of date" not in str(error):
                raise
        after = contents(settings.out)
        assert_nothing_lost(before, after, vendor)

        mended = settings.replace(out=shutil.copytree(settings.out, folder / str(step)))
        run = drnflow.forecast(mended, prices=vendor.good(day), as_of=day)
        assert_nothing_lost(after, now := contents(mended.out), vendor)
        assert not run.manifest.waits
        for market in MARKETS:
            pd.testing.assert_index_equal(now[0][market].index, vendor.good(day)[market].index)
        for (target, _), rows in run.forecasts.groupby(["target", "model"]):
            assert list(rows["origin_date"]) == list(vendor.truth[target].loc[first:day].index)
        due = run.forecasts["target_date"] <= day
        assert len(run.scores) == due.sum()


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(FOLDERS)))
def test_no_run_of_accidents_loses_anything_and_good_data_mends_it(tmp_path, seed, kind):
    # Six of the nine, so that each accident befalls two kinds of folder.
    accidents = np.random.default_rng(seed).permutation(np.roll(ACCIDENTS, 3 * seed)[:6])
    drive(tmp_path, FOLDERS[kind], accidents, seed)
