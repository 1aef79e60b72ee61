"""Saved files: those of every format so far, new ones, and bad ones."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mbgeo as mg
from mbgeo.errors import FileError, ModelError
from mbgeo.storage import container
from tests.storage.kinds import CONTEXT, KINDS, answers, table

FORMAT_1 = Path(__file__).parent / "format1"
FIXED = {"kernel": mg.Exponential(variance=1, range=0.2), "nugget": 0.1}


@pytest.mark.parametrize(
    "path",
    sorted(FORMAT_1.parent.glob("format*/**/*.nc")),
    ids=lambda p: f"{p.parent.name}/{p.stem}",
)
def test_each_format_opens_and_predicts_what_its_release_did(path, tmp_path):
    expected = pd.DataFrame(json.loads(path.with_name("answers.json").read_text())[path.stem])
    loaded = mg.load(path, context=CONTEXT)
    loaded.save(tmp_path / "again.nc")
    again = mg.load(tmp_path / "again.nc", context=CONTEXT)
    for result in (loaded, again, pickle.loads(pickle.dumps(loaded))):
        pd.testing.assert_frame_equal(pd.DataFrame(answers(result)), expected, rtol=1e-8)


@pytest.mark.parametrize("kind", ["variogram", "family", "thresholds"])
def test_a_loaded_fit_does_all_that_the_original_does(kind, tmp_path):
    (fit := KINDS[kind]()).save(tmp_path / "fit.nc")
    loaded = mg.load(tmp_path / "fit.nc")
    assert type(loaded) is type(fit)
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(*(f.cross_validate().to_frame() for f in (loaded, fit)))


def test_a_loaded_posterior_has_its_draws_and_priors(posterior, grid, tmp_path):
    posterior.save(tmp_path / "posterior.nc")
    loaded = mg.load(tmp_path / "posterior.nc")
    assert str(loaded) == str(posterior)
    for group in ("posterior", "sample_stats"):
        assert loaded.idata[group].equals(posterior.idata[group])
    np.testing.assert_array_equal(*(p.predict(grid).mean for p in (loaded, posterior)))
    assert len(pickle.loads(pickle.dumps(loaded)).to_frame()) == 4000


def test_odd_columns_and_labels_come_back_and_unused_ones_stay_out(tmp_path):
    data = table().convert_dtypes().assign(secret="Ada's farm", bins=lambda t: pd.qcut(t["a"], 2))
    data = data.assign(wet=data["w"] > 2, a=data["a"].mask(data.index == 4))
    data.index = pd.MultiIndex.from_product(
        [
            pd.date_range("2020", periods=15, tz="Europe/Rome"),
            pd.period_range("2020", periods=2, freq="Q"),
        ]
    )
    fit = mg.Model("z ~ bins + wet + a + C(soil, contr.sum) + k", data, **FIXED).fit()
    fit.save(path := tmp_path / "fit.nc")
    loaded = mg.load(path)
    pd.testing.assert_series_equal(loaded.coefficients, fit.coefficients)
    index = loaded.cross_validate().to_frame().index
    assert (list(index), str(index.levels[0].tz)) == (list(data.dropna().index), "Europe/Rome")
    assert "Ada" not in xr.load_dataset(path, engine="h5netcdf").attrs["mbgeo"]


def rewritten(tmp_path, old="", new="", **attributes):
    dataset = xr.load_dataset(FORMAT_1 / "censored.nc", engine="h5netcdf")
    dataset.attrs |= {"mbgeo": dataset.attrs["mbgeo"].replace(old, new)} | attributes
    dataset.to_netcdf(tmp_path / "changed.nc", engine="h5netcdf")
    return tmp_path / "changed.nc"


@pytest.mark.parametrize(
    "formula",
    [
        "limit ~ np.save('{}', a)",
        "np.save('{}', limit) ~ a",
        "limit ~ a.to_csv('{}')",
        "limit ~ I(a + I(open('{}', 'w')))",
        "limit ~ I((lambda: np.save('{}', 1))())",
        "limit ~ {{np.log.__class__}}",
        "limit ~ I([np.save('{}', 1) for a in a])",
    ],
)
def test_a_formula_from_a_file_runs_no_code(formula, tmp_path):
    path = rewritten(tmp_path, "limit ~ a", formula.format((tmp_path / "made").as_posix()))
    with pytest.raises(FileError, match="not allowed"):
        mg.load(path)
    assert list(tmp_path.iterdir()) == [path]


def test_bad_files_get_clear_errors(tmp_path):
    whole = (FORMAT_1 / "reml.nc").read_bytes()
    for content in (b"", b"x,y\n1,2\n", whole[: len(whole) // 2], pickle.dumps([1])):
        (tmp_path / "bad.nc").write_bytes(content)
        with pytest.raises(FileError, match="truncated or damaged"):
            mg.load(tmp_path / "bad.nc")
    xr.Dataset({"a": ("x", [1.0])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(FileError, match="not one that mbgeo saved"):
        mg.load(tmp_path / "other.nc")
    with pytest.raises(FileError, match="newer mbgeo"):
        mg.load(rewritten(tmp_path, mbgeo_format=container.FORMAT + 1))
    with pytest.raises(FileError, match="valid result"):
        mg.load(rewritten(tmp_path, '"range"', '"eval"'))
    with pytest.raises(FileError, match=r"context=\{'bend': ..., 'damped'"):
        mg.load(FORMAT_1 / "own_functions.nc")
    for changed in ({"bend": np.arctan}, {"damped": lambda u, frequency: 1 / (1 + u)}):
        with pytest.raises(FileError, match="not the one"):
            mg.load(FORMAT_1 / "own_functions.nc", context=CONTEXT | changed)
    with pytest.raises(FileNotFoundError):
        mg.load(tmp_path / "absent.nc")


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    (fit := mg.Model("z ~ a", table(), **FIXED).fit()).save(path := tmp_path / "fit.nc")
    before = path.read_bytes()
    with pytest.raises(ModelError, match=r"np\.polyval"):
        mg.Model("z ~ np.polyval([1, 2], a)", table(), **FIXED).fit().save(path)

    def fill_the_disk(self, draft, **options):
        draft.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(xr.Dataset, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
