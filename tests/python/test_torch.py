"""onnxprobe.torch.verify on whole networks: the faulty module is named, and right ones pass."""

import copy

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from onnxprobe.testing import assert_match
from onnxprobe.torch import SimulatedModule, verify
from support import zoo, zoo_modules
from support.helpers import OLD_ORT, run_ort
from support.torch_modules import (
    FAULTS,
    Around,
    Detector,
    Forward,
    each_exporter,
    image,
    named,
    notes,
    trap_kinds,
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def runtime_agrees(module, args, path):
    """By ONNX Runtime's own binding, and no code of ours."""
    names = [value.name for value in onnx.load(path).graph.input]
    (got,) = run_ort(path, zip(names, (x.numpy() for x in args), strict=True)).values()
    with torch.no_grad():
        return np.allclose(got, copy.deepcopy(module)(*args), atol=1e-5)


def assert_all_checked(report):
    assert_match(report)
    coverage = report.to_dict()["coverage"]
    assert coverage["checked"] == coverage["nodes"] > 0
    assert not trap_kinds(report)


@pytest.mark.parametrize("name", FAULTS)
def test_the_faulty_module_is_named(name, tmp_path):
    fault, path = FAULTS[name], tmp_path / "model.onnx"
    report = verify(fault.module, fault.args, path, **fault.options)
    assert report.verdict == "mismatch"
    assert [(c.module, c.blame) for c in report.culprits] == [(fault.where, "model")], report
    culprit = report.culprits[0]
    operators = {node.name: node.op_type for node in onnx.load(path).graph.node}
    assert any(operators[node].startswith(fault.op) for node in culprit.nodes), report
    assert "torch_modules.py:" in culprit.source
    assert fault.line in culprit.source
    assert trap_kinds(report) == ([fault.trap] if fault.trap else [])
    with pytest.raises(AssertionError, match=f"in the module {fault.where}: "):
        assert_match(report)

    hidden = fault.trap not in (None, "training mode")
    assert runtime_agrees(fault.module, fault.args, path) == hidden
    assert verify(fault.module, fault.args, exported=path, vary=False).ok == hidden


@pytest.mark.parametrize(
    "name", ["floor_divide", "index_add_hidden", "write_through_view", "resize_to_one_pixel"]
)
def test_the_default_exporter_gets_these_right(name):
    assert_all_checked(verify(FAULTS[name].module, FAULTS[name].args, dynamo=True))


def test_two_faults_are_both_named():
    module = Around(nn.Upsample(scale_factor=2, mode="bilinear"))
    module.head = nn.Sequential(module.head, nn.Upsample(scale_factor=3, mode="bilinear"))
    report = verify(module.eval(), image(), dynamo=False, opset_version=10)
    assert named(report) == ["body.1", "head.1"], report


def test_a_runtime_fault_is_placed_in_its_module():
    pad_and_pool = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ZeroPad2d(1), nn.MaxPool2d(3))
    report = verify(Around(pad_and_pool).eval(), image(), dynamo=False, ort_library=OLD_ORT)
    assert [(c.module, c.blame) for c in report.culprits] == [("body.1", "optimizer")], report


def test_a_tie_that_the_file_always_decides_otherwise_is_a_fault(tmp_path):
    """Where an output pixel lies exactly on an edge, its coordinate's rounding picks the side."""
    path, x = tmp_path / "model.onnx", torch.randn(1, 3, 2, 26)
    module = Around(nn.Upsample(size=(2, 22))).eval()
    report = verify(module, x, path, dynamo=False)
    assert not runtime_agrees(module, (x,), path)
    assert named(report) == ["body.1"], report


@pytest.mark.parametrize("exporter", zoo.EXPORTERS)
@pytest.mark.parametrize("name", ["tiny_cnn", "four_inputs"])
def test_right_networks_pass(name, exporter):
    example = zoo_modules.build(name)
    report = verify(example.module, tuple(example.inputs.values()), dynamo=exporter == "dynamo")
    assert_all_checked(report)


@each_exporter
def test_a_hugging_face_bert_passes_with_keywords_and_other_sizes(dynamo):
    example = zoo_modules.build("tiny_bert")
    axes = {name: {0: "batch", 1: "sequence"} for name in example.inputs}
    bert = example.module.bert
    bert.config.output_hidden_states = True
    if dynamo:
        report = verify(bert, kwargs=example.inputs, dynamic_shapes=axes)
    else:
        # This exporter passes every default by position, which the library's decorators refuse.
        wrapped = Forward(
            lambda self, input_ids, attention_mask, token_type_ids: self.bert(
                input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
            ),
            bert=bert,
        )
        options = {"dynamo": False, "input_names": list(axes), "dynamic_axes": axes}
        report = verify(wrapped, kwargs=example.inputs, **options)
    assert_all_checked(report)
    assert len(report.to_dict()["outputs"]) == 4
    assert "also matches with batch = 3" in notes(report)
    assert "also matches with sequence = 13" in notes(report)
    assert "not checked" not in notes(report)


@each_exporter
def test_a_detector_passes(dynamo):
    report = verify(Detector().eval(), image(1, 32), dynamo=dynamo)
    assert_all_checked(report)
    assert [output["dtype"] for output in report.to_dict()["outputs"]] == [
        *("float32", "float32", "int64")
    ]


def test_a_mask_rcnn_passes():
    from torchvision.models.detection import MaskRCNN, rpn
    from torchvision.ops import MultiScaleRoIAlign

    backbone = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1))
    backbone.out_channels = 16
    module = MaskRCNN(
        backbone,
        num_classes=3,
        min_size=64,
        max_size=96,
        rpn_anchor_generator=rpn.AnchorGenerator(((8, 16),), ((0.5, 1.0),)),
        rpn_post_nms_top_n_test=20,
        box_roi_pool=MultiScaleRoIAlign(["0"], 3, 2),
        mask_roi_pool=MultiScaleRoIAlign(["0"], 3, 2),
        box_detections_per_img=5,
    )
    report = verify(module.eval(), [torch.rand(3, 50, 60)], dynamo=False)  # dynamo cannot export it
    assert_all_checked(report)
    assert report.to_dict()["outputs"][0]["shape"] == [5, 4]


def test_scores_that_tie_within_rounding_are_no_fault(tmp_path):
    """Which of these survive is rounding's choice, and so is the size of the output."""

    def forward(self, x):
        score = self.there(x).sum(1) - self.there(x).flip(1).cumsum(1)[:, -1]
        return x[score > 0]

    module, x = Forward(forward, there=nn.Linear(8, 64)), torch.randn(200, 8)
    report = verify(module, x, tmp_path / "model.onnx", dynamo=False)
    assert_match(report)
    assert not verify(module, x, exported=tmp_path / "model.onnx", decimal=5).ok


def spoiled_in_turn(name, exporter, every=1):
    """Each layer with weights in turn gets others than the file has, by one part in a hundred."""
    example, path = zoo_modules.build(name), zoo.get(name, exporter).model
    layers = [item for item in example.module.named_modules() if hasattr(item[1], "weight")]
    for where, layer in layers[::every]:
        right = layer.weight.detach().clone()
        layer.weight.data *= 1 + 0.01 * torch.randn_like(right)
        yield where, verify(example.module, tuple(example.inputs.values()), exported=path)
        layer.weight.data = right


@pytest.mark.parametrize("exporter", zoo.EXPORTERS)
def test_a_stale_weight_is_placed_in_each_layer_of_a_bert(exporter):
    found = {where: named(report) for where, report in spoiled_in_turn("tiny_bert", exporter)}
    assert len(found) == 20
    # What does not depend on the inputs' values is placed where it meets them.
    assert found.pop("bert.embeddings.position_embeddings") == ["bert.embeddings"]
    assert found == {where: [where] for where in found}


@pytest.mark.parametrize("exporter", zoo.EXPORTERS)
def test_layers_that_were_folded_into_one_node_are_named_by_their_parent(exporter):
    found = {where: named(report) for where, report in spoiled_in_turn("tiny_cnn", exporter)}
    assert found == {
        "stem.0": ["stem"],
        "stem.1": ["stem"],
        "block.0": ["block"],
        "block.1": ["block"],
        "block.3": ["block.3"],
        "head": ["head"],
    }


def test_the_simulator_replaces_a_module_in_an_evaluation_loop():
    example = zoo_modules.build("tiny_cnn")
    images = torch.utils.data.DataLoader(torch.randn(10, 3, 32, 32), batch_size=4)

    def scores(model):
        model.eval().to("cpu")
        with torch.inference_mode():
            return torch.cat([model(x.to(next(model.parameters()).device)) for x in images])

    simulated = SimulatedModule(zoo.get("tiny_cnn").model)
    torch.testing.assert_close(scores(simulated), scores(example.module))


@pytest.mark.slow
@pytest.mark.parametrize("exporter", zoo.EXPORTERS)
@pytest.mark.parametrize("name", [*zoo.COMPACT, "resnet50"])
def test_well_known_architectures_pass(name, exporter):
    example = zoo_modules.build(name)
    path = zoo.get(name, exporter).model
    assert_all_checked(verify(example.module, tuple(example.inputs.values()), exported=path))


@pytest.mark.slow
@pytest.mark.parametrize("exporter", zoo.EXPORTERS)
@pytest.mark.parametrize("name", ["compact_convnext", "compact_swin", "compact_llama"])
def test_a_stale_weight_is_placed_in_larger_networks(name, exporter):
    found = {where: named(report) for where, report in spoiled_in_turn(name, exporter, every=2)}
    assert len(found) > 5
    # Swin's attention uses the weights of its projection, and never calls that module.
    assert found == {where: [where.removesuffix(".proj")] for where in found}
