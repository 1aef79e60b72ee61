"""``s()`` in a formula: the columns of a penalised spline, in the form of a mixed model.

A smooth has a straight part, which is not penalised, and bending columns whose coefficients have a
unit penalty. Those are orthogonal to the straight part, and have a mean square of 1 in all. So a
smooth's variance is what its prior adds to the variance of a row.

* One variable: a natural cubic spline, with knots at quantiles and the penalty ``∫ f''²``.
* A cycle: its first harmonics, under the same penalty.
* Two variables: a thin-plate spline on knots that follow the data.
"""

import ast
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import FactorValues
from formulaic.transforms import stateful_transform
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from mbgeo.arrays import Floats
from mbgeo.errors import DataError, ModelError, check_between, check_count

CALL = re.compile(r"(?<![\w.])s\s*\(")
_USUAL_SIZE, _LEAST_SIZE, _MOST_SIZE = {1: 10, 2: 30}, {1: 3, 2: 6}, 300


class Part(NamedTuple):
    """What the name of one of a smooth's columns says of it."""

    smooth: str  # such as "s(depth)", or "s(depth):soil[clay]"
    is_penalised: bool


@stateful_transform
def smooth(
    *variables: Any,
    k: int | None = None,
    cyclic: float | None = None,
    by: Any = None,
    isotropic: bool = False,
    _state: Any = None,
) -> Any:
    """``s()``. ``k`` counts the basis functions, with the constant that the intercept takes."""
    if len(variables) not in (1, 2) or any(map(_is_factor, variables)):
        raise ModelError(
            "s() takes one or two numeric variables. For a factor, write s(x, by=f) or (1 | f)."
        )
    points = np.column_stack([np.asarray(each, dtype=float) for each in variables])
    if "spline" not in _state:
        _state["spline"] = _Spline.of(points, k, cyclic, isotropic)
    columns = _state["spline"](points)
    if by is not None and _is_factor(by):
        levels = pd.Categorical(getattr(by, "__wrapped__", by))
        columns = {
            f"{level}:{name}": column * (levels == level)
            for level in _state.setdefault("levels", list(levels.categories))
            for name, column in columns.items()
        }
    elif by is not None:  # a coefficient that varies, and so needs its own constant
        weight = np.asarray(by, dtype=float)
        columns = {"constant": weight} | {name: weight * each for name, each in columns.items()}
    return FactorValues(columns, kind="numerical", spans_intercept=False)


@stateful_transform
def small_smooth(*variables: Any, k: int | None = None, _state: Any = None, **options: Any) -> Any:
    """``s()`` where there is no penalty, and so by default few columns."""
    return smooth(*variables, k=k or 5 * len(variables), _state=_state, **options)


def _is_factor(values: Any) -> bool:
    kind = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None)
    is_declared = getattr(kind, "value", None) == "categorical"
    return is_declared or isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)


def part_of(code: str, column: str) -> Part:
    """Read the name of a column that the call ``code`` has made."""
    call = ast.parse(code.strip(), mode="eval").body
    assert isinstance(call, ast.Call)
    name = f"s({', '.join(map(ast.unparse, call.args))})"
    level, colon, own = column.removeprefix(f"{code}[").removesuffix("]").rpartition(":")
    for option in call.keywords:
        if option.arg == "by":
            name += f":{ast.unparse(option.value)}" + f"[{level}]" * bool(colon)
    return Part(name, own.isdigit())


class _Spline(NamedTuple):
    centre: Floats
    unit: Floats
    knots: Floats  # standardised; or for a cycle, the numbers of its harmonics
    is_cyclic: bool
    mixing: Floats  # takes the straight and the raw columns to the penalised ones

    @classmethod
    def of(cls, points: Floats, size: int | None, period: float | None, isotropic: bool) -> Any:
        dimension, is_cyclic = points.shape[1], period is not None
        if period is not None:
            check_between("cyclic, the length of a cycle,", None if period is True else period)
            if dimension > 1:
                raise ModelError("A cyclic smooth takes one variable.")
            points = points % period
        distinct = np.unique(points, axis=0) if dimension > 1 else np.unique(points)[:, None]
        size = _size(size, len(distinct), dimension)
        if period is not None:
            centre, unit = np.zeros(1), np.array([period / (2 * np.pi)])
            knots, root = np.arange(1.0, (size + 1) // 2), None
        else:
            if np.linalg.matrix_rank(distinct - distinct[0]) < dimension:
                raise DataError("The two variables of this smooth lie on a line: keep one.")
            centre, unit = points.mean(axis=0), points.std(axis=0)
            unit = np.full(dimension, unit.max()) if isotropic else unit
            distinct = (distinct - centre) / unit
            if dimension == 1:
                knots = np.quantile(distinct[:, 0], np.linspace(0, 1, size))
                root = _cubic_root(knots)
            else:
                root = _thin_plate_root(knots := _cell_centres(distinct, size))
        straight, raw = cls(centre, unit, knots, is_cyclic, np.empty(0)).unmixed(points)
        root = np.eye(raw.shape[1]) if root is None else root
        mixing = np.vstack([-np.linalg.lstsq(straight, raw @ root)[0], root])
        mixing *= np.sqrt(len(points)) / np.linalg.norm(np.c_[straight, raw] @ mixing)
        return cls(centre, unit, knots, is_cyclic, mixing)

    def unmixed(self, points: Floats) -> tuple[Floats, Floats]:
        """The constant with any straight columns, and the columns that bend."""
        standard, constant = (points - self.centre) / self.unit, np.ones((len(points), 1))
        if self.is_cyclic:
            angles = standard * self.knots
            return constant, np.c_[np.cos(angles), np.sin(angles)] / np.tile(self.knots**2, 2)
        raw = (
            _cubic(standard, self.knots) if self.knots.ndim == 1 else _radial(standard, self.knots)
        )
        return np.c_[constant, standard], raw

    def __call__(self, points: Floats) -> dict[str, Floats]:
        straight, raw = self.unmixed(points)
        names = [[], ["linear"], ["linear1", "linear2"]][straight.shape[1] - 1]
        bending = self.mixing.T @ np.c_[straight, raw].T
        columns = dict(zip(names, straight.T[1:], strict=True))
        return columns | {str(k + 1): column for k, column in enumerate(bending)}


def _size(wanted: int | None, distinct: int, dimension: int) -> int:
    least = _LEAST_SIZE[dimension]
    if wanted is not None:
        check_count("k", wanted, least)
        check_between("k", wanted, upper=_MOST_SIZE + 1)
    if distinct < (needed := wanted or least + 1):
        advice = "Lower k" if distinct >= least else "Use a linear term or a factor"
        raise DataError(
            f"This smooth needs {needed} distinct values, but has {distinct}. {advice} instead."
        )
    return wanted or min(_USUAL_SIZE[dimension], distinct)


def _cubic(points: Floats, knots: Floats) -> Floats:
    """For each inner knot, the curve whose second derivative is 1 there and 0 at the others."""
    # Beyond the last knot the cubes would cancel, so the line is continued instead.
    inside = np.minimum(points, knots[-1])
    reach = np.maximum(inside - knots, 0)
    powers = reach**2 * (reach / 6 + (points - inside) / 2)
    return np.diff(np.diff(powers) / np.diff(knots))


def _cubic_root(knots: Floats) -> Floats:
    """A root of the inverse penalty on those curves, whose second derivatives are tents."""
    widths = np.diff(knots)
    penalty = np.diag(widths[1:] + widths[:-1]) / 3 + np.diag(widths[1:-1], -1) / 6
    return _inverse_root(penalty)


def _radial(points: Floats, knots: Floats) -> Floats:
    squares = cdist(points, knots, "sqeuclidean")
    return xlogy(squares, squares)


def _thin_plate_root(knots: Floats) -> Floats:
    """The same for radial functions, whose weights must have no constant or linear part."""
    allowed = np.linalg.qr(np.c_[np.ones(len(knots)), knots], mode="complete")[0][:, 3:]
    penalty = allowed.T @ _radial(knots, knots) @ allowed
    return allowed @ _inverse_root(penalty + 1e-12 * np.trace(penalty) * np.eye(len(penalty)))


def _inverse_root(lower: Floats) -> Floats:
    return solve_triangular(np.linalg.cholesky(lower), np.eye(len(lower)), lower=True).T


def _cell_centres(points: Floats, count: int) -> Floats:
    """The means of so many cells with equal shares of the points, each cut across its length."""
    if count == 1:
        return points.mean(axis=0, keepdims=True)
    # Rounded, so that a square's tie falls the same way on every machine.
    order = np.argsort(points[:, points.var(axis=0).round(9).argmax()], kind="stable")
    first, second = np.split(points[order], [len(points) * (count // 2) // count])
    return np.vstack([_cell_centres(first, count // 2), _cell_centres(second, count - count // 2)])
