"""The report pages, in headless Chromium. `visit` fails on any console message or request."""

import io
import json

import numpy as np
import pytest
from onnx import numpy_helper
from PIL import Image

import onnxprobe
from support import browser, small_decoders
from support.helpers import cli, cli_json, make_model, node, parse_model, random_array, save
from support.page_cases import HOSTILE, stack, write_hostile, write_long_pair, write_two_faults
from support.playback import playback, write_images
from support.quantising import quantised
from support.real_faults import arguments as case
from support.real_faults import cases
from support.small_models import graph

CHOSEN_ROW = "#layers tr[aria-current=true]"


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as running:
        yield running


@pytest.fixture
def show(chromium, tmp_path):
    """show(command, arguments...) runs it with --html, and visits the page."""

    def run(*arguments, status=0, **settings):
        cli(*arguments, "--html", tmp_path / "report.html", status=status)
        return browser.visit(chromium, tmp_path / "report.html", **settings)

    return run


@pytest.fixture
def two_faults(tmp_path):
    return write_two_faults(tmp_path)[0]


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def column(page, section, number):
    return texts(page, f"#{section} tbody td:nth-child({number})")


def selection(page):
    """What the inspector, its graph, the table and the chart each take for chosen."""
    return (
        page.text_content("#inspector .title"),
        page.text_content("#inspector .node.chosen text:nth-of-type(2)"),
        int(page.text_content(f"{CHOSEN_ROW} td")),
        int(page.get_attribute("[role=slider]", "aria-valuenow")),
    )


def test_a_click_anywhere_moves_the_one_selection(show, two_faults):
    with show(*two_faults, status=1) as page:
        assert page.text_content("h1") == "mismatch"
        assert texts(page, ".culprit .title") == ["first", "second"]
        assert selection(page) == ("first", "first", 2, 2)
        assert "8 of 240 wrong" in page.text_content("#inspector")

        page.click(".culprit >> nth=1")
        assert selection(page) == ("second", "second", 4, 4)
        assert "1 of 240 wrong" in page.text_content("#inspector")
        assert column(page, "inspector", 1)[0] == "[0,2,3,4]"
        cells = page.locator(".cells").first
        box = cells.bounding_box()
        cells.hover(position={"x": box["width"] * 4.5 / 10, "y": box["height"] * 3.5 / 8})
        assert page.text_content(".readout").startswith("row 3, column 4: up to")

        page.click("#inspector .node:has-text('middle')")
        assert selection(page) == ("middle", "middle", 3, 3)
        assert "exactly right" in page.text_content("#inspector")
        page.click("#layers td:text-is('end')")
        assert selection(page) == ("end", "end", 5, 5)
        assert "all 240 within their limits" in page.text_content("#inspector")
        page.click("[role=slider]", position={"x": 70, "y": 60})
        assert selection(page) == ("start", "start", 1, 1)


def test_the_keyboard_alone_will_do(show, two_faults):
    with show(*two_faults, status=1) as page:
        steps = [
            (["Tab"] * 4 + ["Enter"], "second"),  # past two buttons and the first culprit
            (["Tab", "Home"], "start"),  # the chart
            (["ArrowRight", "ArrowRight"], "middle"),
            (["Tab", "Tab", "Enter"], "first"),  # the graph: the chosen node, then the one before
        ]
        for keys, chosen in steps:
            for key in keys:
                page.keyboard.press(key)
            assert selection(page)[0] == chosen
        page.press(CHOSEN_ROW, "ArrowDown")
        page.keyboard.press("ArrowDown")
        assert selection(page) == ("second", "second", 4, 4)


def test_filter_sort_and_page(show, tmp_path):
    arguments, guilty = write_long_pair(tmp_path, 250)
    with show(*arguments, status=1) as page:
        assert page.text_content(".tabs [aria-pressed=true]") == "Model against reference"
        assert page.text_content("#layers [role=status]") == "101\N{EN DASH}200 of 250 rows"
        page.click("#layers button:text('Next')")
        assert column(page, "layers", 1) == [str(n) for n in range(201, 251)]
        page.fill("#layers input[type=search]", "LAYERS.4 matmul")
        assert column(page, "layers", 1) == [str(5 * n + 1) for n in (4, *range(40, 50))]
        page.fill("#layers input[type=search]", "")
        page.click("#layers th:has-text('own ÷ limit') button")
        assert column(page, "layers", 2)[0] == f"{guilty}culprit"
        page.check("#layers input[type=checkbox]")
        assert column(page, "layers", 3) == ["Softsign"]

        page.click(".tabs button:text('Runtime')")
        page.click("#layers th:has-text('accumulated') button")
        errors = [float(text) for text in column(page, "layers", 6)]
        assert errors == sorted(errors, reverse=True)
        assert errors[0] > errors[-1]
        assert page.locator("#layers tr.fault").count() == 0


def test_an_optimizers_fault_shows_in_the_chart(show):
    with show(*case("opt_pad_maxpool"), status=1) as page:
        assert texts(page, ".culprit .title code") == ["Pad_3", "MaxPool_4"]
        assert page.text_content(".fix code").endswith("=Pad_Fusion")
        assert sorted(texts(page, "#inspector .node.bad .op")) == ["MaxPool", "Pad"]
        assert page.get_attribute(".diamonds", "d").count("z") == 1
        assert "optimised" in page.get_attribute("[role=slider]", "aria-valuetext")


def test_an_overflow_shows_where_it_is_first_compared(show):
    with show(*case("trf_fp16_overflow"), status=1) as page:
        assert page.text_content("#inspector .title") == "Mul_4"
        assert page.text_content(".tabs [aria-pressed=true]") == "Model against reference"
        assert page.get_attribute(CHOSEN_ROW, "class") == "fault"
        assert column(page, "inspector", 2)[0] == "∞"


@pytest.mark.slow
@pytest.mark.parametrize("name", cases(""))
def test_the_page_of_each_real_fault(chromium, tmp_path, name):
    report = cli_json(*case(name), "--html", tmp_path / "report.html", status=None)
    with browser.visit(chromium, tmp_path / "report.html") as page:
        assert page.text_content("h1") == report["verdict"]
        for number, culprit in enumerate(report["culprits"][:3]):
            page.locator(".culprit").nth(number).click()
            assert texts(page, "#inspector .title code") == culprit["nodes"][:8]
            assert page.locator("#inspector .node.bad").count() >= len(culprit["nodes"])
        assert "undefined" not in page.text_content("main")


def test_what_was_not_checked_is_no_match(show, tmp_path):
    nodes = [node("Relu", "x", "t"), node("Inverse", "t", "y", domain="com.microsoft")]
    model = make_model(nodes, {"x": [2, 2]}, {"y": [2, 2]}, domains={"com.microsoft": 1})
    inputs = save(tmp_path / "x.npy", np.eye(2, dtype="f4"))
    with show("check", save(tmp_path / "m.onnx", model), "-i", inputs, status=2) as page:
        assert page.text_content("h1") == "incomplete"
        assert column(page, "unchecked", 1) == ["Inverse_y"]


def test_a_fault_within_the_tolerance_is_not_called_no_fault(show):
    with show(*case("opt_pad_maxpool"), "--atol", "100") as page:
        assert texts(page, ".words > *") == ["match", "It passes, with 1 note below."]
        assert column(page, "notes", 1) == ["Pad_3 → MaxPool_4"]


def colour_at(image, x, y):
    return np.array(image.getpixel((int(x * image.width), int(y * image.height))), float)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_themes_and_colour_blindness(show, two_faults, scheme):
    def shot(selector):
        return Image.open(io.BytesIO(page.locator(selector).first.screenshot())).convert("RGB")

    with show(*two_faults, status=1, color_scheme=scheme) as page:
        assert (np.mean(shot("nav")) > 128) == (scheme == "light")
        session = page.context.new_cdp_session(page)
        for kind in ("protanopia", "deuteranopia", "tritanopia"):
            session.send("Emulation.setEmulatedVisionDeficiency", {"type": kind})
            heat = shot(".cells")
            for row in np.arange(0.5, 8) / 8:
                apart = colour_at(heat, 0.75, row) - colour_at(heat, 0.25, row)
                assert np.linalg.norm(apart) > 80, kind
        page.click("nav button:text('Light / dark')")
        assert (np.mean(shot("nav")) > 128) == (scheme == "dark")


def test_a_phone_needs_no_scrolling_sideways(show, two_faults):
    with show(*two_faults, status=1, viewport={"width": 380, "height": 700}) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_a_packed_page_opens_and_gives_its_json_back(chromium, tmp_path):
    arguments, guilty = write_long_pair(tmp_path, 1500)
    path = tmp_path / "report.html"
    report = cli_json(*arguments, "--html", path, status=1)
    assert 'id="report">"' in path.read_text()
    with browser.visit(chromium, path) as page:
        assert page.text_content("#inspector .title") == guilty
        with page.expect_download() as saving:
            page.click("nav button:text('Save JSON')")
        assert json.loads(saving.value.path().read_text()) == report


def test_trace(show, tmp_path):
    nodes = [node("Neg", "x", "n"), node("Log", "n", "bad"), node("Exp", "bad", "y")]
    nodes += [node("SequenceConstruct", "x n", "pair"), node("Shape", "x", "size")]
    model = save(tmp_path / "m.onnx", make_model(nodes, {"x": [3]}, {"y": [3]}))
    with show("trace", model, "-i", save(tmp_path / "x.npy", np.float32([-1, 2, 4]))) as page:
        assert texts(page, ".words code") == ["bad", "Log_bad"]
        assert texts(page, f"{CHOSEN_ROW} td")[:3] == ["2", "Log", "bad"]
        first = ["1", "Neg", "n", "float32 3", "-4", "1", "-1.67", "2.05", "0", "0"]
        assert texts(page, "#layers tbody tr:first-child td") == first
        assert column(page, "layers", 4)[3] == "sequence of 2"
        page.press("[role=slider]", "End")
        assert texts(page, f"{CHOSEN_ROW} td")[2] == "size"


def test_eval(show, tmp_path):
    x, weights = random_array(40, 6), random_array(6, 6, seed=1)
    damaged = weights + random_array(6, 6, seed=2) / 2
    labels, answers = (x @ weights).argmax(1), (x @ damaged).argmax(1)
    good, bad = (
        save(path, make_model([node("MatMul", "x w", "y")], {"x": ["n", 6]}, {"y": None}, {"w": w}))
        for path, w in [(tmp_path / "good.onnx", weights), (tmp_path / "bad.onnx", damaged)]
    )
    data = ["--data", save(tmp_path / "x.npy", x)]
    labelled = [*data, "--labels", save(tmp_path / "labels.npy", labels)]
    flipped = np.flatnonzero(labels != answers)
    with show("eval", bad, "--against", good, *labelled, status=1) as page:
        assert page.text_content("h1") == "fail"
        assert f"drops by {100 * len(flipped) / 40:.2f} points" in page.text_content(".words")
        assert texts(page, ".bars .number")[:2] == ["100%", f"{100 - 2.5 * len(flipped):g}%"]
        assert column(page, "flipped", 1) == [f"sample {i}" for i in flipped]
        assert [int(text.split()[0]) for text in column(page, "flipped", 4)] == list(
            answers[flipped]
        )
    with show("eval", good, *labelled, "--engine", "sim") as page:
        assert (page.text_content("h1"), texts(page, ".bars .number")[0]) == ("measured", "100%")
    with show("eval", bad, "--against", good, *data, status=None) as page:
        assert len(column(page, "flipped", 1)) == len(flipped)


def test_eval_draws_the_worst_samples(show, tmp_path):
    data = write_images(tmp_path / "images", [(32, 64)] * 8)

    def failing(ours, theirs, *flags):
        bad, good = (
            save(tmp_path / f"{i}.onnx", playback(y)) for i, y in enumerate((ours, theirs))
        )
        return show("eval", bad, "--against", good, "--data", data, *flags, status=1)

    rows = np.tile(np.float32([[8, 20, 24, 40, 0.9, 0], [40, 20, 60, 30, 0.8, 1]]), (8, 1, 1))
    fewer = rows.copy()
    fewer[5, 1, 4] = 0
    (tmp_path / "classes.txt").write_text("cat\n<b>dog</b>\n")
    with failing(
        {"y": fewer}, {"y": rows}, "--letterbox", "--classes", tmp_path / "classes.txt"
    ) as page:
        worst = page.locator(".exhibit").first
        assert (worst.locator("h3 code").text_content(), worst.locator("image").count()) == (
            "5.png",
            2,
        )
        assert texts(worst, ".alone title") == ["<b>dog</b> 0.8"]
        place = [float(worst.locator(".alone rect").get_attribute(k)) for k in ("x", "y", "width")]
        assert (place, worst.locator(".matched").count()) == (
            pytest.approx([40, 20, 20], abs=0.01),
            2,
        )
    masks = np.zeros((8, 64, 64), np.int64)
    masks[:, 10:20, 30:] = 2
    shorter = masks.copy()
    shorter[3, 19] = 0
    with failing({"y": shorter}, {"y": masks}, "--max-drop", 0) as page:
        paths = page.locator(".exhibit").first.locator(".mask path")
        assert [path.get_attribute("d").count("M") for path in paths.all()] == [10, 9, 1]
        assert column(page, "classes", 1) == ["0", "2"]
    frames = np.eye(5, dtype="f4")[np.tile([1, 0, 2, 2, 0, 3], (8, 1))]
    with failing({"y": frames[:, ::-1]}, {"y": frames}) as page:
        assert texts(page.locator(".exhibit").first, "dd") == ["1 2 3", "3 2 1"]


def test_diff(show, tmp_path):
    model = stack(6, prefix="")
    a = save(tmp_path / "a.onnx", model)
    nodes = model.graph.node
    for block in (1, 4):
        nodes[5 * block + 2].op_type = "Elu"
    nodes.insert(1, node("LeakyRelu", nodes[0].output, "leaked", "leak", alpha=0.3))
    nodes[2].input[0] = "leaked"
    weight = next(t for t in model.graph.initializer if t.name == "b3")
    values = numpy_helper.to_array(weight).copy()
    values[5] += 0.5
    weight.CopyFrom(numpy_helper.from_array(values, "b3"))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 8
    b = save(tmp_path / "b.onnx", model)

    with show("diff", a, b, status=1) as page:
        assert page.text_content("h1") == "different"
        added = page.locator(".group:has-text('LeakyRelu added')")
        assert texts(added, "figure:last-child .node.added text")[1:] == ["leak", "alpha = 0.3"]
        assert "MatMul" in texts(added, "figure:nth-child(2) .op")
        assert texts(page, ".port.changed text") == ["x", "x"]

        swapped = page.locator(".group:has-text('Tanh became Elu')")
        for block in (1, 4, 1):
            assert texts(swapped, ".node.changed .op") == ["Tanh", "Elu"]
            assert swapped.locator(".change code").first.text_content() == nodes[5 * block + 3].name
            swapped.locator("button:text('Next')").click()

        page.click("#changes td:text-is('initializer')")
        assert "1 of 16 values differ, by up to 0.5" in page.text_content("#changes .inspector")
        assert texts(page, "#changes .node.changed .op") == ["Add", "Add"]

    with show("diff", a, a, "--ignore-weights") as page:
        assert page.text_content("h1") == "same"
        assert "values were not compared" in page.text_content(".words")


def test_a_diff_finds_its_place_when_no_name_is_shared(show, tmp_path):
    a = parse_model("""g (float[4] x) => (float[4] y) {
        [one] k = Constant<value_float = 2.0>()  [two] t = Mul(x, k)  [three] y = Tanh(t) }""")
    b = parse_model("""g (float[4] x) => (float[4] y) {
        [p] c = Constant<value_float = 3.0>()  [q] u = Mul(x, c)  [r] v = Abs(u)
        [s] y = Tanh(v) }""")
    with show("diff", save(tmp_path / "a.onnx", a), save(tmp_path / "b.onnx", b), status=1) as page:
        added = page.locator(".group:has-text('Abs added') figure")
        assert [sorted(texts(side, ".op")) for side in added.all()] == [
            ["Mul", "Tanh"],
            ["Abs", "Mul", "Tanh"],
        ]
        assert texts(page, ".group .node.changed text:last-of-type")[:2] == ["B = 2", "B = 3"]
        assert "Constant" not in texts(page, ".op")


def test_names_stay_text_in_a_diff(show, tmp_path):
    nodes = [node("Relu", "x", "y")]
    plain = save(tmp_path / "plain.onnx", make_model(nodes, {"x": [4]}, {"y": [4]}))
    with show("diff", plain, write_hostile(tmp_path / "b.onnx"), status=1) as page:
        assert_only_text(page)


SHOWN = [name.decode() for name in HOSTILE if name.isascii() and name.decode().isprintable()]
SHOWN += [r"\x1b[2Jclear\x07", r"nul\x00after", r"not\xff\xc3utf8", "層😀"]


def assert_only_text(page):
    assert page.locator("main :is(script, img, a, iframe)").count() == 0
    assert page.locator("script").count() == 3
    text = page.text_content("main")
    assert [name for name in SHOWN if name not in text] == []
    assert not set(text) & set("\x1b\x07\r\x9b\u202e")


@pytest.mark.parametrize("command", ["check", "trace"])
def test_names_stay_text(show, tmp_path, command):
    arguments = [command, write_hostile(tmp_path / "<img src=x>.onnx"), "--engine", "sim"]
    if command == "check":
        arguments += ["--against", write_hostile(tmp_path / "other.onnx", changed=True)]
    with show(*arguments, status=int(command == "check")) as page:
        assert page.title().startswith("<img src=x>.onnx")
        page.press("[role=slider]", "Home")
        for _ in HOSTILE:
            page.keyboard.press("ArrowRight")
        page.hover("[role=slider]")
        assert_only_text(page)


def test_in_a_notebook(chromium, tmp_path):
    model, other = write_hostile(tmp_path / "a.onnx"), write_hostile(tmp_path / "b.onnx", True)
    report = onnxprobe.check(model, other, engine="sim", pictures=True)
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f'<meta charset="utf-8">{report._repr_html_()}<p>next cell</p>')
    with browser.visit(chromium, notebook) as page:
        assert page.eval_on_selector_all("body > *", "all => all.map(e => e.tagName)") == [
            "IFRAME",
            "P",
        ]
        frame = page.frame_locator("iframe")
        frame.locator(".culprit").nth(1).click()
        frame.locator(".culprit").nth(0).click()
        assert frame.locator("#inspector .title").text_content() == HOSTILE[1].decode()
    report.save_html(tmp_path / "saved.html")
    with browser.visit(chromium, tmp_path / "saved.html") as page:
        assert_only_text(page)
    assert onnxprobe.inspect(model)._repr_html_() is None


def test_the_page_of_a_fix_draws_its_changes_and_its_curves(chromium, tmp_path):
    weights = {"w": random_array(16, 16) * np.float32([300] + [1] * 15), "v": random_array(16, 4)}
    weights["v"][0] = 0
    right, data = graph("a = MatMul x w; y = MatMul a v", weights, ("N", 16)), random_array(400, 16)
    low = save(tmp_path / "low.onnx", quantised(right, {"x": data}, tmp_path, "QDQ"))
    flags = ["--data", save(tmp_path / "x.npy", data), "--task", "classes", "--max-drop", "8%"]
    flags += ["--against", tmp_path / "float.onnx", "--html", tmp_path / "fix.html"]
    report = cli_json("fix", low, "-o", tmp_path / "out.onnx", *flags)
    with browser.visit(chromium, tmp_path / "fix.html") as page:
        assert page.locator("svg.chart path.diamonds").count() == 2
        assert report["applied"][0]["detail"] in page.inner_text("main")


def test_the_page_of_conform_is_one_table(chromium, tmp_path):
    cli("conform", "--op", "Relu,Add", "--html", tmp_path / "conform.html")
    with browser.visit(chromium, tmp_path / "conform.html") as page:
        assert page.locator("tbody tr").count() == 2


def test_the_page_of_decode(show, tmp_path):
    wrong, right = (
        save(tmp_path / name, small_decoders.decoder(fault))
        for name, fault in (("wrong.onnx", "positions ignore the past"), ("right.onnx", None))
    )
    with show("decode", wrong, "--against", right, "--steps", 5, status=1) as page:
        assert page.text_content("h1") == "mismatch"
        assert column(page, "properties", 2)[0] == "broken"
        assert "positions" in texts(page, ".culprit .title code")
        assert len(column(page, "steps", 1)) == 6


def test_the_page_shows_where_two_language_models_part(show, tmp_path):
    models = [save(tmp_path / f"{seed}.onnx", small_decoders.decoder(seed=seed)) for seed in (0, 1)]
    small_decoders.write_tokenizer(tmp_path)
    (tmp_path / "text.txt").write_text(" ".join(f"w{n}" for n in range(1, 60)))
    with show(
        "eval", models[0], "--against", models[1], "--data", tmp_path / "text.txt", status=1
    ) as page:
        place, before = (column(page, "partings", n)[0] for n in (2, 3))
        assert before.endswith(f"w{place}")
        assert page.locator("#along .line").count() == 1
