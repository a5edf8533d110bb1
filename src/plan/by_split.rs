//! Rewrites a plan so that each rank runs it on its own part of the sources.
//!
//! The plan gets two kinds of stage. `Parts` goes as late as it must: the stages after it can pass over elements
//! without making them, so they deal its elements as they would any others. `Share` goes as early as it can, wherever a
//! source or a stage can't give a part by itself.
//!
//! These choices decide what the positions in a saved state mean, so they are frozen.

use super::rules::{Latitude, any_stage, rewritten};
use super::split::{is_mixed, joins_neighbours, obstacle};
use super::{BatchSizes, Dataset, Files, Node, Phases, Seed, Size, Stage, done_by_every_rank};
use crate::limits::with_stack;
use crate::tensor::mix;

/// Files that are only read, and are smaller than this in all, keep the global order.
const LEAST_BYTES: u64 = if cfg!(test) { 0 } else { 16 << 20 };
/// With so many files in a store for each part, a whole shuffle mixes a random choice of files, and not of records.
const FILES_TO_CHOOSE_FROM: u64 = 3;

/// The arguments of [`Node::Parts`].
#[derive(Clone)]
pub struct Parting {
    /// The number of ranks that began the pass.
    pub count: u64,
    pub phases: Phases,
    /// In the last phase.
    pub rank: u64,
    /// How many of its elements go into one that is dealt.
    pub sizes: BatchSizes,
    /// After how many of its elements a later `take` ends the pass.
    pub limit: Option<u64>,
    /// That of a shuffle which gives each epoch another order. It then chooses each epoch's parts too.
    pub seed: Option<Seed>,
}

pub struct Division {
    pub plan: Dataset,
    /// The last stage that each rank runs on its own part.
    pub last: Dataset,
    /// The stages that every rank still runs in full, with all that comes before them.
    pub in_full: Vec<Dataset>,
    /// Of the choices that were made. Some depend on where the files lie.
    pub digest: u64,
}

/// `dataset` in `count` parts. None if each rank does only its own work already, or if parts wouldn't spare it any.
pub fn by_split(dataset: &Dataset, count: u64, phases: &Phases, rank: u64) -> Option<Division> {
    // A filter may pass nothing more of an endless count, and then no part could tell whether it has another element.
    if dataset.has_effects || any_stage(dataset, |stage| matches!(stage.node, Node::Range { count: None, .. })) {
        return None;
    }
    let mut parting =
        Parting { count, phases: phases.clone(), rank, sizes: BatchSizes::of(1), limit: None, seed: None };
    let mut later_stages = Vec::new();
    let mut last = dataset;
    loop {
        // Batches that go straight to a model may hold any elements.
        let is_result =
            later_stages.iter().all(|later: &&Dataset| matches!(later.node, Node::Take(_) | Node::Identity));
        match &last.node {
            Node::Map(_) | Node::Identity => {}
            Node::Take(taken) if may_take_others(last) => {
                parting.limit = Some(parting.limit.map_or(*taken, |limit| limit.min(*taken)));
            }
            node if let Some(sizes) = BatchSizes::of_node(node).filter(|_| is_result || !joins_neighbours(last)) => {
                parting.sizes.present.checked_mul(sizes.present)?;
                parting.sizes = parting.sizes.in_rows_of(&sizes);
                parting.limit = parting.limit.map(|limit| sizes.rows_before(limit));
            }
            _ => break,
        }
        later_stages.push(last);
        last = &last.inputs[0];
    }
    if !is_worth_splitting(last) {
        return None;
    }
    let mut divider = Divider { count, in_full: Vec::new(), digest: 0 };
    let part = divider.part_of(last, Later::default());
    if matches!(part.node, Node::Share { .. }) {
        return None;
    }
    parting.seed = reshuffling_seed(last);
    let parts = Dataset::from(Stage { name: "", ..Stage::clone(&last.made_by(Node::Parts(parting), vec![part])) });
    let plan = later_stages.iter().rfold(parts, |input, stage| stage.made_by(stage.node.clone(), vec![input]));
    Some(Division { plan, last: last.clone(), in_full: divider.in_full, digest: divider.digest })
}

/// The first elements of a fixed order may be a held-out set, which must be the same on any number of ranks.
fn may_take_others(take: &Dataset) -> bool {
    take.inputs[0].endless.is_some() || (is_mixed(take) && reshuffling_seed(take).is_some())
}

fn is_worth_splitting(last: &Dataset) -> bool {
    if let Node::Files(files) = &last.node {
        return files.paths.iter().map(|file| file.size()).sum::<Option<u64>>() > Some(LEAST_BYTES);
    }
    // Each part would end in a short batch of its own, and so break the promise of a known size.
    let would_change_size =
        last.size.exact().is_some() && any_stage(last, |own| matches!(own.node, Node::Batch { .. }));
    !would_change_size && !goes_by_number(&rewritten(last, Latitude { skips_work: true, merges: true }))
}

/// Whether any of its elements can be had at the cost of that one alone.
fn goes_by_number(stage: &Dataset) -> bool {
    let reads_in_order = |own: &Dataset| !matches!(own.node, Node::Shuffle(_)) && own.inputs.iter().any(is_files);
    done_by_every_rank(stage).is_none() && !is_files(stage) && !any_stage(stage, reads_in_order)
}

fn is_files(stage: &Dataset) -> bool {
    matches!(stage.node, Node::Files(_))
}

fn reshuffling_seed(stage: &Dataset) -> Option<Seed> {
    match &stage.node {
        Node::Shuffle(shuffling) if shuffling.each_epoch => Some(shuffling.seed),
        Node::AtEpoch(_) | Node::Cache(_) | Node::CacheInFile(_) | Node::Sort { .. } => None,
        _ => stage.inputs.iter().find_map(|input| with_stack(|| reshuffling_seed(input))),
    }
}

/// The most elements that it has before any come again, if that is known.
fn distinct_elements(stage: &Dataset) -> Option<u64> {
    let of_input = || with_stack(|| distinct_elements(&stage.inputs[0]));
    match stage.node {
        Node::Repeat(_) => of_input(),
        Node::Map(_) | Node::Filter(_) | Node::Keyed(_) | Node::Partition { .. } | Node::Shuffle(_) => of_input(),
        _ => stage.size.exact(),
    }
}

/// What the stages after one do with its elements.
#[derive(Clone, Copy, Default)]
struct Later {
    drops_bad: bool,
    /// A whole shuffle promises a fair sample in every batch, which a part must then be.
    shuffles_all: bool,
}

struct Divider {
    count: u64,
    in_full: Vec<Dataset>,
    digest: u64,
}

impl Divider {
    /// A plan for the part of `stage` that a pass's context names.
    fn part_of(&mut self, stage: &Dataset, mut later: Later) -> Dataset {
        let has_functions = any_stage(stage, |own| own.node.functions().next().is_some());
        let reads_records =
            any_stage(stage, |own| matches!(own.node, Node::Files(_) | Node::Numbered(_) | Node::CacheInFile(_)));
        // A bad element takes no position, so if one may be dropped, only reading tells where the next is.
        let can_skip = goes_by_number(stage) && !(later.drops_bad && (has_functions || reads_records));
        let is_whole_shuffle = matches!(stage.node, Node::Shuffle(shuffling) if shuffling.buffer_size.is_none());
        let can_split = match &stage.node {
            Node::Files(files) => !later.shuffles_all || self.has_many_in_a_store(files),
            Node::Numbered(_) => !later.shuffles_all,
            _ if is_whole_shuffle && can_skip && !has_functions => false,
            _ => (has_functions || reads_records || !can_skip) && self.can_run_on_a_part(stage),
        };
        self.digest = mix(self.digest, 1 + u64::from(can_split) + 2 * u64::from(can_skip));
        if !can_split {
            return self.share_of(stage, can_skip);
        }
        later.drops_bad |= matches!(stage.node, Node::IgnoreErrors { .. });
        later.shuffles_all |= is_whole_shuffle;
        let inputs = stage.inputs.iter().map(|input| with_stack(|| self.part_of(input, later))).collect();
        let size = size_of_a_part(stage);
        Dataset::new(stage.site(), Stage { inputs, size, ..Stage::clone(stage) })
    }

    fn has_many_in_a_store(&self, files: &Files) -> bool {
        files.paths.len() as u64 >= self.count.saturating_mul(FILES_TO_CHOOSE_FROM)
            && files.paths.iter().all(|file| file.object.is_some())
    }

    fn can_run_on_a_part(&self, stage: &Dataset) -> bool {
        let Some(input) = stage.inputs.first() else { return false };
        // Too few would leave parts with nothing, or, if they are repeated, with the same ones at the same time.
        let has_enough_for = |at_once: usize| {
            let is_repeated = any_stage(input, |own| matches!(own.node, Node::Repeat(_)));
            let least = self.count.saturating_mul(if is_repeated { at_once as u64 } else { 1 });
            distinct_elements(input).is_none_or(|elements| elements >= least)
        };
        match &stage.node {
            Node::Interleave { cycle_length, .. } => has_enough_for(*cycle_length),
            Node::Unbatch { .. } => has_enough_for(1),
            // Its draws are the same in every epoch, so they may choose a held-out set. A part would make others.
            Node::AtEpoch(_) => !any_stage(input, |own| own.node.functions().any(|call| call.random_key.is_some())),
            Node::Sample { stop_on_empty, .. } => !stop_on_empty || stage.endless.is_some(),
            Node::Repeat(_) | Node::Mix(_) => true,
            _ => obstacle(stage).is_none() && !joins_neighbours(stage),
        }
    }

    fn share_of(&mut self, stage: &Dataset, can_skip: bool) -> Dataset {
        /// Each part gets at least so many runs, if there are elements enough.
        const RUNS: u64 = 256;
        const LONGEST_RUN: u64 = 1024;
        let elements = distinct_elements(stage).unwrap_or(0);
        let run = can_skip.then(|| (elements / self.count / RUNS).clamp(1, LONGEST_RUN));
        if !can_skip {
            self.in_full.push(stage.clone());
        }
        let share = stage.made_by(Node::Share { run }, vec![stage.clone()]);
        Stage { name: "", size: size_of_a_part(stage), ..Stage::clone(&share) }.into()
    }
}

fn size_of_a_part(stage: &Dataset) -> Size {
    if stage.size == Size::Endless { Size::Endless } else { Size::Unknown }
}
