//! Fetches the items of a host's data set after the stages that only choose among them, so that those move numbers.

use crate::plan::{Dataset, Node, Remainder, Stage};

pub fn rewrite(stage: &Dataset) -> Option<Dataset> {
    let goes_by_position = match stage.node {
        Node::Shuffle(_) | Node::Take(_) | Node::Skip(_) | Node::Identity | Node::Share { .. } => true,
        Node::Shard { remainder, .. } => remainder != Remainder::Pad,
        _ => false,
    };
    let fetch = stage.inputs.first().filter(|input| goes_by_position && fetches_items(input))?;
    let numbers = &fetch.inputs[0];
    let chosen = Stage { inputs: vec![numbers.clone()], spec: numbers.spec.clone(), ..Stage::clone(stage) };
    let fetched = stage.made_by(fetch.node.clone(), vec![Dataset::new(stage.site(), chosen)]);
    Some(Dataset::new(fetch.site(), Stage { name: fetch.name, ..Stage::clone(&fetched) }))
}

pub fn fetches_items(stage: &Dataset) -> bool {
    matches!(&stage.node, Node::Map(function) if function.function.host_code().fetches_items)
}
