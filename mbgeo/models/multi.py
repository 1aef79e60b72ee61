"""Several variables with correlated fields."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mbgeo.data.auxiliary import Auxiliary
from mbgeo.data.coordinates import Coordinates, Coords
from mbgeo.data.covariates import Rasters
from mbgeo.data.crs import CrsLike
from mbgeo.data.stacked import Stacked
from mbgeo.errors import ModelError
from mbgeo.families import boxcox
from mbgeo.families.boxcox import BoxCox
from mbgeo.families.by_variable import ByVariable
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.coregionalization import Coregionalization, per_variable
from mbgeo.kernels.parameters import Estimate
from mbgeo.models.model import Model
from mbgeo.models.paired import PairedValues
from mbgeo.problems.building import build
from mbgeo.problems.size import require_few_enough_rows
from mbgeo.problems.specification import columns_of, family_of, require_no_time_among
from mbgeo.refusals import refuse, refusing
from mbgeo.results.variogram import Variogram
from mbgeo.solvers.choice import Approximation


class MultiModel(Model):
    """A model of two or more variables with correlated fields, for cokriging.

    Each variable has its own trend, and the fields follow a linear model of coregionalisation. It
    has the methods of ``Model``. Its fits and posteriors answer by variable, as in
    ``fit.predict(new)["lead"]``.

    Args:
        formulas: A dict with a formula for each variable, under the variable's name.
        data: One table, with missing values where a variable was not measured, or a dict with a
            table for each variable.
        coords: The names of one to three coordinate columns. By default the geometry of a
            GeoDataFrame is used, or else the columns ``x`` and ``y``.
        time: A column of numbers or datetimes, for a model of space and time.
        kernel: A ``Coregionalization``, or an ordinary kernel whose structures all the variables
            share.
        nugget: The variance of the measurement error: one setting for all the variables, a dict by
            variable, or a matrix that includes the cross-nuggets.
        mean: A dict of known means by variable, for simple cokriging.
        coefficients: A dict of known values or NumPyro ``Normal`` priors under names such as
            ``"lead.Intercept"``, or one ``Normal`` prior for all the coefficients.
        variances: A dict that fixes the variances of smooths or sets their priors, under names such
            as ``"lead.s(dist)"``.
        noise: A dict that names each variable's column of known error variances.
        family: The distribution of each variable, as for ``Model``: one for all, or a dict by
            variable, in which the default is ``"gaussian"``. The fields are shared on the scale of
            each link, and there the nugget is a random effect of each row.
        trials: As for ``Model``, in such a dict.
        link: Likewise.
        dispersion: Likewise.
        power: Likewise.
        df: Likewise.
        censored: Likewise, for Gaussian variables.
        transform: ``"log"`` or a ``BoxCox`` with a fixed exponent. It applies to every variable.
        standardised: Whether to use standardised ordinary cokriging, in which the weights of all
            the variables together sum to one.
        crs: The coordinate reference system, such as ``"EPSG:4326"``. It declares that of plain
            columns, and a geometry is reprojected to it. ``"planar"`` takes the coordinates as they
            are.
        covariates: An xarray raster, or a list or dict of rasters. A covariate that a table lacks
            is read from the raster band of the same name.
        approximation: ``"exact"``, ``Vecchia(...)``, or ``"auto"``: exact up to 4,000 sites, and
            beyond that an approximation that refines itself until it is accurate.
        context: Your own functions and constants, under the names that the formula uses.

    Example:
        >>> import mbgeo as mg
        >>> metals = {"lead": "log(lead) ~ 1", "zinc": "log(zinc) ~ sqrt(dist)"}
        >>> mg.MultiModel(metals, mg.datasets.meuse())
        MultiModel(155 rows of lead, 155 rows of zinc, kernel=Coregionalization(Exponential()))
    """

    @refusing("several variables")
    def __init__(
        self,
        formulas: Mapping[str, str],
        data: Any,
        *,
        coords: Coords = None,
        time: Hashable | None = None,
        kernel: Coregionalization | Kernel | None = None,
        nugget: Any = None,
        mean: Mapping[str, Any] | None = None,
        coefficients: Any = None,
        variances: Mapping[str, Any] | None = None,
        noise: Mapping[str, Hashable] | Hashable | None = None,
        family: Any = "gaussian",
        trials: Any = None,
        link: Any = None,
        dispersion: Any = None,
        power: Any = None,
        df: Any = None,
        censored: Any = None,
        transform: str | BoxCox | None = None,
        standardised: bool = False,
        crs: CrsLike = None,
        covariates: Rasters = None,
        approximation: Approximation = "auto",
        context: Mapping[str, Any] | None = None,
    ) -> None:
        names = list(formulas) if isinstance(formulas, Mapping) else []
        if len(names) < 2 or not all(isinstance(name, str) and name for name in names):
            raise ModelError(
                "MultiModel takes two or more formulas by name, as in "
                "{'lead': 'log(lead) ~ 1', 'zinc': 'log(zinc) ~ 1'}."
            )
        if isinstance(transform, Mapping):
            raise ModelError(
                "The variables share one transform. To transform each in its own way, do so on "
                "the left side of its formula."
            )
        given = {"family": family, "trials": trials, "link": link, "dispersion": dispersion}
        given |= {"power": power, "df": df, "censored": censored}
        each = {key: per_variable(key, value, names) for key, value in given.items()}
        noises, families = per_variable("noise", noise, names), []
        for k in range(len(names)):
            own = {key: values[k] for key, values in each.items()}
            asked = {"censoring": own.pop("censored"), "known noise": noises[k]}
            families.append(family_of(own.pop("family") or "gaussian", **own))
            if not families[-1].is_gaussian:
                refuse(
                    "family", *(feature for feature, value in asked.items() if value is not None)
                )
        family = family_of("gaussian", transform)
        if isinstance(exponent := family.exponent, Estimate):
            refuse("Box-Cox", "several variables")
        separate = isinstance(data, Mapping) and all(
            isinstance(data.get(name), pd.DataFrame | Mapping) for name in names
        )
        require_few_enough_rows(*(data[name] if separate else data for name in names))
        columns = columns_of(kernel, nugget, time)
        by_variable = zip(noises, each["trials"], each["censored"], strict=True)
        stacked = Stacked.stack(
            formulas,
            data,
            [{"noise": n, "auxiliary": Auxiliary.of([], t, c, columns)} for n, t, c in by_variable],
            coords=coords,
            crs=crs,
            covariates=covariates,
            context=context,
        )
        if mixed := ByVariable.of(families, [p.has_limits for p in stacked.parts.values()]):
            if standardised:
                raise ModelError(
                    "Standardised cokriging is for Gaussian values that were measured."
                )
            refuse("mixed families", *["transform"] * (transform is not None))
            family = mixed
        if not isinstance(coords, Coordinates):  # a saved model keeps its meaning
            require_no_time_among(stacked, kernel)
        if mean is not None:
            if coefficients is not None or standardised:
                raise ModelError("mean= goes with neither coefficients= nor standardised=.")
            means = zip(names, per_variable("mean", mean, names), strict=True)
            coefficients = {
                f"{name}.Intercept": value for name, value in means if value is not None
            }
            if any(
                stacked.parts[key.rpartition(".")[0]].formula.covariates for key in coefficients
            ):
                raise ModelError("mean= goes with a formula like 'z ~ 1'. Use coefficients=.")
        options: dict[str, Any] = {"kernel": kernel, "nugget": nugget, "family": family}
        options |= {
            "approximation": approximation,
            "given": given | {"transform": transform, "time": time},
        }
        if standardised:
            stacked = build(stacked, **options).stacked
            values = stacked.rows.response
            stacked = stacked.standardised(
                values if exponent is None else boxcox.forward(np.log(values), exponent)
            )
        vars(self)["problem"] = build(
            stacked, coefficients=coefficients, variances=variances, **options
        )

    def __repr__(self) -> str:
        process, counts = self.problem.process, np.bincount(self.problem.stratum)
        rows = (f"{n:,} rows of {name}" for name, n in zip(process.strata, counts, strict=True))
        return f"MultiModel({', '.join(rows)}, kernel={process.describe()})"

    def variogram(self, **options: Any) -> Variogram:
        """Compute each variable's empirical variogram, and each pair's cross-variogram.

        Args:
            **options: ``cutoff``, ``width``, ``edges``, ``estimator``, ``directions`` and
                ``tolerance``, which ``mbgeo.variogram`` describes. Also ``pseudo``: whether to use
                pseudo cross-variograms, which need no shared sites. By default a pair gets one if
                fewer than half of the samples of its rarer variable hold both variables.

        Returns:
            A ``Variogram`` of all the variables and pairs.

        Example:
            >>> import mbgeo as mg
            >>> metals = {"lead": "log(lead) ~ 1", "zinc": "log(zinc) ~ 1"}
            >>> model = mg.MultiModel(metals, mg.datasets.meuse())
            >>> model.variogram().to_frame().groupby(["first", "second"]).ngroups
            3
        """
        return super().variogram(**options)

    def explore(self) -> PairedValues:
        """Describe how each pair of variables is related, in the samples that hold both.

        Returns:
            A ``PairedValues``, with correlations, regression lines and plots.

        Example:
            >>> import mbgeo as mg
            >>> metals = {"lead": "log(lead) ~ 1", "zinc": "log(zinc) ~ 1"}
            >>> model = mg.MultiModel(metals, mg.datasets.meuse())
            >>> model.explore().to_frame()["correlation"].round(2).tolist()
            [0.97]
        """
        return PairedValues(self.problem.stacked)
