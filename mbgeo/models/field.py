"""A Gaussian field without data: unconditional simulation, and its distribution for NumPyro."""

from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mbgeo.arrays import Array, Floats, Seed, generator, require_float64
from mbgeo.data import tables
from mbgeo.data.coordinates import Coordinates, Coords
from mbgeo.data.crs import CrsLike
from mbgeo.data.grid import find_lattice
from mbgeo.errors import DataError, ModelError, check_count
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.locations import Axes, Locations
from mbgeo.kernels.parameters import NUGGET
from mbgeo.kernels.process import Process
from mbgeo.kernels.varying import Varying
from mbgeo.outputs.layout import Layout
from mbgeo.outputs.simulation import Simulation
from mbgeo.prediction import circulant
from mbgeo.prediction.simulation import FieldSampler, require_room
from mbgeo.problems.specification import columns_of
from mbgeo.solvers.base import JITTER
from mbgeo.solvers.choice import Approximation, require_exact_size

_SMALLEST_FFT = 1500  # below this many cells, a Cholesky factor is as quick


def as_sites(sites: tables.Table | ArrayLike, coords: Coords) -> tuple[pd.DataFrame, Coords]:
    """A table of sites, from a table, a grid, or an array with a column for each coordinate."""
    if not isinstance(sites, np.ndarray | jax.Array | list | tuple):
        return tables.as_frame(sites), coords
    points = np.asarray(sites).reshape(len(sites), -1)
    if points.shape[1] > 3:
        raise DataError(f"An array of sites has 1 to 3 columns, not {points.shape[1]}.")
    names = list("xyz"[: points.shape[1]])
    return pd.DataFrame(points, columns=names), names


def _read_sites(
    kernel: Kernel, sites: Any, coords: Coords, crs: CrsLike, time: Any, nugget: Any
) -> tuple[Process, Layout, Locations]:
    """The kernel and nugget checked against the table, its layout, and its complete sites."""
    require_float64()
    frame, coords = as_sites(sites, coords)
    coordinates, reader = Coordinates.of(frame, coords, crs), columns_of(kernel, nugget, time)
    plain, points = coordinates.tabulate(frame) if reader else (frame, coordinates.read(frame))
    kept, names = ~np.isnan(points).any(axis=1), reader.names(plain.columns)
    for name in names:
        kept &= tables.column(plain, name).notna().to_numpy()
    if not kept.any():
        raise DataError("There is no site with all its coordinates.")
    reader = reader.learn(plain := plain[kept]) if reader else reader
    axes, points = reader.axes(coordinates), coordinates.embed(points[kept])
    process = Process(kernels=(coordinates.admit(kernel, axes),), nuggets=(nugget,))
    if isinstance(nugget, Varying):
        level, varying = nugget.split("nugget")
        process = process.changed(
            nuggets=(level,), varying_nugget=varying.for_columns(axes.designs)
        )
    process.kernels[0].require_fixed()
    located = reader.locate(points - process.origin(points), None, reader.read(plain), points)
    return process, Layout.of(sites, frame, coordinates, kept, names, time), located


def simulate(
    kernel: Kernel,
    sites: tables.Table | ArrayLike,
    *,
    nugget: float | Varying = 0.0,
    mean: ArrayLike = 0.0,
    draws: int = 1,
    seed: Seed = None,
    coords: Coords = None,
    time: Hashable | None = None,
    crs: CrsLike = None,
    approximation: Approximation = "auto",
) -> Simulation:
    """Simulate a Gaussian random field, without conditioning on data.

    Sites on a large regular grid are simulated by circulant embedding and the FFT. A kernel with an
    unbounded variogram gives a field that is zero at a point just outside the sites. To condition
    on data, use the ``simulate`` method of a fit or a posterior.

    Args:
        kernel: The covariance function, with a number for every parameter.
        sites: A table, an xarray grid, or an array with a column for each coordinate.
        nugget: The variance of independent noise to add at each site.
        mean: The mean of the field: one number, or one for each site.
        draws: The number of independent realisations.
        seed: An integer or a NumPy generator, to make the random draws repeatable.
        coords: The names of one to three coordinate columns. By default the geometry of a
            GeoDataFrame is used, or else the columns ``x`` and ``y``.
        time: A column of numbers or datetimes, for a field in space and time.
        crs: The coordinate reference system, such as ``"EPSG:4326"``. It declares that of plain
            columns, and a geometry is reprojected to it. ``"planar"`` takes the coordinates as they
            are.
        approximation: ``"exact"``, ``Vecchia(...)``, or ``"auto"`` to use Vecchia's approximation
            only when there are too many sites for exact computation.

    Returns:
        A ``Simulation``, whose ``values`` have a row per draw and a column per site.

    Example:
        >>> import mbgeo as mg
        >>> cells = mg.grid((0, 0, 1, 1), spacing=0.02)
        >>> mg.simulate(mg.Exponential(variance=1, range=0.1), cells, draws=3, seed=1).shape
        (3, 2500)
    """
    check_count("draws", draws)
    process, layout, locations = _read_sites(kernel, sites, coords, crs, time, nugget)
    process = process.changed(nuggets=(NUGGET.check("nugget", process.nuggets[0]),))
    if process.free:
        raise ModelError("The nugget of a simulation must be a number, as must what varies it.")
    if np.size(mean) not in (1, len(layout.kept)):
        raise ModelError(
            f"mean must be one number, or one for each of the {len(layout.kept):,} sites."
        )
    require_room(draws, len(layout.kept))
    rng = generator(seed)
    values = _draw_by_fft(process.kernels[0], np.column_stack(locations.axes), draws, rng)
    if values is None:
        values = (
            FieldSampler(process, np.array(jax.tree.leaves(process)), locations, approximation)
            .draw(draws, rng)
            .T
        )
    if nugget:
        values += rng.normal(0, np.sqrt(process.nugget(locations)), values.shape)
    return Simulation(layout.fill(values) + np.ravel(mean), layout, "field")


def _draw_by_fft(
    kernel: Kernel, points: Floats, draws: int, rng: np.random.Generator
) -> Floats | None:
    """Draws by circulant embedding, or ``None`` where that does not apply or would not pay."""
    if (
        len(points) < _SMALLEST_FFT
        or not kernel.is_stationary
        or not (lattice := find_lattice(points, 1e-6))
    ):
        return None
    spectrum = circulant.spectrum(kernel, lattice.shape, lattice.steps)
    return None if spectrum is None else circulant.draw(spectrum, lattice.cells, draws, rng)


def field_distribution(
    kernel: Kernel,
    sites: tables.Table | ArrayLike,
    *,
    nugget: Array = 0.0,
    mean: Array = 0.0,
    coords: Coords = None,
    time: Hashable | None = None,
    crs: CrsLike = None,
) -> Any:
    """Give the joint distribution of a field at some sites, for use in your own NumPyro model.

    The kernel's parameters, ``nugget`` and ``mean`` may be values that your model has sampled.

    Args:
        kernel: The covariance function, with a value for every parameter. It must have a sill.
        sites: A table, an xarray grid, or an array with a column for each coordinate.
        nugget: The variance of independent noise at each site.
        mean: The mean of the field: one number, or one for each site.
        coords: The names of one to three coordinate columns. By default the geometry of a
            GeoDataFrame is used, or else the columns ``x`` and ``y``.
        time: A column of numbers or datetimes, for a field in space and time.
        crs: The coordinate reference system, such as ``"EPSG:4326"``. It declares that of plain
            columns, and a geometry is reprojected to it. ``"planar"`` takes the coordinates as they
            are.

    Returns:
        A NumPyro ``MultivariateNormal``, to pass to ``numpyro.sample``.

    Example:
        >>> import mbgeo as mg
        >>> field = mg.field_distribution(mg.Exponential(variance=1, range=1), [[0, 0], [1, 0]])
        >>> round(float(field.covariance_matrix[0, 1]), 3)  # exp(-1)
        0.368
        >>> import numpyro, numpyro.distributions as dist, jax.numpy as jnp
        >>> def model(sites, counts):
        ...     length = numpyro.sample("range", dist.LogNormal(0, 1))
        ...     kernel = mg.Exponential(variance=1.0, range=length)
        ...     field = numpyro.sample("field", mg.field_distribution(kernel, sites))
        ...     numpyro.sample("counts", dist.Poisson(jnp.exp(field)), obs=counts)
    """
    import numpyro.distributions as dist

    if isinstance(sites, jax.core.Tracer):
        located = Locations(tuple(sites.reshape(len(sites), -1).T))
        if kernel.covariates():
            raise ModelError("A kernel that reads columns needs its sites as a table.")
        kernel = kernel.placed(Axes(len(located.axes)))
    else:
        process, layout, located = _read_sites(kernel, sites, coords, crs, time, 0.0)
        if not layout.kept.all():
            raise DataError(
                f"Coordinates are missing in {tables.rows_where(layout.index, ~layout.kept)}."
            )
        kernel = process.kernels[0]
    kernel.require_fixed()
    if kernel.is_intrinsic:
        raise ModelError("An unbounded variogram has no proper distribution.")
    require_exact_size(located.size)
    covariance = kernel.across(located.as_rows(), located.as_columns())
    covariance += jnp.diag(nugget + JITTER * jnp.diag(covariance))
    return dist.MultivariateNormal(
        mean + jnp.zeros(len(covariance)), covariance, validate_args=False
    )
