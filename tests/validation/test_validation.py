import numpy as np
import pytest
import scoringrules

import mbgeo as mg
from mbgeo.errors import ModelError
from tests.support import SPHERICAL, field, points, reference

FORMULA = "log(zinc) ~ sqrt(dist)"


@pytest.mark.parametrize("folds", ["loo", np.arange(155)], ids=["closed form", "fold by fold"])
def test_leave_one_out_reproduces_gstat(meuse, folds):
    rows, expected = (
        mg.Model(FORMULA, meuse, **SPHERICAL).fit().cross_validate(folds).to_frame(),
        reference("meuse_loo.csv"),
    )
    np.testing.assert_allclose(rows[["predicted", "variance"]], expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("trend", ["global", "local"])
def test_local_leave_one_out_equals_leaving_each_row_out(trend):
    fit = mg.Model("z ~ a", field(25)).fit()
    closed, slow = (
        fit.cross_validate(folds, neighbors=8, trend=trend).to_frame()
        for folds in ("loo", range(25))
    )
    np.testing.assert_allclose(closed, slow.drop(columns="fold"))


def test_scores_agree_with_scoringrules(reml):
    validation = reml.cross_validate(level=0.8)
    observed, mean, variance, lower, upper = (
        validation.to_frame()[["observed", "predicted", "variance", "lower", "upper"]].to_numpy().T
    )
    expected = {
        "bias": np.mean(mean - observed),
        "mae": np.mean(abs(mean - observed)),
        "rmse": np.sqrt(np.mean((mean - observed) ** 2)),
        "msse": np.mean((mean - observed) ** 2 / variance),
        "crps": scoringrules.crps_normal(observed, mean, np.sqrt(variance)).mean(),
        "log_score": scoringrules.logs_normal(observed, mean, np.sqrt(variance)).mean(),
        "interval_score": scoringrules.interval_score(observed, lower, upper, 0.2).mean(),
        "coverage": np.mean(abs(observed - mean) < 1.2815516 * np.sqrt(variance)),
    }
    assert dict(validation.scores) == pytest.approx(expected)
    assert "not refitted" in str(validation)


@pytest.mark.parametrize(
    "estimate",
    [
        lambda table: mg.Model(FORMULA, table).fit("ml"),
        lambda table: mg.Model(FORMULA, table).fit("variogram", cutoff=1200),
        lambda table: mg.Model("zinc ~ sqrt(dist)", table, transform="boxcox").fit(),
        lambda table: mg.idw("zinc ~ 1", table, neighbors=10),
    ],
    ids=["ml", "variogram", "boxcox", "idw"],
)
def test_a_refitted_fold_equals_scoring_a_fit_to_the_rest(meuse, estimate):
    test = np.arange(0, 155, 4)
    folded = estimate(meuse).cross_validate([(np.setdiff1d(range(155), test), test)], refit=True)
    held_out = estimate(meuse.drop(index=test)).score(meuse.loc[test])
    np.testing.assert_allclose(folded.scores, held_out.scores, rtol=1e-6)
    assert list(folded.to_frame().index) == list(test)
    assert "not refitted" not in str(folded)


def test_idw_gets_point_scores_only(meuse):
    baseline = mg.idw("zinc ~ 1", meuse)
    assert list(baseline.cross_validate().scores.index) == ["bias", "mae", "rmse"]
    np.testing.assert_allclose(
        baseline.cross_validate().scores, baseline.cross_validate(range(155)).scores
    )


def test_random_folds_are_even_and_spatial_ones_keep_blocks_whole(meuse, reml):
    assert reml.cross_validate(5).to_frame()["fold"].value_counts().tolist() == [31] * 5
    blocked = reml.cross_validate(mg.SpatialBlocks(size=800, folds=4))
    cells = (points(meuse) - points(meuse).min(axis=0)) // 800
    assert (blocked.to_frame().groupby(list(cells.T))["fold"].nunique() == 1).all()
    assert blocked["rmse"] > reml.cross_validate()["rmse"]


def test_intervals_cover_under_the_true_model():
    fit = mg.Model(
        "z ~ a", field(2000), kernel=mg.Exponential(variance=1, range=0.2), nugget=0.1
    ).fit()
    assert fit.cross_validate().scores[["coverage", "msse"]].tolist() == pytest.approx(
        [0.95, 1], abs=0.07
    )


def test_fold_labels_follow_the_table_past_dropped_rows(meuse):
    fit = mg.Model("log(zinc) ~ om", meuse).fit()
    rows = fit.cross_validate(meuse["soil"]).to_frame()
    assert len(rows) == 153
    assert (rows.groupby(meuse["soil"], observed=True)["fold"].nunique() == 1).all()


def test_a_level_seen_only_in_its_fold_is_reported(meuse):
    for first in ("a", "z"):  # the baseline level, or another
        table = meuse.assign(
            kind=np.where(meuse.index == 0, first, meuse["soil"].map({1: "k", 2: "l", 3: "m"}))
        )
        fit, found = mg.Model("log(zinc) ~ kind", table, **SPHERICAL).fit(), []
        for folds in ("loo", range(155)):
            with pytest.warns(mg.MbgeoWarning, match="1 of 155 rows could not be predicted"):
                found.append(fit.cross_validate(folds).scores)
        assert np.isfinite(found[0]).all()
        np.testing.assert_allclose(*found)


def test_a_series_of_fold_labels_is_aligned_by_index(meuse, reml):
    shuffled = meuse["soil"].sample(frac=1, random_state=0)
    assert reml.cross_validate(shuffled)["rmse"] == pytest.approx(
        reml.cross_validate(meuse["soil"])["rmse"]
    )


@pytest.mark.parametrize(
    "folds",
    [1, 156, "kfold", [0, 1], [([0, 1], [1, 2])], [([0], [999])], np.zeros(155)],
    ids=lambda f: str(f)[:20],
)
def test_bad_folds_are_refused(reml, folds):
    with pytest.raises(ModelError, match="fold"):
        reml.cross_validate(folds)


@pytest.mark.parametrize(
    ("kind", "options"), [(mg.Model, {}), (mg.IndicatorModel, {"thresholds": 2})]
)
def test_folds_that_hold_out_only_gaps_are_refused(meuse, kind, options):
    fit = kind("zinc ~ 1", meuse.assign(zinc=meuse["zinc"][1:]), **options).fit()
    with pytest.raises(ModelError, match="hold out no row"):
        fit.cross_validate([(np.arange(1, 155), [0])])
