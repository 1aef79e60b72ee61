"""Random effects in a formula, such as ``(1 | plot/core)`` and ``(dist | year)``."""

import re
from itertools import product
from typing import NamedTuple

from mbgeo.data.expressions import unquoted
from mbgeo.errors import ModelError


class RandomTerm(NamedTuple):
    """Independent effects, one for each combination of levels of some columns."""

    columns: tuple[str, ...]
    slope: str | None  # the expression that each effect multiplies; none for an intercept

    @property
    def name(self) -> str:
        grouping = ":".join(self.columns)
        return grouping if self.slope is None else f"{self.slope.replace('`', '')}|{grouping}"


def split(right: str) -> tuple[str, tuple[RandomTerm, ...]]:
    """A right side without its random terms, and those terms."""
    if "|" not in right:
        return right, ()
    fixed, found = [], []
    for sign, term in _summands(right):
        inner = term[1:-1]
        bar = re.search(r"\|\|?", _outermost(inner))
        if not (bar and sign == "+" and re.fullmatch(r"\(_*\)", _outermost(term))):
            fixed.append(f"{sign} {term}")
            continue
        pairs = product(_groupings(inner[bar.end() :], term), _slopes(inner[: bar.start()], term))
        found += [RandomTerm(*pair) for pair in pairs]
    if not found:
        return right, ()
    return " ".join(fixed).removeprefix("+") or "1", tuple(dict.fromkeys(found))


def slopes_of(terms: tuple[RandomTerm, ...]) -> list[str]:
    """The distinct ones, in order."""
    return list(dict.fromkeys(term.slope for term in terms if term.slope is not None))


def _outermost(text: str) -> str:
    """The text with whatever lies in brackets or quotes blanked out."""
    depth, shown = 0, []
    for character in unquoted(text):
        depth -= character in ")]}"
        shown.append("_" if depth else character)
        depth += character in "([{"
    return "".join(shown)


def _pieces(text: str, pattern: str) -> list[str]:
    return [text[slice(*match.span())].strip() for match in re.finditer(pattern, _outermost(text))]


def _summands(text: str) -> list[tuple[str, str]]:
    pieces = [piece for piece in _pieces(text, r"[+-]?[^+-]+") if piece]
    return [("-" if piece[0] == "-" else "+", piece.lstrip("+- ")) for piece in pieces]


def _slopes(text: str, term: str) -> list[str | None]:
    summands = _summands(text)
    slopes = [(sign, code) for sign, code in summands if code not in ("0", "1")]
    has_intercept = not {("+", "0"), ("-", "1")} & set(summands)
    is_compound = any(s == "-" or re.search(r"[:*/^]", _outermost(code)) for s, code in slopes)
    if is_compound or not summands or not (slopes or has_intercept):
        raise ModelError(
            f"Before the bar of {term}, write 1 or a sum of numeric variables. A product of two "
            "is I(a * b)."
        )
    return [None] * has_intercept + [code for _, code in slopes]


def _groupings(text: str, term: str) -> list[tuple[str, ...]]:
    """``a/b`` is a, and b within a. ``a:b`` is only the latter."""
    found: list[tuple[str, ...]] = [()]
    for level in _pieces(text, r"[^/]+"):
        found.append(found[-1] + tuple(map(_column, _pieces(level, r"[^:]+"))))
    if len(found) == 1 or re.search(r"[+*|]", _outermost(text)):
        raise ModelError(f"After the bar of {term}, name a column, or several as a/b or a:b.")
    return found[1:]


def _column(text: str) -> str:
    wrapped = re.fullmatch(r"(?:C|factor|Q)\((.*)\)", text)
    return _column(wrapped[1].strip()) if wrapped else text.strip("`'\"")
