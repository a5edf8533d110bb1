//! What the stages before a place in a pipeline have done, as far as it still matters there.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::choice::{is_of_copies, selections_in};
use super::generator::{Generator, ShuffledSlice};
use super::leaf::{Basis, Flow, Leaf};
use super::membership::{Choice, Membership};
use super::part::{Cut, Order, read_from};
use crate::error::Site;
use crate::interp::Findings;
use crate::limits::with_stack;
use crate::plan::{Batched, Callback, Dataset, Generate, Node, Remainder};
use crate::tensor::hash_of;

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
    pub leaves: Vec<Leaf>,
    /// What makes the elements differ in a way that can't be traced to leaves: a random function with no graph.
    pub(super) vaguely_varying: Option<Site>,
    /// What reshuffled the elements that were then grouped.
    pub(super) regrouped: Option<Site>,
    pub shards: Vec<Shard>,
    /// A shard that may have another length than its siblings.
    pub uneven_shard: Option<Site>,
    /// Whether each element is a group of earlier ones, as a batch or a window is.
    pub(super) is_grouped: bool,
    /// How the last function that selected rows of those groups chose them.
    pub(super) choice_of_rows: Option<Choice>,
    pub membership: Membership,
}

#[derive(Default)]
pub struct Walk {
    after: FxHashMap<usize, Rc<Upstream>>,
    feeding: FxHashSet<usize>,
    shuffled_slices: Vec<(Arc<Generate>, ShuffledSlice)>,
}

impl Walk {
    pub fn of_script(findings: &Findings) -> Walk {
        let generators = findings.generators.iter();
        let slices = generators.filter_map(|(generate, graph)| Some((generate.clone(), ShuffledSlice::within(graph)?)));
        Walk { shuffled_slices: slices.collect(), ..Walk::default() }
    }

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
            let pool = upstream.membership.pool.clone().filter(|_| is_of_copies(&inner));
            upstream.join(&with_stack(|| self.after(&inner)));
            upstream.membership.pool = pool;
        }
        upstream.pass_through(stage);
        if let Node::Generator(generate) = &stage.node
            && let Some(&(_, slice)) = self.shuffled_slices.iter().find(|(own, _)| Arc::ptr_eq(own, generate))
        {
            upstream.membership.cut_inside(stage, slice);
        }
        let upstream = Rc::new(upstream);
        self.after.insert(stage.id(), upstream.clone());
        upstream
    }

    pub fn before(&mut self, stage: &Dataset) -> Upstream {
        if let Some(source) = read_from(stage) {
            let mut upstream = Upstream::default();
            upstream.membership.join(&self.after(&source.dataset).membership);
            upstream.freeze(Some(0), stage);
            return upstream;
        }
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
            upstream.leaves = zipped_leaves(&stage.inputs, &inputs);
        }
        upstream
    }
}

/// A reshuffled dataset is paired anew in each epoch with one that isn't, so each is a random value to the other.
fn zipped_leaves(datasets: &[Dataset], inputs: &[Rc<Upstream>]) -> Vec<Leaf> {
    let reshuffle = inputs.iter().find_map(|input| input.reshuffle);
    // It doesn't matter which numbers of a count, or which copies of a constant, a part gets.
    let is_filler = |dataset: &Dataset| matches!(dataset.node, Node::Range { .. }) || dataset.endless.is_some();
    let has_steady_data = datasets.iter().zip(inputs).any(|(own, input)| input.reshuffle.is_none() && !is_filler(own));
    let leaves_of = |input: &Rc<Upstream>| {
        let beside = reshuffle.filter(|_| input.reshuffle.is_none() || has_steady_data);
        let paired = |leaf: &Leaf| Leaf { cause: leaf.cause.or(beside), formula: None, ..leaf.clone() };
        input.leaves.iter().map(paired).collect::<Vec<_>>()
    };
    inputs.iter().flat_map(leaves_of).collect()
}

impl Upstream {
    pub fn varying_content(&self) -> Option<Site> {
        self.any_varying().or(self.vaguely_varying).or(self.regrouped)
    }

    pub(super) fn any_varying(&self) -> Option<Site> {
        self.leaves.iter().find_map(|leaf| leaf.cause)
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
        let mut cut = Cut::at(stage);
        if let Node::Filter(test) = &stage.node
            && let Some(test) = self.results(test, stage).pop()
        {
            cut.formula = test.formula;
            cut.fixed_test = test.fixed_test;
        }
        if let Node::Map(_) = stage.node {
            self.choice_of_rows = choice.or(self.choice_of_rows);
        }
        let is_sorted_at_random = matches!(stage.node, Node::Sort { .. }) && self.varying_key(stage).is_some();
        self.follow_values(stage);
        if choice == Some(Choice::PositionInGroup) && matches!(stage.node, Node::Map(_)) {
            cut.positions = Some(selections_in(&self.leaves)).filter(|kept| !kept.is_empty()).as_ref().map(hash_of);
        }
        if let Some(site) = stage.site() {
            self.follow_shards(stage, site);
            self.follow_order(stage, site, is_sorted_at_random);
        }
        self.membership.pass(cut, choice);
    }

    /// What makes the key differ between epochs, for a stage whose input is keyed.
    pub(super) fn varying_key(&self, stage: &Dataset) -> Option<Site> {
        self.leaves.iter().skip(stage.spec().leaves().len()).find_map(|leaf| leaf.cause)
    }

    /// The leaves of the result of a `function` of `stage`.
    pub(super) fn results(&self, function: &Callback, stage: &Dataset) -> Vec<Leaf> {
        let site = stage.site().unwrap_or_default();
        let is_one_value = matches!(stage.node, Node::Filter(_) | Node::Keyed(_));
        match function.function.traced().filter(|_| !matches!(stage.node, Node::Scan { .. })) {
            Some(graph) => Flow::through(&graph, &self.leaves, site).results,
            None => {
                let draws = function.random_key.filter(|_| is_one_value).map(|_| site);
                vec![Leaf::caused_by(self.any_varying().or(draws)); function.spec.leaves().len()]
            }
        }
    }

    /// Finds what the leaves are after `stage`.
    fn follow_values(&mut self, stage: &Dataset) {
        let count = stage.spec().leaves().len();
        for function in stage.node.functions() {
            let draws = function.random_key.map(|_| stage.site().unwrap_or_default());
            self.random_function = draws.or(self.random_function);
            match stage.node {
                Node::Filter(_) | Node::Sort { .. } => {}
                Node::Scan { .. } => {
                    self.leaves = vec![Leaf::caused_by(self.any_varying().or(self.reshuffle).or(draws)); count]
                }
                Node::Keyed(_) => self.leaves.extend(self.results(function, stage)),
                _ => {
                    let has_graph = function.function.traced().is_some();
                    self.vaguely_varying = self.vaguely_varying.or(draws.filter(|_| !has_graph));
                    self.leaves = self.results(function, stage);
                }
            }
        }
        match stage.node {
            Node::Enumerate(_) => self.leaves.insert(0, Leaf::caused_by(self.reshuffle)),
            Node::Partition { .. } | Node::Period(_) | Node::Sort { .. } | Node::TakeWhile(_) | Node::Unique { .. } => {
                self.leaves.truncate(count)
            }
            // These give each key before its elements.
            Node::GroupBy { .. } | Node::Resample { .. } if self.leaves.len() == count => {
                self.leaves.rotate_right(stage.spec().children().first().map_or(0, |key| key.leaves().len()));
            }
            Node::Unbatch { .. } => self.take_rows_apart(stage),
            _ => {}
        }
        if self.leaves.len() != count {
            self.vaguely_varying = self.vaguely_varying.or(self.any_varying());
            self.leaves = Leaf::numbered(count);
        }
    }

    /// The rows of the leaves become elements, with the order and the positions that they had.
    fn take_rows_apart(&mut self, stage: &Dataset) {
        let shuffle = self.membership.shuffle_in_groups().filter(|_| self.is_grouped && self.reshuffle.is_some());
        let is_shuffled = self.leaves.iter().all(|leaf| leaf.is_shuffled || leaf.basis != Basis::Content);
        if let Some(cause) = self.leaves.iter().find(|leaf| is_shuffled && leaf.is_shuffled).and_then(|leaf| leaf.cause)
        {
            let drawer = self.membership.drawer_at(cause).filter(|drawer| drawer.site().is_some());
            self.reorder(&drawer.unwrap_or(stage).clone(), false, true);
        }
        for leaf in &mut self.leaves {
            leaf.cause = leaf.cause.or(shuffle.filter(|_| leaf.basis == Basis::Positions));
            leaf.forget_rows();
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
            // A position in a pack is that of a token, and says nothing of which element it is from.
            Node::Pack(_) => {
                self.regrouped = self.regrouped.or(self.reshuffle);
                self.is_grouped = false;
            }
            Node::Frame(_) => {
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
        for leaf in &mut self.leaves {
            leaf.cause = None;
            leaf.is_shuffled = false;
        }
    }

    fn group(&mut self) {
        self.is_grouped = true;
        self.choice_of_rows = None;
        for leaf in &mut self.leaves {
            leaf.selections.clear();
            leaf.forget_rows();
        }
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
