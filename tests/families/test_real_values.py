"""Families for zeros, proportions and outliers, against SciPy, quadrature and glmmTMB."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import mbgeo as mg
from mbgeo.errors import DataError, ModelError
from mbgeo.families.derivatives import DENSITY, evaluate
from mbgeo.prediction.counts import Counts
from mbgeo.prediction.distributions import Mixture
from mbgeo.problems.specification import family_of
from tests.support import field, shared_table


def density(family, y, eta, trials=1):
    return evaluate(family, y, trials, eta + np.zeros(np.shape(y)), DENSITY)[0]


def made(name, **settings):
    return family_of(name, **settings)


@pytest.mark.parametrize(
    ("family", "mean", "trials", "peer"),
    [
        (made("beta", dispersion=0.2), 0.3, 1, stats.beta(1.5, 3.5)),
        (made("beta", link="probit", dispersion=0.2), 0.3, 1, stats.beta(1.5, 3.5)),
        (made("beta_binomial", dispersion=0.2), 0.3, 12, stats.betabinom(12, 1.5, 3.5)),
        (made("binomial", link="probit"), 0.3, 12, stats.binom(12, 0.3)),
        (made("binomial", link="cloglog"), 0.3, 12, stats.binom(12, 0.3)),
        (made("student_t", dispersion=4, df=5), 1.0, 1, stats.t(5, 1, 2)),
        (made("lognormal", dispersion=0.25), np.exp(0.125), 1, stats.lognorm(0.5)),
    ],
)
def test_a_family_is_scipys_distribution(family, mean, trials, peer):
    y = peer.ppf([0.02, 0.3, 0.6, 0.99])
    expected = peer.logpmf(y) if family.has_trials else peer.logpdf(y)
    found = density(family, y, family.link.forward(mean), trials)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_allclose(family.exceedance(y, mean + 0 * y, trials), peer.sf(y), atol=1e-9)
    assert family.variance(mean, trials) == pytest.approx(peer.var())
    drawn = family.draw(np.random.default_rng(0), np.full(40_000, mean), trials)
    np.testing.assert_allclose((drawn[:, None] > y).mean(axis=0), peer.sf(y), atol=0.01)


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        (made("truncated_poisson"), stats.poisson(1.5)),
        (made("truncated_negative_binomial", dispersion=0.5), stats.nbinom(2, 1 / 1.75)),
    ],
)
def test_truncated_counts_are_those_given_one_or_more(family, peer):
    y = np.arange(1.0, 80)
    mass = peer.pmf(y) / peer.sf(0)
    np.testing.assert_allclose(density(family, y, np.log(1.5)), np.log(mass), atol=1e-9)
    assert family.expected(1.5) == pytest.approx(mass @ y)
    assert family.variance(1.5, 1) == pytest.approx(mass @ y**2 - (mass @ y) ** 2)
    drawn = family.draw(np.random.default_rng(0), np.full(40_000, 1.5), 1)
    np.testing.assert_allclose((drawn[:, None] == y[:5]).mean(axis=0), mass[:5], atol=0.01)


@given(power=st.floats(1.05, 1.95), pieces=st.floats(-4, 10), shift=st.floats(-1, 1))
def test_the_tweedie_series_is_the_whole_sum(power, pieces, shift):
    rate, shape, scale = np.exp(pieces), (2 - power) / (power - 1), 0.7
    mean, j = rate * shape * scale, np.arange(1, 2 * rate + 300)
    family = made("tweedie", dispersion=mean ** (2 - power) / rate / (2 - power), power=power)
    y = np.array([0, max(mean, scale) * np.exp(shift / np.sqrt(1 + rate))])
    terms = stats.poisson.logpmf(j, rate) + stats.gamma.logpdf(y[1], j * shape, scale=scale)
    expected = [-rate, special.logsumexp(terms)]
    np.testing.assert_allclose(density(family, y, np.log(mean)), expected, atol=1e-6)
    above = stats.poisson.pmf(j, rate) @ stats.gamma.sf(y, j[:, None] * shape, scale=scale)
    np.testing.assert_allclose(family.exceedance(y, mean + 0 * y, 1), above, atol=1e-6)


@given(y=st.floats(0, 40), scale=st.floats(0.02, 3), df=st.floats(1.2, 30))
def test_students_t_is_integrated_over_both_its_peaks(y, scale, df):
    family = made("student_t", dispersion=scale**2, df=df).at(np.array([[scale**2, df]]))
    predicted = Counts(Mixture(*np.array([[[1.0]], [[0.0]], [[1.0]]]), family=family), np.ones(1))
    grid = np.linspace(-10, 20, 30_001)
    expected = integrate.trapezoid(stats.norm.pdf(grid) * stats.t.pdf(y, df, grid, scale), grid)
    assert predicted.log_density(np.array([y]))[0] == pytest.approx(np.log(expected), abs=1e-3)


@pytest.mark.parametrize("second", [0.4, 2.5, 30])
def test_students_likelihood_at_two_sites_is_the_double_integral(second):
    table = {"x": [0, 1], "y": [0, 0], "z": [0.2, second]}
    known = {"kernel": mg.Exponential(variance=1, range=1), "mean": 0, "dispersion": 0.25, "df": 4}
    fit = mg.Model("z ~ 1", table, family="student_t", **known).fit()
    grid = np.linspace(-8, 8, 401)
    points = np.dstack(np.meshgrid(grid, grid))
    prior = stats.multivariate_normal(cov=np.exp(np.eye(2) - 1)).pdf(points)
    mass = (prior * stats.t.pdf(table["z"], 4, points, 0.5).prod(axis=2)).sum() * 0.04**2
    assert fit.loglik == pytest.approx(np.log(mass), abs=0.02)


@pytest.mark.slow
def test_wild_values_are_discounted_and_shown():
    table = field(300, nugget=0.05)
    new, table = table[200:], table[:200].copy()
    clean = mg.Model("z ~ a", table[10:]).fit().predict(new).mean
    table.loc[:9, "z"] += np.geomspace(6, 1e6, 10) * np.resize([1, -1], 10)
    fit = mg.Model("z ~ a", table, family="student_t", df=3).fit()
    assert np.std(fit.predict(new).mean - new["z"]) < 1.1 * np.std(clean - new["z"])
    assert set(fit.influence()["weight"].nsmallest(10).index) == set(range(10))
    assert "Weight below 0.1" in fit.summary().facts


@pytest.mark.slow
def test_the_tweedie_fit_is_glmmtmbs_under_its_approximation():
    tows = shared_table("pcod").query("year == 2017")
    formula = "density ~ depth_scaled + I(depth_scaled**2)"
    model = mg.Model(formula, tows, coords=("X", "Y"), family="tweedie")
    default = model.fit()
    vars(model)["problem"] = replace(model.problem, marginal="laplace")
    fit = model.fit()
    assert fit.loglik == pytest.approx(-570.185996, abs=1e-4)  # glmmTMB 1.1.14
    found = fit.params[["variance", "range", "dispersion", "power"]]
    np.testing.assert_allclose(found, [3.13801, 9.44443, 9.61989, 1.40958], rtol=2e-3)
    np.testing.assert_allclose(fit.coefficients, [2.61367, -2.47218, -2.35032], rtol=2e-3)
    # Importance sampling tells which of the two approximations is nearer the true likelihood.
    errors = [abs(one.check_laplace(20_000).correction) for one in (default, fit)]
    assert errors[0] < errors[1] / 2


def test_a_tweedie_fit_does_not_depend_on_the_unit():
    table = field(100, nugget=0)
    family = made("tweedie", dispersion=3.0, power=1.5)
    table["z"] = family.draw(np.random.default_rng(0), np.exp(table["z"].to_numpy() - 1), 1)
    plain, scaled = (
        mg.Model("z ~ a", table.assign(z=unit * table["z"]), family="tweedie").fit().params
        for unit in (1, 1e8)
    )
    scaled["dispersion"] /= 1e8 ** (2 - scaled["power"])
    np.testing.assert_allclose(scaled, plain, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "value", "cause"),
    [
        ({"family": "gamma"}, 0, "rows 3.*'tweedie' and Hurdle"),
        ({"transform": "log"}, 0, "rows 3.*'tweedie' and Hurdle"),
        ({"family": "beta"}, 1, "1 or more in rows 3"),
        ({"family": "tweedie"}, -1, "negative in rows 3.*'student_t'"),
        ({"family": mg.Hurdle()}, -1, "negative in rows 3"),
    ],
)
def test_a_value_outside_the_support_is_named(options, value, cause):
    table = field(30).assign(z=np.linspace(0.1, 0.9, 30))
    table.loc[3, "z"] = value
    with pytest.raises(DataError, match=cause):
        mg.Model("z ~ 1", table, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"family": "poisson", "link": "probit"}, "link of the poisson"),
        ({"family": "gamma", "df": 3}, "has no df"),
        ({"family": "tweedie", "power": 2}, "power must be"),
    ],
)
def test_an_option_of_another_family_is_refused(options, cause):
    with pytest.raises(ModelError, match=cause):
        mg.Model("z ~ 1", field(30).assign(z=1), **options)
