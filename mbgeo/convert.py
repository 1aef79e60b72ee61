"""Covariance parameters from other packages, whose ranges and angles all differ.

Each function returns the ``kernel`` and ``nugget`` of a ``Model``, all fixed.

Example:
    >>> import mbgeo as mg
    >>> from mbgeo import convert
    >>> covariance = convert.from_geor("spherical", (0.59, 900), nugget=0.05)
    >>> covariance
    {'kernel': Spherical(variance=0.59, range=900) + Microscale(variance=0.05), 'nugget': 0.0}
    >>> model = mg.Model("log(zinc) ~ 1", mg.datasets.meuse(), **covariance)
"""

import functools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data.crs import EARTH_RADIUS_KM
from mbgeo.errors import ModelError, check_between, check_choice, listing
from mbgeo.kernels.anisotropy import Anisotropy
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.families import (
    Cauchy,
    Circular,
    Cubic,
    Exponential,
    Gaussian,
    Linear,
    Matern,
    Microscale,
    Power,
    PoweredExponential,
    Spherical,
    Wave,
)

__all__ = ["Covariance", "from_geor", "from_gstat", "from_gstools", "from_pykrige", "from_sklearn"]


class Covariance(TypedDict):
    """Keywords for ``Model``."""

    kernel: Kernel
    nugget: float


class _Axes(NamedTuple):
    """A package's anisotropy: a horizontal axis, and the ranges across it, upwards and along it.

    The ranges are multiples of the package's own length. ``up`` is None in two dimensions.
    """

    azimuth: float = 0.0  # degrees clockwise from north
    across: float = 1.0
    up: float | None = None
    along: float = 1.0
    dip: float = 0.0
    plunge: float = 0.0

    @classmethod
    def of(cls, stretch: Floats) -> "_Axes":
        """From the 3 × 3 matrix that makes lags isotropic, whatever rotations it is made of."""
        metric = stretch.T @ stretch
        sizes = np.sqrt(metric.diagonal())
        if (np.abs(metric[2, :2]) > 1e-9 * sizes[2] * sizes[:2]).any():
            return cls._tilted(stretch)
        _, shrinkages, directions = np.linalg.svd(stretch[:, :2])
        across, along, up = (float(f"{1 / size:.14g}") for size in (*shrinkages, sizes[2]))
        azimuth = 0.0 if across == along else round(math.degrees(math.atan2(*directions[1])), 12)
        return cls(azimuth, across, up, along)

    @classmethod
    def _tilted(cls, stretch: Floats) -> "_Axes":
        _, shrinkages, (_, second, major) = np.linalg.svd(stretch)
        azimuth, dip = np.degrees([math.atan2(*major[:2]), math.asin(major[2])]).tolist()
        unturned = Anisotropy(angle=azimuth, ratio=1, vertical_ratio=1, dip=dip)
        _, sideways, upwards = unturned.stretch(tuple(second))
        up, across, along = (1 / shrinkages).tolist()
        return cls(azimuth, across, up, along, dip, math.degrees(math.atan2(-upwards, sideways)))

    def metric(self) -> tuple[float, Anisotropy | None]:
        """The major range as such a multiple, and the anisotropy about the major axis."""
        check_between("An anisotropy's ratio", self.across)
        major = max(self.across, self.along)
        if self.across == self.along and self.up in (None, major):
            return major, None
        if self.up is not None and (self.dip % 180 or self.plunge % 180):
            ratios = {"ratio": self.across / self.along, "vertical_ratio": self.up / self.along}
            angles = {"angle": self.azimuth, "dip": self.dip, "plunge": self.plunge}
            return self.along, Anisotropy(**ratios, **angles)
        return major, Anisotropy(
            angle=(self.azimuth + 90 * (self.across > self.along)) % 180,
            ratio=min(self.across, self.along) / major,
            vertical_ratio=None if self.up is None else self.up / major,
        )

    def term(
        self, family: Any, variance: float, length: float, smoothness: float | None = None
    ) -> Kernel:
        major, anisotropy = self.metric()
        shape = {} if smoothness is None else {"smoothness": smoothness}
        return family(variance=variance, range=length * major, anisotropy=anisotropy, **shape)

    def unbounded(self, slope: float, power: float = 1.0) -> Kernel:
        major, anisotropy = self.metric()
        if power == 1:
            return Linear(slope=slope / major, anisotropy=anisotropy)
        return Power(slope=slope / major**power, power=power, anisotropy=anisotropy)


def _covariance(terms: Iterable[Kernel], nugget: float) -> Covariance:
    if not (terms := list(terms)):
        raise ModelError("There is only noise to convert, and no spatial term.")
    return {"kernel": functools.reduce(operator.add, terms), "nugget": float(nugget)}


def from_gstat(
    psill: Any,
    model: str | None = None,
    range: float = 0.0,
    nugget: float = 0.0,
    *,
    kappa: float = 0.5,
    anis: Sequence[float] = (0, 1),
    Err: float = 0.0,
    dimension: int | None = None,
) -> Covariance:
    """Convert a variogram model of R's gstat.

    Args:
        psill: The partial sill, as in ``vgm``. Or, in place of all of ``vgm``'s arguments, the
            table of a nested model, as ``write.csv`` saves it.
        model: gstat's name of the family, such as ``"Sph"``.
        range: gstat's range.
        nugget: gstat's ``Nug``, which becomes a ``Microscale`` term.
        kappa: The shape of ``"Mat"``, ``"Ste"`` and ``"Exc"``.
        anis: gstat's two numbers for an anisotropy, or five in three dimensions.
        Err: The variance of measurement error, which becomes the nugget.
        dimension: 3 for a table that is for three coordinates although its ``anis2`` is 1.

    Returns:
        The fixed ``kernel`` and ``nugget``, to pass to a ``Model`` with ``**``.

    Example:
        >>> from_gstat(0.59, "Sph", 900, Err=0.05)
        {'kernel': Spherical(variance=0.59, range=900), 'nugget': 0.05}
    """
    if isinstance(psill, pd.DataFrame | Mapping):
        table = pd.DataFrame(psill)
        if lacking := {"model", "psill", "range"} - set(table.columns):
            raise ModelError(f"A table of gstat's lacks the columns {listing(sorted(lacking))}.")
        rows = table.to_dict("records")
    else:
        if len(anis) not in (2, 5):
            raise ModelError("anis has two numbers, or five in three dimensions.")
        names = ("ang1", "anis1") if len(anis) == 2 else ("ang1", "ang2", "ang3", "anis1", "anis2")
        dimension = dimension or (2 if len(anis) == 2 else 3)
        main = {"model": model, "psill": psill, "range": range, "kappa": kappa}
        rows = [main | dict(zip(names, anis, strict=True))]
        rows += [{"model": "Nug", "psill": nugget}, {"model": "Err", "psill": Err}]
    solid = dimension == 3 or any(
        row.get("anis2", 1) != 1 or row.get("ang2") or row.get("ang3") for row in rows
    )
    terms = [_gstat_term(row, solid) for row in rows if row["model"] != "Err" and row["psill"]]
    return _covariance(terms, sum(row["psill"] for row in rows if row["model"] == "Err"))


def _gstat_term(row: Mapping[str, Any], solid: bool) -> Kernel:
    model, psill, length = row["model"], row["psill"], row.get("range", 0)
    kappa = row.get("kappa", 0.5)
    if model == "Nug":
        return Microscale(variance=psill)
    axes = _Axes(row.get("ang1", 0), row.get("anis1", 1), row.get("anis2", 1) if solid else None)
    axes = axes._replace(dip=row.get("ang2", 0), plunge=row.get("ang3", 0))
    if model == "Lin" and length:
        raise ModelError("'Lin' with a range is valid only on a line, and has no equal here.")
    if model in ("Lin", "Pow"):
        return axes.unbounded(psill, length if model == "Pow" else 1)
    if model == "Ste":
        check_between("kappa", kappa)
        length /= 2 * math.sqrt(kappa)
    families: dict[str, tuple[Any, ...]] = {
        "Exp": (Exponential, length),
        "Sph": (Spherical, length),
        "Gau": (Gaussian, length),
        "Cir": (Circular, length),
        "Mat": (Matern, length, kappa),
        "Ste": (Matern, length, kappa),
        "Bes": (Matern, length, 1),
        "Exc": (PoweredExponential, length, kappa),
        "Hol": (Wave, length),
        "Wav": (Wave, length / math.pi),
    }
    check_choice("A gstat model to convert", model, [*families, "Lin", "Pow", "Nug", "Err"])
    family, *shape = families[model]
    return axes.term(family, psill, *shape)


def from_geor(
    cov_model: str,
    cov_pars: Sequence[float],
    nugget: float = 0.0,
    *,
    kappa: float = 0.5,
    aniso_pars: Sequence[float] = (0, 1),
    micro_scale: float = 0.0,
    signal: bool = False,
) -> Covariance:
    """Convert a covariance model of R's geoR, so that predictions are geoR's at data sites too.

    Args:
        cov_model: geoR's name of the family, such as ``"matern"``.
        cov_pars: The partial sill σ² and the range φ, which lies along the minor axis.
        nugget: geoR's nugget τ².
        kappa: The shape of the families that have one.
        aniso_pars: The angle in radians, and the ratio of the major to the minor range.
        micro_scale: The part of the nugget that belongs to the signal.
        signal: As in geoR's ``output.control``. If false, as for ``krige.conv``, the whole nugget
            becomes a ``Microscale`` term, so that kriging returns the data at their sites. If true,
            as for ``krige.bayes``, the rest is measurement error: predict with
            ``target="signal"``. Data with repeated sites need the latter.

    Returns:
        The fixed ``kernel`` and ``nugget``, to pass to a ``Model`` with ``**``.

    Example:
        >>> from_geor("exponential", (2, 300), nugget=0.5, signal=True)
        {'kernel': Exponential(variance=2, range=300), 'nugget': 0.5}
    """
    if not 0 <= micro_scale <= nugget:
        raise ModelError(
            f"nugget and its part micro_scale must satisfy 0 <= micro_scale <= nugget, but they "
            f"are {nugget!r} and {micro_scale!r}."
        )
    if np.shape(cov_pars) != (2,) or np.shape(aniso_pars) != (2,):
        raise ModelError("cov_pars is (sigmasq, phi), and aniso_pars is (psiA, psiR).")
    (variance, phi), (angle, stretch) = cov_pars, aniso_pars
    axes = _Axes(math.degrees(angle) + 90, stretch)
    families: dict[str, tuple[Any, ...]] = {
        "exponential": (Exponential,),
        "gaussian": (Gaussian,),
        "spherical": (Spherical,),
        "circular": (Circular,),
        "cubic": (Cubic,),
        "wave": (Wave,),
        "matern": (Matern, kappa),
        "powered.exponential": (PoweredExponential, kappa),
        "stable": (PoweredExponential, kappa),
        "cauchy": (Cauchy, kappa),
    }
    if cov_model in ("linear", "power"):
        raise ModelError(
            f"geoR rescales its {cov_model!r} model by the distances that it is given, so the "
            "parameters do not fix a variogram. Fit Linear() or Power() anew."
        )
    check_choice("A geoR model to convert", cov_model, families)
    family, *shape = families[cov_model]
    terms = [axes.term(family, variance, phi, *shape)]
    if unresolved := micro_scale if signal else nugget:
        terms.append(Microscale(variance=unresolved))
    return _covariance(terms, nugget - unresolved)


def from_gstools(model: Any) -> Covariance:
    """Convert a covariance model of GSTools.

    Args:
        model: A ``CovModel``, or a sum of them. With ``latlon``, the range becomes kilometres.

    Returns:
        The fixed ``kernel`` and ``nugget``, to pass to a ``Model`` with ``**``.

    Example:
        >>> import gstools
        >>> from_gstools(gstools.Exponential(dim=2, var=2, len_scale=300, nugget=0.5))
        {'kernel': Exponential(variance=2, range=300), 'nugget': 0.5}
    """
    if not hasattr(model, "len_rescaled"):
        raise ModelError(f"Expected a GSTools model, not {type(model).__name__}.")
    if model.temporal or model.dim > 3:
        raise ModelError("A model with time or a fourth dimension has no equal here.")
    return _covariance(map(_gstools_term, getattr(model, "models", [model])), model.nugget)


def _gstools_term(model: Any) -> Kernel:
    name, length, axes = type(model).__name__, model.len_rescaled, _Axes()
    if model.latlon:
        length *= EARTH_RADIUS_KM / model.geo_scale
    elif model.dim == 2:
        axes = _Axes(90 - math.degrees(model.angles[0]), *model.anis)
    elif model.dim == 3:
        axes = _Axes.of(model.isometrize(np.eye(3)))
    plain = {kind.__name__: kind for kind in (Exponential, Gaussian, Spherical, Circular, Cubic)}
    check_choice("A GSTools model to convert", name, [*plain, "Matern", "Stable", "Rational"])
    if name == "Matern" and model.nu > 20:  # where GSTools switches to the limit
        return axes.term(Gaussian, model.var, 2 * length)
    if name == "Matern":
        return axes.term(Matern, model.var, length / math.sqrt(model.nu), model.nu)
    if name == "Stable":
        return axes.term(PoweredExponential, model.var, length, model.alpha)
    if name == "Rational":
        return axes.term(Cauchy, model.var, length * math.sqrt(model.alpha), model.alpha)
    return axes.term(plain[name], model.var, length)


def from_pykrige(kriging: Any) -> Covariance:
    """Convert the variogram of one of PyKrige's kriging objects.

    Args:
        kriging: An ``OrdinaryKriging`` or ``UniversalKriging``, in 2-D or 3-D. With
            ``exact_values``, its default, the nugget becomes a ``Microscale`` term.

    Returns:
        The fixed ``kernel`` and ``nugget``, to pass to a ``Model`` with ``**``.

    Example:
        >>> from pykrige import OrdinaryKriging
        >>> x, y, z = [0, 400, 900], [0, 700, 100], [1.2, 0.4, 2.0]
        >>> from_pykrige(OrdinaryKriging(x, y, z, "exponential", [2, 900, 0]))
        {'kernel': Exponential(variance=2, range=300), 'nugget': 0.0}
    """
    if not hasattr(kriging, "variogram_model_parameters"):
        raise ModelError(
            f"Expected one of PyKrige's kriging objects, not {type(kriging).__name__}."
        )
    if getattr(kriging, "coordinates_type", None) == "geographic":
        raise ModelError(
            "PyKrige measures arcs on the globe and mbgeo chords, so no kernel is equal. Fit "
            "anew with crs='EPSG:4326'."
        )
    if hasattr(kriging, "anisotropy_angle"):
        axes = _Axes(90 - kriging.anisotropy_angle, 1 / kriging.anisotropy_scaling)
    else:
        from scipy.spatial.transform import Rotation

        angles = [-getattr(kriging, f"anisotropy_angle_{axis}") for axis in "xyz"]
        scalings = np.diag([1, kriging.anisotropy_scaling_y, kriging.anisotropy_scaling_z])
        axes = _Axes.of(scalings @ Rotation.from_euler("xyz", angles, degrees=True).as_matrix())
    # PyKrige's range is a practical one, by its own factors.
    families = {
        "exponential": (Exponential, 1 / 3),
        "gaussian": (Gaussian, 4 / 7),
        "spherical": (Spherical, 1),
    }
    name = kriging.variogram_model
    check_choice("A PyKrige model to convert", name, [*families, "linear", "power"])
    *parameters, nugget = kriging.variogram_model_parameters
    if name in families:
        family, factor = families[name]
        term = axes.term(family, parameters[0], parameters[1] * factor)
    else:
        term = axes.unbounded(*parameters)
    if kriging.exact_values and nugget:
        return _covariance([term, Microscale(variance=nugget)], 0)
    return _covariance([term], nugget)


def from_sklearn(kernel: Any) -> Covariance:
    """Convert a Gaussian process kernel of scikit-learn.

    Args:
        kernel: A kernel, or a fitted ``GaussianProcessRegressor``. A regressor's ``alpha`` joins
            the nugget, and its ``normalize_y`` is undone. Its mean is known: pass ``mean=0`` to the
            ``Model``, or with ``normalize_y`` the mean of the response.

    Returns:
        The fixed ``kernel`` and ``nugget``, to pass to a ``Model`` with ``**``.

    Example:
        >>> from sklearn.gaussian_process import kernels
        >>> from_sklearn(2 * kernels.Matern(300, nu=0.5) + kernels.WhiteKernel(0.5))
        {'kernel': Matern(variance=2, range=300, smoothness=0.5), 'nugget': 0.5}
    """
    scale, nugget = 1.0, 0.0
    if hasattr(kernel, "normalize_y"):
        if not hasattr(kernel, "kernel_"):
            raise ModelError("Fit the GaussianProcessRegressor first, or pass its kernel.")
        if np.size(kernel.alpha) > 1 or np.size(kernel.y_train_) > len(kernel.y_train_):
            raise ModelError(
                "The regressor has several targets, or an alpha for each row. Convert its kernel_, "
                "and give the Model those variances as noise=."
            )
        scale = _response_variance(kernel) if kernel.normalize_y else 1.0
        nugget, kernel = scale * np.asarray(kernel.alpha).item(), kernel.kernel_
    terms = []
    for factors in _expanded(kernel):
        variance = scale * math.prod(
            getattr(factor, "constant_value", getattr(factor, "noise_level", 1))
            for factor in factors
        )
        varying = [factor for factor in factors if not hasattr(factor, "constant_value")]
        if any(hasattr(factor, "noise_level") for factor in factors):
            nugget += variance
        elif not varying:
            raise ModelError("An added ConstantKernel is a mean, which the intercept is: drop it.")
        else:
            first, *others = varying
            correlations = (_sklearn_term(other, 1.0) for other in others)
            terms.append(math.prod(correlations, start=_sklearn_term(first, variance)))  # type: ignore[call-overload]
    return _covariance(terms, nugget)


def _response_variance(regressor: Any) -> float:
    """What ``normalize_y`` divided by: a predicted variance over that of the normalised model."""
    from scipy.linalg import solve_triangular

    place = regressor.X_train_[:1] + 1e3 * (np.ptp(regressor.X_train_) + 1)
    explained = solve_triangular(
        regressor.L_, regressor.kernel_(regressor.X_train_, place), lower=True
    )
    normalised = regressor.kernel_.diag(place).item() - (explained**2).sum()
    return regressor.predict(place, return_std=True)[1].item() ** 2 / normalised


def _expanded(kernel: Any) -> list[list[Any]]:
    """The factors of each term, once the brackets are multiplied out."""
    name = type(kernel).__name__
    if name == "Sum":
        return _expanded(kernel.k1) + _expanded(kernel.k2)
    if name == "Product":
        return [a + b for a in _expanded(kernel.k1) for b in _expanded(kernel.k2)]
    known = "RBF", "Matern", "RationalQuadratic", "ConstantKernel", "WhiteKernel"
    check_choice("A scikit-learn kernel to convert", name, known)
    return [[kernel]]


def _sklearn_term(kernel: Any, variance: float) -> Kernel:
    length, *others = np.ravel(kernel.length_scale).tolist()
    if len(others) > 2:
        raise ModelError("A kernel has at most three length scales: one for each coordinate.")
    axes, nu = _Axes(90, *(other / length for other in others)), getattr(kernel, "nu", math.inf)
    if type(kernel).__name__ == "RationalQuadratic":
        return axes.term(Cauchy, variance, length * math.sqrt(2 * kernel.alpha), kernel.alpha)
    if nu == math.inf:
        return axes.term(Gaussian, variance, length * math.sqrt(2))
    return axes.term(Matern, variance, length / math.sqrt(2 * nu), nu)
