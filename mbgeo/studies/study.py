"""Simulation studies: how estimators fare on data from a known model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mbgeo.arrays import chunks
from mbgeo.data.coordinates import Coords
from mbgeo.data.covariates import Rasters
from mbgeo.data.crs import CrsLike
from mbgeo.data.kernel_columns import KernelColumns
from mbgeo.data.tables import Table
from mbgeo.errors import ModelError, check_between, check_count, quietly
from mbgeo.families.base import Family
from mbgeo.kernels.base import Kernel
from mbgeo.parallel import on_cluster
from mbgeo.problems.specification import columns_of, family_of
from mbgeo.studies.outcome import Study
from mbgeo.studies.trial import Estimator, Records, Trial
from mbgeo.studies.world import World


def study(
    truth: Kernel,
    sites: Table | ArrayLike,
    estimators: Sequence[str | Estimator] | Mapping[str, str | Estimator] | None = None,
    *,
    nugget: Any = 0.0,
    family: str | Family = "gaussian",
    trials: Hashable | None = None,
    link: str | None = None,
    dispersion: float | None = None,
    power: float | None = None,
    df: float | None = None,
    trend: str = "1",
    coefficients: Mapping[str, float] | None = None,
    replicates: int | Iterable[int] = 100,
    seed: int | None = None,
    targets: Table | ArrayLike | int = 25,
    intervals: bool = True,
    level: float = 0.95,
    coords: Coords = None,
    time: Hashable | None = None,
    crs: CrsLike = None,
    covariates: Rasters = None,
    client: Any = None,
) -> Study:
    """Run a simulation study: draw data sets from a true model, and let each estimator fit them.

    Args:
        truth: The true kernel, with a number for every parameter.
        sites: Where the data are observed: a table, or an array with a column per coordinate.
        estimators: A list, or a dict by name, of ``"variogram"``, ``"ml"``, ``"reml"``, ``"bayes"``
            or ``Estimator`` objects. The default is the first three, or ``"ml"`` alone if the
            family is not Gaussian.
        nugget: The true nugget: a number, or a ``Varying`` of numbers.
        family: The name of one, as for ``Model``. Unless it is ``"gaussian"``, the field, trend
            and nugget are on the link's scale.
        trials: For the binomial family, a column of the numbers of trials, or one number for all.
        link: The family's link, as for ``Model``.
        dispersion: The true dispersion of a family that has one.
        power: The true power of the Tweedie family.
        df: The true degrees of freedom of Student's t.
        trend: The right side of the formula, such as ``"x + y"``.
        coefficients: The true coefficients of the trend by name. Those left out are 0.
        replicates: The number of data sets, or which ones to run: ``range(500, 1000)`` is the
            second half of a study of 1,000.
        seed: An integer. With it, the results of a replicate depend only on its number.
        targets: The sites at which new measurements are predicted and scored, or a number of such
            sites to place at random among the data. 0 gives no scores.
        intervals: Whether to compute the parameters' intervals, which take longer than the fits.
        level: The probability of the parameters' intervals and of the prediction intervals.
        coords: The names of one to three coordinate columns. By default the geometry of a
            GeoDataFrame is used, or else the columns ``x`` and ``y``.
        time: A column of the sites with numbers or datetimes, for a field in space and time.
        crs: The coordinate reference system, such as ``"EPSG:4326"``. It declares that of plain
            columns, and a geometry is reprojected to it. ``"planar"`` takes the coordinates as they
            are.
        covariates: An xarray raster, or a list or dict of rasters. A covariate that a table lacks
            is read from the raster band of the same name.
        client: A ``dask.distributed`` client, to share the work among its workers. The result is
            the same with or without one.

    Returns:
        A ``Study``.

    Example:
        >>> import mbgeo as mg
        >>> truth, sites = mg.Exponential(variance=1, range=300), mg.datasets.meuse()
        >>> options = {"nugget": 0.1, "seed": 1, "intervals": False}
        >>> study = mg.study(truth, sites, ["reml"], replicates=2, **options)
        >>> study.parameters["truth"].tolist()
        [1.0, 300.0, 0.1]
    """
    check_between("level", level, upper=1)
    if not isinstance(replicates, Iterable):
        check_count("replicates", replicates)
    numbers = list(replicates if isinstance(replicates, Iterable) else range(replicates))
    check_count("The number of replicates", len(numbers))
    entropy = np.random.SeedSequence(seed).entropy
    observed = family_of(family, None, trials, link, dispersion=dispersion, power=power, df=df)
    if estimators is None:
        estimators = ("variogram", "ml", "reml") if observed.is_gaussian else ("ml",)
    named = _named(estimators)
    world = World(
        truth,
        nugget,
        trend,
        coefficients or {},
        sites,
        targets,
        coords,
        crs,
        covariates,
        entropy,
        observed,
        trials,
        _columns_read(truth, nugget, named, time),
    )
    with quietly():
        rivals = {name: Trial(world, one, level, intervals) for name, one in named.items()}
    # Fits alone gain from large batches. Slower work goes in small ones, which share out better.
    has_sampler = any(one.method == "bayes" for one in named.values())
    is_quick = observed.is_gaussian and not intervals and not has_sampler
    size = min(250 if is_quick else 20, max(50_000 // world.problem.dataset.count, 1))
    batches = [numbers[rows] for rows in chunks(len(numbers), size)]
    parts = on_cluster(_run, (world, rivals), batches, client, "Study")
    estimates, trends, runs = (list(chain(*tables)) for tables in zip(*parts, strict=True))
    return Study.of(estimates, runs, level, trends, world.table)


def _run(shared: tuple[World, dict[str, Trial]], numbers: list[int]) -> Records:
    """Simulate a batch of replicates and fit them."""
    world, trials = shared
    data, tables = world.draw(numbers), Records([], [], [])
    with quietly():
        for name, trial in trials.items():
            for number, found in zip(numbers, trial.run(numbers, data), strict=True):
                key = {"replicate": number, "estimator": name}
                for table, rows in zip(tables, found, strict=True):
                    table.extend(key | row for row in rows)
    return tables


def _columns_read(
    truth: Kernel, nugget: Any, estimators: dict[str, Estimator], time: Hashable | None
) -> KernelColumns:
    """By the truth or by any estimator, since they all share one table."""
    models = [(truth, nugget), *((one.kernel, one.nugget) for one in estimators.values())]
    return KernelColumns.of((c for model in models for c in columns_of(*model).covariates), time)


def _named(estimators: Any) -> dict[str, Estimator]:
    def made(item: Any) -> Estimator:
        return item if isinstance(item, Estimator) else Estimator(item)

    if isinstance(estimators, Mapping):
        named = {name: made(item) for name, item in estimators.items()}
    else:
        listed = [
            made(item) for item in ([estimators] if isinstance(estimators, str) else estimators)
        ]
        if len(named := {item.method: item for item in listed}) < len(listed):
            raise ModelError("Two estimators share a method: pass a dict that names them.")
    check_count("The number of estimators", len(named))
    return named
