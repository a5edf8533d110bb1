"""COCO's and YOLO's files as tools write them, and annotations that stay with their image."""

import io
import json

import pytest
from PIL import Image

DECODED = "map(r => {..r, image: io.decode_image(io.read_file(r.path), channels=3)})"
COCO = 'read_coco("a.json", "images")'


def photo(orientation=1):
    """Stored 40 wide and 20 high."""
    exif, out = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.new("RGB", (40, 20)).save(out, "JPEG", exif=exif)
    return out.getvalue()


def put_coco(tfp, image=(), annotations=({},), categories=({"id": 3},), orientation=1):
    image = {"id": 1, "file_name": "a.jpg", **dict(image)}
    contents = {"images": [image], "categories": list(categories)}
    if annotations is not None:
        usual = {"image_id": image["id"], "category_id": 3, "bbox": [2, 3, 4, 5]}
        contents["annotations"] = [usual | annotation for annotation in annotations]
    tfp.put("a.json", json.dumps(contents))
    tfp.put("images/a.jpg", photo(orientation))


@pytest.mark.parametrize(
    ("stated", "sides"),
    [({}, [40, 20]), ({"height": 40, "width": 20}, [40, 20]), ({"height": 20, "width": 40}, [20, 40])],
)
def test_a_photograph_is_turned_as_its_boxes_need(tfp, stated, sides):
    put_coco(tfp, stated, orientation=6)
    assert tfp.values(f"{COCO} |> {DECODED} |> map(r => shape(r.image)[:2])") == [sides]
    assert tfp.values(f"shape(io.decode_image(io.read_file(first({COCO}).path)))[:2]") == [sides]


def test_a_turn_that_cannot_be_known_or_is_wrong_is_refused(tfp):
    put_coco(tfp, {"height": 40, "width": 20}, orientation=6)
    assert "which way up" in tfp.error(f"{COCO} |> map(r => io.read_file(r.path)) |> map(b => io.decode_image(b))")
    assert "on its side" in tfp.error(
        f"{COCO} |> map(r => io.decode_image(io.read_file(r.path), apply_exif_orientation=false))"
    )


def test_a_turn_is_not_lost_with_the_path(tfp):
    put_coco(tfp, {"height": 40, "width": 20}, orientation=6)
    sides = "map(r => shape(io.decode_image(io.read_file({})))[:2])"
    assert tfp.values(f"{COCO} |> " + sides.format('"./" + r.path')) == [[40, 20]]
    assert "which way up" in tfp.error(f"{COCO} |> " + sides.format('"images/../" + r.path'))
    tfp.values(f'{COCO} |> map(r => {{..r, bytes: io.read_file(r.path)}}) |> write("m.parquet")')
    stored = 'read_parquet("m.parquet")'
    assert "which way up" in tfp.error(f"{stored} |> " + sides.format("r.path"))
    assert "which way up" in tfp.error(f"{stored} |> map(r => io.decode_image(r.bytes))")
    assert tfp.values(f"{stored} |> map(r => len(io.decode_image(r.bytes, apply_exif_orientation=true)))") == [40]
    sample = '{image: io.decode_image(io.read_file(path)), boxes: [[1, 1, 2, 2]], box_format: "xyxy"}'
    assert "which way up" in tfp.error(f'let path = "images/a.jpg"; {sample} |> image.flip_left_right')
    assert "which way up" in tfp.error(f'list_files("images/*") |> map(path => {sample}) |> map(image.flip_left_right)')
    assert tfp.values('list_files("images/*") |> map(path => len(io.decode_image(io.read_file(path))))') == [20]


def test_an_image_of_another_size(tfp):
    put_coco(tfp, {"height": 40, "width": 80}, [{"bbox": [50, 2, 9, 9]}])
    assert "[40, 80]" in tfp.error(f"{COCO} |> {DECODED}")
    unchecked = f'read_coco("a.json", "images", check_sizes=false) |> {DECODED}'
    assert tfp.values(f"{unchecked} |> map(r => shape(r.image))") == [[20, 40, 3]]
    assert "outside its image" in tfp.error(f"{unchecked} |> map(image.flip_left_right)")


@pytest.mark.parametrize(
    ("written", "boxes", "labels"),
    [
        ({"annotations": None}, [], []),
        ({"annotations": [{"bbox": []}, {"bbox": None, "category_id": None, "segmentation": None}]}, [], []),
        ({"annotations": [{"bbox": [], "segmentation": [[1, 2, 5, 2, 5, 8]]}]}, [[1, 2, 4, 6]], [3]),
        ({"annotations": [{"bbox": None, "segmentation": {"size": [2, 3], "counts": [3, 1, 2]}}]}, [[1, 1, 1, 1]], [3]),
        ({"annotations": [{"image_id": "1", "category_id": 3.0, "bbox": ["2", "3.0", 4, 5]}]}, [[2, 3, 4, 5]], [3]),
        ({"image": {"id": "f3a9", "file_name": "C:\\shots\\a.jpg"}}, [[2, 3, 4, 5]], [3]),
        ({"image": {"file_name": None, "coco_url": "http://example.org/train2017/a.jpg"}}, [[2, 3, 4, 5]], [3]),
        ({"annotations": [{"category_id": "dog"}], "categories": [{"id": "cat"}, {"id": "dog"}]}, [[2, 3, 4, 5]], [1]),
    ],
)
def test_coco_as_tools_write_it(tfp, written, boxes, labels):
    put_coco(tfp, **written)
    assert tfp.values(f"{COCO} |> map(r => (r.boxes, r.labels))") == [[boxes, labels]]


@pytest.mark.parametrize(
    "names",
    [
        ["nose", "left_eye", "right_eye"],
        ["Nose", "LEye", "REye"],
        ["tip", "legL1", "legR1"],
        ["lip", "lwrist", "rwrist"],
        ["a", "left_x", "right_x", "spare"],
        ["a", "left_x", "b"],
    ],
)
def test_a_flip_swaps_the_keypoints_that_names_tell(tfp, names):
    put_coco(tfp, annotations=[{"keypoints": [1, 1, 2, 2, 2, 1, 0, 0, 0]}], categories=[{"id": 3, "keypoints": names}])
    code = f"{COCO} |> {DECODED} |> map(r => image.flip_left_right(r).keypoints[0])"
    if names[0] == "a":
        assert "keypoint_pairs" in tfp.error(code)
    else:
        assert tfp.values(code) == [[[39, 1, 2], [0, 0, 0], [38, 2, 1]]]


@pytest.mark.parametrize("flip", ["flip_left_right", "flip_up_down"])
def test_corners_keep_their_places(tfp, flip):
    names = ["top_left", "top_right", "bottom_left", "bottom_right"]
    points = [[1, 1, 2], [39, 1, 2], [1, 19, 2], [39, 19, 2]]
    annotation = {"keypoints": [number for point in points for number in point]}
    put_coco(tfp, annotations=[annotation], categories=[{"id": 3, "keypoints": names}])
    assert tfp.values(f"{COCO} |> {DECODED} |> map(r => image.{flip}(r).keypoints[0])") == [points]


def test_each_category_swaps_its_own_keypoints(tfp):
    categories = [{"id": 3, "keypoints": ["l_a", "r_a", "b"]}, {"id": 4, "keypoints": ["b", "l_a", "r_a"]}]
    points = {"keypoints": [1, 1, 2, 2, 1, 2, 3, 1, 2]}
    put_coco(tfp, annotations=[points, points | {"category_id": 4}], categories=categories)
    flipped = f"{COCO} |> {DECODED} |> map(r => image.flip_left_right(r).keypoints[..., 0])"
    assert tfp.values(flipped) == [[[38, 39, 37], [39, 37, 38]]]


@pytest.mark.parametrize(
    "outline",
    [[[3.13, 2.07, 30.31, 5.19, 22.03, 18.41, 9.29, 11.23]], {"size": [20, 40], "counts": [45, 130, 200, 7, 418]}],
)
@pytest.mark.parametrize(
    "move",
    ["flip_left_right", "rot90", "crop_to_bounding_box(2, 5, 10, 12) |> image.pad_to_bounding_box(4, 4, 20, 30)"],
)
def test_an_outline_moves_as_its_mask_does(tfp, outline, move):
    put_coco(tfp, annotations=[{"bbox": [0, 0, 40, 20], "segmentation": outline}])
    code = f"""fn masks(r) {{ image.decode_coco_masks(r.segmentation, shape(r.image)[:2]) }}
    {COCO} |> {DECODED} |> map(r => {{..r, masks: masks(r)}} |> image.{move}) |> map(r => (r.masks, masks(r)))"""
    [(moved, drawn)] = tfp.values(code)
    assert moved == drawn
    assert any(map(any, moved[0]))


@pytest.mark.parametrize(
    "fields",
    [
        "bbox: [1, 1, 2, 2]",
        "face_landmarks: [1, 1]",
        "x_min: 1",
        '"image/object/bbox/xmin": [0.1]',
        "x1: 1, y1: 1, x2: 2, y2: 2",
        "x: 1, y: 1, w: 2, h: 2",
        'boxes: [[1, 1, 2, 2]], box_format: "xyxy", obb: [[1, 1, 2, 2, 0]]',
        "objects: {bbox: [[1, 1, 2, 2]]}",
        "bounding_boxes: {boxes: [[1, 1, 2, 2]]}",
        "targets: {boxes: [[1, 1, 2, 2]]}",
        "annotation: {object: {x: 1, y: 1}}",
        "labels: {mask: zeros([4, 4])}",
        "keypoints: [[1, 1], [2, 2]], keypoint_pairs: [[0, 1]], visibility: [1, 0]",
        "keypoints: [[[1, 1], [2, 2]]], keypoint_pairs: [[0, 1]], v: [[1, 0]], "
        'boxes: [[1, 1, 2, 2]], box_format: "xyxy"',
    ],
)
def test_places_under_other_names_are_refused(tfp, fields):
    assert "would stay" in tfp.error(f"{{image: zeros([4, 4, 3]), {fields}}} |> image.flip_left_right")


@pytest.mark.parametrize(
    "fields",
    [
        "y: 1",
        "spacing_x: 1, spacing_y: 1",
        "original: {boxes: [[1, 1, 2, 2]]}",
        "labels: {kind: 1}",
        "keypoints: [[1, 1], [2, 2]], keypoint_pairs: [], visibility: [1, 0]",
    ],
)
def test_other_fields_are_left_alone(tfp, fields):
    tfp.values(f"{{image: zeros([4, 4, 3]), {fields}}} |> image.flip_left_right")


def test_a_volume_and_its_mask_are_cropped_alike(tfp):
    code = """let v = reshape(range(16 * 16 * 16), [16, 16, 16])
    from_range(20) |> map(_ => {image: v, mask: v} |> image.random_crop([8, 4, 8]))
      |> map(r => reduce_all(r.image == r.mask))"""
    assert all(tfp.values(code))


@pytest.mark.parametrize(("image", "size"), [("stack([m, m])", "[2, 4, 4]"), ("stack([m, m], -1)", "[4, 4, 2]")])
def test_one_seed_crops_alike_wherever_the_channels_are(tfp, image, size):
    code = f"""let m = reshape(range(256), [16, 16])
    from_range(20) |> map(_ => image.random_crop({image}, {size}, seed=1)[0, 0, 0]
      == image.random_crop(m, [4, 4], seed=1)[0, 0])"""
    assert all(tfp.values(code))


def test_yolo_as_tools_write_it(tfp):
    for name in ["train/dogs/1", "train/empty/1", "test/1", "val/1"]:
        tfp.put(f"images/{name}.jpg", photo(6))
    tfp.put("labels/train/dogs/1.txt", "4 0.25 0.25 0.75 0.25 0.75 0.5\n")
    train = 'read_yolo("images/train", task="segment")'
    assert tfp.values(f"{train} |> map(r => r.boxes)") == [[[0.5, 0.375, 0.5, 0.25]], []]
    assert tfp.values(f"{train} |> {DECODED} |> map(r => len(r.image))") == [40, 40]
    assert tfp.values('read_yolo("images/test") |> map(r => r.labels)') == [[]]
    assert "task=" in tfp.error('read_yolo("images/train")')
    assert "none of these images" in tfp.error('read_yolo("images/val")')


def test_yolo_labels_among_their_images(tfp):
    tfp.put("shots/a.jpg", photo())
    tfp.put("shots/b.jpeg", photo())
    tfp.put("shots/a.txt", "1 0.5 0.5 0.2 0.2")
    tfp.put("shots/classes.txt", "leek\nkale")
    assert tfp.values('read_yolo("shots") |> map(r => r.labels)') == [[1], []]


@pytest.mark.parametrize(
    ("image", "label"),
    [("d2/b.jpg", "b.txt"), ("b.jpg", "B.TXT"), ("b.jpg", "b.TXT"), ("b.jpg", "b.jpg.txt"), ("test/b.jpg", "b.txt")],
)
def test_misplaced_yolo_labels_make_no_background(tfp, image, label):
    for name in ["d1/a.jpg", image]:
        tfp.put(f"images/{name}", photo())
    for name in ["d1/a.txt", label]:
        tfp.put(f"labels/{name}", "1 0.5 0.5 0.2 0.2")
    assert f'"labels/{label}" seems to hold' in tfp.error('read_yolo("images")')


def test_the_labels_of_another_image_are_not_misplaced(tfp):
    for name in ["a.jpg", "backgrounds/a.jpg"]:
        tfp.put(f"images/{name}", photo())
    tfp.put("labels/a.txt", "1 0.5 0.5 0.2 0.2")
    assert tfp.values('read_yolo("images/backgrounds") |> map(r => r.labels)') == [[]]


def test_darknet_folders_and_lists(tfp):
    tfp.put("voc/JPEGImages/a.jpg", photo())
    tfp.put("voc/labels/a.txt", "1 0.5 0.5 0.2 0.2")
    tfp.put("train.txt", "voc/JPEGImages/a.jpg\n")
    assert tfp.values('read_yolo("voc/JPEGImages") |> map(r => r.labels)') == [[1]]
    assert "read_lines(file) |> collect" in tfp.error('read_yolo("train.txt")')
    assert tfp.values('read_yolo(read_lines("train.txt") |> collect) |> map(r => r.labels)') == [[1]]


@pytest.mark.parametrize(
    ("name", "folder", "is_refused"),
    [
        ("val/a.jpg", "train", True),
        ("val/images/a.jpg", "test/images", True),
        ("/home/dev/data/train2017/a.jpg", "train", False),
        ("val/a.jpg", "valid", False),
    ],
)
def test_a_path_keeps_its_split(tfp, name, folder, is_refused):
    put_coco(tfp, {"file_name": name})
    tfp.put(f"{folder}/a.jpg", photo())
    done = tfp.run(f'read_coco("a.json", "{folder}") |> count')
    assert (done.returncode, "another split" in done.stderr) == (int(is_refused), is_refused)
