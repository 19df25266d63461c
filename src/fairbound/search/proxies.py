"""How well the model's columns reveal each group, measured out of sample on candidate rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from fairbound.core.types import Array
from fairbound.tasks.sample import Sample

_MOST_ROWS = 20_000
_MOST_VALUES = 40  # A column with more numbers than this is cut into bands.
_BINS = 16
_MOST_SPARSE = 300  # Columns of a sparse matrix that are looked at one by one.
_MOST_JOINED = 50  # Columns in the model of all columns together.
_FEWEST = 10  # Rows in a group, and outside it, that each half needs.
_PENALTY = 10.0  # As many rows' worth of pull towards "reveals nothing".
_NOISE = 3.0  # Standard errors above chance from which a column is named.
_NAMED = 3


@dataclass(frozen=True)
class Reveal:
    """The AUC for one group: of the columns together, and of the best alone. None if too few."""

    group: str
    auc: float | None
    columns: list[tuple[str, float]]


@dataclass(frozen=True)
class Proxies:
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
    counts = [
        part.sum(axis=0) for half in (member[learn], member[check]) for part in (half, 1 - half)
    ]
    enough = np.min(counts, axis=0) >= _FEWEST
    groups = np.array([str(group) for group in training.problem.groups], object)
    unknown = [Reveal(name, None, []) for name in groups[~enough]]
    if not enough.any():
        return Proxies(rows, unknown)

    member = member[:, enough]
    columns = _columns(some.X, names, member, learn)
    codes = {name: _binned(column, learn) for name, column in columns.items()}
    fitted, alone = np.stack([_alone(c, member, learn, check) for c in codes.values()], axis=1)
    labels = list(codes)
    joined = [codes[labels[i]] for i in np.argsort(-fitted.max(axis=1))[:_MOST_JOINED]]
    together = _together(joined, member, learn, check)
    inside, total = member[check].sum(axis=0), len(member[check])
    chance = 0.5 + _NOISE * np.sqrt((total + 1) / (12 * inside * (total - inside)))
    found = []
    for name, auc, each, floor in zip(groups[enough], together, alone.T, chance, strict=True):
        best = [(labels[i], float(each[i])) for i in np.argsort(-each)[:_NAMED] if each[i] > floor]
        # Idle columns can blur the joint model, but all together reveal what any one does.
        found.append(Reveal(name, max([auc, *(score for _, score in best)]), best))
    return Proxies(rows, [*sorted(found, key=lambda r: -(r.auc or 0)), *unknown])


def _columns(X: Any, names: tuple[str, ...], member: Array, learn: slice) -> dict[str, Any]:
    """Columns by name. Of a wide sparse matrix, those whose entries go most with a group."""
    kept = np.arange(len(names))
    if sparse.issparse(X):
        present, groups = (X[learn] != 0).astype(float), member[learn]
        links = np.abs(present.T @ ((groups - groups.mean(axis=0)) / groups.std(axis=0)))
        sizes = np.asarray(present.sum(axis=0)).ravel()
        kept = np.argsort(-links.max(axis=1) / np.sqrt(sizes + 1))[:_MOST_SPARSE]
        X = X[:, kept].toarray()
    table = pd.DataFrame(X).infer_objects()
    return {names[index]: column for index, (_, column) in zip(kept, table.items(), strict=True)}


def _binned(column: "pd.Series[Any]", learn: slice) -> Array:
    """A code for each cell: its band of numbers or its value; 0 for a value too rare to learn."""
    if column.dtype.kind in "biufMm" and column.iloc[learn].nunique() > _MOST_VALUES:
        bands = np.ceil(_BINS * column.rank(pct=True).to_numpy(float, na_value=np.nan))
        return np.nan_to_num(bands).astype(int)
    codes, values = pd.factorize(column.astype(str), use_na_sentinel=False)
    repeated = np.bincount(codes[learn], minlength=len(values)) > 1
    return np.asarray((repeated.cumsum() * repeated)[codes])


def _indicators(codes: Array) -> Any:
    rows = len(codes)
    return sparse.csr_array((np.ones(rows), codes, np.arange(rows + 1)), (rows, codes.max() + 1))


def _alone(codes: Array, member: Array, learn: slice, check: slice) -> tuple[Array, Array]:
    """One column's AUC for each group, on the rows that it was learnt from and on the others."""
    design = _indicators(codes)

    def counts(rows: slice) -> tuple[Array, Array]:
        inside = design[rows].T @ member[rows]
        return inside, design[rows].sum(axis=0)[:, None] - inside

    inside, outside = counts(learn)
    shares = (inside + _PENALTY * member[learn].mean(axis=0)) / (inside + outside + _PENALTY)
    order = np.argsort(shares, axis=0)
    seen, unseen = (
        _auc(*(np.take_along_axis(count, order, axis=0) for count in counts(rows)))
        for rows in (learn, check)
    )
    return seen, unseen


def _together(codes: list[Array], member: Array, learn: slice, check: slice) -> list[float]:
    """Each group's AUC by ridge regression on every column's codes."""
    design = sparse.hstack([_indicators(column) for column in codes], format="csr")
    known, others = design[learn], design[check]
    return [
        float(roc_auc_score(truth, Ridge(_PENALTY).fit(known, inside).predict(others)))
        for inside, truth in zip(member[learn].T, member[check].T, strict=True)
    ]


def _auc(inside: Array, outside: Array) -> Array:
    """The AUC, from the rows in and outside a group at each score, lowest first."""
    beaten = outside.cumsum(axis=0) - outside / 2
    return np.asarray((inside * beaten).sum(axis=0) / (inside.sum(axis=0) * outside.sum(axis=0)))
