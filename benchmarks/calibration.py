"""Simulation-based calibration of each sampler.

If draws follow the posterior, the rank of a true value among them is uniform.
Usage: python -m benchmarks.calibration [REPLICATES [CASE ...]]
"""

import sys
import warnings

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import special, stats
from scipy.spatial.distance import cdist

import mbgeo as mg
from mbgeo.progress import tracked

CASES = (
    "steered",
    "NUTS",
    "binary",
    "binomial",
    "poisson",
    "negative_binomial",
    "gamma",
    "tweedie",
    "beta",
    "beta_binomial",
    "student_t",
    "censored",
    "anisotropic",
    "nested",
    "two variables",
    "Vecchia",
)
_SITES = 30
_LOG_PRIORS = {"variance": (0.0, 0.5), "range": (-1.6, 0.6), "nugget": (-1.8, 0.7)}
_LOG_DISPERSION = (-1.2, 0.5)


def _observe(case, latent, dispersion, truth, rng):
    """Columns of data given ``μ + S + ε``, and their options. A further shape joins ``truth``."""
    options = {"family": case, "dispersion": dist.LogNormal(*_LOG_DISPERSION)}
    match case:
        case "binary" | "binomial":
            trials = 1 if case == "binary" else 12
            z = rng.binomial(trials, special.expit(latent))
            return {"z": z}, {"family": "binomial", "trials": trials}
        case "poisson":
            return {"z": rng.poisson(np.exp(latent))}, {"family": case}
        case "negative_binomial" | "gamma":
            z = rng.gamma(1 / dispersion, dispersion * np.exp(latent))
            return {"z": z if case == "gamma" else rng.poisson(z)}, options
        case "tweedie":
            p = truth["power"] = rng.uniform(1.2, 1.8)
            pieces = rng.poisson(np.exp((2 - p) * latent) / (dispersion * (2 - p)))
            z = rng.gamma(
                pieces * (2 - p) / (p - 1), dispersion * (p - 1) * np.exp((p - 1) * latent)
            )
            return {"z": z}, options | {"power": dist.Uniform(1.2, 1.8)}
        case "beta" | "beta_binomial":
            z = rng.beta(*special.expit([latent, -latent]) / dispersion).clip(1e-300, 1 - 1e-16)
            if case == "beta":
                return {"z": z}, options
            return {"z": rng.binomial(12, z)}, options | {"trials": 12}
        case "student_t":
            truth["df"] = rng.uniform(2, 10)
            z = latent + dispersion**0.5 * rng.standard_t(truth["df"], _SITES)
            return {"z": z}, options | {"df": dist.Uniform(2.0, 10.0)}
        case "censored":  # ranks decide, so that every data set reuses one compiled program
            low, high = np.sort(latent)[[11, -4]]
            sides = np.select([latent < low, latent > high], ["left", "right"], "none")
            return {"z": latent.clip(low, high), "side": sides}, {"censored": "side"}
    return {"z": latent}, {}


def _structured(case, rng):
    """A Gaussian model of one of the harder forms, and the true values of its parameters."""

    def drawn(name):
        return rng.lognormal(*_LOG_PRIORS[name])

    priors = {name: dist.LogNormal(*moments) for name, moments in _LOG_PRIORS.items()}
    truth, sites = {name: drawn(name) for name in _LOG_PRIORS}, rng.random((_SITES, 2))
    own, points = {"variance": priors["variance"], "range": priors["range"]}, sites
    options = {"kernel": mg.Exponential(**own), "nugget": priors["nugget"]}
    if case == "anisotropic":  # under its default prior
        truth |= {"angle": rng.uniform(0, 180), "ratio": np.exp(-rng.rayleigh(0.7))}
        sine, cosine = np.sin(np.radians(truth["angle"])), np.cos(np.radians(truth["angle"]))
        points = sites @ [[sine, cosine], [cosine, -sine]] / [1, truth["ratio"]]
        options["kernel"] = mg.Exponential(**own, anisotropy=mg.Anisotropy())
    correlation = np.exp(-cdist(points, points) / truth["range"])
    covariance = truth["variance"] * correlation + truth["nugget"] * np.eye(_SITES)
    if case == "nested":
        truth = {f"exponential.{name}": truth.pop(name) for name in own} | truth
        truth |= (second := {f"gaussian.{name}": drawn(name) for name in own})
        variance, length = second.values()
        covariance += variance * np.exp(-((cdist(sites, sites) / length) ** 2))
        options["kernel"] += mg.Gaussian(**own)
    if case == "Vecchia":
        options["approximation"] = mg.Vecchia(8)
    table = pd.DataFrame(sites, columns=["x", "y"])
    if case != "two variables":
        table["z"] = rng.multivariate_normal(np.zeros(_SITES), covariance)
        return mg.Model("z ~ 1", table, **options), truth

    sills, nuggets = ([drawn(name), drawn(name)] for name in ("variance", "nugget"))
    shared = rng.uniform(-1, 1)
    between = np.sqrt(np.outer(sills, sills)) * [[1, shared], [shared, 1]]
    covariance = np.kron(between, correlation) + np.kron(np.diag(nuggets), np.eye(_SITES))
    table["a"], table["b"] = np.split(rng.multivariate_normal(np.zeros(2 * _SITES), covariance), 2)
    options["kernel"] = mg.Coregionalization(
        mg.Exponential(range=priors["range"]),
        variances=priors["variance"],
        correlation=dist.Uniform(-1.0, 1.0),
        nugget_correlation=0,
    )
    truth = {"range": truth["range"], "correlation(a, b)": shared}
    for name, sill, nugget in zip("ab", sills, nuggets, strict=True):
        truth |= {f"{name}.variance": sill, f"{name}.nugget": nugget}
    return mg.MultiModel({"a": "a ~ 1", "b": "b ~ 1"}, table, **options), truth


def _structured_outcome(case, seed, draws):
    """An angle gives way to the sine and cosine of its double, which have no seam."""
    model, truth = _structured(case, rng := np.random.default_rng(seed))
    found = model.sample(seed=rng, chains=1, draws=draws, warmup=60).to_frame()[list(truth)]
    values = pd.concat([pd.DataFrame([truth]), found[::5]], ignore_index=True)
    if "angle" in values:
        doubled = np.radians(2 * values.pop("angle"))
        values = values.assign(sine=np.sin(doubled), cosine=np.cos(doubled))
    positive = values.columns.difference(["sine", "cosine", "correlation(a, b)"])
    values[positive] = np.log(values[positive])
    return values.iloc[0], values[1:]


def experiment(replicates, case, draws=190):
    """For each data set, its true values and thinned draws. The data come from plain NumPy.

    Positive parameters are on the log scale.
    """
    if case in CASES[-4:]:
        seeds = tracked(range(replicates), "Replicates")
        return [_structured_outcome(case, seed, draws) for seed in seeds]
    priors = {name: dist.LogNormal(*moments) for name, moments in _LOG_PRIORS.items()}
    kernel, outcomes = mg.Exponential(variance=priors["variance"], range=priors["range"]), []
    for seed in tracked(range(replicates), "Replicates"):
        rng = np.random.default_rng(seed)
        truth = {name: rng.lognormal(*moments) for name, moments in _LOG_PRIORS.items()}
        belief = (1.0, 2.0) if case in ("steered", "NUTS", "censored") else (0.5, 0.6)
        truth["mean"], sites = rng.normal(*belief), rng.random((_SITES, 2))
        covariance = truth["variance"] * np.exp(-cdist(sites, sites) / truth["range"])
        latent = rng.multivariate_normal(
            np.full(_SITES, truth["mean"]), covariance + truth["nugget"] * np.eye(_SITES)
        )
        dispersion = rng.lognormal(*_LOG_DISPERSION)
        columns, options = _observe(case, latent, dispersion, truth, rng)
        if case == "binary" and not np.ptp(columns["z"]):
            continue  # refused, and choosing data sets by their data keeps the ranks uniform
        table = pd.DataFrame(sites, columns=["x", "y"]).assign(**columns)
        options |= {"kernel": kernel, "nugget": priors["nugget"], "mean": dist.Normal(*belief)}
        posterior = mg.Model("z ~ 1", table, **options).sample(
            seed=rng, chains=1, draws=draws, warmup=60, tabulate=case != "NUTS"
        )
        found = posterior.to_frame().assign(mean=posterior.record.coefficient_draws[0, :, 0])
        if "dispersion" in options:
            truth["dispersion"] = dispersion
        if "family" in options:  # the linear predictor at one site
            unit, truth["field"] = posterior.record.problem.unit[0], latent[0]
            if (drawn := posterior.record.draws.latent) is None:  # as under EP
                at_site = posterior.simulate(table[:1], draws=draws, seed=rng, scale="link")
                found["field"] = at_site.values[:, 0]
            else:
                found["field"] = found["mean"] + drawn[0, :, 1 + unit]
        values = pd.concat([pd.DataFrame([truth])[found.columns], found[::5]], ignore_index=True)
        positive = values.columns.difference(["mean", "field"])
        values[positive] = np.log(values[positive])
        outcomes.append((values.iloc[0], values[1:]))
    return outcomes


def ranks(outcomes, width=1.0):
    """Each true value's rank among its draws, as a share.

    ``width`` scales the draws about their mean, to mimic a sampler with the wrong spread.
    """
    rng, rows = np.random.default_rng(0), []
    for truth, draws in outcomes:
        scaled = draws.mean() + width * (draws - draws.mean())
        rows.append(((scaled < truth).sum() + rng.random(len(truth))) / (len(draws) + 1))
    return pd.DataFrame(rows)


def p_values(shares):
    """Tests that the ranks are uniform: one of any departure, and one aimed at the spread.

    The squared normal scores of uniform ranks sum to a chi-squared variable. A posterior that is
    too narrow makes the sum large, and one that is too wide makes it small.
    """
    squares, law = (special.ndtri(shares) ** 2).sum(), stats.chi2(len(shares))
    return pd.DataFrame(
        {
            "location": stats.kstest(shares, "uniform").pvalue,
            "spread": 2 * np.minimum(law.cdf(squares), law.sf(squares)),
        },
        index=shares.columns,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    count, found = int(sys.argv[1]) if len(sys.argv) > 1 else 500, []
    for name in sys.argv[2:] or CASES:
        found += (table := p_values(ranks(experiment(count, name)))).stack().tolist()
        print(f"{name}: p-values from {count} replicates\n{table.T.round(3)}", flush=True)
    sys.exit(0 if min(found) > 0.05 / len(found) else "The ranks are not uniform.")
