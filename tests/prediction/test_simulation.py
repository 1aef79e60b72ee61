import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mbgeo as mg
from mbgeo.errors import ModelError
from mbgeo.prediction import circulant
from tests.support import design, distances, field, universal_kriging

KERNEL = mg.Exponential(variance=1, range=0.3)


def assert_moments(draws, mean, covariance):
    """Whitened by the claimed moments, draws must look standard normal."""
    white = np.linalg.solve(np.linalg.cholesky(covariance), (np.asarray(draws) - mean).T)
    error = 4.5 / np.sqrt(len(draws))
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=error)
    np.testing.assert_allclose(np.cov(white), np.eye(len(white)), atol=1.4 * error)


@pytest.mark.parametrize("approximation", ["exact", mg.Vecchia(8)], ids=str)
def test_unconditional_draws_have_the_kernel_covariance(approximation):
    sites = pd.concat([field(60), field(60)[:2]])
    draws = mg.simulate(
        KERNEL, sites, nugget=0.2, mean=3, draws=20_000, seed=1, approximation=approximation
    )
    assert_moments(draws, 3, KERNEL.covariance(distances(sites)) + 0.2 * np.eye(62))


def test_grid_draws_by_fft_have_the_anisotropic_covariance(monkeypatch):
    kernel = mg.Matern(
        variance=2, range=0.1, smoothness=1.5, anisotropy=mg.Anisotropy(angle=30, ratio=0.4)
    )
    cells, used, draw = (
        mg.grid((0, 0, 1, 0.8), (0.02, 0.025)).sample(frac=1, random_state=0),
        [],
        circulant.draw,
    )
    monkeypatch.setattr(circulant, "draw", lambda *arguments: used.append(True) or draw(*arguments))
    draws, near = (
        mg.simulate(kernel, cells, draws=3001, seed=1),
        np.flatnonzero(cells.eval("x < 0.3 and y < 0.3"))[:12],
    )
    assert used
    assert_moments(
        draws[:, near], 0, mg.field_distribution(kernel, cells.iloc[near]).covariance_matrix
    )


def test_a_million_cells():
    image = (
        mg.simulate(mg.Exponential(variance=1, range=5), mg.grid((0, 0, 1000, 1000), 1), seed=1)
        .to_xarray()[0]
        .values
    )
    assert image.shape == (1000, 1000)
    assert np.mean((image[5:] - image[:-5]) ** 2) / 2 == pytest.approx(1 - np.exp(-1), rel=0.02)


@pytest.mark.parametrize(
    ("target", "approximation"),
    [("observation", "exact"), ("field", "exact"), ("signal", mg.Vecchia(12))],
    ids=str,
)
def test_conditional_draws_have_the_kriging_mean_and_covariance(target, approximation):
    table = field(60)
    new = pd.concat([field(6, seed=1).eval("x = x / 4").eval("y = y / 4"), table[:1]])
    fit = mg.Model("z ~ a", table, kernel=KERNEL, nugget=0.1, approximation=approximation).fit()
    covariance, cross = (
        KERNEL.covariance(distances(table)) + 0.1 * np.eye(60),
        KERNEL.covariance(distances(table, new)),
    )
    prior = KERNEL.covariance(distances(new)) + 0.1 * np.eye(7) * (target == "observation")
    expected = universal_kriging(
        covariance, cross, prior, design(table), design(new) * (target != "field"), table["z"]
    )
    assert_moments(fit.simulate(new, draws=6000, seed=1, target=target), *expected)


def test_posterior_draws_match_the_posterior_predictive(posterior, grid):
    draws, prediction = (
        posterior.simulate(grid[::400], draws=4000, seed=1),
        posterior.predict(grid[::400]),
    )
    standard = (draws.values - prediction.mean) / prediction.std
    np.testing.assert_allclose(standard.mean(axis=0), 0, atol=0.07)
    np.testing.assert_allclose(standard.std(axis=0), 1, atol=0.06)
    np.testing.assert_array_equal(
        *(posterior.simulate(grid[:3], draws=2, seed=5) for _ in range(2))
    )


def test_functionals_agree_with_block_kriging_and_exceedance():
    fit, cells = (
        mg.Model("z ~ 1", field(60), kernel=KERNEL, nugget=0.1).fit(),
        mg.grid((0, 0, 1, 0.5), 0.1),
    )
    draws, west = fit.simulate(cells, draws=4000, seed=1, target="signal"), cells["x"] < 0.5
    block = fit.predict({"x": [0.25], "y": [0.25]}, block=0.5, block_points=5)
    assert (
        stats.kstest(draws.average(west), stats.norm(block.mean[0], block.std[0]).cdf).pvalue > 0.01
    )
    expected_area = 0.01 * fit.predict(cells, target="signal").exceedance(2).sum()
    assert draws.area_above(2).mean() == pytest.approx(expected_area, rel=0.02)
    np.testing.assert_array_equal(draws.maximum(west), draws[:, west].max(axis=1))
    np.testing.assert_array_equal(draws.apply(np.ptp), np.ptp(draws.values, axis=1))
    with pytest.raises(ModelError, match="True or False"):
        draws.average([1, 2])


@pytest.mark.parametrize("above", [True, False])
def test_an_excursion_set_has_its_joint_probability_on_fresh_draws(reml, grid, above):
    first, fresh = (
        reml.simulate(grid[::10], draws=3000, seed=seed, target="signal") for seed in (1, 2)
    )
    chosen, passes = first.excursion_set(5.7, 0.9, above=above), (fresh.values > 5.7) == above
    assert passes[:, chosen].all(axis=1).mean() == pytest.approx(0.9, abs=0.03)
    assert 10 < chosen.sum() < (passes.mean(axis=0) > 0.9).sum()
