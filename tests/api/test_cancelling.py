"""Cancelling a job through the C API."""

import ctypes
import os

from support.helpers import save
from support.small_decoders import decoder


def test_a_check_that_is_cancelled_in_its_prefill_still_reports(tmp_path):
    """The runtime is still loading then, and the report needs its name."""
    c = ctypes.CDLL(os.environ["ONNXPROBE_LIBRARY"])
    for function in c.oxp_model_load, c.oxp_options_new, c.oxp_options_add, c.oxp_check:
        function.restype = ctypes.c_void_p
    model, options, report = (ctypes.c_void_p() for _ in range(3))
    path = os.fsencode(save(tmp_path / "m.onnx", decoder()))
    assert not c.oxp_model_load(ctypes.byref(model), path, None)
    assert not c.oxp_options_new(ctypes.byref(options))
    assert not c.oxp_options_add(options, b"partial-report", None)
    stages = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_uint64] * 2)
    def cancel_once(_context, stage, _done, _total):
        stages.append(stage)
        return len(stages) == 1

    c.oxp_options_on_progress(options, cancel_once, None)
    assert not c.oxp_check(ctypes.byref(report), model, options)
    assert report
    assert not any(stages)
    c.oxp_report_free(report)
    c.oxp_options_free(options)
    c.oxp_model_free(model)
