"""How well the model's columns reveal each group, measured out of sample on candidate rows."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from fairbound.data.frames import take
from fairbound.models.additive import Smoother
from fairbound.models.basis import CURVE, Basis
from fairbound.tasks.sample import Sample

_MOST_ROWS = 20_000
_FEWEST = 10  # Rows in a group, and outside it, that each half needs.
_NOISE = 3.0  # Standard errors above chance from which a column is named.
_NAMED, _TRIED = 3, 6


class Reveal(NamedTuple):
    """The AUC for one group: of the columns together, and of the best alone. None if too few."""

    group: str
    auc: float | None
    columns: list[tuple[str, float]]


class Proxies(NamedTuple):
    """The groups, most revealed first, and the rows that the measurement took."""

    rows: int
    groups: list[Reveal]


def find_proxies(training: Sample, names: tuple[str, ...]) -> Proxies | None:
    """Learn each group on half of the rows, and score the rest. None without groups or columns."""
    if not names or not training.problem.groups:
        return None
    some = training.take(slice(_MOST_ROWS))
    member, rows = some.membership().astype(float), len(some.y)
    learn, check = slice(rows // 2), slice(rows // 2, None)
    halves = member[learn], 1 - member[learn], member[check], 1 - member[check]
    sizes = np.array([half.sum(axis=0) for half in halves])
    found = [Reveal(str(group), None, []) for group in training.problem.groups]
    if len(enough := np.flatnonzero(sizes.min(axis=0) >= _FEWEST)):
        basis = Basis.learn(known := take(some.X, learn), CURVE, most=rows)
        smoother, design = Smoother(basis, known), basis.design(take(some.X, check))
        together = design @ smoother.fit(member[learn])[0]
        alone, explained = smoother.fit_each(member[learn])
    for k in enough:
        truth, likeliest = member[check, k], np.argsort(-explained[:, k])[:_TRIED]
        floor = 0.5 + _NOISE * np.sqrt((len(truth) + 1) / (12 * sizes[2:, k].prod()))
        points = {names[i]: design[:, basis.spans[i]] @ alone[basis.spans[i], k] for i in likeliest}
        aucs = {name: float(roc_auc_score(truth, each)) for name, each in points.items()}
        best = sorted((pair for pair in aucs.items() if pair[1] > floor), key=lambda p: -p[1])
        # Idle columns can blur the joint model, but all together reveal what any one does.
        auc = max([float(roc_auc_score(truth, together[:, k])), *(score for _, score in best)])
        found[k] = Reveal(found[k].group, auc, best[:_NAMED])
    return Proxies(rows, sorted(found, key=lambda reveal: -(reveal.auc or -1)))
