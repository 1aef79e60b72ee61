import pytest

import mbgeo as mg


@pytest.fixture
def meuse():
    return mg.datasets.meuse()


@pytest.fixture
def grid():
    return mg.datasets.meuse_grid()


@pytest.fixture(scope="session")
def model():
    return mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())


@pytest.fixture(scope="session")
def reml(model):
    return model.fit()


@pytest.fixture(scope="session")
def posterior(model):
    return model.sample(seed=1)
