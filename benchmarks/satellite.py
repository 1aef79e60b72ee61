"""Choose a model for the satellite data from its training rows alone, then score that choice.

Each fold hides training cells under a mirrored copy of the real gaps, so that the validation gaps
have the sizes and shapes of the real ones. The lowest mean CRPS wins.
Usage: python -m benchmarks.satellite
"""

import warnings

import numpy as np
import pandas as pd

import mbgeo as mg
from benchmarks import data
from mbgeo.data.grid import find_lattice

_TILTED = mg.Anisotropy()
KERNELS = {
    "exponential": mg.Exponential(),
    "anisotropic exponential": mg.Exponential(anisotropy=_TILTED),
    "anisotropic Matérn": mg.Matern(anisotropy=_TILTED),
    "nested": mg.Matern(smoothness=1.5, anisotropy=_TILTED) + mg.Exponential(anisotropy=_TILTED),
}
TRENDS = ("1", "x + y", "x * y + I(x**2) + I(y**2)")
SCORES = ["mae", "rmse", "crps", "interval_score", "coverage"]


def mirrored_gaps(train):
    """Three folds of (train, test) positions."""
    lattice = find_lattice(train[["x", "y"]].to_numpy(), tolerance=0.1)
    gaps = np.ones(lattice.shape, dtype=bool)
    gaps[lattice.cells] = False
    hidden = (np.flip(gaps, axes)[lattice.cells] for axes in (0, 1, (0, 1)))
    return [(np.flatnonzero(~flags), np.flatnonzero(flags)) for flags in hidden]


def main():
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    train, test = data.heaton()
    folds, fits, rows = mirrored_gaps(train), {}, {}
    for name, kernel in KERNELS.items():
        for trend in TRENDS:
            fit = fits[name, trend] = mg.Model(f"z ~ {trend}", train, kernel=kernel).fit("ml")
            rows[name, trend] = {"loglik": fit.loglik, **fit.cross_validate(folds).scores[SCORES]}
    table = pd.DataFrame(rows).T
    chosen = table["crps"].idxmin()
    print(f"Validation within the training rows\n{table.round(3).to_string()}\n\n{fits[chosen]}")
    print(
        f"\nTest scores of {chosen}\n{fits[chosen].score(test).scores[SCORES].round(3).to_string()}"
    )


if __name__ == "__main__":
    main()
