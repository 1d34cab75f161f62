"""The ONNX standard's own cases, through `onnxprobe run --engine sim`. Select with -k."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import pytest

from support.cpus import only_on_x86
from support.helpers import ROOT, cli
from support.standard_cases import (
    MODEL_KINDS,
    assert_similar,
    newer_cases,
    read_values,
    shipped_cases,
    tolerance_of,
)
from support.standard_exceptions import EXCEPTIONS, Outcome, exception_for

NODE_CASES = shipped_cases("node")
MODEL_CASES = shipped_cases(*MODEL_KINDS)
NEWER_CASES = newer_cases()


def simulate(case, data):
    """The outputs, or the message that refuses the model. A crash is raised."""
    model = case / "model.onnx"
    inputs = ["-i", data] if any(data.glob("input_*.pb")) else []
    with tempfile.TemporaryDirectory() as folder:
        done = cli("run", model, "--engine", "sim", *inputs, "-o", f"{folder}/", status=None)
        if done.status != 0:
            return done.stderr
        return read_values(Path(folder), "output", onnx.load(model).graph.output)


def failure_on(case, data):
    actual = simulate(case, data)
    if isinstance(actual, str):
        return actual
    expected = read_values(data, "output", onnx.load(case / "model.onnx").graph.output)
    try:
        assert_similar(actual, expected, **tolerance_of(case))
    except AssertionError as error:
        return str(error)
    return None


@functools.cache
def failure_of(case):
    failures = [failure_on(case, data) for data in sorted(case.glob("test_data_set_*"))]
    assert failures
    return next((failure for failure in failures if failure is not None), None)


def judge(case):
    failure, exception = failure_of(case), exception_for(case)
    if not exception:
        if failure is not None:
            pytest.fail(failure, pytrace=False)
        return
    assert failure is not None, "it passes, so take it off the list of exceptions"
    model, data = onnx.load(case / "model.onnx"), case / "test_data_set_0"
    exception.holds(
        Outcome(
            model,
            read_values(data, "input", model.graph.input),
            read_values(data, "output", model.graph.output),
            simulate(case, data),
        )
    )


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name[5:] for case in cases])


@each(NODE_CASES)
def test_node(case):
    judge(case)


@each(MODEL_CASES)
def test_model(case):
    judge(case)


@each(NEWER_CASES)
def test_newer(case):
    judge(case)


def test_tally():
    assert (len(NODE_CASES), len(MODEL_CASES)) == (1678, 140)
    assert sum(failure_of(case) is None for case in NODE_CASES) >= 1650


def test_every_exception_is_in_use():
    used = [exception_for(case) for case in NODE_CASES + MODEL_CASES + NEWER_CASES]
    assert all(exception in used for exception in EXCEPTIONS)


@only_on_x86  # the page lists that build's kernels
def test_the_page_of_operators_is_current():
    page = subprocess.check_output([sys.executable, ROOT / "tools/operators_page.py"], text=True)
    assert page == (ROOT / "docs/reference/operators.md").read_text(), "run tools/operators_page.py"
