"""fairbound audit"""

from dataclasses import replace
from typing import Annotated

import fairbound
from fairbound.cli.app import Data, command
from fairbound.cli.console import check_outputs, show, step, write_report
from fairbound.cli.options import Question, Reading, Showing, option


@command(
    "fairbound audit log.parquet --prediction decision --positive approved \\",
    '    --constraint "disparate_impact(race) >= 0.8"',
    "fairbound audit scores.csv --target repaid --prediction score --threshold 0.5 --json \\",
    '    --constraint "equalized_odds(sex) <= 0.1"',
)
def audit(
    data: Data,
    question: Question,
    showing: Showing,
    reading: Reading,
    predictions: Annotated[
        list[str],
        option(
            "--prediction",
            "COL",
            "The column of decisions, scores or numbers. With --randomized, the chance of the "
            "positive label, or one such option for each label.",
        ),
    ],
    counts: Annotated[
        str | None, option("--counts", "COL", "How many people each row of decisions stands for.")
    ] = None,
    threshold: Annotated[
        float | None, option("--threshold", "X", "Scores at or above this count as high.")
    ] = None,
    score_label: Annotated[
        str | None,
        option(
            "--score-label", "LABEL", "The label that a high score points to. [default: --positive]"
        ),
    ] = None,
) -> int:
    """Certify the decisions of any existing system.

    The system must not have been trained on these rows. Each constraint comes out certified,
    violated or inconclusive. --target is needed only where a constraint reads the true outcomes.
    """
    check_outputs([showing.report], [data, reading.metadata])
    settings = question.settings()
    recipe = fairbound.Recipe.of(fairbound.Spec(**settings), **question.roles(reading))
    if question.target is None and recipe.target in predictions:
        recipe = replace(recipe, target=None)
    if len(predictions) > 1 and not question.randomized:
        message = "Give one `y_pred`. Several are chances, and need `randomized=True`."
        raise fairbound.Code.CONFLICTING_SETTINGS(message)
    hard = not (recipe.numbers or question.randomized or threshold is not None)
    with step("Reading the table"):
        settings |= recipe.read_decisions(
            data, predictions, hard=hard, score_label=score_label, people=counts
        )
    with step("Testing"):
        settings.pop("task", None)
        certificate = fairbound.audit(threshold=threshold, **settings)
    show(certificate, showing)
    write_report(showing, certificate)
    return 0 if certificate.passed else 1
