import io
import json
from zipfile import ZipFile

import numpy as np
import pytest
from refusals import refused
from sklearn import ensemble, gaussian_process, linear_model, neighbors, svm
from sklearn.cluster import FeatureAgglomeration, KMeans
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import KernelPCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline

from fairbound import SeldonianRegressor, load, save
from fairbound.estimators import named_model

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")

ROWS = 211
X = np.random.default_rng(0).normal(size=(ROWS, 3))
y = X @ [1, 2, 3] + np.random.default_rng(1).normal(size=ROWS)


def traces(path):
    """Arrays and lists that have an entry for each row, or hold two cells of one row."""
    found = []

    def look(node):
        found.extend(key for key, item in node.items() if type(item) is list and len(item) == ROWS)
        return node

    outer = ZipFile(path)
    inner = ZipFile(io.BytesIO(outer.read("objects.skops")))
    json.loads(outer.read("model.json"), object_hook=look)
    for archive, name in ((a, n) for a in (outer, inner) for n in a.namelist() if ".npy" in n):
        array = np.load(io.BytesIO(archive.read(name)))
        cells = np.isin(X.astype("f4"), array.astype("f4")) if array.dtype.kind == "f" else X * 0
        if ROWS in array.shape or (cells.sum(axis=1) > 1).any():
            found.append(name)
    return found


@pytest.mark.parametrize(
    "estimator",
    [
        named_model("boosted", regression=True, max_iter=3),
        named_model("tree", regression=True),
        named_model("linear", regression=True),
        named_model("forest", regression=True, n_estimators=20, oob_score=True),
        ensemble.BaggingRegressor(n_estimators=20, oob_score=True),
        ensemble.GradientBoostingRegressor(n_estimators=3, subsample=0.5),
        linear_model.HuberRegressor(),
        linear_model.RANSACRegressor(),
        linear_model.RidgeCV(store_cv_results=True),
        make_pipeline(KMeans(3), linear_model.Ridge()),
        make_pipeline(FeatureAgglomeration(), linear_model.Ridge()),
        PLSRegression(),
    ],
)
def test_nothing_per_row_is_saved(estimator, path):
    model = SeldonianRegressor(estimator).fit(X, y)
    before = set(vars(model.estimator_))
    save(model, path)
    assert not traces(path)
    np.testing.assert_array_equal(load(path).predict(X), model.predict(X))
    assert set(vars(model.estimator_)) == before


def test_a_forest_loses_its_sample_weights(path):
    forest = ensemble.RandomForestRegressor(3, random_state=0).fit(X, y, sample_weight=np.abs(y))
    save(SeldonianRegressor(FrozenEstimator(forest)).fit(X, y), path)
    assert not traces(path)


@pytest.mark.parametrize("planted", [X[:1], np.ones(ROWS), [0] * ROWS])
def test_the_search_finds_what_is_planted(planted, path):
    model = SeldonianRegressor(PLSRegression()).fit(X, y)
    model.estimator_.planted_ = planted
    save(model, path)
    assert traces(path)


@pytest.mark.parametrize(
    "part",
    [
        neighbors.KNeighborsRegressor(),
        neighbors.RadiusNeighborsRegressor(),
        svm.SVR(),
        svm.NuSVR(),
        KernelRidge(),
        gaussian_process.GaussianProcessRegressor(optimizer=None),
        KNNImputer(),
        KernelPCA(2),
        Nystroem(n_components=5),
    ],
)
def test_estimators_that_keep_rows_are_refused_by_name(part, path):
    estimator = part if hasattr(part, "predict") else make_pipeline(part, linear_model.Ridge())
    model = SeldonianRegressor(estimator).fit(X, y)
    with refused("bad-model-file", "model", f"{type(part).__name__} stores rows"):
        save(model, path)
    assert not path.exists()


def test_rows_deep_inside_an_ensemble_are_found(fit, path):
    bagged = named_model("logistic").set_params(model=ensemble.BaggingClassifier(svm.SVC(), 2))
    with refused("bad-model-file", "model", "SVC stores rows"):
        save(fit(bagged), path)
