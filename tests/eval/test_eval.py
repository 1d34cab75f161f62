"""`eval` on a small classifier, whose results NumPy works out independently."""

import os
import shutil
import subprocess
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import onnxprobe
from support.helpers import BUILD, cli, cli_error, cli_json, make_model, node, save

CLASSES = ["Zebra", "ant", "big cat", "cow", "dog", "eel", "狐"]  # in sorted order
COUNT = 70


def classifier(weights, batch="n", output="y"):
    nodes = [node("Flatten", "x", "flat"), node("MatMul", "flat w", output)]
    shapes = {"x": [batch, 1, 6, 6]}, {output: [batch, weights.shape[1]]}
    return make_model(nodes, *shapes, {"w": weights.astype(np.float32)})


def accuracy(scores, labels):
    ranks = np.argsort(-scores, axis=1)
    return {f"top{k}": (ranks[:, :k] == labels[:, None]).any(1).mean() for k in (1, 5)}


def accuracies(report, side):
    return {key: report[side][key] for key in ("top1", "top5")}


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    root = tmp_path_factory.mktemp("eval")
    rng = np.random.default_rng(0)
    patterns = rng.standard_normal((len(CLASSES), 36))
    labels = np.arange(COUNT) // 10
    pixels = (
        (128 + 11 * patterns[labels] + rng.normal(0, 44, (COUNT, 36))).clip(0, 255).astype("u1")
    )
    names = [f"{CLASSES[label]}/it's {i}.png" for i, label in enumerate(labels)]
    for name, image in zip(names, pixels, strict=True):
        (root / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.reshape(6, 6)).save(root / "images" / name)
    weights = (patterns - patterns.mean(1, keepdims=True)).T
    damaged = weights + rng.normal(0, 0.8, weights.shape)
    x = (pixels / 255).astype(np.float32)
    return SimpleNamespace(
        root=root,
        images=root / "images",
        names=names,
        labels=labels,
        x=x.reshape(-1, 1, 6, 6),
        weights=weights,
        good=save(root / "good model.onnx", classifier(weights)),
        bad=save(root / "bad.onnx", classifier(damaged)),
        good_scores=x @ weights,
        bad_scores=x @ damaged,
        expected=accuracy(x @ weights, labels),
    )


def measured(case, data, labels=None, **options):
    report = onnxprobe.evaluate(case.good, data, labels, engine="sim", **options).to_dict()
    assert (report["samples"], report["unreadable"]) == (COUNT, [])
    return accuracies(report, "candidate")


def test_the_runtime_against_the_simulator(case):
    report = cli_json("eval", case.good, "--data", case.images)
    assert 0.5 < case.expected["top1"] < case.expected["top5"] < 1
    assert accuracies(report, "candidate") == accuracies(report, "reference") == case.expected
    assert (report["verdict"], report["samples"], report["agreement"]) == ("pass", COUNT, 1)
    assert report["reference"]["engine"] == "the float64 simulator"
    assert 0 < report["distance"]["relative_max"] < 1e-5


def test_a_damaged_model_fails(case):
    arguments = ["eval", case.bad, "--against", case.good, "--data", case.images]
    report = cli_json(*arguments, status=1)
    ours, theirs = case.bad_scores.argmax(1), case.good_scores.argmax(1)
    assert accuracies(report, "candidate") == accuracy(case.bad_scores, case.labels)
    assert accuracies(report, "reference") == case.expected
    assert report["agreement"] == (ours == theirs).mean()
    assert [
        (f["name"], f["label"]["name"], f["candidate"]["class"], f["reference"]["class"])
        for f in report["flipped"]
    ] == [
        (case.names[i], CLASSES[case.labels[i]], ours[i], theirs[i])
        for i in np.flatnonzero(ours != theirs)
    ]
    lost = int(((theirs == case.labels) & (ours != theirs)).sum())
    gained = int(((ours == case.labels) & (ours != theirs)).sum())
    assert (report["difference"]["lost"], report["difference"]["gained"]) == (lost, gained)
    errors = np.linalg.norm(case.bad_scores - case.good_scores, axis=1)
    errors /= np.linalg.norm(case.good_scores, axis=1)
    assert report["worst"]["name"] == case.names[errors.argmax()]
    assert report["distance"]["relative_median"] == pytest.approx(np.median(errors), rel=1e-4)

    drop = 100 * (lost - gained) / COUNT
    assert f"FAIL  top-1 drops by {drop:.2f} points" in cli(*arguments, status=1).stdout
    cli(*arguments, "--max-drop", f"{drop!r}%")
    cli(*arguments, "--max-drop", f"{drop - 0.01}%", status=1)


@pytest.mark.parametrize("counts", [(0, 0, 50), (3, 9, 40), (150, 86, 1600), (0, 5, 5), (7, 0, 90)])
def test_the_interval_is_the_score_interval(counts):
    """At each limit the score statistic is 1.96, with the nuisance parameter found by search."""
    gained, lost, count = counts
    x = np.array(
        [[1, 0, 0, 1]] * gained + [[0, 1, 1, 0]] * lost + [[1, 0, 1, 0]] * (count - gained - lost),
        "f4",
    )
    pair = [
        make_model([node("MatMul", "x w", "y")], {"x": ["n", 4]}, {"y": ["n", 2]}, {"w": w})
        for w in np.hsplit(np.eye(4, dtype="f4"), 2)
    ]
    report = onnxprobe.evaluate(pair[0], x, [0] * count, pair[1], engine="sim").to_dict()
    difference = report["difference"]
    assert difference["top1"] == (gained - lost) / count
    for delta, z in [(difference["low"], 1.96), (difference["high"], -1.96)]:
        if delta == -1 == difference["top1"]:
            continue
        loss = np.linspace(max(0, -delta), (1 - delta) / 2, 200001)[1:-1]
        likelihood = gained * np.log(loss + delta) + lost * np.log(loss)
        likelihood += (count - gained - lost) * np.log(1 - 2 * loss - delta)
        variance = count * (2 * loss[likelihood.argmax()] + delta * (1 - delta))
        assert (gained - lost - count * delta) / np.sqrt(variance) == pytest.approx(z, abs=2e-3)


def run_printed(command):
    path = f"{BUILD}:{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-c", command], capture_output=True, check=False, env={**os.environ, "PATH": path}
    )


@pytest.mark.parametrize("form", ["images", "odd name", "npz", "npy", "positional"])
def test_the_printed_command_reproduces_the_worst_sample(case, tmp_path, form):
    flags, x = [], case.x
    if form in ("images", "odd name"):
        data = shutil.copytree(
            case.images, tmp_path / ("$(x)\n\udcff" if form == "odd name" else "a=b")
        )
        flags, x = ["--pixel-range=-1:1", "--std", "2"], case.x - 0.5
    elif form == "positional":
        np.savez(data := tmp_path / "d.npz", x, case.labels)
    else:
        data = save(
            tmp_path / f"d[1].{form}", x if form == "npy" else {"labels": case.labels, "a[b]": x}
        )
    arguments = [
        "eval",
        case.bad,
        "--against",
        case.good,
        "--data",
        data,
        "--engine",
        "sim",
        *flags,
    ]
    worst = cli_json(*arguments, status=1)["worst"]
    assert f"  {worst['command']}\n" in cli(*arguments, status=1).stdout
    assert run_printed(worst["command"]).returncode == 1

    as_run = worst["command"].replace(" check ", " run ").replace(f" --against '{case.good}'", "")
    assert run_printed(f"{as_run} -o {tmp_path}/case/").returncode == 0
    fed = np.frombuffer((tmp_path / "case/input_0.pb").read_bytes()[-144:], np.float32)
    np.testing.assert_allclose(fed, x[worst["index"]].ravel(), atol=1e-6)


LISTS = {
    "comma": ("", "{name},{label}\n", "utf-8"),
    "header": ("file,label\n", "{name},{label}\n", "utf-8"),
    "excel": (
        "sep=;\r\nTest set, May;;\r\n;;\r\nDatei;Klasse;\r\n",
        "{name};{label},0;\r\n\r\n",
        "utf-8-sig",
    ),
    "unicode text": ("文件\t标签\r\n", "{name}\t{label}\r\n", "utf-16"),
    "spaces": ("# file name, then class\n", "  {name}   {label} \n", "utf-8"),
    "spaces and names": ("file name class\n", "{name} {word}\n", "utf-8"),
    "label first": ("", "{label} {name}\r", "utf-8"),
    "quoted": ('"class","note","path"\n', '"{word}","a ""b"",\nc","{name}"\n', "utf-8"),
    "pandas": (",path,width,target\n", "{row},{name},6,{label}.0\n", "utf-8"),
    "counted": ("", "{row}, {name}, {word}\n", "utf-8"),
    "windows": ("", ".\\{backslashed}|{label}\r\n", "utf-8"),
    "absolute": ("", "{folder}/{name}\t{label}\n", "utf-8"),
}


def write_list(case, path, head, line, encoding="utf-8"):
    lines = [
        line.format(
            name=name,
            label=label,
            word=CLASSES[label],
            row=row,
            folder=case.images,
            backslashed=name.replace("/", "\\"),
            stem=name.split("/")[1][:-4],
        )
        for row, (name, label) in enumerate(zip(case.names, case.labels, strict=True))
    ]
    path.write_bytes((head + "".join(lines)).encode(encoding))
    return path


@pytest.mark.parametrize("form", LISTS)
def test_lists_as_people_save_them(case, tmp_path, form):
    assert (
        measured(case, write_list(case, case.images / f"{form}.csv", *LISTS[form])) == case.expected
    )
    elsewhere = write_list(case, tmp_path / "labels.txt", *LISTS[form])
    assert measured(case, case.images, elsewhere) == case.expected


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_the_byte_order_mark_says_the_encoding(case, tmp_path, encoding):
    labels = write_list(case, tmp_path / "l.txt", "\ufeff𝔣,label\n", "{name},{label}\n", encoding)
    assert measured(case, case.images, labels) == case.expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a\nb\ncafé\n".encode("cp1252"), "line 3 is not valid UTF-8"),
        ("a\nb\n".encode("utf-16-le"), "UTF-16 without a byte order mark"),
        ("a\nb\n".encode("utf-16") + b"\x00\xd8", "line 3 is not valid UTF-16"),
    ],
)
def test_other_encodings_are_not_guessed(case, tmp_path, content, cause):
    (tmp_path / "labels.txt").write_bytes(content)
    with pytest.raises(onnxprobe.Error, match=cause):
        measured(case, case.images, tmp_path / "labels.txt")


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{label}\n"),
        ("Ground truth\n\nlabel\n", "{label}.000000000000000000e+00\r\n"),
        ("label\n", "{word}\n"),
        ("", "{word}\n"),
        ("id,digit\n", "{row},{label}\n"),
        ("", "{row};{word}\n"),
    ],
)
def test_a_label_for_each_sample(case, tmp_path, head, line):
    labels = write_list(case, tmp_path / "labels.csv", head, line)
    assert measured(case, case.x, labels) == case.expected
    assert measured(case, case.images, labels) == case.expected


def test_lists_without_endings_and_from_one(case, tmp_path):
    labels = write_list(case, tmp_path / "labels.csv", "id,label\n", "{stem},{label}\n")
    assert measured(case, case.images, labels) == case.expected
    assert measured(case, case.x, case.labels + 1, label_offset=-1) == case.expected
    with pytest.raises(onnxprobe.Error, match=r"class 7.*0 to 6.*--label-offset"):
        measured(case, case.x, case.labels + 1)


@pytest.mark.parametrize(
    "line", ["{word}\n", "{row}: {word}\n", "n0{row} {word}, also so called\n"]
)
def test_classes_in_another_order(case, tmp_path, line):
    model = save(tmp_path / "m.onnx", classifier(case.weights[:, ::-1]))
    head = "index,name\n" if line.startswith("{row}") else ""
    lines = [line.format(row=row, word=word) for row, word in enumerate(reversed(CLASSES))]
    (tmp_path / "classes.txt").write_text(head + "".join(lines))
    for flag in ("--classes", "--labels"):
        report = cli_json(
            "eval", model, "--data", case.images, flag, tmp_path / "classes.txt", "--engine", "sim"
        )
        assert accuracies(report, "candidate") == case.expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a.png,1,7\nb.png,3,5\n", 'calls one of them "label"'),
        ("a.png,1\nb.png,2.5\n", "mix whole numbers"),
        ("a.png,cat\nb.png,Cat\n", "may be one class or two"),
        ("hello\n", "no line names an image"),
        ("a.png,1\nb.png,2\n", r"none of the 2 samples.*a\.png: no such file \(line 1\)"),
        ("", "empty"),
    ],
)
def test_unclear_lists_are_refused(case, tmp_path, content, cause):
    (tmp_path / "list.csv").write_text(content)
    with pytest.raises(onnxprobe.Error, match=cause):
        measured(case, tmp_path / "list.csv")


@pytest.mark.parametrize(("on_disk", "in_list"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_names_in_another_unicode_form(case, tmp_path, on_disk, in_list):
    lines = []
    for i, (name, label) in enumerate(zip(case.names, case.labels, strict=True)):
        shutil.copy(
            case.images / name, tmp_path / unicodedata.normalize(on_disk, f"é が 한 {i}.png")
        )
        label = chr(0xFF10 + label) if i % 2 else CLASSES[label].upper()
        lines.append(unicodedata.normalize(in_list, f"é が 한 {i}.png;{label}\n"))
    (tmp_path / "list.csv").write_text("".join(lines))
    (tmp_path / "classes.txt").write_text("\n".join(CLASSES))
    assert measured(case, tmp_path / "list.csv", classes=tmp_path / "classes.txt") == case.expected


def test_a_list_of_files_takes_its_labels_by_name(case, tmp_path):
    files = case.images / "reversed.txt"
    files.write_text("\n".join(reversed(case.names)))
    for line in ("{name},{label}\n", "{stem};{word}\n"):
        assert (
            measured(case, files, write_list(case, tmp_path / "labels.csv", "", line))
            == case.expected
        )
    assert measured(case, files, case.labels[::-1]) == case.expected
    with pytest.raises(onnxprobe.Error, match="nothing to compare"):
        measured(case, files)


def test_a_row_number_is_no_label(case):
    path = write_list(case, case.images / "unlabelled.csv", "id,file\n", "{row},{name}\n")
    assert onnxprobe.evaluate(case.good, path).to_dict()["candidate"]["top1"] is None


def test_arrays(case, tmp_path):
    x, y = case.x, case.labels
    for data in (
        {"x": x, "y": y},
        {"truth": y, "pictures": x},
        {"x": x[:, None], "label": np.eye(7)[y]},
    ):
        assert (
            measured(case, save(tmp_path / "d.npz", data)) == measured(case, data) == case.expected
        )
    words = np.array(CLASSES)[y]
    assert (
        measured(case, save(tmp_path / "x.npy", x), save(tmp_path / "y.npy", words))
        == case.expected
    )
    with pytest.warns(onnxprobe.ProbeWarning, match="float64") as caught:
        assert measured(case, x.astype(float), list(y), batch=4) == case.expected
    assert len(caught) == 1
    both = save(tmp_path / "both.npz", {"x_train": x, "x_test": x, "y_test": y})
    assert 'no array is called "x"' in cli_error("eval", case.good, "--data", both)
    assert "arrays are used as they are" in cli_error(
        "eval", case.good, "--data", tmp_path / "x.npy", "--mean", 1
    )
    with pytest.raises(onnxprobe.Error, match=r"shape \[69\].*70 samples"):
        measured(case, x, y[1:])


@pytest.mark.parametrize(("ours", "theirs", "batch"), [(1, 4, None), (3, "n", 8), ("n", "n", 9)])
def test_any_batch_gives_the_same(case, ours, theirs, batch):
    models = [classifier(case.weights, size) for size in (ours, theirs)]
    report = onnxprobe.evaluate(models[0], case.images, None, models[1], batch=batch).to_dict()
    assert accuracies(report, "candidate") == accuracies(report, "reference") == case.expected


def test_each_model_gets_images_in_its_own_form(case):
    nodes = [
        node("Cast", "image", "x", to=1),
        node("Flatten", "x", "flat"),
        node("MatMul", "flat w", "out"),
    ]
    weights = {"w": (case.weights / 255).astype("f4")}
    other = make_model(nodes, {"image": (np.uint8, [1, 6, 6, 1])}, {"out": [1, 7]}, weights)
    report = onnxprobe.evaluate(case.good, case.images, against=other).to_dict()
    assert report["reference"]["preprocessing"].endswith("values 0 to 255, as uint8 NHWC")
    assert report["distance"]["relative_max"] < 1e-4


@pytest.fixture
def flawed(case, tmp_path):
    images = shutil.copytree(case.images, tmp_path / "images")
    (images / case.names[3]).write_bytes(b"")
    (images / case.names[40]).write_bytes((images / case.names[40]).read_bytes()[:60])
    (images / "cow/.hidden.png").write_bytes(b"")
    (images / "cow/notes.txt").write_bytes(b"")
    Image.new("L", (6, 6)).save(images / "stray.png")
    return images


def test_unreadable_images_are_counted_and_named(case, flawed):
    report = cli_json("eval", case.good, "--data", flawed, "--batch", 8, "--max-drop", 3)
    assert [(entry["name"], entry["why"]) for entry in report["unreadable"]] == [
        (case.names[3], "the file is empty"),
        (case.names[40], "the PNG image is cut short"),
        ("stray.png", "it has no label"),
    ]
    kept = np.delete(np.arange(COUNT), [3, 40])
    assert report["samples"] == len(kept)
    assert accuracies(report, "candidate") == accuracy(case.good_scores[kept], case.labels[kept])
    printed = cli("eval", case.good, "--data", flawed, status=2).stdout
    assert f"{case.names[3]}: the file is empty" in printed


def test_without_labels_disagreement_decides(case):
    report = onnxprobe.evaluate(case.bad, case.x, against=case.good, engine="sim").to_dict()
    agreement = (case.bad_scores.argmax(1) == case.good_scores.argmax(1)).mean()
    assert (report["verdict"], report["agreement"]) == ("fail", agreement)
    assert report["candidate"]["top1"] is report["difference"] is None
    assert onnxprobe.evaluate(case.good, case.x).ok


def test_values_are_compared_where_there_are_no_classes(case):
    def run(factor, output, **options):
        models = [classifier(case.weights * f, output=output) for f in (factor, 1)]
        return onnxprobe.evaluate(models[0], case.x, None, models[1], engine="sim", **options)

    assert run(1.05, "y").ok
    assert not run(1.05, "y", task="values").ok
    assert run(1.05, "embedding", max_error="6%").ok
    report = run(1.05, "embedding").to_dict()
    assert (report["task"], report["verdict"], report["agreement"]) == ("values", "fail", 0)
    assert report["distance"]["relative_mean"] == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize("task", ["classes", "values"])
def test_two_models_that_give_nan_do_not_agree(case, task):
    model = classifier(case.weights * np.nan)
    report = onnxprobe.evaluate(model, case.x, against=model, engine="sim", task=task).to_dict()
    assert (report["verdict"], report["agreement"]) == ("fail", 0)


def test_wrong_labels_cannot_pass_a_damaged_model(case, tmp_path):
    data = save(tmp_path / "d.npz", {"x": case.x, "labels": (case.labels + 1) % 7})
    report = cli_json(
        "eval", case.bad, "--against", case.good, "--data", data, "--max-drop", "10%", status=2
    )
    assert report["verdict"] == "incomplete"
    assert "no better than guessing" in report["notes"][0]


def test_several_inputs_and_outputs(case, tmp_path):
    nodes = [
        node("Mul", "a gain", "s"),
        node("Add", "s b", "sum"),
        node("ArgMax", "sum", "label", axis=1, keepdims=0),
    ]
    model = make_model(
        nodes,
        {"gain": [1], "a": ["n", 7], "b": ["n", 7]},
        {"label": (np.int64, ["n"]), "sum": ["n", 7]},
    )
    scores = case.good_scores.astype("f4")
    data = {"b": scores + 2 * scores[::-1], "a": scores[::-1], "labels": case.labels}
    report = onnxprobe.evaluate(model, data, inputs={"gain": np.array([-2], "f4")}).to_dict()
    assert accuracies(report, "candidate") == {"top1": case.expected["top1"], "top5": None}


def timeless(report):
    return {key: value for key, value in report.to_dict().items() if key != "seconds"}


def assert_spreads(executor, model, data, labels, **options):
    alone = onnxprobe.evaluate(model, data, labels, **options)
    done = []
    spread = onnxprobe.evaluate(
        model,
        data,
        labels,
        executor=executor,
        parts=4,
        progress=lambda *tick: done.append(tick[1]),
        **options,
    )
    assert timeless(spread) == timeless(alone)
    assert str(spread) == str(alone)
    assert len(done) > 2


def test_parts_keep_the_batches_of_one_process(case):
    """Dynamic quantisation makes a sample's result depend on the rest of its batch."""
    nodes = [
        node("DynamicQuantizeLinear", "x", "q scale zero"),
        node("DequantizeLinear", "q scale zero", "y"),
    ]
    model = make_model(nodes, {"x": ["n", 7]}, {"y": ["n", 7]})
    exact = make_model([node("Identity", "x", "y")], {"x": ["n", 7]}, {"y": ["n", 7]})
    with ThreadPoolExecutor(2) as executor:
        assert_spreads(
            executor,
            model,
            case.good_scores.astype("f4"),
            case.labels,
            against=exact,
            batch=4,
            engine="sim",
        )


def test_a_worker_that_sees_other_files_is_found_out(case, flawed):
    class Renaming(ThreadPoolExecutor):
        def submit(self, *task):
            future = super().submit(*task)
            future.result()
            (flawed / case.names[0]).rename(flawed / "Zebra/a.png")
            return future

    with Renaming(1) as executor, pytest.raises(onnxprobe.Error, match="the same files"):
        onnxprobe.evaluate(case.good, flawed, executor=executor, parts=1, engine="sim")


def test_on_a_dask_cluster(case, flawed):
    from distributed import Client, LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Without a dashboard the scheduler still opens an HTTP port; keep that on loopback too.
    settings["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, processes=True, **settings) as cluster,
        Client(cluster) as client,
    ):
        executor = client.get_executor(pure=False)
        assert_spreads(executor, case.bad, flawed, None, against=case.good, batch=8)
        assert_spreads(executor, case.bad.read_bytes(), case.x, case.labels, batch=8)
        with pytest.raises(onnxprobe.Error, match="wrong shape") as caught:
            onnxprobe.evaluate(case.good, case.x[..., :5], executor=executor)
        assert caught.value.code == "argument"
