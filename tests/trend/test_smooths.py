"""Smooths, against mgcv and against the mixed model that they stand for."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mbgeo as mg
from mbgeo.errors import DataError, ModelError
from tests import support

INDEPENDENT = {"kernel": mg.NoField()}


def agrees(fit, peers, name, tolerance, rows=np.s_[:]):
    new = pd.DataFrame(peers["new"]).assign(x=0.5, y=0.5)
    found = fit.predict(new, target="trend", scale="link")
    np.testing.assert_allclose(found.mean[rows], peers[name]["fit"][rows], atol=tolerance)
    np.testing.assert_allclose(found.std[rows], peers[name]["se"][rows], rtol=10 * tolerance)
    np.testing.assert_allclose(fit.anova()["edf"].dropna(), peers[name]["edf"], rtol=20 * tolerance)


@pytest.mark.parametrize(("method", "tolerance"), [("reml", 1e-4), ("ml", 2e-3)])
def test_two_smooths_and_a_field_are_those_of_gamm(table, peers, method, tolerance):
    """Two of the new rows lie beyond the data, where the tails are straight."""
    fit = mg.Model("z ~ s(a) + s(b)", table).fit(method)
    assert fit.params["range"] == pytest.approx(peers[method]["range"], rel=0.01)
    with pytest.warns(mg.MbgeoWarning, match="2 of 4 rows lie beyond"):
        agrees(fit, peers, method, tolerance)


def test_curves_by_a_factor_and_a_cycle_are_those_of_gam(table, peers):
    fit = mg.Model("w ~ f + s(b, by=f) + s(day, cyclic=365)", table, **INDEPENDENT).fit()
    agrees(fit, peers, "by", 5e-3)
    days = pd.DataFrame({"day": [10, 375, -355], "f": "p", "b": 0.5, "x": 0, "y": 0})
    assert np.ptp(fit.predict(days).mean) < 1e-10
    assert fit.effect("b").to_frame().index.names == ["f", "b"]


@pytest.mark.slow
def test_a_surface_is_near_that_of_gam_where_there_are_data(table, peers):
    agrees(mg.Model("z ~ s(a, b)", table, **INDEPENDENT).fit(), peers, "surface", 0.012, np.s_[:2])


def test_a_smooth_of_counts_is_that_of_gam(table, peers):
    model = mg.Model("count ~ s(b)", table, family="poisson", nugget=0, **INDEPENDENT)
    agrees(model.fit("reml"), peers, "poisson", 1e-3)


def as_mixed_model(fit, table):
    """The straight columns, and the covariance with the penalised ones in it."""
    problem, params = fit.record.problem, fit.params
    columns, bends = problem.dataset.rows.design.matrix, problem.mean.is_penalised
    covariance = params["variance"] * np.exp(-support.distances(table) / params["range"])
    covariance += params["s(b).variance"] * columns[:, bends] @ columns[:, bends].T
    return covariance + params["nugget"] * np.eye(len(table)), columns[:, ~bends]


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_the_likelihood_and_its_gradient_are_those_of_the_mixed_model(table, method):
    fit = mg.Model("z ~ a + s(b)", table).fit(method)
    expected = support.loglik(*as_mixed_model(fit, table), table["z"], method == "reml")
    assert fit.loglik == pytest.approx(expected, abs=1e-8)
    likelihood, values = fit.record.likelihood, fit.record.values * [1.5, 0.7, 1.2, 0.2]
    steps = 1e-6 * np.diag(values)
    differences = np.subtract(*(likelihood.scan(values + s * steps)[0][:, 0] for s in (1, -1)))
    gradient = likelihood.evaluate(values[None], np.zeros(1, int)).gradient[0]
    np.testing.assert_allclose(gradient, differences / 2e-6 / values, rtol=1e-5)


def test_a_straight_truth_gives_a_line(table):
    line = table.assign(
        z=table["b"] + np.resize([0.1, -0.1], len(table))[table["b"].rank().astype(int) - 1]
    )
    fit, plain = (mg.Model(f"z ~ {term}", line, **INDEPENDENT).fit() for term in ("s(b)", "b"))
    assert fit.params["s(b).variance"] == 0
    assert fit.anova()["edf"]["s(b)"] == pytest.approx(1)
    assert fit.anova()["chi2"]["s(b)"] == pytest.approx(plain.anova()["chi2"]["b"], rel=1e-5)
    np.testing.assert_allclose(fit.predict(line).variance, plain.predict(line).variance, rtol=1e-5)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.floats(-5, 5), st.floats(-1e3, 1e3), st.integers(0, 99))
def test_units_and_the_order_of_rows_change_nothing(exponent, shift, seed):
    table = pd.DataFrame(support.reference("trend.json")["table"])
    other = table.assign(b=(table["b"] + shift) * 10**exponent).sample(frac=1, random_state=seed)
    first, second = (mg.Model("z ~ a + s(b)", t).fit().fitted_values() for t in (table, other))
    np.testing.assert_allclose(first, second.sort_index(), atol=2e-3)


@pytest.mark.slow
def test_a_posterior_integrates_over_the_penalty(table):
    """With the rest fixed, quadrature over the smooth's variance gives the exact answer."""
    known = {"kernel": mg.Exponential(variance=0.5, range=0.2), "nugget": 0.15}
    posterior = mg.Model("z ~ a + s(b)", table, **known).sample(seed=1)
    logs = np.linspace(-5, 3, 41)
    fits = [
        mg.Model("z ~ a + s(b)", table, variances={"s(b)": v}, **known).fit() for v in np.exp(logs)
    ]
    centre = np.log(posterior.record.problem.residual_variance[0])
    weights = np.exp([fit.loglik for fit in fits] - (logs - centre) ** 2 / 18)
    curves = [fit.effect("b", points=5).to_frame() for fit in fits]
    mean = np.average([curve["estimate"] for curve in curves], 0, weights)
    spreads = [curve["std_error"] ** 2 + (curve["estimate"] - mean) ** 2 for curve in curves]
    found = posterior.effect("b", points=5).to_frame()
    np.testing.assert_allclose(found["estimate"], mean, atol=0.015)
    np.testing.assert_allclose(
        found["std_error"], np.average(spreads, 0, weights) ** 0.5, rtol=0.06
    )
    drawn = np.log(posterior.to_frame()["s(b).variance"])
    assert drawn.mean() == pytest.approx(np.average(logs, weights=weights), abs=0.08)


@pytest.mark.slow
def test_vecchia_gives_the_exact_curve(table):
    exact, rough = (
        mg.Model("z ~ s(a) + s(b)", table, approximation=one).fit()
        for one in ("exact", mg.Vecchia(20))
    )
    np.testing.assert_allclose(rough.fitted_values(), exact.fitted_values(), atol=0.02)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(I(1 * (b > 0.5)))", r"s\(I\(1 \* \(b > 0.5\)\)\).*needs 4 distinct values, but has 2"),
        ("s(count, k=50)", r"s\(count, k=50\).*needs 50 distinct"),
        ("s(f)", "by=f"),
        ("s(b):f", "a term of its own"),
        ("I(2 * s(b))", "a term of its own"),
        ("s(b, 2 * b)", "on a line"),
        ("s(b, cyclic=True)", "length of a cycle"),
        ("b + s(b)", "collinear"),
    ],
)
def test_a_bad_smooth_is_named(table, term, message):
    with pytest.raises((DataError, ModelError), match=message):
        mg.Model(f"z ~ {term}", table)


def test_a_function_of_ones_own_may_still_be_called_s(table):
    model = mg.Model("z ~ s(b)", table, context={"s": np.square}, **INDEPENDENT)
    assert model.fit().coefficients.index.tolist() == ["Intercept", "s(b)"]
