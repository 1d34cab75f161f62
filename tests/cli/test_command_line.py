"""What all commands share: usage, help, streams, signals, the man page and completion."""

import contextlib
import json
import os
import pty
import re
import select
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.helpers import COMMAND, cli, cli_error, cli_json, parse_model, random_array, save

RELU = "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"
ENDLESS = ("--engine", "sim", "--repeat", "1000000")


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "m.onnx", parse_model(RELU))


@pytest.fixture
def heavy_model(tmp_path):
    text = "g (float[200,200] x) => (float[200,200] y) { y = MatMul(x, x) }"
    return save(tmp_path / "heavy.onnx", parse_model(text))


@pytest.fixture(scope="module")
def helps():
    listing = cli("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert {"help", "run"} <= set(names)
    return {name: cli(name, "--help").stdout for name in names}


def flags_in(help_text):
    return re.findall(r"^  (?:-\w, |    )(--[\w-]+)", help_text, re.MULTILINE)


def test_version():
    version = cli_json("--version")["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert cli("--version").stdout == f"onnxprobe {version}\n"


def test_each_command_has_help_whose_examples_parse(helps, tmp_path):
    for name, text in helps.items():
        assert cli("help", name).stdout == text
        assert len(set(flags_in(text))) == len(flags_in(text))
        examples = text.split("Examples:\n")[1].replace("\\\n", " ")
        lines = re.findall(r"^  onnxprobe (.*?)(?: [|>] .*)?$", examples, re.MULTILINE)
        assert lines
        for line in lines:
            result = cli(*shlex.split(line), status=None, cwd=tmp_path)
            assert not re.search("has no option|unknown |usage:|needs a value", result.stderr), line


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "no command"),
        (["rnu"], "did you mean run?"),
        (["model.onnx"], "onnxprobe check model.onnx"),
        (["help", "zzzzzz"], 'unknown command "zzzzzz"; see'),
        (["run"], "usage: onnxprobe run MODEL"),
        (["run", "a", "b"], 'unexpected argument "b"'),
        (["run", "a", "--enigne", "sim"], "did you mean --engine?"),
        (["run", "a", "--level=all"], "did you mean --ort-level?"),
        (["run", "a", "-seed", "1"], "did you mean --seed?"),
        (["run", "a", "-z"], "has no option -z"),
        (["run", "a", "--seed"], "--seed needs a value"),
        (["run", "a", "--input", "--seed", "1"], "--input needs a value"),
        (["run", "a", "--help=yes"], "--help takes no value"),
        (["run", b"--\xff\n\x1b[2J"], r"--\xff\x0a\x1b[2J"),
        (["run", "a", "--" + "é" * 3000], "has no option"),
        (["completion", "csh"], "bash, zsh or fish"),
    ],
)
def test_usage_errors(arguments, expected):
    assert expected in cli_error(*arguments)
    assert cli_json(*arguments, status=2)["error"]


def test_flags_in_either_spelling_and_the_last_counts(model):
    assert cli_json("run", "--engine=ort", model, "--engine", "sim", "--seed=3") == cli_json(
        "run", model, "--engine", "sim", "--seed", "3"
    ) | {"seconds": pytest.approx(0, abs=60)}


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        (["check"], "--against"),
        (["check"], "--recording"),
        (["eval", "--data", "x.npy"], "--against"),
        (["edit", "-o", "out.onnx"], "--verify-against"),
    ],
)
def test_a_second_reference_does_not_hide_the_first(model, tmp_path, command, flag):
    error = cli_error(*command, model, flag, "other.onnx", flag, model, cwd=tmp_path)
    assert f"{flag} is given more than once" in error


def test_a_selector_without_a_step_gets_a_warning(model, tmp_path):
    edit = ("edit", model, "-o", tmp_path / "out.onnx", "--engine", "sim")
    used = ("--select", "op=Relu", "--set-op", "Abs")
    assert cli(*edit, *used).stderr == ""
    idle = ("--select", "index=0")
    for steps in ((*idle, *used), (*used, *idle, "--prune")):
        (warning,) = cli(*edit, *steps).stderr.splitlines()
        assert "--select index=0 changes nothing" in warning


def test_samples_of_given_inputs_get_a_warning(model, tmp_path):
    cli("run", model, "--engine", "sim", "-o", tmp_path / "case")
    assert cli("check", model, "--samples", "3").stderr == ""
    (warning,) = cli("check", model, "--samples", "3", "-i", tmp_path / "case").stderr.splitlines()
    assert "all 3 samples have the same inputs" in warning


def test_a_file_may_be_named_like_a_flag(tmp_path):
    save(tmp_path / "--json", parse_model(RELU))
    assert "float32" in cli("run", "--engine", "sim", "--", "--json", cwd=tmp_path).stdout


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_output_that_is_lost_is_an_error(model, redirection):
    script = f'"$0" run "$1" --engine sim {redirection}'
    done = subprocess.run(["sh", "-c", script, COMMAND, model], capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot write to standard output" in done.stderr


def test_a_reader_that_left_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([COMMAND, "help", "--man"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@contextlib.contextmanager
def on_terminal(*command, **env):
    """Yields the process, its terminal, and a function that reads up to a pattern."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        command,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **env},
        start_new_session=True,
        # The test run itself may be a background job, which ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def read_until(pattern):
        seen = b""
        while not re.search(pattern, seen):
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)
        return seen

    try:
        yield process, ours, read_until
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_only_on_a_terminal_that_wants_it(no_color, coloured):
    with on_terminal(COMMAND, "rnu", NO_COLOR=no_color) as (_, _, read_until):
        assert (b"\x1b[" in read_until(rb"\n")) == coloured
    assert "\x1b" not in cli("rnu", status=2).stderr


def test_progress_shows_the_time_left_and_ctrl_c_cleans_up(heavy_model, tmp_path):
    command = (COMMAND, "run", heavy_model, *ENDLESS, "-o", tmp_path / "out.npz")
    with on_terminal(*command) as (process, _, read_until):
        read_until(rb"\[[#.]{20}\] \d+/\d+, [\d.]+ (s|min|h) left")
        process.send_signal(signal.SIGINT)
        read_until(rb"\r\x1b\[Konnxprobe: .*interrupted")
        assert process.wait(60) == -signal.SIGINT
    assert list(tmp_path.iterdir()) == [heavy_model]


def test_ctrl_c_in_a_large_product_prints_what_was_found(tmp_path):
    """The product would take ten seconds or more. The recording is wrong before it."""
    text = """g (float[4] x) => (float[4] a, float y) {
        [wrong] a = Relu(x)
        shape = Constant<value_ints = [6000, 6000]>()
        ones = ConstantOfShape<value = float[1] {1}>(shape)
        [large] p = MatMul(ones, ones)
        y = ReduceMax<keepdims = 0>(p)
    }"""
    x = random_array(4)
    words = ["check", save(tmp_path / "m.onnx", parse_model(text)), "--threads", "1", "--json"]
    words += ["-i", save(tmp_path / "x.npy", x)]
    words += ["--recording", save(tmp_path / "r.npz", {"a": x + 5, "y": x[0]})]
    slowly = os.environ | {"ONNXPROBE_CPU": "avx2"}
    with subprocess.Popen([COMMAND, *words], stdout=subprocess.PIPE, env=slowly) as process:
        while process.poll() is None and cpu_seconds(process) < 1.5:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate()[0])
    assert process.returncode == -signal.SIGINT
    assert (report["verdict"], report["error"]) == ("incomplete", "interrupted")
    assert [culprit["nodes"] for culprit in report["culprits"]] == [["wrong"]]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_man_page_is_well_formed_and_has_every_flag(helps):
    page = cli("help", "--man").stdout
    lint = subprocess.run(
        ["mandoc", "-Tlint", "-Wwarning"], input=page, capture_output=True, text=True
    )
    assert [line for line in lint.stdout.splitlines() if "date" not in line] == []
    assert page.count(r"\fB\-\-bgr\fR") == 1
    for name, text in helps.items():
        assert f".SS {name}\n" in page
        assert all(flag.replace("-", r"\-") + r"\fR" in page for flag in flags_in(text))


def complete_in_bash(script, line):
    words = line.split(" ")
    program = f"""source {shlex.quote(str(script))}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        _onnxprobe onnxprobe {shlex.join([words[-1], words[-2]])}
        echo "${{COMPREPLY[@]}}"
    """
    return subprocess.check_output(["bash", "-c", program], text=True).split()


def complete_in_fish(script, line):
    program = ["fish", "--no-config", "-c", "source $argv[1]; complete -C $argv[2]", script, line]
    output = subprocess.check_output(program, text=True, env={**os.environ, "HOME": script.parent})
    return [entry.split("\t")[0] for entry in output.splitlines()]


@pytest.mark.parametrize(
    ("shell", "complete"), [("bash", complete_in_bash), ("fish", complete_in_fish)]
)
def test_completion(shell, complete, helps, tmp_path):
    script = tmp_path / "script"
    script.write_text(cli("completion", shell).stdout)
    assert complete(script, "onnxprobe compl") == ["completion"]
    assert complete(script, "onnxprobe completion z") == ["zsh"]
    assert complete(script, "onnxprobe run m.onnx --ort-level ex") == ["extended"]
    for name, text in helps.items():
        assert sorted(complete(script, f"onnxprobe {name} --")) == sorted(flags_in(text))


def test_zsh_completion(helps, tmp_path):
    (tmp_path / "_onnxprobe").write_text(cli("completion", "zsh").stdout)
    (tmp_path / ".zshrc").write_text("fpath+=$HOME; autoload compinit; compinit -u -D; PS1=ready")
    with on_terminal("zsh", "-d", "-i", HOME=str(tmp_path)) as (_, terminal, read_until):
        read_until(b"ready")
        lines = {"compl": b"etion", "run m.onnx --ort-level ex": b"tended"}
        for typed, added in (lines | {f"{name} --js": b"json|on " for name in helps}).items():
            os.write(terminal, f"\x15onnxprobe {typed}\t".encode())
            read_until(added)


@pytest.mark.parametrize(
    ("words", "warnings"),
    [
        ("run --seed 1 --seed 2 --seed=3", ['--seed takes one value: "3" is used, not "2"']),
        ("run -o a.npz --output b.npz", ['--output takes one value: "b.npz" is used, not "a.npz"']),
        (
            "eval --against m.onnx --data a.npy --data b.npy",
            ['--data takes one value: "b.npy" is used, not "a.npy"'],
        ),
        ("run --seed 1 --seed 1", []),
        ("inspect --select op=Abs --select op=Neg", []),
        ("edit -o e.onnx --rename h=a --rename a=b", []),
        ("diff m.onnx --label old --label new", []),
    ],
)
def test_two_values_for_one_flag_warn_which_is_used(tmp_path, words, warnings):
    save(
        tmp_path / "m.onnx",
        parse_model("g (float[N,2] x) => (float[N,2] y) {h = Abs(x) y = Neg(h)}"),
    )
    save(tmp_path / "b.npy", random_array(3, 2))
    lines = cli(*words.split(), "m.onnx", cwd=tmp_path).stderr.splitlines()
    assert [line.partition("warning: ")[2] for line in lines if "one value" in line] == warnings
