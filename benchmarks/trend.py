"""What each question about the trend costs, in fits: python -m benchmarks.trend [ROWS ...]"""

import sys
import time
import warnings

import numpy as np

import mbgeo as mg
from benchmarks import data

_FORMULA = "z ~ s(a) + b + f"
QUESTIONS = {
    "coefficient_table": lambda fit: fit.coefficient_table(),
    "anova": lambda fit: fit.anova(),
    "pairs": lambda fit: fit.marginal_means("f").pairs(),
    "effect": lambda fit: fit.effect("a"),
    "whitened": lambda fit: fit.residuals("whitened"),
    "diagnose": lambda fit: fit.diagnose(),
    "variance_shares": lambda fit: fit.variance_shares(),
    "profile interval": lambda fit: fit.profile("b", values=[0]).interval(),
}


def _seconds(call):
    """The second of two calls, so that it is compiled."""
    call()
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def measure(count):
    table = data.curved(count, 0)
    table["f"] = np.random.default_rng(0).choice(list("pqrs"), count)
    fitting, fit = (
        _seconds(lambda: mg.Model(_FORMULA, table).fit()),
        mg.Model(_FORMULA, table).fit(),
    )
    print(f"{count:,} rows: a fit takes {fitting:.3g} s. In fits:", flush=True)
    for name, ask in QUESTIONS.items():  # of a result that has cached nothing
        print(
            f"  {name}: {_seconds(lambda ask=ask: ask(type(fit)(fit.record))) / fitting:.2g}",
            flush=True,
        )
    table["z"] = np.random.default_rng(1).normal(table["b"])
    fits = [mg.Model("z ~ b", table, kernel=k).fit() for k in (mg.NoField(), None)]
    print(f"  test of a field: {_seconds(lambda: mg.likelihood_ratio_test(*fits)) / fitting:.2g}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    for rows in map(int, sys.argv[1:] or (200, 100_000)):
        measure(rows)
