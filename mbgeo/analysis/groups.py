"""The random intercepts and slopes of a fitted model."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from mbgeo.analysis.kriging import draws_for_prediction, kriger_of
from mbgeo.errors import ModelError, listing
from mbgeo.families.gaussian import NORMAL
from mbgeo.fitting.fitted import Fitted
from mbgeo.kernels.locations import Locations
from mbgeo.prediction.kriging import Targets
from mbgeo.prediction.mixtures import Mixtures


def effects(fitted: Fitted, name: Hashable | None) -> pd.DataFrame:
    """Each is kriged as the field with that level, less the field without, at one of its sites."""
    problem = fitted.problem
    groups = problem.dataset.auxiliary.groups
    names = [group.name for group in groups]
    name = next((n for n in names if str(n).replace(" ", "") == str(name).replace(" ", "")), name)
    if name not in names and not (name is None and len(names) == 1):
        raise ModelError(f"Name one of the model's groups: {listing(names) or 'it has none'}.")
    index, sites = 0 if name is None else names.index(name), problem.sites
    levels, first = np.unique(np.asarray(sites.groups)[index], return_index=True)
    here, zeros = sites.take(first).without_errors(), np.zeros(len(first))
    labels = tuple(levels if k == index else np.full(len(first), -1) for k in range(len(names)))
    difference = here._replace(groups=labels, plus=Locations((), here.stratum), weight=zeros - 1)
    targets = Targets(difference, np.zeros((len(first), problem.response.rank)), zeros, None)
    kriger = kriger_of(fitted)
    found = Mixtures(kriger, draws_for_prediction(fitted, kriger, targets), targets, NORMAL).whole
    return pd.DataFrame(
        {"mean": found.mean(), "std": np.sqrt(found.variance())},
        pd.Index(groups[index].levels, name=names[index], tupleize_cols=False)[levels],
    )
