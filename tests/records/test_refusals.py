import copy
import io
import json
from dataclasses import replace
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import skops.io
from refusals import refused
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from fairbound import InputError, SeldonianClassifier, load, save
from fairbound.estimators import files, named_model
from fairbound.models.encoding import TableEncoder
from fairbound.records.files import archive as container


class Homemade(LogisticRegression):
    pass


def doubled(X):
    return 2 * X


@pytest.fixture(scope="module")
def tree(fit):
    return fit()


def rewrite(path, name, change):
    with ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with ZipFile(path, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data)


def write_unchecked(model, path, members=(), **changes):
    """A file with a right checksum, which `save` would not have written."""
    contents = files._contents(model)
    container.write(path, contents._replace(members=contents.members | dict(members), **changes))


def holding(part):
    """The members of a model that has another library's object."""
    stored = {"fairbound:": "classifier", "a": {"fairbound:": "object", "place": 0, "state": {}}}
    objects = part if isinstance(part, bytes) else skops.io.dumps([part])
    return {"model.json": json.dumps(stored).encode(), "objects.skops": objects}


def behind_pca(model):
    """No plain data holds this step, so the model is stored as scikit-learn's own state."""
    return make_pipeline(TableEncoder(one_hot=True), PCA(3), model)


@pytest.fixture(scope="module")
def foreign(fit):
    return fit(behind_pca(DecisionTreeClassifier(max_depth=3)))


def test_every_truncation_and_changed_byte_is_noticed(tree, table, path):
    save(tree, path)
    whole = path.read_bytes()
    for end in [*range(0, len(whole), 211), len(whole) - 1]:
        path.write_bytes(whole[:end])
        with refused("bad-model-file", "path", "truncated"):
            load(path)
    for at in [
        *range(0, 60, 2),
        *range(60, len(whole), 197),
        *range(len(whole) - 200, len(whole), 5),
    ]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        try:
            loaded = load(path)
        except InputError as error:
            assert error.code == "bad-model-file"
        else:  # The byte was the container's own, such as a date.
            assert loaded.certificate_ == tree.certificate_
            assert (loaded.predict(table[0]) == tree.predict(table[0])).all()


def test_other_files_are_not_models(path):
    for data in (b"a,b\n1,2\n", skops.io.dumps(LogisticRegression())):
        path.write_bytes(data)
        with refused("bad-model-file", "path", "not a fairbound model"):
            load(path)
    with pytest.raises(FileNotFoundError):
        load(path.with_name("absent"))


@pytest.mark.parametrize(
    ("member", "old", "new", "naming"),
    [
        ("certificate.json", b'"delta": 0.05', b'"delta": 0.01', "altered"),
        ("model.json", b"<= 0.3", b"<= 0.1", "altered"),
        ("manifest.json", b'"numpy": "', b'"numpy": "9', "altered"),
        ("manifest.json", b'"format": 2', b'"format": 3', ["format 3", "Upgrade"]),
    ],
)
def test_edited_files(tree, path, member, old, new, naming):
    save(tree, path)
    rewrite(path, member, lambda data: data.replace(old, new))
    with refused("bad-model-file", "path", naming):
        load(path)


def test_a_class_from_a_later_release(tree, path):
    write_unchecked(tree, path, {"model.json": b'{"fairbound:": "ranker"}'})
    with refused("bad-model-file", "path", ["'ranker'", "Upgrade"]):
        load(path)


@pytest.mark.filterwarnings("error:The model was saved")
def test_another_scikit_learn_matters_only_to_its_own_state(tree, foreign, table, path):
    versions = files._contents(tree).versions | {"scikit-learn": "1.0.2"}
    write_unchecked(tree, path, {"objects.skops": b""}, versions=versions)
    assert (load(path).predict(table[0]) == tree.predict(table[0])).all()
    with refused("bad-estimator", naming="set_params(estimator="):
        load(path).fit(table[0], table[2])

    write_unchecked(foreign, path, versions=versions)
    with pytest.warns(UserWarning, match=r"scikit-learn '1\.0\.2'.*verify") as caught:
        assert (load(path).predict(table[0]) == foreign.predict(table[0])).all()
    assert len(caught) == 1
    write_unchecked(foreign, path, {"objects.skops": b""}, versions=versions)
    with refused("bad-model-file", "path", "'1.0.2'"):
        load(path)


@pytest.mark.parametrize(
    ("step", "name"),
    [
        ({"model": Homemade()}, "Homemade"),
        ({"scale": FunctionTransformer(doubled)}, "doubled"),
        ({"scale": FunctionTransformer(lambda X: X)}, "<lambda>"),
    ],
)
def test_save_names_what_is_not_trusted_and_keeps_the_old_file(fit, path, step, name):
    path.write_text("earlier")
    with refused("bad-model-file", "model", [name, "not trusted"]):
        save(fit(named_model("logistic").set_params(**step)), path)
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("library", "name"), [("lightgbm", "LGBMClassifier"), ("xgboost", "XGBClassifier")]
)
def test_boosters_that_are_not_plain_data_are_refused_by_name(table, fit, path, library, name):
    booster = getattr(pytest.importorskip(library), name)(n_estimators=2, n_jobs=1)
    with refused("bad-model-file", "model", [library, "native code"]):
        save(fit(behind_pca(booster), y=1 * (table[1] > 0)), path)


@pytest.mark.parametrize(("part", "name"), [(Homemade(), "Homemade"), (doubled, "doubled")])
def test_load_names_what_is_not_trusted(tree, path, part, name):
    write_unchecked(tree, path, holding(part))
    with refused("bad-model-file", "path", [name, "not trusted"]):
        load(path)


def test_save_takes_only_fitted_models(tree, path):
    with pytest.raises(NotFittedError):
        save(SeldonianClassifier(), path)
    with refused("bad-setting", "model", "got Pipeline"):
        save(tree.estimator_, path)
    with refused("bad-output", naming=["a.model", "not exist"]):
        save(tree, path / "missing" / "a.model")


def test_a_write_that_fails_leaves_the_old_file(tree, path, monkeypatch):
    def disk_full(self, data):
        self.write_text("half")
        raise OSError("No space left on device")

    path.write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(OSError, match="No space"):
        save(tree, path)
    assert path.read_text() == "earlier"
    assert list(path.parent.iterdir()) == [path]


def test_the_size_limit_holds_at_save_and_load(tree, path, monkeypatch):
    save(tree, path)
    monkeypatch.setattr(container, "MAX_BYTES", 2 * path.stat().st_size)
    with refused("bad-model-file", "path", "past the limit"):
        load(path)
    with refused("bad-model-file", "model", "past the limit"):
        save(tree, path)


def inner_archive(schema, method=0):
    with ZipFile(data := io.BytesIO(), "w", method) as archive:
        archive.writestr("schema.json", json.dumps(schema))
    return data.getvalue()


def test_a_small_file_cannot_unfold_past_the_limit(tree, path):
    node = {"__loader__": "ListNode", "__id__": 1, "content": []}
    for level in range(2, 40):
        again = {"__loader__": "ListNode", "__id__": level - 1}
        node = {"__loader__": "ListNode", "__id__": level, "content": [node, again]}
    write_unchecked(tree, path, holding(inner_archive(node)))
    with refused("bad-model-file", "path", "past the limit"):
        load(path)
    write_unchecked(tree, path, holding(inner_archive({}, ZIP_DEFLATED)))
    with refused("bad-model-file", "path", "compressed"):
        load(path)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("left_child", 10**6),
        ("right_child", 0),
        ("right_child", -1),
        ("feature", 5),
        ("feature", -2),
    ],
)
def test_a_tree_with_a_bad_index(foreign, path, field, value):
    model = copy.deepcopy(foreign)
    nodes = model.estimator_[-1].tree_
    state = copy.deepcopy(nodes.__getstate__())
    state["nodes"][field][0] = value
    nodes.__setstate__(state)
    write_unchecked(model, path)
    with refused("bad-model-file", "path", "feature index" if field == "feature" else "node index"):
        load(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"left": 10**6},
        {"right": 0},
        {"feature_idx": 3},
        {"feature_idx": -1},
        {"is_categorical": 1, "feature_idx": 0, "bitset_idx": 99},
        {"is_categorical": 1, "feature_idx": 2},
    ],
)
def test_boosting_with_a_bad_index(fit, path, changes):
    picked = make_column_transformer((PCA(2), ["score", "debt"]), ("passthrough", ["job"]))
    boosting = HistGradientBoostingClassifier(max_iter=3, categorical_features=[2])
    model = fit(make_pipeline(TableEncoder(), picked, boosting))
    for field, value in changes.items():
        model.estimator_[-1]._predictors[-1][0].nodes[field][0] = value
    write_unchecked(model, path)
    with refused("bad-model-file", "path", "a tree has"):
        load(path)


def test_a_forest_is_checked_to_its_last_tree(fit, path):
    model = fit(behind_pca(RandomForestClassifier(3)))
    model.estimator_[-1].estimators_[-1].n_features_in_ = np.int64(1)
    write_unchecked(model, path)
    with refused("bad-model-file", "path", "count of features"):
        load(path)


@pytest.mark.parametrize(
    ("field", "value", "naming"),
    [
        ("children_left", 10**6, "node index"),
        ("children_right", 0, "node index"),
        ("children_right", -1, "node index"),
        ("roots", 1, "node index"),
        ("feature", 3, "feature index"),
        ("feature", -1, "feature index"),
        ("output", 1, "output out of range"),
        ("starts", -1, "count of nodes"),
        ("members", np.nan, "set of categories"),
    ],
)
def test_plain_trees_with_a_bad_index(fit, path, field, value, naming):
    model = fit("boosted")
    getattr(model.reader_.estimator.trees, field)[0] = value
    write_unchecked(model, path)
    with refused("bad-model-file", "path", naming):
        load(path, light=True)


def test_a_rule_must_cover_every_leaf(tree, path):
    model = copy.copy(tree)
    model.rule_ = replace(tree.rule_, chances=tree.rule_.chances[:-1])
    write_unchecked(model, path)
    with refused("bad-model-file", "path", "out of bounds"):
        load(path)


@pytest.mark.parametrize(
    ("old", "new", "naming"),
    [
        (b'"link":"mean"', b'"link":"Loop"', "Loop"),
        (b'"arrays/0.npy"', b'"../outside.npy"', "outside.npy"),
    ],
)
def test_unknown_operators_and_other_files(tree, path, old, new, naming):
    np.save(path.with_name("outside.npy"), np.zeros(2))
    stored = files._contents(tree).members["model.json"]
    write_unchecked(tree, path, {"model.json": stored.replace(old, new)})
    with refused("bad-model-file", "path", naming):
        load(path)


def test_an_array_cannot_hold_a_pickle(tree, path):
    np.save(data := io.BytesIO(), np.array([{}], object))
    write_unchecked(tree, path, {"arrays/0.npy": data.getvalue()})
    with refused("bad-model-file", "path", "allow_pickle"):
        load(path)
