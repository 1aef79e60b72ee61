"""Effects and means. So many ``outer`` levels of a table's index get a curve or a panel each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.plots import style


def _parts(table: pd.DataFrame, points: pd.Series | None, outer: int) -> Iterator[Any]:
    """Each curve's label, its rows, and its partial residuals."""
    if not outer:
        yield None, table, points
        return
    levels, names = list(range(outer)), table.index.names[:outer]
    keys = table.index.to_frame().iloc[:, :outer].drop_duplicates()
    for key in keys.itertuples(index=False):
        rows, own = (
            None
            if part is None
            else part[(part.index.to_frame().iloc[:, :outer] == list(key)).all(axis=1)].droplevel(
                levels
            )
            for part in (table, points)
        )
        yield ", ".join(f"{n} {level}" for n, level in zip(names, key, strict=True)), rows, own


def _dots(ax: Any, x: Any, y: Any, colour: str) -> None:
    size, alpha = (10, 0.45) if len(x) < 1000 else (3, 0.15)
    ax.scatter(x, y, s=size, alpha=alpha, color=colour, linewidths=0, rasterized=len(x) > 5000)


def curves(table: pd.DataFrame, points: pd.Series | None, outer: int, name: str, ax: Any) -> Any:
    [ax], entries = style.panels(1, ax, size=(5.2, 3.8)), {}
    for k, (label, rows, own) in enumerate(_parts(table, points, outer)):
        colour = style.colour(k)
        if own is not None:
            _dots(ax, own.index, own, colour if outer else style.GREY)
        ax.fill_between(rows.index, rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0)
        [entries[label]] = ax.plot(rows.index, rows["estimate"], **style.line(k))
    style.legend(ax, entries if outer else {})
    style.label(ax, table.index.names[-1], name)
    return ax


def levels(table: pd.DataFrame, points: pd.Series | None, outer: int, name: str, ax: Any) -> Any:
    [ax], entries = style.panels(1, ax, size=(5.2, 3.8)), {}
    parts = list(_parts(table, points, outer))
    for k, (label, rows, own) in enumerate(parts):
        places = np.arange(len(rows)) + 0.5 * (k - (len(parts) - 1) / 2) / len(parts)
        if own is not None:
            apart = np.random.default_rng(0).uniform(-0.15, 0.15, len(own)) / len(parts)
            _dots(ax, places[rows.index.get_indexer(own.index)] + apart, own, style.GREY)
        ax.vlines(places, rows["lower"], rows["upper"], color=style.colour(k), linewidth=2)
        [entries[label]] = ax.plot(places, rows["estimate"], "o", color=style.colour(k))
    index = parts[0][1].index
    style.categories(ax, [", ".join(map(str, one)) if index.nlevels > 1 else one for one in index])
    ax.set_xlim(-0.5, len(index) - 0.5)
    style.legend(ax, entries if outer else {})
    style.label(ax, ", ".join(map(str, index.names)), name)
    return ax


def surfaces(table: pd.DataFrame, points: pd.Series | None, outer: int, name: str, ax: Any) -> Any:
    parts, most = list(_parts(table, points, outer)), table["estimate"].abs().max() or 1.0
    axes = style.panels(len(parts), ax, size=(5.4, 4.2))
    for one, (label, rows, own) in zip(axes, parts, strict=True):
        surface = rows["estimate"].unstack(0)
        grid = surface.columns, surface.index, surface.to_numpy()
        drawn = one.contourf(*grid, 15, cmap="RdBu_r", vmin=-most, vmax=most)
        style.colour_bar(one, drawn)
        if own is not None:
            _dots(one, own.index.get_level_values(0), own.index.get_level_values(1), "black")
        style.label(
            one, surface.columns.name, surface.index.name, name + f", {label}" * bool(outer)
        )
    return style.returned(axes)
