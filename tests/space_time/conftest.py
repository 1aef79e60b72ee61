import pandas as pd
import pytest

from tests.support import reference


@pytest.fixture(scope="session")
def peers():
    return reference("space_time.json")


@pytest.fixture
def stations(peers):
    """Twelve stations on five days."""
    return pd.DataFrame(peers["data"])


@pytest.fixture
def new(peers):
    return pd.DataFrame(peers["new"])
