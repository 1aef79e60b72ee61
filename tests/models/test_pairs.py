"""Pairs of features work, or are refused as the table of refusals says."""

from pathlib import Path

import pytest

from benchmarks.pairs import PAIRS, outcome, reasons
from mbgeo import refusals

REFUSED = [pair for pair in PAIRS if reasons(pair)]


def name(pair):
    return " + ".join(sorted(pair))


@pytest.mark.parametrize("pair", [{"transform", "blocks"}, {"strata", "neighbourhoods"}], ids=name)
def test_a_pair_works(pair):
    """``benchmarks.pairs`` tries them all."""
    assert outcome(pair) == "works"


@pytest.mark.slow_except(
    "several variables + strata",
    "indicators + posterior",
    "neighbourhoods + simulation",
    "blocks + validation",
    "family + known noise",
    "censoring + variogram fit",
)
@pytest.mark.parametrize("pair", REFUSED, ids=name)
def test_a_pair_is_refused_with_its_reason(pair):
    assert any(reason in outcome(pair) for reason in reasons(pair))


def test_the_manual_shows_the_table_of_refusals():
    manual = Path(__file__).parents[2] / "docs" / "limits.md"
    assert refusals.as_markdown() in manual.read_text("utf-8")
