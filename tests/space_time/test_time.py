"""Models of space and time, against gstat, GpGp and plain NumPy."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import mbgeo as mg
from mbgeo.data.crs import EARTH_RADIUS_KM
from mbgeo.errors import DataError, ModelError
from tests.support import distances, loglik

METRIC = mg.Exponential(variance=1.2, range=4, time_range=2)
START = pd.Timestamp("2020-01-01")


def in_space(variance):
    return mg.Spherical(variance=variance, range=6, on="space")


def in_time(variance):
    return mg.Exponential(variance=variance, range=2, on="time")


def known(table, kernel=METRIC, **options):
    return mg.Model("z ~ 1", table, kernel=kernel, **{"time": "day", "nugget": 0.1} | options)


def dated(table):
    return table.assign(day=START + pd.to_timedelta(table["day"], unit="D"))


def lags(table):
    return np.abs(np.subtract.outer(*[table["day"].to_numpy()] * 2))


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("metric", METRIC),
        ("separable", in_space(1.2) * in_time(1)),
        ("product_sum", in_space(0.5) + in_time(0.4) + in_space(1.5) * in_time(0.4)),
        ("sum_metric", in_space(0.5) + in_time(0.4) + METRIC),
    ],
)
def test_kriging_is_gstats(name, kernel, stations, new, peers):
    found = known(dated(stations), kernel, nugget=0).fit().predict(dated(new))
    np.testing.assert_allclose(found.mean, peers["kriged"][name]["var1.pred"], atol=1e-8)
    np.testing.assert_allclose(found.variance, peers["kriged"][name]["var1.var"], atol=1e-8)


def test_likelihoods_are_gpgps(stations, peers):
    kernel = mg.Matern(variance=1.2, range=4, time_range=2, smoothness=1.5)
    flat = known(stations, kernel, nugget=0.12, mean=0).fit("ml")
    assert flat.loglik == pytest.approx(peers["gpgp"]["spacetime"], abs=1e-6)
    kernel = mg.Exponential(variance=1.2, range=0.05 * EARTH_RADIUS_KM, time_range=2)
    globe = known(stations, kernel, nugget=0.12, mean=0, crs=4326).fit("ml")
    assert globe.loglik == pytest.approx(peers["gpgp"]["spheretime"], abs=1e-6)


def test_gneiting_plus_a_season_has_the_likelihood_of_its_formula(stations):
    kernel = mg.Gneiting(variance=1.2, range=4, time_range=2, interaction=0.7, power=1.5)
    kernel += mg.Periodic(period=3, variance=0.3, range=0.8)
    psi = 1 + (lags(stations) / 2) ** 1.5
    covariance = 1.2 / psi * np.exp(-distances(stations) / 4 / psi**0.35) + 0.1 * np.eye(60)
    covariance += 0.3 * np.exp(-((3 / np.pi * np.sin(np.pi * lags(stations) / 3) / 0.8) ** 2))
    expected = loglik(covariance, np.ones((60, 1)), stations["z"].to_numpy())
    assert known(stations, kernel).fit("ml").loglik == pytest.approx(expected, abs=1e-6)


@given(interaction=st.floats(0, 1), power=st.floats(0.1, 2), seed=st.integers(0, 99))
def test_gneiting_is_positive_definite(interaction, power, seed):
    sites = np.random.default_rng(seed).random((25, 3))
    kernel = mg.Gneiting(variance=1, range=1, time_range=0.3, interaction=interaction, power=power)
    apart = sites[:, None] - sites
    covariance = kernel.covariance(np.hypot(apart[..., 0], apart[..., 1]), time_lag=apart[..., 2])
    assert np.linalg.eigvalsh(covariance).min() > -1e-9


def test_the_variogram_averages_the_pairs_of_each_distance_and_lag(stations):
    found = mg.variogram("z ~ 1", stations, time="day", edges=[0, 3, 6], time_edges=[0, 0.5, 1.5])
    last = found.to_frame().iloc[-1]
    chosen = (lags(stations) == 1) & (distances(stations) > 3) & (distances(stations) <= 6)
    squares = np.subtract.outer(*[stations["z"].to_numpy()] * 2)[chosen] ** 2
    assert (last["time_lag"], last["pairs"]) == (1, chosen.sum() / 2)
    assert last["gamma"] == pytest.approx(squares.mean() / 2)


def network(count, days, seed=0, kernel=METRIC):
    rng = np.random.default_rng(seed)
    sites = pd.DataFrame(rng.random((count, 2)) * 30, columns=["x", "y"])
    table = sites.merge(pd.DataFrame({"day": np.arange(days)}), how="cross")
    return table.assign(z=mg.simulate(kernel, table, time="day", nugget=0.1, seed=rng)[0])


@pytest.mark.slow_except("reml")
@pytest.mark.parametrize("method", ["reml", "variogram", "posterior"])
def test_each_fit_recovers_both_ranges(method):
    model = mg.Model("z ~ 1", network(50, 20), time="day")
    fit = model.sample(seed=1) if method == "posterior" else model.fit(method)
    assert list(fit.params[["variance", "range", "time_range"]]) == pytest.approx(
        [1.2, 4, 2], rel=0.3
    )


@pytest.mark.slow
@pytest.mark.parametrize("time_range", [0.5, 30])
def test_vecchia_follows_the_metric_at_stations_with_long_series(time_range):
    kernel = mg.Exponential(variance=1.2, range=8, time_range=time_range)
    table = network(20, 150, kernel=kernel)
    new = table.sample(200, random_state=0).assign(x=lambda t: t["x"] + 2)
    exact, near = (
        known(table, kernel, approximation=how).fit("ml") for how in ("exact", mg.Vecchia())
    )
    assert near.loglik == pytest.approx(exact.loglik, abs=1.5)
    found, expected = near.predict(new), exact.predict(new)
    assert np.abs((found.mean - expected.mean) / expected.std).mean() < 0.05
    np.testing.assert_allclose(found.std, expected.std, rtol=0.02)


@pytest.mark.parametrize(
    "spelt",
    [
        lambda days: days,
        lambda days: days.astype("datetime64[s]"),
        lambda days: days.dt.date,
        lambda days: days.dt.to_period("D"),
        lambda days: days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda days: days - START,
        lambda days: days.astype("category"),
    ],
)
def test_datetimes_count_in_days(spelt, stations):
    table = stations.assign(day=spelt(dated(stations)["day"]))
    assert known(table).fit().loglik == pytest.approx(known(stations).fit().loglik)


def test_times_that_could_be_misread_are_refused(stations, new):
    with pytest.raises(DataError, match="to_datetime"):
        known(stations.assign(day="03/04/2020"))
    with pytest.raises(DataError, match="holds numbers"):
        known(dated(stations)).fit().predict(new)
    with pytest.raises(DataError, match="day"):
        known(stations).fit().predict(new.drop(columns="day"))
    for table in stations, dated(stations):
        with pytest.raises((DataError, ModelError), match="time="):
            mg.Model("z ~ 1", table, coords=["x", "y", "day"])


@pytest.mark.parametrize(
    ("kernel", "options", "cause"),
    [
        (METRIC, {"time": None}, "needs times"),
        (mg.Circular(), {}, "at most 2"),
        (mg.Spherical(), {"coords": ["x", "y", "h"]}, "at most 3"),
        (mg.Periodic(period=3, on="space"), {}, "one axis"),
        (mg.Spherical(range=mg.Varying("~ h")), {}, "every dimension"),
    ],
)
def test_an_invalid_covariance_is_refused_at_once(kernel, options, cause, stations):
    with pytest.raises(ModelError, match=cause):
        known(stations, kernel, **options)


def test_a_cube_is_lazy_and_equals_its_rows(stations):
    fit = known(dated(stations)).fit()
    axes = {"day": pd.date_range(START, periods=8), "y": np.arange(4.0), "x": np.arange(5.0)}
    cube = xr.Dataset({"land": (tuple(axes), np.ones((8, 4, 5)))}, axes)
    rows = fit.predict(cube.to_dataframe().reset_index())
    lazy = fit.predict(cube.chunk(day=3, x=3)).to_xarray()["mean"]
    assert lazy.chunks
    assert lazy.dims == rows.to_xarray()["mean"].dims == ("day", "y", "x")
    np.testing.assert_allclose(lazy.values.ravel(), rows.mean, atol=1e-10)
    assert len(np.ravel(rows.plot())) >= 8


def test_an_average_over_a_period_is_that_of_its_instants(stations, new):
    fit = known(stations).fit()
    instants = new.iloc[[1] * 200].assign(day=np.linspace(2, 4, 401)[1::2])
    found = fit.predict(new.iloc[[1]], period=2)
    assert found.mean[0] == pytest.approx(fit.predict(instants).mean.mean(), abs=0.005)
    averages = np.asarray(fit.simulate(instants, draws=4000, seed=0)).mean(axis=1)
    assert found.std[0] == pytest.approx(averages.std(), rel=0.05)


@pytest.mark.parametrize(
    ("folds", "trains"),
    [("period", lambda t: t["day"] != 3), ("forward", lambda t: t["day"] < 3)],
)
def test_folds_in_time_use_only_the_rows_that_they_may(folds, trains, stations):
    held = stations[stations["day"] == 3]
    found = known(stations).fit().cross_validate(folds).to_frame().loc[held.index, "predicted"]
    expected = known(stations[trains(stations)]).fit().predict(held).mean
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_folds_by_station_hold_out_whole_series(stations):
    table = stations[stations["x"].isin(stations["x"][:8])]
    found = known(table).fit().cross_validate("station", seed=0).to_frame()["predicted"]
    expected = known(table).fit().cross_validate(table["x"]).to_frame()["predicted"]
    np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.slow
def test_the_automatic_solver_keeps_its_bounds_along_a_track():
    day = np.linspace(0, 12, 4500)
    table = pd.DataFrame(
        {"x": 15 + 15 * np.sin(7 * day), "y": 15 + 15 * np.sin(9.3 * day), "day": day}
    )
    table["z"] = mg.simulate(METRIC, table, time="day", nugget=0.1, seed=0)[0]
    new = table.sample(200, random_state=0).assign(x=lambda t: t["x"] + 1)
    exact, near = (known(table, approximation=how).fit("ml") for how in ("exact", "auto"))
    assert near.loglik == pytest.approx(exact.loglik, abs=2)
    found, expected = (fit.predict(new, target="signal") for fit in (near, exact))
    assert np.sqrt(np.mean(((found.mean - expected.mean) / expected.std) ** 2)) < 0.05
    np.testing.assert_allclose(found.std, expected.std, rtol=0.03)
