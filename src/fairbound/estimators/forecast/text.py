"""Put a forecast into words."""

import textwrap
from collections.abc import Iterator

from fairbound.estimators.forecast.results import CAVEAT, Forecast, LimitForecast, Scenario
from fairbound.estimators.trial import LITTLE_LEAD
from fairbound.outlook.chance import LIKELY
from fairbound.safety.summary import printable

_WIDTH = 92


def measure_name(forecast: Forecast) -> str:
    return "accuracy" if forecast.minimize == "ERR" else forecast.minimize


def measure_value(forecast: Forecast, objective: float) -> float:
    return 1 - objective if forecast.minimize == "ERR" else objective


def describe(forecast: Forecast) -> str:
    paragraphs = [
        f"Forecast: the chance that a fit passes is {_percent(forecast.chance)}.",
        *_worth(forecast),
        *_rows(forecast),
        *(_limit(forecast, constraint) for constraint in forecast.constraints),
        *forecast.notes,
        CAVEAT,
    ]
    return "\n\n".join(textwrap.fill(printable(text), _WIDTH) for text in paragraphs)


def _percent(chance: float) -> str:
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"about {chance:.0%}"


def _shown(forecast: Forecast, objective: float) -> str:
    return f"{measure_value(forecast, objective):#.3g}"


def _kept(forecast: Forecast, objective: float) -> float:
    """The share that a model keeps of the plain one's lead over a constant."""
    plain, constant = forecast.plain_objective, forecast.constant_objective
    if plain is None or constant is None:
        return 1.0
    return (constant - objective) / max(abs(constant - plain), 1e-12)


def _outcome(forecast: Forecast, objective: float) -> str:
    text = f"{measure_name(forecast)} about {_shown(forecast, objective)}"
    if (kept := _kept(forecast, objective)) >= LITTLE_LEAD:
        return text
    return f"{text} ({'little' if kept > 0 else 'no'} better than a constant)"


def _worth(forecast: Forecast) -> Iterator[str]:
    sentences = []
    if forecast.objective is not None:
        sentences.append(f"If it passes, expect {_outcome(forecast, forecast.objective)}.")
    if forecast.plain_objective is not None:
        constant = ". No constant prediction meets the constraints"
        if forecast.constant_objective is not None:
            shown = _shown(forecast, forecast.constant_objective)
            constant = f", and the best constant prediction that meets the constraints has {shown}"
        sentences.append(
            f"With no constraint the model has {measure_name(forecast)} "
            f"{_shown(forecast, forecast.plain_objective)}{constant}."
        )
    if sentences:
        yield " ".join(sentences)


def _rows(forecast: Forecast) -> Iterator[str]:
    if not forecast.by_rows:
        return
    if forecast.rows_needed is None:
        yield (
            "Rows: more rows will not help, unless they train a better model. No rule on this one "
            f"is likely to pass even with {forecast.by_rows[-1].rows:,}. Loosen a limit, or change "
            "the model or its columns."
        )
        return
    text = f"Rows: the {forecast.rows:,} at hand are enough for a likely pass ({LIKELY:.0%})."
    if forecast.rows_needed > forecast.rows:
        text = (
            f"Rows: about {forecast.rows_needed:,} would make a pass likely ({LIKELY:.0%}); the "
            f"table has {forecast.rows:,}."
        )
    said = [] if forecast.objective is None else [_outcome(forecast, forecast.objective)]
    for scenario in forecast.by_rows[1:]:
        if scenario.rows >= forecast.rows_needed and scenario.objective is not None:
            outcome = _outcome(forecast, scenario.objective)
            if outcome not in said:
                text += f" With {scenario.rows:,}, expect {outcome}."
                said.append(outcome)
    yield text


def _limit(forecast: Forecast, constraint: LimitForecast) -> str:
    limits = [scenario.limit for scenario in constraint.curve]
    if constraint.tightest_limit is None:
        return f"{constraint.text}: no limit was found that is likely to certify on these rows."

    def words(scenario: Scenario) -> str:
        text = f"{constraint.operator} {scenario.limit:g}"
        if scenario.objective is None:
            return text
        return f"{text}, with {_outcome(forecast, scenario.objective)}"

    likely = constraint.curve[limits.index(constraint.tightest_limit) :]
    alone = ", without the other constraints," if constraint.alone else ""
    text = f"{constraint.text}: the tightest limit likely to certify{alone} is {words(likely[0])}."
    good = [s for s in likely if s.objective is not None and _kept(forecast, s.objective) >= 0.5]
    if good and good[0] is not likely[0]:
        text += f" To keep most of the model's lead over a constant, try {words(good[0])}."
    return text
