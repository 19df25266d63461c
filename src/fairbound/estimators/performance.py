"""What a rule is worth, beside the constants that meet the constraints. None of it is certified."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr, stdtrit

from fairbound._types import Array
from fairbound.language.arithmetic import evaluate
from fairbound.language.tree import Constraint
from fairbound.outlook.margins import term_values
from fairbound.safety.evidence import Evidence
from fairbound.safety.lowering import Term

CLEARLY = 3.0  # Standard errors by which a model must trail a constant to be withheld.


def value(constraint: Constraint, evidence: Evidence) -> float:
    """The observed value of a constraint's subject."""
    means = {variable: evidence.mean(variable) for variable in constraint.variables}
    return float(evaluate(constraint.subject, means))


def best_constant(
    model: Evidence,
    evidence: Callable[[Array], Evidence],
    objective: Constraint,
    constraints: Sequence[Constraint],
) -> Evidence | None:
    """The evidence of the best constant prediction that meets the constraints, if there is one."""
    rows = model.rows
    constants = np.arange(len(rows.target.classes or ()))
    if not len(constants):
        deciles = np.quantile(rows.labels, np.arange(1, 10) / 10)
        means = [rows.labels.mean(), model.outputs.values.mean()]
        constants = np.append(deciles, means).clip(*rows.target.limits)
    values = np.array([value(objective, evidence(np.full(rows.size, c))) for c in constants])
    for constant in constants[np.argsort(values)][: np.count_nonzero(~np.isnan(values))]:
        found = evidence(np.full(rows.size, constant))
        if all(_meets(constraint, found) for constraint in constraints):
            return found
    return None


def _meets(constraint: Constraint, evidence: Evidence) -> bool:
    if not all(evidence.size(variable.rows) for variable in constraint.variables):
        return False
    # Refusing everyone gives a ratio of 0 to 0. That cannot be certified, but treats all alike.
    return not constraint.sign * (value(constraint, evidence) - constraint.limit) > 1e-12


def difference_error(objective: Constraint, first: Evidence, second: Evidence) -> float:
    """The standard error of the difference in the objective between two rules on the same rows."""
    difference = _influence(objective, first) - _influence(objective, second)
    # On few rows the error is itself uncertain, and Student's quantile allows for that.
    widening = stdtrit(max(len(difference) - 1, 1), ndtr(CLEARLY)) / CLEARLY
    return float(widening * math.sqrt(difference @ difference))


def _influence(objective: Constraint, evidence: Evidence) -> Array:
    """What each row adds to the objective's error, to first order."""
    means = {variable: evidence.mean(variable) for variable in objective.variables}
    influence, here = np.zeros(evidence.rows.size), evaluate(objective.subject, means)
    for variable, mean in means.items():
        step = 1e-6 * max(abs(mean), 1.0)
        slope = (evaluate(objective.subject, means | {variable: mean + step}) - here) / step
        found = evidence.find(variable.rows)
        influence[found] += slope * (term_values(evidence, Term.of(variable)) - mean) / len(found)
    return influence
