"""What `eval` has not seen it does not pass, and lists are read as people have them."""

import json
import os

import numpy as np
import pytest
from PIL import Image

import onnxprobe
from support.playback import playback, write_images

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
NAMES = ["pear", "apple", "big fig", "y"]  # in the model's order
LABELS = np.arange(12) % 4


def answering(answers, classes=4):
    return playback({"y": np.eye(classes, dtype="f4")[answers]}, (4, 4))


def evaluate(ours, theirs, data, labels=None, count=4, **options):
    models = [answering(answers, count) for answers in (ours, theirs)]
    return onnxprobe.evaluate(models[0], data, labels, models[1], engine="sim", **options).to_dict()


def folders(root, names):
    return write_images(root, [(4, 4)] * len(names), [f"{n}/{i}.png" for i, n in enumerate(names)])


def test_images_that_were_not_read_could_change_the_verdict(tmp_path):
    labels = np.arange(12) % 3
    data, damaged = folders(tmp_path, labels), np.where(labels == 2, 0, labels)
    assert evaluate(damaged, labels, data)["difference"]["top1"] == pytest.approx(-1 / 3)
    for path in sorted(data.glob("*/*.png"))[1:]:
        path.write_bytes(POINTER)
    report = evaluate(damaged, labels, data)
    assert (report["verdict"], report["samples"], len(report["unreadable"])) == (
        "incomplete",
        1,
        11,
    )


@pytest.mark.parametrize("ending", ["bmp", "webp", "tiff", "ppm", "gif"])
def test_a_damaged_class_in_another_format(tmp_path, ending):
    labels = np.arange(12) % 3
    data = folders(tmp_path, labels)
    for path in list(data.glob("2/*.png")):
        Image.open(path).save(path.with_suffix(f".{ending}"), lossless=True)
        path.unlink()
    report = evaluate(np.where(labels == 2, 0, labels), labels, data)
    assert (report["verdict"], report["samples"]) == (
        ("incomplete", 8) if ending == "gif" else ("fail", 12)
    )


@pytest.mark.parametrize(
    ("lost", "unread", "verdict"),
    [
        (0, 2, "pass"),
        (0, 3, "incomplete"),
        (2, 1, "incomplete"),
        (3, 1, "incomplete"),
        (4, 1, "fail"),
    ],
)
def test_only_as_many_as_could_matter(tmp_path, lost, unread, verdict):
    labels = np.arange(200) % 4
    data = folders(tmp_path, labels)
    for i in range(200 - unread, 200):
        (data / f"{labels[i]}/{i}.png").write_bytes(b"")
    assert evaluate((labels + (np.arange(200) < lost)) % 4, labels, data)["verdict"] == verdict


@pytest.mark.filterwarnings("ignore::onnxprobe.ProbeWarning")
@pytest.mark.parametrize("each", [1, 10])
def test_folders_that_training_sorted_as_text(tmp_path, each):
    names = [str(i % 12) for i in range(12 * each)]
    order = sorted(set(names))
    good = np.array([order.index(name) for name in names])
    bad, data = np.where(good < 2, good, 0), folders(tmp_path / "data", names)
    report = evaluate(bad, good, data, count=12)
    assert (report["verdict"], report["difference"]["top1"]) == ("incomplete", 0)
    assert report["numbering"] == {"order": "text", "flag": None, "top1": 1, "classes": order}
    assert evaluate(good, good, data, count=12)["verdict"] == "pass"
    (tmp_path / "classes.txt").write_text("\n".join(order))
    report = evaluate(bad, good, data, count=12, classes=tmp_path / "classes.txt")
    assert (report["verdict"], report["difference"]["top1"]) == ("fail", pytest.approx(-10 / 12))


@pytest.mark.parametrize(
    ("trained", "order"),
    [
        (["c2", "c10", "c11", "c12"], "natural"),
        (["ant", "Bee", "cow", "Dog"], "caseless"),
        (["a", "b", "d", "c"], "other"),
        ([None, "a", "b", "c"], "offset"),
    ],
)
def test_the_numbering_that_would_fit_is_named(tmp_path, trained, order):
    good = np.array([i for i, name in enumerate(trained) if name] * 10)
    data = folders(tmp_path, [trained[i] for i in good])
    unseen = next(
        i
        for i, name in enumerate(trained)
        if name and name != sorted(filter(None, trained))[min(i, len(set(good)) - 1)]
    )
    report = evaluate(np.where(good == unseen, 4, good), good, data, count=5)
    assert (report["verdict"], report["numbering"]["order"]) == ("incomplete", order)
    assert report["numbering"]["classes"] == trained


@pytest.mark.parametrize(
    ("right", "flips", "verdict"),
    [(70, 20, "pass"), (40, 5, "pass"), (40, 20, "incomplete"), (20, 5, "incomplete")],
)
def test_a_poor_reference_needs_agreement(tmp_path, right, flips, verdict):
    labels, rng = np.arange(100) % 20, np.random.default_rng(0)
    good = np.where(np.arange(100) < right, labels, (labels + rng.integers(1, 18, 100)) % 20)
    bad = np.where(np.arange(100) >= 100 - flips, (good + 1) % 20, good)
    data = write_images(tmp_path, [(4, 4)] * 100)
    report = evaluate(bad, good, data, labels, count=20)
    assert (report["verdict"], report["numbering"]) == (verdict, None)


def test_a_ruined_second_output_is_not_passed(tmp_path):
    scores, data = np.eye(4, dtype="f4")[LABELS], folders(tmp_path, LABELS)
    good, slight, bad = (
        playback({"logits": scores, "age": scores[:, :1] * 0 + k}, (4, 4)) for k in (30, 31, 0)
    )
    verdicts = [
        onnxprobe.evaluate(m, data, against=good, engine="sim").to_dict()["verdict"]
        for m in (slight, bad)
    ]
    assert verdicts == ["pass", "incomplete"]


def numbered(line, head="", tail=""):
    """In another order than the model's, so that only the numbers can be right."""
    return (
        head + "".join(line.format(n=NAMES.index(name), name=name) for name in sorted(NAMES)) + tail
    )


BY_NUMBER = {str(NAMES.index(name)): name for name in sorted(NAMES)}
CLASS_LISTS = {
    "colon": numbered("{n}: {name}\n"),
    "space": numbered("{n} {name}\n"),
    "comma": numbered("{name},{n}\n"),
    "after a space": numbered("{name} {n}\n"),
    "sheet": numbered('"{name}";{n};\n', "My classes;;\n;;\nname;id;\n"),
    "more columns": numbered('{n},/m/0{n},"{name}"\n', "index,mid,display_name\n"),
    "empty rows": numbered("{name},{n}\n", "name,id\n", ",\n,\n"),
    "tabs": numbered("{n}\t{name}\n", "id\tname\n"),
    "dict": "{" + numbered(" {n}: '{name}',\n").strip(", \n") + "}",
    "yaml": numbered(
        "  {n}: {name}\n", "path: a\ntrain: b\nval: c\nnc: 4\nnames:\n", "download: no\n"
    ),
    "array": json.dumps(NAMES),
    "keras": json.dumps({n: [f"n0{n}", name] for n, name in BY_NUMBER.items()}),
    "config": json.dumps(
        {"num_labels": 4, "id2label": BY_NUMBER, "architectures": ["ViT"]}, indent=1
    ),
    "class_to_idx": json.dumps({name: int(n) for n, name in BY_NUMBER.items()}, indent=1),
}
SAVINGS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: ("\n" + text.replace("\n", "\n\n")).encode("utf-16"),
}


def accuracy(data, labels=None, **options):
    report = onnxprobe.evaluate(answering(LABELS), data, labels, engine="sim", **options).to_dict()
    assert report["samples"] == len(LABELS)
    return report["candidate"]["top1"]


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", CLASS_LISTS)
def test_the_numbers_in_a_class_list_are_used(tmp_path, form, saving):
    data = folders(tmp_path / "data", [NAMES[label] for label in LABELS])
    (path := tmp_path / "classes").write_bytes(SAVINGS[saving](CLASS_LISTS[form]))
    assert accuracy(data, classes=path) == accuracy(data, path) == 1


@pytest.mark.parametrize(
    "names",
    [
        ["20 kmh", "50 kmh", "30 kmh", "80 kmh"],
        ["Boeing 747", "Airbus 320", "ATR 72", "Dash 8"],
        ["type 3", "type 1", "type 0", "type 2"],
    ],
)
def test_a_number_in_a_name_is_no_class_number(tmp_path, names):
    (tmp_path / "classes.txt").write_text("\n".join(names))
    data = folders(tmp_path / "data", [names[label] for label in LABELS])
    assert accuracy(data, classes=tmp_path / "classes.txt") == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0: a\n0: b\n", 'both "a" and "b" have the number 0'),
        ('{"hidden_size": "large"}', "no .id2label"),
        ('{"0": "a",\n"1": b}', "damaged at line 2"),
        ('// exported\n{"0": "a",\n"1": "b"}', "damaged at line 1"),
        ("id,name,note\n0,a,x\n,b,y\n", "line 3 has no class number"),
    ],
)
def test_unclear_class_lists_are_refused(tmp_path, content, cause):
    (tmp_path / "classes").write_text(content)
    with pytest.raises(onnxprobe.Error, match=cause):
        accuracy(folders(tmp_path / "data", LABELS), classes=tmp_path / "classes")


def rows(line, head=""):
    hot = [",".join(map(str, row)) for row in np.eye(4, dtype=int)[LABELS]]
    return head + "".join(line.format(i=i, n=n, hot=hot[i]) for i, n in enumerate(LABELS))


RECORDS = [
    {"file_name": f"all/{i}.png", "size": 4 + i % 2, "label": int(n)} for i, n in enumerate(LABELS)
]
LABEL_LISTS = {
    "metadata.jsonl": "".join(
        json.dumps(dict(sorted(r.items(), reverse=i % 2))) + "\n" for i, r in enumerate(RECORDS)
    ),
    "records": json.dumps(RECORDS[::-1], indent=1),
    "by name": json.dumps({r["file_name"]: r["label"] for r in RECORDS}),
    "pairs": json.dumps({"labels": [[r["file_name"], r["label"]] for r in RECORDS]}),
    "array": json.dumps(LABELS.tolist()),
    "one-hot": rows("all/{i}.png,{hot}\n", f"filename, {', '.join(NAMES)}\n"),
    "one-hot with more": rows(
        "all/{i}.png,{hot},seen\n", f"file,{','.join(NAMES)},Remarks\n,-,-,-,-\n"
    ),
    "one-hot without a header": rows("all/{i}.png,{hot}\n"),
    "one-hot without files": rows("{hot}\n"),
    "one-hot of pandas": rows("{i},{hot}\n", ",0,1,2,3\n"),
    "another machine": rows("/home/someone/set/all/{i}.png {n}\n"),
    "another drive": rows("D:\\My sets\\all\\{i}.png,{n}\n"),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", LABEL_LISTS)
def test_label_lists(tmp_path, form, saving):
    folders(tmp_path, ["all"] * 12)
    (path := tmp_path / "list").write_bytes(SAVINGS[saving](LABEL_LISTS[form]))
    assert accuracy(tmp_path / "all", path) == 1
    assert "png" not in LABEL_LISTS[form] or accuracy(path) == 1


def test_a_gap_in_a_one_hot_table_moves_no_class(tmp_path):
    folders(tmp_path, ["all"] * 12)
    (tmp_path / "list").write_text(LABEL_LISTS["one-hot"].replace("0.png,1", "0.png,n/a", 1))
    with pytest.raises(onnxprobe.Error, match='line 2 has "n/a"'):
        accuracy(tmp_path / "all", tmp_path / "list")


def test_a_sample_has_one_label(tmp_path):
    data = folders(tmp_path, ["all"] * 12)
    (tmp_path / "list").write_text(LABEL_LISTS["one-hot"].replace("5.png,0", "5.png,1"))
    with pytest.raises(onnxprobe.Error, match="line 7 has a 1 for several"):
        accuracy(data, tmp_path / "list")


def test_labels_from_a_pipe(tmp_path):
    source, sink = os.pipe()
    os.write(sink, rows("{n}\n").encode())
    os.close(sink)
    assert accuracy(folders(tmp_path, ["all"] * 12), f"/dev/fd/{source}") == 1
    os.close(source)
