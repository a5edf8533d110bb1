//! Counting integers of any size.

use super::entries::{require_alike, values_beside};
use super::reduce::coalesced;
use super::sparse_spec;
use crate::error::{Result, bail, ensure};
use crate::tensor::ops::reduce::Reduction;
use crate::tensor::{Arithmetic, DType, Dense, Dims, Job, Op, Operand, Shape, Tensor, TensorSpec};

/// Inputs: values of any kind, a number of bins, and optionally weights that lie as the values do.
pub struct Bincount {
    /// Counts each row of a matrix by itself.
    pub by_row: bool,
    /// Whether the number of bins is a `maxlength`, which is exact, or a `minlength`.
    pub capped: bool,
    /// Gives 1 for any count.
    pub binary: bool,
}

impl Op for Bincount {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let values = &inputs[0];
        values.require_indices("values")?;
        let bins = inputs[1].count(if self.capped { "maxlength" } else { "minlength" })?.filter(|_| self.capped);
        let shape = match values.shape.dims()? {
            &[rows, _] if self.by_row => Shape::from([rows, bins]),
            [_, _, ..] if self.by_row => {
                bail!("`axis=-1` needs at most 2 axes, found {}", values.spec; "reshape it to a matrix")
            }
            _ => Shape::from([bins]),
        };
        let Some(weights) = inputs.get(2) else {
            return Ok(sparse_spec(if values.dtype == DType::Int32 { DType::Int32 } else { DType::Int64 }, shape));
        };
        ensure!(!self.binary, "`binary_output` and `weights` are both given"; "drop one of them");
        weights.require("weights", "numbers", DType::is_number)?;
        require_alike(values, weights)?;
        Ok(sparse_spec(weights.dtype, shape))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (values, bins) = (job.inputs[0].ordered(), job.int(1));
        let numbers = values.flat_values().ints();
        if let Some(number) = numbers.iter().find(|&&number| number < 0 || number == i64::MAX && !self.capped) {
            bail!("cannot count the value {number}"; "use values from 0 to {}, or `unique_with_counts`", i64::MAX - 1);
        }
        let bins =
            if self.capped { bins } else { numbers.iter().fold(bins.max(1), |bins, &number| bins.max(number + 1)) };
        let counted: Vec<_> = (0..numbers.len()).filter(|&at| numbers[at] < bins).collect();
        let (indices, shape): (Vec<_>, Dims) = if job.out.shape.rank() == Some(2) {
            let rows = row_of_each(&values);
            (
                counted.iter().flat_map(|&at| [rows[at], numbers[at]]).collect(),
                [values.rows(), bins as usize][..].into(),
            )
        } else {
            (counted.iter().map(|&at| numbers[at]).collect(), [bins as usize][..].into())
        };
        let weights = match job.inputs.get(2) {
            Some(weights) => values_beside(&values, weights)?.take(&counted),
            None => Dense::vector(vec![1i64; counted.len()]),
        };
        let reduction = if self.binary { Reduction::Max } else { Reduction::Sum };
        Ok(coalesced(&Dense::new(&[counted.len(), shape.len()], indices), &weights, &shape, reduction).into())
    }

    fn arithmetic(&self) -> Option<Arithmetic> {
        Some(Arithmetic::Sums(2))
    }
}

/// The row of each stored value of a matrix.
pub(super) fn row_of_each(matrix: &Tensor) -> Vec<i64> {
    match matrix {
        Tensor::Dense(dense) => (0..dense.size()).map(|at| (at / dense.shape()[1]) as i64).collect(),
        Tensor::Sparse(sparse) => sparse.positions().map(|index| index[0]).collect(),
        Tensor::Ragged(ragged) => {
            ragged.lengths().zip(0..).flat_map(|(length, row)| std::iter::repeat_n(row, length)).collect()
        }
    }
}
