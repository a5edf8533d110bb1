//! Moves a whole `shuffle` before the `map`s above it, where it can then shuffle record numbers or the names of files.

use super::fetch_last::fetches_items;
use super::ignores_position;
use crate::limits::with_stack;
use crate::plan::{Dataset, Node, Shuffling, Stage};

pub fn rewrite(stage: &Dataset) -> Option<Dataset> {
    let Node::Shuffle(Shuffling { buffer_size: None, .. }) = stage.node else { return None };
    let map = &stage.inputs[0];
    let Node::Map(function) = &map.node else { return None };
    if stage.has_effects || !(ignores_position(function) || fetches_items(map)) {
        return None;
    }
    let before = &map.inputs[0];
    let shuffle = Dataset::new(stage.site(), Stage { name: stage.name, ..Stage::over(before, stage.node.clone()) });
    let shuffle = match &before.node {
        Node::Files(files) if files.suit_an_index() => shuffle,
        Node::Numbered(records) if records.is_quick_at_random() => shuffle,
        Node::Table(_) if function.reads_files => shuffle,
        _ => with_stack(|| rewrite(&shuffle))?,
    };
    Some(Dataset::new(
        map.site(),
        Stage { name: map.name, ..Stage::clone(&stage.made_by(map.node.clone(), vec![shuffle])) },
    ))
}
