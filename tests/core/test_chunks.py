from collections import Counter

import numpy as np
import pytest
from scipy.stats import chi2_contingency, ks_2samp

from fairbound import audit
from fairbound.core.chunks import Frequencies, cut, deal


@pytest.mark.parametrize(("rows", "chunks"), [(7, 7), (7, 3), (12, 4), (5, 1)])
def test_each_row_is_in_one_chunk_and_each_chunk_is_a_mean(rows, chunks):
    weights = np.array([cut(row, chunks) for row in np.eye(rows)])
    assert ((weights > 0).sum(axis=1) == 1).all()
    np.testing.assert_allclose(weights.sum(axis=0), 1)
    assert np.ptp((weights > 0).sum(axis=0)) <= 1


def both_ways(sets, chunks, repeats):
    """Sorted chunk sums, dealt from counts and cut from shuffled rows."""
    rng = np.random.default_rng(0)
    tallies = [Frequencies(np.array(list(s), float), np.array(list(s.values()))) for s in sets]
    rows = [np.repeat(*tally) for tally in tallies]
    dealt = [np.repeat(*deal(tallies, chunks, rng)) for _ in range(repeats)]
    shuffled = [sum(cut(rng.permutation(r), chunks) for r in rows) for _ in range(repeats)]
    return np.sort(dealt).round(9), np.sort(shuffled).round(9)


def test_dealing_few_chunks_matches_shuffling_and_cutting():
    samples = both_ways([{0: 1, 1: 2}, {0: 3, -1: 3, -4: 1}], 3, 1500)
    tallies = [Counter(map(tuple, sample)) for sample in samples]
    table = [[tally[outcome] for outcome in tallies[0] | tallies[1]] for tally in tallies]
    assert chi2_contingency(table).pvalue > 0.001


def test_dealing_many_chunks_matches_shuffling_and_cutting():
    sets = [{0: 2500, 1: 2000}, {0: 5000, -1: 4000, -3: 1000}]
    dealt, shuffled = both_ways(sets, 4500, 200)
    assert dealt.shape == shuffled.shape
    for power in (1, 2, 3):
        assert (
            ks_2samp(*((s**power).mean(axis=1).round(9) for s in (dealt, shuffled))).pvalue > 0.001
        )


@pytest.mark.parametrize(("safety_test", "margin"), [("joint", 0.088), ("classic", 0.142)])
def test_margin_for_two_rates_near_one_half_with_200_rows_each(safety_test, margin):
    bounds = [
        audit(
            None,
            [0, 1] * 200,
            sensitive_features={"g": np.repeat(["a", "b"], 200)},
            constraints="PR(a) - PR(b) <= 0.1",
            safety_test=safety_test,
            inequality="gaffke",
            random_state=seed,
        )
        .constraints[0]
        .bound
        for seed in range(20)
    ]
    assert np.mean(bounds) == pytest.approx(margin, abs=0.002)
