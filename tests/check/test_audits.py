"""A large float32 tensor is audited in place of being simulated, under the same limits.

The runtime is made to give one element a chosen value. NumPy computes the limits, as
docs/internals/method.md states them.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support.helpers import cli_json, make_model, node, random_array, run_ort

U = 2.0**-24


@dataclass
class Case:
    op: str
    shapes: list
    attributes: dict = field(default_factory=dict)
    terms: int = 0

    def model(self, arrays):
        specs = {name: (array.dtype.type, array.shape) for name, array in arrays.items()}
        only = node(self.op, list(arrays), "y", **self.attributes)
        opset = 24 if self.op == "Swish" else 20
        return make_model([only], specs, {"y": (arrays["a"].dtype.type, None)}, opset=opset)

    def inputs(self):
        return {"abc"[i]: random_array(*shape, seed=i) for i, shape in enumerate(self.shapes)}

    def exact(self, arrays):
        wide = {name: array.astype(np.float64) for name, array in arrays.items()}
        if self.op == "Gelu":
            return wide["a"] * np.vectorize(math.erfc)(-wide["a"] / math.sqrt(2)) / 2
        return ReferenceEvaluator(self.model(wide)).run(None, wide)[0]

    def scales(self, arrays, y):
        if self.op == "Softmax":
            below = arrays["a"].max(-1, keepdims=True) - arrays["a"].astype(np.float64)
            return y * (1 + below + (y * below).sum(-1, keepdims=True))
        if self.op in {"Gelu", "Sigmoid", "Mul"}:
            return {"Gelu": abs(arrays["a"]), "Sigmoid": np.ones_like(y), "Mul": abs(y)}[self.op]
        return self.exact({name: abs(array) for name, array in arrays.items()})


PRODUCTS = {
    "matmul": Case("MatMul", [(131, 300), (300, 101)], terms=300),
    "batches": Case("MatMul", [(3, 2, 37, 17), (2, 17, 49)], terms=17),
    "gemm": Case("Gemm", [(70, 77), (130, 77), (130,)], {"transB": 1}, 78),
    "pointwise": Case("Conv", [(2, 40, 7, 9), (70, 40, 1, 1), (70,)], terms=41),
    "strided": Case(
        "Conv",
        [(1, 10, 41, 37), (24, 5, 3, 3), (24,)],
        {"strides": [2, 2], "pads": [1, 0, 2, 1], "group": 2},
        46,
    ),
}
CASES = PRODUCTS | {
    "add": Case("Add", [(5, 3, 700), (700,)]),
    "column": Case("Add", [(5, 1, 700), (3, 1)]),
    "mul": Case("Mul", [(9000,), ()]),
    "gelu": Case("Gelu", [(9001,)]),
    "sigmoid": Case("Sigmoid", [(9001,)]),
    "softmax": Case("Softmax", [(90, 101)], terms=101),
}


@pytest.fixture
def altered(check_words, mocked):
    def run(case, inputs, place, value, status, **env):
        env = mocked | env | {"MOCK_ELEMENT": f"{place} {float(np.float32(value)).hex()}"}
        return cli_json(*check_words(case.model(inputs), inputs), env=env, status=status)

    return run


def hold_to_limits(altered, case, **env):
    inputs = case.inputs()
    right = case.exact(inputs)
    scales, right = case.scales(inputs, right).ravel(), right.ravel()
    assert right.size >= 8192
    for place in 0, right.size * 5 // 7, right.size - 1:
        limit = U * (64 * scales[place] + 4 * abs(right[place]))
        report = altered(case, inputs, place, right[place] + 0.9 * limit, 0, **env)
        assert report["notes"] == []
        assert report["layers"][0]["own"] == pytest.approx(0.9, abs=0.04)

        excused = 2 * math.sqrt(case.terms) * U * scales[place]
        report = altered(case, inputs, place, right[place] - 1.07 * limit - excused, 1, **env)
        assert [culprit["blame"] for culprit in report["culprits"]] == ["runtime"]
    if case.terms:
        report = altered(case, inputs, place, right[place] + limit + excused / 2, 0, **env)
        assert "a long running sum" in str(report["notes"])


@pytest.mark.parametrize("name", CASES)
def test_one_element_passes_up_to_its_limit_and_no_further(altered, name):
    hold_to_limits(altered, CASES[name])


@pytest.mark.parametrize("tier", ["portable", "avx2"])
@pytest.mark.parametrize("name", ["gemm", "strided"])
def test_so_it_does_on_the_other_tiers(altered, name, tier):
    hold_to_limits(altered, CASES[name], ONNXPROBE_CPU=tier)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["matmul", "add", "gelu", "softmax"])
def test_a_stray_nan_or_infinity_fails(altered, name, value):
    assert altered(CASES[name], CASES[name].inputs(), 4321, value, 1)["culprits"]


@pytest.mark.parametrize(
    "op",
    [
        "Clip",
        "Div",
        "Erf",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "LogSoftmax",
        "Mish",
        "Sub",
        "Swish",
        "Tanh",
    ],
)
def test_each_other_audited_operator_fails_on_one_wrong_element(altered, op):
    case = Case(op, [(90, 101)] * (2 if op in {"Div", "Sub"} else 1))
    inputs = case.inputs()
    right = run_ort(case.model(inputs), inputs)["y"].flat[4321]
    assert altered(case, inputs, 4321, right, 0)["notes"] == []
    (culprit,) = altered(case, inputs, 4321, right + 1e-4 * max(abs(right), 1), 1)["culprits"]
    assert culprit["blame"] == "runtime"


@pytest.mark.parametrize("op", ["MatMul", "Add", "Gelu", "Softmax"])
def test_the_right_elements_in_another_shape_fail(check_words, mocked, op):
    case = Case(op, [(100, 100)] * (2 if op in {"MatMul", "Add"} else 1))
    words = check_words(case.model(case.inputs()), case.inputs())
    report = cli_json(*words, env=mocked | {"MOCK_FLAT": 100 * 100}, status=1)
    (culprit,) = report["culprits"]
    assert (culprit["blame"], culprit["nodes"]) == ("runtime", [f"{op}_y"])


@pytest.mark.parametrize("op", ["Relu", "Transpose"])
def test_an_exact_operator_may_not_miss_by_one_step(altered, op):
    case = Case(op, [(100, 101)])
    inputs = {"a": abs(case.inputs()["a"])}
    last = inputs["a"][-1, -1]
    assert altered(case, inputs, 10099, last, 0)["layers"][0]["own"] == 0
    assert altered(case, inputs, 10099, np.nextafter(last, np.float32(9)), 1)["culprits"]


@pytest.mark.parametrize("value", [np.nan, -np.inf, 3e38])
@pytest.mark.parametrize("name", CASES)
def test_the_report_is_that_of_a_full_simulation(check, tmp_path, name, value):
    """A page needs every element, so nothing is audited for it."""
    case = CASES[name]
    inputs = case.inputs()
    inputs["a"].flat[5] = value
    quick = check(case.model(inputs), inputs, status=None)
    full = check(case.model(inputs), inputs, "--html", tmp_path / "page.html", status=None)
    for key in "verdict", "notes", "coverage":
        assert quick[key] == full[key]
    found, expected = ((report["sensitivity"] or {}).get("relative") for report in (quick, full))
    assert found == pytest.approx(expected, rel=1e-4)
    own, exact = (report["layers"][0]["own"] for report in (quick, full))
    assert own == exact or (name in PRODUCTS and exact / 2 < own < exact * 1.0001)


def test_a_softmax_across_rows_is_judged_too(altered):
    case = Case("Softmax", [(90, 101)], {"axis": 0})
    inputs = case.inputs()
    right = case.exact(inputs).flat[77]
    altered(case, inputs, 77, right, 0)
    altered(case, inputs, 77, right * 1.0001, 1)
