"""The ONNX standard's own cases, through `onnxprobe run --engine sim`. Select with -k."""

import functools
import tempfile
from pathlib import Path

import onnx
import pytest

from helpers import cli
from standard_cases import (
    REASON_OF,
    assert_similar,
    newer_cases,
    read_values,
    shipped_cases,
)

NODE_CASES = shipped_cases("node")
MODEL_CASES = shipped_cases("pytorch-converted", "pytorch-operator", "simple")
NEWER_CASES = newer_cases()


def failure_on(case, data):
    outputs = onnx.load(case / "model.onnx").graph.output
    inputs = ["-i", data] if any(data.glob("input_*.pb")) else []
    with tempfile.TemporaryDirectory() as folder:
        model = case / "model.onnx"
        done = cli("run", model, "--engine", "sim", *inputs, "-o", f"{folder}/", status=None)
        if done.status != 0:
            return done.stderr
        actual = read_values(Path(folder), "output", outputs)
    try:
        assert_similar(actual, read_values(data, "output", outputs))
    except AssertionError as error:
        return str(error) or "the values differ"
    return None


@functools.cache
def failure_of(case):
    """What is wrong, or None. A crash is raised, so that no exception can excuse it."""
    failures = [failure_on(case, data) for data in sorted(case.glob("test_data_set_*"))]
    assert failures
    return next(filter(None, failures), None)


def judge(case):
    failure = failure_of(case)
    if case.name in REASON_OF:
        assert failure, "it passes, so take it off the list of exceptions"
    elif failure:
        pytest.fail(failure, pytrace=False)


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


def test_listed_names_are_real():
    assert set(REASON_OF) <= {case.name for case in NODE_CASES + MODEL_CASES + NEWER_CASES}
