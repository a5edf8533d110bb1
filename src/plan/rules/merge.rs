//! Makes neighbouring `map`s and `filter`s one job, so that rows stay in one core's cache from the first to the last.
//!
//! A job doesn't know how many elements the jobs before it will pass on. So only the first function of a job may depend
//! on an element's position, as one that draws does.

use crate::plan::{Callback, Dataset, Node, Transform};

/// Longer chains gain nothing, and would cost the square of their length to build.
const MOST_TRANSFORMS: usize = 16;

pub fn rewrite(stage: &Dataset) -> Option<Dataset> {
    let [own] = <[Transform; 1]>::try_from(transforms(stage)?).ok()?;
    let input = &stage.inputs[0];
    if stage.has_effects || !ignores_position(&own.function) {
        return None;
    }
    let (mut all, inputs) = match (transforms(input), &input.node) {
        (Some(earlier), _) if earlier.len() < MOST_TRANSFORMS => (earlier, input.inputs.clone()),
        // Alone, it still joins the jobs that parse the files.
        (None, Node::Files(_)) => (Vec::new(), stage.inputs.clone()),
        _ => return None,
    };
    all.push(own);
    Some(stage.made_by(Node::Merged(all.into()), inputs))
}

pub fn ignores_position(function: &Callback) -> bool {
    function.random_key.is_none() && !function.is_random && function.function.fixed_graph().is_some()
}

fn transforms(stage: &Dataset) -> Option<Vec<Transform>> {
    let one =
        |function: &Callback, is_filter| vec![Transform { function: function.clone(), is_filter, site: stage.site() }];
    match &stage.node {
        Node::Map(function) => Some(one(function, false)),
        Node::Filter(function) => Some(one(function, true)),
        Node::Merged(transforms) => Some(transforms.to_vec()),
        _ => None,
    }
}
