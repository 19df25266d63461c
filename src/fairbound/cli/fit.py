"""fairbound fit and fairbound policy, the commands that train"""

import ast
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fairbound
from fairbound.cli.app import Data, command
from fairbound.cli.console import check_outputs, note, recorded, say, show, step, write_report
from fairbound.cli.options import Logged, Question, Reading, Showing, Testing, Training, typed
from fairbound.errors import Code

_WORDS = {"true": True, "false": False, "none": None}
_COLUMNS = "actions", "rewards", "propensities", "episodes"
_NOT_FOR_POLICIES = "target", "pos_label", "task", "y_range", "randomized", "safety_test"


@dataclass(frozen=True)
class Fitting:
    """What both commands take."""

    table: Data
    question: Question
    training: Training
    testing: Testing
    showing: Showing
    reading: Reading


@command(
    'fairbound fit adult.csv --target outcome --positive ">50K" --out adult.model \\',
    '    --constraint "demographic_parity(sex) <= 0.1"',
    "fairbound fit cards.csv --target default --model tree --set max_depth=8 --dry-run \\",
    '    --constraint "equalized_odds(sex) <= 0.1" --minimize "5*FN + FP"',
)
def fit(given: Fitting) -> int:
    """Train a model and certify it.

    The promise is for one attempt on a table, so try limits and models with --dry-run first.
    """
    return _train(given, None)


@command(
    "fairbound policy lessons.csv --action tutorial --reward score --reward-range 0 10 \\",
    '    --propensity chance --constraint "lowest(Improvement, gender) >= 0" --out lessons.model',
    without=[*_NOT_FOR_POLICIES, "minimize", "optimizer", "strategy", "alternatives"],
)
def policy(logged: Logged, given: Fitting) -> int:
    """Learn a policy from logged decisions and certify it.

    The model predicts rewards. With --metadata, the log's columns have the Toolkit's names.
    """
    return _train(given, logged)


def _train(given: Fitting, logged: Logged | None) -> int:
    """Check that the options go together, and read the table or the log."""
    question, training, testing = given.question, given.training, given.testing
    inputs = [given.table, testing.safety, testing.split, given.reading.metadata]
    check_outputs([training.out, given.showing.report], inputs)
    if not question.constraints:
        raise Code.MISSING_SETTING("A fit needs `constraints`. Give at least one.")
    if training.safety_fraction is not None and (testing.safety or testing.split):
        raise Code.CONFLICTING_SETTINGS("Give only one of `safety_fraction`, `safety` and `split`.")
    if training.alternatives and not training.dry_run:
        raise Code.CONFLICTING_SETTINGS("`alternatives` is for `dry_run`. Add that.")
    settings = typed(training, but=["model", "settings", "out", "dry_run", "alternatives"])
    with suppress(KeyError, ValueError):
        settings["safety_fraction"] = float(settings["safety_fraction"])
    if logged:
        settings |= typed(logged, but=_COLUMNS) | {"task": "policy"}
    spec = fairbound.Spec(**question.settings(), **settings)
    recipe = fairbound.Recipe.of(spec, **question.roles(given.reading))
    recipe = recipe.for_log(**typed(logged, but=settings)) if logged else recipe
    with step("Reading the table"):
        model = fairbound.make_estimator(spec, training.model, **_model_settings(training))
        data = recipe.read(given.table, **vars(testing))
    return _finish(model, data, testing.safety or given.table, training, given.showing)


def _finish(model: Any, data: Any, tested: Path, training: Training, showing: Showing) -> int:
    """Forecast; or fit, count the attempt on the `tested` file, and save. Then show the result."""
    model.set_params(**data.settings)
    if training.dry_run:
        with step("Forecasting from the training rows"):
            forecast = model.forecast(data)
            if training.alternatives:
                forecast = forecast.comparing(model.alternatives(data))
        show(forecast, showing)
        note("\nThis was a dry run: no model was written, and no attempt was spent.")
        write_report(showing, forecast)
        return 0

    with step(f"Fitting and testing on {len(data.y):,} rows"):
        warnings.simplefilter("ignore", fairbound.OutcomeWarning)
        model.certificate_ = certificate = recorded(model.fit(data).certificate_, tested)
    if certificate.passed and training.out is not None:
        fairbound.save(model, training.out)
    show(certificate, showing)
    if certificate.passed and not showing.json:
        _show_rule(model)
    note(f"\n{_outcome(certificate, training.out)}")
    write_report(showing, model, data)
    return 0 if certificate.passed else 1


def _show_rule(model: Any) -> None:
    """Print a model that is simple enough to read."""
    if hasattr(model, "actions_"):
        if not model.certificate_.columns_used:
            chances = zip(model.actions_, model.predict_proba(None)[0], strict=True)
            say("\nChance of each action\n" + "\n".join(f"{a}: {p:.4f}" for a, p in chances))
    elif (inspection := model.inspect()).tree is not None:
        say(f"\nRules\n{fairbound.tree_rules(model)}")
    elif inspection.scorecard is not None:
        say(f"\nScorecard\n{inspection.scorecard.to_string(index=False)}")
        if inspection.cutoff is not None:
            say(f"A total above {inspection.cutoff:.6g} favours {model.classes_[1]}.")


def _model_settings(training: Training) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for text in training.settings or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise Code.BAD_SETTING(f"--set takes a setting, such as max_depth=8; got {text!r}.")
        found[key] = _WORDS.get(value.lower(), value)
        with suppress(ValueError, SyntaxError, TypeError):
            found[key] = ast.literal_eval(value)
    return found


def _outcome(certificate: Any, out: Path | None) -> str:
    if certificate.passed:
        unsaved = "The model was not saved. The same command with --out MODEL gives it again."
        return f"Wrote the model to {out}." if out else unsaved
    earlier = f" The file {out} is from an earlier fit." if out and out.is_file() else ""
    if certificate.is_untrained:
        return f"No model was written.{earlier} You may change the constraints and fit again."
    once = "The promise is for one attempt: k fits on the same rows promise only k times delta."
    return f"No model was written.{earlier}\n{once}\nTry limits and models with --dry-run first."
