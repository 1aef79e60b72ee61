"""Families against GPBoost, SciPy's distributions, quadrature and a textbook Laplace in NumPy."""

import pickle
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import mbgeo as mg
from mbgeo.errors import DataError, ModelError, TooLargeError
from mbgeo.families import catalogue
from mbgeo.fitting import methods
from mbgeo.prediction.counts import Counts, Linked
from mbgeo.prediction.distributions import Mixture
from mbgeo.problems.marginal import marginal
from mbgeo.results.kinds import result_of
from mbgeo.solvers import choice
from tests.support import design, distances, field, reference, shared_table

FAMILIES = "binomial", "poisson", "negative_binomial", "gamma"
TRIALS, DISPERSION = 6, 0.3
GAMBIA = "pos ~ I(age / 365) + netuse + treated + green + phc"
RONGELAP = "count ~ offset(log(seconds))"


def law(family, eta, dispersion=DISPERSION, trials=TRIALS):
    mean = np.exp(eta)
    return {
        "binomial": lambda: stats.binom(trials, special.expit(eta)),
        "poisson": lambda: stats.poisson(mean),
        "negative_binomial": lambda: stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean)),
        "gamma": lambda: stats.gamma(1 / dispersion, scale=dispersion * mean),
    }[family]()


def log_density(family, y, eta, dispersion=DISPERSION):
    frozen = law(family, eta, dispersion)
    return frozen.logpdf(y) if family == "gamma" else frozen.logpmf(y)


def simulated(family, sites=30, rows=2, seed=0):
    """Several rows at each site, whose covariate differs."""
    rng, table = np.random.default_rng(seed), field(sites, seed=seed)
    table["z"] -= 1.5 + 0.5 * table["a"]
    table = table.loc[table.index.repeat(rows)].reset_index(names="site")
    table["a"] = rng.normal(size=len(table))
    table["z"] = law(family, table["z"].to_numpy() + 0.5 * table["a"]).rvs(random_state=rng)
    return table


def model(family, table, **options):
    trials = {"trials": TRIALS} if family == "binomial" else {}
    return mg.Model("z ~ a", table, family=family, **trials | options)


def textbook_laplace(family, table, covariance, beta, dispersion=DISPERSION):
    """The log-likelihood and the mode, with a latent value for each row."""
    sizes, directions = np.linalg.eigh(covariance)
    root = (directions * np.sqrt(sizes.clip(0)))[:, sizes > 1e-9]
    u, step, trend = np.zeros(root.shape[1]), 1e-3, design(table) @ beta
    for _ in range(25):
        eta = trend + root @ u
        above, here, below = log_density(
            family, table["z"].to_numpy(), eta + step * np.c_[[1, 0, -1]], dispersion
        )
        hessian = np.eye(len(u)) + root.T * (2 * here - above - below) / step**2 @ root
        move = np.linalg.solve(hessian, root.T @ (above - below) / (2 * step) - u)
        if np.abs(move).max() < 1e-8:
            break
        u += move / max(np.abs(move).max(), 1)
    return here.sum() - u @ u / 2 - np.linalg.slogdet(hessian)[1] / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula", "family"),
    [("gambia_bernoulli", GAMBIA, "binomial"), ("rongelap_poisson", RONGELAP, "poisson")],
)
def test_fits_reproduce_gpboost_and_samples_do_not_diverge(name, formula, family):
    expected, table = reference("laplace.json")[name], shared_table(name.partition("_")[0])
    specified = mg.Model(formula, table, family=family, nugget=0)
    fit = specified.fit()
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-3)
    np.testing.assert_allclose(fit.params[:2], [expected["variance"], expected["range"]], 5e-3)
    np.testing.assert_allclose(fit.coefficients, expected["beta"], 5e-3)
    posterior = specified.sample(seed=1, chains=2, draws=200, warmup=100)
    assert posterior.divergences == 0
    errors = np.sqrt(np.diag(fit.coefficient_covariance))
    assert np.abs((posterior.coefficients - fit.coefficients) / errors).max() < 0.7


@pytest.mark.slow_except("poisson", "gamma")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_fit_is_the_maximum_of_the_textbook_laplace_approximation(family):
    table = simulated(family, seed=3).assign(lab=lambda rows: rows.index % 5)
    groups = {"groups": {"lab": 0.2}} if family == "poisson" else {}
    problem = model(family, table, nugget=0.1, **groups).problem
    fit = result_of(methods.fit(replace(problem, marginal="laplace")))
    apart, same_lab = distances(table), np.equal.outer(*[table["lab"].to_numpy()] * 2)

    def loglik(point):
        variance, length, dispersion = np.exp(point[:3])
        covariance = variance * np.exp(-apart / length) + 0.1 * (apart == 0)
        covariance += 0.2 * same_lab * bool(groups)
        return textbook_laplace(family, table, covariance, point[3:], dispersion)

    found = fit.params.reindex(["variance", "range", "dispersion"], fill_value=1)
    point = np.r_[np.log(found), fit.coefficients]
    assert fit.loglik == pytest.approx(loglik(point), abs=1e-4)
    slopes = [(loglik(point + move) - loglik(point - move)) / 0.02 for move in 0.01 * np.eye(5)]
    np.testing.assert_allclose(slopes, 0, atol=0.02)


@pytest.fixture(scope="module")
def few():
    """Two sites, few enough for the exact posterior by quadrature, and a target between them."""
    table = pd.DataFrame({"x": [0, 0, 1], "y": 0.0, "z": [0, 1, 4]})
    options = {"kernel": mg.Exponential(variance=1, range=1.5), "nugget": 0.3, "mean": 0.2}
    places, axis = np.array([0, 1, 0.4]), np.linspace(-7, 5, 301)
    covariance = np.exp(-np.abs(places - places[:, None]) / 1.5) + 0.3 * np.eye(3)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    joint = stats.multivariate_normal(cov=covariance[:2, :2]).pdf(grid) * np.exp(
        log_density("poisson", table["z"].to_numpy(), 0.2 + grid[:, [0, 0, 1]]).sum(axis=1)
    )
    weights = np.linalg.solve(covariance[:2, :2], covariance[2, :2])
    latent = 0.2 + np.c_[grid, grid @ weights]
    means = np.average(latent, 0, joint)
    variances = np.average((latent - means) ** 2, 0, joint)
    variances[2] += covariance[2, 2] - weights @ covariance[2, :2]
    exact = np.log(joint.sum() * (axis[1] - axis[0]) ** 2), means, np.sqrt(variances)
    return (
        mg.Model("z ~ 1", table, family="poisson", **options),
        {"x": places, "y": 0 * places},
        exact,
    )


@pytest.mark.slow_except("0-poisson")
@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("seed", range(2))
def test_rare_events_give_their_own_rate(family, seed):
    table = field(90, seed=seed).assign(
        z=np.r_[1, 1, 1, 1, 1 + 2 * (family == "poisson"), np.zeros(85)]
    )
    fit = mg.Model("z ~ 1", table, family=family).fit()
    # Five events know the rate to a factor of about 2.5.
    assert 1 / 2.5 < fit.predict(field(30)).mean.mean() / table["z"].mean() < 2.5
    assert abs(fit.check_laplace().correction) < 1


@pytest.mark.slow_except("binomial")
@pytest.mark.parametrize("family", FAMILIES)
def test_expectation_propagation_is_exact_for_independent_sites_and_has_exact_slopes(family):
    table = simulated(family, seed=3)
    problem = replace(model(family, table, nugget=mg.Estimate()).problem, marginal="ep")
    likelihood = marginal(problem, problem.solver(), restricted=False)
    values = np.array([2, 1e-9, 1, DISPERSION])[: len(problem.process.free)]
    found, effects = likelihood.solution(values), np.linspace(-12, 12, 1201)
    eta = (problem.response.design @ found.regression.coefficients)[:, 0] + effects[:, None]
    rows = log_density(family, table["z"].to_numpy(), eta).reshape(len(effects), -1, 2).sum(axis=2)
    sites = integrate.trapezoid(np.exp(rows).T * stats.norm(0, 3**0.5).pdf(effects), effects)
    assert found.loglik == pytest.approx(np.log(sites).sum(), abs=1e-4)
    values[1], moves = 0.2, 1e-4 * np.eye(len(values))
    above, below = (likelihood.scan(values + move)[0][:, 0] for move in (moves, -moves))
    gradient = likelihood.evaluate(values[None], np.zeros(1, int)).gradient[0]
    np.testing.assert_allclose(gradient, (above - below) / 2e-4, 2e-3)


def test_importance_sampling_finds_the_true_likelihood(few):
    fit = few[0].fit()
    check = fit.check_laplace(8000)
    assert fit.loglik + check.correction == pytest.approx(few[2][0], abs=3 * check.std_error)
    assert check.is_adequate
    assert "true log-likelihood" in str(fit)


def test_predictions_and_joint_draws_match_quadrature(few):
    specified, new, (_, means, deviations) = few
    for result in (specified.fit(), specified.sample(seed=1)):
        found = result.predict(new, scale="link")
        draws = np.log(result.simulate(new, draws=4000, seed=1).values)
        for mean, deviation in ((found.mean, found.std), (draws.mean(0), draws.std(0))):
            np.testing.assert_allclose((mean - means) / deviations, 0, atol=0.08)
            np.testing.assert_allclose(deviation, deviations, 0.08)
        signal = result.predict(new, scale="link", target="signal")
        assert found.variance[2] - signal.variance[2] == pytest.approx(0.3)


@pytest.mark.parametrize("family", FAMILIES)
@given(st.floats(-2, 5), st.floats(0.05, 1.5), st.floats(0.02, 0.98))
def test_predictive_distributions_match_quadrature(family, centre, deviation, share):
    parts = np.ones((1, 1)), np.array([[centre]]), np.array([[deviation]])
    linear = Mixture(*parts, family=catalogue.by_name()[family]().at(np.array([[DISPERSION]])))
    trials = np.array([TRIALS if family == "binomial" else 1.0])
    counts, scores = Counts(linear, trials), np.linspace(-9, 11, 8001)
    each = law(family, centre + deviation * scores)

    def expected(values):
        return integrate.trapezoid(values * stats.norm.pdf(scores), scores)

    mean, y = expected(each.mean()), counts.quantile(share)
    assert counts.mean() == pytest.approx(mean, rel=1e-6)
    assert Linked(linear).mean() * trials == pytest.approx(mean, rel=1e-6)
    assert counts.variance() == pytest.approx(
        expected(each.var() + (each.mean() - mean) ** 2), 1e-5
    )
    assert counts.exceedance(y) == pytest.approx(expected(each.sf(y)), abs=2e-3)
    assert expected(each.cdf(y - 1e-6)) - 0.025 < share < expected(each.cdf(y)) + 0.025
    density = expected(np.exp(log_density(family, y, centre + deviation * scores)))
    assert counts.log_density(y) == pytest.approx(np.log(density), abs=1e-3)


def test_binary_rows_and_their_totals_give_one_fit():
    totals = simulated("binomial", rows=1, seed=1).assign(n=TRIALS)
    rows = totals.loc[totals.index.repeat(TRIALS)]
    rows = rows.assign(z=rows.groupby("site").cumcount() < rows["z"]).sample(frac=1, random_state=0)
    first, second = (
        model("binomial", totals, trials="n").fit(),
        model("binomial", rows, trials=None).fit(),
    )
    np.testing.assert_allclose(first.params, second.params, 1e-3, 1e-6)
    ways = np.log(special.comb(TRIALS, totals["z"])).sum()
    assert first.loglik - second.loglik == pytest.approx(ways, abs=1e-4)
    np.testing.assert_allclose(
        first.predict(totals, scale="data").mean, TRIALS * second.predict(totals).mean, 1e-3
    )
    with pytest.raises(DataError, match="column 'n'"):
        first.predict(totals.drop(columns="n"), scale="data")


def test_the_nugget_is_off_where_it_cannot_be_identified():
    one, two = (
        simulated("poisson", rows=rows).assign(z=lambda t: 1.0 + (t["z"] > 1)) for rows in (1, 2)
    )
    for family, table, free in [
        ("binomial", one.assign(z=one["z"] - 1), False),
        ("binomial", two.assign(z=two["z"] - 1), True),
        ("poisson", one, True),
        ("negative_binomial", two, False),
        ("gamma", two, False),
    ]:
        process = mg.Model("z ~ 1", table, family=family).problem.process
        assert isinstance(process.nuggets[0], mg.Estimate) == free


@pytest.fixture(scope="module")
def counts():
    return simulated("poisson", sites=90, seed=5)


@pytest.fixture(scope="module")
def fit(counts):
    return model("poisson", counts).fit()


def test_an_offset_only_rescales_the_rate(counts, fit):
    exposed = mg.Model("z ~ a + offset(log(t))", counts.assign(t=50), family="poisson").fit()
    np.testing.assert_allclose(
        exposed.predict(counts.assign(t=1)).mean * 50, fit.predict(counts).mean, 2e-3
    )
    twin = pickle.loads(pickle.dumps(exposed))
    np.testing.assert_array_equal(*(f.predict(counts.assign(t=2)).std for f in (twin, exposed)))


def test_cross_validation_leaves_whole_sites_out_and_is_calibrated(counts, fit):
    quick, slow = fit.cross_validate(), fit.cross_validate(counts["site"])
    np.testing.assert_allclose(*(v.scores[["log_score", "crps"]] for v in (quick, slow)), 0.02)
    assert quick["coverage"] == pytest.approx(0.95, abs=0.04)
    assert fit.cross_validate(5).to_frame().groupby(counts["site"])["fold"].nunique().max() == 1
    assert fit.score(counts)["log_score"] < quick["log_score"]
    assert len(quick.plot()) == 4


@pytest.mark.slow
def test_a_posterior_validates_and_checks_itself():
    table = simulated("poisson", seed=5)
    posterior = model("poisson", table).sample(seed=1, chains=1, draws=60, warmup=60)
    some = table["site"].where(table["site"] < 5)
    quick, slow = (posterior.cross_validate(f).to_frame()["log_score"][:10] for f in ("loo", some))
    assert quick.mean() == pytest.approx(slow.mean(), rel=0.03)
    assert posterior.check(seed=1, replicates=39).p_value > 0.05
    assert posterior.idata["log_likelihood"]["z"].shape == (1, 60, 60)


@pytest.mark.slow
def test_only_fits_whose_likelihoods_compare_are_compared(counts, fit):
    plain, spread = (
        model(family, counts, nugget=0).fit() for family in ("poisson", "negative_binomial")
    )
    test = mg.likelihood_ratio_test(plain, spread)
    assert test.p_value == pytest.approx(
        stats.chi2.sf(test.statistic, 1) / 2 + (test.statistic < 1e-6) / 2
    )
    assert mg.compare([plain, fit], intervals=False).criteria["aic"].tolist() == [
        plain.aic,
        fit.aic,
    ]
    with pytest.raises(ModelError, match="density"):
        mg.compare([fit, mg.Model("z ~ a", counts).fit()])


@pytest.mark.slow
def test_intervals_from_the_profile_and_the_bootstrap_agree(fit):
    profile, bootstrap = fit.confint(0.8), fit.confint(0.8, method="bootstrap", replicates=40)
    np.testing.assert_allclose(bootstrap.loc["variance"], profile.loc["variance"], 0.5)
    held = fit.profile("variance", values=profile.loc["variance"]).to_frame()["loglik"]
    np.testing.assert_allclose(2 * (fit.loglik - held), stats.chi2.ppf(0.8, 1), atol=0.01)


def test_the_empirical_logit_variogram_shows_spatial_correlation():
    table = simulated("binomial", sites=90, rows=1, seed=5)
    logits = table.assign(z=np.log((table["z"] + 0.5) / (TRIALS - table["z"] + 0.5)))
    variogram = model("binomial", table).variogram()
    pd.testing.assert_frame_equal(variogram.to_frame(), mg.variogram("z ~ a", logits).to_frame())
    assert variogram.envelope(seed=1).p_value < 0.05
    shuffled = model(
        "binomial", table.assign(x=table["x"].to_numpy()[::-1], y=np.roll(table["y"], 7))
    )
    assert shuffled.variogram().envelope(seed=1).p_value > 0.05
    with pytest.warns(mg.MbgeoWarning, match="no spatial structure"):
        assert "logit" in shuffled.fit().plot().get_ylabel()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["poisson", "binary"])
def test_vecchia_agrees_with_the_dense_answer_at_2000_sites(family, monkeypatch):
    monkeypatch.setattr(choice, "AUTO_EXACT", 1000)
    rng, table = np.random.default_rng(0), field(2000, nugget=0, seed=1)
    eta, new = table["z"] - 2, field(200, seed=2)
    table["z"] = (
        rng.poisson(np.exp(eta)) if family == "poisson" else rng.random(2000) < special.expit(eta)
    )
    options = {"family": family.replace("binary", "binomial"), "nugget": 0}
    exact, approximate = (
        mg.Model("z ~ a", table, approximation=solver, **options).fit()
        for solver in ("exact", "auto")
    )
    assert "Vecchia" in str(approximate.record.solver.describe())
    at_its_estimate = mg.Model(
        "z ~ a", table, kernel=approximate.kernel, approximation="exact", **options
    )
    assert exact.loglik - at_its_estimate.fit().loglik < 0.25
    errors = np.sqrt(np.diag(exact.coefficient_covariance))
    assert np.abs((exact.coefficients - approximate.coefficients) / errors).max() < 0.5
    first, second = exact.predict(new), approximate.predict(new)
    assert np.quantile(np.abs(first.mean - second.mean) / first.std, 0.95) < 0.2


@pytest.mark.parametrize(
    ("family", "change", "options", "error", "message"),
    [
        ("poisson", lambda t: t["z"].mask(t.index == 3, -1), {}, DataError, "negative in rows 3"),
        (
            "poisson",
            lambda t: t["z"].mask(t.index == 3, 0.5),
            {},
            DataError,
            "whole number in rows 3",
        ),
        (
            "binomial",
            lambda t: t["z"].mask(t.index == 3, 7),
            {},
            DataError,
            "more successes.*rows 3",
        ),
        ("binomial", lambda t: t["z"] * 0, {"trials": 2.5}, DataError, "trials that are not"),
        ("binomial", lambda t: t["z"] * 0 + TRIALS, {}, DataError, "Every trial"),
        ("poisson", lambda t: t["z"] * 0, {}, DataError, "zero in every row"),
        ("gamma", lambda t: t["z"].mask(t.index == 3, 0), {}, DataError, "zero or negative"),
        ("gamma", lambda t: t["z"] * 0 + 2, {}, DataError, "constant"),
        ("binomial", lambda t: TRIALS * (t["a"] > 0), {}, DataError, "separation: 'a'"),
        ("poisson", lambda t: t["z"], {"transform": "log"}, ModelError, "link takes its place"),
        ("poisson", lambda t: t["z"], {"dispersion": 1}, ModelError, "no dispersion"),
        ("poisson", lambda t: t["z"], {"trials": 3}, ModelError, "offset"),
        ("poisson", lambda t: t["z"], {"kernel": mg.Linear()}, ModelError, "sill"),
    ],
)
def test_bad_data_are_refused(family, change, options, error, message):
    table = simulated(family).astype({"z": float})
    with pytest.raises(error, match=message):
        model(family, table.assign(z=change), **options).fit()


@pytest.mark.slow
def test_a_level_with_only_zeros_needs_a_prior():
    table = simulated("poisson", seed=5).assign(a=lambda rows: rows.index < 6)
    table["z"] *= ~table["a"]
    specified = model("poisson", table, coefficients={"a": dist.Normal(0, 1)})
    with pytest.raises(DataError, match="z is always zero where a = "):
        specified.fit()
    assert -3 < specified.sample(seed=1, chains=1, draws=60, warmup=60).coefficients["a"] < -0.3


def test_other_methods_and_sizes_are_refused(counts):
    with pytest.raises(ModelError, match="'ml'"):
        model("poisson", counts).fit("variogram")
    many = pd.DataFrame(np.random.default_rng(0).random((2001, 3)), columns=["x", "y", "a"])
    with pytest.raises(TooLargeError, match="with its defaults"):
        model("poisson", many.assign(z=1)).sample(tabulate=False)
