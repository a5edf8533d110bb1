//! Which part of its sources a pass reads, when ranks or a cluster's workers divide them.
//!
//! Saved states count positions within parts, so all the arithmetic here is frozen.

use std::ops::Range;

use crate::formats::source::SPLIT_BYTES;
use crate::plan::rules::any_stage;
use crate::plan::{Dataset, Files, joins_neighbours};
use crate::storage::paths::FilePath;
use crate::tensor::mix;

#[derive(Clone, Copy)]
pub struct Part {
    pub index: u64,
    pub count: u64,
    /// Chooses the order in which files are laid end to end, to be cut into parts. None keeps their own.
    pub key: Option<u64>,
    sharing: Sharing,
}

/// Parts that share a file whose length is unknown each read all of it. So a boundary between them moves to the edge of
/// a file if one is near, and this says how near.
#[derive(Clone, Copy)]
enum Sharing {
    /// The sizes of parts decide how often their elements come, so they must be nearly equal.
    Readily,
    /// Ranks make up for a short part by lending, at some cost.
    IfUneven,
    /// A cluster makes up for one at no cost.
    IfLarge,
    Never,
}

/// Which records of one file are a part's.
#[derive(Clone)]
pub enum Portion {
    Whole,
    /// Of a file whose number of records is known.
    Records(Range<u64>),
    /// Of any other: the blocks of records whose place, from 0 to 2⁶⁴, lies in `places`.
    Blocks {
        places: Range<u128>,
        sharers: u64,
    },
}

/// Consecutive records of which a part has all, or none.
pub struct Stretch {
    pub is_own: bool,
    pub end: u64,
}

impl Part {
    pub const WHOLE: Part = Part::of(0, 1, None);

    pub const fn of(index: u64, count: u64, key: Option<u64>) -> Part {
        Part { index, count, key, sharing: Sharing::IfUneven }
    }

    /// For a cluster's task, which will run `plan`.
    pub fn of_task(index: u64, count: u64, plan: &Dataset) -> Part {
        let sharing = if any_stage(plan, joins_neighbours) { Sharing::Never } else { Sharing::IfLarge };
        Part { index, count, key: None, sharing }
    }

    pub fn is_whole(self) -> bool {
        self.count == 1
    }

    /// Sets a part's random draws apart from those of the others, whose elements have the same positions.
    pub fn salted(self, salt: u64) -> u64 {
        if self.is_whole() { salt } else { mix(salt, mix(self.index, self.count)) }
    }

    /// For a source of a mixture.
    pub fn weighed(self) -> Part {
        Part { sharing: Sharing::Readily, ..self }
    }

    /// For pass number `pass` of an endless repetition. A reader that kept a small part would go through it more often
    /// than the others do through theirs, so parts change hands. They stay for a few passes, which spares downloads.
    pub fn in_pass(self, pass: u64) -> Part {
        const PASSES_KEPT: u64 = 4;
        let turn = pass / PASSES_KEPT;
        Part { index: (self.index + turn) % self.count, key: self.key.map(|key| mix(key, turn)), ..self.weighed() }
    }

    /// Its stretch of `total` things in a row.
    pub fn range_of(self, total: u64) -> Range<u64> {
        let boundary = |index: u64| (u128::from(total) * u128::from(index) / u128::from(self.count)) as u64;
        boundary(self.index)..boundary(self.index + 1)
    }

    /// Which of each `count` consecutive things is its own, in group number `group` of them. That varies, so that no
    /// pattern in the data can fall to one part.
    pub fn turn_in(self, group: u64) -> u64 {
        (self.index + mix(self.key.unwrap_or(0), group) % self.count) % self.count
    }

    /// The files that it has records of, in the order to read them.
    pub fn portions_of(self, files: &Files) -> (Vec<FilePath>, Vec<Portion>) {
        let mut order: Vec<_> = (0..files.paths.len()).collect();
        if let Some(key) = self.key {
            order.sort_by_cached_key(|&file| mix(key, file as u64));
        }
        let paths = || order.iter().map(|&file| &files.paths[file]);
        let counts: Option<Vec<_>> = paths().map(|path| files.source.count(path)).collect();
        let is_counted = counts.is_some();
        let weights = counts.unwrap_or_else(|| paths().map(|path| path.size().unwrap_or(0).max(1)).collect());
        let mut edges = vec![0];
        weights.iter().for_each(|weight| edges.push(edges[edges.len() - 1] + weight));
        let total = edges[weights.len()];
        let mut own = self.range_of(total);
        if !is_counted {
            let reach = match self.sharing {
                Sharing::Readily => total / self.count / 16,
                Sharing::IfUneven => total / self.count / 6,
                Sharing::IfLarge if files.source.is_divisible() => SPLIT_BYTES / 2,
                Sharing::IfLarge | Sharing::Never => u64::MAX,
            };
            own = nearby_edge(own.start, &edges, reach)..nearby_edge(own.end, &edges, reach);
        }
        let portion = |edges: &[u64]| {
            let weight = edges[1] - edges[0];
            let within = own.start.saturating_sub(edges[0])..own.end.saturating_sub(edges[0]).min(weight);
            let place = |offset: u64| (u128::from(offset) << 64) / u128::from(weight);
            match within {
                _ if within.is_empty() => None,
                _ if within == (0..weight) => Some(Portion::Whole),
                _ if is_counted => Some(Portion::Records(within)),
                _ => {
                    let sharers = (u128::from(weight) * u128::from(self.count) / u128::from(total)) as u64 + 1;
                    Some(Portion::Blocks { places: place(within.start)..place(within.end), sharers })
                }
            }
        };
        paths().zip(edges.windows(2)).filter_map(|(path, edges)| Some((path.clone(), portion(edges)?))).unzip()
    }
}

/// The nearest of the `edges`, if that is within `reach`, and else the boundary itself.
fn nearby_edge(boundary: u64, edges: &[u64], reach: u64) -> u64 {
    let next = edges.partition_point(|&edge| edge < boundary);
    let nearest = edges[next.saturating_sub(1)..=next].iter().copied().min_by_key(|edge| edge.abs_diff(boundary));
    nearest.filter(|edge| edge.abs_diff(boundary) <= reach).unwrap_or(boundary)
}

impl Portion {
    /// The stretch that begins with the file's record at `position`.
    pub fn stretch_at(&self, position: u64) -> Stretch {
        match self {
            Portion::Whole => Stretch { is_own: true, end: u64::MAX },
            Portion::Records(own) if position < own.start => Stretch { is_own: false, end: own.start },
            Portion::Records(own) if position < own.end => Stretch { is_own: true, end: own.end },
            Portion::Records(_) => Stretch { is_own: false, end: u64::MAX },
            Portion::Blocks { places, sharers } => {
                // The file's length is unknown, so blocks begin with one record, and double after each so many.
                const LONGEST_SHIFT: u32 = 12;
                // Its multiples are spread as evenly as can be: it is 2⁶⁴ over the golden ratio.
                const STRIDE: u64 = 0x9E37_79B9_7F4A_7C15;
                let of_one_length = (32 * sharers).next_power_of_two();
                let shift = (position / of_one_length).checked_ilog2().unwrap_or(0).min(LONGEST_SHIFT);
                let block = (position >> shift) + u64::from(shift) * of_one_length;
                let is_own = places.contains(&block.wrapping_mul(STRIDE).into());
                Stretch { is_own, end: ((position >> shift) + 1) << shift }
            }
        }
    }
}
