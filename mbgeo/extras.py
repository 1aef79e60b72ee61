"""Libraries that come with an optional extra."""

import importlib
from typing import Any

from mbgeo.errors import MbgeoError


class MissingExtraError(MbgeoError, ImportError):
    """A feature needs a library that is not installed."""


def require(module: str, extra: str) -> Any:
    """Import a module, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {module}, from the {extra!r} extra: pip install 'mbgeo[{extra}]'."
        ) from error
