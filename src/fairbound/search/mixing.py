"""Mix randomized rules with a constant, so that even few rows can certify them.

A linear check of the mixture is the same mixture of the two checks, margin included, so the
longest span that fits has a closed form.
"""

from collections.abc import Callable, Sequence

import numpy as np

from fairbound.core.types import Array
from fairbound.core.walk import Rule
from fairbound.models.rules import Shrunk
from fairbound.search.cells import Cells
from fairbound.search.interface import Candidate
from fairbound.search.margins import Prediction


class Mixing:
    """Keeps, for each z-score, the best mixture among the rules that it is shown."""

    def __init__(self, cells: Cells, levels: Sequence[float]) -> None:
        self._predictor = predictor = cells.predictor
        pure, even = np.eye(cells.classes), np.full(cells.classes, 1 / cells.classes)
        bases = np.vstack([*(pure * share + even * (1 - share) for share in (1, 0.9, 0.5)), even])
        means = cells.means(bases @ cells.constants)
        values, objectives = predictor.values(means), predictor.objective_values(means)
        # A constant is of use if it meets the checks, and no better one has as much to spare.
        self._constants = []
        for index in np.flatnonzero(predictor.lowest(-values) > 1e-9):
            alike = np.isclose(values, values[:, [index]], atol=1e-6).all(axis=0)
            if objectives[index] <= objectives[alike].min():
                spare = np.maximum(-values[:, [index]], 0.0) + 1e-15
                self._constants.append((bases[index], spare, objectives[index]))
        # For each level: the objective, the rule's position, the constant's position, the span.
        self._best = dict.fromkeys(levels if self._constants else (), (np.inf, 0, 0, 1.0))

    def consider(self, prediction: Prediction, objective: Array, start: int) -> None:
        """Look at the rules from position `start` on."""
        for level in self._best:
            excess = np.maximum(prediction.value + prediction.margin + level * prediction.error, 0)
            for constant, (_, spare, base_objective) in enumerate(self._constants):
                spans = self._predictor.lowest(spare / (spare + excess))
                mixed = base_objective + spans * (objective - base_objective)
                index = int(mixed.argmin())
                found = (float(mixed[index]), start + index, constant, float(spans[index]))
                self._best[level] = min(self._best[level], found)

    def candidates(self, build: Callable[[int], Rule]) -> list[Candidate]:
        """The best mixtures, most cautious first; none if no constant meets the checks."""
        chosen: dict[tuple[int, int, float], Candidate] = {}
        for level, (objective, index, constant, span) in self._best.items():
            key = index, constant if span < 1 else 0, span  # At full span no constant is used.
            if key not in chosen:
                base, rule = self._constants[constant][0], build(index)
                rule = Shrunk(rule, base, span) if span < 1 else rule
                chosen[key] = Candidate(rule, objective, level)
        return list(chosen.values())
