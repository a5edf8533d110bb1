//! `leaky_split`: two parts of one source, whose members can change with the epoch.
//!
//! A part's members can change if it is chosen by a random order or by a random draw. It then leaks into any other part
//! of the same elements, unless both go by one order that is held fixed, or one plainly holds the other.

use super::ends::{End, Use};
use super::fit::{is_named_for_training, is_part};
use super::membership::FixedPart;
use super::part::{Cut, Part, are_alike, is_same_cut};
use crate::error::{Error, fault};
use crate::plan::{Dataset, Node};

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
    parts.sort_by_key(|(part, _)| part.last_cut().and_then(Dataset::site).map(|site| (site.source, site.start)));
    let has_result = |uses: &[usize]| uses.iter().any(|&end| ends[end].usage == Use::Result);
    let leak_of = |(number, (part, uses)): (usize, &(&Part, Vec<usize>))| {
        let changing = parts[..number].iter().find(|(other, other_uses)| {
            uses != other_uses
                && part.call().is_none_or(|call| other.call() != Some(call))
                && part.is_apart_from(other)
                && !part.order.agrees_with(&other.order)
                && part.order.has_the_elements_of(&other.order)
                && !part.is_tested_unlike(other)
                && (has_result(uses) || has_result(other_uses) || !are_shares_of_training(part, other))
        });
        let other = changing.and_then(|(other, _)| other.last_cut()).or_else(|| fixed_twin(part, uses, ends))?;
        leak(part, other)
    };
    parts.iter().enumerate().filter_map(leak_of).collect()
}

/// Whether the two are shards of the training part of a sound split, as the ranks of a job read it.
fn are_shares_of_training(part: &Part, other: &Part) -> bool {
    let is_training = |stage: &&Dataset| is_part(stage) && is_named_for_training(stage);
    part.is_sibling_of(other) && part.order.pool.upstream().iter().any(is_training)
}

/// The cut of a part that never changes, and that `part` leaks into. `uses` are the `ends` that hold `part`.
fn fixed_twin<'a>(part: &Part, uses: &[usize], ends: &'a [End]) -> Option<&'a Dataset> {
    let own_ends = || uses.iter().map(|&end| &ends[end]);
    let is_own = |fixed: &FixedPart| {
        own_ends().flat_map(|end| &end.membership.fixed_parts).any(|own| is_same_cut(&own.cut, &fixed.cut))
    };
    let is_twin = |fixed: &FixedPart, end: &End| {
        let are_results = end.usage == Use::Result && own_ends().any(|own| own.usage == Use::Result);
        let are_read = is_read(end) && own_ends().any(is_read);
        // Positions from the middle of a shuffle, beside the start of its input, have no other use.
        let is_classic = matches!(fixed.cut.node, Node::Take(_)) && !part.order.is_of_draws;
        can_be_the_rest(part, &fixed.cut)
            && are_alike(&part.order.pool, &fixed.pool)
            && !is_own(fixed)
            && (are_results || is_classic || are_read && is_meant_as_the_rest(part, fixed, ends))
    };
    ends.iter().find_map(|end| Some(&end.membership.fixed_parts.iter().find(|fixed| is_twin(fixed, end))?.cut))
}

fn is_read(end: &End) -> bool {
    matches!(end.usage, Use::Result | Use::Read)
}

/// Whether `part` is cut as the elements that `fixed` leaves out could be.
fn can_be_the_rest(part: &Part, fixed: &Dataset) -> bool {
    let is_start = part.cuts.iter().all(Cut::keeps_the_start);
    let is_shard = part.cuts.iter().all(Cut::is_shard);
    let is_cut_alike = || part.cuts.iter().any(|cut| is_same_cut(&cut.stage, fixed));
    match fixed.node {
        Node::Take(_) => !is_start && !is_shard,
        Node::Shard { .. } => !is_start && !is_cut_alike(),
        _ => !is_shard && !part.order.is_narrowed && !is_cut_alike(),
    }
}

/// Whether a script that reads both means them as a split. A look at a few elements, or a random sample beside a split
/// that is whole without it, overlaps the other parts and does no harm.
fn is_meant_as_the_rest(part: &Part, fixed: &FixedPart, ends: &[End]) -> bool {
    let is_small = part.cuts.iter().any(|cut| is_a_look(&cut.stage));
    // The other fixed parts of the same elements, each with whether it is read.
    let others = || {
        let all = ends.iter().flat_map(|end| end.membership.fixed_parts.iter().map(move |own| (own, is_read(end))));
        all.filter(|(own, _)| !own.cut.is(&fixed.cut) && are_alike(&own.pool, &fixed.pool))
    };
    let read_others = || others().filter(|(_, is_read)| *is_read).map(|(own, _)| &own.cut);
    match fixed.cut.node {
        Node::Skip(count) => {
            let takes_them = |cut: &Dataset| matches!(cut.node, Node::Take(own) if own == count);
            !read_others().any(takes_them) && (part.cuts.iter().any(|cut| takes_them(&cut.stage)) || !is_small)
        }
        Node::Take(count) => {
            let skips_them = |cut: &Dataset| matches!(cut.node, Node::Skip(own) if own == count);
            !read_others().any(skips_them) && !is_small && !is_a_look(&fixed.cut)
        }
        Node::Partition { .. } | Node::Period(_) => {
            let read: Vec<_> = read_others().filter(|cut| is_part(cut)).collect();
            let has_training = is_named_for_training(&fixed.cut) || read.iter().copied().any(is_named_for_training);
            let are_all_read = others().all(|(own, _)| !is_part(&own.cut) || read.iter().any(|cut| cut.is(&own.cut)));
            !is_small && (read.is_empty() || !has_training && !are_all_read)
        }
        // A filter or a shard has many uses, so the other part must show it: nobody skips to take a sample.
        _ => part.cuts.iter().any(Cut::is_skip) && !is_small,
    }
}

/// Whether `cut` keeps too few elements to be a part of a split, or only one of each kind.
fn is_a_look(cut: &Dataset) -> bool {
    const HANDFUL: u64 = 10;
    const MOST_OF_AN_UNKNOWN_NUMBER: u64 = 32;
    match (&cut.node, cut.inputs.first().and_then(|input| input.size.exact())) {
        (&Node::Take(count), Some(size)) => count <= size / 10 || count <= HANDFUL.min(size / 3),
        (&Node::Take(count), None) => count <= MOST_OF_AN_UNKNOWN_NUMBER,
        (Node::Unique { .. }, _) => true,
        _ => false,
    }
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
    let site = part.cuts.iter().rev().find_map(|cut| cut.stage.site()).or(part.order.shuffle.site())?;
    let related = [(part.order.shuffle.site(), label), (other.site(), "the other part")];
    let related = related.into_iter().filter_map(|(site, label)| Some((site?, label)));
    Some(related.fold(error, |error, (site, label)| error.with_related(site, label)).at(site))
}
