"""The --html flag, and the data that a page draws, against NumPy. No browser is needed."""

import base64
import json
import re
import unicodedata
import zlib

import numpy as np
import pytest

import onnxprobe
from support.helpers import cli, cli_error, cli_json, make_model, node, random_array
from support.page_cases import HOSTILE, write_hostile, write_long_pair, write_two_faults

LIMIT_LEVEL, INFINITE_LEVEL = 8, 25


def embedded(path):
    data = json.loads(re.search('id="report">(.*?)</script>', path.read_text())[1])
    return json.loads(zlib.decompress(base64.b64decode(data))) if isinstance(data, str) else data


def levels(part):
    return np.frombuffer(part["levels"].encode(), "u1") - ord("a")


def test_the_page_holds_the_json_report(tmp_path):
    arguments, _, _ = write_two_faults(tmp_path)
    page = tmp_path / "report.html"
    assert cli_json(*arguments, "--html", page, status=1) == embedded(page)
    assert cli(*arguments, "--html", page, status=1).stdout == cli(*arguments, status=1).stdout


def test_the_picture_of_a_culprit(tmp_path):
    arguments, recording, right = write_two_faults(tmp_path)
    picture = cli_json(*arguments, status=1)["culprits"][0]["picture"]
    got, wanted = recording["first_out"], right["first"]
    wrong = np.abs(got - wanted) > 0.01
    assert (picture["tensor"], picture["shape"]) == ("first_out", [1, 3, 8, 10])
    assert (levels(picture["map"]).reshape(8, 10) > LIMIT_LEVEL).tolist() == wrong.any(
        (0, 1)
    ).tolist()
    assert (levels(picture["strips"][0]) > LIMIT_LEVEL).tolist() == [False, True, False]
    assert sum(picture["histogram"]) == got.size
    assert sum(picture["histogram"][LIMIT_LEVEL + 1 :]) == picture["wrong"] == wrong.sum()
    assert sorted(e["index"] for e in picture["worst"]) == np.argwhere(wrong).tolist()
    for element in picture["worst"]:
        at = tuple(element["index"])
        assert (element["got"], element["right"]) == pytest.approx((got[at], wanted[at]), rel=1e-6)
    shares = [element["error"] / element["limit"] for element in picture["worst"]]
    assert shares == sorted(shares, reverse=True)


@pytest.mark.parametrize(
    ("shape", "at", "cell"),
    [
        ((), (), 0),
        ((7,), (5,), 5),
        ((1, 10000), (0, 9001), 9001 // 4),
        ((130, 1, 200), (129, 0, 6), 129 // 3 * 50 + 6 // 4),
        ((2, 2, 2, 2, 2, 3, 4), (1, 0, 1, 0, 1, 2, 1), 2 * 4 + 1),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is not finite")
def test_one_nan_shows_in_its_cell_whatever_the_shape(shape, at, cell):
    x = np.asarray(random_array(*shape))
    y = np.array(-x)
    y[at] = np.nan
    model = make_model([node("Neg", "x", "y")], {"x": x}, {"y": y})
    report = onnxprobe.check(model, inputs={"x": x}, recording={"y": y}).to_dict()
    picture = report["culprits"][0]["picture"]
    assert np.flatnonzero(levels(picture["map"])).tolist() == [cell]
    assert picture["histogram"] == [x.size - 1] + [0] * (INFINITE_LEVEL - 1) + [1]
    assert [(e["index"], e["got"]) for e in picture["worst"]] == [(list(at), "nan")]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("model.onnx", "would replace"),
        ("./chip.npz", "would replace"),
        (".", "the name of a file"),
        ("absent/report.html", "cannot write"),
    ],
)
def test_a_page_that_would_do_harm_is_refused_first(tmp_path, target, message):
    arguments, _, _ = write_two_faults(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli_error(*arguments, "--html", target, cwd=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_only_a_page_adds_the_graphs_to_a_diff(tmp_path):
    (_, a, _, b, *_), _ = write_long_pair(tmp_path, 10)
    page = tmp_path / "report.html"
    report = cli_json("diff", a, b, "--html", page, status=1)
    assert report == embedded(page)
    assert [len(side["nodes"]) for side in report.pop("graphs").values()] == [10, 10]
    assert report == cli_json("diff", a, b, status=1)
    assert "--git" in cli_error("diff", "--git", "--html", page, "path")


def test_a_full_disk_does_not_cost_the_text(tmp_path):
    arguments, _, _ = write_two_faults(tmp_path)
    result = cli(*arguments, "--html", "/dev/full", status=2)
    assert ("MISMATCH" in result.stdout, "/dev/full" in result.stderr) == (True, True)
    assert "/dev/full" in cli_json(*arguments, "--html", "/dev/full", status=2)["error"]


@pytest.mark.slow
def test_ten_thousand_nodes_take_under_5_mb(tmp_path):
    arguments, guilty = write_long_pair(tmp_path, 10_000)
    page = tmp_path / "report.html"
    report = cli_json(*arguments, "--html", page, status=1)
    assert [culprit["nodes"] for culprit in report["culprits"]] == [[guilty]]
    assert (len(report["layers"]), len(report["graphs"]["model"]["nodes"])) == (20_000, 10_000)
    assert page.stat().st_size < 5_000_000
    assert embedded(page) == report


@pytest.mark.parametrize("command", ["check", "trace", "inspect"])
def test_names_stay_text_in_json_and_on_a_terminal(tmp_path, command):
    arguments = [command, write_hostile(tmp_path / "model.onnx")]
    arguments += ["--select", "name=*"] if command == "inspect" else ["--engine", "sim"]
    if command == "check":
        arguments += ["--against", write_hostile(tmp_path / "other.onnx", changed=True)]
    status = int(command == "check")
    text = cli(*arguments, status=status).stdout
    assert r"line\x0afeed\x0d" in text
    unsafe = {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Zl")}
    assert unsafe == {"\n"}

    report = cli_json(*arguments, status=status)
    listed, key = {"check": ("layers", "node"), "trace": ("tensors", "node")}.get(
        command, ("nodes", "name")
    )
    names = [name.decode(errors="backslashreplace").replace("\0", r"\x00") for name in HOSTILE]
    assert [entry[key] for entry in report[listed]] == names
