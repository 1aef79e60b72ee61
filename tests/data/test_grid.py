import numpy as np
import pytest
import shapely
from scipy.spatial import Delaunay

import mbgeo as mg
from mbgeo.errors import ModelError
from tests.support import points


def test_cells_cover_the_bounds():
    assert mg.grid((0, 10, 3, 12), (2, 1)).to_numpy().tolist() == [
        [1, 10.5],
        [3, 10.5],
        [1, 11.5],
        [3, 11.5],
    ]
    assert mg.grid((0, 1), 0.1, coords="t").shape == (10, 1)
    assert list(mg.grid((0, 0, 0, 1, 1, 1), 0.5)) == ["x", "y", "z"]


def test_masks(meuse):
    cells = mg.grid(meuse, 97)
    inside = Delaunay(points(meuse)).find_simplex(points(cells)) >= 0
    np.testing.assert_array_equal(mg.grid(meuse, 97, mask="hull"), cells[inside])
    shape = (
        shapely.box(0, 0, 4, 4).difference(shapely.box(1, 1, 2, 2)).union(shapely.box(6, 6, 8, 7))
    )
    assert len(mg.grid((0, 0, 9, 9), 1, mask=shape)) == shape.area
    assert len(mg.grid((0, 0, 9, 9), 1, mask=[(0, 0), (3.1, 0), (0, 3.1)])) == 6


@pytest.mark.parametrize(
    "arguments", [((0, 0, 1), 1), ((1, 0, 0, 1), 1), ((0, 0, 1, 1), 0), ((0, 0, 1, 1), (1, 1, 1))]
)
def test_bad_grids_are_refused(arguments):
    with pytest.raises(ModelError):
        mg.grid(*arguments)


def test_bundled_data_sets():
    sizes = [
        len(t)
        for t in (
            mg.datasets.meuse(),
            mg.datasets.meuse_grid(),
            mg.datasets.walker(),
            mg.datasets.jura(),
            mg.datasets.jura("test"),
        )
    ]
    assert sizes == [155, 3103, 470, 259, 100]
