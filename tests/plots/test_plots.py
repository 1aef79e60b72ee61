import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import squareform

import mbgeo as mg
from tests.support import distances, field

HOSTILE = r"<script>$\oops$"


@pytest.fixture(scope="module")
def results():
    """One result of each kind, all with a name that would be markup."""
    table = (
        field(60)
        .rename(columns={"z": HOSTILE})
        .assign(**{"$b$": lambda t: np.where(t["x"] > 0.5, HOSTILE, "_b")})
    )
    formula, cells = (
        f"`{HOSTILE}` ~ a + `$b$`",
        mg.grid((0, 0, 1, 1), 0.1).assign(a=0, **{"$b$": "_b"}),
    )
    fit, variogram, overview = (
        mg.Model(formula, table).fit(),
        mg.variogram(formula, table),
        mg.explore(formula, table),
    )
    truth = mg.Exponential(variance=1, range=0.2)
    return {
        "fit": fit,
        "posterior": mg.Model(formula, table).sample(seed=1),
        "prediction": fit.predict(cells),
        "simulation": fit.simulate(cells, draws=2, seed=1),
        "validation": fit.cross_validate(),
        "profile": fit.profile("range", points=5),
        "surface": fit.profile(["range", "nugget"], points=4),
        "variogram": mg.variogram(formula, table, directions=[0, 90]),
        "cloud": variogram.cloud(),
        "map": variogram.map(),
        "envelope": variogram.envelope(replicates=19, seed=1),
        "overview": overview,
        "lagged": overview.lagged(),
        "comparison": mg.compare({HOSTILE: fit, "_b": variogram.fit()}, intervals=False),
        "study": mg.study(truth, table, {HOSTILE: "ml"}, nugget=0.1, replicates=3, seed=1),
    }


def test_every_result_plots_with_labels_on_new_or_given_axes_and_keeps_text_as_text(results):
    for name, result in results.items():
        axes = np.ravel(result.plot())
        assert all(ax.get_ylabel() for ax in axes), name
        axes[0].figure.savefig(io.BytesIO(), dpi=30)  # would raise on the formula
        given = plt.subplots(1, len(axes), squeeze=False)[1][0]
        assert list(np.ravel(result.plot(ax=given if len(given) > 1 else given[0]))) == list(
            given
        ), name
        html = getattr(result, "_repr_html_", str)()
        assert "<script>" not in html, name
        assert "$\\oops$" not in html, name
        plt.close("all")


def test_a_map_shows_each_value_at_its_place(reml, grid):
    prediction = reml.predict(grid)
    ax = prediction.plot(threshold=6)
    left, _, bottom, _ = ax.images[0].get_extent()
    shown = ax.images[0].get_array()[
        ((grid["y"] - bottom) // 40).astype(int), ((grid["x"] - left) // 40).astype(int)
    ]
    np.testing.assert_array_equal(shown, prediction.exceedance(6))
    assert (ax.get_aspect(), ax.images[0].origin) == (1, "lower")


def test_a_variogram_plot_shows_the_fitted_curve(reml):
    distance, curve = reml.plot().lines[0].get_data()
    variance, length, nugget = reml.params
    np.testing.assert_allclose(curve, nugget + variance * (1 - np.exp(-distance / length)))


@pytest.mark.parametrize("dimension", [1, 3])
def test_maps_in_other_dimensions(dimension):
    table = field(30, dimension=dimension)
    ax = mg.Model("z ~ 1", table, coords=list("xyh"[:dimension])).fit().predict(table).plot("mean")
    assert len(ax.lines[0].get_xdata() if dimension == 1 else ax.collections[0].get_offsets()) == 30


def test_the_gallery_and_the_priors(posterior):
    assert {"Matern", "Wave", "Microscale"} < {ax.get_title() for ax in mg.gallery()}
    assert [ax.get_xlabel() for ax in posterior.plot_priors()] == ["variance", "range", "nugget"]


def test_overview_statistics_and_lagged_correlations(meuse):
    overview, zinc = mg.explore("zinc ~ dist", meuse), meuse["zinc"].to_numpy()
    assert overview.statistics["skewness"] == pytest.approx(stats.skew(zinc, bias=False))
    assert overview.statistics["cv"] == pytest.approx(stats.variation(zinc, ddof=1))
    apart = distances(meuse)
    first, second = np.nonzero((apart > 100) & (apart <= 200))
    row = overview.lagged([0, 100, 200]).to_frame().iloc[1]
    assert row["pairs"] == np.count_nonzero(squareform((apart > 100) & (apart <= 200)))
    assert row["correlation"] == pytest.approx(stats.pearsonr(zinc[first], zinc[second]).statistic)
