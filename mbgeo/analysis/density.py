"""A model's log posterior, for other samplers and optimisers."""

from collections.abc import Mapping

import jax.numpy as jnp

from mbgeo.arrays import Array, require_float64
from mbgeo.errors import ModelError, listing, warn
from mbgeo.fitting import sampling
from mbgeo.inference.collapsed import Collapsed
from mbgeo.inference.modes import laplace
from mbgeo.inference.priors import Prior
from mbgeo.inference.simulated import SimulatedLikelihood
from mbgeo.problems.marginal import StandIn
from mbgeo.problems.problem import Problem
from mbgeo.refusals import refuse


class LogDensity:
    """A model's log posterior density as a JAX function, from ``Model.log_density``.

    Call it with a vector of unconstrained parameters, one for each of ``names``. It returns the log
    density up to a constant, with the Jacobian of the transformation included, and with the trend's
    coefficients and the field integrated out. It works under ``jax.jit``, ``jax.grad``,
    ``jax.hessian`` and ``jax.vmap``.

    With a family or censored data, the field is integrated out by importance sampling. The random
    draws for that are fixed, so the density is smooth and the same at every call.

    Attributes:
        names: The names of the free parameters, in the order of the vector.
        initial: A vector that makes a good starting point.

    Example:
        >>> import jax
        >>> import mbgeo as mg
        >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
        >>> density = model.log_density()
        >>> jax.grad(density)(density.initial).shape
        (3,)
    """

    def __init__(self, problem: Problem) -> None:
        if not problem.process.free:
            raise ModelError("Every parameter is fixed, so there is no density to export.")
        refuse(*problem.features & {"mixed families"}, "exact latent values")
        for note in sampling.notes_on_solver(problem):
            warn(note)
        problem, near, solver = sampling.prepared(problem)
        self._process, self._prior = problem.process, Prior.of(problem.space, near)
        self.names = [slot.name for slot in problem.space.slots]
        self.initial = self._prior.start(problem.space.unit)
        self._likelihood: Collapsed | SimulatedLikelihood
        if problem.is_latent:
            latent = StandIn.of(problem, solver, near, restricted=True, priors=True).likelihood
            with solver.threads():
                self.initial = laplace(latent.profiling(False), self._prior, self.initial)[0].point
                mode = self._prior.transform_all(self.initial[None])[0][0]
                self._likelihood = SimulatedLikelihood.about(latent, mode)
        else:
            free = problem.process.free
            self._likelihood = Collapsed(solver, problem.response, problem.prior_rows, free)

    def __call__(self, point: Array) -> Array:
        require_float64()
        values, log_prior = self._prior.transform(jnp.asarray(point))
        return log_prior + self._likelihood.log_likelihood(values)

    def constrain(self, point: Array) -> dict[str, Array]:
        """Transform an unconstrained vector to the parameters on their own scales.

        Args:
            point: A vector with one entry for each of ``names``.

        Returns:
            A dict of the free parameters by name.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> density = model.log_density()
            >>> bool(density.constrain(density.initial)["range"] > 0)
            True
        """
        require_float64()
        values = self._prior.transform(jnp.asarray(point))[0]
        return {self._process.names[index]: values[index] for index in self._process.free}

    def log_likelihood(self, params: Mapping[str, Array]) -> Array:
        """Evaluate the log marginal likelihood, without the priors of the parameters.

        The coefficients are integrated out. With flat priors on them, this is the restricted
        log-likelihood that REML maximises.

        Args:
            params: A value for each of ``names``, on the parameter's own scale.

        Returns:
            The log-likelihood, as a JAX scalar.

        Example:
            >>> import mbgeo as mg
            >>> model = mg.Model("log(zinc) ~ sqrt(dist)", mg.datasets.meuse())
            >>> params = {"variance": 0.15, "range": 190.0, "nugget": 0.05}
            >>> round(float(model.log_density().log_likelihood(params)), 1)
            -77.2
        """
        require_float64()
        if missing := [name for name in self.names if name not in params]:
            raise ModelError(f"The parameters lack {listing(missing)}.")
        values = [params[s.name] if s.is_free else s.setting for s in self._process.slots]
        return self._likelihood.log_likelihood(jnp.array(values, float))
