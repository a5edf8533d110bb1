//! Sparse operations equal their dense twins in any order of entries, and their chunk kernels equal their kernels.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::arithmetic::{Merge, Scale};
use super::bincount::Bincount;
use super::build::Build;
use super::convert::{FromDense, ToDense, ToIndicator};
use super::embedding::{Combiner, LookupBags};
use super::entries::{Reorder, Retain, ValuesBeside, WithValues};
use super::join::{Concat, Slice, Split};
use super::matmul::SparseMatMul;
use super::reduce::Reduce;
use super::shape::{ExpandDims, Reshape, Transpose};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::matmul::MatMul;
use crate::tensor::ops::part::Part;
use crate::tensor::ops::reduce::Reduction;
use crate::tensor::ops::scatter::ScatterNd;
use crate::tensor::ops::testing::{Maker, as_strings, assert_agrees};
use crate::tensor::ops::unary::Unary;
use crate::tensor::ops::{axes, join, reduce, shape, slice};
use crate::tensor::{Column, Dense, MultiOp, Run, Tensor};

fn run(op: impl MultiOp, inputs: &[&Tensor]) -> Tensor {
    op.apply(&inputs.iter().copied().cloned().collect::<Vec<_>>()).unwrap().remove(0)
}

fn sizes(sizes: &[usize]) -> Tensor {
    Dense::sizes(sizes.iter().copied()).into()
}

fn int(number: i64) -> Tensor {
    Dense::scalar(number).into()
}

/// Numbers from 0 to 4, about half of them 0.
fn dense(maker: &mut Maker, shape: &[usize]) -> Tensor {
    Dense::sizes((0..shape.iter().product()).map(|_| maker.below(8).saturating_sub(3))).reshaped(shape).into()
}

/// The entries of a dense tensor, in any order.
fn jumbled(maker: &mut Maker, dense: &Tensor) -> Tensor {
    let ordered = run(FromDense, &[dense]);
    let ordered = ordered.as_sparse().unwrap();
    let mut order: Vec<_> = (0..ordered.entries()).collect();
    (1..order.len()).for_each(|end| order.swap(end, maker.below(end + 1)));
    let (indices, values) = (ordered.indices().take(&order).into(), ordered.values().take(&order).into());
    run(Build { sum_duplicates: false }, &[&indices, &values, &sizes(ordered.shape())])
}

/// A result as a dense tensor. A sparse one must be in order, and know it.
fn filled(result: Tensor) -> Tensor {
    let Some(sparse) = result.as_sparse() else { return result };
    assert!(sparse.is_ordered() && sparse.positions().is_sorted_by(|a, b| a < b), "{sparse:?}");
    run(ToDense, &[&result, &int(0)])
}

fn check_shapes(maker: &mut Maker, shape: &[usize]) {
    let (x, y, axis) = (dense(maker, shape), dense(maker, shape), maker.below(shape.len()) as i64);
    let (a, b) = (jumbled(maker, &x), jumbled(maker, &y));
    assert_eq!(run(ToDense, &[&a, &int(0)]), x);
    assert_eq!(run(Reorder, &[&a]), run(FromDense, &[&x]));
    assert_eq!(run(ValuesBeside, &[&a, &jumbled(maker, &x)]).flat_values(), a.flat_values());
    let order = || axes::Transpose(Some((0..shape.len() as i64).map(|at| (at + axis) % shape.len() as i64).collect()));
    assert_eq!(filled(run(Transpose(order()), &[&a])), run(order(), &[&x]));
    assert_eq!(filled(run(ExpandDims { axis }, &[&a])), run(axes::ExpandDims { axis }, &[&x]));
    let reversed = sizes(&shape.iter().rev().copied().collect::<Vec<_>>());
    assert_eq!(filled(run(Reshape, &[&a, &reversed])), run(shape::Reshape, &[&x, &reversed]));
    assert_eq!(filled(run(Concat { axis, expand: false }, &[&a, &b])), run(join::Concat { axis }, &[&x, &y]));
    let start: Vec<_> = shape.iter().map(|&size| maker.below(size + 1)).collect();
    let size: Vec<_> = shape.iter().zip(&start).map(|(size, start)| maker.below(size - start + 1)).collect();
    let (start, size) = (sizes(&start), sizes(&size));
    assert_eq!(filled(run(Slice, &[&a, &start, &size])), run(slice::Slice, &[&x, &start, &size]));
    if let length @ 1.. = shape[axis as usize] {
        let pieces = Split { count: 1 + maker.below(length), axis }.apply(&[a]).unwrap();
        assert_eq!(filled(run(Concat { axis, expand: false }, &pieces.iter().collect::<Vec<_>>())), x);
    }
}

fn check_arithmetic(maker: &mut Maker, shape: &[usize]) {
    let (x, y) = (dense(maker, shape), run(Unary::Negate, &[&dense(maker, shape)]));
    let (a, b) = (jumbled(maker, &x), jumbled(maker, &y));
    for op in [Binary::Add, Binary::Maximum, Binary::Minimum] {
        assert_eq!(filled(run(Merge(op), &[&a, &b])), run(op, &[&x, &y]));
    }
    assert_eq!(run(Merge(Binary::Add), &[&x, &b]), run(Binary::Add, &[&x, &y]));
    assert_eq!(filled(run(Unary::Abs, &[&b])), run(Unary::Abs, &[&y]));
    let narrow: Vec<_> = shape[maker.below(shape.len() + 1)..].iter().map(|&size| [1, size][maker.below(2)]).collect();
    let factors = dense(maker, &narrow);
    assert_eq!(filled(run(Scale(Binary::Multiply), &[&a, &factors])), run(Binary::Multiply, &[&x, &factors]));
    let axes = Some((0..shape.len() as i64).filter(|_| maker.below(2) == 0).collect::<Vec<_>>());
    let [keepdims, sparse_output] = [(); 2].map(|()| maker.below(2) == 0);
    for &reduction in &[Reduction::Sum, Reduction::Max][..if shape.contains(&0) { 1 } else { 2 }] {
        let twin = run(reduce::Reduce { reduction, axes: axes.clone(), keepdims }, &[&x]);
        assert_eq!(filled(run(Reduce { reduction, axes: axes.clone(), keepdims, sparse_output }, &[&a])), twin);
    }
    let repeated = Dense::sizes((0..12).map(|_| maker.below(3))).reshaped(&[6, 2]).into();
    let inputs = [&repeated, &dense(maker, &[6]), &sizes(&[3, 3])];
    assert_eq!(filled(run(Build { sum_duplicates: true }, &inputs).ordered()), run(ScatterNd, &inputs));
}

fn check_products(maker: &mut Maker) {
    let ([rows, inner], columns) = ([(); 2].map(|()| maker.below(4)), [0, 1, 7, 21, 150][maker.below(5)]);
    let [transpose_a, transpose_b] = [(); 2].map(|()| maker.below(2) == 0);
    let x = dense(maker, &if transpose_a { [inner, rows] } else { [rows, inner] });
    let y = dense(maker, &if transpose_b { [columns, inner] } else { [inner, columns] });
    let op = MatMul { transpose_a, transpose_b };
    assert_eq!(run(SparseMatMul(op), &[&jumbled(maker, &x), &y]), run(op, &[&x, &y]));
    assert_eq!(run(SparseMatMul(op), &[&x, &jumbled(maker, &y)]), run(op, &[&x, &y]));

    let count = || Bincount { by_row: true, capped: true, binary: false };
    let twin = crate::tensor::ops::bincount::Bincount { dtype: x.dtype(), by_row: true, binary: false };
    assert_eq!(filled(run(count(), &[&x, &int(3)])), run(twin, &[&x, &int(3), &int(3)]));
    let (bags, table) = (jumbled(maker, &x), dense(maker, &[5, 3]));
    let product = run(SparseMatMul(MatMul::default()), &[&run(count(), &[&bags, &int(5)]), &table]);
    assert_eq!(run(LookupBags { combiner: Combiner::Sum, weighted: false }, &[&table, &bags]), product);
}

fn check_chunks(maker: &mut Maker, shape: &[usize]) {
    let all = dense(maker, &[&[3], shape].concat());
    let (denses, shared) = (Column::slices(&all), Column::slices(&jumbled(maker, &all)));
    let picks = [(); 3].map(|()| maker.below(3));
    let picked = shared.take(&picks);
    let runs = [Run { source: 1, rows: 0..2 }, Run { source: 0, rows: picks[2]..picks[2] + 1 }];
    let mixed = Column::gather(&[&shared, &picked], &runs);
    assert_eq!(filled(mixed.batches(3, 0).unwrap().row(0)), all.flat_values().take(&picks).into());
    assert_agrees(FromDense, &[&denses]);
    for x in [&shared, &picked] {
        let (number, values) =
            (maker.ints(&[], 0, 6), Column::from_rows(x.iter().map(|row| run(Part::Values, &[&row])).collect()));
        let indices = Column::from_rows(x.iter().map(|row| run(Part::Indices, &[&row])).collect());
        let bounds = Column::Constant(
            sizes(&shape.iter().map(|size| size + 1 - maker.below(2 + size).min(2)).collect::<Vec<_>>()),
            3,
        );
        assert_agrees(Build { sum_duplicates: false }, &[&indices, &values, &bounds]);
        assert_agrees(ToDense, &[x, &number]);
        assert_agrees(ToDense, &[&as_strings(x), &as_strings(&number)]);
        assert_agrees(ToIndicator, &[x, &number]);
        assert_agrees(Part::Indices, &[x]);
        assert_agrees(Unary::Negate, &[x]);
        assert_agrees(ExpandDims { axis: maker.below(3) as i64 - 1 }, &[x]);
        for items in [
            values.map_values(|values| Dense::sizes((0..values.size()).map(|at| at % 3)).reshaped(values.shape())),
            maker.rows(&[], 2),
        ] {
            assert_agrees(Retain, &[x, &items]);
            assert_agrees(WithValues, &[x, &items]);
        }
        for op in [Binary::Multiply, Binary::Divide] {
            assert_agrees(Scale(op), &[x, &number]);
            assert_agrees(Scale(op), &[x, &maker.ints(&shape[shape.len() - 1..], 1, 4)]);
        }
        for axes in [None, Some(vec![0]), Some(vec![-1])] {
            let [keepdims, sparse_output] = [(); 2].map(|()| maker.below(2) == 0);
            assert_agrees(Reduce { reduction: Reduction::Sum, axes, keepdims, sparse_output }, &[x]);
        }
    }
}

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1 => Just(0usize), 9 => 1..5usize], 1..4)
}

fn choices() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), 800)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn operations_equal_their_dense_twins(shape in shapes(), choices in choices()) {
        let maker = || Maker(choices.clone().into_iter());
        check_shapes(&mut maker(), &shape);
        check_arithmetic(&mut maker(), &shape);
        check_products(&mut maker());
    }

    #[test]
    fn chunks_equal_their_rows(shape in shapes(), choices in choices()) {
        check_chunks(&mut Maker(choices.into_iter()), &shape);
    }
}
