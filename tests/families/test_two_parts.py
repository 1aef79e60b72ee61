"""Hurdle models, and variables with families of their own."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mbgeo as mg
from mbgeo.errors import DataError
from tests.support import field

KERNEL = mg.Exponential(variance=0.5, range=0.2)


@pytest.fixture(scope="module")
def catches():
    table, rng = field(90, nugget=0), np.random.default_rng(1)
    table.loc[80:, ["x", "y"]] = table[["x", "y"]].to_numpy()[:10]  # sites that repeat
    present = rng.random(90) < special.expit(table["z"] - 1.5)
    return table.assign(z=present * rng.gamma(2, np.exp(table["z"] - 2) / 2))


@pytest.fixture(scope="module")
def hurdle(catches):
    return mg.Model("z ~ a", catches, family=mg.Hurdle(), kernel=KERNEL, dispersion=0.5).fit()


def test_a_hurdle_without_a_field_has_the_likelihood_of_its_formula(catches):
    fit = mg.Model("z ~ 1", catches, family=mg.Hurdle(), kernel=mg.NoField(), nugget=0).fit()
    positive = catches["z"][catches["z"] > 0]
    expected = stats.bernoulli.logpmf(catches["z"] > 0, len(positive) / 90).sum()
    expected += stats.gamma.logpdf(positive, *stats.gamma.fit(positive, floc=0)).sum()
    assert fit.loglik == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("scale", ["response", "data"])
def test_the_products_distribution_is_that_of_its_draws(scale, hurdle):
    new = field(4, seed=5)
    found = hurdle.predict(new, scale=scale)
    draws = hurdle.simulate(new, draws=20_000, scale=scale, seed=0).values
    np.testing.assert_allclose(found.mean, draws.mean(axis=0), rtol=0.05)
    np.testing.assert_allclose(found.std, draws.std(axis=0), rtol=0.1)
    np.testing.assert_allclose(found.quantile(0.9), np.quantile(draws, 0.9, axis=0), rtol=0.1)
    np.testing.assert_allclose(found.exceedance(0.5), (draws > 0.5).mean(axis=0), atol=0.025)


def test_leaving_out_a_site_forgets_both_its_zeros_and_its_amounts(hurdle, catches):
    quick = hurdle.cross_validate().to_frame()
    sites = catches["x"][:10].to_numpy()
    folds = [(np.flatnonzero(catches["x"] != x), np.flatnonzero(catches["x"] == x)) for x in sites]
    slow = hurdle.cross_validate(folds).to_frame()
    np.testing.assert_allclose(quick.loc[slow.index, "predicted"], slow["predicted"], rtol=0.08)


def test_a_hurdle_compares_with_a_tweedie_fit(hurdle, catches):
    known = {"kernel": KERNEL, "dispersion": 1.5, "power": 1.5}
    fits = {
        "hurdle": hurdle,
        "tweedie": mg.Model("z ~ a", catches, family="tweedie", **known).fit(),
    }
    found = mg.compare(fits, intervals=False)
    assert found.criteria["loglik"]["hurdle"] == pytest.approx(hurdle.loglik)
    assert found.scores["crps"]["hurdle"] == pytest.approx(found.scores["crps"]["tweedie"], rel=0.1)


def several(count):
    table, rng = field(count, nugget=0), np.random.default_rng(1)
    table["w"] = table["z"] + rng.normal(0, 0.3, count)
    table["k"] = rng.poisson(np.exp(table["z"] - 1))
    return table.assign(side=np.where(table["w"] < 1.3, "left", "none"), c=table["w"].clip(1.3))


def test_uncorrelated_variables_are_their_own_models():
    table, new = several(50), field(5, seed=3)
    kernel = mg.Coregionalization(mg.Exponential(range=0.2), sills=0.5 * np.eye(2))
    own = {"c": {"censored": "side"}, "k": {"family": "negative_binomial", "dispersion": 0.3}}
    options = {key: {name: value} for name in own for key, value in own[name].items()}
    formulas = {"c": "c ~ a", "k": "k ~ a"}
    both = mg.MultiModel(formulas, table, kernel=kernel, nugget=0.1 * np.eye(2), **options).fit()
    alone = {
        name: mg.Model(formulas[name], table, kernel=KERNEL, nugget=0.1, **own[name]).fit("ml")
        for name in own
    }
    assert both.loglik == pytest.approx(sum(fit.loglik for fit in alone.values()), abs=0.05)
    scored, drawn = both.cross_validate(), both.simulate(new, draws=4000, scale="data", seed=0)
    for name, fit in alone.items():
        np.testing.assert_allclose(both.predict(new)[name].mean, fit.predict(new).mean, rtol=0.02)
        np.testing.assert_allclose(drawn[name].values.mean(axis=0), fit.predict(new).mean, rtol=0.1)
        assert scored[name]["log_score"] == pytest.approx(
            fit.cross_validate()["log_score"], rel=0.01
        )


def test_a_presence_beside_a_measurement_has_the_closed_form_of_a_probit():
    table = pd.DataFrame({"x": [0.0], "y": 0.0, "w": 1.2, "p": 1})
    kernel = mg.Coregionalization(mg.Exponential(range=1), sills=[[1, 0.8], [0.8, 1]])
    options = {"family": {"p": "binomial"}, "link": {"p": "probit"}, "nugget": np.diag([0.5, 0])}
    model = mg.MultiModel({"w": "w ~ 0", "p": "p ~ 0"}, table, kernel=kernel, **options)
    given = stats.norm.logcdf(1.2 * 0.8 / 1.5 / np.sqrt(2 - 0.64 / 1.5))
    assert model.fit().loglik == pytest.approx(
        stats.norm.logpdf(1.2, 0, 1.5**0.5) + given, abs=1e-4
    )


@pytest.mark.slow
def test_plentiful_counts_improve_the_map_of_scarce_measurements():
    table = several(250)
    scarce = table.assign(w=table["w"].where(table.index < 30))
    model = mg.MultiModel({"w": "w ~ a", "k": "k ~ a"}, scarce, family={"k": "poisson"})
    with pytest.warns(mg.MbgeoWarning, match="limit"):
        both = model.fit()
    alone = mg.Model("w ~ a", table[:30], kernel=KERNEL, nugget=0.1).fit()
    assert both.params["correlation(w, k)"] > 0.8
    assert both.score(table[30:])["w"]["rmse"] < 0.85 * alone.score(table[30:])["rmse"]


def test_a_variable_outside_its_support_is_named():
    with pytest.raises(DataError, match="k is not a whole number"):
        mg.MultiModel({"w": "w ~ 1", "k": "c ~ 1"}, several(30), family={"k": "poisson"})
