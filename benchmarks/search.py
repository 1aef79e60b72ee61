"""How often a fit misses the global optimum, over seeded problems of many kinds.

Usage: python -m benchmarks.search [PROBLEMS]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import mbgeo as mg
from mbgeo.inference import search
from mbgeo.progress import tracked

# The kernel that is fitted, and the one that makes the data from a practical range.
KINDS = {
    "exponential": (mg.Exponential(), lambda r: mg.Exponential(variance=1, range=r / 3)),
    "Matérn 1.5": (
        mg.Matern(smoothness=1.5),
        lambda r: mg.Matern(variance=1, range=r / 4.7, smoothness=1.5),
    ),
    "Matérn, free": (mg.Matern(), lambda r: mg.Matern(variance=1, range=r / 4, smoothness=1)),
    "Gaussian": (mg.Gaussian(), lambda r: mg.Gaussian(variance=1, range=r / 1.7)),
    "spherical": (mg.Spherical(), lambda r: mg.Spherical(variance=1, range=r)),
    "anisotropic": (
        mg.Exponential(anisotropy=mg.Anisotropy()),
        lambda r: mg.Exponential(
            variance=1, range=r / 2, anisotropy=mg.Anisotropy(angle=60, ratio=0.4)
        ),
    ),
}


def _sites(rng):
    side = rng.choice([8, 12])
    design = rng.choice(["uniform", "clustered", "grid"])
    if design == "grid":
        return mg.grid((0, 0, 1, 1), 1 / side).to_numpy()
    if design == "uniform":
        return rng.random((side**2, 2))
    return rng.random((side, 2)).repeat(side, axis=0) + rng.normal(0, 0.04, (side**2, 2))


def problem(seed):
    """A kind of problem, its model, and the method to fit it by."""
    rng, kind = np.random.default_rng(seed), list(KINDS)[seed % len(KINDS)]
    fitted, truth = KINDS[kind]
    sites, (length, size) = _sites(rng), 10.0 ** rng.integers(-4, 5, 2)
    nugget, reach = rng.choice([0, 0.02, 0.2, 1.0]), np.exp(rng.uniform(np.log(0.1), np.log(2)))
    nugget = max(nugget, 1e-3) if kind == "Gaussian" else nugget
    values = mg.simulate(truth(reach), sites, nugget=nugget, seed=rng)[0]
    table = pd.DataFrame(length * sites, columns=["x", "y"]).assign(z=size * values)
    return (
        kind,
        mg.Model(rng.choice(["z ~ 1", "z ~ x"]), table, kernel=fitted),
        rng.choice(["ml", "reml"]),
    )


def best_of_many(fit):
    """The highest log-likelihood from 40 random starts, and the same without needles.

    A needle is an anisotropy thinner than 1:100 that threads a few sites by chance.
    """
    space = fit._problem.space
    likelihood = fit._likelihood.profiling(True)
    starts = search.candidates(space, np.random.default_rng(0).random((40, len(space.free))))
    with likelihood.solver.threads():
        found = search.descend(likelihood, space, space.point(starts), np.zeros(40, dtype=int))
    ratio = space.process.find("ratio", 0)
    plausible = np.s_[:] if ratio is None else space.values(found.point)[:, ratio] > 0.01
    return -found.value.min(), -found.value[plausible].min(initial=np.inf)


def main(count):
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    rows = []
    for seed in tracked(range(count), "Problems"):
        kind, model, method = problem(seed)
        fit = model.fit(method)
        anywhere, plausible = np.array(best_of_many(fit)) > fit.loglik + 0.01
        rows.append({"kind": kind, "problems": 1, "missed": anywhere, "without needles": plausible})
    print(pd.DataFrame(rows).groupby("kind", sort=False).sum())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 600)
