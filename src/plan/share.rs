//! How far back a rank can pass over the others' elements without making them.

use super::{Dataset, Node};
use crate::limits::with_stack;

/// The last stage of a plan as run whose work every rank does in full, and why. None if each does only its own.
pub fn done_by_every_rank(stage: &Dataset) -> Option<(Dataset, &'static str)> {
    let inputs = || stage.inputs.iter().find_map(|input| with_stack(|| done_by_every_rank(input)));
    let why = match &stage.node {
        _ if stage.has_effects => "it or an earlier stage may print or write",
        Node::Table(_) | Node::SparseSlices { .. } | Node::Range { .. } | Node::Unknown => return None,
        Node::CacheInFile(_) | Node::Numbered(_) | Node::Share { .. } | Node::Parts(_) => return None,
        Node::BudgetBatch { .. } | Node::Mix(_) => "it goes by the lengths of all the elements",
        Node::Files(_) if stage.size.exact().is_some() => return None,
        Node::Files(_) => "its records are found by reading; a whole `shuffle` of large, plain files would index them",
        Node::Shuffle(shuffling) => match &stage.inputs[0].node {
            Node::Table(_) | Node::CacheInFile(_) | Node::Numbered(_) => return None,
            Node::Files(files) if shuffling.buffer_size.is_none() && files.suit_an_index() => return None,
            _ => "it must hold its elements",
        },
        Node::Merged(transforms) if transforms.iter().all(|transform| !transform.is_filter) => return inputs(),
        Node::Batch { sizes, .. } if sizes.len() == 1 => return inputs(),
        Node::Sample { .. } if stage.inputs.iter().all(|input| input.endless.is_some()) => return inputs(),
        Node::Map(_) | Node::Keyed(_) | Node::Repeat(_) | Node::Take(_) | Node::Skip(_) | Node::Shard { .. } => {
            return inputs();
        }
        Node::Enumerate(_) | Node::AtEpoch(_) | Node::Identity | Node::Zip(_) | Node::Concatenate => return inputs(),
        Node::NotEmpty(_) | Node::Conform | Node::EvenOut(_) | Node::Deal { .. } | Node::Runs { .. } => {
            return inputs();
        }
        Node::Join(table) if table.gives_one_each() => return inputs(),
        Node::Join(_) | Node::Period(_) => KEEPS_SOME,
        Node::Sort { .. } => "it must see all the elements",
        Node::Generator(_) | Node::Scan { .. } => "each element depends on those before it",
        Node::Cache(_) => "each rank keeps its own",
        Node::Merged(_) | Node::Filter(_) | Node::TakeWhile(_) | Node::Partition { .. } | Node::Unique { .. } => {
            KEEPS_SOME
        }
        Node::Resample { .. } | Node::IgnoreErrors { .. } => KEEPS_SOME,
        Node::Interleave { .. } | Node::Unbatch { .. } | Node::Pack(_) | Node::Bucket { .. } => REGROUPS,
        Node::Batch { .. } | Node::Window(_) | Node::Frame(_) | Node::GroupBy { .. } | Node::WindowsByKey(_) => {
            REGROUPS
        }
        Node::Choose { .. } | Node::Sample { .. } => "an input may end at any element",
    };
    Some((stage.clone(), why))
}

const KEEPS_SOME: &str = "only running it tells which elements it keeps";
const REGROUPS: &str = "only running it tells where its elements begin";
