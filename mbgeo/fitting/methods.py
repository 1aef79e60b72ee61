"""From the options that users give to a method at work."""

from typing import Any

from mbgeo.arrays import require_float64
from mbgeo.errors import ModelError, check_choice, listing
from mbgeo.fitting import empirical, least_squares
from mbgeo.fitting.empirical import Empirical
from mbgeo.fitting.fitted import Fitted
from mbgeo.fitting.likelihood import MaximumLikelihood
from mbgeo.problems.problem import Problem
from mbgeo.refusals import refuse

_FEATURES = {"reml": "REML fit", "ml": "ML fit", "variogram": "variogram fit"}
_FITTING = ("kernel", "nugget", "weights")


def fit(problem: Problem, method: str | None = None, **options: Any) -> Fitted:
    """As ``Model.fit``."""
    require_float64()
    default = "ml" if problem.has_links else "reml"
    method = default if method is None else str(method).lower()
    check(problem, method, options)
    if method != "variogram":
        return MaximumLikelihood(restricted=method == "reml").fit(problem)
    fitting = {name: options.pop(name) for name in _FITTING if name in options}
    return least_squares.fit_kernel(Empirical.of(problem, **options), **fitting)


def check(problem: Problem, method: str, options: dict[str, Any]) -> None:
    """Refuse a method that these data cannot take, and options that it does not have."""
    check_choice("method", method, _FEATURES)
    refuse(
        *problem.features - {"groups", "smooths"}, _FEATURES[method]
    )  # if fixed, they go with any
    binning = empirical.OPTIONS + ("pseudo",) * bool(problem.variables)
    allowed = binning + _FITTING if method == "variogram" else ()
    if unknown := [name for name in options if name not in allowed]:
        takes = f"takes {listing(allowed, 20)}" if allowed else "takes no options"
        raise ModelError(f"fit({method!r}) {takes}, not {listing(unknown)}.")
