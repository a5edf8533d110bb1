//! The elements of all the parts of a pipeline, in one order that every rank follows.
//!
//! A rank makes those of its own part, and passes over the rest, for which it needs only to hear that they exist.
//! `schedule` defines the order, `sources` finds what it asks for, and `team` carries the messages.

mod part_reader;
mod pulse;
mod schedule;
mod sources;
mod team;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::schedule::{Piece, Progress, Round, Schedule};
use self::sources::Sources;
pub use self::team::{Board, Team};
use self::team::{Length, Loan};
use super::{Context, Cursor, Mark, Step, Stream, misfit};
use crate::error::Result;
use crate::interrupt;
use crate::limits::with_stack;
use crate::plan::{Batched, Chunk, Dataset, Parting};

/// The first number of its cursor, by which that is found among those of other stages.
const TAG: u64 = u64::MAX - 1;
/// Marks are shared when both have gone by. A resume makes up to twice that much again.
const MARK_INTERVAL: Duration = if cfg!(test) { Duration::ZERO } else { Duration::from_secs(1) };
const MARK_ROUNDS: u64 = if cfg!(test) { 2 } else { 8 };

pub(super) fn open(part: &Dataset, parting: &Parting, context: &Context) -> Result<Box<dyn Stream>> {
    start(part, parting, context).map(Parts::boxed)
}

/// How many elements each part has given once the round that reaches `position` is over. `mark` is no later than that.
pub(super) fn taken_by(
    part: &Dataset,
    parting: &Parting,
    context: &Context,
    mark: &Mark,
    position: u64,
) -> Result<Vec<u64>> {
    let mut parts = start(part, parting, context)?;
    mark.cursor.iter().try_for_each(|cursor| parts.restore_round(cursor).map(drop))?;
    while parts.schedule.progress.position() < position && !parts.has_ended {
        match part.endless {
            // No part can run short, so none has to be opened.
            Some(_) => _ = parts.schedule.next_round(&mut |_, wanted| Ok(wanted))?,
            None => parts.plan_round()?,
        }
    }
    Ok(parts.schedule.progress.taken)
}

fn start(part: &Dataset, parting: &Parting, context: &Context) -> Result<Parts> {
    let team = context.team.clone().ok_or_else(misfit)?;
    // An earlier run of this pass may have reported more than this one soon will, and ranks may still count on that.
    parting.home_parts().try_for_each(|part| team.listen(part))?;
    let parts = Parts {
        parting: parting.clone(),
        schedule: Schedule::new(parting),
        sources: Sources::new(part, parting, &team, context),
        team,
        has_batches: part.batched != Batched::No,
        position: 0,
        rounds: VecDeque::new(),
        planned: 0,
        has_ended: false,
        borrowed: None,
        marked_at: (Instant::now(), 0),
    };
    Ok(parts)
}

struct Parts {
    parting: Parting,
    schedule: Schedule,
    sources: Sources,
    team: Arc<Team>,
    has_batches: bool,
    position: u64,
    /// From the round that holds the next element on.
    rounds: VecDeque<Planned>,
    /// How many rounds it has planned.
    planned: u64,
    has_ended: bool,
    /// The last loan that it took, with the part and the round's number.
    borrowed: Option<(usize, u64, Option<Loan>)>,
    /// When it last shared its marks, and how many rounds it had planned by then.
    marked_at: (Instant, u64),
}

struct Planned {
    round: Round,
    /// The step that it begins in, which names it to the other ranks.
    number: u64,
    /// Whether the pass ends so soon that batches may be cut, or turns shift. Any rank may then need any of its
    /// elements.
    is_near_end: bool,
}

impl Planned {
    /// The elements of `part` that its keeper posts.
    fn loan_of(&self, part: usize) -> Option<Range<u64>> {
        let is_posted = |piece: &&Piece| piece.part == part && (piece.is_lent || self.is_near_end);
        let posted = self.round.pieces.iter().filter(is_posted).map(|piece| piece.elements.clone());
        posted.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }
}

impl Parts {
    /// The position after the last element that has a place.
    fn planned_end(&self) -> u64 {
        self.rounds.back().map_or(self.position, |last| last.round.positions.end)
    }

    /// Plans one more round. That shows whether the one before is near the end, so only now is that one's loan posted.
    fn plan_round(&mut self) -> Result<()> {
        interrupt::check()?;
        let Progress { taken, is_spent } = &self.schedule.progress;
        self.sources.count_ahead(taken, is_spent, self.planned)?;
        let round = self.schedule.next_round(&mut |part, wanted| self.sources.count(part, wanted))?;
        self.sources.report_if_due(&self.schedule.progress.taken)?;
        self.planned += 1;
        self.has_ended = !round.is_full;
        let Range { start, end } = round.positions;
        let is_cut_short = self.parting.limit.is_some_and(|limit| start < limit && limit < end);
        let is_near_end = (self.has_ended && start < end) || is_cut_short;
        if let Some(previous) = self.rounds.back_mut() {
            previous.is_near_end |= is_near_end;
            self.lend_last_round();
        }
        let turn = self.parting.sizes.batch_at(start);
        let phase = self.parting.phases.at_position(turn);
        let number = phase.step + (turn - phase.position) / phase.ranks;
        self.rounds.push_back(Planned { round, number, is_near_end });
        if self.has_ended || is_cut_short {
            self.lend_last_round();
        }
        Ok(())
    }

    fn lend_last_round(&mut self) {
        let Some(planned) = self.rounds.back().filter(|_| self.parting.phases.last().ranks > 1) else { return };
        for part in self.sources.kept_parts() {
            if let Some(elements) = planned.loan_of(part) {
                self.sources.lend(part, planned.number, elements, planned.is_near_end && self.has_batches);
            }
        }
    }

    /// Moves to `target`, or to the end if that comes first. The round there is planned, and so is the one after.
    fn advance(&mut self, target: u64) -> Result<()> {
        loop {
            while self.rounds.len() < 2 && !self.has_ended {
                self.plan_round()?;
            }
            let Some(first) = self.rounds.front() else { return Ok(()) };
            self.position = target.min(first.round.positions.end);
            if self.position < first.round.positions.end || !first.round.is_full {
                return Ok(());
            }
            self.rounds.pop_front();
            self.sources.release(&self.rounds[0].round.before.taken);
            if self.planned >= self.marked_at.1 + MARK_ROUNDS && self.marked_at.0.elapsed() >= MARK_INTERVAL {
                self.marked_at = (Instant::now(), self.planned);
                self.sources.share_marks();
            }
            // The next round may well not be wanted yet, and planning another could mean a wait.
            if self.position == target {
                return Ok(());
            }
        }
    }

    /// Moves to the start of the round that `cursor` is in, and gives the cursor's own position.
    fn restore_round(&mut self, cursor: &Cursor) -> Result<u64> {
        let [TAG, position, of_parts @ ..] = &cursor.numbers[..] else { return Err(misfit()) };
        let taken = of_parts.iter().map(|number| number >> 1).collect();
        let progress = Progress { taken, is_spent: of_parts.iter().map(|number| number & 1 == 1).collect() };
        if of_parts.len() as u64 != self.parting.count || cursor.inputs.len() > of_parts.len() {
            return Err(misfit());
        }
        for (part, (&at_least, &is_exact)) in progress.taken.iter().zip(&progress.is_spent).enumerate() {
            self.team.learn(part, Length { at_least, is_exact })?;
        }
        cursor.inputs.iter().enumerate().for_each(|(part, mark)| self.team.note_mark(part, mark.clone()));
        self.sources.release(&progress.taken);
        self.position = progress.position();
        self.schedule.progress = progress;
        Ok(*position)
    }

    /// The first elements of a `piece` of the present round.
    fn fetch(&mut self, Piece { part, elements, .. }: Piece) -> Result<Chunk> {
        let planned = &self.rounds[0];
        let is_posted = || planned.loan_of(part).is_some_and(|posted| posted.contains(&elements.start));
        let is_present_phase = planned.number >= self.parting.phases.last().step;
        if self.sources.is_home(part) || !is_present_phase || !is_posted() {
            return self.sources.make(part, &elements, None);
        }
        if self.borrowed.as_ref().is_none_or(|(of_part, number, _)| (*of_part, *number) != (part, planned.number)) {
            self.borrowed = Some((part, planned.number, self.sources.borrow(part, planned.number)?));
        }
        let loan = self.borrowed.as_ref().and_then(|(.., loan)| loan.as_ref());
        match loan.and_then(|loan| loan.get(&elements)) {
            Some(chunk) => Ok(chunk),
            None => self.sources.make(part, &elements, loan.map(|loan| loan.mark.clone())),
        }
    }

    /// The rows of each batch in the round at `index`, as the keepers of its parts have posted them.
    fn posted_sizes(&mut self, index: usize) -> Result<Option<Vec<usize>>> {
        let Planned { round, number, is_near_end: true } = &self.rounds[index] else { return Ok(None) };
        let mut parts: Vec<_> = round.pieces.iter().map(|piece| piece.part).collect();
        parts.sort_unstable();
        parts.dedup();
        let Some(posted) = self.sources.sizes(&parts, *number)? else { return Ok(None) };
        let by_part: BTreeMap<_, _> = parts.into_iter().zip(posted).collect();
        let of_piece = |Piece { part, elements, .. }: &Piece| {
            let first = round.before.taken[*part];
            by_part[part].get((elements.start - first) as usize..(elements.end - first) as usize)
        };
        Ok(round.pieces.iter().map(of_piece).collect::<Option<Vec<_>>>().map(|sizes| sizes.concat()))
    }
}

impl Stream for Parts {
    fn next(&mut self, demand: u64) -> Result<Step> {
        self.advance(self.position)?;
        let Some(first) = self.rounds.front().filter(|first| self.position < first.round.positions.end) else {
            return Ok(Step::End);
        };
        let mut piece = first.round.piece_at(self.position);
        piece.elements.end = piece.elements.end.min(piece.elements.start.saturating_add(demand));
        let chunk = self.fetch(piece)?;
        self.advance(self.position + chunk.len() as u64)?;
        Ok(Step::Rows(chunk))
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let start = self.position;
        self.advance(start.saturating_add(count))?;
        Ok(Some(self.position - start))
    }

    fn count_left(&mut self, most: u64) -> Result<Option<u64>> {
        while !self.has_ended && self.planned_end() - self.position < most {
            self.plan_round()?;
        }
        Ok(Some(most.min(self.planned_end() - self.position)))
    }

    fn batch_sizes_left(&mut self, most: u64) -> Result<Option<Vec<usize>>> {
        let end = self.position + self.count_left(most)?.unwrap_or(0);
        let start = self.rounds.front().map_or(end, |first| first.round.positions.start);
        let mut sizes = Vec::new();
        for index in 0..self.rounds.iter().filter(|own| own.round.positions.start < end).count() {
            let Some(of_round) = self.posted_sizes(index)? else { return Ok(None) };
            sizes.extend(of_round);
        }
        Ok(sizes.get((self.position - start) as usize..(end - start) as usize).map(Vec::from))
    }

    /// The tag and its position; then for each part, twice what earlier rounds took, plus 1 if it is spent. Its inputs
    /// are added when a state is saved: see [`Team::with_marks`].
    fn cursor(&mut self) -> Option<Cursor> {
        let Progress { taken, is_spent } = self.rounds.front().map_or(&self.schedule.progress, |own| &own.round.before);
        let of_parts = taken.iter().zip(is_spent).map(|(taken, &is_spent)| taken << 1 | u64::from(is_spent));
        Some(Cursor { numbers: [TAG, self.position].into_iter().chain(of_parts).collect(), ..Cursor::default() })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let position = self.restore_round(cursor)?;
        if self.position < position {
            self.advance(position)?;
        }
        if self.position == position { Ok(()) } else { Err(misfit()) }
    }
}

impl Team {
    /// `mark`, with the latest place in each part that any rank has posted and that isn't past it. It waits for no
    /// rank.
    pub fn with_marks(&self, mark: &Mark) -> Mark {
        let Some(cursor) = &mark.cursor else { return mark.clone() };
        let inputs = match &cursor.numbers[..] {
            [TAG, _, of_parts @ ..] => {
                self.refresh_marks();
                of_parts.iter().enumerate().map(|(part, number)| self.mark_before(part, number >> 1)).collect()
            }
            _ => cursor.inputs.iter().map(|input| with_stack(|| self.with_marks(input))).collect(),
        };
        Mark { cursor: Some(Arc::new(Cursor { inputs, ..Cursor::clone(cursor) })), ..mark.clone() }
    }
}
