//! What is known of a stage's elements before it runs, from its node and its inputs.

use std::fmt;

use super::{BatchSizes, Dataset, Node, Phase};
use crate::tensor::mix;
use crate::wording::plural;

/// The number of elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Exactly(u64),
    Endless,
    Unknown,
}

impl Size {
    pub fn exact(self) -> Option<u64> {
        if let Size::Exactly(count) = self { Some(count) } else { None }
    }

    pub fn plus(self, other: Size) -> Size {
        match (self, other) {
            (Size::Endless, _) | (_, Size::Endless) => Size::Endless,
            _ => self.map(|count| count.checked_add(other.exact()?)),
        }
    }

    /// Changes an exact size. One that overflows becomes unknown.
    pub fn map(self, change: impl FnOnce(u64) -> Option<u64>) -> Size {
        let Size::Exactly(count) = self else { return self };
        change(count).filter(|&count| i64::try_from(count).is_ok()).map_or(Size::Unknown, Size::Exactly)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Size::Exactly(count) => f.write_str(&plural(*count, "element")),
            Size::Endless => f.write_str("endless"),
            Size::Unknown => f.write_str("size unknown"),
        }
    }
}

/// Why reading a dataset to its end would never finish, even if its size is unknown.
#[derive(Clone)]
pub enum Endless {
    Surely,
    /// It repeats this one endlessly.
    UnlessEmpty(Dataset),
}

/// Whether the elements are batches, and whether they could have been smaller ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Batched {
    No,
    /// As a batching stage made them, so that some of their rows are a batch too.
    Divisible,
    /// The stage is a `map`, and only others lie between it and divisible batches.
    Mapped,
    /// Of a fixed size, or changed by a function.
    Indivisible,
}

pub fn batch_count(elements: u64, size: usize, drop_remainder: bool) -> u64 {
    if drop_remainder { elements / size as u64 } else { elements.div_ceil(size as u64) }
}

impl Node {
    pub(super) fn size(&self, inputs: &[Dataset]) -> Size {
        let input = inputs.first().map_or(Size::Unknown, |input| input.size);
        let sizes = || inputs.iter().map(|input| input.size);
        let if_endless = if input == Size::Endless { Size::Endless } else { Size::Unknown };
        match *self {
            Node::Table(ref elements) => Size::Exactly(elements.len() as u64),
            Node::SparseSlices { rows, .. } => Size::Exactly(rows as u64),
            Node::Range { count, .. } => count.map_or(Size::Endless, |count| Size::Exactly(count).map(Some)),
            Node::Numbered(ref records) => Size::Exactly(records.count()),
            Node::Mix(ref mixture) if mixture.repeats || sizes().all(|size| size == Size::Endless) => Size::Endless,
            Node::Mix(_) => Size::Unknown,
            Node::Files(ref files) => {
                let counts = files.paths.iter().map(|path| files.source.count(path));
                counts.sum::<Option<u64>>().map_or(Size::Unknown, Size::Exactly)
            }
            Node::Merged(ref transforms) if transforms.iter().any(|transform| transform.is_filter) => Size::Unknown,
            Node::Map(_) | Node::Merged(_) | Node::Keyed(_) | Node::Scan { .. } | Node::Shuffle(_) => input,
            Node::Enumerate(_) | Node::AtEpoch(_) | Node::Cache(_) | Node::CacheInFile(_) => input,
            Node::Identity | Node::NotEmpty(_) | Node::Conform | Node::Sort { .. } => input,
            Node::Join(ref table) if table.gives_one_each() => input,
            Node::Join(_) | Node::Period(_) => Size::Unknown,
            Node::Repeat(Some(0)) | Node::Take(0) => Size::Exactly(0),
            Node::Repeat(_) if input == Size::Exactly(0) => input,
            Node::Repeat(Some(count)) => input.map(|size| size.checked_mul(count)),
            // As in TensorFlow, an input of unknown size is taken not to be empty.
            Node::Repeat(None) => Size::Endless,
            Node::Take(count) if input == Size::Endless => Size::Exactly(count),
            Node::Take(count) => input.map(|size| Some(size.min(count))),
            Node::Skip(count) => input.map(|size| Some(size.saturating_sub(count))),
            Node::Shard { count: 0, .. } => Size::Unknown,
            Node::Shard { count, index, remainder } => input.map(|size| Some(remainder.count(size, count, index))),
            Node::Deal { ref phases, rank, remainder } => {
                let Phase { step, position, ranks, .. } = phases.last();
                input.map(|size| Some(step + remainder.count(size.saturating_sub(position), ranks, rank)))
            }
            Node::IgnoreErrors { .. } | Node::Bucket { .. } | Node::BudgetBatch { .. } => if_endless,
            Node::Batch { drop_remainder, .. } if let Some(sizes) = BatchSizes::of_node(self) => {
                input.map(|size| Some(sizes.count(size, drop_remainder)))
            }
            Node::Batch { ref sizes, drop_remainder, .. } => {
                let only = sizes.first().filter(|first| sizes.iter().all(|size| size == *first));
                input.map(|size| Some(batch_count(size, *only?, drop_remainder)))
            }
            Node::Unbatch { rows: Some(rows), .. } => input.map(|size| size.checked_mul(rows as u64)),
            Node::Window(windowing) | Node::Frame(windowing) => {
                input.map(|size| Some(windowing.count(size, windowing.drop_remainder)))
            }
            Node::Zip(_) => sizes().fold(Size::Endless, |shortest, size| match (shortest, size) {
                (Size::Unknown, _) | (_, Size::Unknown) => Size::Unknown,
                (Size::Endless, size) | (size, Size::Endless) => size,
                (Size::Exactly(a), Size::Exactly(b)) => Size::Exactly(a.min(b)),
            }),
            Node::Concatenate | Node::Sample { stop_on_empty: false, .. } => sizes().fold(Size::Exactly(0), Size::plus),
            Node::Sample { .. } if sizes().all(|size| size == Size::Endless) => Size::Endless,
            Node::Generator(_) | Node::Unknown | Node::Filter(_) | Node::Interleave { .. } => Size::Unknown,
            Node::TakeWhile(_) | Node::Partition { .. } | Node::Unique { .. } | Node::Resample { .. } => Size::Unknown,
            Node::Unbatch { .. } | Node::Pack(_) | Node::GroupBy { .. } | Node::WindowsByKey(_) => Size::Unknown,
            Node::Share { .. } | Node::Parts(_) => if_endless,
            Node::Choose { .. } | Node::Sample { .. } | Node::EvenOut(_) | Node::Runs { .. } => Size::Unknown,
        }
    }

    pub(super) fn endless(&self, inputs: &[Dataset], size: Size) -> Option<Endless> {
        let inherited = inputs.iter().find_map(|input| input.endless.clone());
        let unless_empty = || Endless::UnlessEmpty(inputs[0].clone());
        match (self, size) {
            (_, Size::Exactly(_)) => None,
            (Node::Repeat(None), _) if inputs[0].size == Size::Unknown => inherited.or_else(|| Some(unless_empty())),
            (_, Size::Endless) => inherited.or(Some(Endless::Surely)),
            (
                Node::Take(_) | Node::TakeWhile(_) | Node::Choose { .. } | Node::Sample { stop_on_empty: true, .. },
                _,
            ) => None,
            (Node::Zip(_) | Node::Mix(_), _) => {
                inherited.filter(|_| inputs.iter().all(|input| input.endless.is_some()))
            }
            (Node::Interleave { function, .. }, _) => {
                let inner = function.function.given_dataset();
                inherited
                    .or(inner.filter(|inner| matches!(inner.endless, Some(Endless::Surely))).map(|_| unless_empty()))
            }
            _ => inherited,
        }
    }

    pub(super) fn batched(&self, inputs: &[Dataset]) -> Batched {
        let passed_on = |inputs: &[Dataset]| {
            let kinds = [Batched::No, Batched::Divisible];
            kinds
                .into_iter()
                .find(|&kind| inputs.iter().all(|input| input.batched == kind))
                .unwrap_or(Batched::Indivisible)
        };
        match self {
            Node::Batch { drop_remainder: true, .. } | Node::Bucket { drop_remainder: true, .. } => {
                Batched::Indivisible
            }
            Node::Batch { .. } | Node::Bucket { .. } | Node::BudgetBatch { .. } => Batched::Divisible,
            Node::Unbatch { .. } | Node::Pack(_) => Batched::No,
            Node::Map(_) if inputs[0].batched == Batched::Divisible => Batched::Mapped,
            Node::Map(_) => inputs[0].batched,
            Node::Scan { .. } if inputs[0].batched != Batched::No => Batched::Indivisible,
            Node::Interleave { function, .. } => passed_on(function.function.given_dataset().as_slice()),
            _ => passed_on(inputs),
        }
    }

    /// Whether it draws on the script's seed, apart from its functions.
    pub(super) fn uses_seed(&self) -> bool {
        match self {
            Node::Shuffle(shuffling) => shuffling.seed.is_derived(),
            Node::Resample { seed, .. } | Node::Sample { seed, .. } => seed.is_derived(),
            _ => false,
        }
    }

    /// What sets the draws of later stages apart from a sibling's. Users' results depend on it, so it is frozen.
    pub(super) fn salt(&self, inputs: &[Dataset]) -> u64 {
        let salt = inputs.iter().filter(|input| input.salt != 0).fold(0, |salt, input| mix(salt, input.salt));
        match self {
            Node::Shard { count, index, .. } => mix(mix(salt, *count), *index),
            Node::Partition { share, .. } => mix(salt, share.start.to_bits()),
            Node::Period(times) => mix(salt, times.salt()),
            _ => salt,
        }
    }

    pub(super) fn file_bytes(&self, inputs: &[Dataset]) -> Option<u64> {
        let bytes = inputs.iter().try_fold(0, |sum: u64, input| sum.checked_add(input.file_bytes?))?;
        match self {
            Node::Take(_) => None,
            Node::Repeat(count) => bytes.checked_mul((*count)?),
            _ => Some(bytes),
        }
    }
}
