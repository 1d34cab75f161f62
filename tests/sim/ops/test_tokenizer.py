"""ONNX Runtime's Tokenizer, against ONNX Runtime and scikit-learn."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import TfidfVectorizer

from support.operators import MICROSOFT, Case, Subject, strings


def tokenizer(x, mark=0, mincharnum=1, **rule):
    return Case(
        "Tokenizer", [x], domain=MICROSOFT, mark=mark, mincharnum=mincharnum, pad_value="#", **rule
    )


def random_texts(seed, *shape):
    rng = np.random.default_rng(seed)
    letters = list("aabé猫1_  ,-\n")
    texts = ["".join(rng.choice(letters, rng.integers(14))) for _ in range(np.prod(shape))]
    return strings(*texts).reshape(shape)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": "a|ab|abé"},
        {"tokenexp": "a+?"},
        {"tokenexp": r"^a|b$|\pL\d"},
        {"tokenexp": "[^ ]+", "mincharnum": 3},
        {"tokenexp": "a.|[^a]{3}", "mincharnum": 3},
        {"tokenexp": "."},
        {"separators": [""]},
        {"separators": [" "]},
        {"separators": [" ", ",|,-", "^a"]},
        {"separators": [r"\s+", "-"], "mincharnum": 2},
    ],
    ids=str,
)
def test_against_onnx_runtime(rule, mark):
    for shape in [(60,), (4, 5)]:
        case = tokenizer(random_texts(mark, *shape), mark, **rule).agrees_with_ort()
    (right,) = case.passes_check().simulate()
    assert not case.accepts(np.roll(right, 1, 0))


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize("rule", [{"tokenexp": "x"}, {"separators": [" "]}, {"separators": [""]}])
def test_nothing_to_tokenise(rule, mark):
    for x in strings(), strings().reshape(2, 0), strings("", ""), strings(" ", "  ")[None]:
        tokenizer(x, mark, **rule).agrees_with_ort()


def test_a_long_text_takes_linear_time():
    (tokens,) = tokenizer(strings("ab " * 200_000 + "c" * 200_000), tokenexp="[a-z]+").simulate()
    assert tokens.shape == (1, 200_001)


def test_a_text_pipeline_is_checked_whole():
    texts = strings("The cat sat on the mat.", "One dog, and my cat!", "Nothing else at all")
    vectorizer = TfidfVectorizer(ngram_range=(1, 2)).fit(texts)
    inputs, options = [("X", StringTensorType([None]))], {"locale": "C"}
    case = Subject(to_onnx(vectorizer, initial_types=inputs, options=options), {"X": texts})
    assert "Tokenizer" in {node.op_type for node in case.model.graph.node}
    case.gives(vectorizer.transform(texts).toarray()).passes_check()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (tokenizer(strings("a")), "either separators or tokenexp"),
        (tokenizer(strings("a"), tokenexp="a", separators=["a"]), "either separators or tokenexp"),
        (tokenizer(strings("a"), tokenexp="(a"), "wrong at byte 2"),
        (tokenizer(strings("a"), tokenexp="a", mincharnum=0), "mincharnum"),
        (tokenizer(np.float32([1]), tokenexp="a"), "must be strings"),
    ],
)
def test_bad_input_is_named(case, message):
    assert message in case.error()
