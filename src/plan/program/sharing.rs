//! Which slots can share a register. A tensor that does needs no copy at the end of a turn, and a list that does
//! grows in place.

use rustc_hash::{FxHashMap, FxHashSet};

use super::containers::changes_in_place;
use super::listing::{End, Listing};
use crate::plan::graph::{Action, Input, Slot};

type Slots = FxHashSet<Slot>;

pub struct Sharing {
    /// For each slot, the one whose register it uses.
    owners: Vec<Slot>,
    /// For each block, the slots whose values are needed when it begins.
    needed: Vec<Slots>,
}

impl Sharing {
    /// `state` must be whole at each [`End::Take`].
    pub fn new(listing: &Listing, state: &[Slot], are_alike: impl Fn(Slot, Slot) -> bool) -> Sharing {
        let blocks = listing.reachable();
        let needed = needed(listing, &blocks, state);
        Sharing { owners: owners(listing, &blocks, conflicts(listing, &blocks, &needed, state), are_alike), needed }
    }

    pub fn owner(&self, slot: Slot) -> Slot {
        self.owners[slot]
    }

    pub fn needed_by(&self, block: usize) -> Vec<Slot> {
        self.needed[block].iter().copied().collect()
    }
}

fn owners(
    listing: &Listing,
    blocks: &[usize],
    mut conflicts: FxHashMap<Slot, Slots>,
    are_alike: impl Fn(Slot, Slot) -> bool,
) -> Vec<Slot> {
    let mut owners: Vec<Slot> = (0..listing.specs.len()).collect();
    let owner_of = |owners: &[Slot], mut slot: Slot| {
        while owners[slot] != slot {
            slot = owners[slot];
        }
        slot
    };
    for (a, b) in wishes(listing, blocks) {
        let [a, b] = [a, b].map(|slot| owner_of(&owners, slot));
        let meets = conflicts.get(&a).is_some_and(|others| others.iter().any(|&other| owner_of(&owners, other) == b));
        if a != b && !meets && are_alike(a, b) {
            owners[b] = a;
            let others = conflicts.remove(&b).unwrap_or_default();
            conflicts.entry(a).or_default().extend(others);
        }
    }
    (0..owners.len()).map(|slot| owner_of(&owners, slot)).collect()
}

/// The pairs that gain from sharing, with those that gain most first.
fn wishes(listing: &Listing, blocks: &[usize]) -> Vec<(Slot, Slot)> {
    let mut changed = Vec::new();
    let mut moved = Vec::new();
    for block in blocks.iter().rev().map(|&block| &listing.blocks[block]) {
        for action in block.actions.iter().filter(|action| changes_in_place(action)) {
            if let Action::Apply { inputs, outputs, .. } = action
                && let Input::Slot(old) = inputs[0]
            {
                changed.push((outputs[0], old));
            }
        }
        if let End::Goto { moves, .. } = &block.end {
            let of_slots =
                |(to, from): &(Slot, Input)| if let Input::Slot(from) = from { Some((*to, *from)) } else { None };
            moved.extend(moves.iter().filter_map(of_slots));
        }
    }
    [changed, moved].concat()
}

fn needed(listing: &Listing, blocks: &[usize], state: &[Slot]) -> Vec<Slots> {
    let mut needed = vec![Slots::default(); listing.blocks.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &block in blocks.iter().rev() {
            let now = needed_before(listing, block, &needed, state, |_, _| {});
            has_changed |= now.len() != needed[block].len();
            needed[block] = now;
        }
    }
    needed
}

/// For each slot, those that hold a value which is still needed when it is written, and the other way round.
fn conflicts(listing: &Listing, blocks: &[usize], needed: &[Slots], state: &[Slot]) -> FxHashMap<Slot, Slots> {
    let mut conflicts: FxHashMap<Slot, Slots> = FxHashMap::default();
    for &block in blocks {
        needed_before(listing, block, needed, state, |written, other| {
            conflicts.entry(written).or_default().insert(other);
            conflicts.entry(other).or_default().insert(written);
        });
    }
    conflicts
}

/// The slots that are needed when `block` begins, given those of all blocks so far. It tells `conflict` of each one.
fn needed_before(
    listing: &Listing,
    block: usize,
    needed: &[Slots],
    state: &[Slot],
    mut conflict: impl FnMut(Slot, Slot),
) -> Slots {
    let block = &listing.blocks[block];
    let mut live: Slots = block.end.targets().iter().flat_map(|&target| &needed[target]).copied().collect();
    let mut end_reads = block.end.reads();
    if let End::Take { .. } = block.end {
        end_reads.extend(state);
    }
    let actions = block.actions.iter().rev().map(|action| (action.writes(), action.reads()));
    for (writes, reads) in [(block.end.writes(), end_reads)].into_iter().chain(actions) {
        live.extend(&writes);
        for &written in &writes {
            live.iter().filter(|&&other| other != written).for_each(|&other| conflict(written, other));
        }
        writes.iter().for_each(|written| _ = live.remove(written));
        live.extend(reads);
    }
    live
}
