"""The examples in the docs and the notebooks run and give what they show, and the links work."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import keras
import nbformat
import pytest
from nbclient import NotebookClient

import keras_bpe
from tests.support import real_tokenizers, recipes
from tests.support.bucket import new_bucket
from tests.support.cluster import dask_cluster
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = [
    pytest.param(path, marks=pytest.mark.slow if path.name == "gpt2.ipynb" else ())
    for path in sorted(ROOT.glob("notebooks/*.ipynb"))
]

# A block that has one of these texts is not run.
CANNOT_RUN = {
    "tensorflow_model_server": "Neither Debian nor conda-forge has the server.",
    "GPT2CausalLM.from_preset": "The weights are on Kaggle. with_keras_hub.py uses random ones.",
    "bin/pytest": "It runs these tests, and .ci/run does the same.",
}


class Block(NamedTuple):
    language: str
    code: str
    line: int

    @property
    def installs(self):
        return "-m venv" in self.code


def blocks_of(page):
    text = page.read_text("utf-8")
    return [
        Block(*match.groups(), line=text.count("\n", 0, match.start()) + 1)
        for match in re.finditer(r"(?ms)^```(\w*)\n(.*?)^```$", text)
        if not any(sign in match[2] for sign in CANNOT_RUN)
    ]


def examples():
    for page in PAGES:
        if page == recipes.PAGE:  # test_building_models.py runs it.
            continue
        blocks = blocks_of(page)
        if usual := [block for block in blocks if not block.installs]:
            is_quick = all(
                block.language == "pycon" and "fit(" not in block.code for block in usual
            )
            marks = () if is_quick else pytest.mark.integration
            yield pytest.param(page, usual, marks=marks, id=page.name)
        if installs := [block for block in blocks if block.installs]:
            yield pytest.param(page, installs, marks=pytest.mark.slow, id=f"{page.name}-install")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A copy of the working tree as the current folder, with this environment active."""
    real_tokenizers.folder("gpt2")
    unneeded = shutil.ignore_patterns(".*", "__pycache__", "bazel-*", "*.egg-info", "tests")
    monkeypatch.chdir(shutil.copytree(ROOT, tmp_path / "clone", ignore=unneeded))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def cluster_with_a_corpus(monkeypatch):
    import fsspec
    import pandas

    with dask_cluster() as cluster:
        bucket = new_bucket()
        with fsspec.open(f"{bucket}/corpus/part.parquet", "wb") as file:
            pandas.DataFrame({"text": ["Hello world"] * 1000}).to_parquet(file)
        monkeypatch.setenv("BUCKET", bucket)
        monkeypatch.setenv("SCHEDULER", cluster.scheduler_address)
        yield


@pytest.mark.parametrize(("page", "blocks"), list(examples()))
def test_examples(page, blocks, clone, request):
    if any("$SCHEDULER" in block.code for block in blocks):
        request.getfixturevalue("cluster_with_a_corpus")
    programs = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    names = {}
    for language, code, line in blocks:
        if language == "pycon":
            session = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
            results = doctest.DocTestRunner().run(session, clear_globs=False)
            assert results.attempted and not results.failed
            names = session.globs
        else:
            result = subprocess.run([*programs[language], code], capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stderr[-3000:]}"


@pytest.mark.parametrize("sign", CANNOT_RUN)
def test_each_exception_is_for_one_block(sign):
    assert sum(page.read_text("utf-8").count(sign) for page in PAGES) == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{path}#{anchor}"


@pytest.mark.integration
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebook(path, clone):
    notebook = NotebookClient(nbformat.read(path, as_version=4), timeout=300).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert cells and all(cell.execution_count for cell in cells)


@pytest.mark.parametrize("name", [name for name in keras_bpe.__all__ if name[0].isupper()])
def test_a_public_class_shows_only_what_the_manual_has(name):
    public = getattr(keras_bpe, name)
    instance = {
        "Tokenizer": lambda core: core,
        "Encodings": lambda core: core.encode_batch(["a"]),
        "DocumentCodec": lambda core: public("eof"),
        "Shards": lambda core: public(ROOT / "tests" / "data" / "shards_v2"),
        "ChatEncoder": lambda core: public(core, {"turns": {"*": "{content}"}}),
        "DeviceTokenizer": lambda core: public(core, 4, 4),
        "TokenEmbedding": lambda core: public(core, 4),
    }.get(name, public)(keras_bpe.Tokenizer({"a": 0}, []))
    inherited = dir(keras.layers.Layer() if isinstance(instance, keras.layers.Layer) else ())
    if isinstance(instance, keras.layers.ReversibleEmbedding):
        inherited = dir(keras.layers.ReversibleEmbedding(1, 1))
    manual = " ".join(page.read_text("utf-8") for page in PAGES if page.name != "architecture.md")
    members = [member for member in dir(instance) if member[0] != "_" and member not in inherited]
    assert [member for member in members if not re.search(rf"[`.]{member}\b", manual)] == []
