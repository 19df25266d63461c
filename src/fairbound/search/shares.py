"""Decide how much of each set the test needs. The other safety rows can then be trained on."""

from dataclasses import replace

from fairbound.core.split import Split
from fairbound.tasks.intake import by_unit
from fairbound.tasks.sample import Sample, Shares

_AMPLE = 1500  # Tested rows of the smallest set, past which its margin costs less than its rows do.
_FEWEST = 150  # Of any set. Below this, every row counts.
_MEASURED = 600  # Rows of all kinds, on which performance is measured.
_WORTH = 0.05  # The least gain in training rows.


def choose_shares(training: Sample, size: int) -> tuple[float, ...]:
    """A share of the `size` safety rows for each set, and then the least for any row; or none.

    A margin depends most on the smallest set that it compares, so larger ones can spare rows.
    """
    problem, training = training.problem, training.one_each
    scale = size / max(training.rows.size, 1)
    sizes = {rows: max(training.most_rows(rows) * scale, 1.0) for rows in problem.sets}
    least = min(max(0.15, _MEASURED / max(size, 1)), 1.0)
    shares = dict.fromkeys(sizes, least)
    for constraint in problem.constraints:
        sets = {variable.rows.widest for variable in constraint.variables}
        smallest = max(min(map(sizes.__getitem__, sets)), _FEWEST)
        top = min(max((_AMPLE / smallest) ** 0.3, 0.5), 1.0)
        for rows in sets:
            shares[rows] = max(shares[rows], min(top * (smallest / sizes[rows]) ** 0.5, 1.0))
    kept = Shares(shares, least, 0.0, 0.0).of(training.rows).mean()
    return (*shares.values(), least) if (1 - kept) * scale >= _WORTH else ()


def with_shares(sample: Sample, shares: tuple[float, ...], trained: float | None = None) -> Sample:
    """Tell a sample of the shares. Unless `trained` is given, it has had no rows given back."""
    if not shares:
        return sample
    problem, whole = sample.problem, sample.problem.spec.fraction
    by_set = dict(zip(problem.sets, shares[:-1], strict=True))
    told = Shares(by_set, shares[-1], whole, trained or 1 - whole, rehearsed=trained is None)
    return replace(sample, problem=replace(problem, shares=told))


def thin(split: Split[Sample], shares: tuple[float, ...]) -> Split[Sample]:
    """The split in which each set is tested on its share."""
    if not shares:
        return split
    problem = split.table.problem
    thinned = split.thinned(dict(zip(problem.sets, shares[:-1], strict=True)), shares[-1])
    trained = 1 - problem.spec.fraction * len(thinned.safety) / len(split.safety)
    return by_unit(replace(thinned, table=with_shares(split.table, shares, trained)))
