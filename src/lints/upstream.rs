//! What the stages before a place in a pipeline have done, as far as it still matters there.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::generator::Generator;
use super::membership::{Choice, Membership};
use super::split::Order;
use crate::error::Site;
use crate::limits::with_stack;
use crate::plan::{Batched, Callback, Dataset, Node, Remainder};
use crate::tensor::Picks;

/// A `shard` into several.
#[derive(Clone, Copy, PartialEq)]
pub struct Shard {
    pub site: Site,
    pub count: Option<u64>,
    pub is_of_reshuffle: bool,
    pub unseeded_shuffle: Option<Site>,
}

#[derive(Clone, Default)]
pub struct Upstream {
    pub shuffle: Option<Site>,
    /// A shuffle or mixture whose order changes with the epoch.
    pub reshuffle: Option<Site>,
    pub unseeded_shuffle: Option<Site>,
    pub random_function: Option<Site>,
    pub repeat: Option<Site>,
    pub batch: Option<Site>,
    /// For each leaf of an element, what makes it differ between epochs, such as a draw or a position in a reshuffle.
    pub varying: Vec<Option<Site>>,
    /// What makes the elements differ in a way that can't be traced to leaves: a random function with no graph.
    vaguely_varying: Option<Site>,
    /// What reshuffled the elements that were then grouped.
    regrouped: Option<Site>,
    pub shards: Vec<Shard>,
    /// A shard that may have another length than its siblings.
    pub uneven_shard: Option<Site>,
    /// Whether each element is a group of earlier ones, as a batch or a window is.
    is_grouped: bool,
    pub membership: Membership,
}

#[derive(Default)]
pub struct Walk {
    after: FxHashMap<usize, Rc<Upstream>>,
    feeding: FxHashSet<usize>,
}

impl Walk {
    /// Whether a stage that the walk has met takes it in.
    pub fn feeds_another(&self, stage: &Dataset) -> bool {
        self.feeding.contains(&stage.id())
    }

    pub fn after(&mut self, stage: &Dataset) -> Rc<Upstream> {
        if let Some(known) = self.after.get(&stage.id()) {
            return known.clone();
        }
        let mut upstream = with_stack(|| self.before(stage));
        if let Some(inner) = stage.node.functions().find_map(|function| function.function.given_dataset()) {
            self.feeding.insert(inner.id());
            upstream.join(&with_stack(|| self.after(&inner)));
        }
        upstream.pass_through(stage);
        let upstream = Rc::new(upstream);
        self.after.insert(stage.id(), upstream.clone());
        upstream
    }

    pub fn before(&mut self, stage: &Dataset) -> Upstream {
        self.feeding.extend(stage.inputs.iter().map(Dataset::id));
        let sources = Generator::of(stage).map_or(vec![], |generator| generator.sources);
        let inputs: Vec<_> = stage.inputs.iter().chain(&sources).map(|input| self.after(input)).collect();
        let Some((first, others)) = inputs.split_first() else { return Upstream::default() };
        let mut upstream = Upstream::clone(first);
        others.iter().for_each(|other| upstream.join(other));
        if !sources.is_empty() {
            return upstream.through_generator();
        }
        if let Node::Zip(_) = stage.node {
            // Beside a reshuffled dataset, one that isn't numbers its positions.
            let beside = |input: &Rc<Upstream>| upstream.reshuffle.filter(|_| input.reshuffle.is_none());
            let varying = inputs.iter().flat_map(|input| input.varying.iter().map(|own| own.or(beside(input))));
            upstream.varying = varying.collect();
        }
        upstream
    }
}

impl Upstream {
    pub fn varying_content(&self) -> Option<Site> {
        self.any_varying().or(self.vaguely_varying).or(self.regrouped)
    }

    fn any_varying(&self) -> Option<Site> {
        self.varying.iter().find_map(|cause| *cause)
    }

    /// When datasets are joined, their epochs and batches are meant to blend.
    fn join(&mut self, other: &Upstream) {
        self.shuffle = self.shuffle.or(other.shuffle);
        self.reshuffle = self.reshuffle.or(other.reshuffle);
        self.unseeded_shuffle = self.unseeded_shuffle.or(other.unseeded_shuffle);
        self.random_function = self.random_function.or(other.random_function);
        self.vaguely_varying = self.vaguely_varying.or(other.varying_content());
        self.uneven_shard = self.uneven_shard.or(other.uneven_shard);
        (self.repeat, self.batch) = (None, None);
        self.membership.join(&other.membership);
        add_new(&mut self.shards, &other.shards, Shard::eq);
    }

    /// What is left of it in a generator's elements, which may be anything made from those of its sources.
    fn through_generator(self) -> Upstream {
        let vaguely_varying = self.any_varying().or(self.vaguely_varying);
        Upstream { reshuffle: self.reshuffle, vaguely_varying, membership: self.membership, ..Upstream::default() }
    }

    fn pass_through(&mut self, stage: &Dataset) {
        if stage.node.functions().any(|function| function.random_key.is_some()) {
            self.membership.note_draws(stage);
        }
        let choice = self.choice(stage);
        let is_sorted_at_random = matches!(stage.node, Node::Sort { .. }) && self.varying_key(stage).is_some();
        self.follow_values(stage);
        if let Some(site) = stage.site() {
            self.follow_shards(stage, site);
            self.follow_order(stage, site, is_sorted_at_random);
        }
        self.membership.pass(stage, choice);
    }

    /// How `stage` chooses among the elements before it. None if it keeps them all, or if nothing else could be the
    /// rest.
    fn choice(&self, stage: &Dataset) -> Option<Choice> {
        match &stage.node {
            Node::Shard { count: 1, .. } => None,
            Node::Take(_) | Node::Skip(_) | Node::Shard { .. } => Some(Choice::Position),
            Node::TakeWhile(_) => Some(self.varying_key(stage).map_or(Choice::Position, Choice::Varying)),
            Node::Filter(test) => {
                let cause = self.causes(test, stage).into_iter().flatten().next();
                Some(cause.or(self.vaguely_varying).map_or(Choice::Content, Choice::Varying))
            }
            Node::Period(_) => Some(self.varying_key(stage).map_or(Choice::Content, Choice::Varying)),
            // One that goes by something random has a lint of its own.
            Node::Partition { .. } => Some(Choice::Content),
            Node::Map(function) | Node::Interleave { function, .. } if self.is_grouped => {
                self.choice_in_groups(function, stage)
            }
            // It ends with its shortest input.
            Node::Zip(_) => {
                let ends_early = |input: &Dataset| input.is_random && input.size.exact() != stage.size.exact();
                let is_short = |input: &Dataset| !input.is_random && input.size.exact().is_some();
                (stage.inputs.iter().any(ends_early) && stage.inputs.iter().any(is_short)).then_some(Choice::Position)
            }
            _ => match Generator::of(stage)? {
                generator if generator.may_choose_at_random() => stage.site().map(Choice::Varying),
                generator => generator.may_choose_by_position().then_some(Choice::Position),
            },
        }
    }

    fn choice_in_groups(&self, function: &Callback, stage: &Dataset) -> Option<Choice> {
        let graph = function.function.traced().or_else(|| Some(function.function.sliced()?.0));
        let picks = graph.map_or(vec![], |graph| graph.marks_of_picks(&self.varying, stage.site().unwrap_or_default()));
        if let Some(cause) = picks.iter().find_map(|(_, cause)| *cause) {
            return Some(Choice::Varying(cause));
        }
        let cuts = |inner: &&Dataset| matches!(inner.node, Node::Take(_) | Node::Skip(_) | Node::Shard { .. });
        let gives_a_cut = function.function.given_dataset().is_some_and(|given| given.upstream().iter().any(cuts));
        (gives_a_cut || picks.iter().any(|(how, _)| *how == Picks::ByPosition)).then_some(Choice::PositionInGroup)
    }

    /// What makes the key differ between epochs, for a stage whose input is keyed.
    fn varying_key(&self, stage: &Dataset) -> Option<Site> {
        self.varying.iter().skip(stage.spec().leaves().len()).find_map(|cause| *cause)
    }

    /// For each leaf of the result of a `function` of `stage`, what makes it differ between epochs.
    fn causes(&self, function: &Callback, stage: &Dataset) -> Vec<Option<Site>> {
        let site = stage.site().unwrap_or_default();
        let is_one_value = matches!(stage.node, Node::Filter(_) | Node::Keyed(_));
        match function.function.traced().filter(|_| !matches!(stage.node, Node::Scan { .. })) {
            Some(graph) => graph.marks_of_results(&self.varying, site),
            None => {
                let draws = function.random_key.filter(|_| is_one_value).map(|_| site);
                vec![self.any_varying().or(draws); function.spec.leaves().len()]
            }
        }
    }

    /// Finds which leaves vary after `stage`.
    fn follow_values(&mut self, stage: &Dataset) {
        let leaves = stage.spec().leaves().len();
        for function in stage.node.functions() {
            let draws = function.random_key.map(|_| stage.site().unwrap_or_default());
            self.random_function = draws.or(self.random_function);
            match stage.node {
                Node::Filter(_) | Node::Sort { .. } => {}
                Node::Scan { .. } => self.varying = vec![self.any_varying().or(self.reshuffle).or(draws); leaves],
                Node::Keyed(_) => self.varying.extend(self.causes(function, stage)),
                _ => {
                    let has_graph = function.function.traced().is_some();
                    self.vaguely_varying = self.vaguely_varying.or(draws.filter(|_| !has_graph));
                    self.varying = self.causes(function, stage);
                }
            }
        }
        match stage.node {
            Node::Enumerate(_) => self.varying.insert(0, self.reshuffle),
            Node::Partition { .. } | Node::Period(_) | Node::Sort { .. } | Node::TakeWhile(_) => {
                self.varying.truncate(leaves)
            }
            // These give each key before its elements.
            Node::GroupBy { .. } | Node::Resample { .. } if self.varying.len() == leaves => {
                self.varying.rotate_right(stage.spec().children().first().map_or(0, |key| key.leaves().len()));
            }
            _ => {}
        }
        if self.varying.len() != leaves {
            self.vaguely_varying = self.vaguely_varying.or(self.any_varying());
            self.varying = vec![None; leaves];
        }
    }

    fn follow_shards(&mut self, stage: &Dataset, site: Site) {
        match stage.node {
            Node::Shard { count: 1, .. } => {}
            Node::Shard { count, remainder, .. } => {
                let count = Some(count).filter(|&count| count > 0);
                let divides =
                    stage.inputs[0].size.exact().zip(count).is_some_and(|(size, count)| size.is_multiple_of(count));
                self.uneven_shard = self.uneven_shard.or((remainder == Remainder::Keep && !divides).then_some(site));
                let (is_of_reshuffle, unseeded_shuffle) = (self.reshuffle.is_some(), self.unseeded_shuffle);
                self.shards.push(Shard { site, count, is_of_reshuffle, unseeded_shuffle });
            }
            // How many elements these give depends on the data.
            Node::Filter(_)
            | Node::TakeWhile(_)
            | Node::Interleave { .. }
            | Node::Unbatch { is_flat_map: true, .. }
            | Node::IgnoreErrors { .. }
            | Node::Pack(_)
            | Node::BudgetBatch { .. }
            | Node::Mix(_)
            | Node::Unique { .. }
            | Node::Partition { .. }
            | Node::Period(_)
            | Node::Bucket { .. }
            | Node::GroupBy { .. }
            | Node::WindowsByKey(_)
            | Node::Resample { .. } => self.uneven_shard = self.shards.last().map(|shard| shard.site),
            Node::Join(ref table) if !table.gives_one_each() => {
                self.uneven_shard = self.shards.last().map(|shard| shard.site)
            }
            _ => {}
        }
        if stage.endless.is_some() {
            self.uneven_shard = None;
        }
    }

    fn follow_order(&mut self, stage: &Dataset, site: Site, is_sorted_at_random: bool) {
        match stage.node {
            Node::Generator(_) | Node::Unknown => {
                let Some(generator) = Generator::of(stage) else { return };
                if generator.draws {
                    (self.random_function, self.vaguely_varying) = (Some(site), Some(site));
                    self.membership.note_draws(stage);
                }
                if generator.reshuffles() {
                    self.reorder(stage, false, true);
                }
            }
            Node::Sort { .. } if is_sorted_at_random => self.reorder(stage, false, true),
            Node::Shuffle(shuffling) => {
                self.reorder(stage, shuffling.seed.is_derived(), shuffling.each_epoch);
                (self.shuffle, self.repeat, self.batch) = (Some(site), None, None);
            }
            Node::Sample { seed, each_epoch, .. } => self.reorder(stage, seed.is_derived(), each_epoch),
            Node::Resample { seed, .. } => self.reorder(stage, seed.is_derived(), true),
            Node::Repeat(Some(1)) => {}
            Node::Repeat(_) => {
                self.repeat = Some(site);
                self.membership.orders().for_each(Order::note_repeat);
            }
            Node::Batch { .. } | Node::Bucket { .. } | Node::BudgetBatch { .. } => {
                self.batch = Some(site);
                self.regrouped = self.regrouped.or(self.reshuffle);
                self.group();
            }
            Node::Pack(_) | Node::Frame(_) => {
                self.regrouped = self.regrouped.or(self.reshuffle);
                self.group();
            }
            Node::Window(_) | Node::GroupBy { .. } | Node::WindowsByKey(_) => self.group(),
            Node::Interleave { .. } | Node::Unbatch { is_flat_map: true, .. } => {
                (self.repeat, self.batch) = (None, None);
                // A window that is batched is still a group.
                self.is_grouped &= stage.batched != Batched::No;
            }
            Node::Unbatch { .. } => {
                (self.batch, self.regrouped) = (None, None);
                self.is_grouped = false;
            }
            Node::Take(_) | Node::Skip(_) | Node::Shard { .. } => {}
            Node::Cache(_) | Node::CacheInFile(_) => self.freeze(Some(0), stage),
            Node::AtEpoch(epoch) => self.freeze((!stage.is_placeholder).then_some(epoch), stage),
            Node::Table(_) | Node::SparseSlices { .. } | Node::Range { .. } | Node::Files(_) | Node::Numbered(_) => {}
            Node::Map(_) | Node::Filter(_) | Node::Merged(_) | Node::Keyed(_) | Node::Scan { .. } => {}
            Node::TakeWhile(_) | Node::Partition { .. } | Node::Unique { .. } | Node::IgnoreErrors { .. } => {}
            Node::Enumerate(_) | Node::Identity => {}
            Node::Zip(_)
            | Node::Mix(_)
            | Node::Concatenate
            | Node::Choose { .. }
            | Node::NotEmpty(_)
            | Node::Conform => {}
            Node::Period(_) | Node::Join(_) | Node::Sort { .. } => {}
            Node::Share { .. } | Node::Parts(_) | Node::EvenOut(_) | Node::Deal { .. } | Node::Runs { .. } => {}
        }
    }

    fn freeze(&mut self, epoch: Option<u64>, stage: &Dataset) {
        self.membership.orders().for_each(|order| order.freeze(epoch, stage));
        (self.reshuffle, self.random_function, self.vaguely_varying, self.regrouped) = (None, None, None, None);
        self.varying.fill(None);
    }

    fn group(&mut self) {
        self.is_grouped = true;
        self.membership.group();
    }

    fn reorder(&mut self, stage: &Dataset, is_unseeded: bool, each_epoch: bool) {
        if each_epoch {
            self.reshuffle = stage.site();
        }
        if is_unseeded {
            self.unseeded_shuffle = stage.site();
        }
        self.membership.reorder(stage, self.reshuffle.is_some());
    }
}

pub fn add_new<T: Clone>(items: &mut Vec<T>, others: &[T], is_same: fn(&T, &T) -> bool) {
    for other in others {
        if !items.iter().any(|item| is_same(item, other)) {
            items.push(other.clone());
        }
    }
}
