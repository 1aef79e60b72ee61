"""Residual and calibration plots of held-out predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data.coordinates import Coordinates
from mbgeo.plots import maps, style


def panels(
    rows: pd.DataFrame,
    points: Floats,
    coordinates: Coordinates,
    name: str,
    what: str | Sequence[str] | None,
    ax: Any,
) -> Any:
    available = ["fit", "residuals", "map"] + ["calibration"] * ("pit" in rows)
    names = style.chosen(what, available, ax)
    axes = style.panels(len(names), ax, columns=2 if len(names) == 4 else 3)
    for one, panel in zip(axes, names, strict=True):
        if panel == "fit":
            style.scatter(one, rows["predicted"], rows["observed"])
            one.axline((rows["observed"].mean(),) * 2, slope=1, color=style.GREY, linewidth=1)
            style.label(one, f"predicted {name}", f"observed {name}")
        elif panel == "residuals":
            column = "standardised" if "standardised" in rows else "residual"
            style.scatter(one, rows["predicted"], rows[column])
            one.axhline(0, color=style.GREY, linewidth=1)
            style.label(
                one,
                f"predicted {name}",
                "standardised residual" if column != "residual" else column,
            )
        elif panel == "map":
            maps.draw(
                one,
                points,
                coordinates,
                rows["residual"].to_numpy(),
                "observed - predicted",
                "signed",
            )
        else:
            _calibration(one, rows["pit"].dropna().to_numpy())
    return style.returned(axes)


def _calibration(ax: Any, pit: Floats) -> None:
    nominal = np.linspace(0, 1, 101)
    covered = np.searchsorted(np.sort(np.abs(2 * pit - 1)), nominal, side="right") / len(pit)
    chance = 1.96 * np.sqrt(nominal * (1 - nominal) / len(pit))
    band = ax.fill_between(
        nominal, nominal - chance, nominal + chance, color=style.GREY, alpha=0.2, linewidth=0
    )
    style.legend(
        ax,
        {
            "observed": ax.plot(nominal, covered, **style.line(0))[0],
            "95% range if calibrated": band,
        },
    )
    style.label(ax, "level of the central interval", "share of rows covered")
