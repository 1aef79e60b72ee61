import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import mannwhitneyu

from mbgeo.prediction import classes
from mbgeo.prediction.classes import Classes, Shapes
from mbgeo.validation import scores

estimates = arrays(float, (4, 3), elements=st.floats(-0.5, 1.5).map(lambda v: round(v, 3)))
tied_values = arrays(float, st.integers(0, 30), elements=st.integers(0, 10))
EDGES = np.array([0.0, 0, 2, 5.5, 10])


def test_order_violations_are_averaged():
    raw = np.array([[-0.1, 0.5, 0.3, 0.4, 1.2], [np.nan] * 5])
    assert_allclose(classes.ordered(raw), [[0, 0.4, 0.4, 0.45, 1], [np.nan] * 5])


@given(estimates)
def test_corrections_are_valid_and_leave_valid_values_alone(raw):
    cumulative, shares = classes.ordered(raw), classes.normalised(raw)
    for probabilities in (classes.between(cumulative), shares):
        assert (probabilities >= 0).all()
        assert_allclose(probabilities.sum(axis=1), 1)
        assert (np.abs(classes.relative_entropy(probabilities) - 0.5) <= 0.5).all()
    assert_allclose(classes.ordered(cumulative), cumulative)
    assert_allclose(classes.normalised(shares), shares)


@given(estimates, tied_values)
def test_distribution_is_monotone_and_keeps_its_thresholds(raw, values):
    found = Classes(classes.ordered(raw), Shapes.of(EDGES, values))
    below = np.array([1 - found.exceedance(t) for t in np.linspace(-1, 11, 97)])
    assert (np.diff(below, axis=0) >= -1e-15).all()
    assert_allclose(below[[0, -1]], [[0] * 4, [1] * 4])
    at_cuts = np.transpose([1 - found.exceedance(t) for t in EDGES[1:-1]])
    assert_allclose(at_cuts, found.cumulative, atol=1e-14)
    levels = np.linspace(0.01, 0.99, 15)
    quantiles = np.array([found.quantile(level) for level in levels])
    assert (np.diff(quantiles, axis=0) >= 0).all()
    for level, quantile in zip(levels, quantiles, strict=True):
        assert (1 - found.exceedance(quantile - 1e-9) <= level + 1e-9).all()
        assert (1 - found.exceedance(quantile + 1e-9) >= level - 1e-9).all()


@pytest.mark.parametrize("values", [[], [0, 0, 1, 1, 1, 3, 4.5, 6, 6.5, 10]])
def test_moments_and_crps_match_quadrature(values):
    cumulative = np.array([[0.2, 0.3, 0.9], [0, 0.5, 0.5], [0.1, 1, 1]])
    shapes, observed = Shapes.of(EDGES, np.array(values)), np.array([3.0, 11.0, 0.0])
    step = 1e-4
    t = np.arange(step / 2, 12, step)
    for k, row in enumerate(cumulative):
        above = Classes(np.tile(row, (len(t), 1)), shapes).exceedance(t)
        mean, found = above.sum() * step, Classes(cumulative, shapes)
        crps = ((1 - above - (t >= observed[k])) ** 2).sum() * step
        assert_allclose(found.mean()[k], mean, atol=1e-4)
        assert_allclose(found.variance()[k], 2 * t @ above * step - mean**2, atol=1e-3)
        assert_allclose(found.crps(observed)[k], crps, atol=1e-4)


def test_classes_at_the_data_s_shares_have_the_data_s_moments():
    values = np.random.default_rng(0).lognormal(size=2000)
    edges = np.quantile(values, [0, 0.5, 1])
    found = Classes(np.array([[0.5]]), Shapes.of(edges, values))
    assert_allclose(found.mean(), values.mean(), rtol=0.005)
    assert_allclose(found.variance(), values.var(), rtol=0.05)


def test_log_ratios_leave_the_stated_doubt():
    shares = softmax(classes.log_ratios(np.eye(3), 0.1), axis=1)
    assert_allclose(shares, 0.05 + 0.85 * np.eye(3))


def test_auc_is_the_mann_whitney_statistic_with_ties():
    rng = np.random.default_rng(0)
    chances = rng.integers(0, 6, 80) / 5
    happened = rng.random(80) < chances
    wins = mannwhitneyu(chances[happened], chances[~happened]).statistic
    assert_allclose(scores.auc(chances, happened), wins / happened.sum() / (~happened).sum())
