"""The string operators, and ImageDecoder, which also takes bytes apart."""

import io
import re

import numpy as np
import pytest
from PIL import Image

import onnxprobe
from support.operators import Case, strings


def random_strings(rng, alphabet, count):
    return strings(*("".join(rng.choice(list(alphabet), rng.integers(9))) for _ in range(count)))


def test_concat_broadcasts():
    left, right = strings("a", "", "é").reshape(3, 1), strings("x", "")
    Case("StringConcat", [left, right], opset=20).gives(left + right).passes_check()


@pytest.mark.parametrize("limit", [{}, {"maxsplit": 0}, {"maxsplit": 2}])
@pytest.mark.parametrize("delimiter", ["", "-", "a-"])
def test_split_against_python(delimiter, limit):
    texts = random_strings(np.random.default_rng(0), "a-é  ", 60)
    most = limit.get("maxsplit", -1)
    parts = [t.split(delimiter, most) if delimiter else t.strip().split(None, most) for t in texts]
    width = max(map(len, parts))
    padded = strings(*(row + [""] * (width - len(row)) for row in parts))
    case = Case("StringSplit", [texts], outputs=2, opset=20, delimiter=delimiter, **limit)
    case.gives(padded, np.array([len(row) for row in parts])).passes_check()


@pytest.mark.parametrize("pattern", ["a|ab", "(a|é)*b?", "(?i)A.{2,3}", r"[^a]+\d?", "", "a$"])
def test_regex_against_python(pattern):
    texts = strings("ab", "a\n", *random_strings(np.random.default_rng(1), "abé1", 300))
    expected = np.array([re.fullmatch(pattern, text) is not None for text in texts])
    assert expected.any()
    Case("RegexFullMatch", [texts], opset=20, pattern=pattern).gives(expected).passes_check()


def test_regex_that_defeats_backtracking():
    case = Case("RegexFullMatch", [strings("a" * 60 + "cb")], opset=20, pattern="(a|aa)+b")
    case.gives(np.array([False]))


@pytest.mark.parametrize(
    ("pattern", "message"), [("(a", "wrong at byte 2"), (r"(a)\1", "back-ref")]
)
def test_regex_outside_the_syntax(pattern, message):
    with pytest.raises(onnxprobe.Error, match=message):
        Case("RegexFullMatch", [strings("a")], opset=20, pattern=pattern).simulate()


def test_normalizer_knows_more_than_ascii():
    words = strings("École", "ПОНЕДЕЛЬНИК", "Ⱥ𐐀", "")[None]
    stops = {"stopwords": ["понедельник"], "case_change_action": "LOWER"}
    Case("StringNormalizer", [words], opset=17, **stops).gives(strings("école", "ⱥ𐐨", "")[None])
    case = Case("StringNormalizer", [words], opset=17, is_case_sensitive=1, **stops)
    case.gives(strings("école", "понедельник", "ⱥ𐐨", "")[None])


@pytest.mark.parametrize("seed", range(9))
def test_ngrams_against_onnx_runtime(seed):
    rng = np.random.default_rng(seed)
    grams = [np.unique(rng.integers(4, size=(6, length)), axis=0) for length in (1, 2, 3)]
    pool, count = np.concatenate([g.ravel() for g in grams]), sum(map(len, grams))
    x, mode = rng.integers(5, size=(3, 25)), ("TF", "IDF", "TFIDF")[seed % 3]
    attributes = {
        "ngram_counts": [0, grams[0].size, grams[0].size + grams[1].size],
        "ngram_indexes": (rng.permutation(count) if mode == "TF" else np.arange(count)).tolist(),
        "weights": rng.uniform(0.5, 2, count).tolist(),
        "min_gram_length": int(rng.integers(1, 3)),
        "max_gram_length": int(rng.integers(2, 4)),
        "max_skip_count": int(rng.integers(3)),
        "pool_strings" if seed % 2 else "pool_int64s": pool.astype(
            str if seed % 2 else int
        ).tolist(),
    }
    x = x.astype(str).astype(object) if seed % 2 else x
    Case(
        "TfIdfVectorizer", [x], opset=17, mode=mode, **attributes
    ).agrees_with_ort().assert_bounds_are_tight()


def test_image_decoder():
    pixels = np.random.default_rng(2).integers(256, size=(5, 7, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    stream = np.frombuffer(file.getvalue(), np.uint8)
    Case("ImageDecoder", [stream], opset=20, pixel_format="BGR").gives(pixels[..., ::-1])
    assert Case("ImageDecoder", [stream[:60]], opset=20).simulate()[0].size == 0
