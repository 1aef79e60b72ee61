"""How often a 5% test rejects a hypothesis that is true.

Usage: python -m benchmarks.sizes [coefficient | smooth | field ...] [--replicates N]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import stats

import mbgeo as mg


def _table(rng, count, length, nugget):
    """A covariate that is smooth in space, and a field that has nothing to do with it."""
    table = pd.DataFrame(rng.random((count, 2)), columns=["x", "y"])
    smooth = mg.Matern(variance=1, range=0.2, smoothness=1.5)
    field = mg.Exponential(variance=1, range=length)
    return table.assign(
        a=mg.simulate(smooth, table, seed=rng)[0],
        b=rng.random(count),
        z=mg.simulate(field, table, nugget=nugget, seed=rng)[0],
    )


def _of_term(fit, term):
    row = fit.anova().loc[term]
    return {"plain": stats.chi2.sf(row["chi2"], row["df"]), "mbgeo": row["p_value"]}


def _coefficient(length, nugget, method="reml"):
    def run(rng):
        return _of_term(mg.Model("z ~ a", _table(rng, 30, length, nugget)).fit(method), "a")

    return run


def _counts(rng):
    table = _table(rng, 30, 0.2, 0.1)
    table["n"] = rng.poisson(np.exp(2 + 0.7 * table["z"]))
    return _of_term(mg.Model("n ~ a", table, family="poisson").fit(), "a")


def _binary(rng):
    table = _table(rng, 100, 0.2, 0.0)
    table["n"] = 1 * (rng.logistic(table["z"] + 2 * table["b"] - 1) > 0)
    return _of_term(mg.Model("n ~ a + b", table, family="binomial").fit(), "a")


def _smooth(name):
    def run(rng):
        return _of_term(mg.Model(f"z ~ s({name})", _table(rng, 100, 0.2, 0.2)).fit(), f"s({name})")

    return run


def _field(draw, **options):
    def run(rng):
        table = _table(rng, 60, 0.2, 0.2)
        table["z"] = draw(rng, table["b"])
        fits = [mg.Model("z ~ b", table, kernel=k, **options).fit() for k in (mg.NoField(), None)]
        test = mg.likelihood_ratio_test(*fits, seed=rng)
        return {"plain": stats.chi2.sf(test.statistic, 2), "mbgeo": test.p_value}

    return run


CASES = {
    "coefficient": {
        "range 0.05, nugget 0.1": _coefficient(0.05, 0.1),
        "range 0.2, nugget 0.1": _coefficient(0.2, 0.1),
        "range 0.5, nugget 0.1": _coefficient(0.5, 0.1),
        "range 0.2, nugget 1": _coefficient(0.2, 1.0),
        "range 0.2, nugget 0.1, by ML": _coefficient(0.2, 0.1, "ml"),
        "Poisson counts": _counts,
        "100 binary rows": _binary,
    },
    "smooth": {"of a spatial covariate": _smooth("a"), "of a random covariate": _smooth("b")},
    "field": {
        "normal": _field(lambda rng, b: rng.normal(b)),
        "Poisson": _field(
            lambda rng, b: rng.poisson(np.exp(rng.normal(1 + b, 0.3))), family="poisson"
        ),
        "binary": _field(
            lambda rng, b: 1 * (rng.random(len(b)) < 0.3 + 0.4 * b), family="binomial"
        ),
    },
}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="*", default=list(CASES))
    parser.add_argument("--replicates", type=int, default=1000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", mg.MbgeoWarning)
    for test in arguments.tests:
        for name, run in CASES[test].items():
            found = pd.DataFrame(run(np.random.default_rng(k)) for k in range(arguments.replicates))
            print(f"{test}, {name}:", (found <= 0.05).mean().round(3).to_dict(), flush=True)
