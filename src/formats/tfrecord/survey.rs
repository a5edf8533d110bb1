//! Infers a schema from the first records of some files.

use std::collections::BTreeMap;

use super::example::{FEATURE_LISTS, FEATURES, Feature, each_entry, each_frame};
use super::wire::Malformed;
use super::{Block, Records, Schema};
use crate::error::{Result, ensure};
use crate::formats::sampling::{Amount, Sampler, sample};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{DType, Dim, TensorSpec, Tree};
use crate::wording::names;

/// What the sampled records have in common.
#[derive(Default)]
pub struct Survey {
    /// How many were sound.
    records: usize,
    features: BTreeMap<String, Tally>,
    /// None if no record is a `SequenceExample`.
    lists: Option<BTreeMap<String, Tally>>,
}

/// What is known of one feature, or of the frames of one list.
#[derive(Default)]
struct Tally {
    /// The dtype of its values, else that of its first empty list.
    dtype: Option<DType>,
    has_values: bool,
    /// None until it is seen, and then its length if that is always the same.
    length: Option<Dim>,
    /// How many records have it, and which was the last to have its key.
    present: usize,
    last_record: usize,
}

/// A feature or frame of one record: its dtype, if it states one, and its length.
type Sighting = (Option<DType>, usize);

/// A key of one record, with its feature or its frames.
type Entry<'a, T> = (&'a str, T);

impl Survey {
    /// Passes over damage, which the run will report in its place.
    pub fn of(files: &[FilePath]) -> Result<Survey> {
        let mut survey = Survey::default();
        sample(files, &mut survey).map(|_| survey)
    }

    pub fn is_empty(&self) -> bool {
        self.records == 0
    }

    pub(super) fn add(&mut self, record: &[u8]) -> Result<()> {
        let frames = |message| {
            let mut frames = Vec::new();
            each_frame(message, |frame| sight(frame).map(|frame| frames.push(frame))).map(|()| frames)
        };
        let features = entries(record, FEATURES, |message| sight(Feature::of(message)?));
        let (Ok(features), Ok(lists)) = (features, entries(record, FEATURE_LISTS, frames)) else { return Ok(()) };
        self.records += 1;
        // Backwards, because the last entry with a key is the one that counts.
        for (name, (dtype, length)) in features.into_iter().flatten().rev() {
            if let Some(tally) = unvisited(&mut self.features, name, self.records).filter(|_| dtype.is_some()) {
                tally.present += 1;
                tally.add(name, (dtype, length))?;
            }
        }
        let Some(lists) = lists else { return Ok(()) };
        let tallies = self.lists.get_or_insert_default();
        for (name, frames) in lists.into_iter().rev() {
            if let Some(tally) = unvisited(tallies, name, self.records) {
                frames.into_iter().try_for_each(|frame| tally.add(name, frame))?;
            }
        }
        Ok(())
    }

    /// `default_of` gives the spec of the value that stands in for a feature where it is absent, if any does.
    pub fn schema(&self, default_of: impl Fn(&str) -> Option<TensorSpec>) -> Result<Schema> {
        let features = Tree::record(self.features.iter().map(|(name, tally)| {
            let default = default_of(name);
            let length = match tally.present < self.records {
                true => join(tally.length, default.as_ref().and_then(|spec| spec.shape.size()).unwrap_or(0)),
                false => tally.length.flatten(),
            };
            (&**name, spec(tally.dtype.or(default.map(|spec| spec.dtype)), &[], length))
        }));
        let lists = self.lists.as_ref().map(|lists| {
            let list = |tally: &Tally| spec(tally.dtype, &[None], tally.length.unwrap_or(Some(1)));
            Tree::record(lists.iter().map(|(name, tally)| (&**name, list(tally))))
        });
        let mut schema = Schema::new(&match lists {
            Some(lists) => Tree::Tuple(vec![features, lists]),
            None => features,
        })?;
        schema.is_inferred = true;
        schema.is_spelling_checked = true;
        Ok(schema)
    }
}

impl Tally {
    fn add(&mut self, name: &str, (dtype, length): Sighting) -> Result<()> {
        if let (Some(earlier), Some(dtype), true) = (self.dtype, dtype, self.has_values && length > 0) {
            ensure!(
                dtype == earlier,
                "the feature {} holds {dtype}, but earlier it held {earlier}", names([name]);
                "leave it out of `spec=`, or state its dtype there and drop the other records with `ignore_errors`"
            );
        }
        self.dtype = if length > 0 { dtype } else { self.dtype.or(dtype) };
        self.has_values |= length > 0;
        self.length = Some(join(self.length, length));
        Ok(())
    }
}

impl Sampler for Survey {
    type File = Records;
    type Block = Block;

    const SPREADS: bool = false;

    fn open(&mut self, path: &FilePath) -> Result<Option<Records>> {
        Ok(Some(Records::new(Input::sample(path)?)))
    }

    fn next(records: &mut Records, most: usize) -> Result<Option<(Block, Amount)>> {
        Ok(records.next_block(most)?.map(Block::with_amount))
    }

    fn observe(&mut self, _: &Records, block: Block) -> Result<()> {
        for (payload, number) in block.payloads().zip(block.first..) {
            let added = payload.map_or(Ok(()), |record| self.add(record));
            added.map_err(|error| error.within(format_args!("record {number} of {}", block.path)))?;
        }
        Ok(())
    }
}

fn sight(feature: Option<Feature>) -> Result<Sighting, Malformed> {
    feature.map_or(Ok((None, 0)), |feature| Ok((Some(feature.dtype), feature.count()?)))
}

/// The entries of one of a record's maps, if it has that map.
fn entries<'a, T>(
    record: &'a [u8],
    map: u64,
    read: impl Fn(&'a [u8]) -> Result<T, Malformed>,
) -> Result<Option<Vec<Entry<'a, T>>>, Malformed> {
    let mut entries = Vec::new();
    let is_there = each_entry(record, map, |key, message| {
        entries.push((str::from_utf8(key).map_err(|_| Malformed)?, read(message)?));
        Ok::<_, Malformed>(())
    })?;
    Ok(is_there.then_some(entries))
}

/// The tally of `name`, unless `record` has had it already. Records count from 1.
fn unvisited<'a>(tallies: &'a mut BTreeMap<String, Tally>, name: &str, record: usize) -> Option<&'a mut Tally> {
    if !tallies.contains_key(name) {
        tallies.insert(name.into(), Tally::default());
    }
    let tally = tallies.get_mut(name)?;
    (std::mem::replace(&mut tally.last_record, record) != record).then_some(tally)
}

/// The size that covers the lengths so far and one more.
fn join(so_far: Option<Dim>, length: usize) -> Dim {
    Some(length).filter(|_| so_far.is_none_or(|size| size == Some(length)))
}

/// A feature that never says what it holds is taken for bytes.
fn spec(dtype: Option<DType>, leading: &[Dim], length: Dim) -> Tree<TensorSpec> {
    let last = (length != Some(1)).then_some(length.filter(|&length| length > 0));
    Tree::Leaf(TensorSpec::dense(dtype.unwrap_or(DType::Bytes), [leading, last.as_slice()].concat()))
}
