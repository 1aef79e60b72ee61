import pandas as pd
import pytest

from tests.support import reference


@pytest.fixture(scope="session")
def peers():
    return reference("trend.json")


@pytest.fixture
def table(peers):
    return pd.DataFrame(peers["table"])
