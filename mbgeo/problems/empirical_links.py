"""Each site's empirical logit or log: the Gaussian data that a family's variogram is of."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mbgeo.arrays import Floats
from mbgeo.data.auxiliary import SAMPLE, Auxiliary
from mbgeo.data.dataset import Dataset
from mbgeo.families.by_variable import ByVariable
from mbgeo.families.links import LOG
from mbgeo.problems.building import build
from mbgeo.problems.problem import Problem
from mbgeo.refusals import refuse


def of(problem: Problem, responses: Floats) -> tuple[Floats, Floats]:
    """Each site's empirical link less its trend, and its variance, by column of responses."""
    rows, family = problem.dataset.rows, problem.family
    design, offset = problem.mean.encode(rows.design)
    site = np.unique(rows.extras[SAMPLE], return_inverse=True)[1]

    def totals(values: Floats) -> Floats:
        return pd.DataFrame(values).groupby(site).sum().to_numpy()

    count = totals(np.ones(len(site)))
    # Trials and exposures add up. Other values are averaged.
    adds_up = family.has_trials or family.link == LOG
    pooled = totals(responses) if adds_up else totals(responses) / count
    linked, variance = family.empirical_link(pooled, totals(rows.trials))
    linked = linked - (
        np.log(totals(np.exp(offset))) if family.link == LOG else totals(offset) / count
    )
    means = totals(design) / count
    return linked - means @ np.linalg.lstsq(means, linked, rcond=1e-8)[0], variance


def as_problem(problem: Problem) -> Problem:
    """The data's empirical links, with their sampling variances as known noise."""
    if isinstance(problem.family, ByVariable):
        return _of_several(problem, problem.family)
    if problem.family.is_gaussian:
        return problem
    dataset, names = problem.dataset, problem.dataset.coordinates.names
    name = f"empirical {problem.family.link.name} of {problem.response_name}".replace("`", "")
    first = np.unique(dataset.rows.extras[SAMPLE], return_index=True)[1]
    linked, variance = of(problem, dataset.rows.response[:, None])
    table = dict(zip(names, dataset.rows.coordinates[first].T, strict=True))
    table |= {name: linked[:, 0], "_noise": variance[:, 0]}
    table["_stratum"] = np.array(dataset.stratum_names)[problem.stratum[first]]
    sites = Dataset.of(
        f"`{name}` ~ 1",
        pd.DataFrame(table, dataset.labels[first]),
        coords=names,
        crs=dataset.coordinates.crs.text or "planar",
        noise="_noise",
        strata=dataset.strata and "_stratum",
    )
    columns = {
        c.key: dataset.rows.extras[c.key][first] for c in dataset.auxiliary.of_kernel.covariates
    }
    auxiliary = Auxiliary(of_kernel=dataset.auxiliary.of_kernel)
    sites = replace(sites, auxiliary=auxiliary, rows=sites.rows._replace(extras=columns))
    return replace(build(sites, kernel=problem.options["kernel"]), weighs_noise=False)


def _of_several(problem: Problem, family: ByVariable) -> Problem:
    if problem.has_limits:
        refuse("censoring", "variogram fit")
    rows = problem.dataset.rows
    linked, variance = family.linked(rows.response, rows.trials, rows.stratum)
    rows = rows._replace(response=linked, noise=rows.noise + variance)
    found = build(replace(problem.dataset, rows=rows), kernel=problem.options["kernel"])
    return replace(found, weighs_noise=False)


def scatter(problem: Problem, samples: Floats) -> Floats | float:
    """What the family's parameters add to the empirical links' variogram, for each vector."""
    if problem.family.is_gaussian or not problem.family.roles():
        return 0.0
    rows = np.quantile(np.bincount(problem.unit), np.arange(0.05, 1, 0.1))
    added = np.broadcast_to(problem.family.at(samples).scatter(rows), (len(samples), len(rows)))
    return added.mean(axis=1, keepdims=True)
