//! Ragged operations against a model of nested vectors, and the round trips between the three kinds.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::arrange::MergeDims;
use super::build::{Nest, Partition};
use super::convert::{FromSparse, FromTensor, ToSparse, ToTensor, Trim};
use super::inspect::{RowLengths, ValueRowIds};
use super::mask::MaskRows;
use crate::tensor::ops::arrange::{Reverse, Tile};
use crate::tensor::ops::axes::{ExpandDims, Squeeze};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::gather::Gather;
use crate::tensor::ops::index::{Index, Subscript};
use crate::tensor::ops::join::{Concat, Stack};
use crate::tensor::ops::mask::BooleanMask;
use crate::tensor::ops::reduce::{Reduce, Reduction};
use crate::tensor::ops::testing::{Maker, assert_agrees};
use crate::tensor::{Column, Dense, MultiOp, Operand, Ragged, Tensor};

#[derive(Clone, Debug, PartialEq)]
enum Nested {
    Value(i64),
    List(Vec<Nested>),
}

use Nested::{List, Value};

impl Nested {
    fn of(tensor: &Tensor) -> Nested {
        match tensor.rank() {
            0 => Value(tensor.flat_values().ints()[0]),
            _ => List(Column::slices(tensor).iter().map(|row| Nested::of(&row)).collect()),
        }
    }

    fn items(&self) -> &[Nested] {
        let List(items) = self else { panic!("{self:?} is no list") };
        items
    }

    /// Changes each list that runs along `axis`.
    fn along(&self, axis: usize, change: &impl Fn(&[Nested]) -> Nested) -> Nested {
        match axis {
            0 => change(self.items()),
            _ => List(self.items().iter().map(|item| item.along(axis - 1, change)).collect()),
        }
    }

    /// Adds position by position. Where one list is longer, its further items stay.
    fn plus(&self, other: &Nested) -> Nested {
        match (self, other) {
            (Value(a), Value(b)) => Value(a + b),
            _ if self.items().len() < other.items().len() => other.plus(self),
            _ => {
                let sum =
                    |(at, item): (usize, &Nested)| other.items().get(at).map_or(item.clone(), |own| item.plus(own));
                List(self.items().iter().enumerate().map(sum).collect())
            }
        }
    }

    /// The sum of no items that have the given sizes.
    fn zero(dims: &[Option<usize>]) -> Nested {
        dims.split_first().map_or(Value(0), |(size, rest)| List(vec![Nested::zero(rest); size.unwrap_or(0)]))
    }
}

/// Runs `op`, and holds the result to its spec rule.
fn run(op: impl MultiOp, inputs: &[&Tensor]) -> Tensor {
    let result = op.apply(&inputs.iter().copied().cloned().collect::<Vec<_>>()).unwrap().remove(0);
    let spec = op.specs(&inputs.iter().copied().map(Operand::of).collect::<Vec<_>>()).unwrap().remove(0);
    assert!(spec.kind == result.spec().kind && spec.shape.agrees_with(&result.spec().shape), "{result:?} isn't {spec}");
    result
}

fn int(number: i64) -> Tensor {
    Dense::scalar(number).into()
}

/// Numbers from 1 to 9, in rows of up to 3.
fn ragged(maker: &mut Maker, rows: usize, ragged_rank: usize, inner: &[usize]) -> Tensor {
    if ragged_rank == 0 {
        let shape = [&[rows], inner].concat();
        return Dense::sizes((0..shape.iter().product()).map(|_| 1 + maker.below(9))).reshaped(&shape).into();
    }
    let lengths: Vec<_> = (0..rows).map(|_| maker.below(4)).collect();
    let values = ragged(maker, lengths.iter().sum(), ragged_rank - 1, inner);
    Ragged::from_lengths(lengths, values).into()
}

fn any_ragged(maker: &mut Maker) -> Tensor {
    let (rows, ragged_rank, inner) = (maker.below(5), 1 + maker.below(3), maker.below(3));
    ragged(maker, rows, ragged_rank, &[2, 3][..inner])
}

fn slicing(axis: usize) -> Index {
    let slice = |written| Subscript::Slice { start: written, stop: written, step: written };
    Index((0..=axis).map(|at| slice(at == axis)).collect())
}

/// Python's `items[start:stop:step]`.
fn sliced(items: &[Nested], start: i64, stop: i64, step: i64) -> Vec<Nested> {
    let size = items.len() as i64;
    let [start, stop] = [start, stop].map(|bound| if bound < 0 { bound + size } else { bound });
    let positions: Vec<_> = match step {
        1.. => (0..size).filter(|at| (start..stop).contains(at)).collect(),
        _ => (0..size).rev().filter(|at| (stop + 1..=start).contains(at)).collect(),
    };
    positions.iter().step_by(step.unsigned_abs() as usize).map(|&at| items[at as usize].clone()).collect()
}

fn makers() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), 1500)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn sums_match_the_model(bytes in makers()) {
        let maker = &mut Maker(bytes.into_iter());
        let axes: Vec<_> = (0..6).filter(|_| maker.below(2) == 0).collect();
        let (keepdims, x) = (maker.below(2) == 0, any_ragged(maker));
        let axes: Vec<_> = axes.into_iter().filter(|&axis| axis < x.rank()).collect();
        let (mut model, mut dims) = (Nested::of(&x), x.spec().shape.dims().unwrap().to_vec());
        for &axis in axes.iter().rev() {
            dims.remove(axis);
            model = model.along(axis, &|items| items.iter().fold(Nested::zero(&dims[axis..]), |sum, item| sum.plus(item)));
        }
        let sum = Reduce { reduction: Reduction::Sum, axes: Some(axes.iter().map(|&axis| axis as i64).collect()), keepdims };
        let squeeze = Squeeze(sum.axes.clone().unwrap());
        let sum = run(sum, &[&x]);
        let squeezed = match sum {
            _ if !keepdims || axes.is_empty() => sum,
            _ => run(squeeze, &[&sum]),
        };
        prop_assert_eq!(Nested::of(&squeezed), model);
    }

    #[test]
    fn selections_match_the_model(bytes in makers(), start in -4..5i64, stop in -4..5i64, step in prop::sample::select(vec![-2, -1, 1, 1, 3])) {
        let maker = &mut Maker(bytes.into_iter());
        let x = any_ragged(maker);
        let (model, axis) = (Nested::of(&x), maker.below(x.rank()));
        let slice = run(slicing(axis), &[&x, &int(start), &int(stop), &int(step)]);
        prop_assert_eq!(Nested::of(&slice), model.along(axis, &|items| List(sliced(items, start, stop, step))));
        let reversed = run(Reverse(vec![axis as i64]), &[&x]);
        prop_assert_eq!(Nested::of(&reversed), model.along(axis, &|items| List(items.iter().rev().cloned().collect())));
        let large = run(MaskRows, &[&x, &run(Compare::Greater, &[&x, &int(4)])]);
        let keep = |items: &[Nested]| List(items.iter().filter(|item| matches!(item, Value(5..))).cloned().collect());
        prop_assert_eq!(Nested::of(&large), model.along(x.rank() - 1, &keep));
        if x.rows() > 0 {
            prop_assert_eq!(&Nested::of(&run(Index(vec![Subscript::At]), &[&x, &int(-1)])), &model.items()[x.rows() - 1]);
            let indices = run(Binary::Modulo, &[&any_ragged(maker), &int(x.rows() as i64)]);
            let picked = run(Gather { axis: 0, batch_dims: 0, negative_from_end: false }, &[&x, &indices]);
            let pick = |index: &Nested| if let Value(row) = index { model.items()[*row as usize].clone() } else { panic!() };
            let expected = Nested::of(&indices).along(indices.rank() - 1, &|items| List(items.iter().map(pick).collect()));
            prop_assert_eq!(Nested::of(&picked), expected);
        }
    }

    #[test]
    fn joins_match_the_model(bytes in makers()) {
        let maker = &mut Maker(bytes.into_iter());
        let x = any_ragged(maker);
        let (model, axis) = (Nested::of(&x), maker.below(x.rank()));
        let twice = run(Concat { axis: axis as i64 }, &[&x, &x]);
        prop_assert_eq!(Nested::of(&twice), model.along(axis, &|items| List([items, items].concat())));
        let multiples = Dense::sizes((0..x.rank()).map(|at| 1 + usize::from(at == axis)));
        prop_assert_eq!(&run(Tile, &[&x, &multiples.into()]), &twice);
        let pair = run(Stack { axis: axis as i64 }, &[&x, &x]);
        prop_assert_eq!(Nested::of(&pair), model.along(axis, &|items| List(vec![List(items.to_vec()); 2])));
        prop_assert_eq!(run(MergeDims { outer: axis as i64, inner: axis as i64 + 1 }, &[&pair]), twice);
    }

    #[test]
    fn round_trips_lose_nothing(bytes in makers(), rows in 0..6usize, inner in 0..3usize) {
        let maker = &mut Maker(bytes.into_iter());
        let x = ragged(maker, rows, 1, &[2, 3][..inner]);
        let (padded, lengths) = (run(ToTensor, &[&x, &int(0)]), run(RowLengths { axis: 1 }, &[&x]));
        prop_assert_eq!(&run(FromTensor { ragged_rank: 1, trim: Trim::Lengths }, &[&padded, &lengths]), &x);
        prop_assert_eq!(&run(FromTensor { ragged_rank: 1, trim: Trim::Padding }, &[&padded, &int(0)]), &x);
        let (values, splits) = x.as_ragged().map(|x| (x.values(), x.splits_tensor().clone().into())).unwrap();
        prop_assert_eq!(&run(Partition::Splits, &[values, &splits]), &x);
        prop_assert_eq!(&run(Partition::Lengths, &[values, &lengths]), &x);
        prop_assert_eq!(&run(Partition::RowIds, &[values, &run(ValueRowIds, &[&x]), &int(rows as i64)]), &x);
        let all_ragged = run(Nest { ragged_rank: None, inner_shape: None }, &[&x]);
        prop_assert_eq!(&run(Nest { ragged_rank: None, inner_shape: Some([2, 3][..inner].to_vec()) }, &[&all_ragged]), &x);
        let matrix = ragged(maker, rows, 1, &[]);
        prop_assert_eq!(run(FromSparse, &[&run(ToSparse, &[&matrix])]), matrix);
    }

    #[test]
    fn the_sparse_and_the_padded_form_agree(bytes in makers()) {
        let x = any_ragged(&mut Maker(bytes.into_iter()));
        let (padded, sparse) = (run(ToTensor, &[&x, &int(0)]), run(ToSparse, &[&x]));
        let sparse = sparse.as_sparse().unwrap();
        let mut scattered = vec![0; sparse.shape().iter().product()];
        for (index, &value) in sparse.positions().zip(sparse.values().values::<i64>()) {
            scattered[index.iter().zip(sparse.shape()).fold(0, |place, (&at, size)| place * size + at as usize)] = value;
        }
        prop_assert!(sparse.positions().is_sorted());
        prop_assert_eq!(padded, Dense::new(sparse.shape(), scattered).into());
    }

    #[test]
    fn a_chunk_gives_what_each_row_does(bytes in makers(), ragged_rank in 1..3usize, inner in 0..2usize) {
        let maker = &mut Maker(bytes.into_iter());
        let (axis, keepdims) = (maker.below(ragged_rank + 1 + inner), maker.below(2) == 0);
        let x = &Column::slices(&ragged(maker, 3, ragged_rank + 1, &[2][..inner]));
        let [start, stop, step] = [(); 3].map(|()| maker.ints(&[], -2, 5));
        assert_agrees(slicing(axis), &[x, &start, &stop, &step]);
        assert_agrees(Index(vec![Subscript::NewAxis, Subscript::At]), &[x, &start]);
        let axis = axis as i64;
        for axes in [None, Some(vec![axis]), Some(vec![0, axis])] {
            assert_agrees(Reduce { reduction: Reduction::Mean, axes, keepdims }, &[x]);
        }
        assert_agrees(Gather { axis, batch_dims: 0, negative_from_end: true }, &[x, &maker.ints(&[2], -1, 2)]);
        assert_agrees(BooleanMask { axis }, &[x, &Column::Constant(Dense::bools(&[2], [false, true]).into(), 3)]);
        assert_agrees(ExpandDims { axis }, &[x]);
        assert_agrees(Squeeze(vec![axis]), &[x]);
        assert_agrees(Reverse(vec![axis]), &[x]);
        assert_agrees(Tile, &[x, &maker.ints(&[ragged_rank + 1 + inner], 0, 3)]);
        assert_agrees(Concat { axis }, &[x, x]);
        assert_agrees(Binary::Add, &[x, &maker.rows(&[1], 9)]);
    }
}
