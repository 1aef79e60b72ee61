"""Quantile residuals against predictions, normal scores and leverage."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri

from mbgeo.arrays import Floats, spread
from mbgeo.data.coordinates import Coordinates
from mbgeo.plots import maps, style

_USUAL = ("residuals", "normal", "spread", "leverage")
_RESIDUAL = "quantile residual"


def panels(
    rows: pd.DataFrame,
    points: Floats,
    coordinates: Coordinates,
    name: str,
    what: str | Sequence[str] | None,
    ax: Any,
) -> Any:
    names = style.chosen(what, _USUAL if what is None else (*_USUAL, "map"), ax)
    axes, scores = style.panels(len(names), ax, columns=2), rows["quantile"]
    for one, panel in zip(axes, names, strict=True):
        if panel == "residuals":
            one.axhline(0, color=style.GREY, linewidth=1)
            _with_running_mean(one, rows["predicted"], scores)
            style.label(one, f"predicted {name}", _RESIDUAL)
        elif panel == "spread":
            _with_running_mean(one, rows["predicted"], scores.abs() ** 0.5)
            style.label(one, f"predicted {name}", f"√|{_RESIDUAL}|")
        elif panel == "normal":
            _normal_quantiles(one, np.sort(scores.dropna()))
        elif panel == "leverage":
            _leverage(one, rows)
        else:
            maps.draw(one, points, coordinates, scores.to_numpy(), _RESIDUAL, "signed")
    return style.returned(axes)


def _with_running_mean(ax: Any, x: pd.Series, y: pd.Series) -> None:
    style.scatter(ax, x, y)
    table = pd.DataFrame({"x": x.to_numpy(), "y": y.to_numpy()}).dropna().sort_values("x")
    runs = np.arange(len(table)) * np.clip(len(table) // 30, 2, 12) // max(len(table), 1)
    ax.plot(*table.groupby(runs).mean().to_numpy().T, color=style.colour(1), linewidth=1.8)


def _normal_quantiles(ax: Any, scores: Floats) -> None:
    """The band holds each order statistic of independent normals with a chance of 95%."""
    count = len(scores)
    tails = np.arange(min(count, 200))
    ranks = 1 + np.unique(np.r_[tails, spread(count, 600), count - 1 - tails])
    lower, middle, upper = ndtri(betaincinv(ranks, count + 1 - ranks, [[0.025], [0.5], [0.975]]))
    ax.fill_between(middle, lower, upper, color=style.GREY, alpha=0.2, linewidth=0)
    style.scatter(ax, middle, scores[ranks - 1])
    style.label(ax, "normal quantile", _RESIDUAL)


def _leverage(ax: Any, rows: pd.DataFrame) -> None:
    ax.axhline(0, color=style.GREY, linewidth=1)
    style.scatter(ax, rows["leverage"], rows["quantile"])
    largest = rows[rows["cooks_distance"] > 0].nlargest(3, "cooks_distance")
    for label, row in largest.iterrows():
        place = row["leverage"], row["quantile"]
        look = {"textcoords": "offset points", "fontsize": "small", "parse_math": False}
        ax.annotate(str(label), place, (3, 3), color=style.colour(1), **look)
    ax.margins(0.08)
    style.label(ax, "leverage", _RESIDUAL, "labels: the largest Cook's distances")
