"""Converted parameters give each package's own answers.

Answers here come from the kernel and a bordered system in NumPy, which compile next to nothing.
"""

import itertools

import gstools as gs
import jax
import numpy as np
import pandas as pd
import pytest
from pykrige import OrdinaryKriging, OrdinaryKriging3D
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as sk

import mbgeo as mg
from mbgeo import convert
from mbgeo.errors import ModelError
from mbgeo.kernels.locations import Locations
from tests.support import reference, universal_kriging

R = reference("conversions.json")
SITES, NEW = pd.DataFrame(R["sites"]), pd.DataFrame(R["new"])  # the last new row is at a site
POINTS = pd.concat([SITES, NEW])[["x", "y", "h"]].to_numpy()


@jax.jit
def between(kernel, axes):
    sites = Locations(tuple(axes))
    return kernel.between(sites.as_rows(), sites.as_columns())


def matrix(kernel, dimension=2, points=POINTS):
    return np.array(between(kernel.in_dimension(dimension), points.T[:dimension]))


def kriged(covariance, dimension=2):
    """The mean and the variance of the signal."""
    whole, ones = matrix(covariance["kernel"], dimension), np.ones((15, 1))
    noisy = whole[:12, :12] + covariance["nugget"] * np.eye(12)
    mean, joint = universal_kriging(
        noisy, whole[:12, 12:], whole[12:, 12:], ones[:12], ones[12:], SITES["z"].to_numpy()
    )
    return mean, np.diag(joint)


@pytest.mark.parametrize("case", R["gstat"], ids=lambda case: case["given"]["model"])
def test_gstat(case):
    dimension = 3 if len(case["given"].get("anis", ())) == 5 else 2
    found = kriged(convert.from_gstat(**case["given"]), dimension)
    # gstat holds an anisotropy in single precision.
    np.testing.assert_allclose(found, [case["mean"], case["variance"]], atol=1e-6)


def test_a_nested_table_of_gstat_goes_into_a_model():
    case = R["nested"]
    found = mg.Model("z ~ 1", SITES, **convert.from_gstat(pd.DataFrame(case["given"])))
    found = found.fit().predict(NEW)
    np.testing.assert_allclose(
        [found.mean, found.variance], [case["mean"], case["variance"]], atol=1e-6
    )


@pytest.mark.parametrize("case", R["geor"], ids=lambda case: case["given"]["cov_model"])
def test_geor(case):
    mean, variance = kriged(convert.from_geor(**case["given"]))
    np.testing.assert_allclose([mean[:2], variance[:2]], [case["mean"], case["variance"]])


AT_SITES = reference("geor_at_sites.json")  # the first two new rows are at sites


def as_geor(target, **options):
    given = convert.from_geor("exponential", (2, 0.4), 0.5, aniso_pars=(0.5, 2.5), **options)
    found = mg.Model("z ~ 1", AT_SITES["sites"], **given).fit()
    return found.predict(AT_SITES["new"], target=target)


@pytest.mark.parametrize(
    ("case", "target", "options"),
    [
        ("conv", "observation", {}),
        ("conv_micro", "observation", {"micro_scale": 0.2}),
        ("conv_signal", "signal", {"signal": True}),
        ("conv_signal_micro", "signal", {"signal": True, "micro_scale": 0.2}),
    ],
)
def test_krige_conv_at_data_sites_and_elsewhere(case, target, options):
    found, expected = as_geor(target, **options), AT_SITES[case]
    np.testing.assert_allclose(
        [found.mean, found.variance], [expected["mean"], expected["variance"]], atol=1e-10
    )


def test_krige_bayes_predicts_the_signal():
    found, expected = as_geor("signal", signal=True), AT_SITES["bayes"]
    np.testing.assert_allclose(found.mean, expected["mean"])
    # At the sites geoR overwrites this variance with 0, although the signal is uncertain there.
    np.testing.assert_allclose(found.variance[2:], expected["variance"][2:])


TILTED = {"dim": 2, "var": 2, "len_scale": 0.5, "nugget": 0.1, "anis": 0.4, "angles": 0.3}


@pytest.mark.parametrize(
    "model",
    [
        *(f(**TILTED) for f in (gs.Exponential, gs.Gaussian, gs.Spherical, gs.Circular, gs.Cubic)),
        gs.Matern(nu=1.5, **TILTED),
        gs.Matern(nu=25, **TILTED),
        gs.Stable(alpha=1.3, **TILTED),
        gs.Rational(alpha=2, **TILTED),
        gs.Exponential(rescale=3, **TILTED | {"anis": 2.5}),
        gs.Exponential(dim=1, len_scale=0.3),
        gs.Exponential(dim=3, len_scale=[0.3, 0.9, 0.1], angles=[2, 0, 0]),
        gs.Exponential(**TILTED) + gs.Gaussian(**TILTED | {"len_scale": 2}),
    ],
    ids=lambda model: model.name,
)
def test_gstools(model):
    found, lags = convert.from_gstools(model), (POINTS[:, None] - POINTS).reshape(-1, 3).T
    np.testing.assert_allclose(
        matrix(found["kernel"], model.dim).ravel(), model.cov_spatial(lags[: model.dim]), atol=1e-12
    )
    assert found["nugget"] == model.nugget


def converted_unless_tilted(convert_it, peer, along):
    """Whether it converts. A refusal is right only if mirroring in height changes ``along``."""
    lags = (POINTS[:, None] - POINTS).reshape(-1, 3)
    try:
        found = convert_it(peer)
    except ModelError:
        assert not np.allclose(along(lags), along(lags * [1, 1, -1]))
        return False
    np.testing.assert_allclose(matrix(found["kernel"], 3).ravel(), along(lags), atol=1e-12)
    return True


TURNS = list(itertools.product([0, 25, 90, 180, -90], repeat=3))


@pytest.mark.parametrize("anis", [(0.4, 0.2), (3, 5), (1, 0.3), (0.5, 0.5), (1, 1)])
def test_gstools_under_every_combination_of_angles(anis):
    converted = 0
    for angles in TURNS:
        model = gs.Exponential(dim=3, len_scale=0.5, anis=anis, angles=np.radians(angles))
        converted += converted_unless_tilted(
            convert.from_gstools, model, lambda lags, model=model: model.cov_spatial(lags.T)
        )
    assert converted >= 5 * 2 * 2


@pytest.mark.parametrize("angles", [(180, 0, 20), (0, 180, 20), (0, 90, 0), (90, 0, 90)])
def test_pykrige_turned_over(angles):
    options = {f"anisotropy_angle_{axis}": angle for axis, angle in zip("xyz", angles, strict=True)}
    options |= {"anisotropy_scaling_y": 0.5, "anisotropy_scaling_z": 4}
    peer = OrdinaryKriging3D(*SITES.to_numpy().T, "exponential", BOUNDED, **options)
    np.testing.assert_allclose(
        kriged(convert.from_pykrige(peer), 3), peer.execute("points", *NEW.to_numpy().T), atol=1e-10
    )


def test_gstools_on_the_globe():
    model = gs.Exponential(latlon=True, len_scale=9, geo_scale=gs.DEGREE_SCALE)
    sites, new = (table.eval("x = 40 * x").eval("y = 40 * y") for table in (SITES, NEW))
    peer = gs.krige.Ordinary(model, (sites["y"], sites["x"]), sites["z"])((new["y"], new["x"]))
    fit = mg.Model("z ~ 1", sites, crs="EPSG:4326", **convert.from_gstools(model)).fit()
    np.testing.assert_allclose(fit.predict(new).mean, peer[0])


BOUNDED = {"sill": 2, "range": 0.7, "nugget": 0.1}


@pytest.mark.parametrize(
    ("name", "parameters", "scaling", "exact"),
    [
        ("exponential", BOUNDED, 2.5, True),
        ("exponential", BOUNDED, 0.4, False),
        ("gaussian", BOUNDED, 2.5, True),
        ("spherical", [2, 0.7, 0.1], 2.5, True),
        ("linear", {"slope": 2, "nugget": 0.1}, 0.4, True),
        ("power", {"scale": 2, "exponent": 1.5, "nugget": 0.1}, 0.4, True),
    ],
)
def test_pykrige(name, parameters, scaling, exact):
    options = {"anisotropy_scaling": scaling, "anisotropy_angle": 20, "exact_values": exact}
    peer = OrdinaryKriging(SITES["x"], SITES["y"], SITES["z"], name, parameters, **options)
    found = convert.from_pykrige(peer)
    mean, variance = kriged(found)
    np.testing.assert_allclose(
        [mean, variance + found["nugget"]], peer.execute("points", NEW["x"], NEW["y"]), atol=1e-10
    )


def test_pykrige_in_three_dimensions():
    options = {"anisotropy_scaling_y": 0.5, "anisotropy_scaling_z": 4, "anisotropy_angle_z": 20}
    peer = OrdinaryKriging3D(*SITES.to_numpy().T, "exponential", BOUNDED, **options)
    np.testing.assert_allclose(
        kriged(convert.from_pykrige(peer), 3), peer.execute("points", *NEW.to_numpy().T), atol=1e-10
    )


@pytest.mark.parametrize(
    ("kernel", "dimension"),
    [
        (sk.RBF([0.2, 0.5]), 2),
        (2 * sk.Matern([0.5, 0.2], nu=1.5) + sk.WhiteKernel(0.1), 2),
        (sk.Matern([0.2, 0.5, 0.9], nu=np.inf), 3),
        (3 * (sk.RationalQuadratic(0.4, 2) * sk.RBF(0.7) + sk.RBF(0.1) + sk.WhiteKernel(0.1)), 2),
    ],
    ids=str,
)
def test_scikit_learn(kernel, dimension):
    found = convert.from_sklearn(kernel)
    np.testing.assert_allclose(
        matrix(found["kernel"], dimension) + found["nugget"] * np.eye(15),
        kernel(POINTS[:, :dimension]),
    )


def test_a_fitted_gaussian_process_regressor():
    kernel = 2 * sk.Matern(0.4, nu=0.5)
    peer = GaussianProcessRegressor(kernel, alpha=0.1, normalize_y=True, optimizer=None)
    peer.fit(SITES[["x", "y"]], SITES["z"])
    model = mg.Model("z ~ 1", SITES, mean=SITES["z"].mean(), **convert.from_sklearn(peer))
    found = model.fit().predict(NEW, target="signal")
    np.testing.assert_allclose([found.mean, found.std], peer.predict(NEW[["x", "y"]], True))


def pykrige(name, **options):
    return OrdinaryKriging(SITES["x"], SITES["y"], SITES["z"], name, BOUNDED, **options)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (convert.from_gstat, (1, "Pen", 1), "not 'Pen'"),
        (convert.from_gstat, (1, "Lin", 1), "only on a line"),
        (convert.from_gstat, ({"psill": [1]},), "lacks the columns"),
        (convert.from_geor, ("gneiting", (1, 1)), "not 'gneiting'"),
        (convert.from_geor, ("power", (1, 1)), "rescales"),
        (convert.from_geor, ("matern", (1, -1)), "range must be"),
        (convert.from_geor, ("matern", (1, 1), -1), "micro_scale <= nugget"),
        (convert.from_gstools, (gs.Gaussian(temporal=True),), "time"),
        (convert.from_gstools, ("Gaussian",), "Expected a GSTools"),
        (convert.from_pykrige, (pykrige("hole-effect"),), "not 'hole-effect'"),
        (convert.from_pykrige, (pykrige("gaussian", coordinates_type="geographic"),), "chords"),
        (convert.from_sklearn, (sk.DotProduct(),), "not 'DotProduct'"),
        (convert.from_sklearn, (sk.RBF() + 1,), "intercept"),
        (convert.from_sklearn, (sk.WhiteKernel(),), "only noise"),
        (convert.from_sklearn, (GaussianProcessRegressor(),), "Fit the"),
    ],
)
def test_what_has_no_equal_is_refused(function, arguments, cause):
    with pytest.raises(ModelError, match=cause):
        function(*arguments)
