//! `leaky_split`: two parts of one source, whose members can change with the epoch.
//!
//! A part's members can change if it is chosen by a random order or by a random draw. It then leaks into any other part
//! of the same elements, unless both go by one order that is held fixed, or one plainly holds the other.

use super::membership::{FixedPart, Membership};
use crate::error::{Error, fault};
use crate::interp::digest::Digest;
use crate::interp::{MadeBy, Value};
use crate::limits::with_stack;
use crate::plan::{Dataset, Node};

/// The order that a random stage puts elements in, or the values that it draws for them.
#[derive(Clone)]
pub struct Order {
    shuffle: Dataset,
    /// The elements that it orders.
    pub pool: Dataset,
    epochs: Epochs,
    is_of_draws: bool,
    /// Whether a later stage chooses by content. That may well keep a part apart from another such choice.
    pub is_narrowed: bool,
}

/// The epochs whose orders come by.
#[derive(Clone, Copy, PartialEq)]
enum Epochs {
    /// Whichever the consumer asks for.
    Any,
    /// Several, in every pass.
    Repeated,
    Only(u64),
    /// One that a check doesn't know, which the stage with this id chooses.
    ChosenBy(usize),
}

impl Order {
    pub fn new(shuffle: &Dataset, pool: Dataset, changes_with_epoch: bool) -> Order {
        let epochs = if changes_with_epoch { Epochs::Any } else { Epochs::Only(0) };
        Order { shuffle: shuffle.clone(), pool, epochs, is_of_draws: false, is_narrowed: false }
    }

    pub fn of_draws(drawer: &Dataset, pool: Dataset) -> Order {
        Order { is_of_draws: true, ..Order::new(drawer, pool, true) }
    }

    pub fn is(&self, other: &Order) -> bool {
        self.shuffle.is(&other.shuffle)
    }

    pub fn note_repeat(&mut self) {
        if self.epochs == Epochs::Any {
            self.epochs = Epochs::Repeated;
        }
    }

    pub fn freeze(&mut self, epoch: Option<u64>, stage: &Dataset) {
        if self.epochs == Epochs::Any {
            self.epochs = epoch.map_or(Epochs::ChosenBy(stage.id()), Epochs::Only);
        }
    }

    /// Whether both put every element in the same place, always.
    fn agrees_with(&self, other: &Order) -> bool {
        let is_fixed = matches!(self.epochs, Epochs::Only(_) | Epochs::ChosenBy(_)) && self.epochs == other.epochs;
        let has_own_seed = !self.shuffle.is_random && !other.shuffle.is_random;
        is_fixed && (self.is(other) || has_own_seed && are_alike(&self.shuffle, &other.shuffle))
    }
}

/// What some stages keep of an order.
#[derive(Clone)]
pub struct Part {
    pub order: Order,
    pub cuts: Vec<Dataset>,
}

impl Part {
    pub fn is(&self, other: &Part) -> bool {
        self.cuts.len() == other.cuts.len() && self.cuts.iter().zip(&other.cuts).all(|(a, b)| a.is(b))
    }

    /// Whether the two would be a split if they were cut from one order: neither plainly holds the other.
    fn is_apart_from(&self, other: &Part) -> bool {
        let [own, others] = [self, other]
            .map(|part| part.cuts.iter().partition::<Vec<_>, _>(|cut| matches!(cut.node, Node::Shard { .. })));
        let ranges = after_common_cuts(&own.1, &others.1);
        let shards = after_common_cuts(&own.0, &others.0);
        let skips = |cut: &Dataset| matches!(cut.node, Node::Skip(_));
        match (ranges, shards) {
            (_, ([_, ..], [_, ..])) => true,
            ((own @ [_, ..], others @ [_, ..]), _) => {
                let cuts = || own.iter().chain(others).copied();
                !cuts().all(keeps_the_start) && !cuts().all(skips)
            }
            // A rank's shard beside a look at the first elements is no split.
            ((range, []), ([], [_, ..])) | (([], range), ([_, ..], [])) => !range.iter().copied().all(keeps_the_start),
            _ => false,
        }
    }

    /// Whether it overlaps a part that never changes, and was meant not to. A look at a few shuffled elements, or a
    /// sample for a statistic, overlaps every part and does no harm. So unless the script gives out both as `results`,
    /// only the classic pair of `take` and `skip` counts.
    fn leaks_into(&self, fixed: &FixedPart, are_results: bool) -> bool {
        let is_start = self.cuts.iter().all(keeps_the_start);
        let is_shard = self.cuts.iter().all(|cut| matches!(cut.node, Node::Shard { .. }));
        let is_split = match fixed.cut.node {
            Node::Take(_) => !is_start && !is_shard && (are_results || !self.order.is_of_draws),
            Node::Shard { .. } => are_results && !is_start && !self.cuts.iter().any(|cut| is_same_cut(cut, &fixed.cut)),
            _ => {
                are_results
                    && !is_shard
                    && !self.order.is_narrowed
                    && !self.cuts.iter().any(|cut| is_same_cut(cut, &fixed.cut))
            }
        };
        is_split && are_alike(&self.order.pool, &fixed.pool)
    }

    /// The call of a stage's function that cut it, if one did. All that one call makes is in one epoch.
    fn call(&self) -> Option<u64> {
        MadeBy::of(self.cuts.last()?)?.trace
    }
}

type Cuts<'a> = &'a [&'a Dataset];

fn keeps_the_start(cut: &Dataset) -> bool {
    matches!(cut.node, Node::Take(_) | Node::Zip(_))
}

fn is_same_cut(a: &Dataset, b: &Dataset) -> bool {
    // A check that isn't given the rank knows nothing of it.
    let both_lack = |a: &Value, b: &Value| matches!((a, b), (Value::Unknown, Value::Unknown));
    a.is(b)
        || have_alike_arguments(a, b, |name, own, other| {
            name == "dataset" || matches!(a.node, Node::Shard { .. }) && both_lack(own, other)
        })
}

fn after_common_cuts<'a>(a: Cuts<'a>, b: Cuts<'a>) -> (Cuts<'a>, Cuts<'a>) {
    let common = a.iter().zip(b).take_while(|(a, b)| is_same_cut(a, b)).count();
    (&a[common..], &b[common..])
}

/// Whether two datasets have the same elements, as far as their calls tell.
pub(super) fn are_alike(a: &Dataset, b: &Dataset) -> bool {
    a.is(b) || with_stack(|| have_alike_arguments(a, b, |_, _, _| false))
}

fn have_alike_arguments(a: &Dataset, b: &Dataset, is_ignored: impl Fn(&str, &Value, &Value) -> bool) -> bool {
    let (Some(own), Some(other), true) = (MadeBy::of(a), MadeBy::of(b), a.name == b.name) else { return false };
    // What a check doesn't know is taken to be the same where the same code, or two stages' functions, made both.
    let doubt_is_likeness = a.site() == b.site() || own.trace.is_some() && other.trace.is_some();
    let digest = |value: &Value| {
        let mut digest = Digest::default();
        digest.value(value).ok().map(|()| digest.0)
    };
    let is_alike = |a: &Value, b: &Value| {
        a.is(b)
            || match (digest(a), digest(b), a, b) {
                (Some(a), Some(b), ..) => a == b,
                (_, _, Value::Dataset(a), Value::Dataset(b)) => are_alike(a, b),
                (a, b, ..) => a == b && doubt_is_likeness,
            }
    };
    let mut makers = own.maker.iter().zip(&other.maker);
    let mut arguments = own.arguments.iter().zip(&other.arguments);
    makers.all(|(a, b)| is_alike(a, b)) && arguments.all(|((name, a), (_, b))| is_ignored(name, a, b) || is_alike(a, b))
}

/// A dataset that is used on its own.
pub struct End {
    pub membership: Membership,
    /// Whether the script gives it out.
    pub is_result: bool,
}

pub fn leaks(ends: &[End]) -> Vec<Error> {
    // Parts that are only ever used together, as two halves that `concatenate` joins again, are no split.
    let mut parts: Vec<(&Part, Vec<usize>)> = Vec::new();
    for (number, end) in ends.iter().enumerate() {
        for part in &end.membership.parts {
            match parts.iter_mut().find(|(own, _)| own.is(part) && own.order.epochs == part.order.epochs) {
                Some((_, uses)) => uses.push(number),
                None => parts.push((part, vec![number])),
            }
        }
    }
    parts.sort_by_key(|(part, _)| part.cuts.last().and_then(Dataset::site).map(|site| (site.source, site.start)));
    let leak_of = |(number, (part, uses)): (usize, &(&Part, Vec<usize>))| {
        let changing = parts[..number].iter().find(|(other, other_uses)| {
            uses != other_uses
                && part.call().is_none_or(|call| other.call() != Some(call))
                && part.is_apart_from(other)
                && !part.order.agrees_with(&other.order)
                && are_alike(&part.order.pool, &other.order.pool)
        });
        let other = changing.and_then(|(other, _)| other.cuts.last()).or_else(|| fixed_twin(part, uses, ends))?;
        leak(part, other)
    };
    parts.iter().enumerate().filter_map(leak_of).collect()
}

/// The cut of a part that never changes, and that `part` leaks into. `uses` are the `ends` that hold `part`.
fn fixed_twin<'a>(part: &Part, uses: &[usize], ends: &'a [End]) -> Option<&'a Dataset> {
    let is_result = uses.iter().any(|&end| ends[end].is_result);
    let is_own = |fixed: &FixedPart| {
        uses.iter().flat_map(|&end| &ends[end].membership.fixed_parts).any(|own| is_same_cut(&own.cut, &fixed.cut))
    };
    ends.iter().find_map(|end| {
        let mut twins = end.membership.fixed_parts.iter().filter(|fixed| !is_own(fixed));
        twins.find(|fixed| part.leaks_into(fixed, is_result && end.is_result)).map(|fixed| &fixed.cut)
    })
}

fn leak(part: &Part, other: &Dataset) -> Option<Error> {
    let (why, label) = match part.order.is_of_draws {
        true => ("it goes by a random draw, and each epoch draws anew", "drawn here"),
        false => ("it cuts by position, and shuffling moves elements from one part to the other", "shuffled here"),
    };
    let error = fault!(
        "this split leaks: {why}";
        "split with `partition({{train: 0.8, val: 0.2}})`, and shuffle afterwards; it also takes `stratify=` and \
         `folds=`"
    );
    // A stage that is only a part of the next one has no place of its own.
    let site = part.cuts.iter().rev().find_map(Dataset::site).or(part.order.shuffle.site())?;
    let related = [(part.order.shuffle.site(), label), (other.site(), "the other part")];
    let related = related.into_iter().filter_map(|(site, label)| Some((site?, label)));
    Some(related.fold(error, |error, (site, label)| error.with_related(site, label)).at(site))
}
