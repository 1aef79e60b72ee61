"""Random intercepts against the mixed model's textbook formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import mbgeo as mg
from mbgeo.errors import DataError, ModelError
from tests.support import design, distances, field, loglik, universal_kriging


@pytest.fixture(scope="module")
def table():
    table = field(90, seed=2).assign(lab=np.arange(90) % 6)
    return table.assign(z=table["z"] + np.random.default_rng(0).normal(0, 0.7, 6)[table["lab"]])


def covariance(first, second, variance, length, group):
    same = np.equal.outer(first["lab"].to_numpy(), second["lab"].to_numpy())
    return variance * np.exp(-distances(first, second) / length) + group * same


def test_estimates_predictions_and_effects_are_the_mixed_models(table):
    fit, z = mg.Model("z ~ a", table, groups="lab").fit(), table["z"].to_numpy()

    def of_data(variance, length, nugget, group):
        return covariance(table, table, variance, length, group) + nugget * np.eye(len(table))

    best = optimize.minimize(
        lambda logs: -loglik(of_data(*np.exp(logs)), design(table), z, True), -np.ones(4)
    )
    assert list(fit.params.index) == ["variance", "range", "nugget", "lab.variance"]
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-3)
    (variance, length, nugget, group), known = fit.params, of_data(*fit.params)
    new = field(5, seed=3).assign(lab=[0, 5, 17, 17, np.nan])
    for target, effect in {"observation": group, "signal": 0}.items():
        prior = covariance(new.fillna(-1), new.fillna(-1), variance, length, effect)
        cross = covariance(table, new, variance, length, effect)
        prior += nugget * np.eye(5) * bool(effect)
        means, joint = universal_kriging(known, cross, prior, design(table), design(new), z)
        found = fit.predict(new, target=target)
        np.testing.assert_allclose([found.mean, found.variance], [means, joint.diagonal()])
        draws = fit.simulate(new, draws=20_000, seed=1, target=target).values
        np.testing.assert_allclose(np.cov(draws.T), joint, atol=0.05)
    cross = group * pd.get_dummies(table["lab"]).to_numpy()
    means, joint = universal_kriging(
        known, cross, group * np.eye(6), design(table), np.zeros((6, 2)), z
    )
    np.testing.assert_allclose(fit.group_effects().T, [means, np.sqrt(joint.diagonal())])


def test_vecchia_takes_local_groups_and_refuses_scattered_ones():
    table = field(600, seed=1)
    table["village"] = (8 * table["x"]).astype(int) * 8 + (8 * table["y"]).astype(int)
    table["z"] += np.random.default_rng(0).normal(0, 0.7, 64)[table["village"]]
    exact, approximate = (
        mg.Model("z ~ a", table, groups="village", approximation=choice).fit()
        for choice in ("exact", mg.Vecchia())
    )
    assert ((exact.params - approximate.params) / exact.standard_errors).abs().max() < 0.25
    with pytest.raises(ModelError, match=r"C\(lab\)"):
        mg.Model(
            "z ~ a", table.assign(lab=table.index % 5), groups="lab", approximation=mg.Vecchia()
        )


def test_groups_that_cannot_be_estimated_are_refused(table):
    with pytest.raises(DataError, match="one level"):
        mg.Model("z ~ a", table.assign(lab="A"), groups="lab")
    with pytest.raises(ModelError, match="as the nugget"):
        mg.Model("z ~ a", table.assign(lab=table.index), groups="lab")
    with pytest.raises(ModelError, match="by likelihood"):
        mg.Model("z ~ a", table, groups="lab").fit("variogram")
