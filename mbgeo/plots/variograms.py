"""Empirical variograms with their models and envelopes, the cloud and the map."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mbgeo.arrays import Floats
from mbgeo.plots import style


def _keys(table: pd.DataFrame) -> list[str]:
    return [key for key in ("stratum", "direction") if key in table]


def side_by_side(plots: Sequence[tuple[str, pd.DataFrame, Callable[..., Any]]], ax: Any) -> Any:
    """Several variograms, each with a title, its table and a function that draws it on ``ax``."""
    counts = [
        len(table[keys].drop_duplicates()) if (keys := _keys(table)) else 1 for _, table, _ in plots
    ]
    axes = style.panels(sum(counts), ax, columns=2 if sum(counts) == 4 else 3, size=(4.6, 3.6))
    remaining = iter(axes)
    for (title, _, draw), count in zip(plots, counts, strict=True):
        draw(ax=(own := list(islice(remaining, count))))
        for one in own:
            style.label(one, title=f"{fill(title, 45)}\n{one.get_title()}".strip())
    return style.returned(axes)


def _groups(
    table: pd.DataFrame, labels: tuple[str, str], ax: Any
) -> Iterator[tuple[Axes, int, str, pd.DataFrame]]:
    """For each direction and stratum: its axes, its colour's number, a legend prefix and its rows.

    Each has a panel of its own, unless ``ax`` is a single axes.
    """
    if "second" in table:
        yield from _matrix(table, labels, ax)
        return
    keys = _keys(table)
    groups = [rows for _, rows in table.groupby(keys, sort=False)] if keys else [table]
    together = ax is not None and np.size(ax) == 1
    size = (5.6, 3.9) if len(groups) == 1 else (4.2, 3.2)
    count, columns = 1 if together else len(groups), 2 if len(groups) < 5 else 3
    axes = style.panels(count, ax, columns=columns, size=size, sharey=True)
    for index, rows in enumerate(groups):
        first = rows.iloc[0]
        name = ", ".join(
            f"{first[key]:g}°" if isinstance(first[key], float) else str(first[key]) for key in keys
        )
        one = axes[0 if together else index]
        style.label(one, *labels, None if together or not name else name)
        yield from _by_time_lag(
            one, index * together, f"{name} " * (together and len(groups) > 1), rows
        )
    for one in axes:
        one.set_xlim(left=0)
        one.set_ylim(bottom=0)


def _by_time_lag(
    ax: Axes, colour: int, prefix: str, rows: pd.DataFrame
) -> Iterator[tuple[Axes, int, str, pd.DataFrame]]:
    """Each lag in time has a colour of its own."""
    if "time_lag" not in rows:
        yield ax, colour, prefix, rows
        return
    for index, (lag, own) in enumerate(rows.groupby("time_lag")):
        yield ax, index, f"{prefix}time lag {lag:.3g} ", own


def _matrix(
    table: pd.DataFrame, labels: tuple[str, str], ax: Any
) -> Iterator[tuple[Axes, int, str, pd.DataFrame]]:
    """A panel for each pair of variables, in a lower triangle, with the directions in colours."""
    names, pairs = list(table["first"].unique()), table.groupby(["second", "first"], sort=False)
    size = len(names)
    axes = style.panels(size**2 if ax is None else len(pairs), ax, columns=size, size=(3.9, 3))
    for position, ((second, first), both) in enumerate(pairs):
        one = axes[names.index(second) * size + names.index(first) if ax is None else position]
        kind = "pseudo cross" if both["pseudo"].any() else "cross"
        style.label(one, *labels, first if first == second else f"{first} and {second}: {kind}")
        directed = "direction" in both
        for index, (angle, rows) in enumerate(
            both.groupby("direction", sort=False) if directed else [("", both)]
        ):
            name = f"{angle:g}° " if isinstance(angle, float) else str(angle)
            yield from _by_time_lag(one, index, name, rows)
        one.axhline(0, color=style.GREY, linewidth=0.5)
        one.set_xlim(left=0)
    for above in np.flatnonzero(np.triu(np.ones((size, size)), 1)) if ax is None else ():
        axes[above].remove()


def _points(ax: Axes, rows: pd.DataFrame, colour: str) -> Any:
    """Markers whose area follows the number of pairs."""
    sizes = 8 + 40 * rows["pairs"] / rows["pairs"].max()
    return ax.scatter(rows["distance"], rows["gamma"], s=sizes, color=colour, zorder=3)


def _finish(entries: dict[Axes, dict[str, Any]]) -> Any:
    """The axes, with a legend on the first if it shows several things."""
    first = next(iter(entries))
    if len(entries[first]) > 1:
        style.legend(first, entries[first])
    return style.returned(list(entries))


def binned(
    table: pd.DataFrame,
    labels: tuple[str, str],
    distances: Floats,
    curves: Callable[[pd.Series], dict[str, Floats]],
    ax: Any,
) -> Any:
    """``curves`` gives each model's curve for the panel of a row, perhaps with a band."""
    entries: dict[Axes, dict[str, Any]] = {}
    for one, index, prefix, rows in _groups(table, labels, ax):
        shown = entries.setdefault(one, {})
        colour = style.colour(index) if prefix else style.GREY
        is_timed = "time_lag" in rows  # then a legend of every curve would hide them
        shown[prefix.strip() if is_timed else f"{prefix}empirical"] = _points(one, rows, colour)
        for k, (name, (curve, *band)) in enumerate(curves(rows.iloc[0]).items()):
            look: dict[str, Any] = style.line(k) | {"color": style.colour(index if prefix else k)}
            [line] = one.plot(distances, curve, **look)
            label = name if is_timed else f"{prefix}{name}"
            if band:
                area = one.fill_between(
                    distances, *band, color=look["color"], alpha=0.13, linewidth=0
                )
                shown.setdefault(f"{label}, with 95% band", (area, line))
            else:
                shown.setdefault(label, line)
    return _finish(entries)


def envelope(table: pd.DataFrame, labels: tuple[str, str], kind: str, ax: Any) -> Any:
    entries: dict[Axes, dict[str, Any]] = {}
    for one, index, prefix, rows in _groups(table, labels, ax):
        shown, colour = entries.setdefault(one, {}), style.colour(index)
        shown[f"{prefix}empirical"] = _points(one, rows, colour if prefix else style.GREY)
        shown[kind] = one.fill_between(
            rows["distance"], rows["lower"], rows["upper"], color=colour, alpha=0.2, linewidth=0
        )
        one.plot(rows["distance"], rows["median"], color=colour, linewidth=1)
    return _finish(entries)


def cloud(table: pd.DataFrame, labels: tuple[str, str], ax: Any) -> Axes:
    [ax] = style.panels(1, ax, size=(5.6, 3.9))
    style.scatter(ax, table["distance"], table["gamma"])
    style.label(ax, *labels)
    return ax


def lag_map(lags: Floats, gamma: Floats, name: str, distance: str, ax: Any) -> Axes:
    [ax] = style.panels(1, ax, size=(5.4, 4.4))
    style.colour_bar(ax, ax.pcolormesh(lags, lags, gamma, cmap="viridis"))
    ax.set_aspect("equal")
    style.label(ax, f"eastward {distance}", f"northward {distance}", f"semivariance of {name}")
    return ax
