"""The examples in the docs and the notebooks run, and give what they show."""

import doctest
import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import real_tokenizers
from tests.support.processes import ROOT

PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if ">>>" in page.read_text("utf-8")
]
NOTEBOOKS = [
    pytest.param(path, marks=pytest.mark.slow if path.name == "gpt2.ipynb" else ())
    for path in sorted(ROOT.glob("notebooks/*.ipynb"))
]


@pytest.fixture(autouse=True)
def with_the_hub_in_a_scratch_folder(tmp_path, monkeypatch):
    real_tokenizers.folder("gpt2")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_page(page):
    text = re.sub(r"(?m)^```.*", "", page.read_text("utf-8"))
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted and not results.failed


@pytest.mark.integration
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebook(path):
    notebook = NotebookClient(nbformat.read(path, as_version=4), timeout=300).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert cells and all(cell.execution_count for cell in cells)
