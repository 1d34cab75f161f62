"""What `verify` tries beside the example, and how it feeds keywords to either exporter's file."""

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

from onnxprobe.testing import assert_match
from onnxprobe.torch import verify
from support.torch_modules import Forward, each_exporter, notes, trap_kinds

pytestmark = pytest.mark.filterwarnings("ignore")
TRACED = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "length"}}}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def with_keywords(path, dynamo, right=True):
    module = Forward(lambda self, a, b: a - 2 * b)
    keywords = {"b": torch.randn(3, 4), "a": torch.randn(3, 4)}
    source = module if right else Forward(lambda self, a, b: b - 2 * a)
    names = ["first", "second"]
    torch.onnx.export(source, (), path, kwargs=keywords, input_names=names, dynamo=dynamo)
    return lambda: verify(module, kwargs=keywords, exported=path)


@each_exporter
def test_keywords_are_bound_as_the_files_exporter_does(tmp_path, dynamo):
    assert_match(with_keywords(tmp_path / "m.onnx", dynamo)())


@each_exporter
def test_keywords_that_the_file_has_crossed_are_a_fault(tmp_path, dynamo):
    assert with_keywords(tmp_path / "m.onnx", dynamo, right=False)().verdict == "mismatch"


@each_exporter
def test_keywords_are_bound_where_nothing_tells_the_exporter(tmp_path, dynamo):
    check = with_keywords(path := tmp_path / "m.onnx", dynamo)
    model = onnx.load(path)
    for number, node in enumerate(model.graph.node):
        node.name = f"n{number}"
    onnx.save(model, path)
    assert_match(check())


BRANCHES = {
    "literal": lambda self, x: x * 2 if x.shape[1] > 4096 else x + 1,
    "attribute": lambda self, x: x * 2 if self.limit <= x.size(1) + 3 else x + 1,
    "after a stride": lambda self, x: x * 2 if x[:, ::4].shape[1] > 200 else x + 1,
    "len": lambda self, x: x * 2 if len(x) >= 64 else x + 1,
    "int": lambda self, x: x * 2 if int(x.shape[1]) > 500 else x + 1,
    "shorter": lambda self, x: x * 2 if x.shape[1] < 3 else x + 1,
    "one size": lambda self, x: x * 2 if x.shape[1] == 77 else x + 1,
}


def branching(name):
    module = Forward(BRANCHES[name])
    module.limit = 1000
    return module


@pytest.mark.parametrize("name", BRANCHES)
def test_a_branch_on_a_size_is_found(name):
    module, x = branching(name), torch.randn(2, 12, 4)
    assert_match(verify(module, x, vary=False, **TRACED))
    report = verify(module, x, **TRACED)
    assert (report.verdict, trap_kinds(report)) == ("mismatch", ["frozen size"])


def test_a_branch_on_a_size_is_found_in_the_default_exporters_file():
    shapes = [{1: torch.export.Dim.DYNAMIC}]
    report = verify(branching("literal"), torch.randn(2, 12, 4), dynamic_shapes=shapes)
    assert (report.verdict, trap_kinds(report)) == ("mismatch", ["frozen size"])


def test_a_branch_beyond_the_promised_sizes_is_no_fault():
    shapes = [{1: torch.export.Dim("length", max=4096)}]
    assert_match(verify(branching("literal"), torch.randn(2, 12, 4), dynamic_shapes=shapes))


def test_a_branch_that_computes_the_same_is_no_fault():
    def in_chunks(self, x):
        if x.shape[1] > 100:
            return torch.cat([self.layer(part) for part in x.split(100, 1)], 1)
        return self.layer(x)

    report = verify(Forward(in_chunks, layer=nn.Linear(4, 4)), torch.randn(2, 12, 4), **TRACED)
    assert_match(report)
    assert "length = 101" in notes(report)


def test_a_size_that_is_too_much_work_is_a_note():
    module = Forward(lambda self, x: x * 2 if x.shape[1] > 10**9 else x + 1)
    report = verify(module, torch.randn(2, 12, 4), **TRACED)
    assert_match(report)
    assert "length = 1000000001 is too much work" in notes(report)


def test_a_window_that_the_file_holds_is_passed(tmp_path):
    def windowed(width):
        def forward(self, x):
            at = torch.arange(x.shape[1])
            behind = at[:, None] - at
            return ((behind >= 0) & (behind < width)).float() @ x

        return Forward(forward)

    x, path = torch.randn(2, 12, 4), tmp_path / "m.onnx"
    assert_match(verify(windowed(50), x, path, **TRACED))
    assert verify(windowed(51), x, exported=path).verdict == "mismatch"


class Attention(nn.Module):
    """Skips a mask that hides nothing, as language models do, if it is `thrifty`."""

    def __init__(self, thrifty=False, causal=False):
        super().__init__()
        self.project, self.thrifty, self.causal = nn.Linear(8, 24), thrifty, causal
        self.eval()

    def forward(self, x, attention_mask):
        q, k, v = self.project(x).unsqueeze(1).chunk(3, -1)
        seen = attention_mask[:, None, None, :].bool()
        if self.causal:
            seen = seen & torch.ones(x.shape[1], x.shape[1]).tril().bool()
        if self.thrifty and attention_mask.all():
            seen = None
        return functional.scaled_dot_product_attention(q, k, v, seen).squeeze(1)


def sentence(padded=0):
    mask = torch.ones(2, 6, dtype=torch.int64)
    mask[0, :padded] = 0
    return torch.randn(2, 6, 8), mask


def test_a_mask_that_was_all_ones_in_the_example_is_found():
    assert_match(verify(Attention(thrifty=True), sentence(), dynamo=False, vary=False))
    report = verify(Attention(thrifty=True), sentence(), dynamo=False)
    assert (report.verdict, trap_kinds(report)) == ("mismatch", ["frozen value"])


def test_a_file_that_takes_the_mask_for_a_length_is_found(tmp_path):
    class ByLength(Attention):
        def forward(self, x, attention_mask):
            first = torch.arange(6) < attention_mask.sum(1, keepdim=True)
            return super().forward(x, first)

    module, stand_in, path = Attention(), ByLength(), tmp_path / "m.onnx"
    stand_in.load_state_dict(module.state_dict())
    torch.onnx.export(stand_in, sentence(), path, dynamo=False, input_names=["x", "attention_mask"])
    report = verify(module, sentence(), exported=path)
    assert (report.verdict, trap_kinds(report)) == ("mismatch", ["unusual input"])


def test_wholly_masked_rows_are_a_fault_only_on_the_users_own_input():
    """For a query that sees no key, PyTorch gives zeros and the file's finite mask a mean."""
    module = Attention(causal=True)
    assert verify(module, sentence(padded=2)).verdict == "mismatch"
    report = verify(module, sentence())
    assert_match(report)
    assert "only at padded positions" in notes(report)


@each_exporter
@pytest.mark.parametrize("name", ["key_padding_mask", "mask"])
def test_pytorchs_attention_passes_whatever_its_mask_is_called(name, dynamo):
    def forward(self, x, hidden):
        return self.attention(x, x, x, key_padding_mask=hidden)[0]

    module = Forward(forward, attention=nn.MultiheadAttention(8, 2, batch_first=True))
    args = torch.randn(2, 6, 8), torch.zeros(2, 6, dtype=torch.bool)
    report = verify(module, args, dynamo=dynamo, input_names=["x", name])
    assert_match(report)
    assert "padding on the left" in notes(report)


def test_a_clamp_that_the_example_does_not_reach_is_found(tmp_path):
    x, path = torch.randn(2, 8), tmp_path / "m.onnx"
    torch.onnx.export(nn.ReLU(), (x,), path, dynamo=False)
    assert_match(verify(nn.ReLU6(), x, exported=path, vary="sizes"))
    assert_match(verify(nn.ReLU6(), x, exported=path, decimal=5))
    report = verify(nn.ReLU6(), x, exported=path)
    assert (report.verdict, trap_kinds(report)) == ("mismatch", ["unusual input"])


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: x.topk(3)[1],
        lambda self, x: x.sort()[1],
        lambda self, x: x.gather(1, x.sigmoid().topk(2)[1]),
        lambda self, x: x.argmax(1),
        lambda self, x: x.exp().log() + functional.normalize(x),
        lambda self, x: (x.half() * x.half()).sum(1).sqrt().float(),
    ],
)
def test_ties_and_overflows_that_a_witness_makes_are_no_fault(forward):
    assert_match(verify(Forward(forward), torch.randn(4, 40), dynamo=False))
