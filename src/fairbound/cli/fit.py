"""fairbound fit"""

import ast
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import fairbound
from fairbound.cli.app import Data, command
from fairbound.cli.console import check_outputs, note, recorded, say, show, step, write_report
from fairbound.cli.options import Question, Reading, Showing, Testing, Training, option, typed

_WORDS = {"true": True, "false": False, "none": None}


@command(
    'fairbound fit adult.csv --target outcome --positive ">50K" --out adult.model \\',
    '    --constraint "demographic_parity(sex) <= 0.1"',
    "fairbound fit cards.csv --target default --model tree --set max_depth=8 --dry-run \\",
    '    --constraint "equalized_odds(sex) <= 0.1" --minimize "5*FN + FP"',
    "fairbound fit grades.csv --target grade --y-range 0 20 --report grades.html \\",
    '    --constraint "gap(Mean_Error, sex) <= 2"',
)
def fit(
    table: Data,
    question: Question,
    training: Training,
    testing: Testing,
    showing: Showing,
    reading: Reading,
    out: Annotated[
        Path | None, option("--out", "MODEL", "Save the model, if it is certified.")
    ] = None,
    dry_run: Annotated[
        bool, option("--dry-run", None, "Forecast the outcome from the training rows alone.")
    ] = False,
    alternatives: Annotated[
        bool, option("--alternatives", None, "With --dry-run, compare other models and rules.")
    ] = False,
) -> int:
    """Train a model and certify it.

    The promise is for one attempt on a table, so try limits and models with --dry-run first.
    """
    check_outputs([out, showing.report], [table, testing.safety, testing.split, reading.metadata])
    if not question.constraints:
        raise fairbound.Code.MISSING_SETTING("A fit needs `constraints`. Give at least one.")
    if training.safety_fraction is not None and (testing.safety or testing.split):
        message = "`safety_fraction` excludes `safety` and `split`. Give one of them."
        raise fairbound.Code.CONFLICTING_SETTINGS(message)
    if alternatives and not dry_run:
        raise fairbound.Code.CONFLICTING_SETTINGS("`alternatives` is for `dry_run`. Add that.")
    settings = question.settings() | typed(training, but=("model", "settings"))
    with suppress(KeyError, ValueError):
        settings["safety_fraction"] = float(settings["safety_fraction"])
    spec = fairbound.Spec(**settings)
    recipe = fairbound.Recipe.of(spec, **question.roles(reading))
    with step("Reading the table"):
        model = fairbound.make_estimator(spec, training.model, **model_settings(training.settings))
        data = recipe.read(table, **vars(testing))
    model.set_params(**data.settings)
    wanted: dict[str, Any] = {"out": out, "dry_run": dry_run, "alternatives": alternatives}
    return finish(model, data, testing.safety or table, showing=showing, **wanted)


def finish(
    model: Any,
    data: Any,
    table: Path,
    *,
    out: Path | None,
    dry_run: bool,
    showing: Showing,
    alternatives: bool = False,
) -> int:
    """Forecast; or fit, count the attempt on the tested `table`, and save. Then show the result."""
    if dry_run:
        with step("Forecasting from the training rows"):
            forecast = model.forecast(data)
            forecast = forecast.comparing(model.alternatives(data)) if alternatives else forecast
        show(forecast, showing)
        note("\nThis was a dry run: no model was written, and no attempt was spent.")
        write_report(showing, forecast)
        return 0

    with step(f"Fitting and testing on {len(data.y):,} rows"):
        warnings.simplefilter("ignore", fairbound.OutcomeWarning)
        model.certificate_ = certificate = recorded(model.fit(data).certificate_, table)
    if certificate.passed and out is not None:
        fairbound.save(model, out)
    show(certificate, showing)
    if certificate.passed and not showing.json:
        if (inspection := model.inspect()).tree is not None:
            say(f"\nRules\n{fairbound.tree_rules(model)}")
        if inspection.scorecard is not None:
            say(f"\nScorecard\n{inspection.scorecard.to_string(index=False)}")
            if inspection.cutoff is not None:
                say(f"A total above {inspection.cutoff:.6g} favours {model.classes_[1]}.")
    note(f"\n{_outcome(certificate, out)}")
    write_report(showing, model, data)
    return 0 if certificate.passed else 1


def model_settings(texts: list[str] | None) -> dict[str, Any]:
    """What --set gave."""
    found: dict[str, Any] = {}
    for text in texts or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            message = f"--set takes a model setting, such as max_depth=8; got {text!r}."
            raise fairbound.Code.BAD_SETTING(message)
        found[key] = _WORDS.get(value.lower(), value)
        with suppress(ValueError, SyntaxError, TypeError):
            found[key] = ast.literal_eval(value)
    return found


def _outcome(certificate: Any, out: Path | None) -> str:
    if certificate.passed and out is not None:
        return f"Wrote the model to {out}."
    if certificate.passed:
        return "The model was not saved. The same command with --out MODEL gives it again."
    earlier = f" The file {out} is from an earlier fit." if out and out.is_file() else ""
    if certificate.is_untrained:
        return f"No model was written.{earlier} You may change the constraints and fit again."
    return (
        f"No model was written.{earlier}\nThe promise is for one attempt: k fits on the same rows "
        "promise only k times delta.\nTry limits and models with --dry-run, which spends none."
    )
