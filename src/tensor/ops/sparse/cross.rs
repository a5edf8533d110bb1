//! Feature crosses: every way to take one value from the same row of each of several matrices.

use std::ops::Range;
use std::sync::Arc;

use super::bincount::row_of_each;
use super::sparse_spec;
use crate::error::{Result, bail, ensure};
use crate::interrupt;
use crate::limits::check_tensor_bytes;
use crate::tensor::{DType, Dense, Job, Kind, Op, Operand, Sparse, StringsBuilder, Tensor, TensorSpec};

/// As in TensorFlow, the parts from sparse inputs come before those from dense ones, and numbers are cut to int64.
pub struct Cross {
    pub separator: Arc<[u8]>,
}

/// The stored values of a matrix as text, in row-major order.
struct Feature {
    rows: Vec<i64>,
    words: Dense,
}

impl Feature {
    fn of(matrix: &Tensor) -> Feature {
        let matrix = matrix.ordered();
        let words = match matrix.flat_values() {
            words if words.dtype() == DType::String => words.clone(),
            numbers => numbers.ints().iter().map(i64::to_string).collect::<StringsBuilder>().into_vector(),
        };
        Feature { rows: row_of_each(&matrix), words }
    }

    fn span(&self, row: i64) -> Range<usize> {
        self.rows.partition_point(|&own| own < row)..self.rows.partition_point(|&own| own <= row)
    }
}

impl Cross {
    /// About how many bytes the crosses of one row take, with their indices and offsets.
    fn bytes(&self, features: &[Feature], row: i64) -> f64 {
        let (mut count, mut each) = (1.0, 3.0 * size_of::<i64>() as f64);
        for feature in features {
            let (span, offsets) = (feature.span(row), feature.words.strings().offsets);
            if span.is_empty() {
                return 0.0;
            }
            count *= span.len() as f64;
            each += (offsets[span.end] - offsets[span.start]) as f64 / span.len() as f64 + self.separator.len() as f64;
        }
        count * each
    }

    /// Appends the crosses of one row, in which the last feature changes fastest, and gives their number.
    fn push_row(&self, features: &[Feature], row: i64, crosses: &mut StringsBuilder) -> usize {
        let spans: Vec<_> = features.iter().map(|feature| feature.span(row)).collect();
        if spans.iter().any(Range::is_empty) {
            return 0;
        }
        let count = spans.iter().map(Range::len).product();
        for cross in 0..count {
            let mut stride = count;
            for (number, (feature, span)) in features.iter().zip(&spans).enumerate() {
                stride /= span.len();
                crosses.bytes.extend_from_slice(if number > 0 { &self.separator } else { b"" });
                crosses.bytes.extend_from_slice(feature.words.strings().get(span.start + cross / stride % span.len()));
            }
            crosses.end();
        }
        count
    }
}

impl Op for Cross {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        ensure!(!inputs.is_empty(), "`sparse.cross` needs at least one tensor"; "put some in `inputs`");
        let mut shared = None;
        for input in inputs {
            if input.kind != Kind::Dense {
                input.require_sparse()?;
            }
            let &[rows, _] = input.shape.dims()? else {
                bail!("cannot cross {}", input.spec; "give each input 2 axes: a row of values for each example");
            };
            if let (Some(shared), Some(rows)) = (shared, rows) {
                ensure!(shared == rows, "cannot cross inputs of {shared} and {rows} rows"; "give all the same first size");
            }
            shared = shared.or(rows);
        }
        Ok(sparse_spec(DType::String, [shared, None]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (sparse, dense): (Vec<_>, Vec<_>) = job.inputs.iter().partition(|input| input.as_sparse().is_some());
        let features: Vec<_> = sparse.into_iter().chain(dense).map(Feature::of).collect();
        let rows = || features[0].rows.chunk_by(i64::eq).map(|run| run[0]);
        check_tensor_bytes("the cross", rows().map(|row| self.bytes(&features, row)).sum())?;
        let (mut indices, mut crosses, mut widest) = (vec![], StringsBuilder::default(), 0);
        for row in rows() {
            interrupt::check()?;
            let count = self.push_row(&features, row, &mut crosses);
            indices.extend((0..count as i64).flat_map(|column| [row, column]));
            widest = widest.max(count);
        }
        Ok(Sparse::from_flat(indices, crosses.into_vector(), &[job.inputs[0].rows(), widest], true).into())
    }
}
