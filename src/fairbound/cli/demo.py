"""fairbound demo: made-up borrowers, of few enough kinds that their true rates are exact sums."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairbound import Code
from fairbound.cli.console import check_outputs, note, say, step
from fairbound.tables import write_predictions

# Each column's values, its mean for women and for men, its spread, and its weight in repayment.
_COLUMNS = {
    "credit_score": (np.arange(500, 851, 25), (665, 680), 70, 1.3),
    "income": (np.arange(20_000, 100_001, 10_000), (48_000, 62_000), 18_000, 0.6),
    "years_employed": (np.arange(0, 16, 3), (5, 8), 4, 0.4),
    "weekly_hours": (np.arange(15, 51, 5), (30, 40), 7, 0.1),
}


@dataclass(frozen=True)
class Borrowers:
    """Every kind of borrower, its share of all borrowers, and its chance of repaying."""

    kinds: pd.DataFrame
    shares: NDArray[Any]
    repays: NDArray[Any]

    def draw(self, rows: int, seed: int) -> pd.DataFrame:
        """Independent borrowers, each with the outcome of their loan."""
        rng = np.random.default_rng(seed)
        drawn = rng.choice(len(self.kinds), rows, p=self.shares)
        outcome = np.where(rng.random(rows) < self.repays[drawn], "repaid", "defaulted")
        return self.kinds.iloc[drawn].reset_index(drop=True).assign(outcome=outcome)


def borrowers() -> Borrowers:
    """Sex has no effect on repayment here, but women earn less, and income has."""
    grid = product(("F", "M"), *(values for values, *_ in _COLUMNS.values()))
    kinds = pd.DataFrame(list(grid), columns=["sex", *_COLUMNS])
    male = (kinds["sex"] == "M").to_numpy(int)
    density, odds = np.ones(len(kinds)), np.full(len(kinds), 0.4)
    for name, (_, means, spread, weight) in _COLUMNS.items():
        values = kinds[name].to_numpy(float)
        density *= np.exp(-0.5 * ((values - np.take(means, male)) / spread) ** 2)
        odds += weight * (values - np.mean(means)) / spread
    shares = density / np.bincount(male, density)[male] / 2
    return Borrowers(kinds, shares, 1 / (1 + np.exp(-odds)))


ROWS, TEST_ROWS, LIMIT = 20_000, 12_000, 0.8
CONSTRAINT = f"disparate_impact(sex) >= {LIMIT}"
_STORY = f"""\
A lender has {ROWS:,} past loans, and approves those whom a model expects to repay. The rule:
women and men must each be approved at least {LIMIT:.0%} as often as the other.

    {CONSTRAINT}

Two models learn from {ROWS - TEST_ROWS:,} loans and are tested on the rest. Neither sees anyone's \
sex. The loans
are made up, so here the true value over the whole population is known as well.
"""


class Rates(NamedTuple):
    women: float
    men: float
    ratio: float
    accuracy: float


def run(out: Path | None, seed: int) -> int:
    check_outputs([out], [])
    if seed < 0:
        raise Code.BAD_SETTING(f"--seed must be 0 or more; got {seed}.")
    say(_STORY)
    with step("Fitting a plain model and a certified one"):
        population = borrowers()
        loans = population.draw(ROWS, seed)
        tested = np.arange(ROWS) < TEST_ROWS
        plain, fair = _fit(loans, tested)
    passed = fair.certificate_.passed
    models = {"Plain model": plain} | ({"Certified model": fair} if passed else {})
    sample = _as_population(loans[tested])
    say(_table({name: (_rates(m, sample), _rates(m, population)) for name, m in models.items()}))
    say("\nReal data has no 'true' column. In its place you get a certificate:\n")
    say(str(fair.certificate_))
    if out is not None:
        write_predictions(loans, out)
        note(f"\nWrote the loans to {out}.")
    say(
        "\nNext, on a table of your own, or on these loans (fairbound demo --out loans.csv):\n\n"
        "    fairbound fit loans.csv --target outcome --positive repaid --out loans.model \\\n"
        f'        --constraint "{CONSTRAINT}"'
    )
    return 0 if passed else 1


def _fit(loans: pd.DataFrame, tested: NDArray[Any]) -> tuple[Any, Any]:
    from fairbound import OutcomeWarning, SeldonianClassifier, named_model

    X, y = loans.drop(columns=["sex", "outcome"]), loans["outcome"]
    plain = named_model("logistic").fit(X[~tested], y[~tested])
    fair = SeldonianClassifier(named_model("logistic"), CONSTRAINT, pos_label="repaid")
    warnings.simplefilter("ignore", OutcomeWarning)  # The certificate says so.
    return plain, fair.fit(loans.drop(columns="outcome"), y, safety_rows=tested)


def _as_population(loans: pd.DataFrame) -> Borrowers:
    repaid = (loans["outcome"] == "repaid").to_numpy(float)
    return Borrowers(loans.drop(columns="outcome"), np.full(len(loans), 1 / len(loans)), repaid)


def _rates(model: Any, people: Borrowers) -> Rates:
    approved = model.predict(people.kinds.drop(columns="sex")) == "repaid"
    women, men = (
        np.average(approved, weights=people.shares * (people.kinds["sex"] == sex).to_numpy())
        for sex in "FM"
    )
    accuracy = people.shares @ np.where(approved, people.repays, 1 - people.repays)
    return Rates(women, men, min(women, men) / max(women, men), float(accuracy))


def _table(results: dict[str, tuple[Rates, Rates]]) -> str:
    """Each model's rates on the test rows, beside the true ones."""
    lines = [("", list(results)), ("", [f"{'tested':>7}{'true':>8}"] * len(results))]
    titles = "Women approved", "Men approved", "Ratio", "Accuracy"
    for title, field in zip(titles, Rates._fields, strict=True):
        form = ".3f" if field == "ratio" else ".1%"
        pairs = ([getattr(rates, field) for rates in pair] for pair in results.values())
        lines.append((title, [f"{seen:>7{form}}{true:>8{form}}" for seen, true in pairs]))
    verdicts = ["kept" if true.ratio >= LIMIT else "BROKEN" for _, true in results.values()]
    lines.append(("The rule is", verdicts))
    return "\n".join(f"    {t:<14}" + "".join(f"{c:>21}" for c in cells) for t, cells in lines)
