//! Whether a pipeline can be split at its sources, for a cluster to run the parts apart.

use super::{Failure, Pipeline};
use crate::engine::{Dataset, Size};
use crate::error::{Result, fault};
use crate::limits::with_stack;

/// The sources that read only their part of their rows. Readers do so with their files.
const ROW_SOURCES: [&str; 4] = ["from_slices", "from_tensors", "from_range", "list_files"];

/// The stages for which it makes sense to run on each part alone. The empty name is a piece of another stage.
const LOCAL: [&str; 19] = [
    "",
    "map",
    "filter",
    "flat_map",
    "interleave",
    "ignore_errors",
    "partition",
    "concatenate",
    "repeat",
    "at_epoch",
    "shuffle",
    "batch",
    "padded_batch",
    "ragged_batch",
    "sparse_batch",
    "bucket_by_sequence_length",
    "unbatch",
    "rebatch",
    "pack",
];

impl Pipeline {
    /// The most parts that would each have a row or a file to read.
    pub fn most_parts(&self) -> Result<u64, Failure> {
        most_parts(&self.dataset).map_err(|error| Failure::new(&self.session, error))
    }
}

fn most_parts(dataset: &Dataset) -> Result<u64> {
    let name = dataset.name;
    let (why, fix) = match (dataset.file_count, dataset.size) {
        (Some(files), _) => return Ok(files),
        (_, Size::Exactly(rows)) if dataset.inputs.is_empty() && ROW_SOURCES.contains(&name) => return Ok(rows),
        _ if dataset.inputs.is_empty() => {
            ("it has no files or rows to divide", "begin with a reader, `list_files`, `from_slices` or `from_range`")
        }
        (_, Size::Endless) if name == "repeat" => {
            ("it never ends", "give it a count, or loop over the epochs in Python")
        }
        _ if name == "cache" => ("each worker would keep only a part", "leave it out, and call Ray's `materialize()`"),
        _ if !LOCAL.contains(&name) => (
            "it depends on elements that other workers hold",
            "leave it out, and do the same on the Ray dataset, or inside `flat_map`",
        ),
        _ => return dataset.inputs.iter().try_fold(0, |most, input| Ok(with_stack(|| most_parts(input))?.max(most))),
    };
    Err(dataset.locate(fault!("`{name}` can't be split between workers: {why}"; "{fix}")))
}
