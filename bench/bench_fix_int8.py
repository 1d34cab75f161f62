"""`fix --data` beside NNCF's accuracy control, on RapidOCR's trained models and drawn text.

    bench_fix_int8.py [classifier] [detector]

NNCF quantises each model, and both tools start from that file; the time of quantising is taken off
NNCF's. Both have one thread and all of the data. `eval` then judges both results on that data, and
on other samples that neither has seen. A product is in float unless both operands are quantised.
"""

import logging
import signal
import sys
import tempfile
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxslim

from peers import onnxprobe, timed

# isort: split
import nncf
from nncf.quantization.advanced_parameters import AdvancedAccuracyRestorerParameters

from support import drawn_text
from support.quantising import float_products

FILES = {
    "classifier": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "detector": "PP-OCRv6_det_small.onnx",
}
CALIBRATION_SAMPLES = 64
PATIENCE = 4  # NNCF is stopped at this many times the time of `fix`


def float_model(name: str) -> onnx.ModelProto:
    package = find_spec("rapidocr")
    assert package
    assert package.origin
    model = onnx.load(Path(package.origin).parent / "models" / FILES[name])
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    slim: onnx.ModelProto = onnxslim.slim(model)
    return slim


def session(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def compare(name: str, folder: Path) -> None:
    model = float_model(name)
    onnx.save(model, folder / "float.onnx")
    draw = drawn_text.turned_lines if name == "classifier" else drawn_text.pages
    flags: dict[str, list[str | Path]] = {}
    for part, seed in (("unseen", 1), ("data", 0)):
        images, labels = draw(seed)
        np.save(folder / f"{part}.npy", images)
        flags[part] = ["--against", folder / "float.onnx", "--data", folder / f"{part}.npy"]
        if labels is not None:
            np.save(folder / f"{part}_labels.npy", labels)
            flags[part] += ["--labels", folder / f"{part}_labels.npy"]

    def predict(runner: Any, index: int) -> Any:
        return runner.run(None, {"x": images[index : index + 1]})[0]

    everything, reference = range(len(images)), session(model)
    masks = [predict(reference, i) > 0.5 for i in everything if labels is None]

    def accuracy(candidate: onnx.ModelProto, indices: Iterable[int]) -> tuple[float, None]:
        runner = session(candidate)
        if labels is not None:
            return float(np.mean([predict(runner, i).argmax() == labels[i] for i in indices])), None
        pairs = [(predict(runner, i) > 0.5, masks[i]) for i in indices]
        shared, either = (sum(join(*p).sum() for p in pairs) for join in (np.minimum, np.maximum))
        return float(shared / max(either, 1)), None

    def dataset(count: int) -> Any:
        return nncf.Dataset(list(everything[:count]), lambda i: {"x": images[i : i + 1]})

    def show(tool: str, path: Path, seconds: float) -> None:
        seen, unseen = (onnxprobe("eval", path, *flags[part]) for part in ("data", "unseen"))
        floats, products = float_products(onnx.load(path))
        print(
            f"{name}, {tool}: {floats} of {products} products in float,"
            f" {path.stat().st_size >> 10} KiB, drop {seen['loss']:.2%}"
            f" ({unseen['loss']:.2%} on other samples), {seconds:.1f} CPU seconds",
            flush=True,
        )

    calibration = dataset(CALIBRATION_SAMPLES)
    quantised, quantising = timed(lambda: nncf.quantize(model, calibration))
    onnx.save(quantised, folder / "int8.onnx")
    show("quantised", folder / "int8.onnx", quantising)

    words: list[str | Path] = [
        "fix",
        folder / "int8.onnx",
        "-o",
        folder / "fixed.onnx",
        "--threads",
        "1",
    ]
    report, seconds = timed(lambda: onnxprobe(*words, *flags["data"]))
    assert report["written"], report
    show("fix", folder / "fixed.onnx", seconds)

    how = AdvancedAccuracyRestorerParameters(num_ranking_workers=1)
    patience = max(PATIENCE * seconds, 120)
    signal.setitimer(signal.ITIMER_PROF, patience + quantising)
    try:
        restored, seconds = timed(
            lambda: nncf.quantize_with_accuracy_control(
                model,
                calibration,
                dataset(len(images)),
                accuracy,
                max_drop=0.01,
                advanced_accuracy_restorer_parameters=how,
            )
        )
    except KeyboardInterrupt:
        print(f"{name}, NNCF: not done after {patience:.0f} CPU seconds", flush=True)
        return
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    onnx.save(restored, folder / "nncf.onnx")
    show("NNCF", folder / "nncf.onnx", seconds - quantising)


def main() -> None:
    nncf.set_log_level(logging.ERROR)
    signal.signal(signal.SIGPROF, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or FILES:
            compare(name, Path(folder))


if __name__ == "__main__":
    main()
