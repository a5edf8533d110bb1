"""Splits that leak are refused however they are spelled, and the safe ways give what was wanted."""

from collections import Counter

import pytest

SETUP = """set_seed(0)
let rows = from_range(100)
let s = rows |> shuffle
let drawn = rows |> map(i => {i, u: random.uniform([])})
"""


def check(tfp, code):
    return tfp.run(f"{SETUP}{code}\n").stderr


@pytest.mark.parametrize(
    "code",
    [
        "{a: drawn |> filter(r => r.u < 0.8), b: drawn |> filter(r => r.u >= 0.8)}",
        "let d = drawn |> map(r => {..r, held: r.u < 0.2}); "
        "(count(d |> filter(r => r.held)), count(d |> filter(r => not r.held)))",
        "let d = drawn |> sort_by(r => r.u); {a: take(d, 20), b: skip(d, 20)}",
        "let d = rows |> sort_by(_ => random.uniform([])); {a: take(d, 20), b: skip(d, 20)}",
        "let d = zip(rows, drawn); {a: d |> filter((i, r) => r.u < 0.5), b: d |> filter((i, r) => r.u >= 0.5)}",
        "drawn |> split_by_time(r => r.u, {a: 0.8, b: none})",
        "let g = s |> batch(10); {a: g |> map(b => b[:8]), b: g |> map(b => b[8:])}",
        "let g = s |> group_by(i => i % 5); {a: g |> map((k, b) => b[1:]), b: g |> map((k, b) => b[0])}",
        "let g = s |> group_by(i => i % 5); "
        "{a: g |> flat_map((k, b) => from_slices(b[:8])), b: g |> flat_map((k, b) => from_slices(b[8:]))}",
        "let g = s |> window(10); {a: g |> flat_map(w => take(w, 8)), b: g |> flat_map(w => skip(w, 8))}",
        "let g = rows |> group_by(i => i % 5) |> map((k, b) => random.shuffle(b)); "
        "{a: g |> map(b => b[:8]), b: g |> map(b => b[8:])}",
        "let g = rows |> group_by(i => i % 5); "
        "{a: g |> map((k, b) => random.shuffle(b)[:8]), b: g |> map((k, b) => random.shuffle(b)[8:])}",
        "fn g() { for x in s { yield x } }; let d = from_generator(g); {a: take(d, 20), b: skip(d, 20)}",
        "fn g(ds) { for x in ds { yield x } }; {a: take(g(s), 20), b: skip(g(s), 20)}",
        "fn g() { for x in from_range(9) |> shuffle(seed=1) { yield x } }; {a: take(g(), 2), b: skip(g(), 2)}",
        "fn g() { for x in random.shuffle(range(9)) { yield x } }; {a: take(g(), 2), b: skip(g(), 2)}",
        "fn g(held) { var n = 0; for x in s { if (n < 20) == held { yield x }; n += 1 } }; {a: g(true), b: g(false)}",
        "fn g(held) { for x in rows { if (random.uniform([]) < 0.2) == held { yield x } } }; {a: g(true), b: g(false)}",
        "{a: shard(s, 5, 0), b: s |> enumerate |> filter((n, _) => n % 5 > 0)}",
        "{a: shard(s, 5, 0), b: skip(s, 20)}",
        "{a: zip(s, from_range(20)), b: skip(s, 20)}",
        "{a: take(rows, 20), b: skip(s, 20)}",
        "(count(take(rows, 20)), count(skip(s, 20)))",
        "{a: skip(rows, 80), b: take(s, 80)}",
        "{a: s |> filter(i => i < 20), b: skip(s, 20)}",
        "{a: partition(rows, {x: 0.8, y: 0.2}).y, b: drawn |> filter(r => r.u < 0.8)}",
    ],
)
def test_a_leak_is_refused(tfp, code):
    assert "this split leaks" in check(tfp, code)


@pytest.mark.parametrize(
    "code",
    [
        "{a: drawn |> filter(r => r.i < 80), b: drawn |> filter(r => r.i >= 80)}",
        "let d = drawn |> cache; {a: d |> filter(r => r.u < 0.8), b: d |> filter(r => r.u >= 0.8)}",
        "print(collect(take(s, 3))); partition(rows, {train: 0.8, val: 0.2})",
        "print(collect(take(s, 3))); {a: take(rows, 20), b: skip(rows, 20) |> shuffle}",
        "let p = partition(rows, {a: 0.8, b: 0.2}); {a: p.a |> shuffle |> take(50), b: p.b |> shuffle |> skip(1)}",
        "{a: s |> take(50) |> filter(i => i % 5 > 0), b: rows |> filter(i => i % 5 == 0)}",
        "{a: s |> filter(i => i % 5 > 0) |> take(50), b: s |> filter(i => i % 5 == 0)}",
        "let g = rows |> group_by(i => i % 5) |> shuffle; "
        "{a: g |> map((k, b) => b[:-1]), b: g |> map((k, b) => b[-1])}",
        "let g = s |> batch(10); {a: g |> map(b => b[b < 80]), b: g |> map(b => b[b >= 80])}",
        "let g = s |> map(i => [i, i]) |> batch(10); {a: g |> map(b => b[:, 0]), b: g |> map(b => b[:, 1])}",
        "let d = s |> map(i => range(i + 9)); {a: d |> map(x => x[:-1]), b: d |> map(x => x[1:])}",
        "fn g() { for x in rows { yield x } }; {a: take(g(), 20), b: skip(g(), 20)}",
        "fn g(odd) { for x in s { if x % 2 == odd { yield x } } }; {a: g(0), b: g(1)}",
        "{a: shard(rows, 2, 0) |> shuffle |> take(9), b: take(s, 3)}",
        "let d = rows |> map(i => {i, image: zeros([2, 2, 1])} |> image.random_flip_left_right); "
        "{a: d |> filter(r => r.i < 9), b: d |> filter(r => r.i >= 9)}",
    ],
)
def test_a_sound_pipeline_is_not(tfp, code):
    assert "leaks" not in check(tfp, code)


CLASSES = [0] * 80 + [1] * 15 + [2] * 5
LABELLED = f"let rows = from_slices({{i: range(100), label: {CLASSES}}})\n"


def ids(tfp, split):
    """Those of its `train` and of its `val`."""
    return [sorted(tfp.values(f"{LABELLED}{split}.{name} |> map(r => r.i)")) for name in ["train", "val"]]


def test_a_stratified_part_has_its_share_of_each_class(tfp):
    split = "partition({}, {{train: 0.8, val: 0.2}}, stratify=r => r.label)"
    train, val = ids(tfp, split.format("rows"))
    assert sorted(train + val) == list(range(100))
    assert Counter(CLASSES[i] for i in val) == {0: 16, 1: 3, 2: 1}
    assert ids(tfp, split.format("shuffle(rows)")) == [train, val]


@pytest.mark.parametrize("options", ["", ", stratify=r => r.label", ", key=r => r.i % 20, stratify=r => r.label"])
def test_each_element_is_held_out_in_one_fold(tfp, options):
    folds = [ids(tfp, f"partition(rows, folds=5{options})[{n}]") for n in range(5)]
    assert sorted(i for _, val in folds for i in val) == list(range(100))
    for train, val in folds:
        assert sorted(train + val) == list(range(100))
        if "key" in options:
            assert not {i % 20 for i in train} & {i % 20 for i in val}
        if "stratify" in options:
            assert [CLASSES[i] for i in val].count(2) == 1


SORTED = "from_slices(repeat([0, 1], [9000, 1000]))"


@pytest.mark.parametrize("rows", [SORTED, "from_slices(repeat([1, 0], [1000, 9000]))", f"shuffle({SORTED})"])
def test_resampling_meets_its_target_in_any_order(tfp, rows):
    counts = Counter(tfp.values(f"set_seed(0); {rows} |> rejection_resample(c => c, [0.5, 0.5]) |> map((c, _) => c)"))
    assert counts[1] == 1000
    assert 880 < counts[0] < 1120


@pytest.mark.parametrize(
    ("code", "why"),
    [
        (f"{SORTED} |> rejection_resample(c => c, [0.4, 0.4, 0.2])", "no element of class 2"),
        (f"{SORTED} |> rejection_resample(c => c, [0.5, 0.5], [0.5, 0.5])", "initial_dist=[0.9000, 0.1000]"),
        (
            f"fn g() {{ for c in {SORTED} {{ yield c }} }}; g() |> rejection_resample(c => c, [0.5, 0.5])",
            "can't be counted",
        ),
        ("from_slices([0]) |> repeat |> rejection_resample(c => c, [0.5, 0.5]) |> take(1000)", "no element of class 1"),
    ],
)
def test_resampling_says_why_it_cannot(tfp, code, why):
    assert why in tfp.error(f"{code} |> count")
