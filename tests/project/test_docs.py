"""The manual is true: its examples run, its output is real, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support import guide, zoo
from support.helpers import COMMAND, ROOT, parse_model


def examples(page, language):
    text = (ROOT / "docs/reference" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.fixture(autouse=True)
def files_that_the_examples_name(tmp_path, monkeypatch):
    network = zoo.get("tiny_cnn")
    for source, name in zip(network, ("model.onnx", "inputs.npz", "outputs.npz"), strict=True):
        shutil.copy(source, tmp_path / name)
    monkeypatch.chdir(tmp_path)


def test_python_page():
    """The examples build on one another, as they would at a prompt."""
    names = {"__name__": "manual"}
    for number, code in enumerate(examples("python.md", "python")):
        exec(compile(code, f"python.md, example {number + 1}", "exec"), names)
    assert names["report"].ok


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/guide/*.md"))], ids=lambda page: page.stem
)
def test_a_page_shows_what_its_commands_print(page, tmp_path):
    shown = page.read_text()
    assert guide.COMMAND_AND_OUTPUT.search(shown)
    real = guide.with_real_output(page, tmp_path / "reader")
    assert guide.without_roundings(real) == guide.without_roundings(shown)


@pytest.mark.parametrize("file", ["test_export.py", "workflow.yml"])
def test_the_guide_quotes_its_files(file):
    text = (ROOT / "examples" / file).read_text().rpartition('"""\n\n')[2]
    assert text in (ROOT / "docs/guide/ci.md").read_text()


def test_the_page_of_commands_is_the_commands_own_table():
    page = subprocess.check_output([sys.executable, ROOT / "tools/commands_page.py", COMMAND])
    assert page == (ROOT / "docs/reference/commands.md").read_bytes(), "run tools/commands_page.py"


def test_the_site_builds_with_no_broken_link(tmp_path):
    build = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path / "site"]
    subprocess.run(build, cwd=ROOT, check=True)
    assert "convert" in (tmp_path / "site/guide/float16.html").read_text()
    for link in re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text()):
        assert (ROOT / link).exists()


@pytest.mark.parametrize(("recorded", "status"), [([1.5002, 0.006], 0), ([1.5, 0.00601], 1)])
def test_the_methods_example_in_numbers(check, recorded, status):
    text = "g (float[2,3] x) => (float[2] y) { y = MatMul(x, w) }"
    model = parse_model(text, {"w": np.ones(3, "f4")})
    inputs = {"x": np.array([[300, -299, 0.5], [0.001, 0.002, 0.003]], "f4")}
    dump = {"y": np.array(recorded, "f4")}
    report = check(model, inputs, "--arithmetic", "float32", recording=dump, status=status)
    assert report["layers"][0]["own"] == pytest.approx([0.0002 / 0.0023, 411][status], rel=0.02)


def test_pictures_page(tmp_path):
    exec(examples("inspect.md", "python")[0], {})
    assert '"verdict":"match"' in (tmp_path / "report.html").read_text()
    assert ">Conv<" in (tmp_path / "graph.svg").read_text()


def test_c_page(installed):
    for code in examples("c-api.md", "c"):
        compiler = ["cc", "-std=c11", "-Wall", "-Wextra", "-Werror", "-x", "c", "-"]
        subprocess.run([*compiler, *installed.flags], input=code, text=True, check=True)
        assert "logits" in subprocess.check_output(["./a.out", "model.onnx"], text=True)
        failed = subprocess.run(["./a.out", "absent.onnx"], capture_output=True, text=True)
        assert (failed.returncode, "absent.onnx" in failed.stderr) == (2, True)
