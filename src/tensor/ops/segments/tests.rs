//! Folds are complete and accurate, and computing on a chunk gives the very bits that its rows give.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Segments;
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::bincount::Bincount;
use crate::tensor::ops::choose::Choose;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::matmul::MatMul;
use crate::tensor::ops::order::{ArgExtreme, SearchSorted, Sort};
use crate::tensor::ops::random::{Distribution, RandomFloats, RandomIntegers, RandomShuffle};
use crate::tensor::ops::reduce::{Reduce, Reduction};
use crate::tensor::ops::running::Running;
use crate::tensor::ops::testing::{Maker, as_strings, assert_agrees};
use crate::tensor::ops::unary::Unary;
use crate::tensor::{Column, DType, Dense};

#[test]
fn a_fold_meets_each_value_of_a_line_once() {
    for (length, width) in [0, 1, 7, 8, 33, 513, 5001].into_iter().flat_map(|n| [1, 3, 32, 70].map(|w| (n, w))) {
        let values: Vec<i64> = (0..2 * length * width).map(|n| (n * n) as i64).collect();
        let segments = Segments::along(&[2, length, width], 1..2);
        let sums: Vec<i64> = segments.lines().map(|line| line.map(|position| values[position]).sum()).collect();
        assert_eq!(segments.fold(&values, 0i64, |a, b| a + b), sums, "{length} rows of {width}");
    }
}

#[test]
fn long_float_sums_stay_accurate() {
    let values = vec![0.1f32; 3 << 19];
    for width in [1, 3] {
        let rows = values.len() / width;
        for sum in Segments::along(&[rows, width], 0..1).fold(&values, 0f32, |a, b| a + b) {
            assert!((sum / rows as f32 - 0.1).abs() < 2e-7, "{sum} from {rows} rows");
        }
    }
}

/// Small integers as they are, or as floats whose sums depend on their order.
fn as_dtype(column: &Column, dtype: DType) -> Column {
    column.map_values(|dense| match dtype.is_float() {
        true => Dense::new(dense.shape(), dense.ints().iter().map(|&n| (n as f64 + 0.1).sqrt()).collect()).cast(dtype),
        false => dense.cast(dtype),
    })
}

fn check_pairs(maker: &mut Maker, x: &Column, y: &Column) {
    for op in [Binary::Add, Binary::Divide, Binary::Modulo] {
        assert_agrees(op, &[x, y]);
    }
    assert_agrees(Compare::Greater, &[y, x]);
    assert_agrees(Choose, &[&as_dtype(&maker.rows(&[], 2), DType::Bool), x, y]);
    assert_agrees(MatMul { transpose_a: maker.below(2) == 0, transpose_b: maker.below(2) == 0 }, &[x, y]);
    assert_agrees(SearchSorted { right: true, dtype: DType::Int32 }, &[y, x]);
}

fn check_lines(maker: &mut Maker, x: &Column) {
    assert_agrees(Unary::Log1p, &[x]);
    for axes in [None, Some(vec![]), Some(vec![0]), Some(vec![-1]), Some(vec![1, 0]), Some(vec![0, 2])] {
        for reduction in [Reduction::Sum, Reduction::Mean, Reduction::Min, Reduction::Std] {
            assert_agrees(Reduce { reduction, axes: axes.clone(), keepdims: maker.below(2) == 0 }, &[x]);
        }
    }
    for axis in [0, -1] {
        assert_agrees(Running { multiplies: false, axis, exclusive: true, reverse: true }, &[x]);
        assert_agrees(ArgExtreme { greatest: true, axis, dtype: DType::Int64 }, &[x]);
        for positions in [None, Some(DType::Int64)] {
            assert_agrees(Sort { axis, descending: true, positions }, &[x]);
            assert_agrees(Sort { axis, descending: true, positions }, &[x, &maker.ints(&[], 1, 2)]);
        }
    }
}

fn check_draws(maker: &mut Maker, x: &Column) {
    let (keys, shape) = (as_dtype(&maker.ints(&[2], 0, 99), DType::UInt64), maker.leading(0, &[3]));
    assert_agrees(RandomFloats(Distribution::Uniform, DType::Float16), &[&keys, &shape]);
    assert_agrees(RandomFloats(Distribution::Normal, DType::Float32), &[&keys, &shape]);
    assert_agrees(RandomIntegers(DType::Int8), &[&keys, &shape, &maker.ints(&[], -2, 4), &maker.ints(&[], 1, 99)]);
    assert_agrees(RandomShuffle, &[&keys, x]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_chunk_computes_what_its_rows_compute(choices in prop::collection::vec(any::<u8>(), 1200)) {
        let maker = &mut Maker(choices.into_iter());
        let numbers = [(); 2].map(|()| match [&[][..], &[1], &[3], &[3, 3], &[1, 11]].get(maker.below(6)) {
            Some(inner) => maker.rows(inner, 9),
            None => maker.ints(&[], 0, 9),
        });
        let [x, y] = match [DType::Float32, DType::Float32, DType::Float16, DType::Int32].get(maker.below(5)) {
            Some(&dtype) => numbers.each_ref().map(|column| as_dtype(column, dtype)),
            None => numbers.each_ref().map(as_strings),
        };
        check_pairs(maker, &x, &y);
        check_lines(maker, &x);
        check_draws(maker, &x);
        let (bins, by_row) = (maker.ints(&[], 4, 2), maker.below(2) == 0);
        assert_agrees(Bincount { dtype: DType::Int32, by_row, binary: false }, &[&numbers[0], &bins, &bins]);
        assert_agrees(Bincount { dtype: DType::Int32, by_row, binary: false }, &[&numbers[0], &bins, &bins, &x]);
    }
}
