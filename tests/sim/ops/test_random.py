"""Operators that draw: their distributions, and what a check accepts of another's draw."""

import numpy as np
import pytest
from scipy import stats

from support.helpers import random_array
from support.operators import Case, from_text

X = random_array(4000)
TRAINING = (np.float32(0.25), True)


@pytest.mark.parametrize(
    ("case", "distribution"),
    [
        (
            Case("RandomUniform", [], opset=17, shape=[4000], low=-2.0, high=3.0),
            stats.uniform(-2, 5),
        ),
        (Case("RandomUniformLike", [X], opset=17, seed=3.0), stats.uniform(0, 1)),
        (Case("RandomNormal", [], opset=17, shape=[4000], mean=5.0, scale=2.0), stats.norm(5, 2)),
        (Case("RandomNormalLike", [np.arange(4000)], opset=17, dtype=11), stats.norm(0, 1)),
    ],
)
def test_continuous_draws(case, distribution):
    (draw,) = case.passes_check().simulate()
    assert stats.kstest(draw, distribution.cdf).pvalue > 1e-3
    np.testing.assert_array_equal(case.simulate()[0], draw)
    assert case.accepts(draw[::-1].copy())
    assert not case.accepts(draw + draw.dtype.type(10 * distribution.std()))
    assert not case.accepts(np.full_like(draw, np.nan))


def test_bernoulli():
    case = Case("Bernoulli", [np.repeat(np.float32([0, 0.2, 1]), 2000)], opset=17, dtype=6)
    (draw,) = case.simulate()
    np.testing.assert_allclose(draw.reshape(3, -1).mean(1), [0, 0.2, 1], rtol=0.15)
    assert case.accepts(np.repeat(np.int32([0, 1, 1]), 2000))
    assert not case.accepts(np.repeat(np.int32([1, 0, 1]), 2000))


def test_multinomial():
    logits = np.float32([[-np.inf, *np.log([0.1, 0.6, 0.3]) + 500]])
    case = Case("Multinomial", [logits], opset=17, sample_size=4000).passes_check()
    (draw,) = case.simulate()
    np.testing.assert_allclose(np.bincount(draw[0]) / 4000, [0, 0.1, 0.6, 0.3], rtol=0.15)
    assert not case.accepts(np.zeros_like(draw))
    assert not case.accepts(np.full_like(draw, 4))


@pytest.mark.parametrize("opset", [7, 10, 13])
def test_dropout_outside_training_changes_nothing(opset):
    case = Case("Dropout", [X], opset=opset, outputs=2).passes_check()
    y, mask = case.simulate()
    np.testing.assert_array_equal(y, X)
    assert mask.all()
    assert not case.accepts(np.where(np.arange(X.size) == 7, 0, X), mask)
    assert not case.accepts(X * np.float32(1.001), mask)


def test_dropout_in_training_drops_or_scales():
    case = Case("Dropout", [X, *TRAINING], opset=17, outputs=2).passes_check()
    y, mask = case.simulate()
    assert abs(mask.mean() - 0.75) < 0.03
    np.testing.assert_allclose(y, X * mask / 0.75, rtol=1e-7)
    assert case.accepts(X * ~mask / np.float32(0.75), ~mask)
    assert not case.accepts(X * mask, mask)


def test_what_follows_a_draw_is_still_judged():
    text = "g (float[50] x) => (float[50] r, float[50] y) { r = RandomNormalLike(x) y = Add(x, r) }"
    case = from_text(text, x=X[:50]).passes_check()
    assert case.accepts(X[50:100], X[:50] + X[50:100])
    assert not case.accepts(X[50:100], X[:50] - X[50:100])


def test_a_seeded_node_draws_anew_on_each_trip():
    text = """g (int64 n) => (float[N,1] y) {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[1] r) {
            d = Identity(c)
            r = RandomUniform<shape = [1], seed = 1.0>()
        }>
    }"""
    assert len(np.unique(from_text(text, n=np.array(5)).simulate()[0])) == 5
