"""A monitor takes every kind of constraint, and batches as they come in practice."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from refusals import refused

from fairbound import Measure, Monitor, audit, from_postfix

PARITY = "demographic_parity(g) <= 0.1"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def draw(rng, rates, rows=1500):
    """The arguments of a batch whose groups, the keys of `rates`, are selected at those rates."""
    groups = rng.choice(list(rates), rows)
    decided = (rng.random(rows) < pd.Series(groups).map(rates).to_numpy()) * 1
    return {"y_true": None, "y_pred": decided, "sensitive_features": {"g": groups}}


def labelled(rng, rows=1500, *, right=(0.8, 0.8)):
    """Groups a and b, whose decisions are right at these rates."""
    groups, y = rng.choice(["a", "b"], rows), rng.integers(2, size=rows)
    decided = np.where(rng.random(rows) < np.where(groups == "a", *right), y, 1 - y)
    return {"y_true": y, "y_pred": decided, "sensitive_features": {"g": groups}}


def numbers(rng, rows=1500, *, bias=0.0):
    groups, y = rng.choice(["a", "b"], rows), rng.uniform(2, 6, rows)
    said = y + rng.uniform(-1, 1, rows) + bias * (groups == "b")
    return {"y_true": y, "y_pred": said, "sensitive_features": {"g": groups}}


def chances(batch):
    return batch | {"y_pred": 0.05 + 0.9 * batch["y_pred"]}


def classes(batch):
    """A third class, which some rows have, and which every wrong decision takes."""
    y = np.r_[2, batch["y_true"][1:]]
    return batch | {"y_true": y, "y_pred": np.where(y == batch["y_pred"], y, 2)}


def fair(rng):
    return labelled(rng)


def unfair(rng):
    return labelled(rng, right=(0.8, 0.5))


MISSED = {"missed": Measure(lambda y, decided, X: 5.0 * (y > decided), limits=(0, 5))}
REGRESSION = numbers, lambda rng: numbers(rng, bias=2.5)
KINDS = {
    "equalized_odds(g) <= 0.12": ({}, fair, unfair),
    "ratio(TPR, g) >= 0.85": ({}, fair, unfair),
    "gap(PPV, g) <= 0.1": ({}, fair, unfair),
    "gap(NPV, g) <= 0.12": (
        {"randomized": True},
        lambda rng: chances(fair(rng)),
        lambda rng: chances(unfair(rng)),
    ),
    "gap(TPR, g) <= 0.1": (
        {"threshold": 0.5},
        lambda rng: chances(fair(rng)),
        lambda rng: chances(unfair(rng)),
    ),
    "(PPV | [g=b]) >= 0.7": ({}, fair, unfair),
    "min(gap(TPR, g), gap(FPR, g)) <= 0.1": ({}, fair, unfair),
    "ACC - (ACC | [g=b]) <= 0.07": ({}, fair, unfair),
    "(TPR | [g=b]) * (TNR | [g=b]) >= 0.45": ({}, fair, unfair),
    "gap(missed, g) <= 0.3": ({"measures": MISSED}, fair, unfair),
    "gap(ERR, g) <= 0.1": ({}, lambda rng: classes(fair(rng)), lambda rng: classes(unfair(rng))),
    "gap(Mean_Error, g) <= 0.5": ({"y_range": (0, 10)}, *REGRESSION),
    "CVaRSQE <= 6": ({"y_range": (1, 9.5)}, *REGRESSION),
}


@pytest.mark.parametrize("constraint", KINDS)
def test_every_kind_of_constraint_is_certified_until_it_is_broken(constraint, rng):
    settings, kept, broken = KINDS[constraint]
    monitor = Monitor(constraint, random_state=0, **settings)
    for _ in range(4):
        status = monitor.update(**(batch := kept(rng)))
    assert not status.alarm and status.certified
    audited = audit(**batch, constraints=constraint, **settings).constraints[0]
    watch = status.constraints[0]
    assert (watch.values[-1], watch.limit) == pytest.approx((audited.estimate, audited.limit))
    monitor = Monitor.from_json(monitor.to_json(), measures=settings.get("measures"))
    for _ in range(3):
        status = monitor.update(**broken(rng))
    assert status.alarm and not status.certified and status.constraints[0].since == "5"


def test_the_alarm_names_its_groups_and_start_and_stays_raised(rng):
    monitor, even = Monitor([PARITY, "PR >= 0.2"]), dict.fromkeys("abcd", 0.5)
    for month in range(14):
        rates = even | ({"b": 0.39, "d": 0.61} if 6 <= month < 11 else {})
        status = monitor.update(**draw(rng, rates, 2000), batch=f"m{month}")
    parity, overall = status.constraints
    assert (parity.groups, parity.since) == (("g=b", "g=d"), "m6") and parity.alarm in ("m7", "m8")
    assert status.alarm and overall.certified and overall.alarm is None
    assert "g=b and g=d" in str(status) and json.loads(status.to_json())["alarm"]


def test_an_absent_group_changes_nothing_about_it_and_a_new_one_is_watched(rng):
    monitor = Monitor(PARITY)
    for _ in range(3):
        status = monitor.update(**draw(rng, {"b": 0.5, "c": 0.5}))
    assert status.certified
    status = monitor.update(**draw(rng, {"c": 0.9}))
    assert status.certified and status.constraints[0].values[-1] is None
    assert not monitor.update(**draw(rng, {"a": 0.5, "b": 0.5, "c": 0.5}, 30)).certified
    status = monitor.update(**draw(rng, {"a": 0.2, "c": 0.5}))
    assert status.constraints[0].groups == ("g=a", "g=c")
    assert status.constraints[0].values[-1] == pytest.approx(0.3, abs=0.06)


def test_an_or_over_groups_remembers_the_absent_one_that_meets_it(rng):
    monitor = Monitor("highest(PR, g) >= 0.5")
    monitor.update(**draw(rng, {"a": 0.1, "b": 0.1, "c": 0.6}))
    assert not monitor.update(**draw(rng, {"a": 0.1, "b": 0.1})).alarm
    assert monitor.update(**draw(rng, {"a": 0.1, "b": 0.1, "c": 0.1})).alarm


def test_an_or_of_very_many_parts_is_still_watched(rng):
    monitor = Monitor("min(gap(PR, g), gap(NR, g)) <= 0.1")
    rates = dict.fromkeys(range(13), 0.2) | {4: 0.9}
    assert monitor.update(**draw(rng, rates, 6000)).alarm and len(monitor.to_json()) < 200_000


@pytest.mark.parametrize("scored", [False, True])
def test_tiny_batches_may_lack_any_label_or_group(scored, rng):
    settings = {"threshold": 0.5} if scored else {}
    monitor = Monitor("equal_opportunity(g) <= 0.1", pos_label="yes", **settings)

    def update(y, decided, groups):
        decided = (np.array(decided) == "yes") * 1.0 if scored else decided
        return monitor.update(y, decided, sensitive_features={"g": groups})

    with pytest.warns(UserWarning, match="not watched yet"):
        assert update(["yes"], ["yes"], ["a"]).constraints[0].limit is None
    update(["no", "no"], ["no", "no"], ["b", "b"])
    for _ in range(60):
        groups, y = rng.choice(["a", "b"], 8), rng.choice(["no", "yes"], 8)
        if (status := update(y, np.where(groups == "a", y, "no"), groups)).alarm:
            break
    assert status.alarm and set(status.constraints[0].values) == {None, 1.0}


def test_groups_keep_their_names_whatever_their_type(rng):
    monitor = Monitor(PARITY)
    for kind in (int, float, "category", "Int64", object):
        batch = draw(rng, {1: 0.5, 2: 0.5})
        groups = pd.Series(batch["sensitive_features"]["g"]).astype(kind)
        groups = groups.mask(groups.index == 0) if kind is not int else groups
        status = monitor.update(**batch | {"sensitive_features": {"g": groups}})
    state = json.loads(monitor.to_json())
    assert status.certified and state["capitals"][0]["restarts"] == 1
    assert sorted(state["seen"]["groups"], key=str) == [{"g": 1}, {"g": 2}, {}]


def test_a_group_that_is_left_out_need_not_come(rng):
    monitor = Monitor("demographic_parity(g not in [other]) <= 0.1")
    monitor.update(**draw(rng, {"a": 0.5, "b": 0.5}))
    assert monitor.update(**draw(rng, {"a": 0.5, "b": 0.5, "other": 0.0}, 3000)).certified


def test_counts_and_the_order_of_rows_change_nothing(rng):
    batch = draw(rng, {"a": 0.4, "b": 0.55})
    table = pd.DataFrame({"d": batch["y_pred"], **batch["sensitive_features"]})
    counted = table.value_counts().reset_index()
    counted.loc[len(counted)] = [1, "a", 0]
    capitals = []
    for rows in (table, table.sort_values(["d", "g"]), counted):
        monitor = Monitor(PARITY)
        monitor.update(None, rows.d, sensitive_features=rows.g, counts=rows.get("count"))
        capitals.append([*json.loads(monitor.to_json())["capitals"][0]["against"].values()])
        assert monitor.status.batches == {"1": 1500}
    np.testing.assert_allclose(capitals[1:], [capitals[0]] * 2)


def test_a_person_with_many_rows_counts_once(rng):
    batch = draw(rng, {"a": 0.3, "b": 0.6}, 30)
    copies = np.repeat(np.arange(30), 100)
    groups = {"g": batch["sensitive_features"]["g"][copies]}
    batch = {"y_true": None, "y_pred": batch["y_pred"][copies], "sensitive_features": groups}
    assert Monitor(PARITY).update(**batch).alarm
    assert not Monitor(PARITY).update(**batch, units=copies).alarm


class TestLateOutcomes:
    CONSTRAINTS = PARITY, "gap(TPR, g) <= 0.1"

    def test_they_give_what_prompt_ones_would(self, rng):
        prompt, late = (Monitor(self.CONSTRAINTS, random_state=1) for _ in range(2))
        batches = [fair(rng), fair(rng), unfair(rng), unfair(rng)]
        for month, batch in enumerate(batches):
            prompt.update(**batch, batch=month)
            assert not late.update(**batch | {"y_true": None}, batch=month).alarm
        assert [len(watch.values) for watch in late.status.constraints] == [4, 0]
        for month, batch in enumerate(batches):
            late.update(**batch, batch=month)
        assert late.status == prompt.status and late.status.constraints[1].since == "2"

    def test_they_do_not_meet_the_groups_of_later_batches(self, rng):
        monitor, first = Monitor("gap(TPR, g) <= 0.3"), fair(rng)
        monitor.update(**first | {"y_true": None}, batch="May")
        monitor.update(**draw(rng, {"a": 0.5, "c": 0.5}), batch="June")
        assert monitor.update(**first, batch="May").certified

    def test_they_come_once_whole_and_in_order(self, rng):
        monitor, first, second = Monitor(self.CONSTRAINTS), fair(rng), fair(rng)
        monitor.update(**first | {"y_true": None}, batch="May")
        monitor.update(**second | {"y_true": None}, batch="June")
        before = monitor.to_json()
        with refused("conflicting-settings", "batch", "May"):
            monitor.update(**second, batch="June")
        with refused("repeated-units", "batch", "June"):
            monitor.update(**second, batch="May")
        with refused("repeated-units", "batch", "May"):
            monitor.update(**labelled(rng, 100), batch="May")
        with refused("missing-value", "y_true"):  # The declined have no outcomes.
            approved = np.where(first["y_pred"], first["y_true"], np.nan)
            monitor.update(**first | {"y_true": approved}, batch="May")
        assert monitor.to_json() == before
        monitor.update(**first, batch="May")
        with refused("repeated-units", "batch", "May"):
            monitor.update(**first, batch="May")

    def test_lost_ones_are_given_as_blanks(self, rng):
        monitor = Monitor(self.CONSTRAINTS)
        monitor.update(**fair(rng))
        status = monitor.update(**fair(rng) | {"y_true": np.full(1500, np.nan)})
        assert status.constraints[1].values[1] is None


@pytest.mark.parametrize("settings", [{}, {"y_range": (0, 1)}])
def test_the_very_first_outcomes_may_be_lost(settings):
    monitor = Monitor("Mean_Error <= 0.3" if settings else "ERR <= 0.3", **settings)
    with pytest.warns(UserWarning, match="all blank"):
        assert monitor.update([np.nan] * 2, [0, 1]).constraints[0].values == (None,)


def test_a_repeat_is_refused_by_its_id_or_its_rows(rng):
    monitor, batch = Monitor(PARITY), draw(rng, {"a": 0.5, "b": 0.5})
    monitor.update(**batch, batch="May")
    for again in (batch, batch | {"batch": "June"}, draw(rng, {"a": 0, "b": 0}) | {"batch": "May"}):
        with refused("repeated-units", "batch", "May"):
            monitor.update(**again)
    tiny = draw(rng, {"a": 0.5, "b": 0.5}, 4)
    assert [len(monitor.update(**tiny).batches) for _ in range(2)] == [2, 3]


@pytest.mark.parametrize(
    ("constraint", "rows", "code"),
    [
        ("(PR | [g=c]) >= 0.1", 1500, "unresolved"),
        ("gap(PR, h) <= 0.1", 5, "unresolved"),
        ("gap(RP, g) <= 0.1", 5, "unresolved"),
        ("disparate_impact(g) >= 0.8", 1500, "missing-setting"),
        ("gap(Mean_Prediction, g) <= 0.1", 1500, "missing-setting"),
        (PARITY, 0, "bad-shape"),
    ],
)
def test_a_slip_is_refused_at_once(constraint, rows, code, rng):
    with refused(code):
        Monitor(constraint).update(**draw(rng, {"a": 0.5, "b": 0.5}, rows))


def test_labels_that_are_spelled_anew_are_refused(rng):
    monitor, batch = Monitor(PARITY, pos_label="yes"), draw(rng, {"a": 0.5, "b": 0.5})
    monitor.update(**batch | {"y_pred": np.where(batch["y_pred"], "yes", "no")})
    with refused("bad-value", naming="Yes"):
        monitor.update(**batch | {"y_pred": np.where(batch["y_pred"], "no", "Yes")})


@pytest.mark.parametrize("rows", [20, 1500])
def test_outcomes_in_other_labels_than_the_decisions_are_refused(rows, rng):
    monitor, batch = Monitor("gap(ERR, g) <= 0.1"), labelled(rng, rows)
    monitor.update(**batch | {"y_true": None}, batch="May")
    with refused("bad-value", "y_pred"):
        monitor.update(**batch | {"y_true": np.where(batch["y_true"], "yes", "no")}, batch="May")


def test_blank_text_is_no_label(rng):
    monitor, batch = Monitor("ERR <= 0.3"), fair(rng)
    words = np.array(["no", "yes", ""])
    y = np.where(rng.random(1500) < 0.3, 2, batch["y_true"])
    status = monitor.update(words[y], words[batch["y_pred"]])
    assert status.constraints[0].values == (np.mean((y != batch["y_pred"])[y < 2]),)
    with pytest.warns(UserWarning, match="one outcome and blanks"):
        monitor.update(words[rng.integers(1, 3, 1500)], words[rng.integers(2, size=1500)])


@pytest.mark.filterwarnings("ignore:.*one outcome and blanks")
def test_batches_that_lack_a_rare_outcome_or_decision_are_taken_too(rng):
    """Refusing them would leave only the batches that look worse than their population."""
    monitor, groups = Monitor(["ERR <= 0.0031", "highest(PR, g) <= 0.0031"]), ["a", "b"] * 100
    for _ in range(40):
        y = np.where(rng.random(200) < 0.05, np.nan, rng.random(200) < 0.003)
        status = monitor.update(y, np.zeros(200, int), sensitive_features={"g": groups})
    assert len(status.batches) == 40 and 0.0 in status.constraints[0].values and not status.alarm


def test_until_a_second_outcome_comes_a_blank_may_stand_for_it(rng):
    monitor = Monitor("ERR <= 0.3")
    with pytest.warns(UserWarning, match="not watched yet"):
        status = monitor.update(rng.choice([1, np.nan], 1500), rng.integers(2, size=1500))
    assert not status.alarm and status.constraints[0].values == (None,)
    assert [monitor.update(**fair(rng)).certified for _ in range(2)][-1]


def test_every_published_constraint_is_taken_and_has_its_value(shared):
    table = pd.read_csv(shared / "cases" / "decisions.csv")
    for case in pd.read_csv(shared / "cases" / "constraints.csv").itertuples():
        monitor = Monitor(
            from_postfix(case.constraint) if case.syntax == "postfix" else case.constraint,
            pos_label=1 if case.truth == "y" else None,
            y_range=(0, 4) if case.truth == "y_real" else None,
        )
        groups = table[case.sensitive.split()]
        status = monitor.update(
            table[case.truth], table[case.prediction], sensitive_features=groups
        )
        assert status.constraints[0].values == pytest.approx([case.estimate], abs=1e-8)


def test_the_state_holds_no_amount_and_does_not_grow_with_rows(rng):
    sizes = []
    for rows in (1000, 30_000):
        monitor, pay = Monitor("demographic_parity(pay>=50000) <= 0.1"), rng.uniform(1e4, 9e4, rows)
        status = monitor.update(None, pay >= 50_000, sensitive_features={"pay": pay})
        assert status.constraints[0].groups == ("pay<50000", "pay>=50000")
        kept = [row["pay"] for row in json.loads(monitor.to_json())["seen"]["groups"]]
        assert kept == pytest.approx([50_000] * 2)
        sizes.append(len(monitor.to_json()))
    assert max(sizes) < 3000


def test_a_state_of_format_1_goes_on(rng):
    text = (Path(__file__).parent / "format1.json").read_text()
    monitor = Monitor.from_json(text)
    assert json.loads(monitor.to_json()) == json.loads(text)
    assert monitor.status.batches == {"May": 1500, "June": 1500, "July": 1500}
    # Its capitals are found under their names: so few rows alone would certify nothing.
    status = monitor.update(**labelled(rng, 20) | {"y_true": None})
    assert status.constraints[0].certified
    assert monitor.update(**unfair(rng), batch="July").constraints[1].since == "July"


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', "sex,decision"])
def test_another_file_is_refused_and_left_alone(text, tmp_path):
    (path := tmp_path / "state.json").write_text(text)
    with refused("unreadable-file"), Monitor(PARITY).stored(path):
        pass
    assert path.read_text() == text


@pytest.mark.parametrize("limit", ["ACC >= 0.59", "ACC <= 0.59"])
def test_later_batches_are_not_picked_by_their_outcomes(limit):
    """Scores are right 58% of the time. Taking only batches that show it clearly would flatter."""
    rng, monitor = np.random.default_rng(0), Monitor(limit, threshold=0.5, pos_label=0)
    for rows in [3000, *[200] * 40]:
        y = rng.integers(2, size=rows)
        scores = np.where((y == 0) == (rng.random(rows) < 0.58), 0.9, 0.1)
        status = monitor.update(y, scores)
    assert len(status.batches) == 41
    assert np.mean(status.constraints[0].values) == pytest.approx(0.58, abs=0.015)


def test_a_later_batch_with_few_outcomes_of_one_decision_is_bet_on():
    monitor, decided = Monitor("ERR <= 0.5"), np.tile([0, 0, 1, 1], 100)
    monitor.update(outcomes := np.tile([0.0, 1.0], 200), decided)
    status = monitor.update(np.where(decided, outcomes, np.nan), 1 - decided)
    assert status.constraints[0].values == (0.5, 0.5)
