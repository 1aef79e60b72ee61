"""Scores of counts and censored values, which have a probability rather than a density."""

import numpy as np
from scipy.special import logsumexp

from mbgeo.arrays import Floats
from mbgeo.errors import NumericalError
from mbgeo.prediction.classes import Classes
from mbgeo.prediction.counts import Counts
from mbgeo.prediction.distributions import Mixture
from mbgeo.prediction.products import WithZeros
from mbgeo.validation.scores import pointwise


def _pit_and_coverage(below: Floats, through: Floats, level: float) -> dict[str, Floats]:
    """Compute ``pit`` and ``covered`` for observations at which the distribution function jumps.

    An observation y spans the probabilities from ``below`` = P(Y < y) to ``through`` = P(Y ≤ y).
    Its randomised probability integral transform is uniform on that span. ``covered`` is the share
    of the span within the central interval, so its expectation is ``level`` under a correct model.
    See Czado, Gneiting and Held (2009), Biometrics 65, 1254-1261, as cited in the manual of the R
    package surveillance: ``pit``.
    """
    ends = np.clip([(1 - level) / 2, (1 + level) / 2], below[:, None], through[:, None])
    inside = np.abs(below + through - 1) <= level
    width = through - below
    return {
        "pit": below + np.random.default_rng(0).random(len(below)) * width,
        "covered": np.divide(np.ptp(ends, axis=1), width, out=1.0 * inside, where=width > 1e-9),
    }


def of_counts(predicted: Counts | WithZeros, observed: Floats, level: float) -> dict[str, Floats]:
    """Score each row of a non-Gaussian family, with the columns of ``scores.pointwise``.

    The CRPS is ``E|X - y| - E|X - X'| / 2`` over sorted predictive draws, and the log score is
    ``-log P(Y = y)``. With n trials and the predicted proportion p, the Brier score per trial is
    ``p² + (y/n)(1 - 2p)``.
    """
    try:
        mean, variance = predicted.mean(), predicted.variance()
    except NumericalError:  # the scores that need no moment remain
        mean, variance = np.full((2, len(observed)), np.nan)
    lower, median, upper, crps = np.empty((4, len(observed)))
    for rows, draws in predicted.draws():
        lower[rows], median[rows], upper[rows] = np.quantile(
            draws, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0, method="inverted_cdf"
        )
        spread = (2 * (np.arange(len(draws)) + 0.5) / len(draws) - 1) @ draws / len(draws)
        crps[rows] = np.abs(draws - observed[rows]).mean(axis=0) - spread
    through, log_density = 1 - predicted.exceedance(observed), predicted.log_density(observed)
    below = np.maximum(through - np.exp(log_density) * predicted.support.has_mass(observed), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        standardised = np.where(variance == 0, 0, (observed - mean) / np.sqrt(variance))
    found = {
        "observed": observed,
        "predicted": mean,
        "residual": observed - mean,
        "median": median,
        "variance": variance,
        "standardised": standardised,
        "lower": lower,
        "upper": upper,
        "crps": crps,
        "log_score": -log_density,
    } | _pit_and_coverage(below, through, level)
    if predicted.has_trials:  # per trial
        trials = np.maximum(predicted.trials, 1)
        found["brier_score"] = (mean / trials) ** 2 + observed / trials * (1 - 2 * mean / trials)
    return found


def of_censored(predicted: Mixture, limits: Floats, level: float) -> dict[str, Floats]:
    """Score rows that are known only to lie within ``limits``, which are equal if measured.

    The log score is ``-log P(lower < Y ≤ upper)`` for a censored row. Scores that need the exact
    value are left out, since the measured rows alone would be a biased sample.
    """
    lower, upper = limits.T
    observed, median = np.where(lower == upper, lower, np.nan), predicted.quantile(0.5)
    below, through = (
        1 - predicted.exceedance(np.clip(end, -1e150, 1e150)) for end in (lower, upper)
    )
    likelihood = predicted.component_log_likelihood(lower, upper)
    return {
        "observed": observed,
        "predicted": median,
        "residual": observed - median,
        "lower": predicted.quantile((1 - level) / 2),
        "upper": predicted.quantile((1 + level) / 2),
        "log_score": -logsumexp(likelihood, b=predicted.weights, axis=0),
    } | _pit_and_coverage(below, through, level)


def of_cut(
    predicted: Classes, observed: Floats, level: float, span: tuple[float, float]
) -> dict[str, Floats]:
    """Score rows after clipping both the values and their distributions to ``span``."""
    cut = Classes(predicted.cumulative, predicted.shapes.cut(*span))
    observed = observed.clip(*span)
    found, chance = pointwise(cut, observed, level), 1 - predicted.exceedance(observed)
    del found["standardised"]  # a distribution that lies beyond the span has no variance left
    below = np.where(observed > span[0], chance, 0)
    through = np.where(observed < span[1], chance, 1)
    return found | _pit_and_coverage(below, through, level)
