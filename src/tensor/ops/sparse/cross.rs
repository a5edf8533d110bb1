//! Feature crosses: every way to take one value from the same row of each of several matrices.

use std::ops::Range;
use std::sync::Arc;

use super::bincount::row_of_each;
use super::sparse_spec;
use crate::error::{Result, bail, ensure};
use crate::interrupt;
use crate::limits::check_tensor_bytes;
use crate::tensor::ops::buckets::CrossHash;
use crate::tensor::{DType, Dense, Job, Op, Operand, Sparse, StringsBuilder, Tensor, TensorSpec};

/// As in TensorFlow, numbers are cut to int64.
pub struct Cross {
    pub crossing: Crossing,
    /// Whether the parts from sparse inputs come before those from dense ones, as in TensorFlow's `sparse.cross`.
    pub puts_sparse_first: bool,
}

pub enum Crossing {
    /// By this separator.
    Joined(Arc<[u8]>),
    Hashed(CrossHash),
}

/// The stored values of a matrix, in row-major order.
struct Feature {
    rows: Vec<i64>,
    values: Dense,
}

impl Feature {
    fn of(matrix: &Tensor, as_text: bool) -> Feature {
        let matrix = matrix.ordered();
        let values = match matrix.flat_values() {
            values if values.dtype() == DType::String || !as_text => values.clone(),
            numbers => numbers.ints().iter().map(i64::to_string).collect::<StringsBuilder>().into_vector(),
        };
        Feature { rows: row_of_each(&matrix), values }
    }

    fn span(&self, row: i64) -> Range<usize> {
        self.rows.partition_point(|&own| own < row)..self.rows.partition_point(|&own| own <= row)
    }
}

/// Which value of each feature is in each cross of a row. The last feature changes fastest.
fn picks(features: &[Feature], row: i64, picks: &mut Vec<usize>) -> usize {
    let spans: Vec<_> = features.iter().map(|feature| feature.span(row)).collect();
    let count = if spans.iter().any(Range::is_empty) { 0 } else { spans.iter().map(Range::len).product() };
    for cross in 0..count {
        let mut stride = count;
        picks.extend(spans.iter().map(|span| {
            stride /= span.len();
            span.start + cross / stride % span.len()
        }));
    }
    count
}

impl Crossing {
    /// About how many bytes the crosses of one row take, with their indices and picks.
    fn bytes(&self, features: &[Feature], row: i64) -> f64 {
        let (mut count, mut each) = (1.0, ((3 + features.len()) * size_of::<i64>()) as f64);
        for feature in features {
            let span = feature.span(row);
            if span.is_empty() {
                return 0.0;
            }
            count *= span.len() as f64;
            if let Crossing::Joined(separator) = self {
                let offsets = feature.values.strings().offsets;
                each += (offsets[span.end] - offsets[span.start]) as f64 / span.len() as f64 + separator.len() as f64;
            }
        }
        count * each
    }

    fn values(&self, features: &[Feature], picks: &[usize]) -> Dense {
        let crosses = picks.chunks(features.len());
        match self {
            Crossing::Joined(separator) => {
                let mut joined = StringsBuilder::default();
                for cross in crosses {
                    for (number, (feature, &pick)) in features.iter().zip(cross).enumerate() {
                        joined.bytes.extend_from_slice(if number > 0 { separator } else { b"" });
                        joined.bytes.extend_from_slice(feature.values.strings().get(pick));
                    }
                    joined.end();
                }
                joined.into_vector()
            }
            Crossing::Hashed(hash) => {
                let parts: Vec<_> = features.iter().map(|feature| CrossHash::parts(&feature.values)).collect();
                let of = |cross: &[usize]| {
                    parts.iter().zip(cross).map(|(parts, &pick)| parts[pick]).fold(hash.key, CrossHash::extended)
                };
                Dense::vector(crosses.map(|cross| hash.bucket(of(cross))).collect())
            }
        }
    }
}

impl Op for Cross {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        ensure!(!inputs.is_empty(), "a cross needs at least one tensor"; "put some in `inputs`");
        let (mut shared, is_hashed) = (None, matches!(self.crossing, Crossing::Hashed(_)));
        for input in inputs {
            let &[rows, _] = input.shape.dims()? else {
                bail!("cannot cross {}", input.spec; "give each input 2 axes: a row of values for each example");
            };
            if let (Some(shared), Some(rows)) = (shared, rows) {
                ensure!(shared == rows, "cannot cross inputs of {shared} and {rows} rows"; "give all the same first size");
            }
            is_hashed.then(|| CrossHash::require_hashable(input)).transpose()?;
            shared = shared.or(rows);
        }
        Ok(sparse_spec(if is_hashed { DType::Int64 } else { DType::String }, [shared, None]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let mut inputs: Vec<_> = job.inputs.iter().collect();
        inputs.sort_by_key(|input| self.puts_sparse_first && input.as_dense().is_some());
        let as_text = matches!(self.crossing, Crossing::Joined(_));
        let features: Vec<_> = inputs.into_iter().map(|input| Feature::of(input, as_text)).collect();
        let rows = || features[0].rows.chunk_by(i64::eq).map(|run| run[0]);
        check_tensor_bytes("the cross", rows().map(|row| self.crossing.bytes(&features, row)).sum())?;
        let (mut indices, mut chosen, mut widest) = (vec![], vec![], 0);
        for row in rows() {
            interrupt::check()?;
            let count = picks(&features, row, &mut chosen);
            indices.extend((0..count as i64).flat_map(|column| [row, column]));
            widest = widest.max(count);
        }
        let values = self.crossing.values(&features, &chosen);
        Ok(Sparse::from_flat(indices, values, &[job.inputs[0].rows(), widest], true).into())
    }
}
