"""Totals over cells, against the closed forms of normal and lognormal sums."""

import numpy as np
import pytest

import mbgeo as mg
from mbgeo.errors import DataError, ModelError
from tests.support import design, distances, field, universal_kriging

KNOWN = {"kernel": mg.Exponential(variance=1, range=0.2), "nugget": 0.1}


@pytest.fixture(scope="module")
def cells():
    return field(60, seed=1).assign(half=np.resize(["p", "q"], 60), size=np.linspace(1, 3, 60))


@pytest.mark.parametrize("transform", [None, "log"])
def test_totals_have_the_moments_of_the_joint_distribution(transform, cells):
    table = field(40)
    covariances = [np.exp(-distances(*pair) / 0.2) for pair in ([table], [table, cells], [cells])]
    covariances[0] += 0.1 * np.eye(40)
    means, errors = universal_kriging(*covariances, design(table), design(cells), table["z"])
    if transform:
        means = np.exp(means + errors.diagonal() / 2)
        errors, table = (
            np.outer(means, means) * np.expm1(errors),
            table.assign(z=np.exp(table["z"])),
        )
    fit = mg.Model("z ~ a", table, transform=transform, **KNOWN).fit()
    found = fit.total(cells, area="size", by="half", draws=20_000)
    for half in "pq":
        weights = (cells["size"] * (cells["half"] == half)).to_numpy()
        assert found["mean"][half] == pytest.approx(weights @ means, rel=0.01)
        assert found["std"][half] == pytest.approx(np.sqrt(weights @ errors @ weights), rel=0.05)


def test_a_grid_gives_its_own_areas():
    fit, grid = mg.Model("z ~ 1", field(40), **KNOWN).fit(), mg.grid((0, 0, 1, 0.5), 0.1)
    assert fit.total(grid)["mean"].item() == pytest.approx(
        fit.predict(grid).mean.mean() / 2, rel=0.02
    )


def test_gaps_and_bad_areas_are_named(cells):
    fit = mg.Model("z ~ a", field(40), **KNOWN).fit()
    gappy = cells.assign(a=cells["a"].where(cells.index != 4))
    with pytest.warns(mg.MbgeoWarning, match="leave out rows 4"):
        found = fit.total(gappy, area=1)
    np.testing.assert_allclose(found, fit.total(cells.drop(4), area=1))
    with pytest.raises(DataError, match="area is missing or negative"):
        fit.total(cells, area=-cells["size"])
    with pytest.raises(ModelError, match="give area="):
        fit.total(cells)
