//! Whether a pipeline can be split at its sources, for a cluster to run the parts apart.

use super::{Dataset, Node, Size};
use crate::error::{Result, fault};
use crate::limits::with_stack;

/// The most parts that would each have rows, or a stretch of a file, to read.
pub fn most_parts(dataset: &Dataset) -> Result<u64> {
    const NEEDS_OTHERS: (&str, &str) = (
        "it depends on elements that other workers hold",
        "leave it out, and do the same on the Ray dataset, or inside `flat_map`",
    );
    let (why, fix) = match (&dataset.node, dataset.size) {
        (Node::Files(files), _) => return Ok(files.paths.iter().map(|path| files.source.splits(path)).sum()),
        (Node::Numbered(records), _) => return Ok(records.count()),
        (Node::Mix(_) | Node::Sort { .. }, _) => NEEDS_OTHERS,
        (Node::Table(_) | Node::SparseSlices { .. } | Node::Range { .. }, Size::Exactly(rows)) => return Ok(rows),
        (Node::Table(_) | Node::SparseSlices { .. } | Node::Range { .. } | Node::Generator(_) | Node::Unknown, _) => {
            ("it has no files or rows to divide", "begin with a reader, `list_files`, `from_slices` or `from_range`")
        }
        (Node::Repeat(_), Size::Endless) => ("it never ends", "give it a count, or loop over the epochs in Python"),
        (Node::Cache(_) | Node::CacheInFile(_), _) => {
            ("each worker would keep only a part", "leave it out, and call Ray's `materialize()`")
        }
        (Node::Scan { .. } | Node::Take(_) | Node::Skip(_) | Node::TakeWhile(_) | Node::Shard { .. }, _) => {
            NEEDS_OTHERS
        }
        (Node::Unique { .. } | Node::Resample { .. } | Node::Enumerate(_) | Node::Window(_) | Node::Frame(_), _) => {
            NEEDS_OTHERS
        }
        (Node::GroupBy { .. } | Node::WindowsByKey(_) | Node::Zip(_) | Node::Choose { .. }, _) => NEEDS_OTHERS,
        (Node::Sample { .. } | Node::EvenOut(_) | Node::Deal { .. } | Node::Runs { .. }, _) => NEEDS_OTHERS,
        (
            Node::Map(_)
            | Node::Filter(_)
            | Node::Merged(_)
            | Node::Keyed(_)
            | Node::Interleave { .. }
            | Node::Shuffle(_)
            | Node::Repeat(_)
            | Node::Partition { .. }
            | Node::Period(_)
            | Node::Join(_)
            | Node::IgnoreErrors { .. }
            | Node::AtEpoch(_)
            | Node::Identity
            | Node::Batch { .. }
            | Node::Bucket { .. }
            | Node::Unbatch { .. }
            | Node::BudgetBatch { .. }
            | Node::Pack(_)
            | Node::Concatenate
            | Node::NotEmpty(_)
            | Node::Conform,
            _,
        ) => return dataset.inputs.iter().try_fold(0, |most, input| Ok(with_stack(|| most_parts(input))?.max(most))),
    };
    Err(dataset.locate(fault!("`{}` can't be split between workers: {why}", dataset.name; "{fix}")))
}
