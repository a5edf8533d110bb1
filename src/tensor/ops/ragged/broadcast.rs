//! Broadcasting ragged tensors against each other and against dense ones.

use super::rows::{expanded, repeated, require_same_lengths, rows_of};
use crate::error::Result;
use crate::tensor::{Ragged, Tensor};

/// Strips the first ragged axis from inputs that broadcast together, of which one must be ragged.
/// Gives that axis, and what each input contributes to each of the values under it.
pub fn peel(inputs: &[Tensor]) -> Result<(Ragged, Vec<Tensor>)> {
    let rank = inputs.iter().map(Tensor::rank).max().unwrap_or(0);
    let first_sizes = inputs.iter().filter(|input| input.rank() == rank).map(Tensor::rows);
    let count = first_sizes.filter(|&rows| rows != 1).min().unwrap_or(1);
    let in_full = |input: &Tensor| (input.rank()..rank).try_fold(input.clone(), |input, _| expanded(&input, 0));
    let spread = |input: Tensor| match input.rows() {
        1 if count != 1 => repeated(&input, std::iter::once(count)).map(|input| rows_of(&input)),
        _ => Ok(rows_of(&input)),
    };
    let leader = inputs.iter().rev().filter(|input| input.as_ragged().is_some()).max_by_key(|input| input.rank());
    let leader = leader.expect("a ragged input");
    let model = spread(in_full(leader)?)?;
    let values = |input: &Tensor| match in_full(input)? {
        _ if std::ptr::eq(input, leader) => Ok(model.values().clone()),
        Tensor::Dense(dense) if dense.shape()[..2] == [1, 1] => Ok(dense.with_leading(2, &[]).into()),
        Tensor::Dense(dense) if dense.shape()[..2] == [model.rows(), 1] => {
            repeated(&dense.with_leading(2, &[model.rows()]).into(), model.lengths())
        }
        input => {
            let rows = spread(input)?;
            require_same_lengths(&model, &rows, "combine two tensors value by value")?;
            Ok(rows.values().clone())
        }
    };
    let values = inputs.iter().map(values).collect::<Result<_>>()?;
    Ok((model, values))
}
