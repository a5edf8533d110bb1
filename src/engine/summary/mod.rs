//! Summaries of a whole pass, gathered side by side. None depends on chunks or threads.

mod counts;
mod quantiles;

use std::ops::Range;
use std::sync::Arc;

use self::counts::Counts;
use self::quantiles::Quantiles;
use super::pool::Pool;
use super::{Reader, UNBOUNDED};
use crate::error::{Result, ensure};
use crate::memory;
use crate::plan::ElementSpec;
use crate::tensor::{DType, Dense, Dims, Moments, Shape, TensorSpec, TimeUnit};

/// Each summary takes this much of the elements at a go, so that its tables stay in the processor's cache.
const ROUND_BYTES: usize = if cfg!(test) { 1 << 10 } else { 16 << 20 };

/// A shape is the last axes, which are kept apart.
#[derive(Clone)]
pub enum Request {
    Moments { shape: Dims, dtype: DType },
    Quantiles { shape: Dims, dtype: DType, buckets: usize },
    Counts { dtype: DType, top: usize, min_count: i64 },
}

trait Summary: Send {
    fn add(&mut self, values: &Dense) -> Result<()>;

    /// In the order of [`Request::results`].
    fn finish(&mut self) -> Result<Vec<Dense>>;
}

impl Summary for Moments {
    fn add(&mut self, values: &Dense) -> Result<()> {
        Moments::add(self, values)
    }

    fn finish(&mut self) -> Result<Vec<Dense>> {
        Ok(Moments::finish(self).into())
    }
}

/// The dtype of what lies between values of `dtype`, as their mean does.
fn between(dtype: DType) -> DType {
    match dtype {
        DType::Date => DType::Timestamp(TimeUnit::Microsecond, None),
        _ if dtype.is_time() => dtype.with_unit(TimeUnit::Microsecond),
        _ => DType::Float64,
    }
}

/// Statistics of times are gathered as float64 microseconds.
fn in_dtype(result: &Dense, dtype: DType) -> Dense {
    if dtype.is_time() && result.dtype().is_float() { result.nan_as_missing().cast(dtype) } else { result.clone() }
}

impl Request {
    pub fn results(&self) -> Vec<(&'static str, TensorSpec)> {
        match self {
            Request::Moments { shape, dtype } => {
                let dtype = |name| match name {
                    "count" => DType::Int64,
                    "std" if dtype.is_time() => DType::Duration(TimeUnit::Microsecond),
                    _ => between(*dtype),
                };
                Moments::NAMES.map(|name| (name, TensorSpec::dense(dtype(name), Shape::of(shape)))).into()
            }
            Request::Quantiles { shape, dtype, buckets } => {
                vec![("quantiles", TensorSpec::dense(between(*dtype), Shape::of(shape).appended(Some(buckets - 1))))]
            }
            &Request::Counts { dtype, .. } => {
                vec![("values", TensorSpec::dense(dtype, [None])), ("counts", TensorSpec::dense(DType::Int64, [None]))]
            }
        }
    }

    fn start(&self, budget: u64) -> Result<Box<dyn Summary>> {
        Ok(match self {
            Request::Moments { shape, .. } => Box::new(Moments::new(shape.clone())?),
            Request::Quantiles { shape, buckets, .. } => Box::new(Quantiles::new(shape.clone(), *buckets)?),
            &Request::Counts { dtype, top, min_count } => Box::new(Counts::new(dtype, top, min_count, budget)),
        })
    }
}

/// The results of each request, which is for some of the leaves of `spec`.
pub fn gather(
    mut reader: Reader,
    spec: &ElementSpec,
    requests: &[(Range<usize>, Request)],
    threads: usize,
) -> Result<Vec<Vec<Dense>>> {
    let tables = requests.iter().filter(|(_, request)| matches!(request, Request::Counts { .. })).count();
    let start = |(_, request): &(_, Request)| request.start(memory::budget() / tables.max(1) as u64);
    let (mut summaries, mut pool) = (requests.iter().map(start).collect::<Result<Vec<_>>>()?, None);
    loop {
        let (round, is_last) = next_round(&mut reader, spec)?;
        if !is_last && threads > 1 && requests.len() > 1 {
            pool.get_or_insert_with(|| Pool::new(threads - 1));
        }
        let round = Arc::new(round);
        let tasks = summaries.into_iter().zip(requests).map(|(mut summary, (leaves, _))| {
            let (round, leaves) = (round.clone(), leaves.clone());
            move || {
                round[leaves].iter().flatten().try_for_each(|values| summary.add(values))?;
                Ok((if is_last { summary.finish()? } else { vec![] }, summary))
            }
        });
        let results: Vec<_>;
        (results, summaries) = run_all(pool.as_ref(), tasks)?.into_iter().unzip();
        if is_last {
            let typed = |(results, (_, request)): (&Vec<Dense>, &(_, Request))| {
                results.iter().zip(request.results()).map(|(result, (_, spec))| in_dtype(result, spec.dtype)).collect()
            };
            return Ok(results.iter().zip(requests).map(typed).collect());
        }
    }
}

/// The values of each leaf, and whether the pass has ended.
fn next_round(reader: &mut Reader, spec: &ElementSpec) -> Result<(Vec<Vec<Dense>>, bool)> {
    let (mut round, mut bytes) = (vec![Vec::new(); spec.leaves().len()], 0);
    while bytes < ROUND_BYTES {
        let Some(chunk) = reader.next_chunk(UNBOUNDED)? else { return Ok((round, true)) };
        let (columns, mut leaves) = (chunk.columns("a summary")?, Vec::new());
        ensure!(spec.align(&columns, &mut leaves), "the elements differ in structure"; "give all the same fields");
        round.iter_mut().zip(leaves).for_each(|(values, column)| values.extend(column.flat_values()));
        bytes += chunk.len() * chunk.row_bytes() + chunk.column_count() * size_of::<Dense>();
    }
    Ok((round, false))
}

fn run_all<T: Send + 'static>(
    pool: Option<&Pool>,
    tasks: impl Iterator<Item = impl FnOnce() -> Result<T> + Send + 'static>,
) -> Result<Vec<T>> {
    let Some(pool) = pool else { return tasks.map(|task| task()).collect() };
    let pending: Vec<_> = tasks.map(|task| pool.submit(task)).collect();
    pending.iter().map(|result| pool.wait(result)?).collect()
}
