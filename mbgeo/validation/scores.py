"""How well predictions met the values that they had not seen."""

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.errors import NumericalError
from mbgeo.prediction.distributions import Mixture


def pointwise(predicted: Mixture | Floats, observed: Floats, level: float) -> dict[str, Floats]:
    """Each row's prediction and scores. Point predictions get only their error."""
    if not isinstance(predicted, Mixture):
        return {"observed": observed, "predicted": predicted, "residual": observed - predicted}
    centre, variance = _moments(predicted)
    lower, upper = (predicted.quantile((1 + side * level) / 2) for side in (-1, 1))
    outside = np.maximum(lower - observed, 0) + np.maximum(observed - upper, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        standardised = (observed - centre) / np.sqrt(variance)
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
        "log_score": -predicted.log_density(observed),
        "interval_score": upper - lower + 2 / (1 - level) * outside,
    }


def _moments(predicted: Mixture) -> tuple[Floats, Floats]:
    """The mean and the variance; where a back-transform leaves none, NaN."""
    found = []
    for moment in (predicted.mean, predicted.variance):
        try:
            found.append(moment())
        except NumericalError:
            found.append(np.full(predicted.centres.shape[1], np.nan))
    return found[0], found[1]


def summarise(rows: dict[str, Floats]) -> pd.Series:
    """The scores over all rows. Lower is better, but for bias (0), msse (1) and coverage."""
    error = -rows["residual"]
    scores = {"bias": error.mean(), "mae": np.abs(error).mean(), "rmse": np.sqrt((error**2).mean())}
    if "crps" in rows:
        scores["msse"] = (rows["standardised"] ** 2).mean()
        scores |= {n: rows[n].mean() for n in ("crps", "log_score", "interval_score")}
        scores["coverage"] = np.mean(
            (rows["lower"] <= rows["observed"]) & (rows["observed"] <= rows["upper"])
        )
    return pd.Series(scores, dtype=float)
