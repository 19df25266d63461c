"""A table taken as a whole population, on which a constraint's value is exact."""

from typing import Any

import numpy as np
import pandas as pd

from fairbound.core.arithmetic import enclose
from fairbound.core.evidence import Evidence, Outputs
from fairbound.core.types import Constraint
from fairbound.data.dataset import Dataset
from fairbound.data.withholding import Columns, choose_columns
from fairbound.errors import as_tuple
from fairbound.tasks.sample import make_sample
from fairbound.tasks.spec import Spec


class Population:
    """The true values of constraints under any predictions. Nothing is tested or promised.

    The `spec` is resolved on all of `data`, whose `rows` make up the population. That gives its
    `constraints` and `objective`, each with a `text`, a `limit`, and a `sign`: 1 for at most.

    Examples
    --------
    >>> data = Dataset.of([[0]] * 4, [0, 1, 0, 1], sensitive_features=list("FFMM"))
    >>> population = Population(data, Spec(constraints="demographic_parity(sex) <= 0.1"))
    >>> population.value(population.constraints[0], [0, 1, 1, 1])
    0.5
    """

    def __init__(self, data: Dataset, spec: Spec, rows: slice = slice(None)) -> None:
        data = data.with_groups(spec.columns)
        sample = make_sample(spec, data, *spec.target.with_labels(data.y, learnt=False))
        self._sample, self.data, problem = sample.take(rows), data.take(rows), sample.problem
        self.task, self.objective = problem.task, problem.objective
        self.constraints = problem.constraints
        self.profiles, self.codes = self._sample.rows.profiles, self._sample.rows.labels

    def value(self, constraint: Constraint, predictions: Any) -> float:
        """A constraint's subject, under labels, numbers, or a frame with each label's chances."""
        outputs, rows = self.task.encode(predictions), self._sample.rows
        if (log := self._sample.log) is None:
            return Evidence(rows, Outputs(outputs, own=self._sample.own(outputs))).value(constraint)
        steps = log.whole(firsts := np.flatnonzero(log.steps == 0))  # A log gives only an estimate.
        returns = log.take(steps).returns(outputs[steps])
        return Evidence(rows.take(firsts), Outputs(outputs, own=returns)).value(constraint)

    def fallback(self, training: "Population") -> Any:
        """The predictions that stand in for no model: the best constant, or the logging policy."""
        if (log := self._sample.log) is None:
            constant = training.task.constants(training.codes, training.codes)[:1]
            return training.task.decode(constant).repeat(len(self.codes))
        actions, chances = list(self.task.classes or ()), log.propensities[:, None]
        taken = np.eye(len(actions), dtype=bool)[log.actions]
        others = (1 - chances) / (len(actions) - 1)
        return pd.DataFrame(np.where(taken, chances, others), columns=actions)

    def empty(self, constraint: Constraint) -> str | None:
        """A base variable that has no rows here, whatever the model."""
        empty = (v.text for v in constraint.variables if not self._sample.most_rows(v.rows))
        return next(empty, None)

    def extremes(self, constraint: Constraint, ends: tuple[Any, Any]) -> tuple[Any, Any]:
        """The least and greatest value of a constraint's subject, with every variable in `ends`."""
        return enclose(constraint.subject, dict.fromkeys(constraint.variables, ends))

    def columns(self) -> Columns:
        """What a model trained on these rows may read. Its `select` picks that from any table."""
        spec, everyone = self._sample.problem.spec, np.arange(len(self.codes))
        withheld = self.data.sensitive if spec.group_blind else {}
        return choose_columns(self.data.X, withheld, everyone, as_tuple(spec.drop))
