"""Values over space."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator

from mbgeo.arrays import Floats
from mbgeo.data.coordinates import Coordinates
from mbgeo.data.grid import find_lattice
from mbgeo.plots import style

_COLOUR_MAPS = {"level": "viridis", "spread": "magma", "probability": "cividis", "signed": "RdBu_r"}

# Values, a title, and their kind: a key of _COLOUR_MAPS, or the names of categories 0, 1, ...
Panel: TypeAlias = tuple[Floats, str, str | list[str]]


def side_by_side(
    points: Floats,
    coordinates: Coordinates,
    panels: Sequence[Panel],
    ax: Any,
    *,
    shared: bool = False,
) -> Any:
    """A map for each ``(values, title, kind)``."""
    axes = style.panels(len(panels), ax, size=(4.8, 4.4))
    limits = _span(np.concatenate([values for values, _, _ in panels])) if shared else None
    for one, (values, title, kind) in zip(axes, panels, strict=True):
        draw(one, points, coordinates, values, title, kind, limits)
    return style.returned(axes)


def share_scale(axes: Sequence[Axes]) -> None:
    """Give some maps the colour scale that spans them all."""
    drawn = [
        one for ax in axes for one in (*ax.images, *ax.collections) if one.get_array() is not None
    ]
    limits = np.array([one.get_clim() for one in drawn], dtype=float)
    for one in drawn:
        one.set_clim(limits.min(), limits.max())


def _span(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (finite.min(), finite.max()) if len(finite) else (0, 1)


def _colours(
    values: Floats, kind: str | list[str], limits: tuple[float, float] | None
) -> dict[str, Any]:
    if isinstance(kind, list):
        palette = ListedColormap(style.palette(len(kind)))
        return {"cmap": palette, "vmin": -0.5, "vmax": len(kind) - 0.5}
    lowest, highest = limits or ((0, 1) if kind == "probability" else _span(values))
    if kind == "signed":
        lowest, highest = np.array([-1, 1]) * max(-lowest, highest)
    return {"cmap": _COLOUR_MAPS[kind], "vmin": lowest, "vmax": highest}


def draw(
    ax: Axes,
    points: Floats,
    coordinates: Coordinates,
    values: Floats,
    title: str,
    kind: str | list[str],
    limits: tuple[float, float] | None = None,
) -> None:
    """A curve in one dimension; else cells on a grid, or dots. 3-D data are seen from above."""
    located = ~np.isnan(points).any(axis=1)
    points, values = coordinates.gathered(points[located]), values[located]
    names = coordinates.axis_labels
    if len(names) == 1:
        order = np.argsort(points[:, 0])
        look = "." if isinstance(kind, list) else ".-" if len(order) < 200 else "-"
        ax.plot(points[order, 0], values[order], look, color=style.colour(0))
        if isinstance(kind, list):
            ax.set_yticks(range(len(kind)), kind, parse_math=False)
        style.label(ax, names[0], title)
        return
    if len(names) == 3:  # a section is shown in its own plane
        varied = np.flatnonzero(np.ptp(points, axis=0) > 0)
        shown = varied if len(varied) == 2 else np.arange(2)
        order = np.argsort(points[:, 2], kind="stable")
        points, values, names = points[order][:, shown], values[order], [names[k] for k in shown]
    colours, lattice = _colours(values, kind, limits), find_lattice(points)
    drawn: Any
    if lattice and min(lattice.shape) > 1:
        image = np.full(lattice.shape, np.nan)
        image[lattice.cells] = values
        edges = [
            end
            for axis, step in zip(lattice.axes, lattice.steps, strict=True)
            for end in (axis[0] - step / 2, axis[-1] + step / 2)
        ]
        drawn = ax.imshow(
            image.T, origin="lower", extent=tuple(edges), interpolation="nearest", **colours
        )
    else:
        size = float(np.clip(6000 / len(points), 1, 30))
        outline: dict[str, Any] = {"edgecolors": style.GREY, "linewidths": 0.3 * (size > 10)}
        drawn = ax.scatter(
            points[:, 0], points[:, 1], c=values, s=size, rasterized=size < 2, **outline, **colours
        )
    bar = style.colour_bar(ax, drawn)
    if isinstance(kind, list):
        bar.set_ticks(range(len(kind)), labels=kind, parse_math=False)
    parallel = np.cos(np.radians(points[:, 1].mean())) if coordinates.geographic else 1
    ax.set_aspect(1 / max(parallel, 0.1))  # a degree of longitude shrinks towards the poles
    ax.xaxis.set_major_locator(MaxNLocator(3))
    ax.ticklabel_format(useOffset=False, scilimits=(-5, 8))
    style.label(ax, *names, title)  # type: ignore[call-arg]
