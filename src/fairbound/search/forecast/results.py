"""A forecast: what a fit is likely to bring, and what would change that."""

import json
import textwrap
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fairbound.core.types import Array
from fairbound.errors import Code
from fairbound.search.chance import LIKELY
from fairbound.search.performance import LITTLE_LEAD
from fairbound.words import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH = 92
# Objectives that are shown the other way up: their name, and their value at an objective of 0.
_TURNED = {"ERR": ("accuracy", 1), "-Reward": ("reward", 0)}
CAVEAT = (
    "This forecast read no test row, so it spent none of the guarantee. That holds only while the "
    "split stays the same. `drop` leaves it as it is. Before the table's rows or columns change, "
    "keep the forecast's split for `safety_rows`. It is an estimate, and certifies nothing."
)


@dataclass(frozen=True)
class Scenario:
    """A fit on `rows` rows: its chance to pass, and its expected objective if it does.

    `limit` is set where one constraint's limit was varied. `objective` is None where a pass is
    all but ruled out.
    """

    rows: int
    chance: float
    objective: float | None
    limit: float | None = None


@dataclass(frozen=True)
class LimitForecast:
    """How the fit changes with one constraint's limit.

    `tightest_limit` is the tightest that is likely to certify, or None if none was found. The
    other constraints stay as written, unless they are unlikely to pass whatever this one's limit:
    then they are left out, and `alone` is true. `curve` runs from tight to loose.
    """

    text: str
    operator: Literal["<=", ">="]
    limit: float
    tightest_limit: float | None
    alone: bool
    curve: tuple[Scenario, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    """How a fit is likely to go, judged from the candidate rows alone. Print it for a summary.

    Attributes
    ----------
    chance : float
        The chance that `fit` returns a certified model.
    objective, plain_objective, constant_objective : float or None
        The expected value of `minimize`, lower being better: for the certified model if there is
        one, for the same model with no constraint, and for the best constant prediction. For
        a policy, the last two are the greedy policy and the logging one.
    rows_needed : int or None
        The rows with which a pass is likely (90%); the table's own `rows` if it already is. None
        where more will not help, or where there are too few to train on and so to tell.
    constraints : tuple of LimitForecast
        For each constraint, its `tightest_limit` and the `curve` of outcomes against its limit.
    by_rows : tuple of Scenario
        The outcomes with this table and with larger ones.
    safety_rows : boolean array
        The split. Pass it to `forecast` and `fit` whenever the table's columns or rows change.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from fairbound import SeldonianClassifier
    >>> rng = np.random.default_rng(0)
    >>> X, sex = rng.normal(size=(4000, 2)), rng.choice(["F", "M"], 4000)
    >>> model = SeldonianClassifier(LogisticRegression(), "demographic_parity(sex) <= 0.2")
    >>> forecast = model.forecast(X, X[:, 0] > 0, sensitive_features={"sex": sex})
    >>> forecast.chance > 0.9, forecast.rows_needed, int(forecast.safety_rows.sum())
    (True, 4000, 2400)
    """

    chance: float
    minimize: str
    rows: int
    safety_rows: Array = field(repr=False)
    objective: float | None = None
    plain_objective: float | None = None
    constant_objective: float | None = None
    rows_needed: int | None = None
    constraints: tuple[LimitForecast, ...] = ()
    by_rows: tuple[Scenario, ...] = ()
    notes: tuple[str, ...] = ()
    alternatives: Any = None

    def comparing(self, alternatives: Any) -> "Forecast":
        """This forecast with the table of an estimator's `alternatives`, to print or to report."""
        return replace(self, alternatives=alternatives)

    def plot_alternatives(self) -> "Figure":
        """Draw each alternative's objective against the first constraint's value."""
        from fairbound.search.forecast.plot import draw_frontier

        first = self.constraints[0]
        return draw_frontier(self.alternatives, self.minimize, first.text, first.limit)

    @property
    def accuracy(self) -> float | None:
        """The certified model's expected accuracy; None unless the objective is the error rate."""
        return None if self.objective is None or self.minimize != "ERR" else 1 - self.objective

    def plot(self) -> "Figure":
        """Draw accuracy, or the objective, and the chance to pass against each limit."""
        from fairbound.search.forecast.plot import draw

        if not (curves := [constraint for constraint in self.constraints if constraint.curve]):
            raise Code.BAD_SHAPE(f"This forecast has no limits to plot. {' '.join(self.notes)}")
        return draw(curves, self._references, self._measure, self._value)

    @property
    def _references(self) -> dict[str, float | None]:
        """The objectives to compare with: of the plain model, and of the fallback."""
        names = "the model with no constraint", "a constant"
        names = ("the greedy policy", "the logging policy") if "Reward" in self.minimize else names
        return dict(zip(names, (self.plain_objective, self.constant_objective), strict=True))

    @property
    def _measure(self) -> str:
        return _TURNED.get(self.minimize, [self.minimize])[0]

    def _value(self, objective: float) -> float:
        return _TURNED[self.minimize][1] - objective if self.minimize in _TURNED else objective

    def to_json(self) -> str:
        """The forecast as JSON. `safety_rows` lists the safety rows' positions, from 0."""
        fields = asdict(replace(self, safety_rows=np.empty(0), alternatives=None))
        fields |= {"accuracy": self.accuracy, "caveat": CAVEAT}
        del fields["safety_rows"]
        if self.alternatives is not None:
            fields["alternatives"] = json.loads(self.alternatives.to_json(orient="records"))
        # The positions go on one last line, so that the rest can be read on a screen.
        positions = json.dumps(np.flatnonzero(self.safety_rows).tolist())
        text = json.dumps(fields, indent=2, allow_nan=False).removesuffix("\n}")
        return f'{text},\n  "safety_rows": {positions}\n}}'

    def __repr__(self) -> str:
        sure = "over 99%" if self.chance > 0.99 else "under 1%"
        chance = f"about {self.chance:.0%}" if 0.01 <= self.chance <= 0.99 else sure
        paragraphs = [f"Forecast: the chance that a fit passes is {chance}.", self._worth()]
        paragraphs += [self._sizes(), *map(self._limit, self.constraints), *self.notes, CAVEAT]
        texts = [textwrap.fill(printable(text), _WIDTH) for text in paragraphs if text]
        if self.alternatives is not None:
            lines = ["Objective  Disparity  Chance  Alternative"]
            for row in self.alternatives.itertuples():
                chance = "" if row.Index == 0 else f"{row.chance:.0%}"
                name = printable(f"{row.name}: {row.options}".removesuffix(": "))
                lines.append(f"{row.objective:>9.4g}{row.disparity:>11.3g}{chance:>8}  {name}")
            texts.insert(-1, "\n".join(lines))
        return "\n\n".join(texts)

    def _kept(self, objective: float) -> float:
        """The share that a model keeps of the plain one's lead over a constant."""
        plain, constant = self.plain_objective, self.constant_objective
        if plain is None or constant is None:
            return 1.0
        return (constant - objective) / max(abs(constant - plain), 1e-12)

    def _outcome(self, objective: float) -> str:
        text = f"{self._measure} about {self._value(objective):#.3g}"
        if (kept := self._kept(objective)) >= LITTLE_LEAD:
            return text
        return f"{text} ({'little' if kept > 0 else 'no'} better than {[*self._references][1]})"

    def _worth(self) -> str:
        (plain, free), (fallback, fixed) = self._references.items()
        passed = self.objective
        text = "" if passed is None else f"If it passes, expect {self._outcome(passed)}. "
        if free is not None:
            best = fallback.replace("a constant", "the best constant that meets the constraints")
            other = "" if fixed is None else f", and {best} has {self._value(fixed):#.3g}"
            other = other or ". No constant prediction meets the constraints" * (best != fallback)
            text += f"{plain.capitalize()} has {self._measure} {self._value(free):#.3g}{other}."
        return text

    def _sizes(self) -> str:
        if not self.by_rows:
            return ""
        if (needed := self.rows_needed) is None:
            return (
                "Rows: more rows will not help, unless they train a better model. No rule on this "
                f"one is likely to pass even with {self.by_rows[-1].rows:,}. Loosen a limit, or "
                "change the model or its columns."
            )
        text = f"Rows: the {self.rows:,} at hand are enough for a likely pass ({LIKELY:.0%})."
        if needed > self.rows:
            has = f"the table has {self.rows:,}"
            text = f"Rows: about {needed:,} would make a pass likely ({LIKELY:.0%}); {has}."
        said: dict[str, int] = {}  # Each outcome, with the fewest rows that bring it.
        for scenario in self.by_rows:
            if scenario.objective is not None:
                said.setdefault(self._outcome(scenario.objective), scenario.rows)
        return text + "".join(f" With {n:,}, expect {o}." for o, n in said.items() if n > self.rows)

    def _limit(self, constraint: LimitForecast) -> str:
        if constraint.tightest_limit is None:
            return f"{constraint.text}: no limit was found that is likely to certify on these rows."

        def words(point: Scenario) -> str:
            worth = "" if point.objective is None else f", with {self._outcome(point.objective)}"
            return f"{constraint.operator} {point.limit:g}{worth}"

        limits = [scenario.limit for scenario in constraint.curve]
        likely = constraint.curve[limits.index(constraint.tightest_limit) :]
        alone = ", without the other constraints," if constraint.alone else ""
        text = f"the tightest limit likely to certify{alone} is {words(likely[0])}."
        good = [s for s in likely if s.objective is not None and self._kept(s.objective) >= 0.5]
        if good and good[0] is not likely[0]:
            lead = f"the model's lead over {[*self._references][1]}"
            text += f" To keep most of {lead}, try {words(good[0])}."
        return f"{constraint.text}: {text}"
