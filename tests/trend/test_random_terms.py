"""Random effects in formulas, and fields within levels."""

import numpy as np
import pytest

import mbgeo as mg
from mbgeo.data import random_terms
from tests import support


@pytest.mark.parametrize(
    ("right", "fixed", "names"),
    [
        ("a + (1 | lab)", "a", ["lab"]),
        ("(1|plot/core) + 0 + a", "0 + a", ["plot", "plot:core"]),
        ("(1 | C(plot):`a b`)", "1", ["plot:a b"]),
        ("a + (log(a + 1) || year) - 1", "a - 1", ["year", "log(a + 1)|year"]),
        ("(0 + a + b | year) + (b - 1 | lab)", "1", ["a|year", "b|year", "b|lab"]),
        ("I((a > 1) | (b > 1))", "I((a > 1) | (b > 1))", []),
    ],
)
def test_terms_are_read_as_people_write_them(right, fixed, names):
    rest, terms = random_terms.split(right)
    assert (rest.strip(), [term.name for term in terms]) == (fixed, names)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("(f | lab)", "'f' is a factor"),
        ("(a * b | lab)", "a sum of numeric variables"),
        ("(1 | labs)", "Did you mean 'lab'"),
        ("(1 | f + g)", "name a column"),
        ("1 | lab", "outside a random term"),
    ],
)
def test_a_bad_term_is_named(table, term, message):
    with pytest.raises(mg.MbgeoError, match=message):
        mg.Model(f"u ~ a + {term}", table)


def same(table, *names):
    return np.logical_and.reduce([np.equal.outer(*[table[name].to_numpy()] * 2) for name in names])


@pytest.mark.slow_except("exact")
@pytest.mark.parametrize("approximation", ["exact", mg.Vecchia(60)], ids=["exact", "Vecchia"])
def test_likelihood_and_kriging_are_those_of_the_textbook(table, approximation):
    table.loc[155:, ["lab", "g"]] = "new"
    field = np.exp(-support.distances(table) / 0.2) * (0.3 + 0.2 * same(table, "g"))
    slopes = 0.4 * np.outer(table["b"], table["b"]) * same(table, "lab")
    covariance = field + slopes + 0.5 * same(table, "lab", "f") + 0.1 * np.eye(len(table))
    kernel = mg.Exponential(variance=0.3, range=0.2) + mg.Exponential(
        variance=0.2, range=0.2, within="g"
    )
    options = {"kernel": kernel, "nugget": 0.1, "variances": {"b | lab": 0.4, "lab:f": 0.5}}
    formula, old, new, trend = (
        "u ~ a + (0 + b | lab) + (1 | lab:f)",
        np.s_[:150],
        np.s_[150:],
        support.design(table),
    )
    fit = mg.Model(formula, table[old], approximation=approximation, **options).fit()
    assert fit.loglik == pytest.approx(
        support.loglik(covariance[old, old], trend[old], table["u"][old], True)
    )
    given = covariance[old, old], covariance[old, new], covariance[new, new], trend[old], trend[new]
    mean, joint = support.universal_kriging(*given, table["u"][old])
    np.testing.assert_allclose(fit.predict(table[new]).mean, mean, atol=1e-7)
    np.testing.assert_allclose(fit.predict(table[new]).variance, joint.diagonal(), atol=1e-7)
    drawn = fit.simulate(table[new], draws=4000, seed=1).values
    np.testing.assert_allclose(np.cov(drawn.T), joint, atol=0.08 * joint.max())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "terms", "within"),
    [
        ("plain", "", None),
        ("partition_year", "", "year"),
        ("slopes", "+ (1 | sample) + (log_dist2road | year)", None),
    ],
)
def test_moss_reaches_spmodels_likelihood(name, terms, within):
    """Its optimiser stops a little short."""
    kernel, moss = mg.Exponential(within=within), support.shared_table("moss")
    fit = mg.Model(f"log_Zn ~ log_dist2road {terms}", moss, kernel=kernel).fit()
    gain = fit.loglik - support.reference("regression.json")["moss_reml"][name]
    assert 0 <= gain < (0.3 if terms else 0.01)


def test_the_unit_of_a_slope_changes_nothing(table):
    first, second = (
        mg.Model("u ~ b + (b | lab)", table.assign(b=table["b"] * unit), kernel=mg.NoField()).fit(
            "ml"
        )
        for unit in (1, 1e6)
    )
    np.testing.assert_allclose(first.params, second.params * [1, 1, 1e12], rtol=1e-3)


def test_a_variogram_pairs_rows_within_levels(table):
    twice = table.loc[table.index.repeat(2)].assign(year=[1, 2] * len(table))
    twice["v"] *= 3 - 2 * twice["year"]  # the second year mirrors the first
    twice["v"] -= twice.groupby("year")["v"].transform("mean")
    found = mg.Model("v ~ 1", twice, kernel=mg.Exponential(within="year")).variogram().to_frame()
    expected = mg.variogram("v ~ 1", table).to_frame()
    np.testing.assert_allclose(found[["pairs", "gamma"]], expected[["pairs", "gamma"]] * [2, 1])
