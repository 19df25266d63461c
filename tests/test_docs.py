"""Run the examples in the README and the manual, and check the names that they give."""

import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import pytest

import fairbound
from fairbound.cli import main

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    page.name: examples
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (examples := EXAMPLE.findall(page.read_text(encoding="utf-8")))
}


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "loans.csv"
    assert main(["demo", "--out", str(path)]) == 0
    return path


@pytest.fixture
def beside_the_loans(loans, tmp_path, monkeypatch):
    shutil.copy(loans, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["index.md", "lending.md", "audits.md"])
def test_a_page_s_first_commands_succeed(page, beside_the_loans):
    script = re.search(r"^```sh\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)[1]
    if "lightgbm" in script:
        pytest.importorskip("lightgbm")
    lines = script.replace("\\\n", "").splitlines()
    while lines:
        line = lines.pop(0)
        if found := re.fullmatch(r"(?:set -- |(\w+)=)(.*)", line):
            lines = [later.replace(f'"${found[1] or "@"}"', found[2]) for later in lines]
            continue
        program, *arguments = shlex.split(line)
        assert (program, main(arguments)) == ("fairbound", 0)


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, beside_the_loans):
    namespace = {"__name__": "__main__"}
    for example in PAGES[page]:
        exec(compile(example, page, "exec"), namespace)


def test_the_tutorial_runs_and_shows_its_pictures_and_report(tmp_path):
    nbclient = pytest.importorskip("nbclient")
    notebook = pytest.importorskip("nbformat").read(ROOT / "examples" / "tutorial.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path)
    shown = [o.get("data", {}) for cell in notebook.cells for o in cell.get("outputs", ())]
    assert sum("image/png" in data for data in shown) == 2
    assert "demographic_parity" in shown[-1]["text/html"]


def read(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: fairbound\.(\w+)$", read("api.md"), re.MULTILINE)
    assert set(listed) == {*fairbound.__all__, "experiments"}


def test_the_api_reference_has_every_error_code():
    listed = re.findall(r"^\| `([a-z-]+)` \| (?!Cause)", read("api.md"), re.MULTILINE)
    assert set(listed) == {*fairbound.Code, "mismatch", "syntax", "unresolved"}


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`([\w/]+\.pyi?)`", read("architecture.md"))
    assert paths
    assert not [path for path in paths if not (ROOT / "src" / "fairbound" / path).is_file()]


@pytest.mark.parametrize(
    "name",
    [
        "bounds.doubled_interval",
        "bounds.two_term_interval",
        "estimators.named_model",
        "estimators.verification.Mismatch",
        "estimators.verification.verify",
        "safety.certificate.ConstraintResult",
        "safety.certificate.Diagnosis",
        "selection.kkt.LeafModel",
    ],
)
def test_an_import_from_the_first_manual_still_works(name):
    found = pkgutil.resolve_name(f"fairbound.{name}")
    assert found is getattr(fairbound, name.rpartition(".")[2])
