"""The pairs of features that do not go together, and why. Any other two do.

The errors, the table in ``docs/limits.md`` and the tests of pairs all come from ``REFUSALS``.
"""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import NamedTuple, ParamSpec, TypeVar

from mbgeo.errors import ModelError

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")

# Each feature as a sentence calls it.
FEATURES = {
    "transform": "a transform",
    "Box-Cox": "a free Box-Cox exponent",
    "anisotropy": "anisotropy",
    "zonal anisotropy": "a zonal anisotropy",
    "time": "time",
    "by or within": "by= or within=",
    "varying": "a field that varies by a column",
    "nested kernel": "a nested kernel",
    "unbounded kernel": "an unbounded kernel",
    "3-D": "a third coordinate",
    "longitude and latitude": "longitude and latitude",
    "known noise": "known noise",
    "strata": "strata",
    "groups": "groups",
    "smooths": "smooths",
    "family": "a family",
    "censoring": "censoring",
    "mixed families": "a family or censoring among several variables",
    "exact latent values": "an exact density or sampler",
    "replicates": "replicates of the data",
    "Vecchia": "Vecchia's approximation",
    "polygon data": "polygons as data",
    "several variables": "several variables",
    "indicators": "indicators",
    "ML fit": "an ML fit",
    "REML fit": "a REML fit",
    "variogram fit": "a variogram",
    "posterior": "a posterior",
    "neighbourhoods": "neighbourhoods",
    "blocks": "blocks",
    "polygon targets": "polygons as targets",
    "simulation": "simulation",
    "validation": "validation",
    "saving": "saving",
}
# The options that ask for a feature, in calls that may lack them.
_OPTIONS = {
    "transform": "transform",
    "noise": "known noise",
    "time": "time",
    "strata": "strata",
    "groups": "groups",
    "family": "family",
    "censored": "censoring",
    "area_points": "polygon data",
    "neighbors": "neighbourhoods",
    "radius": "neighbourhoods",
    "block": "blocks",
}


class Refusal(NamedTuple):
    feature: str
    others: tuple[str, ...]
    reason: str  # and the way out


_AS_POINTS = "If they are small, use .set_geometry(table.representative_point())."
REFUSALS = (
    Refusal(
        "transform",
        ("polygon data",),
        "The transform of an average is not the average of the transform. To take the values as "
        f"averages of logs, write log(...) in the formula. {_AS_POINTS}",
    ),
    Refusal(
        "Box-Cox",
        ("variogram fit", "several variables"),
        "Those need a fixed transform: 'log', a fixed exponent such as BoxCox(0.5), or one on the "
        "left side of a formula.",
    ),
    Refusal(
        "longitude and latitude",
        ("zonal anisotropy", "3-D"),
        "A globe has no straight axis, and no one vertical. Project the coordinates first, for "
        "example to their UTM zone. For a GeoDataFrame, crs= does that.",
    ),
    Refusal(
        "unbounded kernel",
        ("family", "several variables"),
        "Those need a kernel with a sill.",
    ),
    Refusal(
        "unbounded kernel",
        ("by or within",),
        "Its level is undefined, and one intercept cannot absorb that of several fields.",
    ),
    Refusal(
        "varying",
        ("variogram fit", "indicators"),
        "A variogram is a function of the lag in space and time alone. Fit by likelihood.",
    ),
    Refusal("unbounded kernel", ("ML fit",), "It has no full likelihood. Fit it by 'reml'."),
    Refusal("family", ("transform",), "The family's link takes its place."),
    Refusal("family", ("known noise",), "The family sets each row's variance."),
    Refusal("mixed families", ("variogram fit",), "It needs Gaussian values. Fit by likelihood."),
    Refusal("mixed families", ("transform",), "Write it on the left side of a formula."),
    Refusal(
        "mixed families",
        ("exact latent values", "replicates"),
        "Their latent values are integrated out by expectation propagation, and never drawn. Use "
        "profile intervals, or sample() with its defaults, whose summary gives the error of that.",
    ),
    Refusal(
        "family",
        ("censoring",),
        "Limits are modelled for Gaussian and transformed values only.",
    ),
    Refusal("family", ("variogram fit",), "It needs Gaussian values. Fit by 'ml' or 'reml'."),
    Refusal(
        "family",
        ("polygon data",),
        "The link of an average is not the average of the link. Model the rates as Gaussian, with "
        f"their sampling variances as noise=. {_AS_POINTS}",
    ),
    Refusal(
        "censoring",
        ("variogram fit",),
        "It needs values that were all measured, and would be too low with limits. Fit by 'reml' "
        "or 'ml', whose plot() shows the variogram with the censored values drawn anew.",
    ),
    Refusal("censoring", ("polygon data",), f"Limits are modelled at points only. {_AS_POINTS}"),
    Refusal(
        "polygon data",
        ("variogram fit",),
        "Averages vary less than points do. Fit by likelihood or use sample(), and check the "
        "result with cross_validate().",
    ),
    Refusal(
        "groups",
        ("variogram fit",),
        "A variogram cannot estimate their variance. Fix it, or fit by likelihood.",
    ),
    Refusal(
        "smooths",
        ("variogram fit", "indicators"),
        "A variogram cannot estimate their penalty. Use a spline like cr(x, df=4), or fit by "
        "likelihood.",
    ),
    Refusal(
        "several variables",
        ("polygon data",),
        "Each variable in cokriging is measured at points. For one, use Model.",
    ),
    Refusal(
        "several variables",
        ("strata",),
        "The variables take their place. Fit each stratum on its own.",
    ),
    Refusal(
        "several variables",
        ("groups",),
        "Only the fields and the errors are correlated. Put C(name) in the formulas.",
    ),
    Refusal(
        "indicators",
        ("transform",),
        "No transform changes which side of a threshold a value lies on.",
    ),
    Refusal("indicators", ("family",), "They assume no distribution. For counts, use soft=."),
    Refusal(
        "indicators",
        ("time",),
        "Their variograms are of space alone. For one event, use a Model with family='binomial'.",
    ),
    Refusal(
        "indicators",
        ("strata", "groups"),
        "They are fitted by variograms of all the rows. Put C(name) in the formula.",
    ),
    Refusal(
        "indicators",
        ("ML fit", "REML fit", "posterior"),
        "They have no likelihood. For one event, use a Model with family='binomial'.",
    ),
    Refusal(
        "indicators",
        ("blocks", "polygon targets", "polygon data"),
        "An average of indicators is not the indicator of an average. Use a Model.",
    ),
    Refusal(
        "indicators",
        ("simulation",),
        "They give each location's distribution, and no joint one to draw from. Use a Model.",
    ),
    Refusal(
        "simulation",
        ("neighbourhoods",),
        "Draws from separate neighbourhoods would not be joint.",
    ),
    Refusal(
        "simulation",
        ("blocks",),
        "Give the blocks as polygons, or average() the draws at points.",
    ),
    Refusal(
        "validation",
        ("blocks", "polygon targets"),
        "Held-out values are not averages, unless the data are too.",
    ),
    Refusal("blocks", ("polygon targets",), "A block lies around a point. Leave out block=."),
)


def refusals_of(features: Collection[str]) -> list[tuple[Refusal, str]]:
    """Each refusal that applies among these features, with the other feature that it meets."""
    return [
        (refusal, other)
        for refusal in REFUSALS
        if refusal.feature in features
        for other in refusal.others
        if other in features
    ]


def error(*features: str) -> ModelError:
    """The error for some features that do not go together."""
    refusal, other = refusals_of(features)[0]
    pair = f"{FEATURES[refusal.feature]} with {FEATURES[other]}"
    return ModelError(f"Cannot combine {pair}. {refusal.reason}")


def refuse(*features: str) -> None:
    """Raise if any two of these features do not go together."""
    if refusals_of(features):
        raise error(*features)


def refusing(
    feature: str,
) -> Callable[[Callable[Arguments, Answer]], Callable[Arguments, Answer]]:
    """Make the call for a feature say why it lacks an option that its siblings have."""

    def decorate(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
        lacking = _OPTIONS.keys() - inspect.signature(function).parameters.keys()

        @functools.wraps(function)
        def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Answer:
            for option in sorted(lacking & options.keys()):
                refuse(feature, _OPTIONS[option])
            return function(*arguments, **options)

        return checked

    return decorate


def as_markdown() -> str:
    """The table for the manual."""
    lines = ["| Feature | Does not go with | Because |", "| --- | --- | --- |"]
    for feature, others, reason in REFUSALS:
        names = (FEATURES[feature], "; ".join(FEATURES[other] for other in others))
        first, second = (name[0].upper() + name[1:] for name in names)
        lines.append(f"| {first} | {second} | {reason} |")
    return "\n".join(lines)
