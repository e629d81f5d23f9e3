"""Each way of installing runs the main job outside the checkout, and so do the oldest versions."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import pairs, real_tokenizers
from tests.support.environments import new_environment, pip, python_with
from tests.support.processes import ROOT

pytestmark = pytest.mark.integration

TEXTS = ["Hello world", "Très  bien<|endoftext|>😀 " + "ab" * 20]
SOURCE_FILES = (
    ".gitignore",
    "MANIFEST.in",
    "README.md",
    "pyproject.toml",
    "requirements.txt",
    "setup.py",
)


def run(*command, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def succeeded(result):
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, with nothing built."""
    folder = tmp_path / "source"
    built = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "keras_bpe", folder / "keras_bpe", ignore=built)
    for name in SOURCE_FILES:
        shutil.copy(ROOT / name, folder)
    return folder


def install(requirement, folder, **environment):
    python = new_environment(folder / "environment")
    options = "--no-deps", "--ignore-installed"
    succeeded(pip(python, "install", *options, requirement, env=os.environ | environment))
    return python


def main_job(python, folder, *more, **environment):
    """Checks the ids, and returns the rest of what `installed_program.py` says."""
    program = shutil.copy(ROOT / "tests" / "installed_program.py", folder)
    arguments = real_tokenizers.folder("gpt2"), json.dumps(TEXTS), *more
    printed = run(python, program, *arguments, cwd=folder, **environment)
    result = json.loads(printed.splitlines()[-1])
    expected = pairs.reference_ids(real_tokenizers.reference("gpt2"), TEXTS)
    assert result["rows"] == dict.fromkeys(result["rows"], expected)
    assert result["package"].startswith(str(folder))
    return result


def assert_the_command_runs(python, folder):
    command = python.with_name("keras-bpe"), "encode", real_tokenizers.folder("gpt2"), TEXTS[0]
    expected = real_tokenizers.reference("gpt2").encode(TEXTS[0]).ids
    assert json.loads(run(*command, cwd=folder)) == {"ids": expected}


def test_a_wheel_on_the_newest_and_the_oldest_versions(source, tmp_path):
    succeeded(pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", tmp_path, source))
    (wheel,) = tmp_path.glob("*.whl")
    python = install(wheel, tmp_path)
    assert_the_command_runs(python, tmp_path)
    assert "op" in main_job(python, tmp_path)["rows"]

    unpacked = tmp_path / "unpacked"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    metadata = next(unpacked.glob("*.dist-info/METADATA")).read_text("utf-8")
    assert "Classifier: Typing :: Typed" in metadata and "\n# keras_bpe\n" in metadata

    lines = (ROOT / "requirements.txt").read_text().splitlines()
    oldest = [line.partition("#")[0].replace(">=", "==", 1).strip() for line in lines]
    normalizing = real_tokenizers.folder("pythia")
    python = python_with(oldest, borrow=False)
    result = main_job(python, tmp_path, normalizing, PYTHONPATH=str(unpacked))
    assert result["tensorflow"] == "2.19.0"
    assert result["rows"].keys() == {"eager", "tf.data", "op", "export"}
    joins_old, refusal = result["normalized"]
    assert joins_old and "tensorflow-text is too old" in refusal


def test_a_git_url(source, tmp_path):
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for step in ("init",), ("add", "."), ("commit", "--message=Source"):
        run(*git, *step, cwd=source)
    python = install(f"git+{source.as_uri()}", tmp_path)
    assert_the_command_runs(python, tmp_path)
    assert "op" in main_job(python, tmp_path)["rows"]


def test_without_a_compiler(source, tmp_path):
    python = install(source, tmp_path, CC="no-compiler", CXX="no-compiler")
    assert_the_command_runs(python, tmp_path)
    assert main_job(python, tmp_path)["rows"].keys() == {"eager", "tf.data"}
