//! Runs any [`Op`] on tensors or on whole columns, so that a kernel need only know dense arrays.

use std::any::TypeId;

use smallvec::{SmallVec, smallvec};

use super::ops::pointwise::Pointwise;
use super::ops::ragged::broadcast::peel;
use super::ops::ragged::rows::{check_room_for_splits, fitted_to};
use super::{
    Batching, Column, Dense, Dims, Handling, Identity, Job, Kind, MultiOp, Op, Operand, Outputs, Picks, RaggedOp,
    Tensor, TensorSpec,
};
use crate::error::Result;
use crate::limits::check_tensor_bytes;

/// A chunk whose result would be larger is run an element at a time, where each meets its own limit.
pub const MOST_CHUNK_VALUES: usize = 1 << 26;

type Few<T> = SmallVec<[T; 3]>;

impl<T: Op> MultiOp for T {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        Ok(smallvec![checked_spec(self, inputs)?])
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        Ok(smallvec![apply(self, inputs)?])
    }

    fn identity(&self) -> Option<Identity> {
        Some((TypeId::of::<T>(), self.settings()?))
    }

    fn pointwise(&self) -> Option<Pointwise> {
        self.as_pointwise()
    }

    fn picks(&self) -> Option<Picks> {
        self.picks_rows()
    }

    fn treatment(&self) -> Handling {
        self.handling()
    }

    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        if rows > 1
            && let Ok(Some(column)) = whole_chunk(self, inputs, rows)
        {
            return Ok(smallvec![column]);
        }
        row_by_row(self, inputs, rows)
    }
}

pub fn row_by_row(op: &(impl MultiOp + ?Sized), inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
    each_row(inputs, rows, |row| op.apply(row))
}

pub(super) fn each_row(
    inputs: &[Column],
    rows: usize,
    apply: impl Fn(&[Tensor]) -> Result<Outputs<Tensor>>,
) -> Result<Outputs<Column>> {
    let mut results: Outputs<Vec<Tensor>> = Outputs::new();
    for row in 0..rows {
        let outputs = apply(&inputs.iter().map(|input| input.row(row)).collect::<Few<_>>())?;
        results.resize_with(outputs.len(), || Vec::with_capacity(rows));
        results.iter_mut().zip(outputs).for_each(|(result, output)| result.push(output));
    }
    Ok(results.into_iter().map(Column::from_rows).collect())
}

fn checked_spec(op: &dyn Op, inputs: &[Operand]) -> Result<TensorSpec> {
    let spec = ragged_form(op, inputs).map_or_else(|| op.spec(inputs), |ragged| ragged.ragged_spec(inputs))?;
    spec.check_limits()?;
    Ok(spec)
}

fn apply(op: &dyn Op, inputs: &[Tensor]) -> Result<Tensor> {
    let operands: Few<_> = inputs.iter().map(Operand::of).collect();
    let (out, ragged) = (checked_spec(op, &operands)?, ragged_form(op, &operands));
    if ragged.is_some() || out.kind.ragged_rank() > 0 {
        inputs.iter().try_for_each(check_room_for_splits)?;
    }
    if let Some(ragged) = ragged {
        let job = Job { inputs, out: &out, lead: 0, led: &[] };
        return fitted_to(&without_overflow(op, &job, |job| ragged.run_ragged(job))?, &out);
    }
    if inputs.iter().any(|input| input.as_dense().is_none()) {
        let only_first: Few<bool> = (0..inputs.len()).map(|input| input == 0).collect();
        match op.batching(&only_first) {
            Batching::Elementwise => return elementwise(op, inputs),
            Batching::EachValue if inputs[0].as_dense().is_none() => return each_value(op, inputs),
            _ => {}
        }
    }
    run(op, &Job { inputs, out: &out, lead: 0, led: &[] })
}

fn run(op: &dyn Op, job: &Job) -> Result<Tensor> {
    let out = job.out;
    match (out.kind, out.shape.size()) {
        (Kind::Dense, Some(0)) => return Ok(Dense::zeros(out.dtype, &job.shape()).into()),
        // The spec counts only the offsets of strings, so guess their bytes from the input's.
        (Kind::Dense, Some(size)) if out.dtype.is_string() => {
            let strings = job.inputs.iter().map(Tensor::flat_values).filter(|input| input.dtype().is_string());
            let mean_length = strings.map(|input| input.bytes().len() / input.size().max(1)).min();
            check_tensor_bytes(out, mean_length.unwrap_or(0) as f64 * size as f64)?;
        }
        _ => {}
    }
    Ok(match without_overflow(op, job, |job| op.run(job))? {
        result if result.dtype() == out.dtype => result,
        result => result.with_flat_values(result.flat_values().cast(out.dtype)),
    })
}

fn without_overflow(op: &dyn Op, job: &Job, kernel: impl Fn(&Job) -> Result<Tensor>) -> Result<Tensor> {
    match op.arithmetic() {
        Some(arithmetic) if job.out.dtype.is_integer() => arithmetic.checked(job, kernel),
        _ => kernel(job),
    }
}

fn each_value(op: &dyn Op, inputs: &[Tensor]) -> Result<Tensor> {
    let mut flat: Few<Tensor> = inputs.iter().cloned().collect();
    let whole = inputs[0].ordered();
    flat[0] = whole.flat_values().clone().into();
    Ok(whole.with_flat_values(apply(op, &flat)?.flat_values().clone()))
}

/// Broadcasts a ragged axis at a time, down to the flat values.
fn elementwise(op: &dyn Op, inputs: &[Tensor]) -> Result<Tensor> {
    if inputs.iter().all(|input| input.as_ragged().is_none()) {
        return if inputs[0].as_dense().is_some() { apply(op, inputs) } else { each_value(op, inputs) };
    }
    let (rows, values) = peel(inputs)?;
    Ok(rows.with_values(elementwise(op, &values)?).into())
}

/// The form of `op` that these inputs call for, if that is its ragged one.
fn ragged_form<'a>(op: &'a dyn Op, inputs: &[Operand]) -> Option<&'a dyn RaggedOp> {
    op.on_ragged().filter(|_| inputs.iter().any(|input| input.kind.ragged_rank() > 0))
}

/// Runs a ragged kernel once on a chunk of ragged rows, if each gives a `row` that a column can hold.
fn ragged_chunk(op: &dyn RaggedOp, inputs: &[Column], row: &TensorSpec) -> Result<Option<Column>> {
    let [Column::Jagged(rows), others @ ..] = inputs else { return Ok(None) };
    let (dims, ragged_rank) = (row.shape.dims()?, row.kind.ragged_rank());
    let suits = op.takes_chunks()
        && rows.values().as_ragged().is_some()
        && others.iter().all(|other| matches!(other, Column::Constant(..)))
        && dims.iter().skip(ragged_rank + 1).all(Option::is_some);
    if !suits {
        return Ok(None);
    }
    let tensors: Few<_> = [rows.clone().into()].into_iter().chain(others.iter().map(|other| other.row(0))).collect();
    tensors.iter().try_for_each(check_room_for_splits)?;
    let mut out = row.batched(Some(rows.rows()));
    if row.kind == Kind::Dense && dims.contains(&None) {
        out.kind = Kind::Ragged(1);
    }
    let result = op.run_ragged(&Job { inputs: &tensors, out: &out, lead: 1, led: &[true] })?;
    Ok(Some(Column::slices(&fitted_to(&result, &out)?)))
}

/// Inserts axes of size 1 after the first `keep`, up to `rank`.
pub fn with_rank(dense: &Dense, keep: usize, rank: usize) -> Dense {
    let ones = std::iter::repeat_n(1, rank - dense.rank());
    dense.with_leading(keep, &dense.shape()[..keep].iter().copied().chain(ones).collect::<Dims>())
}

/// The result for all rows from one call of a kernel, if the operation and the columns allow it.
fn whole_chunk(op: &dyn Op, inputs: &[Column], rows: usize) -> Result<Option<Column>> {
    let Some(operands) = inputs.iter().map(operand).collect::<Option<Few<_>>>() else { return Ok(None) };
    let varies: Few<bool> = operands.iter().map(|operand| operand.value.is_none()).collect();
    if !varies.contains(&true) {
        return Ok(Some(Column::Constant(
            apply(op, &inputs.iter().map(|input| input.row(0)).collect::<Few<_>>())?,
            rows,
        )));
    }
    let row = checked_spec(op, &operands)?;
    if row.kind == Kind::Dense && row.shape.size().is_some_and(|size| size.saturating_mul(rows) > MOST_CHUNK_VALUES) {
        return Ok(None);
    }
    // Only the kernel for dense inputs is checked for overflow after it has run.
    let fits = || op.arithmetic().is_none_or(|arithmetic| arithmetic.fits_all_rows(inputs, row.dtype));
    if let Some(ragged) = ragged_form(op, &operands) {
        return if fits() { ragged_chunk(ragged, inputs, &row) } else { Ok(None) };
    }
    if let Some(column) = op.run_columns(inputs, &row)?.filter(|_| fits()) {
        return Ok(Some(column));
    }
    let (batching, row_rank) = (op.batching(&varies), row.shape.dims()?.len());
    let with_row_axis = |input: &Column| match (input, batching) {
        (_, Batching::Loop) => None,
        (_, Batching::Spread) => input.stacked().map(Tensor::from),
        (Column::Constant(Tensor::Ragged(_), _), Batching::Elementwise) => None,
        (Column::Constant(tensor, _), _) => Some(tensor.clone()),
        (Column::Stacked(dense), Batching::Elementwise) => Some(with_rank(dense, 1, row_rank + 1).into()),
        (Column::Stacked(dense), _) => Some(dense.clone().into()),
        // Broadcasting would put new axes before the one that varies in size.
        (Column::Jagged(ragged), Batching::Elementwise) if ragged.values().rank() < row_rank => None,
        (Column::Jagged(ragged), Batching::Elementwise | Batching::EachValue) => Some(ragged.clone().into()),
        (Column::Sparse(sparse), Batching::Elementwise | Batching::EachValue) => Some(sparse.stack(0..rows).into()),
        _ => None,
    };
    let Some(tensors) = inputs.iter().map(with_row_axis).collect::<Option<Few<_>>>() else { return Ok(None) };
    let result = match batching {
        Batching::Elementwise | Batching::EachValue => apply(op, &tensors)?,
        _ if row.kind != Kind::Dense || row.shape.size().is_none() => return Ok(None),
        _ => {
            let led = if batching == Batching::Spread { smallvec![true; inputs.len()] } else { varies };
            run(op, &Job { inputs: &tensors, out: &row.batched(Some(rows)), lead: 1, led: &led })?
        }
    };
    Ok(Some(Column::slices(&result)))
}

/// What all the rows of a column share. Separate tensors share too little to be worth a look.
fn operand(column: &Column) -> Option<Operand<'_>> {
    match column {
        Column::Constant(tensor, _) => Some(Operand::of(tensor)),
        Column::Each(_) => None,
        _ => Some(Operand { spec: column.row_spec()?, value: None, items: None }),
    }
}
