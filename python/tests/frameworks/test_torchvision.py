"""Image functions against torchvision's values."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import ops, tv_tensors
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F  # noqa: N812

import tfpipe

BILINEAR = InterpolationMode.BILINEAR


def picture(height, width):
    coarse = np.random.default_rng(0).integers(20, 230, (height // 4 + 1, width // 4 + 1, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height)))


def planes(image):
    return torch.from_numpy(image).permute(2, 0, 1)


def run(code, x):
    return tfpipe.eval(f"param x\n{code}", x=x)


def differences(own, theirs):
    return np.abs(own.astype(float) - theirs.permute(1, 2, 0).numpy())


@pytest.mark.parametrize("is_float", [False, True])
@pytest.mark.parametrize(
    ("code", "peer"),
    [
        ("adjust_sharpness(x, 1.7)", lambda x: F.adjust_sharpness(x, 1.7)),
        ("posterize(x, 3)", lambda x: F.posterize(x, 3)),
        ("solarize(x, 0.5)", lambda x: F.solarize(x, 0.5 if x.is_floating_point() else 127.5)),
        ("autocontrast(x)", F.autocontrast),
        ("equalize(x)", F.equalize),
        ("color_jitter(x, brightness=[1.4, 1.4])", lambda x: F.adjust_brightness(x, 1.4)),
        ("color_jitter(x, contrast=[0.6, 0.6])", lambda x: F.adjust_contrast(x, 0.6)),
        ("color_jitter(x, saturation=[1.83, 1.83])", lambda x: F.adjust_saturation(x, 1.83)),
        ("color_jitter(x, hue=[-0.2, -0.2])", lambda x: F.adjust_hue(x, -0.2)),
        ("gaussian_blur(x, 5, 1.3)", lambda x: F.gaussian_blur(x, [5, 5], [1.3])),
        ("center_crop(x, 30)", lambda x: F.center_crop(x, [30])),
        ("center_crop(x, 60)", lambda x: F.center_crop(x, [60])),
        ("rotate(x, 33)", lambda x: F.rotate(x, 33)),
        ('rotate(x, -70, "bilinear")', lambda x: F.rotate(x, -70, BILINEAR)),
        ('affine(x, 12, [3, -5], 1.2, [9, 4], "bilinear")', lambda x: F.affine(x, 12, [3, -5], 1.2, [9, 4], BILINEAR)),
    ],
)
def test_values(code, peer, is_float):
    x = picture(41, 55) / np.float32(255) if is_float else picture(41, 55)
    gaps = differences(run(f"image.{code}", x), peer(planes(x)))
    assert gaps.max() <= (1e-4 if is_float else 1)
    assert gaps.mean() < 0.02


@pytest.mark.parametrize("size", [(375, 500), (500, 333), (256, 256), (31, 47), (257, 1203), (2001, 1500), (224, 225)])
def test_the_evaluation_recipe(size):
    x = picture(*size)
    own = run("x |> image.resize_shorter_side(256) |> image.center_crop(224)", x)
    peer = v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.ToImage()])
    assert differences(own, peer(planes(x).float())).max() < 0.05
    assert differences(own.round(), peer(Image.fromarray(x))).max() <= 1


def test_a_random_crop_antialiases():
    x = picture(300, 300)
    own = run("image.random_resized_crop(x, [64, 64], scale=[1, 1], ratio=[1, 1])", x)
    assert differences(own, F.resize(planes(x).float(), [64, 64])).max() < 0.01


@pytest.mark.parametrize(
    ("code", "peer"),
    [
        ("rand_augment(x, num_ops=1)", v2.RandAugment(1)),
        ("trivial_augment(x, 3)", v2.TrivialAugmentWide(3)),
    ],
)
def test_a_policy_has_the_same_outcomes(code, peer):
    torch.manual_seed(0)
    x = picture(37, 45)
    own = np.unique(
        np.stack(list(run(f"from_tensors(x) |> repeat(900) |> map(x => image.{code})", x).iter(seed=0))), axis=0
    )
    theirs = np.unique(np.stack([peer(planes(x)).permute(1, 2, 0) for _ in range(900)]), axis=0)
    # Where a pixel's centre falls just between two, rounding decides.
    unlike = np.array([(np.abs(theirs.astype(int) - image) > 1).mean((1, 2, 3)) for image in own])
    assert max(unlike.min(0).max(), unlike.min(1).max()) < 0.03


def test_boxes_and_masks():
    x, mask = picture(41, 55), picture(41, 55)[..., 0] // 40
    boxes = np.array([[3, 4, 20, 30], [30, 10, 54, 40]], np.float32)
    code = 'image.affine({image: x.0, mask: x.1, boxes: x.2, box_format: "xyxy"}, 12, [3, -5], 1.2, [9, 4])'
    own = run(code, (x, mask, boxes))
    theirs = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(41, 55)), tv_tensors.Mask(mask)
    moved_boxes, moved_mask = (F.affine(each, 12, [3, -5], 1.2, [9, 4]) for each in theirs)
    np.testing.assert_allclose(own["boxes"], moved_boxes, atol=1e-3)
    np.testing.assert_array_equal(own["mask"], moved_mask)
    overlaps = run('image.box_iou(x.0, x.1, "xyxy")', (boxes, own["boxes"]))
    np.testing.assert_allclose(overlaps, ops.box_iou(torch.tensor(boxes), moved_boxes), atol=1e-5)
