"""Formulas become a response and a design matrix, through formulaic and some guards around it."""

import ast
import functools
import keyword
import re
import warnings
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning
from formulaic.materializers import PandasMaterializer
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from mbgeo.arrays import Flags, Floats
from mbgeo.data import expressions, random_terms, smooths, splines, tables
from mbgeo.data.expressions import STRING, unquoted
from mbgeo.data.mixing import mixes_rows
from mbgeo.data.random_terms import RandomTerm
from mbgeo.errors import DataError, MbgeoError, ModelError, filters_lock, suggestion

_APART = "\0"  # between the fixed terms and each random slope, while columns get their aliases
_COLUMN_ATTRIBUTES = {"iloc", "loc", "iat", "at", "values", "index", "size", "shape"}


class _OutOfDomain(ValueError):
    """Carries the rows where a function is undefined out through formulaic."""

    def __init__(self, problem: str, rows: Flags) -> None:
        self.problem, self.rows = problem, rows


def _guarded(function: np.ufunc, problem: str, values: Any) -> Any:
    result = function(values)
    if not (finite := np.isfinite(np.asarray(result))).all():
        raise _OutOfDomain(problem, ~finite)
    return result


_FUNCTIONS: dict[str, Any] = {
    **{
        log.__name__: functools.partial(_guarded, log, "the log of zero or a negative number")
        for log in (np.log, np.log2, np.log10, np.log1p)
    },
    "sqrt": functools.partial(_guarded, np.sqrt, "the square root of a negative number"),
    "bs": splines.b_spline,
    "cr": splines.natural_spline,
    "cs": splines.natural_spline,
    "cc": splines.cyclic_spline,
    "s": smooths.smooth,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "factor": TRANSFORMS["C"],
    "offset": functools.partial(np.asarray, dtype=float),
}


class Variable(NamedTuple):
    """A column that a formula uses, under an alias that is a plain Python name."""

    alias: str
    column: Hashable
    is_factor: bool
    levels: tuple[Any, ...] = ()

    def with_levels_of(self, values: pd.Series) -> "Variable":
        return self._replace(levels=tuple(tables.levels_of(values)))


class Design(NamedTuple):
    matrix: Floats
    offset: Floats


class Curve(NamedTuple):
    """The argument of a spline or a polynomial, such as ``log(depth)``, and its fitted range."""

    code: str
    state: dict[str, Any]  # what transforms such as scale() learnt from the training rows
    lowest: float
    highest: float


class Column(NamedTuple):
    """What a column of the design belongs to."""

    term: str  # in the user's words; a smooth by a factor has one for each level
    factors: tuple[str, ...]  # the expressions whose product it is, with aliases
    is_smooth: bool = False
    is_penalised: bool = False


@dataclass(frozen=True)
class Formula:
    """A parsed formula. Once used on training data, it holds the training levels and bases."""

    text: str
    left: str
    right: str
    variables: tuple[Variable, ...]
    context: Mapping[str, Any]
    spec: Any = None  # formulaic's record of the right side, after the first use
    left_state: dict[str, Any] = field(default_factory=dict)  # like Curve.state, for the response
    curves: tuple[Curve, ...] = ()
    random: tuple[RandomTerm, ...] = ()
    slopes: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's code and state

    @classmethod
    def parse(cls, text: str, frame: pd.DataFrame, context: Mapping[str, Any]) -> "Formula":
        aliased, uses = _aliased(text, frame.columns, context)
        left, whole = sides(aliased)
        left, right, *slopes = (part.strip() for part in (left, *whole.split(_APART)))
        if left in _FUNCTIONS or left in TRANSFORMS:
            raise tables.missing_column(frame.columns, left)
        if not left or not right:
            raise ModelError(f"{text!r} needs both sides; 'z ~ 1' has a constant mean.")
        variables = tuple(
            use
            if use.is_factor or use.alias not in whole
            else use._replace(is_factor=tables.is_label(tables.column(frame, use.column)))
            for use in uses
        )
        if "s" not in context:
            _require_whole_smooths(right)
        for variable in variables:
            if variable.is_factor and variable.alias in " ".join(slopes):
                raise ModelError(
                    f"A random slope needs numbers, but {variable.column!r} is a factor. For an "
                    f"effect of each level in each group, write (1 | group:{variable.column})."
                )
        random, states = random_terms.split(sides(text)[1])[1], {code: {} for code in slopes}  # type: ignore[var-annotated]
        return cls(text, left, right, variables, dict(context), random=random, slopes=states)

    @property
    def response_name(self) -> str:
        left = sides(self.text)[0].strip()
        quoted = re.fullmatch(rf"Q\(\s*({STRING})\s*\)", left)
        return ast.literal_eval(quoted[1]) if quoted else left.strip("`")

    @property
    def covariates(self) -> tuple[Variable, ...]:
        codes = " ".join([self.right, *self.slopes])
        return tuple(variable for variable in self.variables if variable.alias in codes)

    @property
    def left_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.alias in self.left)

    @property
    def names(self) -> list[str]:
        """The design's columns, in the user's words."""
        return [self.unaliased(name) for name in self.spec.column_names if not _is_offset(name)]

    @functools.cached_property
    def columns(self) -> list[Column]:
        """One for each of ``names``."""
        found = []
        for term, _, names in self.spec.structure:
            code = ":".join(parts := tuple(factor.expr for factor in term.factors))
            for name in (name for name in names if not _is_offset(name)):
                if smooths.CALL.match(code) and "s" not in self.context:
                    label, is_penalised = smooths.part_of(code, name)
                    found.append(Column(self.unaliased(label), parts, True, is_penalised))
                else:
                    found.append(
                        Column("Intercept" if code == "1" else self.unaliased(code), parts)
                    )
        return found

    def slope_values(self, inputs: dict[str, Any], index: pd.Index, rows: Flags) -> Floats:
        """A column for each of ``slopes``."""
        with self._explained(index, rows):
            found = np.column_stack(
                [self._evaluate(code, _as_series(inputs), s) for code, s in self.slopes.items()]
            )
        if found.shape != (rows.sum(), len(self.slopes)):
            raise ModelError(f"Each random slope of {self.text!r} must be one number per row.")
        _require_finite(found, list(map(self.unaliased, self.slopes)), index, rows)
        return found

    def right_mixes_rows(self, inputs: dict[str, Any], count: int) -> bool:
        """Whether a row of the design depends on the other rows of these inputs."""

        def columns(*rows: Any) -> Floats:
            slopes = [self.slope_values(*rows)] if self.slopes else []
            return np.column_stack([*self.design(*rows)[1], *slopes])

        codes = *factors(self.right), *self.slopes
        return not self._is_surely_row_wise(codes) and mixes_rows(columns, inputs, count)

    def left_mixes_rows(self, inputs: dict[str, Any], count: int) -> bool:
        """Whether a row's response depends on the other rows of these inputs."""
        return not self._is_surely_row_wise([self.left]) and mixes_rows(
            lambda *rows: self.response(*rows)[:, None], inputs, count
        )

    def _is_surely_row_wise(self, codes: Iterable[str]) -> bool:
        aliases = [variable.alias for variable in self.variables]
        return all(expressions.is_surely_row_wise(code, aliases, self.context) for code in codes)

    def learn_levels(self, frame: pd.DataFrame, rows: Flags) -> "Formula":
        variables = tuple(
            each.with_levels_of(frame[each.column][rows]) if each.is_factor else each
            for each in self.variables
        )
        return replace(self, variables=variables)

    def response(self, inputs: dict[str, Any], index: pd.Index, rows: Flags) -> Floats:
        """The left side, for the ``rows`` of a table with this ``index``."""
        with self._explained(index, rows):
            values = self._evaluate(self.left, inputs, self.left_state)
        if values.shape != (rows.sum(),):
            raise ModelError(f"The left side of {self.text!r} must give one number per row.")
        _require_finite(values[:, None], [self.response_name], index, rows)
        return values

    def design(
        self, inputs: dict[str, Any], index: pd.Index, rows: Flags
    ) -> tuple["Formula", Design]:
        """Evaluate the right side on the chosen rows. The first call fixes the bases."""
        data = pd.DataFrame(inputs, index=pd.RangeIndex(int(rows.sum())), copy=False)
        with self._explained(index, rows):
            materializer = PandasMaterializer(data, context={**_FUNCTIONS, **self.context})
            result = materializer.get_model_matrix(self.spec or _specification(self.right))
            spec: Any = result.model_spec
            matrix = np.asarray(result, dtype=np.float64)
        _require_finite(matrix, [self.unaliased(name) for name in spec.column_names], index, rows)
        curves = self.curves if self.spec else self._learn_curves(inputs, index, rows)
        offsets = np.array([_is_offset(name) for name in spec.column_names], dtype=bool)
        design = Design(matrix[:, ~offsets], matrix[:, offsets].sum(axis=1))
        return replace(self, spec=spec, curves=curves), design

    def _learn_curves(
        self, inputs: dict[str, Any], index: pd.Index, rows: Flags
    ) -> tuple[Curve, ...]:
        numeric = tuple(variable.alias for variable in self.variables if not variable.is_factor)
        curves = []
        for code in expressions.curve_arguments(factors(self.right), numeric):
            state: dict[str, Any] = {}
            with self._explained(index, rows):
                values = self._evaluate(code, _as_series(inputs), state)
            curves.append(Curve(code, state, values.min(), values.max()))
        return tuple(curves)

    def extrapolates(self, inputs: dict[str, Any], index: pd.Index, rows: Flags) -> Flags:
        """For each row and curve, whether it leaves the fitted range by more than rounding."""
        found = []
        for code, state, lowest, highest in self.curves:
            with self._explained(index, rows):
                values = self._evaluate(code, _as_series(inputs), state)
            margin = 1e-7 * (highest - lowest)
            outside = (values < lowest - margin) | (values > highest + margin)
            found.append(outside.reshape(len(values), -1).any(axis=1))
        return np.column_stack(found)

    def _evaluate(self, code: str, inputs: dict[str, Any], state: dict[str, Any]) -> Floats:
        """One Python expression. Its first evaluation fills ``state``, and later ones use that."""
        if code in inputs:
            return np.asarray(inputs[code], dtype=np.float64)
        scope = {**TRANSFORMS, **_FUNCTIONS, **self.context, **inputs}
        return np.asarray(stateful_eval(code, scope, {}, state, None), dtype=np.float64)

    def unaliased(self, text: str) -> str:
        for variable in self.variables:
            text = text.replace(variable.alias, str(variable.column))
        return text

    @contextmanager
    def _explained(self, index: pd.Index, rows: Flags) -> Iterator[None]:
        """Turn whatever evaluation raises into an error in the user's words."""
        try:
            with np.errstate(all="ignore"), filters_lock, warnings.catch_warnings():
                warnings.simplefilter("error", DataMismatchWarning)
                yield
        except MbgeoError:
            raise
        except DataMismatchWarning as mismatch:
            unseen = re.findall(r"\{.*\}", str(mismatch))
            raise DataError(f"A factor in {self.text!r} has unseen levels: {unseen}.") from None
        except Exception as error:  # a formula runs any Python
            cause = error.__cause__ or error
            if isinstance(cause, _OutOfDomain):
                where = _among(index, rows, cause.rows)
                raise DataError(
                    f"{self.text!r} takes {cause.problem} in {where}. Correct or remove them."
                ) from None
            reason = self.unaliased(str(error)).partition("\n")[0]
            raise DataError(f"Cannot evaluate {self.text!r}: {reason}") from error


def _aliased(
    text: str, columns: Iterable[Hashable], context: Iterable[str]
) -> tuple[str, tuple[Variable, ...]]:
    if not isinstance(text, str) or "~" not in text:
        raise ModelError(f"A formula looks like 'log(zinc) ~ sqrt(dist)', not {text!r}.")
    left, right = sides(text)
    right, terms = random_terms.split(right)
    plain = _APART.join([f"{left}~{right}", *random_terms.slopes_of(terms)])
    return _alias_columns(plain, tuple(columns), frozenset(context))


def _require_whole_smooths(right: str) -> None:
    if not smooths.CALL.search(unquoted(right)):
        return
    for term in _terms(right):
        codes = [unquoted(factor.expr) for factor in term.factors]
        calls = sum(len(smooths.CALL.findall(code)) for code in codes)
        if calls and (calls > 1 or len(codes) > 1 or not smooths.CALL.match(codes[0])):
            raise ModelError(
                "A smooth is a term of its own. For a curve for each level of f, write "
                "f + s(x, by=f); for a surface, s(x, y)."
            )


def sides(text: str) -> tuple[str, str]:
    """What comes before and after the first ``~`` outside strings and backticks."""
    left = unquoted(text).partition("~")[0]
    return text[: len(left)], text[len(left) + 1 :]


def _as_series(inputs: dict[str, Any]) -> dict[str, pd.Series]:
    """As the right side sees its variables."""
    return {alias: pd.Series(values, copy=False) for alias, values in inputs.items()}


def columns_in(text: str, columns: Iterable[Hashable], context: Iterable[str]) -> list[Hashable]:
    """Those of the columns that a formula uses."""
    return [use.column for use in _aliased(text, columns, context)[1]]


def read(variable: Variable, frame: pd.DataFrame) -> tuple[Any, Flags]:
    """A variable's values, and which of them are present."""
    values = tables.column(frame, variable.column)
    if variable.is_factor:
        return values, values.notna().to_numpy()
    numbers = tables.as_numbers(values)
    return numbers, ~np.isnan(numbers)


def select(variable: Variable, values: Any, rows: Flags) -> Any:
    """The chosen rows of what ``read`` gave, as formulaic takes them."""
    if not variable.is_factor:
        return values[rows]
    codes = tables.level_codes(values[rows], variable.levels)
    return pd.Categorical.from_codes(codes, pd.Index(variable.levels, tupleize_cols=False))


def _among(index: pd.Index, rows: Flags, flags: Flags) -> str:
    """For a message, those of a table's chosen ``rows`` that are flagged."""
    everywhere = np.zeros(len(rows), dtype=bool)
    everywhere[rows] = flags
    return tables.rows_where(index, everywhere)


def _require_finite(matrix: Floats, names: list[str], index: pd.Index, rows: Flags) -> None:
    if not (finite := np.isfinite(matrix)).all():
        first = int(finite.all(axis=0).argmin())
        where = _among(index, rows, ~finite[:, first])
        raise DataError(f"{names[first]} is infinite or undefined in {where}.")


def _is_offset(name: str) -> bool:
    return name.startswith("offset(")


@functools.lru_cache(maxsize=256)
def _terms(right: str) -> Any:
    """The parsed right side. Syntax that would silently mean something else is refused."""
    terms = formulaic.Formula(right)
    if not isinstance(terms, formulaic.SimpleFormula):
        raise ModelError(
            "The right side of a formula cannot hold a second '~', nor '|' outside a random term "
            "like + (1 | lab)."
        )
    syntax = unquoted(right)
    for power in re.finditer(r"\*\*\s*\d+", syntax):
        before, after = right[: power.start()], right[power.end() :]
        opened = syntax[: power.start()]
        in_call = len(re.findall(r"[({]", opened)) > len(re.findall(r"[)}]", opened))
        if not in_call and list(formulaic.Formula(before + after)) == list(terms):  # type: ignore[call-overload]
            raise ModelError("A bare power is an interaction in a formula: write it as I(a**2).")
    if any(
        len(term.factors) > 1 and any(_is_offset(f.expr) for f in term.factors) for term in terms
    ):
        raise ModelError("An offset is a term of its own: multiply inside it, as offset(a * b).")
    if re.search(r"-\s*offset\(", syntax):
        raise ModelError("A minus removes a term from a formula: write offset(-a).")
    return terms


def factors(right: str) -> tuple[str, ...]:
    """The Python expressions of which a right side's terms are products."""
    return tuple(factor.expr for term in _terms(right) for factor in term.factors)


def _specification(right: str) -> formulaic.ModelSpec:
    return formulaic.ModelSpec(_terms(right), output="numpy", na_action="ignore")  # type: ignore[arg-type]


def _owner(name: str, columns: Container[str], *, is_called: bool) -> str | None:
    """The column in ``a.clip(...)`` or ``a.iloc``. A name like ``dist.m`` is a column's own."""
    if name in columns and not is_called:
        return None
    parts = name.split(".")
    for length in range(len(parts) - 1, 0, -1):
        is_member = is_called or parts[length] in _COLUMN_ATTRIBUTES
        if is_member and (owner := ".".join(parts[:length])) in columns:
            return owner
    return None


@functools.lru_cache(maxsize=256)
def _alias_columns(
    text: str, columns: tuple[Hashable, ...], context: frozenset[str]
) -> tuple[str, tuple[Variable, ...]]:
    """Rename the columns in a formula, so that ``dist.m``, ``yield`` and ``C`` all work."""
    by_name = {str(name): name for name in columns}
    odd = [name for name in by_name if re.match(r"[^\W\d][^-+*:~^]*$", name)]
    odd = sorted((name for name in odd if not name.isidentifier()), key=len, reverse=True)
    token = re.compile(
        rf"(?P<string>{STRING})|(?P<caret>\^)|(?P<factor>\b(?:C|factor)\(\s*)?"
        rf"(?:`(?P<quoted>[^`]*)`|(?<![\w.])Q\(\s*(?P<in_q>{STRING})\s*\)|(?<![\w.])(?P<bare>"
        + "".join(f"{re.escape(name)}(?![\\w.])|" for name in odd)
        + r"[^\W\d][\w.]*))(?=(?P<next>\s*(?:==|\*\*|.|$)))"
    )
    functions = {*TRANSFORMS, *_FUNCTIONS, *context}
    variables: dict[tuple[str, bool], Variable] = {}

    def rename(match: re.Match[str]) -> str:
        if match["string"]:
            return match[0]
        if match["caret"]:
            return "**"
        name, after = match["quoted"] or match["bare"] or "", match["next"].strip()
        if match["in_q"]:
            name = ast.literal_eval(match["in_q"])
        members = ""
        if match["bare"] and (owner := _owner(name, by_name, is_called=after == "(")):
            name, members = owner, name.removeprefix(owner)
        elif match["bare"] and (after in ("(", "=") or name not in by_name):
            if after == "=" or name.partition(".")[0] in functions or keyword.iskeyword(name):
                return match[0]
            if after == "(":
                raise ModelError(f"Unknown function {name!r}. {suggestion(name, functions)}")
        if name not in by_name:
            raise tables.missing_column(columns, name)
        key = name, bool(match["factor"]) and after in (",", ")")
        variables.setdefault(key, Variable(f"_v{len(variables)}_", by_name[name], key[1]))
        return f"{match['factor'] or ''}{variables[key].alias}{members}"

    return token.sub(rename, text), tuple(variables.values())
