"""Images as Pillow writes them, and as it reads them back."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

PHOTO = Image.fromarray(np.uint8(np.indices((20, 30)).sum(0)[..., None] * [2, 3, 1] + [0, 40, 90]))


def saved(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def decoded(tfp, content, arguments="channels=3"):
    tfp.put("image", content)
    return np.array(tfp.values(f'io.decode_image(io.read_file("image"), {arguments})')[0])


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *(("BMP", mode, {}) for mode in ["RGB", "L", "P", "1"]),
        *(("GIF", mode, {}) for mode in ["P", "L"]),
        ("WEBP", "RGB", {"lossless": True}),
        ("WEBP", "RGB", {"quality": 90}),
        *(("TIFF", mode, {}) for mode in ["RGB", "L", "LA", "RGBA", "CMYK", "P", "1"]),
        ("TIFF", "RGB", {"big_tiff": True}),
        *(("TIFF", "1", {"compression": name}) for name in ["group3", "group4"]),
        *(("TIFF", mode, {"compression": "jpeg"}) for mode in ["RGB", "YCbCr", "L", "CMYK"]),
        *(("JPEG", "RGB", {"subsampling": ratio, "progressive": flag}) for ratio in range(3) for flag in [False, True]),
        *(("TIFF", "RGB", {"compression": name}) for name in ["tiff_lzw", "tiff_adobe_deflate", "packbits"]),
        *(("JPEG", "CMYK", {"subsampling": ratio, "quality": 95}) for ratio in range(3)),
    ],
)
def test_pixels_are_pillows(tfp, kind, mode, options):
    content = saved(PHOTO.convert(mode), kind, **options)
    expected = np.array(Image.open(io.BytesIO(content)).convert("RGB"))
    assert np.abs(decoded(tfp, content) - expected).max() <= (4 if "quality" in options else 0)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied_on_request(tfp, kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = saved(PHOTO, kind, exif=exif, quality=98) if kind in ("JPEG", "WEBP") else saved(PHOTO, kind, exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    assert decoded(tfp, content).shape == (20, 30, 3)
    assert np.abs(decoded(tfp, content, "apply_exif_orientation=true") - upright).max() <= 4


@pytest.mark.parametrize("kind", ["PNG", "BMP", "GIF", "TIFF"])
def test_a_mask_gives_its_class_ids(tfp, kind):
    mask = Image.frombytes("P", (3, 1), bytes([0, 1, 2]))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    assert decoded(tfp, saved(mask, kind), 'palette="indices"').tolist() == [[[0], [1], [2]]]
    assert "palette=" in tfp.error('io.decode_image(io.read_file("image"), channels=1)')


@pytest.mark.parametrize("kind", ["GIF", "PNG", "TIFF"])
def test_an_animation_is_its_first_frame_only_on_request(tfp, kind):
    frames = [Image.new("RGB", (2, 1), color) for color in ["red", "blue"]]
    content = saved(frames[0], kind, save_all=True, append_images=frames[1:])
    assert decoded(tfp, content, "expand_animations=false").tolist() == [[[255, 0, 0]] * 2]
    for function in ["decode_image", "decode_png", "decode_jpeg"]:
        assert "expand_animations" in tfp.error(f'io.{function}(io.read_file("image"))')


def test_tensorflows_jpeg_is_darker_and_on_request(tfp):
    exact = decoded(tfp, saved(PHOTO, "JPEG", quality=98))
    fast = np.array(tfp.values('io.decode_jpeg(io.read_file("image"), dct_method="INTEGER_FAST")')[0])
    assert fast.mean() < exact.mean()


def test_orientation_in_notes(tfp):
    exif = Image.Exif()
    exif[0x0112] = 6
    xmp = '<rdf:Description tiff:Orientation="6"/>'
    contents = [saved(PHOTO, kind, xmp=xmp.encode()) for kind in ["JPEG", "WEBP"]]
    for keyword, text in [
        ("XML:com.adobe.xmp", xmp),
        ("Raw profile type exif", f"\nexif\n 32\n{exif.tobytes().hex()}\n"),
    ]:
        notes = PngImagePlugin.PngInfo()
        notes.add_text(keyword, text, zip=True)
        contents.append(saved(PHOTO, "PNG", pnginfo=notes))
    # The chunk may come after the pixels.
    png = saved(PHOTO, "PNG", exif=exif)
    start, end = png.index(b"eXIf") - 4, png.index(b"IDAT") - 4
    contents.append(png[:start] + png[end:-12] + png[start:end] + png[-12:])
    for content in contents:
        assert decoded(tfp, content, "apply_exif_orientation=true").shape == (30, 20, 3)


def as_tiff(array, **options):
    out = io.BytesIO()
    tifffile.imwrite(out, array, **options)
    return out.getvalue()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "uint32", "float32", "float64"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 7}, {"tile": (16, 32), "byteorder": ">", "bigtiff": True}])
@pytest.mark.parametrize("is_planar", [False, True])
def test_every_page_and_band_of_a_tiff(tfp, dtype, layout, is_planar):
    stack = np.random.default_rng(0).integers(0, 250, (2, 19, 35, 5)).astype(dtype)
    options = {
        "compression": "zlib",
        "predictor": "int" in dtype,
        "photometric": "rgb",
        "extrasamples": [0, 0],
        **layout,
    }
    stored = stack.transpose(0, 3, 1, 2) if is_planar else stack
    tfp.put("a.tif", as_tiff(stored, planarconfig="separate" if is_planar else "contig", **options))
    assert tfp.values(f'io.decode_pages(io.read_file("a.tif"), dtype={dtype})') == [stack.tolist()]


def test_bands_are_dropped_only_for_rgb(tfp):
    pixels = np.arange(5, dtype="uint8").reshape(1, 1, 5)
    assert decoded(tfp, as_tiff(pixels, photometric="rgb", planarconfig="contig")).tolist() == [[[0, 1, 2]]]
    tfp.put("bands", as_tiff(pixels, photometric="minisblack", planarconfig="contig"))
    assert "5 bands" in tfp.error('io.decode_image(io.read_file("bands"), channels=3)')


def test_overviews_are_no_pages_and_imagej_counts_its_own(tfp):
    out = io.BytesIO()
    with tifffile.TiffWriter(out) as writer:
        writer.write(np.ones((4, 4), "uint8"))
        writer.write(np.ones((2, 2), "uint8"), subfiletype=1)
    assert decoded(tfp, out.getvalue()).shape == (4, 4, 3)
    stack = np.arange(30, dtype="uint8").reshape(5, 3, 2)
    tfp.put("a.tif", as_tiff(stack, imagej=True, truncate=True))
    assert tfp.values('io.decode_pages(io.read_file("a.tif"))[..., 0]') == [stack.tolist()]


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("ids", [[0, 1, 30], [0, 300, 847], [7, 26001, 26002], [5, 5, 65535]])
def test_ids_of_16_bits_are_never_run_together(tfp, kind, ids):
    content = saved(Image.fromarray(np.array([ids], "uint16")), kind)
    assert decoded(tfp, content, "dtype=int32").ravel().tolist() == ids
    assert "16 bits" in tfp.error('io.decode_image(io.read_file("image"))')


def test_shades_of_16_bits_are_narrowed_on_request(tfp):
    content = saved(Image.fromarray(np.array([[0, 30000, 30001]], "uint16")), "PNG")
    assert decoded(tfp, content, "dtype=uint8").ravel().tolist() == [0, 117, 117]


def test_floats_are_never_rounded(tfp):
    assert decoded(tfp, as_tiff(np.float32([[-1.5, 800]])), "dtype=float32").ravel().tolist() == [-1.5, 800]
    assert "dtype=float32" in tfp.error('io.decode_image(io.read_file("image"))')


def test_an_integer_dtype_gives_the_stored_numbers(tfp):
    ids = np.arange(16, dtype="uint8").reshape(4, 4) % 4
    mask = ids > 1
    files = [
        (saved(Image.fromarray(mask), "PNG"), mask),
        (saved(Image.fromarray(mask), "TIFF"), mask),
        (as_tiff(mask), mask),
        (as_tiff(ids, photometric="miniswhite"), ids),
    ]
    for content, numbers in files:
        assert (decoded(tfp, content, "dtype=int32")[..., 0] == numbers).all()
        assert (decoded(tfp, content, "dtype=uint8")[..., 0] == Image.open(io.BytesIO(content)).convert("L")).all()
