//! The one order in which the elements of all parts are dealt. It follows from the parts' lengths alone, and is frozen.
//!
//! In each round, every rank's turn is filled from its home part. What that lacks comes from a part that still has
//! elements. Only the last round is short.

use std::ops::{Range, RangeInclusive};

use crate::error::Result;
use crate::plan::Parting;
use crate::tensor::mix;

/// How far the order has come.
#[derive(Clone)]
pub struct Progress {
    /// For each part, how many of its elements have been given a place.
    pub taken: Vec<u64>,
    /// For each part, whether it has been found to have no more.
    pub is_spent: Vec<bool>,
}

pub struct Round {
    /// The positions of its elements in the order.
    pub positions: Range<u64>,
    pub before: Progress,
    pub pieces: Vec<Piece>,
    /// Whether it fills every rank's turn.
    pub is_full: bool,
}

/// Consecutive elements of one part.
#[derive(Clone)]
pub struct Piece {
    /// That of its first element in the order.
    pub position: u64,
    pub part: usize,
    pub elements: Range<u64>,
    /// Whether it goes to a rank whose home is another part.
    pub is_lent: bool,
}

pub struct Schedule {
    parting: Parting,
    pub progress: Progress,
    /// For each part that is spent, the last one that was found to stand in for it.
    lenders: Vec<Option<usize>>,
}

impl Progress {
    pub fn position(&self) -> u64 {
        self.taken.iter().sum()
    }
}

impl Round {
    /// The rest of the piece that holds the element at `position`.
    pub fn piece_at(&self, position: u64) -> Piece {
        let piece = &self.pieces[self.pieces.partition_point(|piece| piece.position <= position) - 1];
        Piece { position, elements: piece.elements.start + position - piece.position..piece.elements.end, ..*piece }
    }
}

impl Parting {
    /// The parts that this rank's turns come from while they last. There is one, unless the number of ranks has
    /// changed.
    pub(super) fn home_parts(&self) -> RangeInclusive<usize> {
        let ranks = self.phases.last().ranks;
        self.home(self.rank, ranks, 0)..=self.home(self.rank, ranks, self.count - 1)
    }

    /// The rank that tells the others about `part`: the first of those whose home it is.
    pub(super) fn keeper_of(&self, part: usize) -> u64 {
        part as u64 * self.phases.last().ranks / self.count
    }

    /// In any `count` rounds, each part fills `ranks` turns, and a rank draws on as few parts as can be.
    fn home(&self, rank: u64, ranks: u64, round: u64) -> usize {
        ((rank * self.count + round % self.count) / ranks) as usize
    }

    fn home_of_turn(&self, turn: u64) -> usize {
        let phase = self.phases.at_position(turn);
        let into_phase = turn - phase.position;
        self.home(into_phase % phase.ranks, phase.ranks, into_phase / phase.ranks)
    }
}

/// Takes a part and a number of elements, and says how many of so many that part has in all.
pub type Counter<'a> = dyn FnMut(usize, u64) -> Result<u64> + 'a;

impl Schedule {
    pub fn new(parting: &Parting) -> Schedule {
        let count = parting.count as usize;
        let progress = Progress { taken: vec![0; count], is_spent: vec![false; count] };
        Schedule { parting: parting.clone(), progress, lenders: vec![None; count] }
    }

    /// Nothing changes unless it succeeds.
    pub fn next_round(&mut self, count: &mut Counter) -> Result<Round> {
        let sizes = self.parting.sizes.clone();
        let start = self.progress.position();
        let first_turn = sizes.batch_at(start);
        let turns = first_turn..first_turn + self.parting.phases.at_position(first_turn).ranks;
        let mut after = self.progress.clone();
        let mut from_home = Vec::new();
        for turn in turns.clone() {
            let part = self.parting.home_of_turn(turn);
            from_home.push((part, take(&mut after, part, sizes.size_of(turn), count)?));
        }
        let mut pieces = Vec::with_capacity(from_home.len());
        let mut position = start;
        for (turn, (home, elements)) in turns.clone().zip(from_home) {
            let end_of_turn = position + sizes.size_of(turn);
            let mut piece = Piece { position, part: home, elements, is_lent: false };
            loop {
                position += piece.elements.end - piece.elements.start;
                pieces.extend((!piece.elements.is_empty()).then_some(piece));
                let lender = (position < end_of_turn).then(|| self.lender_to(home, &after));
                let Some(part) = lender.flatten() else { break };
                let elements = take(&mut after, part, end_of_turn - position, count)?;
                piece = Piece { position, part, elements, is_lent: true };
            }
        }
        let before = std::mem::replace(&mut self.progress, after);
        Ok(Round { positions: start..position, before, pieces, is_full: sizes.batch_at(position) == turns.end })
    }

    /// A rank keeps to one lender until that is spent too, since it may have to open that part itself.
    fn lender_to(&mut self, home: usize, progress: &Progress) -> Option<usize> {
        if self.lenders[home].is_none_or(|lender| progress.is_spent[lender]) {
            let others = (0..self.lenders.len()).filter(|&part| !progress.is_spent[part]);
            self.lenders[home] = others.min_by_key(|&part| mix(home as u64, part as u64));
        }
        self.lenders[home]
    }
}

/// The next `wanted` elements of `part`, or all that it has left.
fn take(progress: &mut Progress, part: usize, wanted: u64, count: &mut Counter) -> Result<Range<u64>> {
    let start = progress.taken[part];
    if !progress.is_spent[part] {
        progress.taken[part] = count(part, start + wanted)?.max(start);
        progress.is_spent[part] = progress.taken[part] < start + wanted;
    }
    Ok(start..progress.taken[part])
}
