//! The datasets that a script uses on their own, and how it uses each.

use rustc_hash::FxHashSet;

use super::membership::Membership;
use super::upstream::Walk;
use crate::interp::Findings;
use crate::plan::Dataset;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    /// The script gives it out.
    Result,
    /// The script loops over it, counts it, or keeps its elements.
    Read,
    /// The script takes a statistic of it, for which a sample may do.
    Statistic,
    Unread,
}

pub struct End {
    pub membership: Membership,
    pub usage: Use,
}

/// The `walk` must have met every stage.
pub fn of_script(findings: &Findings, results: &[Dataset], walk: &mut Walk) -> Vec<End> {
    let is_learnt_from = |end: &Dataset| findings.fittings.iter().any(|fitting| fitting.dataset.is(end));
    let is_counted = |end: &Dataset| findings.counted.iter().any(|counted| counted.is(end));
    let kept: Vec<_> = findings.opened.iter().filter(|end| !is_counted(end) && !is_learnt_from(end)).collect();
    let feeding_kept: FxHashSet<_> = kept.iter().flat_map(|end| end.upstream()).map(Dataset::id).collect();
    // A count shows nothing of the elements, so it stands for a use in any epoch, unless they are kept too.
    let is_kept_too = |end: &Dataset| {
        let times = |list: &[Dataset]| list.iter().filter(|own| own.is(end)).count();
        times(&findings.opened) > times(&findings.counted) || feeding_kept.contains(&end.id())
    };
    let unread: Vec<_> = findings.stages.iter().filter(|stage| !walk.feeds_another(stage)).collect();

    // Each comes with whether only its first epoch is read. The first mention of a dataset counts.
    let mut mentions = Vec::new();
    mentions.extend(results.iter().map(|end| (end, Use::Result, false)));
    mentions.extend(findings.consumed.iter().map(|end| (end, Use::Read, false)));
    mentions.extend(findings.fittings.iter().map(|fitting| (&fitting.dataset, Use::Statistic, false)));
    mentions.extend(findings.counted.iter().map(|end| (end, Use::Read, is_kept_too(end))));
    mentions.extend(kept.iter().map(|&end| (end, Use::Read, true)));
    mentions.extend(unread.into_iter().map(|end| (end, Use::Unread, false)));
    let mut seen = FxHashSet::default();
    mentions.retain(|(end, ..)| seen.insert(end.id()));

    let end_of = |(end, usage, is_first_epoch): (&Dataset, Use, bool)| {
        let mut membership = walk.after(end).membership.clone();
        if is_first_epoch {
            membership.orders().for_each(|order| order.freeze(Some(0), end));
        }
        End { membership, usage }
    };
    mentions.into_iter().map(end_of).collect()
}
