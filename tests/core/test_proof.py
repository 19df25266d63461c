import pkgutil
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "guarantee.md").read_text(encoding="utf-8")
PROOF = PAGE.partition("\n## The proof\n")[2].partition("\n## ")[0]


def code_in(text):
    """The dotted names in backticks, from within the package."""
    found = re.findall(r"`([a-z]\w+(?:\.\w+)+)`", text)
    return sorted({name.removeprefix("fairbound.") for name in found})


def test_every_step_of_the_proof_names_its_code():
    steps = re.findall(r"^\d+\. \*\*.*?\n\n", PROOF, re.MULTILINE | re.DOTALL)
    assert len(steps) == 10
    assert all(map(code_in, steps))


def test_the_proof_names_only_the_core():
    assert {name.partition(".")[0] for name in code_in(PROOF)} == {"core"}


@pytest.mark.parametrize("name", code_in(PAGE))
def test_the_code_that_the_page_names_exists(name):
    assert pkgutil.resolve_name(f"fairbound.{name}").__doc__
