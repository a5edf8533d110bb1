//! Finds the packets of an MP4 track, from its tables and from the file's fragments.

use super::atoms::Atom;
use crate::error::Result;
use crate::formats::audio::decode::containers::MOST_GAP;
use crate::formats::audio::decode::fields::Fields;
use crate::formats::audio::decode::{damaged, intact};

pub struct Packet<'a> {
    /// When it begins, in the track's ticks.
    pub time: u64,
    pub bytes: &'a [u8],
}

pub struct Packets<'a> {
    pub list: Vec<Packet<'a>>,
    /// The ticks in all of them.
    pub time: u64,
    file: &'a [u8],
    /// Packets don't overlap, so this bounds the work that lying tables can cause.
    bytes_left: u64,
    /// The time that the next fragment should state.
    next_fragment_time: Option<u64>,
}

impl<'a> Packets<'a> {
    pub fn new(file: &'a [u8]) -> Packets<'a> {
        Packets { list: vec![], time: 0, file, bytes_left: file.len() as u64, next_fragment_time: None }
    }

    fn spend(&mut self, size: u64) -> Result<()> {
        let left = self.bytes_left.checked_sub(size.max(1));
        self.bytes_left = left.ok_or_else(|| damaged("it lists more packets than it has room for"))?;
        Ok(())
    }

    /// Adds the packet at `offset`, and moves that past it.
    fn push(&mut self, offset: &mut u64, size: u64, ticks: u64) -> Result<()> {
        let end = offset.saturating_add(size);
        let present = self.file.len();
        intact!(end <= present as u64, "a packet ends at byte {end}, and it has {present}");
        self.spend(size)?;
        if size > 0 {
            self.list.push(Packet { time: self.time, bytes: &self.file[*offset as usize..end as usize] });
        }
        self.time = self.time.saturating_add(ticks);
        *offset = end;
        Ok(())
    }

    /// For PCM the tables list each sample, and `sample_bytes` is the size of one. A packet is then a whole chunk.
    pub fn add_tables(&mut self, tables: Atom, sample_bytes: Option<u64>) -> Result<()> {
        let mut sizes = tables.require("stsz")?.fields();
        let common_size = sizes.number(4)?;
        let stated = sizes.number(4)?;
        let mut durations = Runs { table: counted(tables.require("stts")?, 8)?, left: 0, value: 0 };
        let (offsets, offset_width) = match tables.find("co64") {
            Some(offsets) => (offsets, 8),
            None => (tables.require("stco")?, 4),
        };
        let mut offsets = counted(offsets, offset_width)?;
        // Each row gives the number of packets in a chunk, from some chunk on.
        let mut rows = counted(tables.require("stsc")?, 12)?;
        let mut per_chunk = 0;
        let mut found = 0;
        for chunk in 1..=offsets.rest.len() as u64 / offset_width {
            while !rows.rest.is_empty() && { rows }.number(4)? <= chunk {
                per_chunk = rows.skip(4)?.number(4)?;
                rows.skip(4)?;
            }
            let mut offset = offsets.number(offset_width)?;
            let count = per_chunk.min(stated - found);
            found += count;
            if let Some(sample_bytes) = sample_bytes {
                self.push(&mut offset, count * sample_bytes, count)?;
                continue;
            }
            for _ in 0..count {
                let size = if common_size > 0 { common_size } else { sizes.number(4)? };
                self.push(&mut offset, size, durations.next()?)?;
            }
        }
        intact!(found == stated, "its tables place {found} of its {stated} packets");
        Ok(())
    }

    /// `start` is where the fragment's atom begins in the file.
    pub fn add_fragment(&mut self, fragment: Atom, start: u64, track: &Fragmented) -> Result<()> {
        let mut offset = start;
        fragment.check_children()?;
        for part in fragment.all("traf") {
            part.check_children()?;
            let header = part.require("tfhd")?;
            let mut fields = Optional { fields: header.fields(), flags: header.flags()? };
            let id = fields.fields.number(4)?;
            let base = fields.take(0x1, 8)?.unwrap_or(if fields.flags & 0x2_0000 == 0 { offset } else { start });
            fields.take(0x2, 4)?;
            let [common_ticks, common_size] = track.defaults(id)?;
            let common_ticks = fields.take(0x8, 4)?.unwrap_or(common_ticks);
            let common_size = fields.take(0x10, 4)?.unwrap_or(common_size);
            let time_before = self.time;
            offset = base;
            for run in part.all("trun") {
                let mut fields = Optional { fields: run.fields(), flags: run.flags()? };
                let count = fields.fields.number(4)?;
                if let Some(distance) = fields.take(0x1, 4)? {
                    offset = base.wrapping_add_signed((distance as i32).into());
                }
                fields.take(0x4, 4)?;
                for _ in 0..count {
                    let ticks = fields.take(0x100, 4)?.unwrap_or(common_ticks);
                    let size = fields.take(0x200, 4)?.unwrap_or(common_size);
                    fields.take(0x400, 4)?;
                    fields.take(0x800, 4)?;
                    if id == track.id {
                        self.push(&mut offset, size, ticks)?;
                    } else {
                        self.spend(1)?;
                        offset = offset.saturating_add(size);
                    }
                }
            }
            if let Some(time) = part.find("tfdt").filter(|_| id == track.id) {
                let time = time.fields().number(time.time_width())?;
                let gap = self.next_fragment_time.map_or(0, |next| time.saturating_sub(next)) as f64 / track.tick_rate;
                intact!(gap <= MOST_GAP, "{gap:.2} s are missing between two of its fragments");
                self.next_fragment_time = Some(time.saturating_add(self.time - time_before));
            }
        }
        Ok(())
    }
}

/// What the header of a file says of a track in its fragments.
pub struct Fragmented<'a> {
    pub id: u64,
    pub tick_rate: f64,
    /// The `trex` atoms of all the tracks.
    pub defaults: Vec<Atom<'a>>,
}

impl Fragmented<'_> {
    /// The ticks and the bytes in a packet of some track, where a fragment doesn't state them.
    fn defaults(&self, id: u64) -> Result<[u64; 2]> {
        for atom in &self.defaults {
            let mut fields = atom.fields();
            if fields.number(4)? == id {
                return Ok([fields.skip(4)?.number(4)?, fields.number(4)?]);
            }
        }
        Ok([0, 0])
    }
}

/// The rows of a table that begins with their count.
fn counted(table: Atom<'_>, row_bytes: u64) -> Result<Fields<'_>> {
    let mut fields = table.fields();
    let count = fields.number(4)?;
    fields.take(count * row_bytes).map(Fields::big)
}

/// A table of counts and values. The last value goes on without end.
struct Runs<'a> {
    table: Fields<'a>,
    left: u64,
    value: u64,
}

impl Runs<'_> {
    fn next(&mut self) -> Result<u64> {
        while self.left == 0 && !self.table.rest.is_empty() {
            self.left = self.table.number(4)?;
            self.value = self.table.number(4)?;
        }
        self.left = self.left.saturating_sub(1);
        Ok(self.value)
    }
}

/// Fields that are each present only if a flag is set.
struct Optional<'a> {
    fields: Fields<'a>,
    flags: u64,
}

impl Optional<'_> {
    fn take(&mut self, flag: u64, width: u64) -> Result<Option<u64>> {
        (self.flags & flag != 0).then(|| self.fields.number(width)).transpose()
    }
}
