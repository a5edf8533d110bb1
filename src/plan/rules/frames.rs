//! `window(n) |> flat_map(w => batch(w, n))` is `frame`, which makes no dataset for each window.

use crate::plan::{Dataset, Node, Windowing};

pub fn rewrite(stage: &Dataset) -> Option<Dataset> {
    let Node::Interleave { function, cycle_length: 1, .. } = &stage.node else { return None };
    let windows = &stage.inputs[0];
    let Node::Window(windowing) = windows.node else { return None };
    let (size, drop_remainder) = function.function.batches_its_window().filter(|_| !stage.has_effects)?;
    let drop_remainder = drop_remainder || windowing.drop_remainder;
    (size == windowing.size)
        .then(|| stage.made_by(Node::Frame(Windowing { drop_remainder, ..windowing }), windows.inputs.clone()))
}
