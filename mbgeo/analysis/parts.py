"""Maps of a part of a model: one term of its field, or a parameter that varies."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mbgeo.analysis.kriging import thinned_draws
from mbgeo.arrays import Floats
from mbgeo.data import tables
from mbgeo.data.dataset import Dataset
from mbgeo.errors import ModelError, listing, suggestion
from mbgeo.fitting.fitted import Fitted
from mbgeo.kernels.base import Kernel, Product, Sum
from mbgeo.kernels.locations import Covariate
from mbgeo.kernels.process import term_labels
from mbgeo.outputs.layout import Layout
from mbgeo.outputs.prediction import Prediction
from mbgeo.prediction.distributions import Mixture, Sample
from mbgeo.prediction.kriging import Targets
from mbgeo.problems.problem import Problem

_MOST_VALUES = 20_000_000


class Part(NamedTuple):
    """One summand of the field, and for a varying coefficient also its part in the trend."""

    position: int
    designs: Floats | None  # for each stratum: the weights of the basis, and then the known part

    @classmethod
    def of(cls, problem: Problem, target: str, term: str | None) -> "Part | None":
        if term is None and target != "coefficient":
            return None
        if target not in ("field", "coefficient"):
            raise ModelError("term= goes with target='field' or target='coefficient'.")
        first, *others = map(_summands_by_name, problem.process.kernels)
        if any(other.keys() != first.keys() for other in others):
            raise ModelError("term= needs the same terms in the kernel of every stratum.")
        if term not in first:
            advice = suggestion(term, first)
            raise ModelError(f"Name a term of the field with term=, not {term!r}. {advice}")
        position, by = first[term]
        if target == "coefficient" and by is None:
            raise ModelError(f"The term {term!r} has no by=, and so is no coefficient.")
        return cls(position, _coefficient(problem, by) if target == "coefficient" else None)

    def alone(self, targets: Targets) -> Targets:
        locations = targets.locations._replace(part=np.full(targets.size, self.position))
        if self.designs is None:
            return targets._replace(locations=locations)
        stratum = np.zeros(targets.size, int) if locations.stratum is None else locations.stratum
        design, offset = self.designs[stratum, :-1], self.designs[stratum, -1]
        return targets._replace(locations=locations, design=design, offset=offset)


def _summands_by_name(kernel: Kernel) -> dict[Any, tuple[int, Any]]:
    """Each one's position and ``by``, under the label of any of its terms or that column."""
    labels = dict(zip(map(id, kernel.terms()), term_labels(kernel), strict=True))
    found: dict[Any, tuple[int, Any]] = {}
    factors = kernel.parts if isinstance(kernel, Product) else (kernel,)
    parts = next((factor.parts for factor in factors if isinstance(factor, Sum)), (kernel,))
    columns = [next((t.by for t in part.terms() if t.by is not None), None) for part in parts]
    for position, (part, by) in enumerate(zip(parts, columns, strict=True)):
        found |= {labels[id(term)]: (position, by) for term in part.terms()}
        found |= {by: (position, by)} if by is not None and columns.count(by) == 1 else {}
    return found


def _coefficient(problem: Problem, column: Any) -> Floats:
    """The trend's coefficient of a column, which is 0 if the trend does not hold it."""
    if problem.has_free_exponent:
        raise ModelError("A coefficient has no one scale under a free Box-Cox exponent: fix that.")
    mean, found = problem.mean, []
    known = problem.coefficients(np.zeros(problem.response.rank), problem.space.typical)
    for part in problem.dataset.parts_of_trend:
        formula, name = part.dataset.formula, f"{part.prefix}{column}"
        aliases = [one.alias for one in formula.covariates if one.column == column]
        terms = {c.term for c in formula.columns if any(a in "".join(c.factors) for a in aliases)}
        if others := terms - {str(column)}:
            raise ModelError(
                f"{column!r} is also in {listing(sorted(others))}, so it has no one coefficient. "
                "Use target='field'."
            )
        chosen = 1.0 * (np.array(mean.names) == name)
        found.append(np.append(chosen @ mean.from_basis, chosen @ known))
    return np.array(found)


def with_idle_columns(
    dataset: Dataset, frame: pd.DataFrame, wanted: list[Covariate]
) -> pd.DataFrame:
    """With any value in each column of the kernel that is absent, and that nothing wanted reads."""
    reader = dataset.auxiliary.of_kernel
    idle = {*reader.names()} - {*reader.names(among=wanted), *frame.columns}
    idle -= {*dataset.coordinates.names, *dataset.rasters.layers}
    frame = frame.copy(deep=False)
    for name in idle:
        frame[name] = dataset.used_rows()[name].iloc[0]
    return frame


def parameter_map(fitted: Fitted, name: str, new: tables.Table) -> Prediction:
    """Its log is linear in the log of its level and in its coefficients."""
    problem, process, frame = fitted.problem, fitted.problem.process, tables.as_frame(new)
    known = {process.names[index]: (index, one) for index, one in process.varying().items()}
    if name not in known:
        advice = suggestion(name, known) if known else "The model has none."
        raise ModelError(f"{name!r} is not a parameter that is Varying. {advice}")
    (index, varying), dataset = known[name], problem.dataset
    rows = dataset.read_targets(
        with_idle_columns(dataset, frame, [varying.covariate]), covariates=False
    )
    design, offset = np.hsplit(rows.extras[varying.covariate.key], [-1])
    design, term = np.c_[np.ones(len(design)), design], process.slots[index].term
    own = np.array([index, *(process.find(field, term) for field, _ in varying.roles())])

    logs = thinned_draws(fitted, int(np.clip(_MOST_VALUES // (len(design) + 1), 32, 1000)))[:, own]
    logs[:, 0] = np.log(np.maximum(logs[:, 0], 1e-300))
    centres = logs @ design.T + offset.T
    found: Sample | Mixture
    if fitted.is_posterior:
        found = Sample(np.exp(centres))
    else:
        covariance = np.zeros((len(process.slots),) * 2)
        if process.free:
            with fitted.solver.threads():
                covariance[np.ix_(process.free, process.free)] = np.nan_to_num(
                    fitted.peak.covariance
                )
        design[:, 0] /= fitted.values[index] or 1.0
        deviations = np.sqrt(np.vecdot(design @ covariance[np.ix_(own, own)], design))
        found = Mixture(np.ones((1, 1)), centres, deviations[None], np.zeros((1, 1)))
    names = dataset.columns_read(covariates=False)
    layout = Layout.of(new, frame, dataset.coordinates, rows.kept, names, dataset.time)
    return Prediction([found], layout, name)
