//! Which of a pass's elements are one process's.

use std::sync::Arc;

use crate::engine::{Board, stages};
use crate::error::{Result, bail};
use crate::interp::digest::Digest;
use crate::plan::{Dataset, Node, Phases, Remainder, Stage};
use crate::wording::names;

pub struct Dealing {
    /// Where the dataset is in the script's result.
    pub path: String,
    /// With several, each element comes in a pair with whether it is a repeat.
    pub ranks: Turn,
    /// `"even"`, or as in `shard`.
    pub remainder: String,
    /// A rank's processes, which take `run` elements at a time.
    pub workers: Turn,
    pub run: u64,
    /// Reads only part `.0` of `.1` of the sources, which [`crate::plan::most_parts`] must have allowed.
    pub part: Option<(u64, u64)>,
    /// Where the ranks leave each other messages. Without one, each runs all that it can't pass over.
    pub board: Option<Arc<dyn Board>>,
}

/// One of several that elements are dealt to.
#[derive(Clone, Copy)]
pub struct Turn {
    pub index: u64,
    pub count: u64,
}

impl Dealing {
    /// The elements that it gets of `whole`.
    pub(super) fn share_of(&self, whole: &Dataset, phases: &Phases) -> Result<Dataset> {
        let Dealing { ranks, workers, run, .. } = *self;
        let mut share = whole.clone();
        if phases.are_dealt() {
            let remainder = match Remainder::NAMED.iter().find(|(name, _)| *name == self.remainder) {
                Some(&(_, remainder)) => remainder,
                None if self.remainder == "even" => {
                    share = stages::even_out(&share, phases);
                    Remainder::Pad
                }
                None => bail!("`remainder` can't be {}", names([&self.remainder])),
            };
            share = stages::deal(&share, phases, ranks.index, remainder).into();
        }
        if workers.count > 1 {
            share =
                Stage::over(&share, Node::Runs { workers: workers.count, worker: workers.index, length: run }).into();
        }
        Ok(share)
    }

    /// States hold it, so it is frozen.
    pub(super) fn digest(&self, phases: &Phases) -> u64 {
        let mut digest = Digest::default();
        if phases.are_dealt() {
            digest.number(phases.last().ranks).bytes(self.remainder.as_bytes());
        }
        if self.workers.count > 1 {
            digest.number(self.workers.count).bytes(b"keep");
            if self.run > 1 {
                digest.number(self.run);
            }
        }
        digest.0
    }
}
