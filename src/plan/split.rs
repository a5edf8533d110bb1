//! Whether a pipeline can be split at its sources, for a cluster's workers or a job's ranks to run the parts apart.

use super::{Dataset, Node, Size};
use crate::error::{Result, fault};
use crate::limits::with_stack;

/// The most parts that would each have rows, or a stretch of a file, to read.
pub fn most_parts(dataset: &Dataset) -> Result<u64> {
    if let Some((why, fix)) = obstacle(dataset) {
        return Err(dataset.locate(fault!("`{}` can't be split between workers: {why}", dataset.name; "{fix}")));
    }
    match &dataset.node {
        Node::Files(files) => Ok(files.paths.iter().map(|path| files.source.splits(path)).sum()),
        _ if dataset.inputs.is_empty() => Ok(dataset.size.exact().unwrap_or(0)),
        _ => dataset.inputs.iter().try_fold(0, |most, input| Ok(with_stack(|| most_parts(input))?.max(most))),
    }
}

/// Why `stage` can't run on each part of its inputs apart, and what a user of a cluster can do about that.
pub(super) fn obstacle(stage: &Dataset) -> Option<(&'static str, &'static str)> {
    const NEEDS_OTHERS: (&str, &str) = (
        "it depends on elements that other workers hold",
        "leave it out, and do the same on the Ray dataset, or inside `flat_map`",
    );
    Some(match (&stage.node, stage.size) {
        (Node::Files(_) | Node::Numbered(_), _) => return None,
        (Node::Table(_) | Node::SparseSlices { .. } | Node::Range { .. }, Size::Exactly(_)) => return None,
        (Node::Table(_) | Node::SparseSlices { .. } | Node::Range { .. } | Node::Generator(_) | Node::Unknown, _) => {
            ("it has no files or rows to divide", "begin with a reader, `list_files`, `from_slices` or `from_range`")
        }
        (Node::Repeat(_), Size::Endless) => ("it never ends", "give it a count, or loop over the epochs in Python"),
        (Node::Cache(_) | Node::CacheInFile(_), _) => {
            ("each worker would keep only a part", "leave it out, and call Ray's `materialize()`")
        }
        (Node::Mix(_) | Node::Sort { .. } | Node::Share { .. } | Node::Parts(_), _) => NEEDS_OTHERS,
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
        ) => return None,
    })
}

/// Whether `stage` batches elements that are still in their own order. Such a batch may be one sample, like a stretch
/// of a time series, so its rows must stay neighbours.
pub fn joins_neighbours(stage: &Dataset) -> bool {
    matches!(stage.node, Node::Batch { .. }) && !is_mixed(&stage.inputs[0])
}

/// Whether nothing can be told of an element from its neighbours.
pub(super) fn is_mixed(stage: &Dataset) -> bool {
    let of_inputs = || stage.inputs.iter().all(|input| with_stack(|| is_mixed(input)));
    match stage.node {
        Node::Shuffle(_) | Node::Sample { .. } | Node::Mix(_) | Node::Pack(_) => true,
        Node::Map(_) | Node::Filter(_) | Node::Keyed(_) | Node::Partition { .. } | Node::Period(_) => of_inputs(),
        Node::IgnoreErrors { .. } | Node::Repeat(_) | Node::Take(_) | Node::Skip(_) | Node::Identity => of_inputs(),
        Node::Batch { .. } | Node::Concatenate | Node::AtEpoch(_) | Node::Resample { .. } => of_inputs(),
        Node::Join(ref table) => table.gives_one_each() && of_inputs(),
        _ => false,
    }
}
