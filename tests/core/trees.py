"""Constraints resolved against six kinds of row: g is a, b or c, and h is 0 or 1."""

import numpy as np
from hypothesis import strategies as st

from fairbound.language.groups import Column, Profiles
from fairbound.language.parser import parse
from fairbound.language.resolve import Resolver
from fairbound.tasks.classification import Classification

BINARY = Classification(classes=[0, 1], name="y", positive=1)


def resolve(text, target=BINARY):
    columns = {
        "g": Column("g", ["a", "b", "c"], np.repeat([0, 1, 2], 2)),
        "h": Column("h", [0, 1], np.tile([0, 1], 3)),
    }
    profiles = Profiles(columns, np.ones(6, int), list(columns), list(columns))
    return Resolver(profiles, target).constraint(parse(text))


def expressions(*forms):
    """Random nestings of forms, in which {0} and {1} are expressions and {2} is a number."""
    measures = st.sampled_from(
        ["PR", "FPR", "(PR | [g=a])", "(TPR | [g=b])", "(ERR | [h])", "PPV", "(NPV | [g=a])"]
    )
    numbers = st.sampled_from(["(-2)", "(-0.5)", "0.3", "1", "2", "3"])

    def nest(inner):
        return st.builds(str.format, st.sampled_from(forms), inner, inner, numbers)

    return st.recursive(measures, nest, max_leaves=8)


LINEAR = (
    *("({0} + {1})", "({0} - {1})", "({2} - {0})", "({2} * {0})", "({0} / {2})", "(0 * {0})"),
    *("abs({0})", "max({0}, {1})", "min({0}, {1})", "min({0}, {2})", "({0} / {1})", "({2} / {0})"),
)
CURVED = (*LINEAR, "({0} * {1})", "exp({0})", "log({0})", "({0} ** {2})", "({0} ** {1})")
CURVED += ("(0.5 ** {0})", "(2 ** {0})")
