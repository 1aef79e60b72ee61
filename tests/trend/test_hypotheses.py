"""Tests and intervals, against nlme, emmeans, lmerTest, spmodel and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mbgeo as mg
from benchmarks import sizes
from mbgeo.errors import ModelError
from mbgeo.inference.small_sample import range_exceedance, range_limit
from tests import support

INDEPENDENT = {"kernel": mg.NoField()}


@pytest.fixture
def held(table, peers):
    total = peers["gls"]["variance"]
    kernel = mg.Exponential(variance=0.8 * total, range=0.15)
    return mg.Model("v ~ f * g + a", table, kernel=kernel, nugget=0.2 * total).fit()


def test_wald_tests_are_nlmes(held, peers):
    expected, found = pd.DataFrame(peers["gls"]["anova"]), held.anova()
    assert found.index.tolist() == ["Intercept", "f", "g", "a", "f:g"]
    np.testing.assert_allclose(found["chi2"] / found["df"], expected["F-value"], rtol=1e-7)
    np.testing.assert_allclose(
        found["p_value"], stats.chi2.sf(found["chi2"], found["df"]), rtol=1e-5
    )


def test_wald_tests_are_spmodels():
    expected = support.reference("regression.json")["caribou"]
    variance, length, nugget = expected["covariance"].values()
    known = {"kernel": mg.Exponential(variance=variance, range=length), "nugget": nugget}
    found = mg.Model("z ~ water + tarp", support.shared_table("caribou"), **known).fit().anova()
    np.testing.assert_allclose(
        found[["df", "chi2"]], pd.DataFrame(expected["wald"])[["df", "chi2"]]
    )


def test_marginal_means_and_their_pairs_are_emmeans(held, peers):
    means, expected = held.marginal_means("g"), peers["gls"]
    for found, wanted, name in [
        (means.to_frame(), expected["means"], "emmean"),
        (means.pairs(), expected["pairs"], "estimate"),
    ]:
        np.testing.assert_allclose(found["estimate"], wanted[name], rtol=1e-7)
        np.testing.assert_allclose(found["std_error"], wanted["SE"], rtol=1e-7)
    assert means.pairs().index.tolist() == expected["pairs"]["contrast"]
    within = held.marginal_means("g", by="f").pairs("none")
    assert within["estimate"]["p", "k - l"] == pytest.approx(-held.coefficients["g[T.l]"])


@pytest.mark.parametrize("method", ["reml", "ml"])
def test_independent_errors_give_the_exact_classical_tests(table, method):
    fit, groups = (
        mg.Model("v ~ g", table[:20], **INDEPENDENT).fit(method),
        table[:20].groupby("g")["v"],
    )
    samples = [values for _, values in groups]
    assert fit.anova()["p_value"]["g"] == pytest.approx(stats.f_oneway(*samples).pvalue, rel=2e-3)
    expected, pairs, upper = (
        stats.tukey_hsd(*samples),
        fit.marginal_means("g").pairs(),
        np.triu_indices(3, 1),
    )
    np.testing.assert_allclose(pairs["p_value"], expected.pvalue[upper], rtol=2e-3)
    np.testing.assert_allclose(pairs["lower"], expected.confidence_interval().low[upper], atol=1e-3)


@pytest.mark.parametrize(("count", "degrees"), [(2, 3.0), (5, 1.5), (20, 12.0), (4, 1e4)])
def test_the_studentised_range_is_scipys(count, degrees):
    found = range_limit(0.95, count, np.array([degrees]))
    assert stats.studentized_range.sf(found * 2**0.5, count, degrees) == pytest.approx(
        0.05, rel=1e-3
    )
    expected = stats.studentized_range.sf(5 * 2**0.5, count, degrees)
    assert range_exceedance(np.array([5.0]), count, np.array([degrees])) == pytest.approx(
        expected, rel=0.01
    )


def test_a_hierarchical_test_is_that_of_the_model_without_the_interaction(held, table):
    options = {"kernel": held.kernel, "nugget": held.params["nugget"]}
    additive = mg.Model("v ~ f + g + a", table, **options).fit().anova()
    np.testing.assert_allclose(held.anova("hierarchical").loc[["f", "g"]], additive.loc[["f", "g"]])


def test_random_slopes_and_their_tests_are_lmertests(table, peers):
    fit, expected = mg.Model("u ~ b + (b | lab)", table, **INDEPENDENT).fit(), peers["slopes"]
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-5)
    names = ["lab.variance", "b|lab.variance", "nugget"]
    np.testing.assert_allclose(fit.params[names], expected["variances"], rtol=2e-3)
    found = fit.coefficient_table()[["estimate", "std_error", "p_value"]]
    np.testing.assert_allclose(found, np.array(expected["table"])[:, [0, 1, 4]], rtol=3e-3)


def test_reml_for_a_family_is_near_glmmtmbs(table, peers):
    """That takes the coefficients at the field's mode, and this at its mean."""
    model, expected = (
        mg.Model("spatial ~ b", table, family="poisson", nugget=0),
        peers["family_reml"],
    )
    fit = model.fit("reml")
    np.testing.assert_allclose(fit.params[:2] ** [0.5, 1], expected["theta"], rtol=0.02)
    assert fit.loglik == pytest.approx(expected["loglik"], abs=0.4)
    assert model.fit().method == "ML"
    assert model.fit().params["variance"] < 0.97 * fit.params["variance"]


def test_binary_rows_without_a_field_keep_their_evidence(table):
    """They cannot tell a field of no range from smaller coefficients: no doubt of those."""
    model = mg.Model("high ~ b + g", table.assign(high=1 * (table["z"] > 1)), family="binomial")
    for fit in (model.fit(), model.fit("reml")):
        assert fit.anova()["p_value"]["b"] < 1e-4
        assert fit.params["variance"] < 10


def test_every_way_to_write_a_contrast_agrees(held):
    weights = pd.Series({"g[T.l]": 1, "f[T.q]:g[T.l]": 0.5}).reindex(
        held.coefficients.index, fill_value=0
    )
    ways = "g[T.l] + f[T.q]:g[T.l] / 2", weights.to_dict(), weights.to_numpy(), weights.to_frame().T
    for way in ways:
        [row] = held.contrast(way).itertuples()
        assert row.estimate == pytest.approx(weights @ held.coefficients)
        assert row.std_error**2 == pytest.approx(weights @ held.coefficient_covariance @ weights)
    joint = held.contrast(["g[T.l]", "g[T.m] = 0", "g[T.l] = g[T.m]"], joint=True)
    np.testing.assert_allclose(joint.iloc[0], held.anova().loc["g"])
    assert held.contrast(f"a = {held.coefficients['a']}")["p_value"].item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.contrast("g[T.z] - a"), r"no coefficient 'g\[T.z\]'"),
        (lambda fit: fit.contrast({"A": 1}), "Did you mean 'a'"),
        (lambda fit: fit.contrast("a - a"), "'a - a' gives no weight"),
        (lambda fit: fit.contrast("a * a"), "not one linear equation"),
        (lambda fit: fit.contrast([1, 2]), "a finite weight for each"),
        (lambda fit: fit.marginal_means("soil"), "no covariate or term 'soil'"),
        (lambda fit: fit.marginal_means("a"), "'a' is numeric"),
        (lambda fit: fit.marginal_means("g", at={"f": "r"}), "has not seen: 'r'"),
        (lambda fit: fit.effect("g", by="a"), "by= takes factors"),
        (lambda fit: fit.confint(coefficients=["b"]), "'b' is not an estimated coefficient"),
    ],
)
def test_a_bad_question_is_named(held, call, message):
    with pytest.raises(mg.MbgeoError, match=message):
        call(held)


def test_an_unbounded_variogram_has_contrasts_but_no_mean(table):
    fit = mg.Model("v ~ 0 + g", table, kernel=mg.Linear(slope=2), nugget=0.1).fit()
    assert np.isfinite(fit.contrast("g[k] - g[l]")).all(axis=None)
    with pytest.raises(ModelError, match=r"'g\[k\]' cannot be estimated"):
        fit.contrast("g[k]")


def test_intervals_profiles_and_the_bootstrap_take_coefficients(table):
    """With independent errors, the profile is ``-n/2 log(1 + t² / (n - p))``."""
    fit = mg.Model("v ~ a", table[:30], **INDEPENDENT).fit()
    estimate, error = fit.coefficient_table().loc["a"][:2]
    reach = error * np.sqrt(28 * np.expm1(stats.chi2.ppf(0.95, 1) / 30))
    assert fit.profile("a", points=3).interval() == pytest.approx(
        estimate + reach * np.r_[-1, 1], abs=1e-3 * reach
    )
    assert fit.confint().index.tolist() == ["nugget"]
    ends = fit.confint(coefficients=True).loc["a"]
    np.testing.assert_allclose(ends, estimate + error * stats.t.ppf([0.025, 0.975], 28), rtol=1e-3)
    drawn = fit.bootstrap(400, coefficients="a", seed=1)["a"]
    assert (drawn.mean(), drawn.std()) == pytest.approx((estimate, error), abs=0.15 * error)


def test_a_posterior_has_intervals_and_no_p_values(posterior):
    found, drawn = posterior.coefficient_table(), posterior.record.coefficient_draws[..., 1]
    assert list(found) == ["estimate", "std_error", "lower", "upper"]
    np.testing.assert_allclose(found.iloc[1, 2:], np.quantile(drawn, [0.025, 0.975]))
    assert list(posterior.anova()) == ["chi2", "df"]
    np.testing.assert_allclose(posterior.confint(coefficients=True)[-2:], found[["lower", "upper"]])


def test_the_test_of_a_field_does_not_depend_on_the_spelling_of_its_null(table):
    rich = mg.Model("w ~ b", table).fit()
    nulls = mg.NoField(), mg.Exponential(variance=0), mg.Exponential(variance=0, range=1)
    tests = [
        mg.likelihood_ratio_test(mg.Model("w ~ b", table, kernel=k).fit(), rich) for k in nulls
    ]
    assert {test.degrees_of_freedom for test in tests} == {2}
    assert len({test.p_value for test in tests}) == 1
    assert tests[0].p_value > 0.05
    fits = [mg.Model("v ~ b", table[:80], kernel=k).fit() for k in (mg.NoField(), None)]
    assert mg.likelihood_ratio_test(*fits).p_value < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    ("test", "case"), [("coefficient", "range 0.2, nugget 0.1"), ("field", "normal")]
)
def test_a_test_has_its_size(test, case):
    found = pd.DataFrame(sizes.CASES[test][case](np.random.default_rng(k)) for k in range(400))
    assert 0.025 <= (found["mbgeo"] <= 0.05).mean() <= 0.08
    assert not 0.025 <= (found["plain"] <= 0.05).mean() <= 0.08


def test_a_study_reports_coefficients_and_gives_back_its_data():
    sites, truth = support.field(40)[["x", "y", "a"]], mg.Exponential(variance=1, range=0.2)
    options = {"trend": "a", "coefficients": {"a": 2}, "nugget": 0.2, "seed": 1, "targets": 0}
    study = mg.study(truth, sites, ["reml"], replicates=3, **options)
    expected = mg.Model("z ~ a", study.data(2, name="z")).fit().coefficient_table()
    found = study.coefficient_estimates.query("replicate == 2")[["estimate", "lower", "upper"]]
    np.testing.assert_allclose(found, expected[list(found)], atol=0.02)
    assert study.coefficients["truth"].tolist() == [0, 2]
    assert study.runs["seconds"].nunique() == 3
