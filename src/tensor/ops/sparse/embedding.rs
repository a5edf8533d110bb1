//! Looking up rows of a dense table, and combining groups of them.

use super::entries::{require_alike, values_beside};
use super::matmul::{Terms, check_splits};
use crate::error::{Result, bail, ensure};
use crate::tensor::number::with_float;
use crate::tensor::sparse::splits_of;
use crate::tensor::{Batching, DType, Dense, Dim, Handling, Job, Kind, Op, Operand, Shape, Tensor, TensorSpec};
use crate::wording::plural;

/// How the weighted rows of a group become one. A group whose divisor is zero gives zeros.
#[derive(Clone, Copy, PartialEq)]
pub enum Combiner {
    Sum,
    /// The sum over that of the weights.
    Mean,
    /// The sum over the Euclidean length of the weights.
    SqrtN,
}

impl Combiner {
    /// The spec of `groups` combined rows of `table`.
    fn spec(self, name: &str, table: &Operand, groups: Dim) -> Result<TensorSpec> {
        match self {
            Combiner::Sum => table.require(name, "numbers", DType::is_number)?,
            _ => table.require(name, "floats to be averaged", DType::is_float)?,
        }
        Ok(table.with_shape(row_shape(name, table)?.prepended(groups)))
    }

    /// With no weights, each is 1. The ids are in bounds.
    fn combine(self, table: &Dense, splits: &[i64], ids: &[i64], weights: Option<Dense>) -> Dense {
        let weights = weights.unwrap_or_else(|| Dense::vector(vec![1u8; ids.len()])).cast(table.dtype());
        let sums = Terms { splits, ids, stride: 1, weights: &weights }.sums(table);
        if self == Combiner::Sum {
            return sums;
        }
        let weights = weights.widened();
        with_float!(sums.dtype(), T => {
            let mut values = sums.values::<T>().to_vec();
            for (row, ends) in values.chunks_exact_mut(sums.row_size().max(1)).zip(splits.windows(2)) {
                let own = weights.values::<T>()[ends[0] as usize..ends[1] as usize].iter();
                let divisor = if self == Combiner::Mean { own.sum() } else { own.map(|weight| weight * weight).sum::<T>().sqrt() };
                row.iter_mut().for_each(|value| *value = if divisor == 0.0 { 0.0 } else { *value / divisor });
            }
            Dense::new(sums.shape(), values)
        })
    }
}

fn row_shape(name: &str, table: &Operand) -> Result<Shape> {
    ensure!(!table.dense_dims()?.is_empty(), "`{name}` is the scalar {}", table.spec; "give it a row for each id");
    Ok(table.row().shape)
}

fn check_ids(ids: &[i64], table: &Dense) -> Result<()> {
    let rows = table.shape()[0];
    if let Some(entry) = ids.iter().position(|&id| id as usize >= rows) {
        bail!(
            "entry {entry} has the id {}, but the table has {}", ids[entry], plural(rows, "row");
            "use ids from 0 and below {rows}; `lookup` gives -1 for an unknown key unless it has `num_oov_buckets`"
        );
    }
    Ok(())
}

fn require_max_norm(table: &Operand, max_norm: &Operand) -> Result<()> {
    table.require("params", "floats to have a `max_norm`", DType::is_float)?;
    max_norm.require("max_norm", "a number", DType::is_number)?;
    max_norm.require_scalar("max_norm")
}

/// The rows at `ids`, each scaled down to a Euclidean length of `max_norm` if it is longer.
fn looked_up(table: &Dense, ids: &[i64], max_norm: Option<&Tensor>) -> Result<Dense> {
    check_ids(ids, table)?;
    table.spec().row().batched(Some(ids.len())).check_limits()?;
    let rows = table.take(&ids.iter().map(|&id| id as usize).collect::<Vec<_>>());
    let Some(max_norm) = max_norm else { return Ok(rows) };
    let rows = rows.widened();
    with_float!(rows.dtype(), T => {
        let (mut values, most) = (rows.values::<T>().to_vec(), max_norm.flat_values().cast(rows.dtype()).values::<T>()[0]);
        for row in values.chunks_exact_mut(rows.row_size().max(1)) {
            let length = row.iter().map(|value| value * value).sum::<T>().sqrt();
            if length > most {
                row.iter_mut().for_each(|value| *value = *value * most / length);
            }
        }
        Ok(Dense::new(rows.shape(), values))
    })
}

/// Inputs: dense or ragged ids, the table, and perhaps a `max_norm`.
pub struct Lookup;

impl Op for Lookup {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (ids, table) = (&inputs[0], &inputs[1]);
        ensure!(ids.kind != Kind::Sparse, "`ids` is {}", ids.spec; "use `embedding_lookup_sparse`, or look up its `.values`");
        ids.require_indices("ids")?;
        inputs.get(2).map_or(Ok(()), |max_norm| require_max_norm(table, max_norm))?;
        let shape = [ids.shape.dims()?, row_shape("params", table)?.dims()?].concat();
        Ok(ids.with_dtype(table.dtype).with_shape(shape))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        Ok(looked_up(job.dense(1), &job.dense(0).ints(), job.inputs.get(2))?.reshaped(&job.shape()).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }

    fn handling(&self) -> Handling {
        Handling::COMPUTES
    }
}

/// One combined row for each row of ids. Inputs: the table, sparse or ragged ids, their weights if `weighted`,
/// and perhaps a `max_norm`.
pub struct LookupBags {
    pub combiner: Combiner,
    pub weighted: bool,
}

impl Op for LookupBags {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (table, ids) = (&inputs[0], &inputs[1]);
        let rows = match (ids.kind, ids.shape.dims()?) {
            (Kind::Sparse, &[rows, ..]) | (Kind::Ragged(_), &[rows, _]) => rows,
            _ => bail!("`sp_ids` is {}", ids.spec; "give a sparse or ragged matrix of ids, or use `embedding_lookup`"),
        };
        ids.require("sp_ids", "integers", DType::is_integer)?;
        if self.weighted {
            inputs[2].require("sp_weights", "numbers", DType::is_number)?;
            require_alike(ids, &inputs[2])?;
        }
        inputs.get(2 + usize::from(self.weighted)).map_or(Ok(()), |max_norm| require_max_norm(table, max_norm))?;
        self.combiner.spec("params", table, rows)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (table, bags) = (job.dense(0), job.inputs[1].ordered());
        check_ids(&job.inputs[1].flat_values().ints(), table)?;
        check_splits(bags.rows())?;
        let splits = bags
            .as_sparse()
            .map_or_else(|| job.ragged(1).splits().to_vec(), |bags| bags.row_splits(0..bags.shape()[0]));
        let weights = self.weighted.then(|| values_beside(&bags, &job.inputs[2])).transpose()?;
        let ids = bags.flat_values().ints();
        let (table, ids) = match job.inputs.get(2 + usize::from(self.weighted)) {
            None => (table.clone(), ids),
            max_norm => (looked_up(table, &ids, max_norm)?, (0..ids.len() as i64).collect()),
        };
        Ok(self.combiner.combine(&table, &splits, &ids, weights).into())
    }
}

/// Combines the rows of `data` at `indices` by their sorted `segment_ids`. A fourth input is `num_segments`.
pub struct Segment(pub Combiner);

impl Op for Segment {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let [indices, ids] = [(1, "indices"), (2, "segment_ids")].map(|(input, name)| {
            inputs[input].require_indices(name)?;
            inputs[input].vector_length(name, "one number for each row to take")
        });
        if let (Some(indices), Some(ids)) = (indices?, ids?) {
            ensure!(indices == ids, "found {} and {}", plural(indices, "index"), plural(ids, "segment id"); "give one id for each index");
        }
        let count = inputs.get(3).map_or(Ok(None), |count| count.count("num_segments"))?;
        // A result with no values is made without the kernel, which must see any ids to refuse them.
        self.0.spec("data", &inputs[0], count.filter(|&count| count > 0))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (data, indices, ids) = (job.dense(0), job.dense(1).ints(), job.dense(2).ints());
        check_ids(&indices, data)?;
        if let Some(entry) = (0..ids.len()).find(|&entry| ids[entry] < if entry == 0 { 0 } else { ids[entry - 1] }) {
            bail!("entry {entry} has the segment id {}, which is out of order", ids[entry]; "use ids from 0 that never fall; sort them with `argsort`");
        }
        let needed = ids.last().map_or(0, |&last| last as usize + 1);
        let count = if job.inputs.len() > 3 { job.int(3) as usize } else { needed };
        ensure!(needed <= count, "segment id {} is out of range: `num_segments` is {count}", needed - 1; "raise `num_segments`");
        check_splits(count)?;
        job.out.row().batched(Some(count)).check_limits()?;
        Ok(self.0.combine(data, &splits_of(ids.iter().map(|&id| id as usize), count), &indices, None).into())
    }
}
