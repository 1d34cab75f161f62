"""Runs the examples of the manual's Python and C pages, on a small exported network."""

import re
import shutil
import subprocess

import pytest

from support import zoo
from support.helpers import ROOT


def examples(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.fixture(autouse=True)
def files_that_the_examples_name(tmp_path, monkeypatch):
    network = zoo.get("tiny_cnn")
    for source, name in zip(network, ("model.onnx", "inputs.npz", "outputs.npz"), strict=True):
        shutil.copy(source, tmp_path / name)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", ["python.md", "pytorch.md"])
def test_python_pages(page):
    """The examples build on one another, as they would at a prompt."""
    names = {"__name__": "manual"}
    for number, code in enumerate(examples(page, "python")):
        exec(compile(code, f"docs/{page}, example {number + 1}", "exec"), names)
    for name, value in list(names.items()):
        if name.startswith("test_"):
            value()


def test_pictures_page(tmp_path):
    exec(examples("pictures.md", "python")[0], {})
    assert '"verdict":"match"' in (tmp_path / "report.html").read_text()
    assert ">Conv<" in (tmp_path / "graph.svg").read_text()


def test_c_page(installed):
    for code in examples("c-api.md", "c"):
        compiler = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-x", "c", "-"]
        subprocess.run([*compiler, *installed.flags], input=code, text=True, check=True)
        assert "logits" in subprocess.check_output(["./a.out", "model.onnx"], text=True)
        failed = subprocess.run(["./a.out", "absent.onnx"], capture_output=True, text=True)
        assert (failed.returncode, "absent.onnx" in failed.stderr) == (2, True)
