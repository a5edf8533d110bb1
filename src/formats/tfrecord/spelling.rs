//! A feature that may have any number of values is empty where it is absent. So a wrong name would pass unseen.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::example::{FEATURE_LISTS, FEATURES, each_entry};
use super::schema::{Field, Fields};
use super::wire::Malformed;
use super::{Block, Records, Schema};
use crate::error::{Culprit, Error, Result, fault};
use crate::formats::absent::{MOST_OTHERS, is_misspelling, unless_explained};
use crate::formats::sampling::{Amount, Sampler, search};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::wording::names;

impl Field {
    fn passes_for_empty(&self) -> bool {
        self.is_list || self.is_open && self.default.is_none()
    }
}

impl Schema {
    /// Refuses such a feature if no sampled record has it. If `files` are only a part of the data, each record is
    /// left to be judged by itself.
    pub fn check_spelling(&mut self, files: &[FilePath], is_part: bool) -> Result<()> {
        let wanted = self.fields().filter(|field| field.passes_for_empty());
        let mut sought = Sought { unseen: wanted.collect(), others: BTreeSet::new(), schema: self, records: 0 };
        if is_part || files.iter().any(FilePath::is_pipe) {
            return Ok(());
        }
        search(files, &mut sought)?;
        if let Some(field) = sought.unseen.first().filter(|_| sought.records > 0) {
            unless_explained("feature", &field.name, &field.name, &sought.others, false)?;
        }
        self.is_spelling_checked = true;
        Ok(())
    }

    /// Each map of a record, with our fields for it and those for the other.
    fn maps(&self) -> [(u64, &Fields, &Fields); 2] {
        [(FEATURES, &self.features, &self.lists), (FEATURE_LISTS, &self.lists, &self.features)]
    }
}

struct Sought<'a> {
    schema: &'a Schema,
    unseen: Vec<&'a Field>,
    others: BTreeSet<String>,
    /// How many were examples.
    records: usize,
}

impl Sought<'_> {
    fn add(&mut self, record: &[u8]) -> Result<()> {
        let mut misplaced = None;
        let visit = |(map, own, other): (u64, &Fields, &Fields)| {
            each_entry(record, map, |key, _| {
                let is_named = |field: &&Field| field.name.as_bytes() == key;
                if own.positions.contains_key(key) {
                    self.unseen.retain(|field| !is_named(field) || field.is_list != (map == FEATURE_LISTS));
                } else if other.positions.contains_key(key) {
                    misplaced = self.unseen.iter().copied().find(is_named).or(misplaced);
                } else if self.others.len() < MOST_OTHERS {
                    self.others.insert(String::from_utf8_lossy(key).into());
                }
                Ok::<_, Malformed>(())
            })
            .map(drop)
        };
        self.records += usize::from(self.schema.maps().into_iter().try_for_each(visit).is_ok());
        let is_unseen = |field: &&Field| self.unseen.iter().any(|unseen| std::ptr::eq(*unseen, *field));
        misplaced.filter(is_unseen).map_or(Ok(()), |field| Err(in_the_other_map(field)))
    }
}

impl Sampler for Sought<'_> {
    type File = Records;
    type Block = Block;

    fn open(&mut self, path: &FilePath) -> Result<Option<Records>> {
        Ok(Some(Records::new(Input::sample(path)?)))
    }

    fn next(records: &mut Records, most: usize) -> Result<Option<(Block, Amount)>> {
        Ok(records.next_block(most)?.map(Block::with_amount))
    }

    fn observe(&mut self, _: &Records, block: Block) -> Result<()> {
        block.payloads().flatten().try_for_each(|record| if self.is_settled() { Ok(()) } else { self.add(record) })
    }

    fn is_settled(&self) -> bool {
        self.unseen.is_empty()
    }
}

fn in_the_other_map(field: &Field) -> Error {
    let name = names([&field.name]);
    match field.is_list {
        true => {
            fault!("{name} is a feature of the context, not a feature list"; "name it in the first spec of the pair")
        }
        false => fault!(
            "{name} is a feature list of a `SequenceExample`, not a feature";
            "name it in the second of a pair of specs, `(context, sequence)`, or use `io.parse_sequence_example`"
        ),
    }
    .blaming(Culprit::Script)
}

/// Judges records one by one, where no sample has shown that the names are right.
#[derive(Default)]
pub struct Proofreader<'a> {
    /// For each key outside the spec: the positions of the fields that may be misspellings of it.
    lookalikes: FxHashMap<&'a [u8], Vec<usize>>,
}

impl<'a> Proofreader<'a> {
    /// `found` has the message of each field of `schema` in `record`, or none.
    pub fn check(&mut self, schema: &Schema, record: &'a [u8], found: &[Option<&[u8]>]) -> Result<()> {
        if !schema.fields().zip(found).any(|(field, found)| found.is_none() && field.passes_for_empty()) {
            return Ok(());
        }
        for (map, own, _) in schema.maps() {
            each_entry(record, map, |key, _| {
                if own.positions.contains_key(key) {
                    return Ok(());
                }
                let lookalikes = self.lookalikes.entry(key).or_insert_with(|| {
                    let is_alike =
                        |field: &Field| field.passes_for_empty() && is_misspelling(field.name.as_bytes(), key);
                    schema.fields().enumerate().filter(|(_, field)| is_alike(field)).map(|(at, _)| at).collect()
                });
                let absent = lookalikes.iter().find(|&&position| found[position].is_none());
                match absent.and_then(|&position| schema.fields().nth(position)) {
                    None => Ok(()),
                    Some(field) if field.name.as_bytes() == key => Err(in_the_other_map(field)),
                    Some(field) => Err(fault!(
                        "the record has no feature {}, but it has {}", names([&field.name]), names([String::from_utf8_lossy(key)]);
                        "mend the spelling; if they are two features, name both in the spec"
                    )
                    .blaming(Culprit::Script)),
                }
            })?;
        }
        Ok(())
    }
}
