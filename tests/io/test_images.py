"""Images as inputs, held against Pillow and OpenCV."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import onnxprobe
from support.helpers import cli, cli_error, make_model, node, save

FILTERS = {
    name: Image.Resampling[name.upper()]
    for name in ["bilinear", "bicubic", "lanczos", "box", "nearest"]
}
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def noise(height, width, channels=3, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)
    return Image.fromarray(pixels[..., 0] if channels == 1 else pixels)


def saved(path, image, **options):
    image.save(path, **options)
    return path


def pixels(path, channels=3, size=(-1, -1), **options):
    """As Pillow lays them out."""
    dims = ["n", *(f"s{i}" if side < 0 else side for i, side in enumerate(size)), channels]
    model = identity(np.uint8, dims)
    [image] = onnxprobe.load_image(path, model, layout="nhwc", **options)
    return image[..., 0] if channels == 1 else image


def identity(dtype, shape):
    return make_model([node("Identity", "x", "y")], {"x": (dtype, shape)}, {"y": (dtype, shape)})


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_resize_is_pillows(tmp_path, name, channels):
    rng = np.random.default_rng(channels)
    sizes = [(375, 500, 224, 224), (1, 1, 5, 7), (40, 30, 40, 10), (9, 300, 1, 1)]
    for height, width, *size in sizes + rng.integers(1, 90, (12, 4)).tolist():
        image = noise(height, width, channels)
        ours = pixels(saved(tmp_path / "a.png", image), channels, size, interpolation=name)
        np.testing.assert_array_equal(ours, image.resize(size[::-1], FILTERS[name]))


@pytest.mark.parametrize("name", ["linear", "area"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_resize_is_opencvs(tmp_path, name, channels):
    rng, flag = np.random.default_rng(channels), getattr(cv2, f"INTER_{name.upper()}")
    sizes = [(375, 500, 224, 224), (1, 1, 5, 7), (64, 48, 32, 24), (90, 60, 30, 15), (9, 300, 1, 1)]
    for height, width, *size in sizes + rng.integers(1, 90, (30, 4)).tolist():
        image = noise(height, width, channels)
        ours = pixels(
            saved(tmp_path / "a.png", image), channels, size, interpolation=f"opencv-{name}"
        )
        np.testing.assert_array_equal(
            ours, cv2.resize(np.asarray(image), size[::-1], interpolation=flag)
        )


def test_netpbm_in_text_and_with_another_white(tmp_path):
    (path := tmp_path / "a.pgm").write_bytes(
        b"P2\r\n# by hand\r\n3 1 # wide\r\n15\r\n0 5\r\n15\r\n"
    )
    assert pixels(path, 1).tolist() == [[0, 85, 255]]
    path.write_bytes(b"P5 2 1 1023\n\x01\x55\x03\xff")
    np.testing.assert_allclose(onnxprobe.load_image(path)[0, 0], [[341 / 1023, 1]], atol=1e-5)


@pytest.mark.parametrize("ending", ["tif", "webp"])
@pytest.mark.parametrize("orientation", [3, 6, 7])
def test_other_formats_are_turned_upright(tmp_path, ending, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    for image in (noise(5, 9), noise(5, 9).convert("P")):
        path = saved(tmp_path / f"a.{ending}", image, exif=exif, lossless=True)
        turn = {3: Image.ROTATE_180, 6: Image.ROTATE_270, 7: Image.TRANSVERSE}[orientation]
        np.testing.assert_array_equal(pixels(path), image.transpose(turn).convert("RGB"))


FORMS = {
    "grey.png": ("L", {}),
    "bits.png": ("1", {}),
    "grey_alpha.png": ("LA", {}),
    "palette.png": ("P", {}),
    "small_palette.png": ("P", {"bits": 4}),
    "clear_palette.png": ("P", {"transparency": 3}),
    "alpha.PNG": ("RGBA", {}),
    "grey.jpg": ("L", {}),
    "plain.JPEG": ("RGB", {}),
    "full.jpg": ("RGB", {"subsampling": 0, "quality": 95}),
    "progressive.jpg": ("RGB", {"progressive": True}),
    "inks.jpg": ("CMYK", {}),
    "plain.bmp": ("RGB", {}),
    "palette.bmp": ("P", {}),
    "bits.bmp": ("1", {}),
    "grey.BMP": ("L", {}),
    "lossy.webp": ("RGB", {}),
    "alpha.webp": ("RGBA", {"lossless": True}),
    "plain.tif": ("RGB", {}),
    "alpha.tiff": ("RGBA", {"compression": "tiff_lzw"}),
    "grey.tif": ("L", {"compression": "tiff_adobe_deflate"}),
    "palette.tif": ("P", {}),
    "fax.tif": ("1", {"compression": "group4"}),
    "plain.ppm": ("RGB", {}),
    "grey.pgm": ("L", {}),
    "bits.pbm": ("1", {}),
    "jpeg_inside.png": ("RGB", {"format": "JPEG"}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_decodes_as_in_pillow(tmp_path, name):
    mode, options = FORMS[name]
    image = noise(37, 53, 4)
    if mode == "CMYK":
        image = Image.frombytes(mode, image.size, image.tobytes())
    elif mode == "P":
        image = image.convert("RGB").quantize(16)
    path = saved(tmp_path / name, image.convert(mode), **options)
    for channels, target in [(1, "L"), (3, "RGB"), (4, "RGBA")]:
        expected = np.asarray(Image.open(path).convert("RGBA").convert(target))
        np.testing.assert_array_equal(pixels(path, channels), expected)


def png_of(width, height, depth, colour, rows, interlaced=False):
    def chunk(kind, body):
        checksum = struct.pack(">I", zlib.crc32(kind + body))
        return struct.pack(">I", len(body)) + kind + body + checksum

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


def test_interlaced_png(tmp_path):
    image = np.asarray(noise(19, 21))
    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = [row for y, x, down, across in passes for row in image[y::down, x::across]]
    (tmp_path / "a.png").write_bytes(png_of(21, 19, 8, 2, rows, interlaced=True))
    np.testing.assert_array_equal(Image.open(tmp_path / "a.png"), image)
    np.testing.assert_array_equal(pixels(tmp_path / "a.png"), image)


def test_sixteen_bits_are_kept(tmp_path):
    deep = np.random.default_rng(0).integers(0, 65536, (20, 30, 3), np.uint16)
    (tmp_path / "rgb.png").write_bytes(png_of(30, 20, 16, 2, deep.astype(">u2")))
    [ours] = onnxprobe.load_image(tmp_path / "rgb.png", layout="nhwc")
    np.testing.assert_allclose(ours, deep / 65535, atol=1e-7)
    grey = Image.fromarray(deep[..., 0].copy())
    model = identity(np.uint16, [9, 11])
    ours = onnxprobe.load_image(saved(tmp_path / "grey.png", grey), model)
    np.testing.assert_allclose(
        ours.astype(int), np.asarray(grey.resize((11, 9), FILTERS["bilinear"])), atol=1
    )


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("order", ["<", ">"])
def test_exif_orientation(tmp_path, name, order):
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = order
        exif[0x112] = orientation
        path = saved(tmp_path / name, noise(12, 20), exif=exif)
        np.testing.assert_array_equal(pixels(path), ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.parametrize("size", [(375, 500), (500, 333), (224, 224), (101, 640), (256, 259)])
def test_imagenet_preset(tmp_path, size):
    path = saved(tmp_path / "a.jpg", noise(*size))
    height, width = (int(256 * side / min(size)) for side in size)
    top, left = round((height - 224) / 2), round((width - 224) / 2)
    image = np.asarray(Image.open(path).resize((width, height), FILTERS["bilinear"]))
    expected = ((image[top : top + 224, left : left + 224] / 255 - MEAN) / STD).transpose(2, 0, 1)
    for options in [
        {"preset": "imagenet"},
        {"resize": 256, "crop": 224, "mean": MEAN, "std": list(STD)},
    ]:
        ours = onnxprobe.load_image(path, **options)
        assert ours.dtype == np.float32
        np.testing.assert_allclose(ours, [expected], atol=1e-6)
    ours = onnxprobe.load_image(path, preset="imagenet", bgr=True)
    np.testing.assert_allclose(ours, [expected[::-1]], atol=1e-6)


def test_letterbox_and_crop(tmp_path):
    image = noise(30, 60)
    path = saved(tmp_path / "a.png", image)
    expected = np.full((33, 32, 3), 114, np.uint8)
    expected[8:24] = image.resize((32, 16), FILTERS["bilinear"])
    np.testing.assert_array_equal(pixels(path, size=(33, 32), letterbox=True), expected)
    np.testing.assert_array_equal(pixels(path, resize=(33, 32), letterbox=True), expected)
    assert not pixels(path, size=(33, 32), letterbox_grey=0)[:8].any()
    covered = np.asarray(image.resize((20, 10), FILTERS["bilinear"]))
    np.testing.assert_array_equal(pixels(path, crop=10), covered[:, 5:15])
    np.testing.assert_array_equal(pixels(path, size=(10, -1)), covered)
    np.testing.assert_array_equal(
        pixels(path, resize="none", crop="10x20"), image.crop((20, 10, 40, 20))
    )


@pytest.mark.parametrize(
    ("declared", "shape"),
    [
        (["n", 3, 8, 6], (1, 3, 8, 6)),
        ([1, 8, 6, 3], (1, 8, 6, 3)),
        ([2, 1, 8, 6], (2, 1, 8, 6)),
        (["n", "c", "h", "w"], (1, 3, 8, 6)),
        (["n", "h", "w", 1], (1, 8, 6, 1)),
        ([3, "h", "w"], (3, 8, 6)),
        ([8, 6, 3], (8, 6, 3)),
        (["n", 8, 6], (1, 8, 6)),
        (None, (1, 3, 8, 6)),
    ],
)
def test_layout_comes_from_the_model(tmp_path, declared, shape):
    image = noise(8, 6)
    ours = onnxprobe.load_image(saved(tmp_path / "a.png", image), identity(np.float16, declared))
    expected = np.asarray(image) if 3 in shape else np.asarray(image.convert("L"))[..., None]
    expected = expected if shape[-1] <= 3 else expected.transpose(2, 0, 1)
    assert (ours.shape, ours.dtype) == (shape, np.float16)
    np.testing.assert_array_equal(ours, np.broadcast_to((expected / 255).astype("f2"), shape))


def test_ranges(tmp_path):
    image = noise(4, 4, 1)
    path, values = saved(tmp_path / "a.png", image), np.asarray(image).reshape(1, 16).astype(int)
    np.testing.assert_array_equal(
        onnxprobe.load_image(path, identity(np.int8, [1, 16])), values - 128
    )
    ours = onnxprobe.load_image(path, shape=(1, 16), pixel_range=(-1, 1))
    np.testing.assert_allclose(ours, values / 127.5 - 1, atol=1e-7)
    with pytest.warns(onnxprobe.ProbeWarning, match="--pixel-range 0:255"):
        onnxprobe.load_image(path, mean=127.5)


def test_commands_take_images_and_say_how(tmp_path):
    inputs = {"scale": [1], "x": ["n", 3, "h", "w"]}
    model = save(
        tmp_path / "m.onnx", make_model([node("Mul", "x scale", "y")], inputs, {"y": None})
    )
    path = saved(tmp_path / "猫=1.dat", noise(40, 50), format="PNG")
    one = save(tmp_path / "one.npy", np.ones(1, np.float32))
    flags = [
        "-i",
        path,
        "-i",
        one,
        "--shape",
        "x=2,3,16,16",
        "--resize",
        20,
        "--mean",
        0.5,
        "--bgr",
    ]
    result = cli("run", model, *flags, "-o", tmp_path / "y.npy")
    assert (
        "BGR, shorter side resized to 20 (bilinear), centre cropped to 16x16, values 0 to 1, "
        "minus 0.5, as float32 NCHW, 2 times over"
    ) in result.stderr
    resized = np.asarray(noise(40, 50).resize((25, 20), FILTERS["bilinear"]))
    expected = (resized[2:18, 4:20, ::-1] / 255 - 0.5).transpose(2, 0, 1)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), [expected] * 2, atol=1e-7)
    cli("trace", model, *flags)


def encoded(form):
    file = io.BytesIO()
    noise(32, 32).save(file, form)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (encoded("PNG")[:-200], [], "PNG image is cut short"),
        (encoded("JPEG")[:-200], [], "JPEG image is cut short"),
        (encoded("PNG").replace(b"IDATx", b"IDATy"), [], "PNG image is damaged"),
        (encoded("BMP")[:-200], [], "BMP image is cut short"),
        (encoded("WEBP")[:-200], [], "WebP image is cut short"),
        (encoded("TIFF")[:-200], [], "TIFF image cannot be decoded"),
        (encoded("PPM")[:-1], [], "PPM image is cut short"),
        (encoded("GIF"), [], "convert it to PNG"),
        (b"", [], "empty"),
        (b"<html>Not found</html>", [], "HTML page"),
        (png_of(900000, 900000, 8, 2, []), [], "limit of"),
        (encoded("PNG"), ["--crop", 9], "they must be 8"),
        (encoded("PNG"), ["--resize", 4], "smaller than the 8x8"),
        (encoded("PNG"), ["--resize", "big"], "--resize takes"),
        (encoded("PNG"), ["--std", "0"], "positive"),
        (encoded("PNG"), ["--mean", "1,2"], "3 channels"),
        (encoded("PNG"), ["--layout", "nhwc"], "an image cannot become float32[1,3,8,8]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(tmp_path, content, flags, cause):
    model = save(tmp_path / "m.onnx", identity(np.float32, [1, 3, 8, 8]))
    (tmp_path / "a.png").write_bytes(content)
    assert cause in cli_error("run", model, "-i", tmp_path / "a.png", "--engine", "sim", *flags)


def test_image_flags_are_not_ignored(tmp_path):
    model = save(tmp_path / "m.onnx", identity(np.float32, [1, 3, 8, 8]))
    assert "no input is an image" in cli_error("run", model, "--preset", "imagenet")
