"""Entry points that need no model: the empirical variogram, and inverse distance weighting."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mbgeo.arrays import Array, Floats, Ints, Seed
from mbgeo.data import tables
from mbgeo.data.auxiliary import Auxiliary
from mbgeo.data.coordinates import Coords
from mbgeo.data.covariates import Rasters
from mbgeo.data.crs import CrsLike
from mbgeo.data.dataset import Dataset
from mbgeo.data.rows import Rows
from mbgeo.errors import ModelError, check_between, warn
from mbgeo.families.boxcox import BoxCox
from mbgeo.fitting.empirical import Empirical
from mbgeo.outputs.layout import Layout
from mbgeo.outputs.prediction import Prediction
from mbgeo.outputs.validation import Validation
from mbgeo.prediction import inverse_distance
from mbgeo.problems.building import build
from mbgeo.problems.specification import columns_of, family_of, require_no_time_among
from mbgeo.results import saving
from mbgeo.results.variogram import Variogram
from mbgeo.solvers.neighbourhood import Neighbourhood
from mbgeo.storage.container import PathLike
from mbgeo.validation import folds as folding
from mbgeo.validation.holding_out import hold_out_in_turn
from mbgeo.validation.scores import pointwise
from mbgeo.variography.empirical import Direction


def variogram(
    formula: str,
    data: tables.Table,
    *,
    coords: Coords = None,
    time: Hashable | None = None,
    cutoff: float | None = None,
    width: float | None = None,
    edges: ArrayLike | None = None,
    time_edges: ArrayLike | None = None,
    estimator: str = "classical",
    directions: Direction | Sequence[Direction] | None = None,
    tolerance: float = 22.5,
    noise: Hashable | None = None,
    transform: str | BoxCox | None = None,
    strata: Hashable | None = None,
    crs: CrsLike = None,
    covariates: Rasters = None,
    context: Mapping[str, Any] | None = None,
) -> Variogram:
    """Compute the empirical variogram of the residuals from a least-squares trend.

    Args:
        formula: The response and its trend, such as ``"log(zinc) ~ sqrt(dist)"``.
        data: A table or GeoDataFrame with one row per observation. Rows with a missing value are
            left out.
        coords: The names of one to three coordinate columns. By default the geometry of a
            GeoDataFrame is used, or else the columns ``x`` and ``y``.
        time: A column of numbers or datetimes. Pairs are then also binned by their lag in time.
        cutoff: The longest distance; by default a third of the diagonal of the bounding box.
        width: The width of each bin, which includes its upper edge. By default there are 15 bins,
            and for sites along tracks or drill holes the first is split into shorter ones.
        edges: The edges of the bins, instead of ``cutoff`` and ``width``.
        time_edges: The upper edges of the bins in time, in days for datetimes. By default the first
            holds pairs of about one time, and up to seven more grow to a third of the whole span.
        estimator: ``"classical"`` for half the mean squared difference, or ``"cressie"`` for the
            robust estimator of Cressie and Hawkins.
        directions: One or more directions, each of which gets its own variogram: degrees clockwise
            from north, and in 3-D also ``"vertical"`` or a pair of those degrees and a dip.
        tolerance: The angle, in degrees, on either side of a direction within which pairs count.
        noise: The name of a column of known error variances. Noisier rows get less weight.
        transform: ``"log"`` or a ``BoxCox`` with a fixed exponent, to apply to the response.
        strata: A column of labels. Each stratum gets its own trend and variogram.
        crs: The coordinate reference system, such as ``"EPSG:4326"``. It declares that of plain
            columns, and a geometry is reprojected to it. ``"planar"`` takes the coordinates as they
            are.
        covariates: An xarray raster, or a list or dict of rasters. A covariate that a table lacks
            is read from the raster band of the same name.
        context: Your own functions and constants, under the names that the formula uses.

    Returns:
        A ``Variogram``, to plot or to fit a kernel to.

    Example:
        >>> import mbgeo as mg
        >>> fit = mg.variogram("log(zinc) ~ 1", mg.datasets.meuse()).fit(mg.Spherical())
        >>> round(float(fit.params["range"]))
        897
    """
    dataset = Dataset.of(
        formula,
        data,
        coords=coords,
        crs=crs,
        covariates=covariates,
        noise=noise,
        strata=strata,
        context=context,
        auxiliary=Auxiliary(of_kernel=columns_of(None, None, time)),
    )
    require_no_time_among(dataset, None)
    problem = build(
        dataset,
        family=family_of("gaussian", transform),
        given={"transform": transform, "time": time},
    )
    binning: dict[str, Any] = {
        "cutoff": cutoff,
        "width": width,
        "edges": edges,
        "time_edges": time_edges,
        "directions": directions,
    }
    return Variogram(Empirical.of(problem, estimator=estimator, tolerance=tolerance, **binning))


def idw(
    formula: str,
    data: tables.Table,
    *,
    coords: Coords = None,
    power: float = 2.0,
    neighbors: int | None = None,
    radius: float | None = None,
    crs: CrsLike = None,
    context: Mapping[str, Any] | None = None,
) -> "InverseDistance":
    """Set up inverse distance weighting, a baseline that gives predictions without uncertainty.

    Args:
        formula: The response with a constant mean, such as ``"zinc ~ 1"``.
        data: A table or GeoDataFrame with one row per observation. Rows with a missing value are
            left out.
        coords: The names of one to three coordinate columns. By default the geometry of a
            GeoDataFrame is used, or else the columns ``x`` and ``y``.
        power: Each site has the weight ``distance ** -power``.
        neighbors: Average only this many nearest sites. By default all the sites are used.
        radius: Average only the sites within this distance.
        crs: The coordinate reference system, such as ``"EPSG:4326"``. It declares that of plain
            columns, and a geometry is reprojected to it. ``"planar"`` takes the coordinates as they
            are.
        context: Your own functions and constants, under the names that the formula uses.

    Returns:
        An ``InverseDistance``, which predicts and validates as a fit does.

    Example:
        >>> import mbgeo as mg
        >>> baseline = mg.idw("log(zinc) ~ 1", mg.datasets.meuse())
        >>> baseline
        IDW of log(zinc), power 2
    """
    check_between("power", power)
    dataset = Dataset.of(formula, data, coords=coords, crs=crs, context=context)
    if dataset.formula.covariates:
        raise ModelError(
            "Inverse distance weighting takes no covariates: use a formula like 'z ~ 1'."
        )
    return InverseDistance(dataset, float(power), Neighbourhood(neighbors, radius))


@dataclass(frozen=True)
class _PointPredictions:
    """Predictions that have a value and no distribution."""

    values: Floats

    def mean(self) -> Floats:
        return self.values

    def variance(self) -> Floats:
        return np.full_like(self.values, np.nan)

    def quantile(self, probability: Array) -> Floats:
        raise ModelError(
            "Inverse distance weighting gives a mean only. For uncertainty, fit a Model."
        )

    def exceedance(self, threshold: Array) -> Floats:
        return self.quantile(threshold)


@dataclass(frozen=True)
class _HoldOutPredictor:
    """Predicts held-out rows from the others, in the form that ``hold_out_in_turn`` calls."""

    dataset: Dataset
    interpolate: Callable[..., Floats]
    refit: bool = False

    def leave_one_out(self) -> Floats:
        return self.interpolate(self.dataset.rows, own=np.arange(self.dataset.count))

    def in_fold(self, fold: folding.Fold) -> Floats:
        return self.interpolate(self.dataset.rows.take(fold.test), fold.train)


@dataclass(frozen=True, repr=False)
class InverseDistance:
    """An interpolator by inverse distance weighting, from ``mbgeo.idw``.

    Attributes:
        dataset: The checked data. Its contents may change between releases.
        power: Each site has the weight ``distance ** -power``.
        method: ``"IDW"``, which is its default name in ``compare``.
    """

    dataset: Dataset
    power: float
    _neighbourhood: Neighbourhood

    method = "IDW"

    def __repr__(self) -> str:
        return f"IDW of {self.dataset.formula.response_name}, power {self.power:g}"

    def save(self, path: PathLike) -> None:
        """Save the data and options to one netCDF file, which ``mbgeo.load`` reads.

        Args:
            path: The file to write. An existing file is replaced.

        Example:
            >>> import tempfile
            >>> import mbgeo as mg
            >>> baseline = mg.idw("log(zinc) ~ 1", mg.datasets.meuse())
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     baseline.save(f"{folder}/idw.nc")
            ...     mg.load(f"{folder}/idw.nc")
            IDW of log(zinc), power 2
        """
        near = self._neighbourhood
        options = {"power": self.power, "neighbors": near.count, "radius": near.radius}
        model = {"class": "idw", "dataset": saving.of_dataset(self.dataset), "options": options}
        saving.save(path, model, {})

    def _interpolate(self, rows: Rows, train: Any = np.s_[:], own: Ints | None = None) -> Floats:
        dataset, targets = self.dataset, self.dataset.coordinates.embed(rows.coordinates)
        known = dataset.points[train], dataset.rows.response[train]
        return inverse_distance.interpolate(*known, targets, self.power, self._neighbourhood, own)

    def predict(self, new: tables.Table) -> Prediction:
        """Interpolate at new locations.

        Args:
            new: A table of coordinates, or an xarray grid.

        Returns:
            A ``Prediction`` whose ``mean`` is the weighted average. Its variance is NaN.

        Example:
            >>> import mbgeo as mg
            >>> baseline = mg.idw("log(zinc) ~ 1", mg.datasets.meuse())
            >>> baseline.predict({"x": 179_500, "y": 331_000}).mean.round(2).tolist()
            [5.87]
        """
        frame, dataset = tables.as_frame(new), self.dataset
        rows = dataset.read_targets(frame)
        values = self._interpolate(rows)
        if missed := int(np.isnan(values).sum()):
            warn(
                f"{missed:,} of {len(values):,} predictions are NaN: their neighbourhood is empty."
            )
        layout = Layout.of(new, frame, dataset.coordinates, rows.kept)
        return Prediction([_PointPredictions(values)], layout, dataset.formula.response_name)

    def score(self, test: tables.Table) -> Validation:
        """Compare predictions with the observed values in a separate test table.

        Args:
            test: A table with the coordinates and observed response of new sites.

        Returns:
            A ``Validation`` with the scores ``bias``, ``mae`` and ``rmse``.

        Example:
            >>> import mbgeo as mg
            >>> meuse = mg.datasets.meuse()
            >>> round(mg.idw("log(zinc) ~ 1", meuse[::2]).score(meuse[1::2])["rmse"], 2)
            0.52
        """
        rows = self.dataset.read_observed(tables.as_frame(test))
        return self._validation(
            rows, [(np.arange(len(rows.response)), self._interpolate(rows))], "hold-out"
        )

    def cross_validate(
        self, folds: folding.Folds = "loo", *, seed: Seed = 0, refit: bool = False
    ) -> Validation:
        """Predict each row from the others, and score the predictions.

        Args:
            folds: ``"loo"`` for leave-one-out; a number of random folds; ``"spatial"`` or
                ``SpatialBlocks(...)`` to hold out whole squares; a label for each row, to hold out
                each label in turn; or a list of ``(train, test)`` row positions.
            seed: The seed that assigns rows to random folds. The default gives every model the same
                folds.
            refit: Has no effect, since nothing is estimated. It lets one call serve fits too.

        Returns:
            A ``Validation`` with the scores ``bias``, ``mae`` and ``rmse``.

        Example:
            >>> import mbgeo as mg
            >>> baseline = mg.idw("log(zinc) ~ 1", mg.datasets.meuse())
            >>> round(baseline.cross_validate()["rmse"], 2)
            0.51
        """
        predictor = _HoldOutPredictor(self.dataset, self._interpolate)
        return self._validation(self.dataset.rows, *hold_out_in_turn(predictor, folds, seed))

    def _validation(self, rows: Rows, parts: list[tuple[Ints, Floats]], scheme: str) -> Validation:
        scored = [(test, pointwise(values, rows.response[test], np.nan)) for test, values in parts]
        return Validation.of(scored, rows, self.dataset, scheme)
