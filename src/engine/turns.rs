//! Which of a stage's elements a rank expects to need, so that it holds no others while it looks for the end.

use crate::plan::{BatchSizes, Node, Phases};

#[derive(Clone)]
pub struct Turns {
    phases: Phases,
    rank: u64,
    /// How many of the stage's elements go into one that is dealt.
    sizes: BatchSizes,
}

impl Turns {
    /// For the input of `node`, given the `turns` of its own elements. None unless positions there follow from those.
    pub(super) fn before(node: &Node, turns: Option<&Turns>) -> Option<Turns> {
        match node {
            Node::Deal { phases, rank, .. } => {
                Some(Turns { phases: phases.clone(), rank: *rank, sizes: BatchSizes::of(1) })
            }
            Node::Map(_) | Node::Keyed(_) | Node::EvenOut(_) | Node::Take(_) => turns.cloned(),
            Node::Merged(transforms) if transforms.iter().all(|transform| !transform.is_filter) => turns.cloned(),
            _ => {
                let turns = turns?;
                Some(Turns { sizes: turns.sizes.in_rows_of(&BatchSizes::of_node(node)?), ..turns.clone() })
            }
        }
    }

    /// Whether the element at `position` is the rank's, unless the end is near and the last batches are cut.
    pub(super) fn is_own(&self, position: u64) -> bool {
        let dealt = self.sizes.batch_at(position);
        let phase = self.phases.at_position(dealt);
        (dealt - phase.position) % phase.ranks == if phase == self.phases.last() { self.rank } else { 0 }
    }
}
