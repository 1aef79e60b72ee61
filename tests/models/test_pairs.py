"""Some of the pairs that ``benchmarks.pairs`` tries in full."""

import pytest

from benchmarks.pairs import outcome


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("transform", "blocks", "works"),
        ("strata", "neighbourhoods", "works"),
        ("several variables", "family", "cokriging is of Gaussian values"),
        ("indicators", "transform", "which side of a threshold"),
        ("indicators", "posterior", "no likelihood"),
        ("indicators", "simulation", "no joint one"),
        ("indicators", "blocks", "not the indicator of an average"),
        ("neighbourhoods", "simulation", "would not be joint"),
        ("blocks", "validation", "not averages"),
        ("family", "known noise", "sets each row's variance"),
        ("censoring", "variogram fit", "all measured"),
    ],
)
def test_a_pair_works_or_is_refused_with_its_reason(first, second, expected):
    assert expected in outcome({first, second})
