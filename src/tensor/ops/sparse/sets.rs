//! The values along the last axis of a dense, ragged or sparse tensor, as sets.

use std::collections::BTreeMap;

use super::sparse_spec;
use crate::error::{Result, bail, ensure};
use crate::tensor::ops::order::order_keys;
use crate::tensor::ops::ragged::convert::ToSparse;
use crate::tensor::sparse::offset_of;
use crate::tensor::{DType, Dense, Dim, Job, MultiOp, Op, Operand, Shape, Sparse, Tensor, TensorSpec};

/// Both inputs have one dtype. Each set of the result is sorted, and fills the first columns.
#[derive(Clone, Copy)]
pub enum Combine {
    Union,
    Intersection,
    Difference,
}

fn outer_dims<'a>(input: &'a Operand) -> Result<&'a [Dim]> {
    input.require("a set", "integers or strings", |dtype| dtype.is_integer() || dtype == DType::String)?;
    match input.shape.dims()?.split_last() {
        Some((_, outer)) => Ok(outer),
        None => bail!("{} is no set", input.spec; "pass a list of values"),
    }
}

/// With an entry for every value that the tensor stores.
fn entries(tensor: &Tensor) -> Result<Sparse> {
    match tensor {
        Tensor::Sparse(sparse) => Ok(Sparse::clone(sparse)),
        Tensor::Ragged(_) => entries(&ToSparse.apply(std::slice::from_ref(tensor))?[0]),
        Tensor::Dense(dense) => {
            let (shape, strides) = (dense.shape(), crate::tensor::row_major_strides(dense.shape()));
            let index =
                |at: usize| strides.iter().zip(shape).map(move |(&stride, &size)| (at / stride as usize % size) as i64);
            let values = dense.clone().reshaped(&[dense.size()]);
            Ok(Sparse::from_flat((0..dense.size()).flat_map(index).collect(), values, shape, true))
        }
    }
}

/// For the index of each set and the order of each of its members: where among `values` that is, and which inputs have it.
type Members<'a> = BTreeMap<(&'a [i64], u64), (usize, [bool; 2])>;

fn members<'a>(sides: &'a [Sparse], values: &Dense) -> Members<'a> {
    let sets = sides
        .iter()
        .enumerate()
        .flat_map(|(side, sparse)| sparse.positions().map(move |index| (side, &index[..index.len() - 1])));
    let mut members = Members::new();
    for (position, ((side, set), key)) in sets.zip(order_keys(values)).enumerate() {
        members.entry((set, key)).or_insert((position, [false; 2])).1[side] = true;
    }
    members
}

impl Op for Combine {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (own, other) = (outer_dims(&inputs[0])?, outer_dims(&inputs[1])?);
        ensure!(Shape::from(own).agrees_with(&other.into()), "{} and {} hold different numbers of sets", inputs[0].spec, inputs[1].spec; "let only their last sizes differ");
        Ok(sparse_spec(inputs[0].dtype, own.iter().zip(other).map(|(a, b)| a.or(*b)).chain([None]).collect::<Shape>()))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let sides = [entries(&job.inputs[0])?, entries(&job.inputs[1])?];
        let values = Dense::join(sides.iter().map(Sparse::values), &[sides[0].entries() + sides[1].entries()]);
        let is_kept = |[left, right]: [bool; 2]| match self {
            Combine::Union => true,
            Combine::Intersection => left && right,
            Combine::Difference => !right,
        };
        let kept: Vec<_> = members(&sides, &values)
            .into_iter()
            .filter(|(_, (_, sides))| is_kept(*sides))
            .map(|((set, _), (position, _))| (set, position))
            .collect();
        let (mut indices, mut shape): (_, Vec<_>) =
            (Vec::new(), sides[0].shape().iter().zip(sides[1].shape()).map(|(a, b)| *a.max(b)).collect());
        let mut widest = 0;
        for set in kept.chunk_by(|a, b| a.0 == b.0) {
            (0..set.len() as i64).for_each(|column| indices.extend(set[0].0.iter().chain([&column])));
            widest = widest.max(set.len());
        }
        shape.last_mut().into_iter().for_each(|last| *last = widest);
        let picks: Vec<_> = kept.iter().map(|&(_, position)| position).collect();
        Ok(Sparse::from_flat(indices, values.take(&picks), &shape, true).into())
    }
}

/// How many distinct values each set has.
pub struct SetSize;

impl Op for SetSize {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        ensure!(inputs[0].kind.ragged_rank() <= 1 && (inputs[0].kind.ragged_rank() == 0 || inputs[0].shape.rank() == Some(2)), "{} has sets in ragged rows", inputs[0].spec; "merge the outer axes with `ragged.merge_dims`");
        Ok(TensorSpec::dense(DType::Int64, outer_dims(&inputs[0])?))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (sides, shape) = ([entries(&job.inputs[0])?], job.shape());
        let mut sizes = vec![0i64; shape.iter().product()];
        members(&sides, sides[0].values()).into_keys().for_each(|(set, _)| sizes[offset_of(set, &shape)] += 1);
        Ok(Dense::new(&shape, sizes).into())
    }
}
