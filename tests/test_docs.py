import re
import shlex

import nbformat
import pytest
from nbclient import NotebookClient

from loadstone.cli import main
from tests.helpers import ROOT

EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in sorted(ROOT.glob("docs/*.md"))
    if re.search(r"```python|^loadstone \w+ data/", page.read_text(), re.MULTILINE)
]
LONG = "senate|bfi|any_factor_model"  # The last one's models also run in docs/any-model.md.
NOTEBOOKS = [
    pytest.param(path, marks=pytest.mark.study if re.search(LONG, path.stem) else ())
    for path in sorted(ROOT.glob("notebooks/*.ipynb"))
]


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", *(pytest.param(page, marks=pytest.mark.slow) for page in PAGES)],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    namespace, examples = {}, EXAMPLE.findall(page.read_text())
    assert examples
    for language, code in examples:
        if language == "python":
            exec(code, namespace)
        for arguments in (
            re.findall(r"^loadstone (.*)", code, re.MULTILINE) if language == "sh" else ()
        ):
            assert main(shlex.split(arguments, comments=True)) == 0


def test_each_equation_is_linked_to_a_function_and_a_test_that_exist():
    links = re.findall(
        r"\[`([\w.]+)`\]\(\.\./([\w/]+\.py)\)", (ROOT / "docs/mathematics.md").read_text()
    )
    assert len(links) > 20
    for name, path in links:
        assert re.search(rf"(def|class) {name.rpartition('.')[2]}\b", (ROOT / path).read_text()), (
            name
        )


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_notebook_runs_and_its_claims_hold(path):
    notebook = nbformat.read(path, as_version=4)
    assert any("assert " in cell.source for cell in notebook.cells if cell.cell_type == "code")
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": path.parent}}).execute()
