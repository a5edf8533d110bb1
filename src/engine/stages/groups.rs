//! Deals elements into groups by an integer key, until each group is full.

use std::collections::BTreeMap;

use crate::engine::{Cursor, Mark, misfit};
use crate::error::Result;
use crate::limits::check_held_bytes;
use crate::plan::Chunk;

pub struct Group {
    pub key: i64,
    pub parts: Vec<Chunk>,
    pub rows: usize,
    size: usize,
    /// Its rows in the chunk being dealt.
    picks: Vec<usize>,
}

#[derive(Default)]
pub struct Groups {
    open: BTreeMap<i64, Group>,
    /// About what their parts take.
    bytes: usize,
}

/// With the group and the table that it may be the only part of.
fn bytes_of(part: &Chunk) -> usize {
    part.len() * part.row_bytes() + 600 + 200 * part.column_count()
}

impl Groups {
    /// Gives the groups that fill, in order. `size` is asked, with the row, how large a new group of a key is;
    /// its error takes the place of that element.
    pub fn deal(
        &mut self,
        elements: &Chunk,
        keys: impl Iterator<Item = i64>,
        mut size: impl FnMut(i64, usize) -> Result<usize>,
    ) -> Vec<Result<Group>> {
        use std::collections::btree_map::Entry;
        let (mut full, mut touched) = (Vec::new(), Vec::new());
        for (row, key) in keys.enumerate() {
            let mut entry = match self.open.entry(key) {
                Entry::Occupied(entry) => entry,
                Entry::Vacant(entry) => match size(key, row) {
                    Ok(size) => entry.insert_entry(Group { key, parts: vec![], rows: 0, size, picks: vec![] }),
                    Err(error) => {
                        full.push(Err(error));
                        continue;
                    }
                },
            };
            let group = entry.get_mut();
            touched.extend(group.picks.is_empty().then_some(key));
            group.picks.push(row);
            group.rows += 1;
            if group.rows == group.size {
                self.bytes -= group.parts.iter().map(bytes_of).sum::<usize>();
                group.parts.push(elements.pick(std::mem::take(&mut group.picks)));
                full.push(Ok(entry.remove()));
            }
        }
        for key in touched {
            if let Some(group) = self.open.get_mut(&key).filter(|group| !group.picks.is_empty()) {
                let part = elements.pick(std::mem::take(&mut group.picks)).unpinned();
                self.bytes += bytes_of(&part);
                group.parts.push(part);
            }
        }
        full.extend(check_held_bytes("what waits for its group to fill", self.bytes as f64).err().map(Err));
        full
    }

    /// Each part that is held, with its group's key and size. None if one can't be saved.
    pub fn save(&self, input: Mark) -> Option<Cursor> {
        let parts = || self.open.values().flat_map(|group| group.parts.iter().map(move |part| (group, part)));
        let numbers = parts().flat_map(|(group, _)| [group.key as u64, group.size as u64]).collect();
        let chunks = parts().map(|(_, part)| part.is_plain().then(|| part.clone())).collect::<Option<_>>()?;
        Some(Cursor { numbers, chunks, inputs: vec![input] })
    }

    /// Gives the mark of the input.
    pub fn load<'a>(&mut self, cursor: &'a Cursor) -> Result<&'a Mark> {
        for (&[key, size], part) in cursor.numbers.as_chunks().0.iter().zip(&cursor.chunks) {
            let (key, size) = (key as i64, size as usize);
            let group = self.open.entry(key).or_insert(Group { key, parts: vec![], rows: 0, size, picks: vec![] });
            group.rows += part.len();
            self.bytes += bytes_of(part);
            group.parts.push(part.clone());
        }
        cursor.inputs.first().ok_or_else(misfit)
    }

    /// The next few of the groups that never filled, by ascending key.
    pub fn rest(&mut self) -> Vec<Result<Group>> {
        std::iter::from_fn(|| self.open.pop_first()).take(256).map(|(_, group)| Ok(group)).collect()
    }
}
