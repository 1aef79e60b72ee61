"""Residuals and influence, against refits without each row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mbgeo as mg
from tests import support

KNOWN = {"kernel": mg.Exponential(variance=0.4, range=0.15), "nugget": 0.1}


def test_residuals_and_the_trend_are_those_of_the_textbook(table):
    fit, trend = mg.Model("v ~ a", table, **KNOWN).fit(), support.design(table)
    field = 0.4 * np.exp(-support.distances(table) / 0.15)
    sizes, axes = np.linalg.eigh(covariance := field + 0.1 * np.eye(len(table)))
    residuals = table["v"] - trend @ fit.coefficients
    np.testing.assert_allclose(fit.residuals(), residuals, atol=1e-10)
    np.testing.assert_allclose(
        fit.residuals("whitened"), axes / sizes**0.5 @ axes.T @ residuals, atol=1e-9
    )
    signal = table["v"] - residuals + field @ np.linalg.solve(covariance, residuals)
    np.testing.assert_allclose(fit.fitted_values("signal"), signal, atol=1e-9)
    found = fit.predict(table, target="trend", neighbors=5)
    np.testing.assert_allclose(found.mean, fit.fitted_values(), atol=1e-10)
    np.testing.assert_allclose(
        found.variance, np.vecdot(trend @ fit.coefficient_covariance.to_numpy(), trend)
    )
    drawn = fit.simulate(table[:3], target="trend", draws=2000, seed=1).values
    np.testing.assert_allclose(drawn.std(axis=0), found.std[:3], rtol=0.06)


def moved(formula, table, row, **options):
    """Cook's distance by a refit, and the fit."""
    fit, without = (mg.Model(formula, t, **options).fit() for t in (table, table.drop(index=row)))
    change = fit.coefficients - without.coefficients
    return change @ np.linalg.solve(fit.coefficient_covariance, change) / len(change), fit, without


def test_influence_is_that_of_leaving_a_row_out(table):
    expected, fit, without = moved("v ~ a", table, 93, **KNOWN)
    found, predicted = fit.influence().loc[93], without.predict(table.loc[[93]])
    assert found["cooks_distance"] == pytest.approx(expected)
    assert found["studentised"] == pytest.approx(
        ((table["v"][93] - predicted.mean) / predicted.std).item()
    )
    assert fit.residuals("quantile")[93] == pytest.approx(found["studentised"])


def test_leverage_without_a_field_is_the_hat_value(table):
    fit, trend = mg.Model("v ~ a", table, kernel=mg.NoField()).fit(), support.design(table)
    np.testing.assert_allclose(
        fit.influence()["leverage"], (trend @ np.linalg.pinv(trend)).diagonal()
    )
    shares = fit.variance_shares()
    assert shares["trend"] == pytest.approx(table["v"].corr(table["a"]) ** 2, rel=0.01)


def test_influence_of_counts_that_share_sites_is_near_that_of_a_refit(table):
    shared = table.assign(x=table["x"].round(1), y=(table["y"] * 3).round() / 3)
    options = {"family": "poisson", **KNOWN}
    row = mg.Model("spatial ~ b", shared, **options).fit().influence()["cooks_distance"].idxmax()
    expected, fit, _ = moved("spatial ~ b", shared, row, **options)
    assert fit.influence()["cooks_distance"][row] == pytest.approx(expected, rel=0.25)
    assert (
        fit.residuals().abs().mean() < np.abs(shared["spatial"] - fit.fitted_values("trend")).mean()
    )


@pytest.mark.slow_except("poisson")
@pytest.mark.parametrize("family", ["poisson", "binomial", "censored"])
def test_quantile_residuals_are_normal_under_the_model(family):
    table, rng = (
        support.field(160, mg.Exponential(variance=0.4, range=0.15)),
        np.random.default_rng(0),
    )
    options = {"family": family}
    if family == "censored":
        table, options = (
            table.assign(side=np.where(table["z"] < 2, "left", "none")),
            {"censored": "side"},
        )
    table["z"] = {
        "poisson": rng.poisson(np.exp(table["z"] - 2)),
        "binomial": rng.binomial(1, 1 / (1 + np.exp(2 - table["z"]))),
        "censored": table["z"].clip(2),
    }[family]
    fit = mg.Model("z ~ a", table, **options, **KNOWN).fit()
    assert stats.kstest(fit.residuals("quantile"), "norm").pvalue > 0.02
    assert not fit.residuals("quantile", seed=1).equals(fit.residuals("quantile"))


@pytest.mark.slow
def test_whitening_under_vecchia_keeps_the_sum_of_squares(table):
    table = pd.concat([table, table.assign(x=1 - table["x"]), table.assign(y=1 - table["y"])])
    model = mg.Model("u ~ b + (b | lab)", table, approximation=mg.Vecchia(10))
    assert model.problem.mean.scattered
    assert (model.fit().residuals("whitened") ** 2).sum() == pytest.approx(len(table) - 2, rel=1e-4)


def test_names_stay_text_in_plots(table):
    odd = table.rename(columns={"g": "$g<b>"}).replace({"k": "$\\k$"})
    fit = mg.Model("v ~ a + `$g<b>`", odd.set_axis([f"$\\{k}$" for k in range(160)]), **KNOWN).fit()
    means = fit.marginal_means("$g<b>")
    assert "<b>" not in means._repr_html_()
    for ax in (means.plot(), fit.effect("a", by="$g<b>").plot(), fit.diagnose().plot()[0]):
        ax.figure.canvas.draw()
    assert means.plot().get_xticklabels()[0].get_text() == "$\\k$"
