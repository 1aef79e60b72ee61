"""Formulas execute Python, so one from a file may hold only arithmetic and known functions."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError

from mbgeo.data.formula import Formula, factors
from mbgeo.data.kernel_columns import KernelColumns
from mbgeo.errors import MbgeoError

_FUNCTIONS = {
    *("log", "log2", "log10", "log1p", "exp", "exp2", "exp10", "sqrt", "abs", "sin", "cos"),
    *("C", "I", "factor", "offset", "center", "scale", "standardize"),
    *("poly", "bs", "cr", "cc", "cs", "s"),
    *("Treatment", "Sum", "Helmert", "Diff", "Poly"),
}
_MEMBERS = {
    "np": {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
    | {"pi", "e", "inf", "where", "clip", "round", "isin", "digitize", "interp", "sinc"},
    "contr": {"treatment", "SAS", "sum", "helmert", "diff", "poly"},
}
_METHODS = {"clip", "round", "isin", "between", "mean", "std", "min", "max", "sum"}
_PLAIN = (
    *(ast.Expression, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.keyword, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


def first_forbidden(text: str, table: pd.DataFrame, context: Mapping[str, Any]) -> str | None:
    """What a formula holds that is not allowed, if anything. Nothing is evaluated to find out."""
    try:
        formula = Formula.parse(text, table, context)
        if {"`", "\\"} & set("".join([formula.left, formula.right, *formula.slopes])):
            return "a stray backtick or backslash"
        codes = formula.left, *factors(formula.right), *formula.slopes
        trees = [ast.parse(code.strip(), mode="eval") for code in codes]
    except (MbgeoError, SyntaxError, FormulaicError) as error:
        return f"what cannot be parsed ({error})"
    columns = {variable.alias for variable in formula.variables}
    for tree in trees:
        if (node := _forbidden(tree, columns, {*_FUNCTIONS, *context})) is not None:
            return formula.unaliased(ast.unparse(node))
    return None


def first_forbidden_among(columns: KernelColumns, table: pd.DataFrame) -> str | None:
    """The same for the formulas of what is ``Varying``."""
    for one in columns.of_kind("design"):
        for own in (table, *([one.table.frame] if one.table else [])):
            if found := first_forbidden(f"0 {one.column}", own, {}):
                return found
    return None


def _forbidden(node: ast.AST, columns: set[str], names: set[str]) -> ast.AST | None:
    if isinstance(node, ast.Name):
        return None if node.id in columns | names else node
    if isinstance(node, ast.Attribute):
        owner = node.value.id if isinstance(node.value, ast.Name) else ""
        allowed = _METHODS if owner in columns else _MEMBERS.get(owner, ())
        return None if node.attr in allowed else node
    if not isinstance(node, _PLAIN):
        return node
    found = (_forbidden(child, columns, names) for child in ast.iter_child_nodes(node))
    return next(filter(None, found), None)
