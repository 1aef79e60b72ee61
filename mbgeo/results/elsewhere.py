"""Helpful errors for asking one kind of result for what only another kind has."""

from typing import Any

from mbgeo.errors import ModelError

_OWNERS = {
    "fits by 'ml' or 'reml'": ("profile", "standard_errors", "check_laplace"),
    "variogram fits": ("variogram", "sse", "candidates", "weights"),
    "fits of a Model or MultiModel": (
        *("bootstrap", "loglik", "aic", "bic", "degrees_of_freedom", "coefficient_covariance"),
    ),
    "posteriors, which sample() gives": (
        *("to_frame", "idata", "diagnostics", "divergences", "table_error"),
        *("reweight", "sensitivity", "pareto_k"),
        *("priors", "plot_priors", "check"),
    ),
    "the results of a Model or MultiModel": (
        *("coefficients", "confint", "practical_range", "semivariance", "check_approximation"),
        *("group_effects", "impute", "sills", "coefficient_table", "anova", "contrast"),
        *("marginal_means", "effect", "fitted_values", "residuals", "influence", "diagnose"),
        *("variance_shares", "predict_parameter"),
    ),
}


class UnavailableError(ModelError, AttributeError):
    """This kind of result lacks an attribute. As an ``AttributeError``, it suits ``hasattr``."""


def explain(result: Any, name: str) -> Any:
    """Serve as ``__getattr__``: say which results have ``name``, or else fail in the usual way."""
    for owners, names in _OWNERS.items():
        if name in names and not hasattr(type(result), name):
            raise UnavailableError(
                f"{name} is for {owners}, and this is a {type(result).__name__}."
            )
    return object.__getattribute__(result, name)
