"""Images as Pillow writes them, and as it reads them back."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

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
        *(("TIFF", mode, {}) for mode in ["RGB", "L", "RGBA", "CMYK", "1"]),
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


@pytest.mark.parametrize("kind", ["PNG", "BMP"])
def test_a_mask_gives_its_class_ids(tfp, kind):
    mask = Image.frombytes("P", (3, 1), bytes([0, 1, 2]))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    assert decoded(tfp, saved(mask, kind), 'palette="indices"').tolist() == [[[0], [1], [2]]]
    assert "palette=" in tfp.error('io.decode_image(io.read_file("image"), channels=1)')


def test_an_animation_is_its_first_frame_only_on_request(tfp):
    frames = [Image.new("RGB", (2, 1), color) for color in ["red", "blue"]]
    content = saved(frames[0], "GIF", save_all=True, append_images=frames[1:])
    assert decoded(tfp, content, "expand_animations=false").tolist() == [[[255, 0, 0]] * 2]
    assert "animation" in tfp.error('io.decode_image(io.read_file("image"))')
