"""Settings for the tests and for the examples in docstrings."""

import atexit
import os
import shutil
import tempfile

# Workers fill the cores, so idle BLAS threads would only spin against them. Workers and notebooks
# also share what they compile, within one run.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="mbgeo-tests-")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
os.environ["MBGEO_PROGRESS"] = "0"
settings.register_profile(
    "quick",
    max_examples=20,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(autouse=True, scope="module")
def _bounded_compilation_cache():
    """Thousands of compiled programs would exhaust a process's memory maps."""
    yield
    import jax.extend

    if len(jax.extend.backend.get_backend().live_executables()) > 400:
        jax.clear_caches()
