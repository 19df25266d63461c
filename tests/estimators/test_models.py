"""Each kind of classifier certifies on real data, and is of use on held-out rows."""

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from fairbound import SeldonianClassifier
from fairbound.estimators import named_model

PARITY = "demographic_parity(M) <= 0.1"
RISING = {"exam3": 1}


class SignOfMean(ClassifierMixin, BaseEstimator):
    """A classifier with no scores at all."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[(np.mean(np.asarray(X), axis=1) > 0).astype(int)]


def lightgbm(**settings):
    return pytest.importorskip("lightgbm").LGBMClassifier(
        n_estimators=20, verbose=-1, n_jobs=1, **settings
    )


def xgboost(**settings):
    return pytest.importorskip("xgboost").XGBClassifier(
        n_estimators=15, max_depth=3, n_jobs=1, **settings
    )


def boosting(**settings):
    return ensemble.HistGradientBoostingClassifier(max_iter=20, max_depth=3, **settings)


MODELS = {
    "gradient boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=15),
    "histogram boosting": boosting,
    "monotone boosting": lambda: boosting(monotonic_cst=RISING),
    "adaboost": lambda: ensemble.AdaBoostClassifier(n_estimators=15),
    "deep forest": lambda: ensemble.RandomForestClassifier(20),
    "extra trees": lambda: ensemble.ExtraTreesClassifier(20, max_depth=7),
    "bagged trees": lambda: ensemble.BaggingClassifier(
        DecisionTreeClassifier(max_depth=4), 20, max_features=0.6
    ),
    "bagged logistic": lambda: ensemble.BaggingClassifier(LogisticRegression(), 4),
    "stacking": lambda: make_pipeline(
        StandardScaler(), ensemble.StackingClassifier([("a", GaussianNB()), ("b", LinearSVC())])
    ),
    "calibrated": lambda: CalibratedClassifierCV(LinearSVC(), cv=2),
    "neighbours": lambda: KNeighborsClassifier(40, algorithm="brute"),
    "linear svm": LinearSVC,
    "ridge": RidgeClassifier,
    "no scores": SignOfMean,
    "liblinear": lambda: LogisticRegression(solver="liblinear"),
    "class weights": lambda: LogisticRegression(class_weight={0: 1, 1: 8}),
    "roc_auc search": lambda: GridSearchCV(
        LogisticRegression(), {"C": [0.01, 1]}, scoring="roc_auc", cv=2
    ),
    "tree search": lambda: GridSearchCV(DecisionTreeClassifier(), {"max_depth": [3, 4]}, cv=2),
    "lightgbm": lightgbm,
    "monotone lightgbm": lambda: lightgbm(monotone_constraints=[0, 0, 0, 1, 0, 0, 0, 0, 0]),
    "xgboost": xgboost,
    "weighted xgboost": lambda: xgboost(scale_pos_weight=6, monotone_constraints=RISING),
}


def assert_useful_and_fair(model, X, y, group, limit=0.1):
    assert model.certificate_.passed
    decided = pd.Series(model.predict(X), index=X.index)
    assert (decided == y).mean() > y.value_counts(normalize=True).max() + 0.015
    assert np.ptp((decided == model.classes_[1]).groupby(group).mean()) < limit + 0.02


def fit_on_grades(estimator, grades, rows=5000, **settings):
    model = SeldonianClassifier(estimator, PARITY, **settings)
    return model.fit(grades.X[:rows], (grades.y[:rows] >= 3).astype(int))


@pytest.mark.parametrize("name", MODELS)
def test_any_classifier_beats_the_best_constant(name, grades):
    model = fit_on_grades(MODELS[name](), grades)
    X, y = grades.X_new[:6000], grades.y_new[:6000] >= 3
    assert_useful_and_fair(model, X, y, X.M)
    assert type(model.estimator_) is type(model.estimator)
    scores = model.decision_function(X)
    assert scores[model.predict(X) == 1].min() > scores[model.predict(X) == 0].max()


def test_a_torch_network_through_skorch(grades):
    skorch, torch = pytest.importorskip("skorch"), pytest.importorskip("torch")
    torch.manual_seed(0)
    layers = torch.nn.Sequential(torch.nn.Linear(9, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))
    network = skorch.NeuralNetClassifier(
        layers, criterion=torch.nn.CrossEntropyLoss, max_epochs=4, lr=0.2, verbose=0
    )
    X, X_new = (part.to_numpy(np.float32)[:, 2:] for part in (grades.X[:5000], grades.X_new))
    model = SeldonianClassifier(network, PARITY)
    model.fit(X, (grades.y[:5000] >= 3).astype(int), sensitive_features=grades.X.M[:5000])
    assert model.certificate_.passed
    assert model.score(X_new, grades.y_new >= 3) > 0.58


def test_a_frozen_model_is_tuned_and_never_refitted(grades):
    trained = LogisticRegression().fit(grades.X.iloc[-4000:, 2:], (grades.y[-4000:] >= 3) * 1)
    weights = trained.coef_.copy()
    with pytest.warns(UserWarning, match="frozen estimator must never have seen these rows"):
        model = fit_on_grades(FrozenEstimator(trained), grades)
    assert_useful_and_fair(model, grades.X_new, grades.y_new >= 3, grades.X_new.M)
    np.testing.assert_array_equal(model.estimator_.coef_, weights)


def test_the_fitted_copy_keeps_its_monotone_constraint(grades):
    model = fit_on_grades(boosting(monotonic_cst={"exam3": -1}), grades)
    X = grades.X_new.iloc[:500, 2:]
    before, after = (
        model.estimator_.predict_proba(x)[:, 1] for x in (X, X.assign(exam3=X.exam3 + 1))
    )
    assert (after <= before).all()


def test_class_weights_name_the_users_own_labels(loans):
    def rate(weight):
        inner = LogisticRegression(class_weight={"repaid": weight, "defaulted": 1})
        model = SeldonianClassifier(inner, "demographic_parity(sex) <= 0.15").fit(loans.X, loans.y)
        return (model.estimator_.predict(loans.X_new.drop(columns="sex")) == "repaid").mean()

    assert rate(8) > rate(1) + 0.15


@pytest.mark.parametrize("final", [LogisticRegression(), DecisionTreeClassifier(max_depth=6)])
def test_a_pipeline_with_a_column_transformer(final, adult):
    columns = make_column_transformer(
        (StandardScaler(), ["age", "education-num", "capital-gain", "hours-per-week"]),
        (OneHotEncoder(handle_unknown="ignore"), ["occupation", "relationship"]),
    )
    model = SeldonianClassifier(make_pipeline(columns, final), "demographic_parity(sex) <= 0.1")
    with refused("withheld-column", naming="'relationship'"):
        model.fit(adult.X[:10_000], adult.y[:10_000])
    model.set_params(allow=["relationship"]).fit(adult.X[:10_000], adult.y[:10_000])
    assert_useful_and_fair(model, adult.X_new, adult.y_new, adult.X_new.sex)
    if isinstance(final, DecisionTreeClassifier):
        leaves = model.estimator_[-1].apply(model.estimator_[0].transform(adult.X_new))
        assert pd.Series(model.predict(adult.X_new)).groupby(leaves).nunique().max() == 1


@pytest.mark.parametrize(
    "make",
    [boosting, lightgbm, lambda: xgboost(enable_categorical=True)],
    ids=["hist", "lgb", "xgb"],
)
def test_boosted_trees_take_categories_and_missing_values(make, adult):
    X = pd.concat([adult.X[:8000], adult.X_new])
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = SeldonianClassifier(make(), "demographic_parity(sex) <= 0.1")
    model.fit(X[:8000], adult.y[:8000] == ">50K")
    assert_useful_and_fair(model, X[8000:], adult.y_new == ">50K", X.sex[8000:])


def test_a_pipeline_on_a_list_of_texts(adult):
    def texts(X):
        return (X.education + " " + X.relationship + " " + X.occupation.fillna("")).tolist()

    inner = make_pipeline(CountVectorizer(), LogisticRegression())
    model = SeldonianClassifier(inner, "demographic_parity(sex) <= 0.12")
    model.fit(texts(adult.X[:6000]), adult.y[:6000], sensitive_features=adult.X.sex[:6000])
    assert model.score(texts(adult.X_new), adult.y_new) > (adult.y_new == "<=50K").mean() + 0.02


def test_the_default_model_on_adult_without_its_sex_column(adult):
    model = SeldonianClassifier(constraints="demographic_parity(sex) <= 0.1").fit(adult.X, adult.y)
    blind = adult.X_new.drop(columns="sex")
    assert_useful_and_fair(model, blind, adult.y_new, adult.X_new.sex, limit=0.09)
    assert model.score(blind, adult.y_new) >= 0.838


def test_the_default_model_on_credit_cards(shared):
    X = pd.read_csv(shared / "data" / "credit-card-clients.csv")
    y = X.pop("default payment")
    model = SeldonianClassifier(constraints="gap(PR, SEX) <= 0.05").fit(X[:10_000], y[:10_000])
    assert_useful_and_fair(model, X[10_000:], y[10_000:], X.SEX[10_000:], limit=0.05)


GPA_CONSTRAINTS = {
    "min((PR | [M])/(PR | [F]),(PR | [F])/(PR | [M])) >= 0.9": lambda r: (
        0.9 - min(r.all_) / max(r.all_)
    ),
    "abs((PR | [M]) - (PR | [F])) <= 0.1": lambda r: np.ptp(r.all_) - 0.1,
    "abs((FNR | [M]) - (FNR | [F])) + abs((FPR | [M]) - (FPR | [F])) <= 0.15": (
        lambda r: np.ptp(r.high) + np.ptp(r.low) - 0.15
    ),
    "abs((FNR | [M]) - (FNR | [F])) <= 0.1": lambda r: np.ptp(r.high) - 0.1,
    "abs((FPR | [M]) - (FPR | [F])) <= 0.1": lambda r: np.ptp(r.low) - 0.1,
}
GPA_MODELS = {
    "tree": DecisionTreeClassifier(max_depth=5),
    "forest": ensemble.RandomForestClassifier(50, max_depth=5, max_samples=0.4),
    "logistic": LogisticRegression(),
}


@pytest.mark.parametrize("constraint", GPA_CONSTRAINTS, ids=["di", "dp", "odds", "fnr", "fpr"])
@pytest.mark.parametrize("name", GPA_MODELS)
def test_the_five_gpa_constraints_certify_on_the_full_pool(name, constraint, grades):
    model = SeldonianClassifier(GPA_MODELS[name], constraint).fit(grades.X, grades.y >= 3)
    assert model.certificate_.passed
    decided, high = pd.Series(model.predict(grades.X_new), grades.X_new.index), grades.y_new >= 3
    assert (decided == high).mean() > 0.57
    sets = {"all_": decided, "high": decided[high], "low": decided[~high]}
    rates = pd.DataFrame({key: part.groupby(grades.X_new.M).mean() for key, part in sets.items()})
    assert GPA_CONSTRAINTS[constraint](rates) < 0.03  # Sampling error of the held-out rows.


def bands(gpa):
    return pd.cut(gpa, [-1, 2.5, 3.3, 5], labels=["low", "middle", "top"])


@pytest.mark.parametrize("randomized", [False, True])
@pytest.mark.parametrize("name", ["tree", "forest", "logistic", "boosted"])
def test_multiclass_on_gpa_bands(name, randomized, grades):
    inner = named_model(name, **({"max_iter": 15} if name == "boosted" else {}))
    constraints = ["gap(PR_[top], M) <= 0.07", "gap(CM_[low,top], M) <= 0.1"]
    model = SeldonianClassifier(inner, constraints, randomized=randomized)
    model.fit(grades.X[:7000], bands(grades.y[:7000]))
    X, truth = grades.X_new, bands(grades.y_new)
    assert model.classes_.tolist() == ["low", "middle", "top"]
    chances = model.predict_proba(X)
    accuracy = chances[np.arange(len(X)), truth.cat.codes].mean()
    assert accuracy > truth.value_counts(normalize=True).max() + 0.03
    assert abs(chances[X.M == 1, 2].mean() - chances[X.M == 0, 2].mean()) < 0.085
    if not randomized:
        np.testing.assert_array_equal(model.decision_function(X).argmax(1), chances.argmax(1))


def test_a_rule_for_an_imbalanced_problem(bank):
    def fit(objective):
        model = SeldonianClassifier(
            named_model("logistic"),
            "gap(PR, marital in [married, single]) <= 0.1",
            minimize=objective,
            pos_label="yes",
        )
        decided = model.fit(bank.X, bank.y).predict(bank.X_new) == "yes"
        wanted = bank.y_new == "yes"
        assert roc_auc_score(wanted, model.decision_function(bank.X_new)) > 0.8
        return 1 - decided[wanted].mean(), decided[~wanted].mean()

    by_error, balanced = fit("ERR"), fit("FNR + FPR")
    assert balanced[0] < by_error[0] - 0.2
    assert sum(balanced) < min(0.5, sum(by_error) - 0.1)


def test_the_default_model_on_bank_with_costs(bank):
    model = SeldonianClassifier(
        constraints="gap(PR, age >= 40) <= 0.1", minimize="5*FN + FP", pos_label="yes"
    ).fit(bank.X, bank.y)
    decided, wanted = model.predict(bank.X_new) == "yes", bank.y_new == "yes"
    assert (5 * (wanted & ~decided) + (decided & ~wanted)).mean() < 0.75 * 5 * wanted.mean()
