//! Which of a stage's elements a rank expects to need, so that it holds no others while it looks for the end.

use crate::plan::{Node, Phases};

#[derive(Clone)]
pub struct Turns {
    phases: Phases,
    rank: u64,
    /// How many of the stage's elements go into one that is dealt.
    size: u64,
}

impl Turns {
    /// For the input of `node`, given the `turns` of its own elements. None unless positions there follow from those.
    pub(super) fn before(node: &Node, turns: Option<&Turns>) -> Option<Turns> {
        match node {
            Node::Deal { phases, rank, .. } => Some(Turns { phases: phases.clone(), rank: *rank, size: 1 }),
            Node::Map(_) | Node::Keyed(_) | Node::EvenOut(_) | Node::Take(_) => turns.cloned(),
            Node::Merged(transforms) if transforms.iter().all(|transform| !transform.is_filter) => turns.cloned(),
            Node::Batch { sizes, .. } if sizes.len() == 1 => {
                turns.map(|turns| Turns { size: turns.size.saturating_mul(sizes[0] as u64), ..turns.clone() })
            }
            _ => None,
        }
    }

    /// Whether the element at `position` is the rank's, unless the end is near and the last batches are cut.
    pub(super) fn is_own(&self, position: u64) -> bool {
        let dealt = position / self.size;
        let phase = self.phases.at_position(dealt);
        (dealt - phase.position) % phase.ranks == if phase == self.phases.last() { self.rank } else { 0 }
    }
}
