//! How a pass has been dealt to ranks, whose number may change at each resume.

use std::sync::Arc;

/// From its start on, each step deals one element to each of so many ranks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Phase {
    pub step: u64,
    /// Among the elements of all ranks.
    pub position: u64,
    pub ranks: u64,
    /// Whether the pass was made longer at its start, so that no earlier step came near the present end.
    pub is_extension: bool,
}

/// In order, and the first from the start.
#[derive(Clone, Debug, PartialEq)]
pub struct Phases(Arc<[Phase]>);

impl Phases {
    pub fn of(ranks: u64) -> Phases {
        Phases([Phase { step: 0, position: 0, ranks, is_extension: false }].into())
    }

    /// None unless they are such.
    pub fn new(all: Vec<Phase>) -> Option<Phases> {
        let is_sound = all.first().is_some_and(|first| (first.step, first.position) == (0, 0))
            && all.iter().all(|phase| phase.ranks > 0)
            && all.is_sorted_by(|a, b| a.step <= b.step && a.position <= b.position);
        is_sound.then(|| Phases(all.into()))
    }

    pub fn all(&self) -> &[Phase] {
        &self.0
    }

    pub fn then(&self, next: Phase) -> Phases {
        let earlier = self.0.iter().filter(|phase| phase.step <= next.step && phase.position <= next.position);
        Phases(earlier.copied().chain([next]).collect())
    }

    pub fn last(&self) -> Phase {
        self.0[self.0.len() - 1]
    }

    /// Whether there have ever been several ranks.
    pub fn are_dealt(&self) -> bool {
        self.0.iter().any(|phase| phase.ranks > 1)
    }

    pub fn at_step(&self, step: u64) -> Phase {
        self.0[self.0.partition_point(|phase| phase.step <= step) - 1]
    }

    pub fn at_position(&self, position: u64) -> Phase {
        self.0[self.0.partition_point(|phase| phase.position <= position) - 1]
    }

    /// Where the round of `step` begins.
    pub fn position_of(&self, step: u64) -> u64 {
        let phase = self.at_step(step);
        (step - phase.step).saturating_mul(phase.ranks).saturating_add(phase.position)
    }
}
