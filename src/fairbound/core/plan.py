"""Decide how a constraint will be tested, and with how much delta, before any decision is seen."""

from dataclasses import dataclass, replace
from typing import TypeAlias

from fairbound.core.arithmetic import ends_read, magnitude
from fairbound.core.errors import ConstraintError
from fairbound.core.lowering import Formula, Junction, NotLinear, Ratio, TooManyAtoms, lower
from fairbound.core.types import Constraint, Node, Operation, RowSet, Variable

MAX_MAGNITUDE = 1e9  # Of a constraint's numbers, relative to the range of its measures.


@dataclass(frozen=True, eq=False)
class Atom:
    """A ratio to hold under the limit. Each family of disjoint sets gets one bound at `delta`."""

    ratio: Ratio
    families: tuple[tuple[RowSet, ...], ...]
    delta: float


@dataclass(frozen=True, eq=False)
class Curve:
    """A tree for interval arithmetic, with the delta for each end (-1 or 1) of each variable."""

    node: Node
    deltas: dict[tuple[Variable, int], float]


Check: TypeAlias = Atom | Curve
_Pairs: TypeAlias = dict[tuple[str, str], None]  # Of groups' names, as an ordered set.


@dataclass(frozen=True, eq=False)
class Plan:
    """How to show that `node`, the constraint's subject or its negative, is under `limit`."""

    constraint: Constraint
    node: Node
    limit: float
    delta: float
    formula: Formula[Check]
    assumed_disjoint: tuple[tuple[str, str], ...]


def make_plan(
    constraint: Constraint, delta: float, *, classic: bool = False, negate: bool = False
) -> Plan:
    """Plan the test of a constraint, or of its negation.

    The `classic` test takes one interval per base variable, whatever the constraint.
    """
    _check_magnitude(constraint)
    sign = -constraint.sign if negate else constraint.sign
    node = constraint.subject if sign > 0 else Operation("-", (constraint.subject,))
    assumed: _Pairs = {}
    try:
        formula = _curve(node, delta) if classic else _spend(lower(node), delta, assumed)
    except NotLinear:
        formula = _curve(node, delta)
    except TooManyAtoms as error:
        raise ConstraintError(
            "past-limit",
            f"{constraint.text[:80]!r} needs more than {error.args[0]:,} comparisons, the limit. "
            f"Give the parts of a sum their own constraints, or compare fewer groups.",
        ) from None
    return Plan(constraint, node, sign * constraint.limit, delta, formula, tuple(assumed))


def one_side(plan: Plan, moved: frozenset[Check], backwards: bool, share: float) -> Plan:
    """Only the AND-ed checks that are `moved`, or else only the rest, at a share of delta."""

    def part(formula: Formula[Check], free: bool) -> Formula[Check]:
        if isinstance(formula, Junction) and (formula.every or not backwards):
            free &= formula.every  # An OR stays whole, on the walk forwards.
            return Junction(formula.every, tuple(part(c, free) for c in formula.children))
        if isinstance(formula, Junction) or (free and formula in moved) != backwards:
            return Junction(True, ())
        if isinstance(formula, Atom):
            return replace(formula, delta=formula.delta * share)
        return replace(formula, deltas={end: d * share for end, d in formula.deltas.items()})

    return replace(plan, formula=part(plan.formula, True)) if moved or share < 1 else plan


def _check_magnitude(constraint: Constraint) -> None:
    """Refuse numbers so large that rounding could swallow a term, as in `1e20 + PR - 1e20`."""
    scale = max(1.0, *(abs(end) for variable in constraint.variables for end in variable.limits))
    largest = max(magnitude(constraint.subject), abs(constraint.limit))
    if largest > min(MAX_MAGNITUDE * scale, 1e100):
        raise ConstraintError(
            "past-limit",
            f"The numbers in {constraint.text[:80]!r} reach {largest:g}, so far beyond the range "
            "of its measures that rounding could decide it. Scale them down.",
        )


def _spend(formula: Formula[Ratio], delta: float, assumed: _Pairs) -> Formula[Check]:
    if isinstance(formula, Junction):
        # A false AND has one false child, whose test must err for it to pass: no split is needed.
        # A false OR passes if any child's test errs, so its children share delta.
        share = delta if formula.every else delta / len(formula.children)
        return Junction(formula.every, tuple(_spend(c, share, assumed) for c in formula.children))
    families: list[list[RowSet]] = []
    for rows in dict.fromkeys(v.rows for v in (*formula.above.weights, *formula.below.weights)):
        for family in families:
            unsure = [other.group for other in family if not _always_disjoint(rows, other)]
            if not any((rows.group.mask & group.mask).any() for group in unsure):
                for group in unsure:
                    first, second = sorted((str(rows.group), str(group)))
                    assumed[first, second] = None
                family.append(rows)
                break
        else:
            families.append([rows])
    return Atom(formula, tuple(map(tuple, families)), delta / max(len(families), 1))


def _always_disjoint(a: RowSet, b: RowSet) -> bool:
    return bool(a.scope and b.scope and a.scope.excludes(b.scope)) or a.group.excludes(b.group)


def _curve(node: Node, delta: float) -> Curve:
    ends = ends_read(node)
    deltas = {(v, end): delta / len(ends) / len(read) for v, read in ends.items() for end in read}
    return Curve(node, deltas)
