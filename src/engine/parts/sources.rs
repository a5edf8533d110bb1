//! Where a rank gets what it must know of each part: from its own reader, or from the rank that keeps the part. If that
//! rank is silent for too long, this one runs the part too.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::part_reader::PartReader;
use super::pulse::Pulse;
use super::team::{Length, Loan, Posted, Team};
use crate::engine::{Context, Mark, Part, UNBOUNDED};
use crate::error::{Result, fault};
use crate::interrupt;
use crate::plan::{Chunk, Dataset, Parting};
use crate::tensor::mix;

/// How far a rank counts its parts ahead, so that it seldom has to report: by bytes, and by turns or elements.
const AHEAD_BYTES: usize = 16 << 20;
const AHEAD_TURNS: u64 = 64;
const AHEAD_ELEMENTS: u64 = 4096;
/// So many parts beside its own may be open. Each has buffers.
const MOST_OTHERS_OPEN: usize = 16;
/// A rank that says it is at work, or is late to begin, is waited for so many times as long as one that falls silent.
const PATIENCE_WITH_WORK: u32 = 40;
const PATIENCE_WITH_LATECOMERS: u32 = 3;
/// Between two looks at the store.
const SHORTEST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub struct Sources {
    plan: Dataset,
    context: Context,
    parting: Parting,
    team: Arc<Team>,
    readers: BTreeMap<usize, PartReader>,
    /// For each part, the position before which no element is wanted any more.
    floors: Vec<u64>,
    /// For each part, what this rank last reported.
    reported: Vec<Length>,
    /// For each part, whether its keeper has been waited for in vain, and not been heard from since.
    is_silent: Vec<bool>,
    /// When the waits of the present round began.
    waiting_since: Option<Instant>,
    pulse: Pulse,
    has_warned: bool,
}

impl Sources {
    pub fn new(plan: &Dataset, parting: &Parting, team: &Arc<Team>, context: &Context) -> Sources {
        let count = parting.count as usize;
        Sources {
            plan: plan.clone(),
            context: context.clone(),
            parting: parting.clone(),
            team: team.clone(),
            readers: BTreeMap::new(),
            floors: vec![0; count],
            reported: vec![Length::default(); count],
            is_silent: vec![false; count],
            waiting_since: None,
            pulse: Pulse::start(team, parting.rank),
            has_warned: false,
        }
    }

    pub fn is_home(&self, part: usize) -> bool {
        self.parting.home_parts().contains(&part)
    }

    /// The parts that this rank tells the others about.
    pub fn kept_parts(&self) -> Vec<usize> {
        self.parting.home_parts().filter(|&part| self.parting.keeper_of(part) == self.parting.rank).collect()
    }

    /// Lets go of each part's elements before these positions.
    pub fn release(&mut self, floors: &[u64]) {
        self.floors.copy_from_slice(floors);
        self.readers.iter_mut().for_each(|(&part, reader)| reader.release(floors[part]));
    }

    /// A reader of `part` that can give the element at `position`. If it must be opened, `offered` may be a quick way.
    fn reader(&mut self, part: usize, position: u64, offered: Option<Mark>) -> Result<&mut PartReader> {
        if self.readers.get(&part).is_none_or(|reader| reader.start() > position) {
            self.readers.remove(&part);
            let others: Vec<_> = self.readers.keys().copied().filter(|&open| !self.is_home(open)).collect();
            if others.len() >= MOST_OTHERS_OPEN {
                self.close(others[others.len() - 1]);
            }
            if offered.is_none() && position > 0 && !self.is_home(part) {
                self.team.read_marks(part..part + 1);
            }
            let known = self.team.mark_before(part, position);
            let mark = offered.filter(|mark| (known.position..=position).contains(&mark.position)).unwrap_or(known);
            let reader =
                PartReader::open(&self.plan, &self.context_of(part), &mark, position, self.parting.sizes.present)?;
            self.readers.insert(part, reader);
        }
        Ok(self.readers.get_mut(&part).expect("the reader was just opened"))
    }

    fn context_of(&self, part: usize) -> Context {
        let key = self.parting.seed.map(|seed| mix(seed.resolve(self.context.seed) as u64, self.context.epoch));
        let mut context = self.context.clone();
        if !self.is_home(part) {
            context = context.apart();
        }
        context.part = Part::of(part as u64, self.parting.count, key);
        context.is_shared = false;
        context
    }

    fn close(&mut self, part: usize) {
        self.note_mark(part);
        self.readers.remove(&part);
    }

    fn note_mark(&mut self, part: usize) {
        let mark = self.readers.get_mut(&part).and_then(|reader| reader.mark_before(self.floors[part]));
        mark.into_iter().for_each(|mark| self.team.note_mark(part, mark));
    }

    /// Notes where its readers stand, so that a state which any rank saves can resume near there.
    pub fn share_marks(&mut self) {
        self.readers.keys().copied().collect::<Vec<_>>().into_iter().for_each(|part| self.note_mark(part));
        self.kept_parts().into_iter().for_each(|part| self.team.post_marks(part));
    }

    /// Takes one step in `part`, on from what has been counted.
    fn read_on(&mut self, part: usize, demand: u64) -> Result<()> {
        let position = self.readers.get(&part).map_or(self.floors[part], PartReader::start);
        let floor = self.floors[part];
        let _busy = self.pulse.busy();
        let reader = self.reader(part, position, None)?;
        reader.skip_to(floor)?;
        reader.read_on(demand)?;
        let length = reader.length();
        self.team.learn(part, length)
    }

    /// Begins a round by counting the home parts ahead of what has been `taken`. The lead grows with the `rounds` so
    /// far, so that the first steps come soon.
    pub fn count_ahead(&mut self, taken: &[u64], is_spent: &[bool], rounds: u64) -> Result<()> {
        let size = self.parting.sizes.present;
        let lead = size.saturating_mul(rounds + 1).min(size.saturating_mul(AHEAD_TURNS).max(AHEAD_ELEMENTS));
        for part in self.parting.home_parts().filter(|&part| !is_spent[part]) {
            let is_far_enough = |reader: &PartReader| {
                let wanted = if reader.held_bytes() < AHEAD_BYTES { lead } else { size };
                reader.length().of(taken[part] + wanted).is_some()
            };
            // An element that fails is reported once it is needed.
            while !self.readers.get(&part).is_some_and(is_far_enough) {
                match self.read_on(part, UNBOUNDED) {
                    Err(error) if error.is_bad_element() && self.readers.contains_key(&part) => break,
                    outcome => outcome?,
                }
            }
        }
        self.waiting_since = None;
        self.report_if_due(taken)
    }

    /// The others should never have to wait, so it reports while they still have half of its lead to go.
    pub fn report_if_due(&mut self, taken: &[u64]) -> Result<()> {
        let size = self.parting.sizes.present;
        for part in self.kept_parts() {
            let known = self.team.length(part);
            let is_due = known.is_exact || 2 * self.reported[part].at_least < known.at_least + taken[part] + 2 * size;
            if is_due && known != self.reported[part] {
                self.report(part)?;
            }
        }
        Ok(())
    }

    fn report(&mut self, part: usize) -> Result<()> {
        self.reported[part] = self.team.length(part);
        self.team.report(part);
        if part == 0 { self.team.summarise() } else { Ok(()) }
    }

    /// Asks `probe` again and again for something that the keepers of `parts` should post. None once that has taken too
    /// long, and at once if it has before.
    fn wait<T>(&mut self, parts: &[usize], mut probe: impl FnMut(&Team) -> Result<Option<T>>) -> Result<Option<T>> {
        let start = Instant::now();
        let mut last_beat = None;
        while let Some(patience) = self.team.patience() {
            if let Some(found) = probe(&self.team)? {
                parts.iter().for_each(|&part| self.is_silent[part] = false);
                self.waiting_since = None;
                return Ok(Some(found));
            }
            if parts.iter().any(|&part| self.is_silent[part]) {
                break;
            }
            let limit = if self.is_only_late(parts[0]) { patience * PATIENCE_WITH_LATECOMERS } else { patience };
            if self.waiting_since.get_or_insert(start).elapsed() >= limit {
                let beat = self.team.read_beat(self.parting.keeper_of(parts[0]));
                if beat == last_beat || start.elapsed() >= patience * PATIENCE_WITH_WORK {
                    self.is_silent[parts[0]] = true;
                    break;
                }
                last_beat = beat;
                self.waiting_since = Some(Instant::now());
            }
            interrupt::check()?;
            std::thread::sleep((start.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
        Ok(None)
    }

    /// Whether the keeper of `part` has yet to begin a pass that other ranks have. Then this rank isn't looking alone.
    fn is_only_late(&self, part: usize) -> bool {
        let has_begun = |part: usize| self.team.length(part) != Length::default();
        let is_in_company = |other: usize| !self.is_home(other) && !self.is_silent[other] && has_begun(other);
        !has_begun(part) && (0..self.floors.len()).any(is_in_company)
    }

    /// How many of its first `wanted` elements `part` has.
    pub fn count(&mut self, part: usize, wanted: u64) -> Result<u64> {
        let is_first_rank = self.parting.rank == 0;
        let ask_keeper = |team: &Team| {
            if is_first_rank {
                team.summarise()?;
            }
            team.listen(part).map(|()| team.length(part).of(wanted))
        };
        let mut asked_at: Option<Instant> = None;
        loop {
            if let Some(count) = self.team.length(part).of(wanted) {
                if asked_at.is_some() && self.is_silent[part] {
                    self.warn_of_silence(part);
                }
                // The others can't plan this round until they have heard as much.
                if self.parting.keeper_of(part) == self.parting.rank && self.reported[part].of(wanted).is_none() {
                    self.report(part)?;
                }
                return Ok(count);
            }
            if self.is_home(part) {
                self.read_on(part, UNBOUNDED)?;
            } else if asked_at.is_none_or(|time| time.elapsed() > LONGEST_PAUSE) {
                self.wait(&[part], ask_keeper)?;
                asked_at = Some(Instant::now());
            } else {
                let counted = self.readers.get(&part).map_or(self.floors[part], |reader| reader.length().at_least);
                self.read_on(part, wanted.saturating_sub(counted).max(1))?;
            }
        }
    }

    fn warn_of_silence(&mut self, part: usize) {
        if let Some(patience) = self.team.patience().filter(|_| !self.has_warned) {
            self.has_warned = true;
            let rank = self.parting.keeper_of(part);
            (self.team.warn)(fault!(
                "rank {rank} has been silent for {} s, so rank {} makes its elements too, which is slower",
                patience.as_secs_f32(), self.parting.rank;
                "run the same pass on every rank at the same time, or else pass `global_order=True`"
            ));
        }
    }

    /// Posts these `elements` of a kept part, which other ranks need in round `number`.
    pub fn lend(&mut self, part: usize, number: u64, elements: Range<u64>, with_sizes: bool) {
        if self.team.patience().is_none() {
            return;
        }
        let mut reader = self.readers.get_mut(&part);
        let chunks = reader.as_ref().and_then(|reader| reader.held(&elements)).unwrap_or_default();
        let mark = reader.as_mut().and_then(|reader| reader.mark_before(elements.start)).unwrap_or_default();
        if with_sizes {
            self.team.post_sizes(part, number, &chunks.iter().flat_map(Chunk::batch_sizes).collect::<Vec<_>>());
        }
        self.team.lend(part, number, &Loan { elements, mark, chunks });
    }

    /// What the keeper of `part` lends in round `number`.
    pub fn borrow(&mut self, part: usize, number: u64) -> Result<Option<Loan>> {
        let probe = |team: &Team| {
            Ok(match team.borrow(part, number) {
                Posted::NotYet => None,
                Posted::Here(loan) => Some(Some(loan)),
                Posted::Replaced => Some(None),
            })
        };
        let loan = self.wait(&[part], probe)?.flatten();
        if loan.as_ref().is_some_and(|loan| !loan.chunks.is_empty()) {
            self.close(part);
        }
        Ok(loan)
    }

    /// The sizes that the keepers of `parts` post for round `number`. None unless they all do.
    pub fn sizes(&mut self, parts: &[usize], number: u64) -> Result<Option<Vec<Vec<usize>>>> {
        let probe = |team: &Team| {
            let posted = |sizes| match sizes {
                Posted::NotYet => None,
                Posted::Here(sizes) => Some(sizes),
                Posted::Replaced => Some(Vec::new()),
            };
            Ok(team.read_sizes(parts, number).into_iter().map(posted).collect())
        };
        self.wait(parts, probe)
    }

    /// Makes the first of these `elements` of `part`, and perhaps more of them.
    pub fn make(&mut self, part: usize, elements: &Range<u64>, offered: Option<Mark>) -> Result<Chunk> {
        let _busy = self.pulse.busy();
        let demand = if self.is_home(part) { UNBOUNDED } else { elements.end - elements.start };
        self.reader(part, elements.start, offered)?.get(elements, demand)
    }
}
