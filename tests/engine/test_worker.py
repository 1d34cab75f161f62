"""Finding ONNX Runtime, and living with the process that holds it."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support.cpus import only_on_x86
from support.helpers import (
    BUILD,
    COMMAND,
    NEW_ORT,
    OLD_ORT,
    OLD_ORT_PACKAGES,
    ROOT,
    cli,
    cli_error,
    cli_json,
    make_model,
    node,
    parse_model,
    random_array,
    run_ort,
    save,
)

ENDLESS = """g (float[1] x) => (float[1] y) <bool go = {1}> {
    y = Loop("", go, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] z) {
        d = Identity(c)
        z = Neg(a)
    }>
}"""


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "m.onnx", parse_model("g (float[4] x) => (float[4] y) { y = Tanh(x) }"))


def test_the_flag_outranks_the_environment_and_may_be_a_folder(model):
    assert cli_json("run", model)["library"] == str(NEW_ORT.resolve())
    for place in (OLD_ORT, OLD_ORT.parent, OLD_ORT_PACKAGES):
        report = cli_json("run", model, "--ort-library", place)
        assert report["engine"] == "ONNX Runtime 1.24.2"
        assert report["library"] == str(OLD_ORT.resolve())


def environment_with(prefix, library):
    folder = prefix / "lib/python3.12/site-packages/onnxruntime/capi"
    folder.mkdir(parents=True)
    (folder / library.name).symlink_to(library)
    return prefix


def test_the_environment_that_it_is_installed_in_outranks_the_active_one(tmp_path, model):
    prefix = tmp_path / "a [prefix]"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "libexec/onnxprobe").mkdir(parents=True)
    shutil.copy(COMMAND, prefix / "bin")
    active = {"VIRTUAL_ENV": str(environment_with(tmp_path / "active", NEW_ORT))}

    def run():
        command = [prefix / "bin/onnxprobe", "run", model]
        done = subprocess.run(command, env=active, text=True, capture_output=True, check=False)
        return done.stdout + done.stderr

    assert "onnxprobe-worker, which runs ONNX Runtime, is not installed" in run()
    shutil.copy(BUILD / "onnxprobe-worker", prefix / "libexec/onnxprobe")
    assert NEW_ORT.name.removeprefix("libonnxruntime.so.") in run()
    environment_with(prefix, OLD_ORT)
    assert "ONNX Runtime 1.24.2" in run()


@pytest.mark.parametrize("library", ["/no/such/library.so", "libnothing.so", __file__, "libm.so.6"])
def test_without_a_runtime_the_error_says_how_to_get_one(model, library):
    env = {"ONNXPROBE_ORT_LIBRARY": library}
    message = cli_error("run", model, env=env)
    assert library in message
    assert "pip install onnxruntime" in message
    assert cli_json("run", model, "--engine", "sim", env=env)["outputs"][0]["shape"] == [4]


@only_on_x86  # others do not trap on a division by zero
def test_a_crash_is_an_error_that_names_the_signal(tmp_path):
    model = parse_model("g (int32[2] a, int32[2] b) => (int32[2] y) { y = Div(a, b) }")
    flags = ["--range", "b=0:0", "--ort-library", OLD_ORT]
    assert "crashed with SIGFPE" in cli_error("run", save(tmp_path / "m.onnx", model), *flags)


def test_a_hang_ends_at_the_timeout(tmp_path):
    path = save(tmp_path / "m.onnx", parse_model(ENDLESS))
    assert "--timeout of 0.3 s" in cli_error("run", path, "--timeout", 0.3)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def process_fields(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["Z", "0"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_busy_worker_ends_with_its_parent(tmp_path, ending):
    path = save(tmp_path / "m.onnx", parse_model(ENDLESS))
    with subprocess.Popen([COMMAND, "run", path], stderr=subprocess.PIPE) as parent:
        try:
            ids = lambda: [p for p in os.listdir("/proc") if p.isdigit()]  # noqa: E731
            (worker,) = eventually(
                lambda: [p for p in ids() if process_fields(p)[1] == str(parent.pid)]
            )
            eventually(lambda: int(process_fields(worker)[11]) >= 20)  # it has begun to compute
        finally:
            parent.send_signal(ending)
        assert parent.wait() == -ending
        assert b"crashed" not in parent.stderr.read()
    eventually(lambda: process_fields(worker)[0] == "Z")


LONG_LOOP = """g (float[4] x, int64 trips) => (float[4] y) <bool go = {1}> {
    [first] t = Tanh(x)
    [loop] u = Loop(trips, go, t) <body = b (int64 i, bool c, float[4] a) => (bool d, float[4] z) {
        d = Identity(c)
        z = Neg(a)
    }>
    [last] y = Abs(u)
}"""


def test_a_valid_loop_that_outlasts_the_timeout_is_incomplete(check):
    inputs = {"x": random_array(4), "trips": np.int64(10**12)}
    report = check(parse_model(LONG_LOOP), inputs, "--timeout", 0.5, status=2)
    assert (report["verdict"], report["culprits"]) == ("incomplete", [])
    assert {entry["node"] for entry in report["coverage"]["unchecked"]} >= {"loop", "last"}
    assert report["coverage"]["checked"] >= 1


def test_a_worker_that_is_killed_once_is_not_the_runtimes_fault(tmp_path, model, mocked):
    env = mocked | {"MOCK_KILLED": tmp_path / "killed"}
    result = cli("check", model, "--json", env=env)
    assert (tmp_path / "killed").exists()
    assert (result.json["verdict"], result.json["notes"]) == ("match", [])
    assert "SIGKILL" in result.stderr


def test_a_provider_that_is_not_there_is_an_error(model, ort_library):
    message = cli_error("run", model, "--ort-provider", "CUDA", "--ort-library", ort_library)
    assert 'no provider "CUDA", only' in message
    assert "CPU" in message
    assert "key=value" in cli_error("run", model, "--ort-provider", "Azure:nonsense")
    assert cli_json("run", model, "--ort-provider", "cpu")["provider"] == "CPUExecutionProvider"


def test_a_provider_that_takes_no_node_is_not_named_as_having_run(model, ort_library):
    result = cli("run", model, "--ort-provider", "Azure", "--ort-library", ort_library, "--json")
    assert "AzureExecutionProvider took none of the nodes" in result.stderr
    assert result.json["provider"] == "CPUExecutionProvider"


@pytest.mark.parametrize(("options", "tf32"), [("device_id=1", True), ("use_tf32=0", False)])
def test_cuda_gets_its_options_and_is_named(tmp_path, model, mocked, options, tf32):
    provider = f"cuda:{options},shapes=a:1x2,b:3"
    result = cli("run", model, "--ort-provider", provider, "--json", env=mocked)
    notes = (tmp_path / "notes").read_text().splitlines()
    assert notes[:4] == ["telemetry disabled=1", options, "shapes=a:1x2,b:3", "appended=CUDA"]
    assert (result.json["provider"], result.json["tf32"]) == ("CUDAExecutionProvider", tf32)
    assert "took 7 nodes, and left 1 to other providers" in result.stderr
    assert "noise" not in result.stdout + result.stderr


def test_an_old_runtime_is_handed_the_weights(tmp_path, mocked):
    x = {"x": random_array(2, 40)}
    model = make_model([node("MatMul", "x w", "y")], x, {"y": None}, {"w": random_array(40, 40)})
    files = save(tmp_path / "m.onnx", model), "-i", save(tmp_path / "x.npz", x)
    env = mocked | {"MOCK_VERSION": "1.18.1"}
    cli("run", *files, "-o", tmp_path / "y.npy", env=env)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), run_ort(model, x)["y"], atol=1e-5)


def test_each_listed_rewrite_rule_is_one_that_the_runtime_has(ort_library):
    source = (ROOT / "src/engine/ort/log.c").read_text()
    rules = re.findall(r'"(\w+)"', source[source.index("rewrite_rules") : source.index("};")])
    library = ort_library.read_bytes()
    assert len(rules) > 20
    assert [rule for rule in rules if rule.encode() + b"\0" not in library] == []


def test_the_engines_own_tests_pass_on_the_older_runtime_too():
    env = {**os.environ, "ONNXPROBE_ORT_LIBRARY": str(OLD_ORT)}
    program = BUILD / "test_engine"
    if not program.exists():
        pytest.skip("the C tests are not built")
    done = subprocess.run([program], env=env, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SKIPPED" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("options", "arithmetic"),
    [("trt_fp16_enable=1", "float16"), ("trt_fp16_enable=0", "tf32"), ("use_tf32=0", None)],
)
def test_a_provider_s_options_set_the_arithmetic(model, mocked, options, arithmetic):
    report = cli_json("check", model, "--ort-provider", f"cuda:{options}", env=mocked)
    assert (report["arithmetic"] and report["arithmetic"].split(",")[0]) == arithmetic


def test_the_worker_finds_cuda_libraries_that_came_from_pip(tmp_path, model, mock_library, mocked):
    library, cublas = (
        tmp_path / "onnxruntime/capi/libonnxruntime.so",
        tmp_path / "nvidia/cublas/lib",
    )
    cublas.mkdir(parents=True)
    library.parent.mkdir(parents=True)
    library.write_bytes(mock_library.read_bytes())
    cli("run", model, "--ort-provider", "cuda", env=mocked | {"ONNXPROBE_ORT_LIBRARY": library})
    assert str(cublas) in (tmp_path / "notes").read_text()
