"""Stored files must open in every later release, whichever scikit-learn wrote or reads them."""

import json
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import sklearn

from fairbound import load, save, verify
from fairbound.models.portable.model import Portable
from fairbound.records.format1 import migrating

STORE = Path(__file__).parents[1] / "persistence"
TABLE = pd.read_csv(STORE / "format1" / "table.csv")
X = TABLE[["sex", "job", "score"]]
RECORDED = {
    f"{file.parent.name}/{name}": outputs
    for file in sorted(STORE.glob("*/recorded.json"))
    for name, outputs in json.loads(file.read_text()).items()
}


def assert_as_recorded(model, name):
    for method, recorded in RECORDED[name].items():
        outputs = getattr(model, method)(X[: len(recorded)])
        if outputs.dtype.kind == "f":
            np.testing.assert_allclose(outputs, recorded, atol=1e-9)
        else:
            assert outputs.tolist() == recorded


@pytest.mark.filterwarnings("error:The model was saved")
@pytest.mark.parametrize("name", RECORDED)
def test_it_opens_predicts_and_verifies_as_recorded(name):
    path = STORE / f"{name}.model"
    assert name.startswith(f"format{json.loads(ZipFile(path).read('manifest.json'))['format']}")
    model = load(path)
    assert isinstance(model.estimator_, Portable)
    assert_as_recorded(model, name)
    if model.constraints:
        assert verify(model, X, TABLE[model.certificate_.target]).passed


@pytest.mark.parametrize("name", ["format1/boosted", "format1/linear-regression"])
def test_format_1_is_saved_again_as_plain_data_and_exports(name, path):
    import onnxruntime

    save(load(STORE / f"{name}.model"), path)
    assert_as_recorded(model := load(path), name)
    assert verify(model, X, TABLE[model.certificate_.target]).passed
    model.export(exported := path.with_suffix(".onnx"))
    columns = {"job": X.job.to_numpy(object), "score": X.score.to_numpy()}
    found = onnxruntime.InferenceSession(exported).run(["prediction"], columns)[0]
    np.testing.assert_allclose(found, model.predict(X))


@pytest.mark.parametrize("name", ["default", "forest", "kkt", "linear", "number"])
def test_format_1_that_is_not_plain_data_is_rebuilt(name, monkeypatch, path):
    def unknown(*_):
        raise ValueError("one of its steps is not known")

    name = f"format1-sklearn{sklearn.__version__.rpartition('.')[0]}/{name}"
    if name not in RECORDED:
        pytest.skip("no file was written with this release of scikit-learn")
    monkeypatch.setattr(migrating, "convert", unknown)
    save(load(STORE / f"{name}.model"), path)
    assert_as_recorded(model := load(path), name)
    assert not isinstance(model.estimator_, Portable)
    assert verify(model, X, TABLE[model.certificate_.target]).passed


def test_none_needs_scikit_learn():
    script = """
import sys
sys.modules["sklearn"] = sys.modules["skops"] = None
import fairbound, pandas
for path in sys.argv[2:]:
    fairbound.load(path, light=True).predict(pandas.read_csv(sys.argv[1]))
"""
    paths = [STORE / f"{name}.model" for name in RECORDED]
    subprocess.run([sys.executable, "-c", script, STORE / "format1/table.csv", *paths], check=True)


@pytest.mark.parametrize("name", RECORDED)
def test_it_names_no_module_of_fairbound(name):
    archive = ZipFile(STORE / f"{name}.model")
    stored = b"".join(archive.read(n) for n in archive.namelist() if n.startswith(("model", "obj")))
    assert b"fairbound:" in stored
    assert b"fairbound." not in stored
