"""A model whose observations are averages over polygons, some or all of them."""

from dataclasses import dataclass, replace
from typing import Any

from mbgeo.data.dataset import Dataset
from mbgeo.errors import ModelError, TooLargeError
from mbgeo.problems.problem import Problem

_MOST_EXACT_NODES = 40_000
_NOT_LINEAR = {
    "family": "the link of an average is not the average of the link. Model the rates as Gaussian, "
    "with their sampling variances as noise=",
    "transform": "the transform of an average is not the average of the transform. To take the "
    "values as averages of logs, write log(...) in the formula",
    "censored": "limits are modelled at points only",
}


def require_linear(**options: Any) -> None:
    """Refuse the options under which an area's value is no Gaussian average."""
    for name, value in options.items():
        if value is not None:
            raise ModelError(
                f"{name}= does not go with polygons as data: {_NOT_LINEAR[name]}. If they are "
                "small, use .set_geometry(table.representative_point())."
            )


@dataclass(frozen=True)
class ArealProblem(Problem):
    @classmethod
    def of(cls, dataset: Dataset, **options: Any) -> Problem:
        problem = super().of(dataset, **options)
        nodes = problem.sites.support.shape[1]
        return replace(problem, given=problem.given | {"area_points": nodes})

    def _solvable(self) -> Problem:
        nodes = self.sites.support.shape[1]
        if self.is_exact and self.size * nodes > _MOST_EXACT_NODES:
            raise TooLargeError(
                f"{self.size:,} rows of {nodes} points each are past the exact solver's limit of "
                f"{_MOST_EXACT_NODES:,} points. Lower area_points, or use approximation=Vecchia()."
            )
        return super()._solvable()
