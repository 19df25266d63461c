"""The key of a user's function changes with what it computes, and with nothing else."""

import runpy

import pytest

from fairbound.experiments.schedule import content_key

SCRIPT = """
RATE = 2
WEIGHT = 3
UNUSED = 4

def penalty(x):
    return x + 5

def unrelated():
    return 6

def make(scale):
    def cost(values, offset=7):
        return RATE * scale + offset + sum(penalty(WEIGHT * x) for x in values)
    return cost

cost = make(8)
"""


@pytest.fixture
def define(tmp_path):
    def define(script, function="cost", file="study.py"):
        (tmp_path / file).write_text(script)
        return runpy.run_path(str(tmp_path / file))[function]

    return define


EDITS = {
    "its code": ("+ offset", "- offset", True),
    "a default": ("offset=7", "offset=0", True),
    "its closure": ("make(8)", "make(9)", True),
    "a global": ("RATE = 2", "RATE = 1", True),
    "a global in a generator": ("WEIGHT = 3", "WEIGHT = 1", True),
    "a function that it calls": ("x + 5", "x + 1", True),
    "nothing": ("", "", False),
    "a global that it does not read": ("UNUSED = 4", "UNUSED = 1", False),
    "a function that it does not call": ("return 6", "return 1", False),
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_key_changes_when_the_result_does(define, edit):
    old, new, matters = EDITS[edit]
    assert old in SCRIPT
    before, after = define(SCRIPT), define(SCRIPT.replace(old, new))
    assert (before([1, 2]) != after([1, 2])) == matters
    assert (content_key(before) != content_key(after)) == matters


@pytest.mark.parametrize("function", ["penalty", "cost"])
def test_moving_a_function_keeps_its_key(define, function):
    moved = define(f"# A comment.\n{SCRIPT}", function, "other.py")
    assert content_key(moved) == content_key(define(SCRIPT, function))
