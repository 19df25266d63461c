"""The cases of the sweep. Each action sets itself up, and returns the work to time."""

import contextlib
import io
import pickle
import pkgutil
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

import duckdb
import numpy as np

import fairbound
from fairbound import cli
from fairbound.core.bounds.registry import INEQUALITIES
from timing import synthetic

PARITY = "demographic_parity(group) <= 0.2"
FORMS = ("gap(PR, {})", "gap(TPR, {})", "gap(FPR, {})", "gap(ERR, {})", "gap(FNR + FPR, {})")
SPLITS = ("group", "region", "x3>=0", "x4>=0")
REGRESSION = {"classes": 0, "constraints": ["gap(Mean_Prediction, group) <= 0.15"]}
TUTORIAL = {"randomized": True, "optimizer": "kkt", "strategy": "doubled"}
TEN_TREES = {"model": "forest", "settings": {"n_estimators": 10}}
MISSED = {"missed": fairbound.Measure(lambda y, decided, X: 5.0 * (y > decided), (0, 5))}


@dataclass(frozen=True)
class Case:
    """An action, with the data and the model that it is about. No classes means regression."""

    action: object
    model: str = "tree"
    settings: dict = field(default_factory=dict)
    constraints: list = field(default_factory=lambda: [PARITY])
    groups: int = 2
    classes: int = 2
    options: dict = field(default_factory=dict)
    arguments: tuple = ()
    use: object = None

    @property
    def reads_files(self):
        return self.action in (command, use_model)

    def inner(self):
        return fairbound.named_model(self.model, regression=not self.classes, **self.settings)

    def table(self, rows):
        return synthetic.table(rows, groups=self.groups, classes=self.classes)

    def estimator(self):
        if self.classes:
            return fairbound.SeldonianClassifier(self.inner(), self.constraints, **self.options)
        options = {"y_range": (0, 1), **self.options}
        return fairbound.SeldonianRegressor(self.inner(), self.constraints, **options)


def verdict(passed):
    return "certified" if passed else "not certified"


def fit(case, rows):
    X, y = case.table(rows)
    return lambda: verdict(case.estimator().fit(X, y).certificate_.passed)


def forecast(case, rows):
    X, y = case.table(rows)
    return lambda: case.estimator().forecast(X, y)


def use_model(case, rows):
    model, (X, y) = pickle.loads(Path("model.pickle").read_bytes()), case.table(rows)
    return lambda: case.use(model, X, y)


def audit(case, rows):
    X, y = case.table(rows)
    rng = np.random.default_rng(1)
    if not case.classes:
        predicted, options = (y + rng.normal(0, 0.1, rows)).clip(0, 1), {"y_range": (0, 1)}
    elif case.options.keys() & {"randomized", "threshold"}:
        predicted, options = (y + 2 * rng.random(rows)) / 3, {}
    else:
        predicted, options = y.where(rng.random(rows) < 0.8, rng.permutation(y)), {}
    options |= {"X": X, "constraints": case.constraints, **case.options}
    return lambda: verdict(fairbound.audit(y, predicted, **options).passed)


def interval(case, rows):
    values = np.random.default_rng(0).beta(2, 5, rows)
    return lambda: fairbound.confidence_interval(values, **case.options)


def command(case, rows):
    def work():
        with contextlib.redirect_stderr(io.StringIO()) as messages:
            status = cli.main(case.arguments)
        if status > 1:
            raise RuntimeError(messages.getvalue())
        return "not certified" if status else None

    return work


def cli_fit(*more, data="table.csv", constraint=PARITY, **case):
    case = Case(command, **case)
    settings = [f"--set={name}={value}" for name, value in case.settings.items()]
    words = "fit", data, "--target=y", f"--constraint={constraint}", f"--model={case.model}"
    return replace(case, arguments=(*words, *settings, *more))


def cli_audit(data, *more):
    words = "audit", data, "--target=y", "--constraint=equalized_odds(group) <= 0.2"
    return Case(command, arguments=(*words, *more))


def prepare(rows):
    """Write the tables and the models that cases read, into the current folder."""
    case = Case(fit)
    X, y = case.table(rows)
    model = case.estimator().fit(X, y)
    Path("model.pickle").write_bytes(pickle.dumps(model))
    fairbound.save(model, "python.model")
    scores = (y + 2 * np.random.default_rng(1).random(rows)) / 3
    log = X[["group"]].assign(y=y, score=scores, decision=(scores > 0.5).astype(int))
    tables = {
        "table": X.assign(y=y),
        "log": log,
        "numbers": X.assign(y=Case(fit, classes=0).table(rows)[1]),
    }
    with duckdb.connect() as database:
        for name, table in tables.items():
            database.from_df(table).write_csv(f"{name}.csv")
            database.from_df(table).write_parquet(f"{name}.parquet")


def small_fit(model):
    case = Case(fit, model)
    X, y = case.table(500)
    return case.estimator().fit(X, y), X, y


def warm_up():
    """Import all that the cases import late, so that forked children start with it."""
    for name in fairbound.__all__:
        getattr(fairbound, name)
    for module in pkgutil.iter_modules(cli.__path__, "fairbound.cli."):
        import_module(module.name)
    with contextlib.redirect_stdout(io.StringIO()):
        cli.main(["fit", "--help"])
    for model in ("tree", "logistic"):
        fairbound.make_report(*small_fit(model))


def many_constraints(count):
    return [f"{form.format(split)} <= 0.2" for split in SPLITS for form in FORMS][:count]


def per_class(count):
    return {"classes": count, "constraints": [f"gap(PR_[{k}], group) <= 0.1" for k in range(count)]}


def _sweeps():
    for model in ("tree", "logistic"):
        for count in (5, 20, 50):
            yield f"fit {model}, {count} groups", Case(fit, model, groups=count)
        for count in (5, 20):
            constraints = many_constraints(count)
            yield f"fit {model}, {count} constraints", Case(fit, model, constraints=constraints)
        for count in (3, 10):
            yield f"fit {model}, {count} classes", Case(fit, model, **per_class(count))
    for count in (10, 100, 1000, 10_000):
        settings = {"max_depth": None, "max_leaf_nodes": count}
        yield f"fit tree, {count} leaves", Case(fit, settings=settings)


CASES = {
    **{f"fit {model}": Case(fit, model) for model in ("tree", "logistic", "boosted")},
    "fit forest of 10": Case(fit, **TEN_TREES),
    "fit tree, randomized": Case(fit, options={"randomized": True}),
    "fit tree, betting": Case(fit, options={"inequality": "betting"}),
    "fit tree, classic test": Case(fit, options={"safety_test": "classic"}),
    "fit tree, predictive parity": Case(fit, constraints=["predictive_parity(group) <= 0.1"]),
    "fit tree, own measure": Case(fit, constraints=["missed <= 0.6"], options={"measures": MISSED}),
    "fit logistic, threshold": Case(fit, "logistic", options={"optimizer": "threshold"}),
    **dict(_sweeps()),
    **{f"fit kkt {model}": Case(fit, model, options=TUTORIAL) for model in ("tree", "logistic")},
    "fit kkt forest of 10": Case(fit, **TEN_TREES, options=TUTORIAL),
    **{
        f"fit regression {model}": Case(fit, model, **REGRESSION)
        for model in ("tree", "linear", "boosted")
    },
    "fit regression linear, CVaRSQE": Case(
        fit, "linear", classes=0, constraints=["CVaRSQE <= 0.3"]
    ),
    **{f"forecast {model}": Case(forecast, model) for model in ("tree", "logistic")},
    "predict": Case(use_model, use=lambda model, X, y: model.predict(X)),
    "predict_proba": Case(use_model, use=lambda model, X, y: model.predict_proba(X)),
    "report": Case(
        use_model, use=lambda *fitted: fairbound.make_report(*fitted).save("report.html")
    ),
    "verify": Case(use_model, use=fairbound.verify),
    "save": Case(use_model, use=lambda model, X, y: fairbound.save(model, "saved.model")),
    "load": Case(use_model, use=lambda *_: fairbound.load("python.model")),
    "audit": Case(audit),
    "audit, 50 groups": Case(audit, groups=50, constraints=["equalized_odds(group) <= 0.2"]),
    "audit, 20 constraints": Case(audit, constraints=many_constraints(20)),
    "audit, 10 classes": Case(audit, **per_class(10)),
    "audit, scores": Case(audit, options={"threshold": 0.5}),
    "audit, randomized": Case(audit, options={"randomized": True}),
    "audit, regression": Case(audit, **REGRESSION),
    **{f"interval, {name}": Case(interval, options={"inequality": name}) for name in INEQUALITIES},
    "cli fit tree, CSV": cli_fit("--out=cli.model"),
    "cli fit tree, Parquet, report": cli_fit("--report=fit.html", data="table.parquet"),
    "cli fit boosted": cli_fit(model="boosted"),
    "cli fit kkt tree": cli_fit("--optimizer=kkt", "--randomized"),
    "cli fit regression linear": cli_fit(
        *("--y-range", "0", "1"),
        data="numbers.csv",
        constraint=REGRESSION["constraints"][0],
        model="linear",
        classes=0,
    ),
    "cli forecast": cli_fit("--dry-run"),
    "cli predict": Case(command, arguments=("predict", "python.model", "table.csv", "--out=p.csv")),
    "cli verify": Case(command, arguments=("verify", "python.model", "table.parquet")),
    "cli audit, CSV": cli_audit("log.csv", "--prediction=decision"),
    "cli audit, Parquet, report": cli_audit(
        "log.parquet", "--prediction=decision", "--report=a.html"
    ),
    "cli audit, randomized": cli_audit("log.csv", "--prediction=score", "--randomized"),
}
