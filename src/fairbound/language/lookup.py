"""Find the groups that a constraint's clauses name."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairbound.core.types import Group
from fairbound.language.groups import LISTS, Column, Condition, Profiles, as_number, matches
from fairbound.language.parser import Clause, Place
from fairbound.words import choices, listing

MAX_GROUPS = 100
BANDING = (
    "Pick the larger groups, as in demographic_parity(COLUMN in [A, B]), or band them, as in "
    "demographic_parity(COLUMN>=60)."
)


def find(literal: str, values: Sequence[Any], *, at: Place, where: str) -> int:
    """The position of the one value that a literal names."""
    found = matches(literal, values)
    if not found:
        raise at.error(f"{literal!r} is not {where}. {choices(literal, values)}")
    if len(found) > 1:
        both = listing(values[i] for i in found)
        raise at.error(f"{literal!r} could mean any of {both}. Give these values one spelling.")
    return found[0]


class GroupFinder:
    """Resolves clauses against the table's profiles, making each distinct group once."""

    def __init__(self, profiles: Profiles) -> None:
        self.profiles = profiles
        self._made: dict[frozenset[Condition], Group] = {}
        self.everyone = self.group()

    def group(self, *conditions: Condition) -> Group:
        key = frozenset(conditions)
        if key not in self._made:
            mask = np.ones(len(self.profiles.counts), bool)
            for condition in key:
                mask &= condition.mask
            self._made[key] = Group(tuple(dict.fromkeys(conditions)), mask)
        return self._made[key]

    def named(self, clauses: Sequence[Clause], *, short: bool) -> Group:
        """The group that meets every clause."""
        group = self.group(*(self._condition(self._spelled_out(c, short)) for c in clauses))
        if not group.mask.any():
            raise clauses[0].at.error(f"No row is in the group [{group}]. Change or drop it.")
        return group

    def first_is_one(self, at: Place) -> Condition:
        """The condition that the first sensitive column is 1."""
        if not self.profiles.sensitive:
            raise at.error("This measure needs a 0/1 column as the first sensitive column.")
        return self._condition(self._spelled_out(Clause(self.profiles.sensitive[0], "", (), at)))

    def every(self, clauses: Sequence[Clause]) -> list[Group]:
        """Every combination of the clauses' alternatives that some row has."""
        groups = [self.everyone]
        for clause in clauses:
            alternatives = self._alternatives(clause)
            split = (self.group(*g.conditions, c) for g in groups for c in alternatives)
            groups = [group for group in split if group.mask.any()]
            self._check_count(len(groups), clause)
        if len(groups) < 2:
            only = f"only one group, [{groups[0]}]" if groups else "no group with any rows"
            raise clauses[0].at.error(f"This makes {only}. A comparison needs two or more.")
        return groups

    def _check_count(self, count: int, clause: Clause) -> None:
        if count > MAX_GROUPS:
            message = f"This makes {count:,} groups, past the limit of {MAX_GROUPS}. {BANDING}"
            raise clause.at.error(message, "past-limit")

    def _alternatives(self, clause: Clause) -> list[Condition]:
        if clause.operator not in ("", *LISTS):
            condition = self._condition(clause)
            return [condition, condition.opposite()]
        column = self._column(clause)
        codes = np.arange(len(column.values))
        if clause.operator:
            codes = np.flatnonzero(self._condition(clause).holds(codes, np.empty(0)))
        self._check_count(len(codes), clause)
        return [Condition(column, "=", (code,)) for code in codes.tolist()]

    def _spelled_out(self, clause: Clause, short: bool = False) -> Clause:
        """Give a bare name its test: `[M]` is `M=1`, and `TPR(F)` names a value."""
        if clause.operator:
            return clause
        if short:
            if (count := len(self.profiles.sensitive)) != 1:
                raise clause.at.error(
                    f"A value alone needs one sensitive column, and there are {count}. Write "
                    f"[column={clause.name}], as in (TPR | [sex={clause.name}])."
                )
            return Clause(self.profiles.sensitive[0], "=", (clause.name,), clause.at)
        column = self._column(clause)
        if not np.isin(column.numbers, (0, 1)).all():
            fix = f"as in [{column.name}={column.values[0]}]. Its values: {listing(column.values)}."
            raise clause.at.error(f"{column.name!r} is not a 0/1 column. Name a group, {fix}")
        return Clause(clause.name, "=", ("1",), clause.at)

    def _column(self, clause: Clause) -> Column:
        if clause.name not in self.profiles.columns:
            known = self.profiles.known
            fix = choices(clause.name, known) if known else "Pass it in sensitive_features."
            raise clause.at.error(f"There is no column {clause.name!r}. {fix}")
        return self.profiles.columns[clause.name]

    def _condition(self, clause: Clause) -> Condition:
        column = self._column(clause)
        if clause.operator in ("=", "!=", *LISTS):
            where = f"a value of the column {column.name!r}"
            codes = {find(x, column.values, at=clause.at, where=where) for x in clause.literals}
            return Condition(column, clause.operator, tuple(sorted(codes)))
        number = as_number(clause.literals[0])
        if math.isnan(number) or np.isnan(column.numbers).any():
            text = next(x for x in (*column.values, *clause.literals) if math.isnan(as_number(x)))
            message = f"{clause.operator} compares numbers, and {text!r} is not one."
            raise clause.at.error(f"{message} Use =, != or in [...] for text.")
        return Condition(column, clause.operator, (number,))
