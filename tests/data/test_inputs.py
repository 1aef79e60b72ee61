"""Awkward tables, through every entry point."""

import io
import os
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import mbgeo as mg
from mbgeo.errors import DataError, ModelError, NumericalError, TooLargeError
from tests.support import SPHERICAL, distances, field

FORMULA = "log(zinc) ~ sqrt(dist)"
READERS = {
    "model": lambda formula, table, **options: mg.Model(formula, table, **options).fit().params,
    "variogram": lambda formula, table, **options: mg.variogram(
        formula, table, **options
    ).to_frame(),
    "explore": lambda formula, table, **options: mg.explore(formula, table, **options).statistics,
    "idw": lambda formula, table, **options: (
        mg.idw(formula.split("~")[0] + "~ 1", table, **options).cross_validate(5).scores
    ),
}
through_readers = pytest.mark.parametrize("read", READERS.values(), ids=READERS)


def known(formula, table, **options):
    return mg.Model(formula, table, **SPHERICAL | options).fit()


def test_repeated_sites_are_replicates_or_an_error(meuse, grid):
    twice = pd.concat(
        [meuse.assign(z=np.log(meuse["zinc"]) + shift) for shift in (-0.1, 0.1)], ignore_index=True
    )
    averaged = known("log(zinc) ~ 1", meuse, nugget=0.025).predict(grid, target="signal")
    np.testing.assert_allclose(
        known("z ~ 1", twice).predict(grid, target="signal").to_frame(), averaged.to_frame()
    )
    assert mg.Model("z ~ 1", twice, kernel=mg.Exponential() + mg.Microscale()).fit().params[
        "nugget"
    ] == pytest.approx(0.02, rel=0.05)
    with pytest.raises(DataError, match="repeat in rows 0, 155"):
        mg.Model("z ~ 1", twice[:156], nugget=0)


def test_copied_rows_do_not_force_the_nugget_to_zero(meuse, reml):
    copied = pd.concat([meuse, meuse[:2]], ignore_index=True)
    with pytest.warns(mg.MbgeoWarning, match="2 exact copies of earlier rows: rows 155, 156"):
        np.testing.assert_allclose(mg.Model(FORMULA, copied).fit().params, reml.params)
    copied.loc[156, "zinc"] = 900  # now they are replicates, one of which happens to agree
    assert "157 rows" in repr(mg.Model(FORMULA, copied))


@given(st.integers(-6, 6), st.integers(-6, 6), st.sampled_from(["reml", "variogram"]))
def test_any_unit_and_origin_give_the_same_fit(length, size, method):
    meuse, length, size = mg.datasets.meuse(), 10.0**length, 10.0**size
    moved = meuse.assign(
        x=(meuse["x"] + 5e6) * length, y=meuse["y"] * length, z=size * np.log(meuse["zinc"])
    )
    fit, scaled = (
        mg.Model(FORMULA, meuse).fit(method),
        mg.Model("z ~ sqrt(dist)", moved).fit(method),
    )
    np.testing.assert_allclose(scaled.params, fit.params * [size**2, length, size**2], rtol=1e-5)
    np.testing.assert_allclose(
        scaled.predict(moved).mean, size * fit.predict(meuse).mean, rtol=1e-6
    )


@through_readers
@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.astype({"x": "float32", "y": "int32", "zinc": "uint16"}),
        lambda t: t.convert_dtypes(),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.astype({"zinc": object}),
        lambda t: t.sample(frac=1, random_state=0),
        lambda t: t.set_axis([7] * len(t)),
        lambda t: t.set_index(["soil", "landuse"]),
        lambda t: t.to_dict("list"),
    ],
    ids=[
        "narrow",
        "nullable",
        "arrow",
        "object",
        "shuffled",
        "repeated index",
        "multi-index",
        "dict",
    ],
)
def test_types_and_order_do_not_matter_and_nothing_is_changed(meuse, read, change):
    table = change(meuse)
    np.testing.assert_allclose(read(FORMULA, table), read(FORMULA, meuse), rtol=1e-6)
    pd.testing.assert_frame_equal(pd.DataFrame(table), pd.DataFrame(change(mg.datasets.meuse())))


def test_a_model_is_immutable_and_keeps_its_own_copy(meuse):
    table = field(30)
    model = mg.Model("z ~ a", table)
    table.iloc[:, :] = 0.0
    assert model.fit().loglik == mg.Model("z ~ a", field(30)).fit().loglik
    with pytest.raises(AttributeError):
        model.kernel = mg.Spherical()


@through_readers
def test_incomplete_rows_are_left_out_with_one_warning(meuse, read):
    gappy = meuse.astype({"x": float, "zinc": "Int64"})
    gappy.loc[1, "x"], gappy.loc[2, "zinc"] = np.nan, pd.NA
    with pytest.warns(mg.MbgeoWarning, match="Left out 2 of 155 rows") as caught:
        found = read(FORMULA, gappy)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    np.testing.assert_allclose(found, read(FORMULA, meuse.drop(index=[1, 2])))


def test_gaps_in_new_data_give_nan_in_place(meuse, grid):
    fit, gappy = (
        known("log(zinc) ~ scale(dist) + C(soil)", meuse),
        grid[:6].astype({"x": float}).set_axis(list("fedcba")),
    )
    gappy.loc["e", "x"], gappy.loc["d", "dist"], gappy.loc["b", "soil"] = np.nan, np.nan, np.nan
    expected = np.where([1, 0, 0, 1, 0, 1], fit.predict(grid[:6]).mean, np.nan)
    pd.testing.assert_series_equal(
        fit.predict(gappy).to_frame()["mean"], pd.Series(expected, gappy.index, name="mean")
    )
    assert np.isnan(fit.simulate(gappy, seed=1)[0]).tolist() == np.isnan(expected).tolist()
    assert np.isnan(mg.idw("zinc ~ 1", meuse).predict(gappy).mean).tolist() == [0, 1, 0, 0, 0, 0]
    assert len(fit.predict(grid[:0]).mean) == 0
    assert np.isnan(fit.predict(gappy[1:3], neighbors=5).mean).all()


@through_readers
@pytest.mark.parametrize(
    ("column", "value"), [("zinc", 0), ("zinc", -3), ("zinc", np.inf), ("x", -np.inf)]
)
def test_infinity_and_impossible_logs_name_their_rows(meuse, read, column, value):
    meuse = meuse.astype({column: float})
    meuse.loc[[4, 9], column] = value
    with pytest.raises(DataError, match="rows 4, 9"):
        read(FORMULA, meuse)


def test_a_bad_value_under_a_basis_or_in_new_data_names_only_its_row(meuse, grid):
    with pytest.raises(DataError, match=r"rows 12, 15, 18, 19, 38, 52, 80\."):
        mg.Model("zinc ~ scale(log(dist))", meuse)
    with pytest.raises(DataError, match=r"square root .* rows 1\."):
        known(FORMULA, meuse).predict(grid[:2].assign(dist=[1, -1]))


@pytest.mark.parametrize("cell", ["1,5", "<0.5", "n.d."])
@pytest.mark.parametrize("column", ["zinc", "dist", "x"])
def test_numbers_read_as_text_are_shown(meuse, column, cell):
    fit, table = known("zinc ~ dist", meuse), meuse.astype({column: object})
    table.loc[3, column] = cell
    table = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    for use in (
        lambda: mg.Model("zinc ~ dist", table),
        lambda: mg.variogram("zinc ~ dist", table),
        lambda: fit.score(table),
    ):
        with pytest.raises(DataError, match=f"'{cell}' in rows 3"):
            use()


def test_a_wrong_separator_or_a_title_row_is_named(meuse):
    with pytest.raises(DataError, match="skiprows="):
        mg.Model(
            FORMULA, pd.read_csv(io.StringIO("Title" + "," * 13 + "\n" + meuse.to_csv(index=False)))
        )
    with pytest.raises(DataError, match="sep="):
        mg.Model(FORMULA, pd.read_csv(io.StringIO(meuse.to_csv(sep=";", index=False))))


@pytest.mark.parametrize(
    "name", ["dist.m", "Zinc (ppm)", "höhe", "yield", "C", "scale", "µg/l", "`a-b`"]
)
def test_odd_column_names_work(meuse, name):
    table = meuse[["x", "y", "zinc", "soil"]].assign(**{name.strip("`"): meuse["elev"]})
    fit = known(f"log(zinc) ~ {name} + log({name}) + C(soil)", table)
    np.testing.assert_allclose(
        fit.coefficients, known("log(zinc) ~ elev + log(elev) + C(soil)", meuse).coefficients
    )
    assert name.strip("`") in fit.coefficients
    assert np.isfinite(known(f"{name} ~ 1", table).loglik)


@through_readers
def test_a_missed_name_suggests_the_nearest(meuse, read):
    with pytest.raises(DataError, match="Did you mean 'zinc'"):
        read("log(Zinc) ~ 1", meuse)
    with pytest.raises(DataError, match=r"Did you mean 'X'.*coords="):
        read("V ~ 1", mg.datasets.walker())


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("zinc", "looks like"),
        ("~ dist", "both sides"),
        ("zinc ~ sqroot(dist)", "Did you mean 'sqrt'"),
        ("zinc ~ dist^2", "bare power"),
        ("zinc ~ dist + sqrt(dist)**2", "bare power"),
        ("zinc ~ offset(dist):elev", "term of its own"),
        ("zinc ~ elev - offset(dist)", "minus"),
        ("np.foo(zinc) ~ 1", "Cannot evaluate"),
        ("zinc ~ (dist", "Cannot evaluate"),
        ("zinc ~ dist | soil", r"'\|'"),
    ],
)
def test_malformed_formulas_are_explained(meuse, formula, cause):
    with pytest.raises(mg.MbgeoError, match=cause):
        mg.Model(formula, meuse)


def test_factor_levels(meuse, grid):
    fit = known("log(zinc) ~ factor(ffreq)", meuse.astype({"ffreq": int}))
    for kind in (float, str, "category"):
        np.testing.assert_array_equal(
            fit.predict(grid.astype({"ffreq": kind})).mean, fit.predict(grid).mean
        )
    with pytest.raises(DataError, match="not seen: '4'"):
        fit.predict(grid.assign(ffreq=4.0))
    with pytest.raises(DataError, match="unseen levels"):
        known("log(zinc) ~ C(dist // 0.5)", meuse).predict(grid.assign(dist=1.2))
    assert len(known("log(zinc) ~ soil", meuse[meuse["soil"] != 3]).coefficients) == 2
    assert len(known("log(zinc) ~ landuse", meuse.astype({"landuse": object})).coefficients) == 15


@pytest.mark.parametrize(
    "term",
    ["poly(dist, 2)", "scale(dist)", "bs(dist, df=4)", "offset(dist) + I(x^2)", "half(dist)"],
)
def test_new_data_use_the_training_basis_in_any_chunk(meuse, term):
    fit = known(f"log(zinc) ~ {term}", meuse, nugget=0, context={"half": lambda values: values / 2})
    np.testing.assert_allclose(fit.predict(meuse[40:43]).mean, np.log(meuse["zinc"][40:43]))
    rest = fit.cross_validate(meuse.index % 2).to_frame()
    assert np.isfinite(rest["predicted"]).all()


def test_a_term_that_depends_on_other_rows_is_refused_for_new_data(meuse, grid):
    with pytest.raises(ModelError, match="other rows"):
        known("log(zinc) ~ I(dist / dist.max())", meuse.sort_values("dist")[::-1]).predict(grid)
    with pytest.raises(ModelError, match="other rows"):
        known("zinc / zinc.max() ~ 1", meuse).score(meuse[:9])
    observed = known("scale(zinc) ~ 1", meuse).score(meuse[:9]).to_frame()["observed"]
    np.testing.assert_allclose(
        observed, (meuse["zinc"][:9] - meuse["zinc"].mean()) / meuse["zinc"].std()
    )


def test_a_quadratic_trend_in_large_coordinates_with_anisotropy(meuse, grid):
    formula = "log(zinc) ~ x + y + I(x**2) + I(y**2) + x:y"
    kernel = mg.Spherical(variance=0.5, range=900, anisotropy=mg.Anisotropy(angle=30, ratio=0.5))
    near, far = (
        known(formula, meuse.eval(f"y = y + {shift}"), kernel=kernel).predict(
            grid.eval(f"y = y + {shift}")
        )
        for shift in (-331000, 5e6)
    )
    np.testing.assert_allclose(far.mean, near.mean, atol=1e-6)
    plane = known("z ~ x + y", meuse.eval("z = 2 * x - y"), kernel=kernel).coefficients
    np.testing.assert_allclose(plane[["x", "y"]], [2, -1])


def test_a_likelihood_that_rises_for_ever(meuse, grid):
    with pytest.warns(mg.MbgeoWarning, match="for ever.*variance / range"):
        fit = mg.Model("log(zinc) ~ 1", meuse).fit()
    linear = mg.Model("log(zinc) ~ 1", meuse, kernel=mg.Linear()).fit()
    assert fit.params["variance"] / fit.params["range"] == pytest.approx(
        linear.params["slope"], rel=0.01
    )
    assert fit.confint().loc[["variance", "range"], "upper"].tolist() == [np.inf, np.inf]
    assert "to infinity" in str(fit)
    np.testing.assert_allclose(
        fit.predict(grid).to_frame(), linear.predict(grid).to_frame(), atol=2e-3
    )


@pytest.mark.parametrize("build", [mg.Model, mg.variogram])
def test_degenerate_data_name_the_cause(meuse, build):
    with pytest.raises(DataError, match="collinear: 'dist', 'twice'"):
        build("zinc ~ dist + elev + twice", meuse.eval("twice = 2 * dist"))
    with pytest.raises(DataError, match="constant"):
        build("z ~ dist", meuse.assign(z=0.1))
    with pytest.raises(DataError, match="fewer rows than parameters"):
        build("zinc ~ dist", meuse[:3]).fit()
    with pytest.raises(DataError, match="one site"):
        build("zinc ~ 1", meuse.assign(x=1, y=2))
    with pytest.raises(DataError, match="No complete row"):
        build("z ~ 1", meuse.assign(z=np.nan))


@pytest.mark.parametrize("method", ["reml", "variogram"])
def test_no_structure_warns_and_real_structure_does_not(meuse, model, method):
    noise = meuse.assign(z=np.random.default_rng(1).normal(size=155))
    with pytest.warns(mg.MbgeoWarning, match="no spatial structure"):
        assert "no spatial structure" in str(mg.Model("z ~ 1", noise).fit(method))
    with warnings.catch_warnings(action="error"):
        assert model.fit(method).notes == []


def test_no_convergence_warns(model, monkeypatch):
    monkeypatch.setattr("mbgeo.inference.optimiser._MOST_EVALUATIONS", 1)
    with pytest.warns(mg.MbgeoWarning, match="did not converge"):
        assert "did not converge" in str(model.fit())


def test_a_poor_start_reaches_the_same_optimum(meuse, reml):
    fit = mg.Model(FORMULA, meuse, kernel=mg.Exponential(range=mg.Estimate(start=10))).fit()
    assert fit.loglik == pytest.approx(reml.loglik, abs=1e-5)


def test_a_smooth_kernel_without_nugget_is_right_or_refused(meuse, grid):
    table, new = (t.eval("z = sin(3 * x) + y**2") for t in (field(120), field(20, seed=1)))
    for nugget in (0, None):
        with pytest.warns(mg.MbgeoWarning, match="jitter"):
            fit = mg.Model("z ~ 1", table, kernel=mg.Gaussian(), nugget=nugget).fit()
        np.testing.assert_allclose(fit.predict(new).mean, new["z"], atol=1e-3)
    with pytest.raises(NumericalError, match="singular"):
        known("log(zinc) ~ 1", meuse, kernel=mg.Gaussian(variance=1, range=2000), nugget=0)
    twins = pd.concat(
        [meuse, meuse[:1].assign(x=meuse["x"][0] + 1e-7, zinc=100)], ignore_index=True
    )
    with pytest.raises(NumericalError, match="rows 0, 155"):
        known(
            "log(zinc) ~ 1",
            twins,
            kernel=mg.Matern(variance=1, range=100, smoothness=1.5),
            nugget=0,
        )


def test_thin_neighbourhoods_give_nan_with_one_warning(meuse, grid):
    within, fit = (
        (distances(grid, meuse) <= 120).sum(axis=1),
        known("log(zinc) ~ I(x + y / 7.77)", meuse),
    )
    for predict, missing in [
        (lambda: fit.predict(grid, radius=120), within < 1),
        (lambda: fit.predict(grid, radius=120, trend="local"), within < 2),
        (lambda: mg.idw("zinc ~ 1", meuse, radius=120).predict(grid), within < 1),
    ]:
        with pytest.warns(mg.MbgeoWarning, match=f"{missing.sum():,} of 3,103") as caught:
            np.testing.assert_array_equal(np.isnan(predict().mean), missing)
        assert len(caught) == 1


@through_readers
def test_longitude_and_latitude_need_a_stated_crs_and_cross_the_date_line(read):
    table = field(60).eval("lon = 20 * x - 10").eval("lat = 20 * y + 69")
    with pytest.raises(ModelError, match="crs='planar'"):
        read("z ~ a", table, coords=["lon", "lat"])
    across = table.eval("lon = (lon + 360) % 360 - 180")
    np.testing.assert_allclose(
        *(read("z ~ a", t, coords=["lon", "lat"], crs="EPSG:4326") for t in (table, across)),
        rtol=1e-6,
    )


def test_distances_on_the_globe_are_chords_in_kilometres():
    options = {"coords": ["lon", "lat"], "crs": "EPSG:4326", "nugget": 0, "mean": 0}
    fit = known(
        "z ~ 1",
        {"lon": [179.5], "lat": [0], "z": [1]},
        kernel=mg.Exponential(variance=1, range=100),
        **options,
    )
    chord = 2 * 6371.0088 * np.sin(np.radians(0.5))
    assert fit.predict({"lon": [-179.5], "lat": [0]}).mean[0] == pytest.approx(np.exp(-chord / 100))
    assert "km" in str(fit)
    with pytest.raises(ModelError, match="Project"):
        mg.Model("z ~ 1", field(9), crs="EPSG:4326", kernel=mg.Exponential(anisotropy=mg.Zonal()))


def test_a_grid_with_descending_y_equals_its_points(meuse):
    kernel = mg.Spherical(variance=0.5, range=900, anisotropy=mg.Anisotropy(angle=30, ratio=0.3))
    fit = known("log(zinc) ~ 1", meuse, kernel=kernel)
    raster = xr.DataArray(np.zeros((3, 2)), {"y": [333e3, 332e3, 331e3], "x": [180e3, 181e3]})
    found = fit.predict(raster).to_xarray()
    assert found["y"].values.tolist() == [333e3, 332e3, 331e3]
    xr.testing.assert_allclose(
        found.sortby("y"),
        fit.predict(mg.grid((179.5e3, 330.5e3, 181.5e3, 333.5e3), 1e3)).to_xarray(),
    )


@pytest.mark.slow
def test_a_million_cells_take_memory_near_the_output():
    fit, cells = mg.Model("z ~ 1", field(100)).fit(), mg.grid((0, 0, 1, 1), 1e-3)
    tracemalloc.start()
    variance = fit.predict(cells).variance
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * variance.nbytes  # a covariance with the sites would take 100


def test_jobs_past_a_limit_are_refused_with_the_alternative(reml, grid):
    large = pd.DataFrame(np.random.default_rng(0).random((20_000, 3)), columns=["x", "y", "z"])
    with pytest.raises(TooLargeError, match="Vecchia"):
        mg.Model("z ~ 1", large, approximation="exact")
    with pytest.raises(TooLargeError, match="binned variogram"):
        mg.variogram("z ~ 1", large, cutoff=0.2).cloud()
    with pytest.raises(TooLargeError, match="fewer draws"):
        reml.simulate(grid, draws=10**6)
    with pytest.raises(TooLargeError, match="neighbors"):
        known("z ~ 1", large, mean=0).predict(large, radius=1)
    with pytest.raises(TooLargeError, match="spacing"):
        mg.grid(grid, 1e-3)


def test_import_is_light_and_refuses_32_bit_floats():
    script = (
        "import sys, mbgeo as mg\n"
        "assert not {'arviz', 'numpyro', 'matplotlib', 'xarray', 'dask'} & set(sys.modules)\n"
        "mg.Model('zinc ~ 1', mg.datasets.meuse())"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"JAX_ENABLE_X64": "0"},
        capture_output=True,
        text=True,
    )
    assert "needs 64-bit floats" in done.stderr


@pytest.mark.parametrize("slip", ["Tön", " tön", "tön.", "to\u0308n"])
def test_a_level_spelt_in_two_ways_is_refused_unless_it_is_declared(meuse, slip):
    table = meuse.assign(kind=[slip, *np.resize(["tön", "sand"], 154)])
    with pytest.raises(DataError, match="spelt in two ways"):
        mg.Model("zinc ~ kind", table)
    declared = mg.Model("zinc ~ kind", table.astype({"kind": "category"}), **SPHERICAL)
    assert len(declared.fit().coefficients) == 3
