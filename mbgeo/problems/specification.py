"""The options that users give, as a ``Process`` that is valid for their data."""

import numbers
from bisect import bisect
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.arrays import Flags, Floats
from mbgeo.data import times
from mbgeo.data.auxiliary import LIMITS, SAMPLE
from mbgeo.data.dataset import Dataset
from mbgeo.data.kernel_columns import KernelColumns
from mbgeo.data.stacked import Stacked
from mbgeo.data.tables import level_name
from mbgeo.errors import ModelError, check_choice, listing, suggestion, warn
from mbgeo.families import catalogue
from mbgeo.families.base import Family
from mbgeo.families.boxcox import BoxCox
from mbgeo.families.gaussian import Transformed
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.coregionalization import Coregionalised, Coregionalization, as_coregionalization
from mbgeo.kernels.families import Exponential, Microscale
from mbgeo.kernels.parameters import NUGGET, Estimate, Parameter
from mbgeo.kernels.process import Process
from mbgeo.kernels.varying import Varying
from mbgeo.means.mean import Mean
from mbgeo.refusals import refuse


def as_given(options: Any) -> Any:
    """Options that no later change to the user's own lists, dicts and arrays can reach."""
    if isinstance(options, Mapping):
        return {key: as_given(value) for key, value in options.items()}
    if isinstance(options, list | tuple):
        return list(map(as_given, options))
    if isinstance(options, Coregionalization):
        return replace(
            options, sills=as_given(options.sills), variances=as_given(options.variances)
        )
    return options.copy() if isinstance(options, np.ndarray | pd.DataFrame | pd.Series) else options


def family_of(
    family: Any,
    transform: str | BoxCox | None = None,
    trials: Any = None,
    link: str | None = None,
    **settings: Parameter,
) -> Family:
    """The family that a model's options name, or that the user made."""
    if not isinstance(family, Family):
        check_choice("family", family, known := catalogue.by_name())
        family = known[family]()
    advice = ": set family= too." if family.is_gaussian else "."
    for name, setting in settings.items():
        if setting is not None and name not in dict(family.roles()):
            raise ModelError(f"The {family.name} family has no {name}{advice}")
        family = family if setting is None else replace(family, **{name: setting})
    family = family if link is None else family.with_link(link)
    if trials is not None and not family.has_trials:
        advice = advice if family.is_gaussian else ". An exposure is offset(log(...))."
        raise ModelError(f"trials= is for the binomial families{advice}")
    if transform is None:
        return family
    if not family.is_gaussian:
        refuse("family", "transform")
    if not isinstance(transform, BoxCox):
        check_choice("transform", transform, ("log", "boxcox"))
        transform = BoxCox(0 if transform == "log" else None)
    return Transformed(boxcox=transform.exponent)


def specify(dataset: Dataset, kernel: Any, nugget: Any, family: Family) -> Process:
    """The field, the nugget and the family."""
    if isinstance(nugget, Varying):
        if nugget.covariate.key not in dataset.rows.extras:
            raise ModelError("A varying nugget reads columns: give it to a Model as nugget=.")
        level, varying = nugget.split("nugget")
        process = specify(dataset, kernel, Estimate() if level is None else level, family)
        return process.changed(varying_nugget=varying.for_columns(dataset.axes.designs))
    if isinstance(dataset, Stacked):
        given = as_coregionalization(kernel)
        shared = _admitted(dataset, given.kernel)
        nugget = _default_nugget(dataset, shared) if nugget is None else nugget
        names, paired = dataset.stratum_names, dataset.paired()
        return Coregionalised.of(given, shared, nugget, names, paired, family)
    kernels, nuggets = [], []
    for one, its_nugget in zip(
        by_stratum(dataset, "kernel", kernel), by_stratum(dataset, "nugget", nugget), strict=True
    ):
        kernels.append(_admitted(dataset, Exponential() if one is None else one))
        its_nugget = _default_nugget(dataset, kernels[-1]) if its_nugget is None else its_nugget
        nuggets.append(NUGGET.check("nugget", its_nugget))
    return Process(
        kernels=tuple(kernels),
        nuggets=tuple(nuggets),
        family=family,
        site_effect=not family.is_gaussian,
        strata=dataset.stratum_names,
    )


def columns_of(kernel: Any, nugget: Any = None, time: Hashable | None = None) -> KernelColumns:
    """What a model's options read of a table, whatever form the ``kernel`` has."""
    each = kernel.values() if isinstance(kernel, Mapping) else [getattr(kernel, "kernel", kernel)]
    found = [c for one in each if isinstance(one, Kernel) for c in one.covariates()]
    return KernelColumns.of(
        [*found, nugget.covariate] if isinstance(nugget, Varying) else found, time
    )


def require_no_time_among(dataset: Dataset, kernel: Any) -> None:
    """A third coordinate counts as a distance, which a time is not."""
    each = kernel.values() if isinstance(kernel, Mapping) else [getattr(kernel, "kernel", kernel)]
    is_weighed = all(isinstance(one, Kernel) and one.is_anisotropic for one in each)
    for name in dataset.coordinates.names[2:]:
        if times.NAMED_LIKE_TIME.fullmatch(str(name)) and not is_weighed:
            raise ModelError(
                f"As a third coordinate, one unit of {name!r} would count as one of distance. Pass "
                f"time={name!r} instead; or if it is no time, rename it or give an Anisotropy."
            )


def _admitted(dataset: Dataset, kernel: Any) -> Kernel:
    read = dataset.auxiliary.of_kernel
    if unread := [
        c.column
        for c in columns_of(kernel, None, read.time).covariates
        if c.key not in dataset.rows.extras
    ]:
        raise ModelError(f"This kernel reads {listing(unread)}: give it to a Model as kernel=.")
    return dataset.coordinates.admit(kernel, dataset.axes)


def with_effects(
    process: Process,
    dataset: Dataset,
    mean: Mean,
    groups: Sequence[Parameter],
    variances: Mapping[str, Parameter],
) -> Process:
    """With the variances of random effects and smooths. ``groups`` has the leading ones."""
    groupings = dataset.auxiliary.groups
    names = [str(grouping.name) for grouping in groupings]
    if not (names or mean.is_smooth.any() or variances):
        return process
    if not isinstance(variances, Mapping):
        raise ModelError("variances must be a dict by the name of a smooth or a random effect.")
    known = {name.replace(" ", ""): name for name in (*names, *mean.smooths)}
    settings = dict(zip(names, groups, strict=False))
    for given, setting in variances.items():
        if (name := known.get(str(given).replace(" ", "").removesuffix(".variance"))) is None:
            advice = suggestion(given, known.values()) if known else "It has none."
            raise ModelError(f"The model has no smooth or random effect {given!r}. {advice}")
        settings[name] = setting
    checked = {n: NUGGET.check(f"The variance of {n}", settings.get(n)) for n in known.values()}
    starts = [part.columns.start for part in dataset.parts_of_trend]
    smooths = {name: bisect(starts, own[0]) - 1 for name, own in mean.smooths.items()}
    return process.changed(
        groups=tuple(checked[name] for name in names),
        group_names=tuple(names),
        are_slopes=tuple(grouping.slope is not None for grouping in groupings),
        smooths=tuple(checked[name] for name in smooths),
        smooth_names=tuple(smooths.items()),
    )


def _default_nugget(dataset: Dataset, kernel: Kernel) -> Parameter:
    """Only repeated sites can tell a nugget from microscale variation."""
    has_microscale = any(isinstance(term, Microscale) for term in kernel.terms())
    return (
        0 if has_microscale and not repeated_sites(dataset, dataset.rows.noise == 0).any() else None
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


def without_copies(dataset: Dataset, nugget: Any) -> Dataset:
    """Drop copies of rows if no replicate differs, when a nugget is to be estimated.

    Such rows would prove the nugget zero and make the likelihood infinite, whatever the rest say.
    """
    rows = dataset.rows
    nugget = nugget.level if isinstance(nugget, Varying) else nugget
    settings = (
        nugget.values() if isinstance(nugget, Mapping) else np.ravel(np.array(nugget, object))
    )
    if all(isinstance(each, numbers.Real) for each in settings):
        return dataset
    measured = np.equal(*rows.extras[LIMITS].T) if LIMITS in rows.extras else True
    if not (repeated := repeated_sites(dataset, (rows.noise == 0) & measured)).any():
        return dataset
    whole = np.column_stack(
        [
            _site_keys(dataset),
            rows.response,
            rows.design.matrix,
            rows.noise,
            *(v for k, v in rows.extras.items() if k != SAMPLE),
        ]
    )
    copies = repeated & pd.DataFrame(whole).duplicated().to_numpy()
    if repeated_sites(dataset, repeated & ~copies).any():
        return dataset
    warn(f"Left out {copies.sum():,} exact copies of earlier rows: {rows.describe(copies)}.")
    return dataset.subset(~copies)


def repeated_sites(dataset: Dataset, among: Flags) -> Flags:
    """Which of some rows share their site with another of them."""
    keys, repeated = _site_keys(dataset)[among], np.zeros(len(among), dtype=bool)
    order = np.lexsort(keys.T)
    same = ~np.diff(keys[order], axis=0).any(axis=1)
    positions = np.flatnonzero(among)[order]
    repeated[positions[1:][same]] = repeated[positions[:-1][same]] = True
    return repeated


def _site_keys(dataset: Dataset) -> Floats:
    return dataset.locations().keys()
