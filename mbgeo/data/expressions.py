"""What the Python expressions in a formula reveal without being evaluated."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Collection

import numpy as np

STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_SPLINES = {"bs", "cr", "cs"}  # cc() is left out: a cycle has no ends
_RESCALINGS = {"center", "scale", "standardize"}
_STATEFUL = {*_SPLINES, *_RESCALINGS, "cc", "poly", "s"}
_ROW_WISE = {
    *_STATEFUL,
    *("log", "log2", "log10", "log1p", "exp", "exp2", "sqrt", "abs", "sin", "cos"),
    *("I", "C", "factor", "offset", "np.where", "np.clip"),
    *(f"np.{name}" for name, f in vars(np).items() if isinstance(f, np.ufunc) and not f.signature),
}


def unquoted(text: str) -> str:
    """The text with whatever is quoted blanked out, so that it cannot pass for syntax."""
    return re.sub(rf"{STRING}|`[^`]*`", lambda quoted: "_" * len(quoted[0]), text)


def is_surely_row_wise(code: str, columns: Collection[str], own: Collection[str]) -> bool:
    """Whether an expression holds only what is known to work row by row.

    ``own`` are the names of the user's functions and constants, of which nothing is known.
    """

    def known(node: ast.expr) -> bool:
        match node:
            case ast.Name(id=name):
                return name in columns
            case ast.UnaryOp(operand=operand):
                return known(operand)
            case ast.BinOp(left, operator, right):
                return not isinstance(operator, ast.MatMult) and known(left) and known(right)
            case ast.Compare(left, [operator], [right]):
                return not isinstance(operator, ast.In | ast.NotIn) and known(left) and known(right)
            case ast.Call(function, arguments, options):
                name = ast.unparse(function)
                parts = [*arguments, *(option.value for option in options)]
                return name in _ROW_WISE.difference(own) and all(map(known, parts))
        return isinstance(node, ast.Constant)

    tree = _parsed(code)
    # Of two equal calls in one expression, formulaic gives the training state to one only.
    stateful = Counter(
        ast.unparse(node)
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) in _STATEFUL
    )
    return known(tree) and max(stateful.values(), default=0) < 2


@functools.lru_cache(maxsize=256)
def curve_arguments(codes: tuple[str, ...], columns: tuple[str, ...]) -> tuple[str, ...]:
    """The expressions in which any of these is a spline, or a polynomial of degree 2 or more."""
    degrees: Counter[str] = Counter()
    for code in codes:
        degrees |= _degrees(_parsed(code), columns)
    return tuple(argument for argument, degree in degrees.items() if degree > 1)


def _parsed(code: str) -> ast.expr:
    return ast.parse(code.strip(), mode="eval").body


def _degrees(node: ast.expr, columns: Collection[str]) -> Counter[str]:
    """The degree of an expression in each of its parts. A spline counts as a cubic."""
    if not any(isinstance(part, ast.Name) and part.id in columns for part in ast.walk(node)):
        return Counter()
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _degrees(left, columns) | _degrees(right, columns)
        case ast.BinOp(left, ast.Mult(), right):
            return _degrees(left, columns) + _degrees(right, columns)
        case ast.BinOp(inner, ast.Div(), _) | ast.UnaryOp(_, inner) | ast.Subscript(inner):
            return _degrees(inner, columns)
        case ast.BinOp(base, ast.Pow(), exponent):
            return _power(base, exponent, columns)
        case ast.Call(function, [first, *others], options):
            name = ast.unparse(function)
            if name == "s":
                has_ends = all(option.arg != "cyclic" for option in options)
                return Counter({ast.unparse(each): 3 * has_ends for each in (first, *others)})
            others += [option.value for option in options if option.arg == "degree"]
            if name == "I" or name in _RESCALINGS:
                return _degrees(first, columns)
            if name in _SPLINES or name == "np.square":
                return Counter({ast.unparse(first): 3 if name in _SPLINES else 2})
            if name in ("poly", "np.power") and others:
                return _power(first, others[0], columns)
    return Counter([ast.unparse(node)])


def _power(base: ast.expr, exponent: ast.expr, columns: Collection[str]) -> Counter[str]:
    if _degrees(exponent, columns):
        return Counter()
    try:
        is_curved = ast.literal_eval(exponent) > 1
    except (ValueError, TypeError):  # a named constant is taken to be a degree
        is_curved = isinstance(exponent, ast.Name)
    return Counter({ast.unparse(base): 2}) if is_curved else _degrees(base, columns)
