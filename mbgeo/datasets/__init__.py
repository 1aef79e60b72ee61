"""Example data. The tables are under the GPL, version 2 or later: see ``NOTICE`` beside them."""

from importlib import resources
from typing import Literal

import pandas as pd

from mbgeo.errors import check_choice

__all__ = ["jura", "meuse", "meuse_grid", "walker"]


def _read(name: str, factors: tuple[str, ...] = ()) -> pd.DataFrame:
    with (resources.files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file).astype(dict.fromkeys(factors, "category"))


def meuse() -> pd.DataFrame:
    """Heavy metals (ppm) in the topsoil at 155 sites on the flood plain of the Meuse.

    ``x`` and ``y`` are in metres, and ``dist`` is the distance to the river, scaled to [0, 1].
    Collected by Rikken and van Rijn; from the R package sp.
    """
    return _read("meuse", ("ffreq", "soil", "lime", "landuse"))


def meuse_grid() -> pd.DataFrame:
    """The 3,103 cells of 40 m that cover the Meuse flood plain; from the R package sp."""
    return _read("meuse_grid", ("ffreq", "soil"))


def walker() -> pd.DataFrame:
    """The 470 samples of Walker Lake (Isaaks and Srivastava 1989); from the R package gstat.

    The coordinates are ``X`` and ``Y``.
    """
    return _read("walker", ("T",))


def jura(split: Literal["train", "test"] = "train") -> pd.DataFrame:
    """Heavy metals in the Swiss Jura (Goovaerts 1997); from the R package gstat.

    There are 259 training and 100 test sites. The coordinates ``Xloc`` and ``Yloc`` are in km.
    """
    check_choice("split", split, ("train", "test"))
    return _read(f"jura_{split}", ("Landuse", "Rock"))
