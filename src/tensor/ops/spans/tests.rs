//! Moving values gives the same rows, or fails, whichever form each column takes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::tensor::ops::arrange::{Repeat, Reverse, Roll, Tile};
use crate::tensor::ops::axes::{BroadcastTo, EnsureShape, ExpandDims, Squeeze, Transpose};
use crate::tensor::ops::gather::Gather;
use crate::tensor::ops::index::{Index, Subscript};
use crate::tensor::ops::join::{Concat, Stack};
use crate::tensor::ops::make::{Fill, OneHot};
use crate::tensor::ops::mask::{BooleanMask, SequenceMask};
use crate::tensor::ops::pad::Pad;
use crate::tensor::ops::range::Range;
use crate::tensor::ops::raw::DecodeRaw;
use crate::tensor::ops::scatter::{GatherNd, ScatterNd, ScatterUpdate};
use crate::tensor::ops::shape::{Measure, Reshape};
use crate::tensor::ops::slice::{Pieces, Slice, Split};
use crate::tensor::ops::testing::{Maker, as_strings, assert_agrees};
use crate::tensor::{Column, DType, Dense};

fn check_selections(maker: &mut Maker, x: &Column) {
    let [a, b, c] = [(); 3].map(|()| maker.ints(&[], -2, 5));
    let [tail, every, all] = [(true, false, false), (true, true, true), (false, false, false)]
        .map(|(start, stop, step)| Subscript::Slice { start, stop, step });
    assert_agrees(Index(vec![Subscript::At]), &[x, &a]);
    assert_agrees(Index(vec![every]), &[x, &a, &b, &c]);
    for first in [tail, Subscript::At] {
        assert_agrees(Index(vec![first, Subscript::NewAxis, Subscript::At]), &[x, &a, &b]);
    }
    for first in [all, Subscript::Ellipsis, Subscript::NewAxis] {
        assert_agrees(Index(vec![first, tail]), &[x, &a]);
    }
    for indices in [a, maker.rows(&[], 2), maker.rows(&[2], 2)] {
        for (axis, batch_dims) in [(0, 0), (-1, 0), (1, 1)] {
            assert_agrees(Gather { axis, batch_dims, negative_from_end: true }, &[x, &indices]);
        }
        assert_agrees(GatherNd { batch_dims: maker.below(2) }, &[x, &indices]);
        let mask = indices.map_values(|dense| dense.cast(DType::Bool));
        assert_agrees(BooleanMask { axis: maker.below(2) as i64 }, &[x, &mask]);
        assert_agrees(BooleanMask { axis: 0 }, &[&indices, &mask]);
    }
    assert_agrees(Slice, &[x, &maker.leading(0, &[1]), &maker.leading(-1, &[-1])]);
    assert_agrees(Split { axis: 1, pieces: Pieces::Unstacked(2) }, &[x]);
    assert_agrees(Split { axis: 0, pieces: Pieces::Sized }, &[x, &maker.leading(0, &[-1])]);
}

fn check_arrangements(maker: &mut Maker, x: &Column, other: &Column, value: &Column) {
    for axis in [0, 1, -1] {
        assert_agrees(Stack { axis }, &[x, other, x]);
        assert_agrees(Concat { axis }, &[x, other, x]);
        assert_agrees(ExpandDims { axis }, &[x]);
        assert_agrees(Squeeze(vec![axis]), &[x]);
        assert_agrees(Reverse(vec![axis]), &[x]);
        assert_agrees(Roll(vec![axis]), &[x, &maker.ints(&[], -2, 5)]);
        assert_agrees(Transpose(Some(vec![axis, 1 - axis.abs()])), &[x]);
        assert_agrees(Repeat { axis: Some(axis) }, &[x, &maker.rows(&[], 3)]);
        assert_agrees(OneHot { axis }, &[&maker.rows(&[], 4), &maker.ints(&[], 2, 2), value, value]);
    }
    for measure in [Measure::Shape, Measure::Size, Measure::Rank, Measure::Len] {
        assert_agrees(measure, &[x]);
    }
    assert_agrees(Reshape, &[x, &maker.leading(-1, &[4])]);
    assert_agrees(EnsureShape([[None, Some(2)][maker.below(2)], Some(2)].into()), &[x]);
    assert_agrees(BroadcastTo, &[x, &maker.leading(0, &[3, 2])]);
    assert_agrees(Tile, &[x, &maker.leading(0, &[2])]);
    assert_agrees(Fill, &[&maker.leading(0, &[2]), value]);
    for (mode, inner) in [(Pad::Constant, 0), (Pad::Constant, 1), (Pad::Reflect, 1), (Pad::Symmetric, 2)] {
        let paddings = maker.column(|maker| Dense::new(&[2, 2], vec![maker.below(3) as i64, 1, 0, inner]));
        assert_agrees(mode, &[x, &paddings, value]);
    }
    assert_agrees(ScatterUpdate, &[x, &maker.ints(&[2], 0, 2), value]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_chunk_gives_what_its_rows_give(choices in prop::collection::vec(any::<u8>(), 600)) {
        let maker = &mut Maker(choices.into_iter());
        let mut data = [maker.rows(&[2], 100), maker.rows(&[2], 100), maker.ints(&[], 0, 100)];
        if maker.below(2) == 0 {
            data = data.each_ref().map(as_strings);
            assert_agrees(DecodeRaw { dtype: DType::Int16, little_endian: false }, &[&data[maker.below(3)]]);
        }
        check_selections(maker, &data[0]);
        check_arrangements(maker, &data[0], &data[1], &data[2]);
        assert_agrees(Range, &[&maker.ints(&[], 0, 3), &maker.ints(&[], 1, 9), &maker.ints(&[], 1, 3)]);
        assert_agrees(SequenceMask(DType::Float32), &[&maker.rows(&[], 4), &maker.ints(&[], 2, 2)]);
        assert_agrees(ScatterNd, &[&maker.ints(&[3, 1], 0, 2), &maker.ints(&[3], 0, 9), &maker.leading(1, &[])]);
    }
}
