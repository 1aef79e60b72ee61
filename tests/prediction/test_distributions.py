import numpy as np
import pytest
import scoringrules
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from mbgeo.prediction.distributions import Mixture


def random_mixture(seed, count=5, exponents=None):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.ones(count), 3).T
    return Mixture(
        weights, rng.normal(0, 0.5, (count, 3)), rng.uniform(0.2, 0.5, (count, 3)), exponents
    )


@given(st.integers(0, 1000), st.floats(1e-9, 1 - 1e-9), st.booleans())
def test_quantile_inverts_exceedance(seed, probability, transformed):
    mixture = random_mixture(
        seed, exponents=np.linspace(-0.1, 0.1, 5)[:, None] if transformed else None
    )
    np.testing.assert_allclose(
        mixture.exceedance(mixture.quantile(probability)), 1 - probability, rtol=1e-6
    )


@given(st.integers(0, 1000), st.sampled_from([1, 5]))
def test_scores_agree_with_scoringrules(seed, count):
    mixture, observed = random_mixture(seed, count), np.array([-2.5, 0.1, 0.8])
    arguments = observed, mixture.centres.T, mixture.deviations.T, mixture.weights.T
    np.testing.assert_allclose(
        mixture.crps(observed), scoringrules.crps_mixnorm(*arguments), rtol=5e-3
    )
    np.testing.assert_allclose(
        -mixture.log_density(observed), scoringrules.logs_mixnorm(*arguments)
    )


def test_a_lognormal_has_its_closed_forms():
    mixture, observed = random_mixture(0, 1, np.zeros((1, 1))), np.array([0.2, 1.0, 4.0])
    centre, deviation = mixture.centres[0], mixture.deviations[0]
    exact = stats.lognorm(deviation, scale=np.exp(centre))
    np.testing.assert_allclose([mixture.mean(), mixture.variance()], exact.stats())
    np.testing.assert_allclose(mixture.log_density(observed), exact.logpdf(observed))
    np.testing.assert_allclose(
        mixture.crps(observed), scoringrules.crps_lognormal(observed, centre, deviation), rtol=1e-3
    )
    assert mixture.exceedance(-1.0).tolist() == mixture.exceedance(0.0).tolist() == [1, 1, 1]


@pytest.mark.parametrize("exponent", [-0.1, 0.0, 0.5])
def test_back_transformed_moments_agree_with_quadrature(exponent):
    mixture = random_mixture(1, exponents=np.full((5, 1), exponent)).take([0])

    def moment(order):
        return integrate.quad(
            lambda y: y**order * np.exp(mixture.log_density(np.array([y]))[0]),
            0,
            200,
            points=[1, 5],
        )[0]

    assert (mixture.mean()[0], mixture.variance()[0]) == pytest.approx(
        (moment(1), moment(2) - moment(1) ** 2), rel=1e-4
    )
