//! The checkpoint file: a magic line with its version, a body, and the CRC-32C of both.

use std::sync::Arc;

use super::cursor::{Cursor, Mark};
use super::history::{Changeable, History};
use super::saved_data::SavedData;
use crate::error::{Result, bail, ensure, fault};
use crate::formats::columns::{Reader, Writer};
use crate::limits::with_stack;
use crate::plan::{Chunk, Lane, Phase, Phases};
use crate::wording::printable;

const MAGIC: &[u8] = b"tfp checkpoint\n";
/// Version 2 may hold the cursors of rewritten plans, and adds the phases and the last `take` after the mark.
/// In version 3, the elements that cursors hold may have missing values, times and bytes, and the number of
/// parts, the values that may change and their history come last.
pub const VERSION: u64 = 3;
const MOST_PARTS: u64 = 1 << 24;

/// What a pass depends on, each as words for a message and a digest.
pub type Facts = Vec<(String, u64)>;

/// All that is needed to go on with a pass.
#[derive(Clone, Debug)]
pub struct Checkpoint {
    /// That of the format which it was read from.
    pub version: u64,
    /// The seed in force, so that an unseeded run goes on as it began.
    pub seed: u64,
    pub epoch: u64,
    pub facts: Facts,
    pub data: SavedData,
    pub mark: Mark,
    /// None in version 1.
    pub phases: Option<Phases>,
    /// If the pipeline ends in a `take`: a digest of its input, and its count.
    pub last_take: Option<[u64; 2]>,
    /// Into how many parts the ranks have split the pipeline, if they have.
    pub parts: Option<u64>,
    pub changeable: Option<Changeable>,
    pub history: History,
}

impl Checkpoint {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut writer = Writer(MAGIC.into());
        [VERSION, self.seed, self.epoch].into_iter().for_each(|number| writer.number(number));
        writer.list(&self.facts, |writer, (what, digest)| {
            writer.bytes(what.as_bytes());
            writer.number(*digest);
        });
        self.data.write(&mut writer);
        write_mark(&mut writer, &self.mark)?;
        let phases = self.phases.as_ref().map_or(&[][..], Phases::all);
        writer.list(phases, |writer, phase| {
            [phase.step, phase.position, phase.ranks, phase.is_extension.into()]
                .into_iter()
                .for_each(|number| writer.number(number))
        });
        writer.list(self.last_take.as_slice().as_flattened(), |writer, &number| writer.number(number));
        writer.number(self.parts.unwrap_or(0));
        writer.list(self.changeable.as_slice(), |writer, changeable| changeable.write(writer));
        self.history.write(&mut writer);
        let checksum = crc32c::crc32c(&writer.0);
        writer.0.extend(checksum.to_le_bytes());
        Ok(writer.0)
    }

    /// An error's headline completes "the checkpoint can't be used: ".
    pub fn from_bytes(bytes: &[u8]) -> Result<Checkpoint> {
        ensure!(bytes.starts_with(MAGIC), "it is not a tfp checkpoint");
        let Some((body, checksum)) = bytes[MAGIC.len()..].split_last_chunk() else { bail!("it is cut short") };
        ensure!(
            crc32c::crc32c(&bytes[..bytes.len() - 4]) == u32::from_le_bytes(*checksum),
            "it is damaged or cut short"
        );
        let mut reader = Reader(body);
        let version = reader.number()?;
        ensure!((1..=VERSION).contains(&version), "it has format version {version}, from a newer tfp");
        let (seed, epoch) = (reader.number()?, reader.number()?);
        let facts = reader.list(|reader| Ok((reader.text()?.into(), reader.number()?)))?;
        let data = SavedData::read(&mut reader, version)?;
        let mark = read_mark(&mut reader, version)?;
        let (mut phases, mut last_take) = (None, None);
        if version > 1 {
            phases = Phases::new(reader.list(|reader| {
                Ok(Phase {
                    step: reader.number()?,
                    position: reader.number()?,
                    ranks: reader.number()?,
                    is_extension: reader.number()? != 0,
                })
            })?);
            last_take = reader.list(Reader::number)?.try_into().ok();
        }
        let parts = if version > 2 { Some(reader.number()?).filter(|&count| count > 0) } else { None };
        ensure!(parts <= Some(MOST_PARTS), "its content is malformed");
        let changeable = if version > 2 { reader.list(Changeable::read)?.pop() } else { None };
        let history = if version > 2 { History::read(&mut reader)? } else { History::default() };
        Ok(Checkpoint { version, seed, epoch, facts, data, mark, phases, last_take, parts, changeable, history })
    }

    /// Refuses to go on under other facts, and names those that differ.
    pub fn check(&self, facts: &[(String, u64)]) -> Result<()> {
        let differs = |fact: &&(String, u64)| !facts.contains(fact) || !self.facts.contains(fact);
        let mut changed: Vec<&str> = Vec::new();
        for (what, _) in facts.iter().chain(&self.facts).filter(differs) {
            changed.extend((!changed.contains(&&**what)).then_some(&**what));
        }
        match &changed[..] {
            [] => Ok(()),
            [only] => Err(fault!("{} has changed since it was saved", printable(only.as_bytes()))),
            _ => Err(fault!("these have changed since it was saved: {}", printable(changed.join(", ").as_bytes()))),
        }
    }
}

pub(super) fn write_mark(writer: &mut Writer, mark: &Mark) -> Result<()> {
    let errors = mark.errors.map_or(0, |errors| errors + 1);
    [mark.position, mark.cursor_position, errors, mark.cursor.is_some().into()]
        .into_iter()
        .for_each(|number| writer.number(number));
    let Some(cursor) = &mark.cursor else { return Ok(()) };
    writer.list(&cursor.numbers, |writer, &number| writer.number(number));
    writer.number(cursor.chunks.len() as u64);
    cursor.chunks.iter().try_for_each(|chunk| chunk.write(writer, "a checkpoint"))?;
    writer.number(cursor.inputs.len() as u64);
    cursor.inputs.iter().try_for_each(|input| with_stack(|| write_mark(writer, input)))
}

pub(super) fn read_mark(reader: &mut Reader, version: u64) -> Result<Mark> {
    let (position, cursor_position, errors) = (reader.number()?, reader.number()?, reader.number()?.checked_sub(1));
    ensure!(cursor_position <= position, "its content is malformed");
    let mut mark = Mark { cursor: None, cursor_position, position, errors };
    if reader.number()? != 0 {
        let (numbers, chunks) = (reader.list(Reader::number)?, reader.list(Chunk::read)?);
        let inputs = reader.list(|reader| with_stack(|| read_mark(reader, version)))?;
        let cursor = Cursor { numbers, chunks, inputs };
        let holds_plain_values = version < 3 && !cursor.chunks.is_empty();
        mark.cursor = Some(Arc::new(if holds_plain_values { cursor.of_plain_values() } else { cursor }));
    }
    Ok(mark)
}

impl Chunk {
    /// Whether it holds no nested datasets, which can't be written.
    pub fn is_plain(&self) -> bool {
        self.table_lanes().leaves().iter().all(|lane| matches!(lane, Lane::Tensors(_)))
    }

    pub(super) fn write(&self, writer: &mut Writer, stage: &str) -> Result<()> {
        writer.number(self.len() as u64);
        self.columns(stage).map(|columns| writer.columns(&columns))
    }

    pub(super) fn read(reader: &mut Reader) -> Result<Chunk> {
        let rows = reader.size()?;
        Ok(Chunk::of_columns(&reader.columns(rows)?, rows))
    }
}
