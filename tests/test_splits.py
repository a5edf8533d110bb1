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
        "{a: drawn |> filter(r => r.i > 0 and r.u < 0.8), b: drawn |> filter(r => r.i > 0 and r.u >= 0.8)}",
        's |> take(80) |> write("a.txt"); skip(s, 80)',
        "let t = partition(rows, {train: 0.8, test: 0.2}).train |> shuffle; {a: shard(t, 2, 0), b: shard(t, 2, 1)}",
        "{a: s |> filter(i => i > 0) |> take(80), b: s |> filter(i => i > 0) |> skip(80)}",
        "(count(shard(s, 2, 0)), count(shard(s, 2, 1)))",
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
        "{a: rows |> filter(i => i < 80 and random.uniform([]) < 0.5), b: rows |> filter(i => i >= 80)}",
        "{a: drawn |> filter(r => (r.u < 0.5) & (r.i < 80)), b: drawn |> filter(r => r.u < 0.1 and r.i >= 80)}",
        "{a: s |> filter(i => i < 80) |> take(50), b: s |> filter(i => i >= 80) |> skip(3)}",
        "let g = s |> batch(10); {a: g |> map(b => b[:-1]), b: g |> map(b => b[:-1] * 2)}",
        "let d = rows |> flat_map(i => from_tensors(i) |> repeat(i % 2)); "
        "{a: d |> shuffle |> take(30), b: rows |> filter(i => i % 2 == 0)}",
        's |> take(80) |> write("a.txt"); s |> skip(80) |> write("b.txt")',
        'let (a, b) = (take(s, 80), skip(s, 80)); print(count(a), count(b)); write(a, "a.txt"); write(b, "b.txt")',
        "let all = collect(s); {a: from_slices(all[:80]), b: from_slices(all[80:])}",
        "let p = rows |> map(i => range(i, i + 9)) |> shuffle |> pack(16); "
        "(p |> map(b => b.tokens[:-1]) |> count, p |> map(b => b.tokens[1:]) |> count)",
        "let {train, val} = partition(rows, {train: 0.8, val: 0.2}); let t = shuffle(train); "
        "{a: shard(t, 2, 0) |> count, b: shard(t, 2, 1) |> count, v: count(val)}",
        "print(collect(take(s, 3))); for x in skip(rows, 80) { print(x) }",
        "for x in take(s, 3) { print(x) }; for x in partition(rows, {train: 0.8, val: 0.2}).val { print(x) }",
        "print(s |> batch(32) |> take(1) |> collect); partition(rows, {train: 0.8, val: 0.2}).train",
        "print(collect(take(s, 50))); partition(rows, {train: 0.8, val: 0.2})",
        "print(count(rows |> filter(i => i > 9))); take(s, 80)",
        "print(count(s |> unique(i => i % 5))); take(s, 80)",
        "let z = zip(s, from_range(100)); {a: z |> filter((i, _) => i < 80), b: z |> filter((i, _) => i >= 80)}",
        "{a: s |> batch(32, drop_remainder=true), b: rows |> filter(i => i > 9)}",
        "let g = s |> batch(10) |> map(b => {x: b[:8], y: b[:8] + 1}); {a: g |> map(b => b.x), b: g |> map(b => b.y)}",
        "let d = rows |> batch(10) |> map(b => {b, other: random.shuffle(b)}) |> unbatch; "
        "{a: take(d, 80), b: skip(d, 80)}",
        "fn g(a, b) { for i in random.shuffle(range(a, b))[:9] { yield i } }; {a: g(0, 80), b: g(80, 100)}",
    ],
)
def test_a_sound_pipeline_is_not(tfp, code):
    assert "error" not in check(tfp, code)


RECORDS = """let data = from_range(100) |> map(i => {i, g: i // 5})
let mixed = data |> shuffle
let marked = data |> map(r => {..r, k: random.uniform([]) < 0.8})
"""


def parts_of(source, train, val):
    return f"let d = {source}; let train = d |> {train}; let val = d |> {val}"


@pytest.mark.parametrize(
    "use",
    [
        "{train, val}",
        "{train: count(train), val: count(val)}",
        "for e in range(2) { for r in train |> at_epoch(e) { print(r) }; for r in val { print(r) } }",
    ],
)
@pytest.mark.parametrize(
    "split",
    [
        parts_of("data", "shuffle |> take(80)", "skip(80)"),
        "let val = partition(data, {train: 0.8, val: 0.2}).val; let train = take(mixed, 80)",
        parts_of("data", "filter(_ => random.uniform([]) < 0.8)", "skip(80)"),
        parts_of("data", "filter(_ => random.uniform([]) < 0.8)", "take(20)"),
        parts_of("data", "shuffle |> skip(20)", "filter(r => r.g < 4)"),
        parts_of("data", "skip(5)", "shuffle |> take(5)"),
        parts_of(
            "mixed |> group_by(r => r.g) |> map((k, g) => {train: g[:-1], val: g[-1]})",
            "map(g => g.train) |> unbatch",
            "map(g => g.val)",
        ),
        parts_of("mixed |> batch(10) |> map(b => (b[:8], b[8:]))", "map((a, _) => a)", "map((_, b) => b)"),
        "let val = from_slices(mixed |> batch(20) |> first); let train = skip(mixed, 20)",
        "let val = from_slices(collect(mixed)[:20]); let train = skip(mixed, 20)",
        parts_of("zip(data, s)", "filter((_, n) => n >= 20)", "filter((_, n) => n < 20)"),
        parts_of(
            "zip(data, sample_from_datasets([from_tensors(0) |> repeat, from_tensors(1) |> repeat], [0.8, 0.2]))",
            "filter((_, n) => n == 0)",
            "filter((_, n) => n == 1)",
        ),
        parts_of("data |> batch(100) |> map(b => b[random.shuffle(range(100))]) |> unbatch", "skip(20)", "take(20)"),
        parts_of(
            "from_tensors(range(100)) |> flat_map(v => from_slices({i: random.shuffle(v)}))", "skip(20)", "take(20)"
        ),
        "fn g(a, b) { for i in random.shuffle(range(100))[a:b] { yield {i,} } }; "
        "let train = from_generator(g, args=[0, 80]); let val = g(80, 100)",
        parts_of("mixed |> batch(10)", "map(b => b[range(10) < 8])", "map(b => b[range(10) >= 8])"),
        parts_of("mixed |> batch(10)", "map(b => b[range(len(b.i)) < 8])", "map(b => b[range(len(b.i)) >= 8])"),
        parts_of(
            "mixed |> batch(10) |> map(b => {..b, n: range(10)}) |> unbatch",
            "filter(r => r.n < 8)",
            "filter(r => r.n >= 8)",
        ),
        parts_of("mixed |> batch(10)", "filter(b => b.i[0] % 5 != 0)", "filter(b => b.i[0] % 5 == 0)"),
        parts_of("mixed", "batch(80, drop_remainder=true) |> unbatch", "skip(80)"),
        parts_of("mixed", "group_by(r => r.g) |> map((k, g) => g[1:]) |> unbatch", "unique(r => r.g)"),
        parts_of(
            "marked",
            "flat_map(r => from_tensors(r) |> repeat(cast(r.k, int64)))",
            "flat_map(r => from_tensors(r) |> take(cast(not r.k, int64)))",
        ),
        parts_of(
            "marked",
            "map(r => {i: where(r.k, r.i, -1)}) |> filter(r => r.i >= 0)",
            "map(r => {i: where(r.k, -1, r.i)}) |> filter(r => r.i >= 0)",
        ),
    ],
)
def test_a_leak_is_refused_however_its_parts_are_used(tfp, split, use):
    assert "this split leaks" in check(tfp, f"{RECORDS}{split}\n{use}")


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
MISSTATED = "rejection_resample(c => c, [0.5, 0.5], [0.5, 0.5])"


@pytest.mark.parametrize("order", ["repeat", "shuffle |> repeat", "shuffle(100) |> repeat"])
def test_resampling_takes_the_right_rates_in_any_order(tfp, order):
    resampled = f"{SORTED} |> {order} |> rejection_resample(c => c, [0.5, 0.5], [0.9, 0.1])"
    assert tfp.values(f"{resampled} |> take(20000) |> count") == [20000]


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
        (f"{SORTED} |> shuffle |> repeat |> {MISSTATED} |> take(5000)", "`initial_dist` is not"),
        (f"{SORTED} |> shuffle |> {MISSTATED} |> take(5000)", "`initial_dist` is not"),
        (f"{SORTED} |> repeat |> {MISSTATED} |> take(50000)", "initial_dist=[0.9000, 0.1000]"),
    ],
)
def test_resampling_says_why_it_cannot(tfp, code, why):
    assert why in tfp.error(f"{code} |> count")
