"""Files of format 1 must open in every later release."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from fairbound import load
from fairbound.estimators.verification import verify

FOLDER = Path(__file__).parents[1] / "persistence" / "format1"
RECORDED = json.loads((FOLDER / "recorded.json").read_text())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", RECORDED)
def test_it_opens_predicts_and_verifies_as_recorded(name):
    path, table = FOLDER / f"{name}.model", pd.read_csv(FOLDER / "table.csv")
    manifest = json.loads(ZipFile(path).read("manifest.json"))
    assert manifest["format"] == 1
    model, X = load(path), table[["sex", "job", "score"]]
    for method, recorded in RECORDED[name].items():
        outputs = getattr(model, method)(X[:20])
        if outputs.dtype.kind == "f":
            np.testing.assert_allclose(outputs, recorded, atol=1e-9)
        else:
            assert outputs.tolist() == recorded
    if model.constraints:
        assert verify(model, X, table[model.recipe_["target"]]).passed


@pytest.mark.parametrize("name", RECORDED)
def test_it_names_no_module_of_fairbound(name):
    stored = ZipFile(FOLDER / f"{name}.model").read("model.skops")
    assert b"sklearn." in stored
    assert b"fairbound." not in stored
