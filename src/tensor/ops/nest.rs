//! Stacking tensors of different sizes into a ragged one.

use crate::error::{Result, ensure};
use crate::tensor::{Job, Kind, Op, Operand, Ragged, Shape, Tensor, TensorSpec};

impl Tensor {
    /// The same values with at least `rank` ragged axes. It must be dense or ragged, and have the axes.
    pub fn with_ragged_rank(&self, rank: usize) -> Tensor {
        if rank == 0 {
            return self.clone();
        }
        let ragged = self.as_ragged().cloned().unwrap_or_else(|| Ragged::from_dense(self.flat_values()));
        ragged.with_values(ragged.values().with_ragged_rank(rank - 1)).into()
    }
}

/// One row for each input. Every axis but the first is ragged.
pub struct RaggedStack;

impl Op for RaggedStack {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (first, rank) = (&inputs[0].spec, inputs[0].shape.dims()?.len());
        for input in inputs {
            ensure!(input.kind != Kind::Sparse, "cannot stack {}", input.spec; "use `sparse.concat`");
            let alike = input.shape.dims()?.len() == rank && rank > 0;
            ensure!(alike, "cannot stack {first} with {} as rows", input.spec; "give all one rank, of at least 1");
        }
        let shape = Shape::from(vec![None; rank]).prepended(Some(inputs.len()));
        Ok(TensorSpec { kind: Kind::Ragged(rank), dtype: first.dtype, shape })
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let rows: Vec<_> = job.inputs.iter().map(|row| row.with_ragged_rank(job.out.kind.ragged_rank() - 1)).collect();
        Ok(Ragged::from_rows(&rows.iter().collect::<Vec<_>>()).into())
    }
}
