"""Writes a small decoder twice: wrong.onnx counts its positions from 0 in every call."""

import numpy as np
import onnx

from networks import normal, parse

TEXT = """decoder (int64[batch,sequence] input_ids, float[batch,past,16] past_key,
                  float[batch,past,16] past_value)
     => (float[batch,sequence,50] logits, float[batch,total,16] present_key,
         float[batch,total,16] present_value) {
    past_shape = Shape(past_key)
    past = Gather(past_shape, one)
    shape = Shape(input_ids)
    length = Gather(shape, one)
    total = Add(past, length)
    positions = Range(POSITIONS, one)
    placed = Gather(position_table, positions)
    embedded = Gather(token_table, input_ids)
    hidden = Add(embedded, placed)

    key = MatMul(hidden, w_key)
    present_key = Concat<axis = 1>(past_key, key)
    present_value = Concat<axis = 1>(past_value, hidden)
    turned = Transpose<perm = [0, 2, 1]>(present_key)
    scores = MatMul(hidden, turned)
    scores_shape = Shape(scores)
    unseen = Expand(lowest, scores_shape)
    first_unseen = Add(past, one)
    mask = Trilu(unseen, first_unseen)
    masked = Add(scores, mask)
    shares = Softmax(masked)
    attended = MatMul(shares, present_value)
    logits = MatMul(attended, w_out)
}"""

weights = {"zero": np.int64(0), "one": np.int64(1), "lowest": np.float32(-1e4)}
weights |= {"token_table": normal(50, 16), "position_table": normal(64, 16)}
weights |= {"w_key": normal(16, 16, scale=0.1), "w_out": normal(16, 50)}
for name, positions in (("right", "past, total"), ("wrong", "zero, length")):
    onnx.save(parse(TEXT.replace("POSITIONS", positions), weights), f"{name}.onnx")
