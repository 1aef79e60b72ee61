"""What is timed, against whom, and what it means for two answers to agree."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import mbgeo as mg
from benchmarks import data
from mbgeo.inference.diagnostics import convergence
from mbgeo.problems.marginal import marginal
from mbgeo.solvers.automatic import Setting


def no_lower_loglik(ours, theirs, table):
    return ours[0] >= theirs[0] - 1e-3, f"log-likelihood {ours[0] - theirs[0]:+.1g}"


def no_lower_by_closer_model(ours, theirs, table, **options):
    """Approximations differ in their log-likelihoods, so a finer one judges both estimates."""

    def loglik(variance, length, *rest):
        kernel = mg.Matern(
            variance=variance, range=length, smoothness=rest[0] if len(rest) > 1 else 0.5
        )
        finer = mg.Model(
            "z ~ a", table, kernel=kernel, nugget=rest[-1], approximation=mg.Vecchia(90), **options
        )
        return finer.fit("ml").loglik

    gain = loglik(*ours[1:]) - loglik(*theirs[1:])
    return gain > -0.05, f"log-likelihood with 90 neighbours {gain:+.1g}"


def no_lower_with_a_varying_coefficient(ours, theirs, table):
    def loglik(variance, length, slopes, their_length, nugget):
        kernel = mg.Exponential(variance=variance, range=length)
        kernel += mg.Exponential(variance=slopes, range=their_length, by="a")
        finer = mg.Model("z ~ a", table, kernel=kernel, nugget=nugget, approximation=mg.Vecchia(90))
        return finer.fit("ml").loglik

    gain = loglik(*ours) - loglik(*theirs)
    return gain > -0.05, f"log-likelihood with 90 neighbours {gain:+.1g}"


def no_lower_with_more_knots(ours, theirs, table):
    kernel = mg.Matern(smoothness=2.5)
    problem = mg.Model("z ~ a", table, kernel=kernel).problem
    solver = problem.solver(ours[1:]).with_setting(Setting(3, 512))
    likelihood = marginal(problem, solver, restricted=False)
    gain = np.diff(likelihood.scan(np.array([ours[1:], theirs[1:]]))[0][:, 0])[0]
    return gain > -0.05, f"log-likelihood with 512 knots {gain:+.1g}"


def same_numbers(ours, theirs, table):
    gap = np.abs(ours - theirs).max()
    return gap < 1e-8, f"largest difference {gap:.0e}"


def same_but_for_a_tie(ours, theirs, table):
    """gstat ranks neighbours in single precision, so it may take the 31st for the 30th."""
    gaps = np.sort(np.abs(ours - theirs).reshape(2, -1).max(axis=0))
    if gaps[-1] < 1e-8:
        return same_numbers(ours, theirs, table)
    return gaps[-2] < 1e-8, f"largest difference {gaps[-2]:.0e}, but for one target"


def similar(what, part=np.s_[:]):
    """For answers that differ by chance, or by where an optimiser stops."""

    def agree(ours, theirs, table):
        gap = np.abs(np.log(ours[part] / theirs[part])).max()
        return gap < 0.1, f"{what} within {gap:.1%}"

    return agree


def same_posterior(ours, theirs, table):
    if (ess := smallest_ess("peer", theirs)) < 20:
        return True, f"a peer's chain has an ESS of {ess:.0f}, too few to compare"
    ours, theirs = (np.log(draws.reshape(3, -1)) for draws in (ours, theirs))
    gap = (np.abs(ours.mean(axis=1) - theirs.mean(axis=1)) / ours.std(axis=1)).max()
    return gap < 0.35, f"means within {gap:.2f} sd"


def no_higher_error(ours, theirs, table, split=data.heaton):
    mine, other = (np.sqrt(np.mean((means - split()[1]["z"]) ** 2)) for means in (ours, theirs))
    return mine <= 1.01 * other, f"RMSE {mine:.2f} against {other:.2f}"


def same_curves(ours, theirs, table):
    gap = np.abs(ours - theirs).max()
    return gap < 0.01, f"fitted trends within {gap:.0e}"


def same_probabilities(ours, theirs, table):
    gap = np.abs(ours - theirs).mean()
    return gap < 0.005, f"mean difference {gap:.0e}"


def smallest_ess(package, draws):
    chains = draws.reshape(3, 4 if package == "mbgeo" else 1, -1)
    return convergence(np.moveaxis(chains, 0, -1))[0].min()


class Row(NamedTuple):
    title: str
    task: str
    make: Callable[[int], pd.DataFrame]
    peers: tuple[str, ...]
    target: float
    agree: Callable
    data_sets: int = 6
    targets: Callable[[int], pd.DataFrame] = lambda seed: data.sites(1, np.random.default_rng(0))
    # What a call yields, where time is counted per unit of that.
    work: Callable = lambda package, answer: 1.0
    first_target: float | None = None
    on_each: bool = False  # whether the target must hold for every warm data set


def _sized(count):
    return partial(data.simulated, count)


def _many(seed, count=100_000):
    return data.sites(count, np.random.default_rng(1000 + seed))


_FITTERS, _VECCHIA = ("gpboost", "spmodel", "geoR"), ("GpGp", "gpboost")
_RONGELAP, _HALF = partial(data.geor, "rongelap"), partial(_many, count=50_000)
_ESS = {"data_sets": 4, "work": smallest_ess, "first_target": 3}

ROWS = {
    "1": Row("ML, meuse", "ml", data.meuse, _FITTERS, 1, no_lower_loglik, 40),
    "3": Row("Exact ML, 500", "ml", _sized(500), _FITTERS, 3, no_lower_loglik, 12),
    "4": Row("Exact ML, 2,000", "ml", _sized(2000), _FITTERS, 8, no_lower_loglik, 4),
    "5": Row(
        "Exact ML, free smoothness, 500",
        "ml_matern",
        _sized(500),
        ("gpboost", "geoR"),
        10,
        no_lower_loglik,
    ),
    "6": Row(
        "Kriging, 500 to 100,000",
        "krige",
        _sized(500),
        ("sklearn", "gstat"),
        2,
        same_numbers,
        6,
        _many,
    ),
    "7a": Row(
        "Posterior per effective draw, meuse",
        "posterior",
        data.meuse,
        ("spBayes",),
        30,
        same_posterior,
        **_ESS | {"first_target": 10},
    ),
    "7b": Row(
        "Posterior per effective draw, 500",
        "posterior",
        _sized(500),
        ("spBayes",),
        30,
        same_posterior,
        **_ESS,
    ),
    "8": Row(
        "1,000 ML fits at 155 sites",
        "replicates",
        _sized(155),
        ("gpboost",),
        8,
        similar("median estimates", np.s_[:2]),
        3,
    ),
    "9": Row(
        "Empirical variogram, 20,000",
        "variogram",
        _sized(20_000),
        ("gstat", "gstools"),
        4,
        same_numbers,
        4,
    ),
    "10": Row("Leave-one-out, 500", "leave_one_out", _sized(500), ("gstat",), 500, same_numbers),
    "11": Row(
        "Local kriging, 100,000 to 100,000",
        "krige_local",
        _sized(100_000),
        ("gpboost", "gstat"),
        4,
        same_but_for_a_tie,
        4,
        _many,
    ),
    "12": Row(
        "Vecchia ML, 100,000",
        "vecchia",
        _sized(100_000),
        _VECCHIA,
        10,
        no_lower_by_closer_model,
        6,
        on_each=True,
    ),
    "12b": Row(
        "ML, a smooth and noisy field, 100,000",
        "smooth",
        partial(data.smooth_and_noisy, 100_000),
        ("gpboost",),
        5,
        no_lower_with_more_knots,
        4,
    ),
    "13": Row(
        "Vecchia ML, free smoothness, 20,000",
        "vecchia_matern",
        _sized(20_000),
        _VECCHIA,
        20,
        no_lower_by_closer_model,
        3,
    ),
    "14": Row(
        "Satellite data, fit and predict",
        "satellite",
        lambda seed: data.heaton()[0],
        ("GpGp",),
        5,
        no_higher_error,
        2,
        lambda seed: data.heaton()[1],
    ),
    "15a": Row(
        "Laplace fit, gambia",
        "gambia",
        partial(data.geor, "gambia"),
        ("gpboost",),
        1,
        no_lower_loglik,
        20,
    ),
    "15b": Row(
        "Laplace fit, rongelap", "rongelap", _RONGELAP, ("gpboost",), 1, no_lower_loglik, 20
    ),
    "15c": Row(
        "Poisson fit, 2,000",
        "poisson",
        partial(data.counts, 2000),
        ("gpboost",),
        2,
        no_lower_loglik,
        3,
    ),
    "16": Row(
        "Posterior per effective draw, rongelap",
        "count_posterior",
        lambda seed: _RONGELAP(0),
        ("numpyro", "spBayes"),
        5,
        same_posterior,
        2,
        work=smallest_ess,
    ),
    "17a": Row(
        "Cokriging, 2,000 + 500 to 50,000",
        "cokrige",
        data.two_variables,
        ("gstat",),
        5,
        same_numbers,
        2,
        _HALF,
    ),
    "17b": Row(
        "The same with 30 neighbours of each",
        "cokrige_local",
        data.two_variables,
        ("gstat",),
        5,
        same_numbers,
        4,
        _HALF,
    ),
    "18a": Row(
        "Nine indicators, fit and krige, 500 to 50,000",
        "indicators",
        _sized(500),
        ("gstat",),
        5,
        same_probabilities,
        3,
        _HALF,
    ),
    "18b": Row(
        "The same from 2,000, with 30 neighbours",
        "indicators_local",
        _sized(2000),
        ("gstat",),
        5,
        same_probabilities,
        4,
        _HALF,
    ),
    "19a": Row(
        "Spherical ML, 2,000", "ml_spherical", _sized(2000), ("spmodel",), 2, no_lower_loglik, 4
    ),
    "19b": Row(
        "Anisotropic ML, 500",
        "ml_anisotropic",
        _sized(500),
        ("spmodel", "geoR"),
        2,
        no_lower_loglik,
    ),
    "19c": Row("Box-Cox ML, 500", "ml_boxcox", _sized(500), ("geoR",), 2, no_lower_loglik),
    "20": Row(
        "Poisson fit, 5,000",
        "vecchia_poisson",
        partial(data.counts, 5000),
        ("gpboost",),
        2,
        partial(no_lower_by_closer_model, family="poisson"),
        3,
    ),
    "21a": Row(
        "Variogram and its fit, meuse",
        "classical",
        data.meuse,
        ("gstat",),
        2,
        similar("estimates"),
        20,
    ),
    "21b": Row(
        "Four directions, 10,000", "directions", _sized(10_000), ("gstat",), 2, same_numbers, 4
    ),
    "21c": Row(
        "Envelope of 99 permutations, 2,000",
        "envelope",
        _sized(2000),
        ("geoR",),
        2,
        similar("centres"),
        4,
    ),
    "22a": Row(
        "Inverse distance, 2,000 to 50,000",
        "idw",
        _sized(2000),
        ("gstat",),
        2,
        same_numbers,
        4,
        _HALF,
    ),
    "22b": Row(
        "Block kriging, 500 to 10,000",
        "blocks",
        _sized(500),
        ("gstat",),
        2,
        same_numbers,
        4,
        partial(_many, count=10_000),
    ),
    "23a": Row(
        "100 conditional draws, 500 to 1,000",
        "conditional",
        _sized(500),
        ("gstat", "geoR"),
        2,
        similar("variances"),
        4,
        partial(_many, count=1000),
    ),
    "23b": Row(
        "Ten draws on a grid of 300 × 300",
        "unconditional",
        _sized(10),
        ("gstools", "GpGp"),
        2,
        similar("semivariances"),
        4,
    ),
    "29": Row(
        "Space-time on the globe, jason3",
        "jason3",
        lambda seed: data.jason3()[0],
        ("GpGp",),
        10,
        partial(no_higher_error, split=data.jason3),
        2,
        lambda seed: data.jason3()[1],
    ),
    "30": Row(
        "Space-time kriging, 2,000 to 50,000",
        "krige_in_time",
        lambda seed: data.in_time(data.simulated(2000, seed)),
        ("gstat",),
        20,
        same_numbers,
        2,
        lambda seed: data.in_time(_HALF(seed)),
    ),
    "31": Row(
        "Varying coefficient, 20,000 of bcef",
        "varying_coefficient",
        data.bcef,
        ("gpboost",),
        10,
        no_lower_with_a_varying_coefficient,
        2,
    ),
    "33": Row(
        "Tweedie fit, 240 tows",
        "tweedie",
        lambda seed: data.pcod()[0].query("year == 2017"),
        ("glmmTMB",),
        20,
        similar("dispersion and power"),
        4,
    ),
    "37": Row(
        "Two smooths and a field, 500",
        "smooths",
        partial(data.curved, 500),
        ("mgcv",),
        2,
        same_curves,
    ),
}
