"""The chance that one rule passes all of its checks together."""

from dataclasses import replace

import numpy as np

from fairbound._types import Array
from fairbound.outlook.margins import Moments, Outlook, term_values
from fairbound.safety.evidence import Evidence, Outputs, Rows

LIKELY = 0.9  # The chance from which a pass is called likely.
_DRAWS = 2000
_MOST_VALUES = 2_000_000  # Checks times draws, so that memory stays flat with many groups.


def joint_chance(outlook: Outlook, moments: Moments, caution: Array) -> float:
    """Simulate sampling error in each term's mean, and count how often every check still passes.

    Checks share their terms, so their chances do not multiply: the two sides of a gap never fail
    in the same way, and all the pairs with one small group fail together.
    """
    spread = np.sqrt((moments.variance + 1e-12) / np.maximum(moments.share, 1e-9))
    loadings = outlook.slopes(moments.mean)[1] * spread.T
    loadings /= np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-300)
    draws = min(_DRAWS, _MOST_VALUES // len(caution))
    # Terms get their noise in the order of their figures, so that names play no part.
    places = np.lexsort(np.round([spread[:, 0], moments.share[:, 0]], 9)).argsort()
    noise = np.random.default_rng(0).standard_normal((len(spread), draws))[places]
    return float((outlook.lowest(caution - loadings @ noise) > 0).mean())


def resampled_chance(outlook: Outlook, rows: Rows, decisions: Array, tested: int) -> float:
    """How often hard decisions pass on `tested` rows that are drawn from these.

    Where a handful of rows decide the outcome, the margin moves with their count, and no normal
    approximation holds.
    """
    table = np.column_stack([rows.profiles, rows.labels, decisions])
    shape = table.max(axis=0) + 1
    _, first, counts = np.unique(
        np.ravel_multi_index(tuple(table.T), shape), return_index=True, return_counts=True
    )
    cells = Evidence(replace(rows.take(first), counts=counts), Outputs(decisions[first]))
    draws = max(1, min(_DRAWS // 4, _MOST_VALUES // max(len(first), len(outlook.checks))))
    drawn = np.random.default_rng(0).multinomial(tested, counts / counts.sum(), draws)
    size, total, squares = np.transpose(
        [
            drawn[:, cells.find(term.rows)] @ term_values(cells, term)[:, None] ** np.arange(3)
            for term in outlook.terms
        ],
        (2, 0, 1),
    )
    mean, square = total / np.maximum(size, 1), squares / np.maximum(size, 1)
    moments = Moments(mean, np.maximum(square - mean**2, 0), size / tested)
    prediction = outlook.predict(moments, rows=tested, seen=np.inf)
    return float((outlook.lowest(-prediction.value - prediction.margin) > 0).mean())
