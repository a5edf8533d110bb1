//! The two forms of `where`: a choice between values, and the positions where a condition holds.

use std::hint::select_unpredictable;

use super::broadcast::{self, Tiles, broadcast_spec, common_dtype, tiles};
use super::pointwise::Pointwise;
use super::simd::{append, widest};
use crate::error::{Result, ensure};
use crate::limits::check_tensor_bytes;
use crate::tensor::number::{Native, with_width};
use crate::tensor::{
    Batching, DType, Data, Dense, Dims, Dtypes, Handling, Job, OnMissing, Op, Operand, RaggedOp, StringsBuilder,
    Tensor, TensorSpec,
};

/// Inputs, which broadcast: a condition, the values where it is true, and those where it is false.
pub struct Choose;

impl Op for Choose {
    fn as_pointwise(&self) -> Option<Pointwise> {
        Some(Pointwise::Choose)
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let condition = &inputs[0].spec;
        ensure!(condition.dtype == DType::Bool, "`condition` must be bools, found {condition}"; "compare it, as in `x != 0`");
        broadcast_spec(inputs, common_dtype(&inputs[1], &inputs[2])?)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (dtype, shape) = (job.out.dtype, &job.shape());
        if dtype != DType::String {
            return Ok(with_width!(dtype, T => Dense::from_buffer(dtype, shape, choose::<T>(job, shape).into())).into());
        }
        let condition = job.dense(0).broadcast_to(shape);
        let pairs = broadcast::strings(job.dense(1), shape).zip(broadcast::strings(job.dense(2), shape));
        let chosen = condition.bytes().iter().zip(pairs).map(|(&holds, (yes, no))| if holds != 0 { yes } else { no });
        check_tensor_bytes(job.out, chosen.clone().map(|string| string.len() as f64).sum())?;
        Ok(chosen.collect::<StringsBuilder>().finish(shape).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::Elementwise
    }

    fn handling(&self) -> Handling {
        Handling::selects(Data::At(&[1, 2]))
    }
}

fn choose<T: Native>(job: &Job, shape: &[usize]) -> Vec<T> {
    let mut condition = Tiles::<u8>::new(job.dense(0), shape);
    let [mut yes, mut no] = [1, 2].map(|input| Tiles::<T>::new(job.dense(input), shape));
    let mut results = Vec::with_capacity(shape.iter().product());
    for tile in tiles(shape) {
        let triples = condition.get(tile.clone()).iter().zip(yes.get(tile.clone())).zip(no.get(tile));
        widest(
            #[inline(always)]
            || append(&mut results, triples.map(|((&holds, &yes), &no)| select_unpredictable(holds != 0, yes, no))),
        );
    }
    results
}

/// The coordinates of each value that is true or not zero, one a row.
pub struct Nonzero;

impl Op for Nonzero {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let condition = &inputs[0];
        condition.require_dense()?;
        condition.require("condition", "bools or numbers", |dtype| dtype != DType::String)?;
        let rank = condition.shape.rank();
        ensure!(rank != Some(0), "a scalar has no positions"; "to choose between two values, write `where(condition, x, y)`");
        Ok(TensorSpec::dense(DType::Int64, [None, rank]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let condition = job.dense(0).cast(DType::Bool);
        let (flags, shape) = (condition.bytes(), condition.shape());
        let count = flags.iter().map(|&flag| usize::from(flag)).sum();
        job.out.row().batched(Some(count)).check_limits()?;
        let mut coordinates = Vec::with_capacity(count * shape.len());
        let mut place = Dims::from_elem(0, shape.len());
        for position in memchr::memchr_iter(1, flags) {
            place.iter_mut().zip(shape).rfold(position, |rest, (index, size)| {
                *index = rest % size;
                rest / size
            });
            coordinates.extend(place.iter().map(|&index| index as i64));
        }
        Ok(Dense::new(&[count, shape.len()], coordinates).into())
    }

    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        Some(self)
    }

    /// Its input is a mask, so a missing bool counts as false.
    fn handling(&self) -> Handling {
        Handling { data: Data::At(&[]), on_missing: OnMissing::Select, dtypes: Dtypes::Plain }
    }
}
