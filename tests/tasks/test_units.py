"""People with several rows: given as units, or found and refused."""

import numpy as np
import pandas as pd
import pytest
from refusals import refused
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from fairbound import SeldonianClassifier, audit, load, make_report, save, verify
from fairbound.cli import main
from fairbound.core.split import one_row_each
from fairbound.tables import read_table

PARITY = "demographic_parity(sex) <= 0.3"


def people(count=1500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 3)).round(3), columns=list("abc"))
    table["sex"] = rng.choice(["F", "M"], count)
    return table.assign(y=table.a + rng.normal(size=count) > 0)


def visits(count=1500, seed=0):
    """Everything but sex changes from one visit to the next."""
    rng = np.random.default_rng(seed)
    table = people(count, seed).assign(person=[f"P{i}" for i in range(count)])
    table = table.loc[table.index.repeat(rng.geometric(0.3, count))].reset_index(drop=True)
    table[list("abc")] += 0.3 * rng.normal(size=(len(table), 3))
    return table.assign(y=table.a + rng.normal(size=len(table)) > 0)


def patients(count=200, each=15):
    """Some traits stay, and readings and the outcome change."""
    table = people(count).round(1).assign(id=range(count), smoker=lambda t: t.a * t.b > 0)
    table = table.loc[table.index.repeat(each)].reset_index(drop=True)
    readings = people(len(table), seed=1)
    return table.assign(pulse=readings.a, sugar=readings.b, y=readings.y)


def model(constraints=PARITY, **settings):
    return SeldonianClassifier(LogisticRegression(), constraints, **settings)


def check(table, constraints=PARITY, target="y", **roles):
    SeldonianClassifier(constraints=constraints).check(
        table.drop(columns=target), table[target], **roles
    )


def test_each_row_of_a_unit_and_each_order_of_units_is_as_likely():
    rng, units = np.random.default_rng(0), np.array([0, 1, 1, 1, 1, 1, 1, 1, 1])
    picks = np.array([one_row_each(units, rng) for _ in range(4000)])
    assert (np.sort(units[picks]) == [0, 1]).all()
    assert (picks[:, 0] == 0).mean() == pytest.approx(0.5, abs=0.03)
    assert np.bincount(picks.ravel())[1:] / 4000 == pytest.approx(1 / 8, abs=0.02)


@pytest.mark.parametrize("given", ["name", "series", "array"])
def test_units_stay_whole_count_once_and_are_kept_from_the_model(given, tmp_path):
    table = visits()
    X = table.drop(columns="y")
    units = {"name": "person", "series": table.person, "array": table.person.to_numpy()}[given]
    tested = model().forecast(X, table.y, units=units).safety_rows
    assert not set(table.person[tested]) & set(table.person[~tested])
    assert table.person[tested].nunique() == 900

    fitted = model().fit(X, table.y, units=units)
    certificate = fitted.certificate_
    assert certificate.passed
    assert (certificate.rows, certificate.units.count) == (len(table), 1500)
    by_sex = table[tested].groupby("sex").person.nunique().tolist()
    assert [v.rows for v in certificate.constraints[0].variables] == by_sex
    assert certificate.columns_withheld == ("sex", "person")
    assert "per unit" in " ".join(str(certificate).split())
    assert "1,500 units" in make_report(fitted, X, table.y, units=units).html
    save(fitted, tmp_path / "m")
    assert verify(load(tmp_path / "m"), X, table.y, units=units) == certificate
    with refused("mismatch"):
        verify(fitted, X, table.y, units=None)


def test_an_audit_gives_each_person_one_vote_in_any_order():
    person = np.repeat(np.arange(400), np.tile([9, 1], 200))
    noise = np.random.default_rng(0).integers(5, size=len(person))
    decided = person % 2 == 0
    [found] = audit(None, decided, constraints="PR <= 0.6", units=person).constraints
    assert (found.estimate, found.variables[0].rows, found.verdict) == (0.5, 400, "certified")
    results = {
        audit(None, noise[order], constraints="PR_[0] <= 0.3", units=person[order]).to_json()
        for order in (slice(None), np.random.default_rng(1).permutation(len(person)))
    }
    assert len(results) == 1


def test_a_table_too_simple_to_seed_the_draw_gets_a_fresh_seed_that_repeats_it():
    def run(**seed):
        return audit(None, [0, 1] * 50, constraints="PR <= 0.5", units=np.arange(100) // 2, **seed)

    first, second = run(), run()
    assert first.seed != second.seed
    assert run(random_state=first.seed) == first


def test_faulty_units_are_refused():
    table = visits(200)
    with refused("missing-column", "units", "persn"):
        check(table, units="persn")
    with refused("missing-value", "units"):
        check(table, units=table.person.mask(table.index == 3, " "))
    with refused("bad-shape"):
        check(table, units=[1, 2])
    with refused("repeated-units", "units"):
        check(table, units="person", safety_rows=table.index % 2 == 0)
    with refused("bad-setting", "groups", "`units`"):
        model().fit(table[["a", "sex"]], table.y, groups=table.person)
    with refused("conflicting-settings"):
        audit(None, [0, 1], constraints="PR <= 1", units=[1, 2], counts=[5, 5])


def _with_ids(table):
    return table.assign(row=range(len(table)))


REPEATED = {
    "appended": lambda: pd.concat([people()] * 2),
    "appended, with row numbers": lambda: _with_ids(pd.concat([people()] * 2)),
    "partly appended": lambda: pd.concat([people(), people()[:150]]),
    "oversampled": lambda: pd.concat(
        [t := people(), t[t.y].sample(500, replace=True, random_state=0)]
    ),
    "visits": visits,
    "visits by number": lambda: visits().assign(person=lambda t: t.person.factorize()[0]),
    "visits without ids": lambda: pd.concat([people().assign(visit=v, w=v % 2) for v in range(3)]),
    "many visits, shuffled": lambda: visits(60_000).sample(frac=1, random_state=0),
    "ids that hold the group": lambda: patients().assign(id=lambda t: t.sex + t.id.astype(str)),
    "a group with slips": lambda: patients().assign(
        sex=lambda t: t.sex.mask(t.index % 99 == 0, "F")
    ),
    "ids in the index": lambda: patients().set_index("id"),
    "few people": lambda: patients(30, 100),
    "coarse and appended": lambda: pd.concat([people(3000).round()] * 2),
}


@pytest.mark.parametrize("name", REPEATED)
def test_repeated_people_are_refused_with_both_ways_on(name):
    table = REPEATED[name]()
    with refused("repeated-units", "units", "`units=None`"):
        check(table)
    check(table, units=None)
    check(table, constraints=None)


def test_the_refusal_names_the_column_and_needs_no_group_or_frame():
    with refused("repeated-units", naming="'person'"):
        check(visits())
    with refused("repeated-units", naming="'id'"):
        check(patients(), "ERR <= 0.3")
    with refused("repeated-units"):
        audit(None, patients().y, X=patients(), constraints=PARITY, units="check")
    table = pd.concat([people()] * 3)
    for X in (table[list("abc")].to_numpy(), sparse.csr_array(table[list("abc")])):
        with refused("repeated-units"):
            model("ERR <= 0.3").check(X, table.y.to_numpy())


def test_a_safety_file_may_repeat_training_rows_only_by_chance():
    tested = np.arange(3000) >= 1500
    leaky = pd.concat([people(), people(1470, seed=1), people()[:30]], ignore_index=True)
    with refused("repeated-units", naming="30 of the 1,500"):
        check(leaky, safety_rows=tested)
    check(people(3000).round(), safety_rows=tested)


@pytest.mark.parametrize("seed", range(10))
def test_postcodes_bands_and_coarse_columns_are_no_sign(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([300, 3000, 30_000]))
    table, code = people(rows, seed).round(seed % 3), rng.integers(rows // 6, size=rows)
    table["race"] = rng.random(rows) < rng.beta(0.3, 0.3, rows)[code]  # Highly segregated.
    table = table.assign(postcode=code.astype(str), rent=rng.random(rows)[code])
    table["age"], table["income"] = rng.integers(18, 95, rows), rng.lognormal(7, 1, rows).round()
    table["weeks pregnant"] = np.where(table.sex == "F", rng.random(rows) * 40, 0)
    table = table.assign(band=table.age // 10, rich=table.income > 1500)
    for group in ("race", "band", "rich", "age>=40", "sex, race"):
        check(table, f"demographic_parity({group}) <= 0.3")
    check(table[["a", "b", "y"]].assign(y=table.a > table.b), "ERR <= 0.3")


REAL = {
    "adult.data": ("outcome", ["sex", "race", "age>=40", "relationship"]),
    "bank.csv": ("y", ["marital", "age>=40"]),
    "credit-card-clients.csv": ("default payment", ["SEX", "MARRIAGE"]),
    "german_numeric.csv": ("credit_rating", ["M", "F"]),
    "gpa.csv": ("GPA", ["M"]),
    "student-por.csv": ("G3", ["sex"]),
    "tutoring.csv": ("quizScore", ["gender"]),
}


@pytest.mark.parametrize("name", REAL)
def test_no_real_table_is_refused(name, shared):
    path, (target, groups) = shared / "data" / name, REAL[name]
    metadata = path.with_suffix(".json")
    table = read_table(path, metadata=metadata if metadata.exists() else None)
    if table[target].nunique() > 2:
        table[target] = table[target] > table[target].median()
    for constraint in ("ERR <= 0.3", *(f"gap(ERR, {group}) <= 0.1" for group in groups)):
        check(table, constraint, target)


@pytest.mark.parametrize("group", ["sex", "race"])
def test_adult_may_lack_its_weights_and_be_tested_on_its_test_file(adult, group):
    X, y = pd.concat([adult.X, adult.X_new]), pd.concat([adult.y, adult.y_new])
    checked = SeldonianClassifier(constraints=f"gap(ERR, {group}) <= 0.1")
    for table in (X, X.drop(columns="fnlwgt")):
        checked.check(table, y)
        checked.check(table, y, safety_rows=np.arange(len(y)) >= len(adult.y))
        with refused("repeated-units"):
            checked.check(pd.concat([table] * 2), pd.concat([y] * 2))


def test_the_command_line_takes_units_in_every_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (table := visits().round(3)).to_csv("t.csv", index=False)
    fit = ["fit", "t.csv", "--target", "y", "--constraint", PARITY, "--model", "logistic"]
    assert main(fit) == 2
    assert "--unit none" in capsys.readouterr().err
    assert main([*fit, "--unit", "none", "--drop", "person"]) == 0
    assert main([*fit, "--unit", "person", "--dry-run"]) == 0
    assert main([*fit, "--unit", "person", "--out", "m"]) == 0
    assert load("m").certificate_.units.column == "person"
    assert main(["verify", "m", "t.csv"]) == 0
    capsys.readouterr()
    asked = ["--prediction", "y", "--constraint", PARITY, "--json", "--unit", "person"]
    assert main(["audit", "t.csv", *asked]) == 0
    expected = audit(None, table.y, X=table, constraints=PARITY, units="person")
    assert f'"estimate": {expected.constraints[0].estimate}' in capsys.readouterr().out


def test_no_part_of_adult_is_refused(adult):
    for seed in range(24):
        X = adult.X.sample([1000, 2000, 5000, 10_000][seed % 4], random_state=seed)
        check(X.assign(y=adult.y), f"gap(ERR, {'race' if seed % 3 == 0 else 'sex'}) <= 0.1")


def test_a_fit_on_two_sorted_runs_draws_its_seed_and_verifies():
    x = np.arange(130) >= 120
    first, second = (model("PR <= 0.5").fit(x[:, None], x) for _ in range(2))
    assert first.certificate_.seed != second.certificate_.seed
    assert verify(first, x[:, None], x).passed
