"""The options that users give, as a ``Process`` that is valid for their data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags
from mbgeo.data.dataset import Dataset
from mbgeo.data.tables import level_name
from mbgeo.errors import ModelError, check_choice, listing
from mbgeo.families.boxcox import BoxCox
from mbgeo.kernels.families import Exponential, Microscale
from mbgeo.kernels.parameters import NUGGET, Parameter
from mbgeo.kernels.process import Process


def boxcox_exponent(transform: str | BoxCox | None) -> Parameter:
    if transform is None or isinstance(transform, BoxCox):
        return transform and transform.exponent
    check_choice("transform", transform, ("log", "boxcox"))
    return BoxCox(0 if transform == "log" else None).exponent


def specify(dataset: Dataset, kernel: Any, nugget: Any, exponent: Parameter) -> Process:
    kernels, nuggets = [], []
    for one, its_nugget in zip(
        by_stratum(dataset, "kernel", kernel), by_stratum(dataset, "nugget", nugget), strict=True
    ):
        kernels.append(dataset.coordinates.admit(Exponential() if one is None else one))
        # Only repeated sites can tell a nugget from microscale variation.
        if its_nugget is None and any(isinstance(term, Microscale) for term in kernels[-1].terms()):
            its_nugget = None if repeated_sites(dataset, dataset.rows.noise == 0).any() else 0
        nuggets.append(NUGGET.check("nugget", its_nugget))
    return Process(
        kernels=tuple(kernels),
        nuggets=tuple(nuggets),
        boxcox=exponent,
        strata=dataset.stratum_names,
    )


def by_stratum(dataset: Dataset, option: str, setting: Any) -> list[Any]:
    """One setting for each stratum."""
    if not isinstance(setting, Mapping):
        return [setting] * len(dataset.stratum_names)
    by_name = {level_name(level): value for level, value in setting.items()}
    if dataset.strata is None or set(by_name) != set(dataset.stratum_names):
        raise ModelError(
            f"A dict for {option} needs strata=, and a key for each: "
            f"{listing(dataset.stratum_names)}."
        )
    return [by_name[name] for name in dataset.stratum_names]


def repeated_sites(dataset: Dataset, among: Flags) -> Flags:
    """Which of some rows share their site with another of them."""
    stratum = dataset.rows.stratum
    keys = np.column_stack([dataset.points] + ([] if stratum is None else [stratum]))
    repeated = among.copy()
    repeated[among] = pd.DataFrame(keys[among] + 0.0).duplicated(keep=False)
    return repeated
