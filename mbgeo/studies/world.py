"""The true model of a simulation study."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from mbgeo.arrays import Floats, numbered
from mbgeo.data.auxiliary import SAMPLE, TRIALS, Auxiliary
from mbgeo.data.coordinates import Coords
from mbgeo.data.covariates import Rasters
from mbgeo.data.crs import CrsLike
from mbgeo.data.dataset import Dataset
from mbgeo.data.kernel_columns import KernelColumns
from mbgeo.data.rows import Rows
from mbgeo.data.tables import as_frame
from mbgeo.errors import DataError, ModelError, check_count, suggestion
from mbgeo.families.base import POSITIVE, PROPORTIONS, Family
from mbgeo.families.gaussian import NORMAL
from mbgeo.kernels.base import Kernel
from mbgeo.kernels.parameters import Estimate, Kind
from mbgeo.kernels.varying import Varying
from mbgeo.models.field import as_sites
from mbgeo.prediction.simulation import FieldSampler
from mbgeo.problems.building import build
from mbgeo.problems.size import require_few_enough_rows
from mbgeo.problems.specification import specify

_RESPONSE = "simulated_response"


class World:
    """The true model of a study, which simulates data at the sites and the prediction targets."""

    def __init__(
        self,
        truth: Kernel,
        nugget: Any,
        trend: str,
        coefficients: Mapping[str, float],
        sites: Any,
        targets: Any,
        coords: Coords,
        crs: CrsLike,
        covariates: Rasters,
        entropy: Any,
        family: Family = NORMAL,
        trials: Hashable | None = None,
        read_by_kernels: KernelColumns | None = None,
    ) -> None:
        require_few_enough_rows(sites)
        frame, coords = as_sites(sites, coords)
        require_few_enough_rows(frame)  # an array is a table only now
        dataset = Dataset.of(
            f"{_RESPONSE} ~ {trend}",
            frame.assign(
                **{_RESPONSE: 0.5 * (family.support in (POSITIVE, PROPORTIONS))}
            ),  # any valid value
            coords=coords,
            crs=crs,
            covariates=covariates,
            auxiliary=Auxiliary.of([], trials, None, read_by_kernels),
        )
        dataset.coordinates.admit(truth, dataset.axes).require_fixed()
        if dataset.auxiliary.groups:
            raise ModelError("A study's trend has no random effects. Put C(name) in it instead.")
        process = specify(dataset, truth, Estimate() if nugget is None else nugget, family)
        for slot in process.free_slots:
            raise ModelError(f"The true {slot.name} must be a number.")
        problem = build(dataset, kernel=truth, nugget=nugget, family=family)
        for name in coefficients:
            if name not in problem.mean.names:
                raise ModelError(
                    f"The trend has no coefficient {name!r}. {suggestion(name, problem.mean.names)}"
                )
        self.entropy, self.problem, self.values = entropy, problem, problem.space.typical
        self.targets = self._read_targets(targets)
        self.coefficients = {name: coefficients.get(name, 0.0) for name in problem.mean.names}
        self._frame, beta = frame.copy(), np.array(list(self.coefficients.values()))
        self.mean = np.concatenate(
            [
                rows.design.matrix @ beta + rows.design.offset
                for rows in (dataset.rows, self.targets)
            ]
        )
        everywhere = problem.locate(problem.dataset.rows).joined(problem.locate(self.targets))
        # With a link, the nugget is an effect of the site, which all rows there share.
        self.errors = (
            np.arange(everywhere.size) if family.is_gaussian else numbered(everywhere.site_keys())
        )
        self.error_sizes = np.sqrt(problem.process.at(self.values).nugget_of(everywhere))
        self.trials = np.r_[dataset.rows.trials, self.targets.trials]
        self.sampler = FieldSampler(problem.process, self.values, everywhere, "auto")

    def rng(self, *key: int) -> np.random.Generator:
        """An independent random stream for each key, so that no replicate depends on another."""
        return np.random.default_rng(np.random.SeedSequence(self.entropy, spawn_key=key))

    def _read_targets(self, targets: Any) -> Rows:
        dataset = self.problem.dataset
        if not isinstance(targets, int):
            frame = as_sites(targets, None)[0]
            if isinstance(targets, np.ndarray | list):
                frame = frame.set_axis(list(dataset.coordinates.names), axis=1)
            rows = dataset.read_targets(as_frame(frame))
            if (
                dataset.auxiliary.trials is not None
                and not np.isfinite(rows.extras.get(TRIALS, np.nan)).all()
            ):
                raise DataError(f"Each target needs its trials, in {dataset.auxiliary.trials!r}.")
            return rows
        check_count("targets", targets, 0)
        rows = dataset.scattered(targets, self.rng(0))
        return rows._replace(extras={k: v for k, v in rows.extras.items() if k != SAMPLE})

    def draw(self, numbers: Sequence[int], stream: int = 1) -> Floats:
        """Measurements at the sites and then the targets, a column for each replicate."""
        streams = [self.rng(stream, number) for number in numbers]
        normals = np.array([rng.standard_normal((2, len(self.mean))) for rng in streams]).T
        noise = np.reshape(self.error_sizes, (-1, 1)) * normals[self.errors, 1]
        latent = self.mean[:, None] + self.sampler.colour(normals[:, 0]) + noise
        if (family := self.problem.family).is_gaussian:
            return latent
        means = family.inverse_link(latent).T
        return np.column_stack(
            [family.draw(rng, mean, self.trials) for rng, mean in zip(streams, means, strict=True)]
        )

    def table(self, number: int, name: Hashable) -> pd.DataFrame:
        """The sites that were used, with one replicate's response in a further column."""
        if name in self._frame.columns:
            raise ModelError(f"The sites have a column {name!r} already: choose another name=.")
        dataset = self.problem.dataset
        table = self._frame[dataset.rows.kept].copy()
        table[name] = self.draw([number])[: dataset.count, 0]
        return table

    def example(self) -> Floats:
        """A data set that is not one of the replicates, for setting up an estimator.

        With a family it is the most varied of several, since one could be all zeros.
        """
        candidates = self.draw(range(1 if self.problem.family.is_gaussian else 20), stream=2)
        candidates = candidates[: self.problem.dataset.count]
        return candidates[:, candidates.std(axis=0).argmax()]

    def freed_family(self) -> Family:
        """The true family, with its parameters to be estimated."""
        return jax.tree.map(lambda _: Estimate(), self.problem.family)

    def freed_nugget(self) -> Any:
        """One that varies as the true one does, or else the default."""
        varying = self.problem.process.varying_nugget
        return varying and Varying(varying.formula)

    def freed_kernel(self) -> Kernel:
        """The true kernel, with all but its shape parameters to be estimated."""
        kernel = self.problem.process.kernels[0]
        structure: Any = jax.tree.structure(kernel)
        leaves = jax.tree.leaves(kernel)
        slots = self.problem.process.slots
        return structure.unflatten(
            [
                leaf if s.role.kind is Kind.SHAPE else Estimate()
                for leaf, s in zip(leaves, slots, strict=False)
            ]
        )
