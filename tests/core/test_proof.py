import pkgutil
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "guarantee.md").read_text()
NAMES = re.findall(r"`([a-z]\w+(?:\.\w+)+)`", PAGE)


def test_every_step_of_the_proof_names_its_code():
    steps = re.findall(r"^\d+\. \*\*.*?\n\n", PAGE, re.MULTILINE | re.DOTALL)
    assert len(steps) == 10
    assert all(any(name in step for name in NAMES) for step in steps)


@pytest.mark.parametrize("name", NAMES)
def test_the_code_that_the_proof_names_exists(name):
    assert pkgutil.resolve_name(f"fairbound.{name}").__doc__
