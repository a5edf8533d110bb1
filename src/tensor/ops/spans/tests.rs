//! Moving values gives the same rows, or fails, whichever form each column takes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::tensor::lift::row_by_row;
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
use crate::tensor::{Column, DType, Dense, MultiOp, StringsBuilder, Tensor};

const ROWS: usize = 3;

/// Random columns, each constant or varying by chance.
struct Maker(std::vec::IntoIter<u8>);

impl Maker {
    fn below(&mut self, bound: usize) -> usize {
        usize::from(self.0.next().unwrap_or(0)) % bound
    }

    fn column(&mut self, mut row: impl FnMut(&mut Maker) -> Dense) -> Column {
        if self.below(3) == 0 {
            return Column::Constant(row(self).into(), ROWS);
        }
        Column::from_rows((0..ROWS).map(|_| row(self).into()).collect())
    }

    fn ints(&mut self, shape: &[usize], least: i64, choices: usize) -> Column {
        let size = shape.iter().product();
        self.column(|maker| Dense::new(shape, (0..size).map(|_| least + maker.below(choices) as i64).collect()))
    }

    /// Rows with these inner sizes, which may differ in length, of numbers below `bound`.
    fn rows(&mut self, inner: &[usize], bound: usize) -> Column {
        let (least, spread) = (self.below(4), 1 + self.below(3));
        self.column(|maker| {
            let shape = [&[least + maker.below(spread)], inner].concat();
            Dense::sizes((0..shape.iter().product()).map(|_| maker.below(bound))).reshaped(&shape)
        })
    }

    /// Vectors whose first number may vary, followed by `rest`.
    fn leading(&mut self, least: i64, rest: &[i64]) -> Column {
        self.column(|maker| Dense::vector([&[least + maker.below(3) as i64], rest].concat()))
    }
}

fn as_strings(column: &Column) -> Column {
    column.map_values(|dense| {
        dense
            .ints()
            .iter()
            .map(|&n| "ab".repeat(n as usize % 3) + &format!("{n:02}"))
            .collect::<StringsBuilder>()
            .finish(dense.shape())
    })
}

fn assert_agrees(op: impl MultiOp, inputs: &[&Column]) {
    let inputs: Vec<_> = inputs.iter().copied().cloned().collect();
    let rows = |columns: &[Column]| columns.iter().map(|column| column.iter().collect()).collect::<Vec<Vec<Tensor>>>();
    let [chunk, each] = [op.apply_columns(&inputs, ROWS), row_by_row(&op, &inputs, ROWS)];
    let [chunk, each] = [chunk, each].map(|result| result.ok().map(|columns| rows(&columns)));
    assert_eq!(chunk, each, "{} on {inputs:?}", std::any::type_name_of_val(&op));
}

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
