"""fairbound demo: made-up borrowers, of few enough kinds that their true rates are exact sums."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairbound import OutcomeWarning, SeldonianClassifier, named_model
from fairbound.cli.console import check_outputs, note, say, step
from fairbound.errors import check_whole
from fairbound.tables import write_predictions

# Each column's values, its mean for women and for men, its spread, and its weight in repayment.
_COLUMNS = {
    "credit_score": (np.arange(500, 851, 25), (665, 680), 70, 1.3),
    "income": (np.arange(20_000, 100_001, 10_000), (48_000, 62_000), 18_000, 0.6),
    "years_employed": (np.arange(0, 16, 3), (5, 8), 4, 0.4),
    "weekly_hours": (np.arange(15, 51, 5), (30, 40), 7, 0.1),
}
ROWS, TEST_ROWS, LIMIT = 20_000, 12_000, 0.8
CONSTRAINT = f"disparate_impact(sex) >= {LIMIT}"
_TITLES = "", "", "Women approved", "Men approved", "Ratio", "Accuracy", "The rule is"
_STORY = f"""\
A lender has {ROWS:,} past loans, and approves those whom a model expects to repay. The rule:
women and men must each be approved at least {LIMIT:.0%} as often as the other.

    {CONSTRAINT}

Two models learn from {ROWS - TEST_ROWS:,} loans and are tested on the rest. Neither sees anyone's \
sex. The loans
are made up, so here the true value over the whole population is known as well.
"""
_NEXT = f"""
Next, on a table of your own, or on these loans (fairbound demo --out loans.csv):

    fairbound fit loans.csv --target outcome --positive repaid --out loans.model \\
        --constraint "{CONSTRAINT}\""""


def borrowers() -> pd.DataFrame:
    """Every kind of borrower, its `share` of all borrowers, and the chance that it `repays`.

    Sex has no effect on repayment here, but women earn less, and income has.
    """
    levels: Any = [["F", "M"], *(values for values, *_ in _COLUMNS.values())]
    kinds = pd.MultiIndex.from_product(levels, names=["sex", *_COLUMNS]).to_frame(index=False)
    male, density, odds = (kinds.sex == "M").to_numpy(int), np.ones(len(kinds)), 0.4
    for name, (_, means, spread, weight) in _COLUMNS.items():
        density *= np.exp(-0.5 * ((kinds[name].to_numpy() - np.take(means, male)) / spread) ** 2)
        odds += weight * (kinds[name].to_numpy() - np.mean(means)) / spread
    share = density / np.bincount(male, density)[male] / 2
    return kinds.assign(share=share, repays=1 / (1 + np.exp(-odds)))


def draw(population: pd.DataFrame, rows: int, seed: int) -> pd.DataFrame:
    """Independent borrowers, each with the outcome of their loan."""
    rng = np.random.default_rng(seed)
    drawn = population.iloc[rng.choice(len(population), rows, p=population.share)]
    outcome = np.where(rng.random(rows) < drawn.repays, "repaid", "defaulted")
    return drawn[["sex", *_COLUMNS]].reset_index(drop=True).assign(outcome=outcome)


def run(out: Path | None, seed: int) -> int:
    check_outputs([out], [])
    check_whole("--seed", seed)
    say(_STORY)
    with step("Fitting a plain model and a certified one"):
        loans, tested = draw(population := borrowers(), ROWS, seed), np.arange(ROWS) < TEST_ROWS
        X, y = loans[[*_COLUMNS]], loans.outcome
        plain = named_model("logistic").fit(X[~tested], y[~tested])
        fair = SeldonianClassifier(named_model("logistic"), CONSTRAINT, pos_label="repaid")
        warnings.simplefilter("ignore", OutcomeWarning)  # The certificate says so.
        passed = fair.fit(loans.drop(columns="outcome"), y, safety_rows=tested).certificate_.passed
    models = {"Plain model": plain} | ({"Certified model": fair} if passed else {})
    sample = loans[tested].assign(share=1.0, repays=(y == "repaid") * 1.0)
    columns = (_column(name, model, sample, population) for name, model in models.items())
    for title, *cells in zip(_TITLES, *columns, strict=True):
        say(f"    {title:<14}" + "".join(f"{cell:>21}" for cell in cells))
    say("\nReal data has no 'true' column. In its place you get a certificate:\n")
    say(str(fair.certificate_))
    if out is not None:
        write_predictions(loans, out)
        note(f"\nWrote the loans to {out}.")
    say(_NEXT)
    return 0 if passed else 1


def _column(name: str, model: Any, *tables: pd.DataFrame) -> list[str]:
    """A model's rates on the test rows, beside the true ones."""
    shown = []
    for people in tables:
        approved = model.predict(people[[*_COLUMNS]]) == "repaid"
        women, men = (np.average(approved, weights=people.share * (people.sex == s)) for s in "FM")
        right = np.average(np.where(approved, people.repays, 1 - people.repays), 0, people.share)
        ratio = min(women, men) / max(women, men)
        shown.append([f"{women:.1%}", f"{men:.1%}", f"{ratio:.3f}", f"{right:.1%}"])
    pairs = map("{:>7}{:>8}".format, ["tested", *shown[0]], ["true", *shown[1]])
    return [name, *pairs, "kept" if ratio >= LIMIT else "BROKEN"]
