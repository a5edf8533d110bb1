//! What the stages before a place in a pipeline have done, as far as it still matters there.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::split::{Order, Part};
use crate::error::Site;
use crate::interp::MadeBy;
use crate::limits::with_stack;
use crate::plan::{Dataset, Node, Remainder};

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
    /// The last stage that decided which elements there are.
    pool: Option<Dataset>,
    order: Option<Order>,
    /// The parts of shuffled data that the elements are from.
    pub parts: Vec<Part>,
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
        let inputs: Vec<_> = stage.inputs.iter().map(|input| self.after(input)).collect();
        let Some((first, others)) = inputs.split_first() else { return Upstream::default() };
        let mut upstream = Upstream::clone(first);
        others.iter().for_each(|other| upstream.join(other));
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
        (self.repeat, self.batch, self.pool) = (None, None, None);
        self.order = self.order.take().or_else(|| other.order.clone());
        add_new(&mut self.shards, &other.shards, Shard::eq);
        add_new(&mut self.parts, &other.parts, Part::is);
    }

    fn pass_through(&mut self, stage: &Dataset) {
        let cuts_by_position = self.follow_values(stage);
        if let Some(site) = stage.site() {
            self.follow_shards(stage, site);
            self.follow_order(stage, site, cuts_by_position);
        }
        let chooses = matches!(
            stage.node,
            Node::Filter(_)
                | Node::TakeWhile(_)
                | Node::Take(_)
                | Node::Skip(_)
                | Node::Shard { .. }
                | Node::Partition { .. }
                | Node::Period(_)
        );
        if chooses || self.pool.is_none() {
            self.pool = Some(stage.clone());
        }
    }

    /// Finds which leaves vary after `stage`. Says whether it is a filter that reads one that does.
    fn follow_values(&mut self, stage: &Dataset) -> bool {
        let leaves = stage.spec().leaves().len();
        let mut reads_varying = false;
        let site = stage.site().unwrap_or_default();
        for function in stage.node.functions() {
            let draws = function.random_key.map(|_| site);
            self.random_function = draws.or(self.random_function);
            let graph = function.function.traced().filter(|_| !matches!(stage.node, Node::Scan { .. }));
            let results = match &graph {
                Some(graph) => graph.marks_of_results(&self.varying, site),
                None => vec![self.any_varying(); function.spec.leaves().len()],
            };
            match stage.node {
                Node::Filter(_) => reads_varying = results.iter().flatten().any(|&cause| cause != site),
                Node::Scan { .. } => self.varying = vec![self.any_varying().or(self.reshuffle).or(draws); leaves],
                Node::Sort { .. } => {}
                Node::Keyed(_) => self.varying.extend(results),
                _ => {
                    self.vaguely_varying = self.vaguely_varying.or(draws.filter(|_| graph.is_none()));
                    self.varying = results;
                }
            }
        }
        match stage.node {
            Node::Enumerate(_) => self.varying.insert(0, self.reshuffle),
            Node::Partition { .. } | Node::Period(_) | Node::Sort { .. } => self.varying.truncate(leaves),
            Node::TakeWhile(_) => {
                reads_varying = self.varying.drain(leaves.min(self.varying.len())..).any(|key| key.is_some())
            }
            _ => {}
        }
        if self.varying.len() != leaves {
            self.vaguely_varying = self.vaguely_varying.or(self.any_varying());
            self.varying = vec![None; leaves];
        }
        reads_varying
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

    fn follow_order(&mut self, stage: &Dataset, site: Site, cuts_by_position: bool) {
        match stage.node {
            Node::Generator(_) | Node::Unknown => {
                let mut values = MadeBy::of(stage).into_iter().flat_map(MadeBy::values);
                if values.any(|value| value.is_function() && value.effects().draws) {
                    (self.random_function, self.vaguely_varying) = (Some(site), Some(site));
                }
            }
            Node::Shuffle(shuffling) => {
                self.reorder(stage, shuffling.seed.is_derived(), shuffling.each_epoch);
                (self.shuffle, self.repeat, self.batch) = (Some(site), None, None);
            }
            Node::Sample { seed, each_epoch, .. } => self.reorder(stage, seed.is_derived(), each_epoch),
            Node::Resample { seed, .. } => self.reorder(stage, seed.is_derived(), true),
            Node::Shard { count: 1, .. } | Node::Repeat(Some(1)) => {}
            Node::Take(_) | Node::Skip(_) | Node::Shard { .. } => self.cut(stage),
            Node::Filter(_) | Node::TakeWhile(_) if cuts_by_position => self.cut(stage),
            Node::Filter(_) if self.random_function == Some(site) => {
                let order = Order::new(stage, self.pool.clone().unwrap_or_else(|| stage.clone()), true);
                self.parts.push(Part { order, cuts: vec![stage.clone()] });
            }
            Node::Repeat(_) => {
                self.repeat = Some(site);
                self.orders().for_each(Order::note_repeat);
            }
            Node::Batch { .. } | Node::Bucket { .. } | Node::BudgetBatch { .. } => {
                (self.batch, self.regrouped) = (Some(site), self.regrouped.or(self.reshuffle))
            }
            Node::Pack(_) | Node::Frame(_) => self.regrouped = self.regrouped.or(self.reshuffle),
            Node::Interleave { .. } | Node::Unbatch { is_flat_map: true, .. } => {
                (self.repeat, self.batch) = (None, None)
            }
            Node::Unbatch { .. } => (self.batch, self.regrouped) = (None, None),
            Node::Cache(_) | Node::CacheInFile(_) => self.freeze(Some(0), stage),
            Node::AtEpoch(epoch) => self.freeze((!stage.is_placeholder).then_some(epoch), stage),
            Node::Table(_) | Node::SparseSlices { .. } | Node::Range { .. } | Node::Files(_) | Node::Numbered(_) => {}
            Node::Map(_) | Node::Filter(_) | Node::Merged(_) | Node::Keyed(_) | Node::Scan { .. } => {}
            Node::TakeWhile(_) | Node::Partition { .. } | Node::Unique { .. } | Node::IgnoreErrors { .. } => {}
            Node::Enumerate(_) | Node::Identity | Node::Window(_) | Node::GroupBy { .. } | Node::WindowsByKey(_) => {}
            Node::Zip(_)
            | Node::Mix(_)
            | Node::Concatenate
            | Node::Choose { .. }
            | Node::NotEmpty(_)
            | Node::Conform => {}
            Node::Period(_) | Node::Join(_) | Node::Sort { .. } => {}
            Node::EvenOut(_) | Node::Deal { .. } | Node::Runs { .. } => {}
        }
    }

    fn freeze(&mut self, epoch: Option<u64>, stage: &Dataset) {
        self.orders().for_each(|order| order.freeze(epoch, stage));
        (self.reshuffle, self.random_function, self.vaguely_varying, self.regrouped) = (None, None, None, None);
        self.varying.fill(None);
    }

    fn orders(&mut self) -> impl Iterator<Item = &mut Order> {
        self.order.iter_mut().chain(self.parts.iter_mut().map(|part| &mut part.order))
    }

    fn reorder(&mut self, stage: &Dataset, is_unseeded: bool, each_epoch: bool) {
        if each_epoch {
            self.reshuffle = stage.site();
        }
        if is_unseeded {
            self.unseeded_shuffle = stage.site();
        }
        // Shuffling again what hasn't been cut yet leaves the same elements to cut.
        let uncut = self.order.take().filter(|order| !self.parts.iter().any(|part| part.order.is(order)));
        let pool = uncut.map(|order| order.pool).or_else(|| self.pool.clone()).unwrap_or_else(|| stage.clone());
        self.order = Some(Order::new(stage, pool, self.reshuffle.is_some()));
    }

    fn cut(&mut self, stage: &Dataset) {
        let Some(order) = &self.order else { return };
        if !self.parts.iter().any(|part| part.order.is(order)) {
            self.parts.push(Part { order: order.clone(), cuts: vec![] });
        }
        self.parts.iter_mut().filter(|part| part.order.is(order)).for_each(|part| part.cuts.push(stage.clone()));
    }
}

fn add_new<T: Clone>(items: &mut Vec<T>, others: &[T], is_same: fn(&T, &T) -> bool) {
    for other in others {
        if !items.iter().any(|item| is_same(item, other)) {
            items.push(other.clone());
        }
    }
}
