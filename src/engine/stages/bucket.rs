//! `bucket_by_sequence_length`.

use std::sync::Arc;

use super::collate;
use super::groups::{Group, Groups};
use super::keyed::{keyed, numbers, split_keys};
use crate::engine::{Context, Cursor, Feed, Feeder, Pipelined, Reader, Step, Stream, misfit};
use crate::error::{Result, ensure, fault};
use crate::plan::{Bucket, Callback, Chunk, Dataset, ElementSpec, Node, Stage};
use crate::tensor::{Kind, TensorSpec};

pub fn bucket(input: &Dataset, length: &Callback, buckets: Vec<Bucket>, drop_remainder: bool) -> Result<Stage> {
    let is_number =
        |spec: &TensorSpec| spec.dtype.is_number() && spec.kind == Kind::Dense && spec.shape.rank().unwrap_or(0) == 0;
    let fits = length.spec == ElementSpec::UNKNOWN || length.spec.as_tensor().is_some_and(is_number);
    ensure!(fits, "the function of `{}` must return one number, found {}", length.stage, length.spec; "return a length or a duration");
    let mut specs = buckets.iter().filter_map(|bucket| {
        Some(bucket.collate.as_ref()?.spec(input.spec(), drop_remainder.then_some(bucket.batch_size)))
    });
    let first =
        specs.next().unwrap_or_else(|| Err(fault!("there is no bucket to pad to"; "give at least one boundary")))?;
    let spec = specs.try_fold(first, |joined, spec| joined.join(&spec?))?;
    Ok(Stage::new(Node::Bucket { buckets: buckets.into(), drop_remainder }, &[&keyed(input, length)], spec))
}

pub fn open(input: Reader, buckets: &Arc<[Bucket]>, drop_remainder: bool, context: &Context) -> Box<dyn Stream> {
    Pipelined::new(Bucketer { input, buckets: buckets.clone(), groups: Groups::default(), drop_remainder }, context)
        .boxed()
}

struct Bucketer {
    input: Reader,
    buckets: Arc<[Bucket]>,
    groups: Groups,
    drop_remainder: bool,
}

impl Bucketer {
    /// Gives the batches that these elements fill, in order, each with its bucket as its key.
    fn deal(&mut self, pairs: &Chunk) -> Result<Vec<Result<Group>>> {
        let ((elements, lengths), first) = (split_keys(pairs), self.input.position() - pairs.len() as u64);
        let lengths = numbers(&lengths, "a length")?;
        let lengths = lengths.values::<f64>();
        let bucket_of = |length: &f64| {
            self.buckets.partition_point(|bucket| bucket.boundary.is_some_and(|end| end <= *length)) as i64
        };
        Ok(self.groups.deal(&elements, lengths.iter().map(bucket_of), |number, row| {
            let bucket = &self.buckets[number as usize];
            ensure!(
                bucket.collate.is_some(),
                "element {} has length {}, so there is no boundary to pad it to", first + row as u64, lengths[row];
                "add a larger boundary, or filter out long elements"
            );
            Ok(bucket.batch_size)
        }))
    }
}

impl Feeder for Bucketer {
    fn feed(&mut self, _: usize, demand: u64) -> Result<Feed> {
        // When a bucket will fill isn't known, so a small demand is doubled until one does.
        let batches = match self.input.next(demand.max(self.input.position()))? {
            Step::Rows(pairs) => self.deal(&pairs)?,
            Step::End
                if !self.drop_remainder
                    && let rest = self.groups.rest()
                    && !rest.is_empty() =>
            {
                rest
            }
            step => return Ok(step.into()),
        };
        if batches.is_empty() {
            return Ok(Feed::Again);
        }
        let buckets = self.buckets.clone();
        Ok(Feed::job(batches.len(), move || {
            let pieces = batches.into_iter().map(|batch| {
                let Group { key, parts, rows, .. } = batch?;
                let way = buckets[key as usize].collate.as_deref().expect("a bucket that takes elements");
                let note = || format!("counting from the start of a batch of bucket {key}");
                collate(way, &parts, rows, 0).remove(0).map_err(|error| error.with_note(note()))
            });
            pieces.collect()
        }))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        self.groups.save(self.input.mark())
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let fits = |&[key, _]: &[u64; 2]| self.buckets.get(key as usize).is_some_and(|bucket| bucket.collate.is_some());
        if !cursor.numbers.as_chunks().0.iter().all(fits) {
            return Err(misfit());
        }
        self.input.restore(self.groups.load(cursor)?)
    }
}
