"""The default sampler's quantiles beside those of a long run of NUTS with exact gradients.

Usage: python -m benchmarks.agreement [MODEL ...], with MBGEO_SHARED as for ``posteriors``.
"""

import sys
import warnings

import numpy as np

import mbgeo as mg
from benchmarks.posteriors import MODELS, shared

_LEVELS = [0.1, 0.25, 0.5, 0.75, 0.9]
_MODELS = {
    **{name: MODELS[name] for name in ("24", "25a", "25b")},
    "loaloa": MODELS["27"],
    "gambia": lambda: mg.Model(
        "pos ~ I(age / 365) + netuse + treated + green + phc",
        shared("gambia.csv"),
        family="binomial",
    ),
    "rongelap": lambda: mg.Model(
        "count ~ offset(log(seconds))", shared("rongelap.csv"), family="poisson"
    ),
}


def compare(name):
    """Angles are left out: they are nearly uniform, and have no common origin."""
    model = _MODELS[name]()
    runs = model.sample(seed=1, draws=4000), model.sample(seed=2, draws=3000, tabulate=False)
    ours, exact = (run.to_frame()[runs[0].diagnostics.index] for run in runs)
    gaps = (ours.quantile(_LEVELS) - exact.quantile(_LEVELS)).abs().max() / exact.std()
    gaps = gaps.drop("angle", errors="ignore")
    drawn = [run.summary().tables["Coefficients"] for run in runs]
    medians = np.abs((drawn[0]["median"] - drawn[1]["median"]) / drawn[1]["std"]).max()
    sizes = " and ".join(f"{run.diagnostics['ess'].min():.0f}" for run in runs)
    print(
        f"{name}: quantiles within {gaps.max():.3f} sd ({gaps.idxmax()}), coefficients' medians "
        f"within {medians:.3f}. ESS {sizes}.",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    for name in sys.argv[1:] or _MODELS:
        compare(name)
