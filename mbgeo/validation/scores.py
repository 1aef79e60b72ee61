"""How well predictions met the values that they had not seen."""

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats
from mbgeo.errors import NumericalError
from mbgeo.prediction.classes import Classes
from mbgeo.prediction.distributions import Mixture


def pointwise(
    predicted: Mixture | Classes | Floats, observed: Floats, level: float
) -> dict[str, Floats]:
    """Each row's prediction and scores. Point predictions get only their error."""
    if not isinstance(predicted, Mixture | Classes):
        return {"observed": observed, "predicted": predicted, "residual": observed - predicted}
    centre, variance = _moments(predicted, len(observed))
    lower, upper = (predicted.quantile((1 + side * level) / 2) for side in (-1, 1))
    outside = np.maximum(lower - observed, 0) + np.maximum(observed - upper, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        standardised = (observed - centre) / np.sqrt(variance)
    # Indicator kriging gives whole classes no probability, so its log score would be infinite.
    density = (
        {"log_score": -predicted.log_density(observed)} if isinstance(predicted, Mixture) else {}
    )
    return {
        "observed": observed,
        "predicted": centre,
        "residual": observed - centre,
        "variance": variance,
        "standardised": standardised,
        "lower": lower,
        "upper": upper,
        "pit": 1 - predicted.exceedance(observed),
        "crps": predicted.crps(observed),
        **density,
        "interval_score": upper - lower + 2 / (1 - level) * outside,
    }


def _moments(predicted: Mixture | Classes, count: int) -> tuple[Floats, Floats]:
    """The mean and the variance; where a back-transform leaves none, NaN."""
    found = []
    for moment in (predicted.mean, predicted.variance):
        try:
            found.append(moment())
        except NumericalError:
            found.append(np.full(count, np.nan))
    return found[0], found[1]


def categorical(probabilities: Floats, predicted: Floats, observed: Floats) -> dict[str, Floats]:
    """Each row's prediction and Brier score. Categories go by their position."""
    happened = observed[:, None] == np.arange(probabilities.shape[1])
    brier = ((probabilities - happened) ** 2).sum(axis=1)
    chances = {f"probability_{k}": column for k, column in enumerate(probabilities.T)}
    return {"observed": observed, "predicted": predicted, "brier": brier} | chances


def events(rows: dict[str, Floats]) -> list[tuple[Floats, Flags]]:
    """For each category in what ``categorical`` gave, its probabilities and where it occurred."""
    chances = [np.asarray(rows[name]) for name in rows if name.startswith("probability_")]
    return [(chance, np.asarray(rows["observed"]) == k) for k, chance in enumerate(chances)]


def roc(chances: Floats, happened: Flags) -> tuple[Floats, Floats, Floats]:
    """Falling cut-offs from infinity, and the rates of false and of true positives at each."""
    cutoffs, rank = np.unique(-chances, return_inverse=True)
    false, true = (
        np.r_[0, np.bincount(rank[rows], minlength=len(cutoffs)).cumsum()] / rows.sum()
        for rows in (~happened, happened)
    )
    return np.r_[np.inf, -cutoffs], false, true


def auc(chances: Floats, happened: Flags) -> float:
    """The area under the ROC curve, or NaN if the event happened always or never."""
    if happened.all() or not happened.any():
        return np.nan
    _, false, true = roc(chances, happened)
    return float(np.trapezoid(true, false))


def summarise(rows: dict[str, Floats]) -> pd.Series:
    """The scores over all rows. Lower is better, but for bias (0), msse (1) and coverage.

    For categories, higher is better but for the Brier score.
    """
    if "brier" in rows:
        areas = pd.Series([auc(*event) for event in events(rows)])
        right = rows["observed"] == rows["predicted"]
        return pd.Series(
            {"accuracy": right.mean(), "brier": rows["brier"].mean(), "auc": areas.mean()}
        )
    error, scores = -rows["residual"], {}
    if "variance" in rows or "lower" not in rows:  # censored rows have no error to average
        scores = {
            "bias": error.mean(),
            "mae": np.abs(error).mean(),
            "rmse": np.sqrt((error**2).mean()),
        }
    if "standardised" in rows:
        scores["msse"] = (rows["standardised"] ** 2).mean()
    averaged = "crps", "log_score", "interval_score", "brier_score"
    scores |= {name: rows[name].mean() for name in averaged if name in rows}
    if "lower" in rows:
        within = (rows["lower"] <= rows["observed"]) & (rows["observed"] <= rows["upper"])
        scores["coverage"] = rows.get("covered", within).mean()
    return pd.Series(np.array([*scores.values()]), [*scores])
