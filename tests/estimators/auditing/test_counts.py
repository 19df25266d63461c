"""Audits of hard decisions: where no exact test decides, chunks are dealt from the counts."""

from unittest.mock import patch

import numpy as np
import pytest
from scipy import stats

from fairbound import audit
from fairbound.core.chunks import deal

DECIDED, GROUP = np.array([1, 0, 1, 0]), np.array(["a", "a", "b", "b"])
RATES = np.array([0.6, 0.4, 0.45, 0.55])  # Of each of those cells, within its group.
GAP, RATIO = "PR(a) - PR(b) <= 0.1", "PR(b) / PR(a) >= 0.8"


def counted(counts, text, *, order=slice(None), inequality="gaffke", **options):
    return audit(
        None,
        DECIDED[order],
        sensitive_features={"g": GROUP[order]},
        counts=np.asarray(counts)[order],
        constraints=text,
        inequality=inequality,
        **options,
    ).constraints[0]


@pytest.fixture(autouse=True)
def dealing():
    no_diagnosis = patch("fairbound.records.certifying.diagnose", lambda *args, **kwargs: None)
    with no_diagnosis, patch("fairbound.core.safety.deal", wraps=deal) as spy:
        yield spy


def test_the_order_and_the_form_of_the_rows_play_no_part(dealing):
    counts = [36_000, 24_000, 18_000, 22_000]
    expected = counted(counts, GAP)
    assert dealing.called
    assert counted(counts, GAP, order=[2, 0, 3, 1]) == expected
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(4), counts))
    listed = audit(None, DECIDED[cells], sensitive_features={"g": GROUP[cells]}, constraints=GAP)
    assert listed.constraints[0] == expected


# Groups of like size make many short chunks, and a small group makes few long ones.
@pytest.mark.parametrize("share", [0.4, 0.002])
def test_dealt_audits_err_at_delta_and_no_more(share, dealing):
    """A large delta shows in few trials whether the margin is too short, or too long."""
    rng, delta, trials = np.random.default_rng(0), 0.25, 200
    cells = RATES * np.repeat([1 - share, share], 2)
    passes = sum(
        counted(rng.multinomial(200_000, cells), "PR(a) - PR(b) <= 0.149999", delta=delta).passed
        for _ in range(trials)
    )
    assert dealing.call_count >= trials
    low, high = stats.binom.interval(0.998, trials, delta)
    assert low <= passes <= high


@pytest.mark.parametrize("text", [GAP, RATIO])
@pytest.mark.parametrize("counts", [[72_000, 48_000, 36_000, 44_000], [120_000, 80_000, 900, 1100]])
def test_a_dealt_margin_is_the_normal_one_on_many_rows(counts, text, dealing):
    first, second = 0.6 * 0.4 / sum(counts[:2]), 0.45 * 0.55 / sum(counts[2:])
    variance = first + second if text == GAP else (second + 0.75**2 * first) / 0.6**2
    result = counted(counts, text)
    assert dealing.called
    margin = stats.norm.isf(0.05) * variance**0.5
    assert abs(result.bound - result.estimate) == pytest.approx(margin, rel=0.04)


def test_an_inequality_that_reads_in_order_gets_dealt_values_shuffled(dealing):
    """Sorted values would run up its winnings before the first loss."""
    counts = [72_000, 48_000, 36_000, 44_000]
    exact, betting = (counted(counts, GAP, inequality=name) for name in ("gaffke", "betting"))
    assert dealing.call_count >= 2
    assert 0.5 < (betting.bound - betting.estimate) / (exact.bound - exact.estimate) < 2
