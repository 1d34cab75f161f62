"""onnxprobe.torch.verify on small modules: arguments, results, traps, and what it leaves behind."""

import copy
import dataclasses
import random
from collections import namedtuple

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import onnxprobe
from onnxprobe.testing import assert_match
from onnxprobe.torch import verify
from support.torch_modules import (
    FAULTS,
    Around,
    Forward,
    each_exporter,
    image,
    named,
    notes,
    trap_kinds,
)

pytestmark = pytest.mark.filterwarnings("ignore")

BATCH = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def exporting():
    return torch.onnx.is_in_onnx_export()


def off_by(error):
    """A module whose export is wrong by this factor."""
    return Forward(lambda self, x: x * (1.5 * (1 + error) if exporting() else 1.5))


def rows(count=2):
    return torch.randn(count, 4)


# Arguments and results


class Keywords(nn.Module):
    """Tensors that are all alike, so that only the right binding gives the right result."""

    def forward(self, a, unused, pair, b=None, scale=2.0, absent=None, c=None):
        return (a - 2 * pair[0] + 3 * pair[1]["deep"]) * scale + 5 * b - 7 * c


@each_exporter
def test_keywords_nested_and_unused_arguments_find_their_inputs(dynamo, path):
    args, kwargs = (rows(), rows(), [rows(), {"deep": rows()}]), {"c": rows(), "b": rows()}
    assert_match(verify(Keywords().eval(), args, path, kwargs=kwargs, dynamo=dynamo))
    assert_match(verify(Keywords().eval(), args, exported=path, kwargs=kwargs))


@each_exporter
def test_input_names_in_another_order_than_the_parameters_are_a_trap(dynamo, path):
    module, args = Forward(lambda self, a, b: a - 2 * b), (rows(), rows())
    for report in (
        verify(module, args, path, dynamo=dynamo, input_names=["b", "a"]),
        verify(module, args, exported=path),
    ):
        assert (report.verdict, trap_kinds(report)) == ("mismatch", ["crossed names"])
        assert "the input b is really a, the input a is really b" in str(report)


def test_inputs_with_names_of_their_own_go_by_position():
    module = Forward(lambda self, a, b: a - 2 * b)
    assert_match(verify(module, (rows(), rows()), dynamo=False, input_names=["b", "other"]))


@each_exporter
def test_a_dict_at_the_end_is_taken_as_the_exporter_takes_it(dynamo):
    module = Forward(lambda self, a, b: a - 2 * b)
    assert_match(verify(module, (rows(), {"b": rows()}), dynamo=dynamo))


@each_exporter
def test_a_dict_may_be_the_only_argument(dynamo):
    module = Forward(lambda self, batch: batch["a"] - 2 * batch["b"])
    assert_match(verify(module, ({"b": rows(), "a": rows()},), dynamo=dynamo))


Pair = namedtuple("Pair", "low high")


@each_exporter
def test_nested_outputs_are_compared_each_with_its_own(dynamo):
    def forward(self, x):
        return {"z": x + 1, "pair": Pair(x - 2, [x * 3, None, self.last(x)]), "a": x.argmax(1)}

    report = verify(Forward(forward, last=off_by(0.01)), rows(), dynamo=dynamo)
    assert [out["agrees"] for out in report.to_dict()["outputs"]] == [True, True, True, False, True]
    assert named(report) == ["last"]


def test_output_names_in_another_order_than_the_keys_are_a_trap():
    module = Forward(lambda self, x: {"a": x + 1, "b": x * 3})
    report = verify(module, rows(), dynamo=False, output_names=["b", "a"])
    assert (report.verdict, trap_kinds(report)) == ("mismatch", ["crossed names"])
    assert "the output b is really a" in str(report)


def test_a_dataclass_is_compared_with_a_file_from_a_wrapper(path):
    result = dataclasses.make_dataclass("Result", ["first", "second"])
    torch.onnx.export(Forward(lambda self, x: (x + 1, x * 3)), rows(), path, dynamo=False)
    assert_match(verify(Forward(lambda self, x: result(x + 1, x * 3)), rows(), exported=path))
    assert not verify(Forward(lambda self, x: result(x * 3, x + 1)), rows(), exported=path)


def test_an_output_that_one_side_lacks_is_no_match(path):
    one, two = Forward(lambda self, x: x + 1), Forward(lambda self, x: (x + 1, x.sum(1)))
    torch.onnx.export(two, rows(), path, dynamo=False)
    assert verify(one, rows(), exported=path).verdict == "incomplete"
    torch.onnx.export(one, rows(), path, dynamo=False)
    assert "returns 2 tensors, and the file 1" in notes(verify(two, rows(), exported=path))


def test_a_file_is_a_path_bytes_a_proto_or_a_program(path):
    module, x = nn.Linear(4, 3).eval(), rows()
    program = torch.onnx.export(module, (x,), path, external_data=False)
    for model in str(path), path.read_bytes(), onnx.load(path), onnxprobe.load(path), program:
        assert_match(verify(module, x, exported=model))
        assert named(verify(nn.Linear(4, 3).eval(), x, exported=model)) == [""]


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64], ids=str)
def test_other_floating_types(dtype):
    def module(error):
        return nn.Sequential(nn.Linear(4, 8), off_by(error), nn.Tanh(), nn.Linear(8, 3))

    x = rows(8).to(dtype)
    assert_match(verify(module(0).eval().to(dtype), x, dynamo=False))
    assert named(verify(module(0.1).eval().to(dtype), x, dynamo=False)) == ["1"]


def test_a_fixed_tolerance_decides_by_the_outputs(path):
    module, x = nn.Sequential(off_by(1e-3)).eval(), torch.linspace(-1, 1, 8)  # errs by 0.0015
    assert not verify(module, x, path, dynamo=False)
    for tolerance in {"decimal": 2}, {"atol": 2e-3}, {"rtol": 2e-3}:
        assert_match(verify(module, x, exported=path, **tolerance))
    for tolerance in {"decimal": 5}, {"atol": 1e-3}, {"rtol": 5e-4}:
        assert named(verify(module, x, exported=path, **tolerance)) == ["0"]


def test_wrong_calls_are_explained(path):
    module, x = nn.Linear(4, 3).eval(), rows()
    verify(module, x, path, dynamo=False)
    with pytest.raises(TypeError, match="not a function"):
        verify(lambda x: x, x)
    with pytest.raises(TypeError, match="not both"):
        verify(module, x, path, exported=path)
    with pytest.raises(TypeError, match="takes no inputs"):
        verify(module, x, inputs=x)
    with pytest.raises(ValueError, match="not 'size'"):
        verify(module, x, vary="size")
    with pytest.raises(onnxprobe.Error, match="decimals"):
        verify(module, x, exported=path, decimals=5)
    with pytest.raises(onnxprobe.Error, match=r"float32 \[5, 4\].*do not fit.*\[2, 4\]"):
        verify(module, rows(5), exported=path)
    with pytest.raises(onnxprobe.Error, match="absent"):
        verify(module, x, exported=path.with_name("absent.onnx"))
    with pytest.raises(onnxprobe.Error, match="lazy"):
        verify(nn.LazyLinear(3), x)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        verify(module, torch.zeros(2, 5))


# Placing a fault


@each_exporter
def test_in_place_layers_after_a_fault_are_innocent(dynamo):
    def forward(self, x):
        y = self.relu(self.first(x))
        y += self.relu(self.spoiled(self.second(y)))
        return self.relu(y.sub_(0.25))

    layers = {"first": nn.Linear(4, 4), "second": nn.Linear(4, 4), "relu": nn.ReLU(inplace=True)}
    report = verify(Forward(forward, spoiled=off_by(0.01), **layers), rows(8), dynamo=dynamo)
    assert named(report) == ["spoiled"], report


def test_a_reused_module_is_blamed_for_the_call_that_is_wrong():
    def forward(self, x):
        x = self.grow(self.mix(x[:, :, :1, :1]))  # one pixel grows rightly in any mode
        return self.mix(self.grow(self.mix(x) * torch.arange(2.0)))

    module = Forward(
        forward, mix=nn.Conv2d(3, 3, 1), grow=nn.Upsample(scale_factor=2, mode="bilinear")
    )
    (culprit,) = verify(module, image(), dynamo=False, opset_version=10).culprits
    assert (culprit.module, culprit.nodes) == ("grow", ["/grow_1/Resize"])
    assert "torch.arange" in culprit.source


def test_a_function_between_layers_belongs_to_their_parent():
    def forward(self, x):
        y = self.a(x)
        y = y.softmax(0 if exporting() else 1)
        return self.b(y)

    module = nn.Sequential(Forward(forward, a=nn.Linear(4, 4), b=nn.Linear(4, 4))).eval()
    (culprit,) = verify(module, rows(4), dynamo=False).culprits
    assert (culprit.module, culprit.computation) == ("0", "Custom, calling softmax")
    assert "y.softmax(" in culprit.source
    assert "axis=1" in culprit.fix


def test_a_step_that_the_file_lacks_is_placed_before_the_node_that_shows_it():
    skipped = Forward(lambda self, x: x if exporting() else x.clamp(max=0.5))
    report = verify(Around(skipped).eval(), image(), dynamo=False)
    assert [(c.module, c.nodes) for c in report.culprits] == [("body.1", ["/body/body.2/Conv"])]
    assert "the file lacks a step" in report.culprits[0].detail


def test_a_missing_step_with_several_readers_is_one_culprit():
    def forward(self, x):
        y = self.skipped(x)
        return self.a(y), self.b(y), x.sin()

    skipped = Forward(lambda self, x: x if exporting() else x.clamp(max=0.5))
    module = Forward(forward, skipped=skipped, a=nn.Linear(4, 3), b=nn.Linear(4, 3))
    assert named(verify(module, rows(8), dynamo=False)) == ["skipped"]


def test_a_compiled_module_is_recorded_layer_by_layer():
    module = torch.compile(Around(off_by(0.1)).eval(), backend="eager")
    assert named(verify(module, image())) == ["_orig_mod.body.1"]


def test_the_module_of_an_exported_program_passes():
    program = torch.export.export(Around(nn.GELU()).eval(), (image(),))
    assert_match(verify(program.module(), image()))


def test_layers_with_a_fused_path_pass():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    module = Forward(
        lambda self, x: self.lstm(self.layer(x)), layer=layer, lstm=nn.LSTM(8, 4, 2, True, True)
    )
    assert_match(verify(module, torch.randn(2, 5, 8), dynamo=False))


# Traps


def test_training_mode_is_said_in_plain_words():
    report = verify(Around(nn.BatchNorm2d(4)), image(), dynamo=False)
    assert "left in training mode" in str(report)
    assert "in use in body.1" in str(report)
    assert "call module.eval()" in str(report)


@pytest.mark.parametrize("layer", [nn.BatchNorm2d(4), nn.Dropout()], ids=["norm", "dropout"])
def test_training_mode_that_the_exporter_keeps_is_a_trap_too(layer):
    report = verify(Around(layer), image(), dynamo=True)
    assert trap_kinds(report) == ["training mode"]
    assert not report.ok, report


def test_training_mode_that_changes_nothing_is_no_trap():
    report = assert_match(verify(Around(nn.GELU()), image(), dynamo=False))
    assert not trap_kinds(report)


FROZEN = {
    "reshape": lambda self, x: x.reshape(len(x), -1).softmax(1),
    "loop": lambda self, x: sum(x[i] * x[i] for i in range(len(x))),
    "slice": lambda self, x: x[: len(x)] * 2,
    "broadcast": lambda self, x: x + torch.ones(len(x), 1).cumsum(0),
    "branch": lambda self, x: x.sin() if len(x) == 2 else x.cos(),
}


@pytest.mark.parametrize("kind", FROZEN)
def test_a_frozen_size_is_found_at_another(kind):
    module = nn.Sequential(nn.Linear(4, 6), Forward(FROZEN[kind]), nn.Tanh()).eval()
    report = verify(module, rows(), **BATCH)
    assert (report.verdict, trap_kinds(report)) == ("mismatch", ["frozen size"]), report
    assert "batch = 3 (not 2)" in str(report)
    assert named(report) == ["1"], report
    assert_match(verify(module, rows(), vary=["negative", "repeated"], **BATCH))


def test_each_dynamic_axis_gets_a_size_that_the_module_accepts():
    module = Forward(lambda self, x: nn.functional.pixel_unshuffle(x, 2) + self.bias)
    module.bias = torch.randn(12, 1, 1)
    axes = {"x": dict(enumerate(["batch", "colours", "height"]))}
    report = assert_match(verify(module, image(), **{**BATCH, "dynamic_axes": axes}))
    assert "also matches with batch = 3" in notes(report)
    assert "also matches with height = 20" in notes(report)
    assert "colours is dynamic, but PyTorch accepted no other size" in notes(report)


def test_sizes_stay_within_what_the_export_was_promised():
    shapes = {"x": {0: torch.export.Dim("batch", max=4)}}
    module = Forward(lambda self, x: x.sin() if x.shape[0] <= 4 else x.cos())
    report = assert_match(verify(module, rows(4), dynamic_shapes=shapes))
    assert "also matches with batch = 3" in notes(report)


READ_IN_PYTHON = {
    "number": lambda self, x: x / float(x.abs().max()),
    "numpy": lambda self, x: x * torch.from_numpy(np.sort(x.detach().numpy())),
    "sign": lambda self, x: x.sin() if x.sum() > 0 else x.cos(),
    "size": lambda self, x: x.sin() if x.abs().max() < 10 else x.cos(),
}


@pytest.mark.parametrize("kind", READ_IN_PYTHON)
def test_a_frozen_value_is_found_with_others(kind):
    module = nn.Sequential(nn.Linear(4, 6, False), Forward(READ_IN_PYTHON[kind]), nn.Linear(6, 3))
    report = verify(module.eval(), rows(), dynamo=False)
    assert (report.verdict, trap_kinds(report)) == ("mismatch", ["frozen value"]), report
    assert f"{__file__}:{READ_IN_PYTHON[kind].__code__.co_firstlineno}" in str(report)
    assert named(report) == ["1"], report
    assert_match(verify(module, rows(), dynamo=False, vary="sizes"))


def test_a_shortcut_for_a_mask_without_padding_is_frozen_too():
    args = rows(), torch.ones(2, 4, dtype=torch.int64)
    frozen = Forward(lambda self, x, mask: (x if mask.all() else x * mask) + mask.sum())
    assert trap_kinds(verify(frozen, args, dynamo=False)) == ["frozen value"]
    careful = Forward(lambda self, x, mask: x if not exporting() and mask.all() else x * mask)
    assert "smaller values in mask" in notes(assert_match(verify(careful, args, dynamo=False)))


def test_a_branch_that_no_input_reaches_is_said_to_be_unchecked():
    module = Forward(lambda self, x: x.sin() if x.isfinite().all() else x)
    assert "is not checked" in notes(assert_match(verify(module, rows(), dynamo=False)))


def test_token_ids_are_not_made_negative():
    plain = Forward(lambda self, ids: self.table(ids), table=nn.Embedding(9, 4))
    assert "negative" not in str(assert_match(verify(plain, torch.arange(9), dynamo=False)))


def test_integers_that_the_file_handles_are_said_to_have_been_tried():
    def forward(self, x, index):
        return torch.zeros(6).scatter_add(0, index % 6, x)

    args = torch.randn(4), torch.tensor([4, 1, 9, 2])
    report = assert_match(verify(Forward(forward), args, dynamo=False))
    assert "also matches with negative values in index" in notes(report)
    assert "also matches with repeated values in index" in notes(report)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("floor_divide_hidden", ("sizes", "values", "repeated")),
        ("index_add_hidden", ("sizes", "values", "negative")),
    ],
)
def test_the_advice_for_integers_that_cannot_occur_works(name, advice):
    module, args = FAULTS[name].module, FAULTS[name].args
    assert f"pass vary={advice}" in str(verify(module, args, dynamo=False))
    assert_match(verify(module, args, dynamo=False, vary=advice))


# What is left behind


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(4)
        self.frozen = nn.BatchNorm1d(4).eval()
        self.drop = nn.Dropout()
        self.register_buffer("total", torch.zeros(4))
        self.calls, self.seen, self.fails = 0, [], False

    def forward(self, x):
        self.calls += 1
        self.seen.append(random.random() + np.random.rand())
        self.total += x.detach().sum(0)
        self.cache = x.relu_()
        if self.fails:
            raise KeyError("the module's own")
        return self.drop(self.frozen(self.norm(x)))


def state_of(module, x):
    return copy.deepcopy(
        [
            {
                name: (value.tolist(), value.data_ptr())
                for name, value in module.state_dict().items()
            },
            [(p.requires_grad, p.grad) for p in module.parameters()],
            [(m.training, sorted(vars(m)), len(m._forward_hooks)) for m in module.modules()],
            (module.calls, module.seen, x.tolist(), len(nn.modules.module._global_forward_hooks)),
            (random.getstate(), np.random.get_state()[2], torch.get_rng_state().tolist()),
        ]
    )


@each_exporter
def test_the_module_and_the_arguments_are_left_as_found(dynamo):
    module, x = Stateful(), rows(8)
    before = state_of(module, x)
    assert trap_kinds(verify(module, x, dynamo=dynamo)) == ["training mode"]
    assert state_of(module, x) == before


def test_so_they_are_when_the_module_raises():
    module, x = Stateful(), rows(8)
    module.fails = True
    before = state_of(module, x)
    with pytest.raises(KeyError, match="the module's own"):
        verify(module, x)
    assert state_of(module, x) == before


def test_a_backward_pass_may_follow():
    module, x = Around(nn.BatchNorm2d(4)), image()
    twin = copy.deepcopy(module)
    loss = module(x).square().sum()
    verify(module, x, dynamo=False)
    loss.backward()
    twin(x).square().sum().backward()
    torch.testing.assert_close(module.stem.weight.grad, twin.stem.weight.grad)


def test_inference_mode_hides_no_write():
    fault = FAULTS["write_through_view"]
    with torch.inference_mode():
        assert named(verify(fault.module, image(), dynamo=False)) == [fault.where]


def test_no_file_is_left_unless_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert "pass path= to keep it" in notes(verify(off_by(0.1), rows(), dynamo=False))
    assert not list(tmp_path.iterdir())
