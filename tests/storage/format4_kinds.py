"""Results that show what format 4 added: ``python -m tests.storage.format4_kinds FOLDER``."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mbgeo as mg
from tests.storage.kinds import answers, table

KERNEL = mg.Exponential(variance=0.5, range=0.2)


def fitted(formula="z ~ a", **options):
    data = table(60).assign(day=pd.to_datetime(np.arange(60) % 5, unit="D", origin="2020-01-01"))
    data["amount"] = data["k"] * data["w"].abs()
    kind = mg.MultiModel if isinstance(formula, dict) else mg.Model
    return kind(formula, data, **options).fit()


KINDS = {
    "smooth_and_slopes": lambda: fitted("z ~ s(a, k=5) + (a | soil)"),
    "within_and_by": lambda: fitted(
        kernel=mg.Exponential(within="soil") + mg.Exponential(by="a", range=0.3)
    ),
    "time": lambda: fitted(
        time="day", kernel=mg.Gneiting(power=1) + mg.Periodic(period=3, range=1)
    ),
    "varying": lambda: fitted(
        kernel=mg.Exponential(range=mg.Varying("~ x")), nugget=mg.Varying("~ C(soil)")
    ),
    "probit": lambda: fitted("k ~ a", family="beta_binomial", trials="n", link="probit"),
    "tweedie": lambda: fitted("amount ~ a", family="tweedie", kernel=KERNEL),
    "student": lambda: fitted(family="student_t", df=4, kernel=KERNEL),
    "hurdle": lambda: fitted("amount ~ a", family=mg.Hurdle(presence="~ 1"), kernel=KERNEL),
    "mixed": lambda: fitted(
        {"limit": "limit ~ a", "k": "k ~ a"}, family={"k": "poisson"}, censored={"limit": "side"}
    ),
}

if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    for name, make in KINDS.items():
        (result := make()).save(folder / f"{name}.nc")
        expected[name] = answers(result)
    (folder / "answers.json").write_text(json.dumps(expected, indent=1) + "\n")
