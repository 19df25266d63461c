"""Intervals for the rates in a certificate, and the scales on which they are drawn."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fairbound import Certificate, ConstraintResult, VariableResult

LEVEL = 0.95


class Scale(NamedTuple):
    """An axis between round numbers."""

    ticks: tuple[float, ...]

    @classmethod
    def around(cls, values: Iterable[float | None], *, zero: bool) -> "Scale":
        from matplotlib.ticker import MaxNLocator

        known = [value for value in values if value is not None]
        if zero or not known:
            known.append(0.0)
        low, high = min(known), max(known)
        high = high if high > low else low + (abs(low) or 1.0)
        ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        return cls(tuple(float(f"{tick:.12g}") + 0.0 for tick in ticks))

    def at(self, value: float) -> float:
        """How far along the axis a value lies, in percent."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    def show(self, value: float | None) -> str:
        """A value with as many decimals as every other on this axis."""
        decimals = max(0, 2 - math.floor(math.log10(self.ticks[-1] - self.ticks[0]) - 1e-9))
        return "undefined" if value is None else f"{value:z,.{decimals}f}"


class Estimate(NamedTuple):
    """One group's value of a measure, with an interval where there can be one."""

    variable: VariableResult
    low: float | None = None
    high: float | None = None
    exact: bool = False


def panels(certificate: Certificate) -> Iterator[tuple[str, str, list[Estimate], Scale]]:
    """Each measure of the constraints, with its words, its value in each group and a scale."""
    by_measure: dict[str, dict[str, VariableResult]] = {}
    for variable in (v for constraint in certificate.constraints for v in constraint.variables):
        by_measure.setdefault(variable.ungrouped, {})[variable.group] = variable
    for measure, variables in by_measure.items():
        estimates = [Estimate(v, *(v.interval(LEVEL) or ())) for v in variables.values()]
        values = [value for e in estimates for value in (e.low, e.variable.estimate, e.high)]
        if any(value is not None for value in values):
            words = estimates[0].variable.words(certificate.target, certificate.positive)
            yield measure, words, estimates, Scale.around(values, zero=True)


def constraint_scale(constraint: ConstraintResult) -> Scale:
    """An axis with room on both sides of the limit."""
    values = [v for v in (constraint.estimate, constraint.bound, constraint.limit) if v is not None]
    room = 0.15 * (max(map(abs, values)) or 1.0)
    least = constraint.limit - room
    least = max(least, 0.0) if constraint.limit > 0 else least
    return Scale.around([*values, least, constraint.limit + room], zero=True)
