"""Varying coefficients, nonstationary fields, and anisotropy that tilts or lies on the globe."""

import gstools as gs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mbgeo as mg
from mbgeo import convert
from mbgeo.data.crs import EARTH_RADIUS_KM
from mbgeo.errors import DataError, ModelError
from tests.support import design, distances, field, loglik, universal_kriging

DEGREE = np.radians(EARTH_RADIUS_KM)


def along(column, level, slope, **options):
    return mg.Varying(f"~ {column}", level, coefficients={column: slope}, **options)


def test_a_varying_variance_has_gpgps_likelihood(stations, peers):
    # GpGp's nugget follows the variance, and its coefficient is of the standard deviation.
    kernel = mg.Exponential(variance=along("h", 1.2, 0.1), range=4)
    fit = mg.Model("z ~ 1", stations, kernel=kernel, nugget=0.12, mean=0).fit("ml")
    assert fit.loglik == pytest.approx(peers["gpgp"]["varying"], abs=1e-6)


def test_everything_varying_at_once_has_the_likelihood_of_its_formula():
    table = field(60)
    a, x = ((table[name] - table[name].mean()).to_numpy() for name in "ax")
    squares, sizes = (0.2 * np.exp(1.5 * x)) ** 2, np.sqrt(1.2 * np.exp(0.3 * a))
    mean_square = np.add.outer(squares, squares) / 2
    covariance = np.sqrt(np.outer(squares, squares)) / mean_square * np.outer(sizes, sizes)
    covariance *= np.exp(-distances(table) / np.sqrt(mean_square))
    covariance += np.diag(0.1 * np.exp(-0.5 * a))
    kernel = mg.Exponential(variance=along("a", 1.2, 0.3), range=along("x", 0.2, 1.5))
    fit = mg.Model("z ~ a", table, kernel=kernel, nugget=along("a", 0.1, -0.5)).fit("ml")
    expected = loglik(covariance, design(table), table["z"].to_numpy())
    assert fit.loglik == pytest.approx(expected, abs=1e-6)
    found = fit.predict_parameter("range", table[["x", "y"]])
    np.testing.assert_allclose(found.median, np.sqrt(squares))


def test_a_coefficients_map_is_universal_kriging_of_its_field_and_its_mean():
    table, new = field(80), field(10, seed=1)
    slope = mg.Exponential(variance=0.3, range=0.5, by="a")
    kernel = mg.Exponential(variance=1, range=0.2) + slope
    a = table["a"].to_numpy()
    covariance = np.exp(-distances(table) / 0.2) + 0.1 * np.eye(80)
    covariance += 0.3 * np.exp(-distances(table) / 0.5) * np.outer(a, a)
    cross = 0.3 * np.exp(-distances(table, new) / 0.5) * a[:, None]
    means, errors = universal_kriging(
        covariance, cross, 0.3, design(table), np.tile([0, 1], (10, 1)), table["z"]
    )
    fit = mg.Model("z ~ a", table, kernel=kernel, nugget=0.1).fit()
    found = fit.predict(new[["x", "y"]], target="coefficient", term="a")
    np.testing.assert_allclose(found.mean, means, atol=1e-7)
    np.testing.assert_allclose(found.variance, errors.diagonal(), atol=1e-7)


@pytest.mark.slow_except("variance")
@pytest.mark.parametrize("varied", ["variance", "range"])
def test_a_varying_parameter_is_recovered_and_tested(varied):
    truth = {"variance": 1, "range": 0.1}
    table = field(600, mg.Exponential(**truth | {varied: along("x", truth[varied], 2)}), 0.02)
    fit = mg.Model("z ~ a", table, kernel=mg.Exponential(**{varied: mg.Varying("~ x")})).fit()
    lower, upper = fit.confint(level=0.99).loc[f"{varied}.x", ["lower", "upper"]]
    assert 0.5 < lower < 2 < upper
    test = mg.likelihood_ratio_test(mg.Model("z ~ a", table).fit(), fit)
    assert test.degrees_of_freedom == 1
    assert test.p_value < 0.001


def test_relative_weights_are_known_noise_up_to_a_factor():
    table = field(80).assign(weight=np.resize([1, 2, 5], 80))
    fit = mg.Model("z ~ a", table, nugget=mg.Varying("~ offset(-log(weight))")).fit()
    noise = fit.params["nugget"] / table["weight"]
    kernel = mg.Exponential(**fit.params[["variance", "range"]])
    same = mg.Model(
        "z ~ a", table.assign(noise=noise), kernel=kernel, nugget=0, noise="noise"
    ).fit()
    assert fit.loglik == pytest.approx(same.loglik, abs=1e-6)


def test_what_cannot_vary_is_named():
    table = field(40).assign(one=1.0, lab="p")
    with pytest.raises(DataError, match="constant"):
        mg.Model("z ~ 1", table, nugget=mg.Varying("~ one"))
    with pytest.raises(DataError, match="within="):
        mg.Model("z ~ 1", table, kernel=mg.Exponential(by="lab"))
    with pytest.raises(ModelError, match="has no column 'b'"):
        mg.Model("z ~ 1", table, nugget=mg.Varying("~ a", coefficients={"b": 1}))


def test_a_tilted_anisotropy_kriges_as_gstat(stations, new, peers):
    covariance = convert.from_gstat(1, "Exp", 6, anis=(40, 25, 15, 0.5, 0.2))
    found = mg.Model("z ~ 1", stations, coords=["x", "y", "h"], **covariance).fit().predict(new)
    np.testing.assert_allclose(found.mean, peers["tilted"]["var1.pred"], atol=1e-6)
    np.testing.assert_allclose(found.variance, peers["tilted"]["var1.var"], atol=1e-6)


@given(angles=st.tuples(*[st.floats(0.1, 3)] * 3), ratios=st.tuples(*[st.floats(0.2, 3)] * 2))
def test_any_ellipsoid_of_gstools_converts(angles, ratios):
    model = gs.Exponential(dim=3, len_scale=2, anis=ratios, angles=angles)
    lags = np.random.default_rng(0).normal(size=(3, 6))
    kernel = convert.from_gstools(model)["kernel"]
    scaled = np.linalg.norm(kernel.stretched(tuple(lags)), axis=1) / kernel.range
    np.testing.assert_allclose(np.exp(-scaled), model.cov_spatial(lags), atol=1e-7)


def test_a_small_patch_of_the_globe_is_flat(stations, new):
    def placed(table):
        return table.assign(x=20 + table["x"] / DEGREE / 0.5, y=60 + table["y"] / DEGREE)

    kernel = mg.Exponential(variance=1, range=4, anisotropy=mg.Anisotropy(angle=30, ratio=0.4))
    flat = mg.Model("z ~ 1", stations, kernel=kernel, nugget=0.1).fit()
    globe = mg.Model("z ~ 1", placed(stations), kernel=kernel, nugget=0.1, crs=4326).fit()
    np.testing.assert_allclose(globe.predict(placed(new)).mean, flat.predict(new).mean, atol=0.005)
    found = globe.predict(placed(new), block=(4 / DEGREE, 2 / DEGREE))
    np.testing.assert_allclose(found.std, flat.predict(new, block=2).std, rtol=0.01)


@given(angle=st.floats(0, 180), ratio=st.floats(0.05, 1), length=st.floats(100, 50_000))
def test_anisotropy_is_valid_over_the_whole_globe(angle, ratio, length):
    rng = np.random.default_rng(0)
    sites = pd.DataFrame(
        {"x": rng.uniform(-180, 180, 40), "y": [90, -90, *rng.uniform(-90, 90, 38)]}
    )
    metric = mg.Anisotropy(angle=angle, ratio=ratio)
    kernel = mg.Exponential(variance=1, range=length, anisotropy=metric)
    covariance = mg.field_distribution(kernel, sites, crs=4326).covariance_matrix
    assert np.linalg.eigvalsh(covariance).min() > 0
