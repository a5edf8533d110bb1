//! What the ranks of one pass tell each other through a key-value store.
//!
//! Every message states a fact about a part, which any rank could find by running that part itself. So a message that
//! is late, lost or left over from an earlier run costs only time.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use super::part_reader::unrepeatable;
use crate::engine::Mark;
use crate::engine::checkpoint::{VERSION, read_mark, write_mark};
use crate::error::{Result, Warn};
use crate::formats::columns::{Reader, Writer};
use crate::plan::{Chunk, Origin};

/// So many reports are read at once. With more parts, the first rank also posts all their lengths as one message.
const FEW_PARTS: usize = 16;
/// A part's loans take turns at so many keys, which bounds what the store holds.
const LOAN_KEYS: u64 = 16;
/// The most that the loans of all parts hold, and that one does. PyTorch's store refuses a value of 8 MiB.
const ALL_LOANS_BYTES: usize = 1 << 30;
const LOAN_BYTES: usize = 7 << 20;
/// The latest mark of a part may be ahead of a rank that saves its state, so it is posted with the one before. The first
/// stays too.
const MARKS_KEPT: usize = 3;

/// A key-value store that all the ranks reach. No call waits for another rank. Both give none if it is gone.
pub trait Board: Send + Sync {
    fn post(&self, key: &str, value: &[u8]) -> Option<()>;

    fn read(&self, keys: &[String]) -> Option<Vec<Option<Vec<u8>>>>;

    /// How long to wait for a rank that shows no sign of work, before doing its work too.
    fn patience(&self) -> Duration;
}

/// What is known of how many elements a part has.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Length {
    pub at_least: u64,
    pub is_exact: bool,
}

/// Elements of one round that other ranks need of a part.
pub struct Loan {
    pub elements: Range<u64>,
    /// From where to make them, if they aren't here.
    pub mark: Mark,
    /// All of them, or none if they are too large.
    pub chunks: Vec<Chunk>,
}

/// What is under a key that rounds take turns at.
pub enum Posted<T> {
    NotYet,
    Here(T),
    /// A later round has its place.
    Replaced,
}

pub struct Team {
    board: Option<Arc<dyn Board>>,
    is_board_gone: AtomicBool,
    /// Tells the pass from those of other pipelines, seeds and phases.
    digest: u64,
    epoch: u64,
    pub(super) warn: Warn,
    heard: Mutex<Heard>,
}

struct Heard {
    lengths: Vec<Length>,
    /// For each part, some places in it, in order.
    marks: Vec<Vec<Mark>>,
    marks_read_at: Option<Instant>,
}

impl Length {
    /// How many of its first `wanted` elements there are, if this tells.
    pub fn of(self, wanted: u64) -> Option<u64> {
        (self.is_exact || self.at_least >= wanted).then(|| self.at_least.min(wanted))
    }

    fn write(&self, writer: &mut Writer) {
        writer.number(self.at_least << 1 | u64::from(self.is_exact));
    }

    fn read(reader: &mut Reader) -> Result<Length> {
        reader.number().map(|number| Length { at_least: number >> 1, is_exact: number & 1 == 1 })
    }
}

impl Loan {
    /// The first of the `wanted` elements, and as many more as lie in the same chunk, if it has them.
    pub fn get(&self, wanted: &Range<u64>) -> Option<Chunk> {
        let mut row = wanted.start.checked_sub(self.elements.start)? as usize;
        for chunk in &self.chunks {
            if row < chunk.len() {
                return Some(chunk.slice(row..chunk.len().min(row + (wanted.end - wanted.start) as usize)));
            }
            row -= chunk.len();
        }
        None
    }
}

impl Team {
    /// With no `board`, each rank runs every part.
    pub fn new(board: Option<Arc<dyn Board>>, parts: u64, digest: u64, epoch: u64, warn: Warn) -> Team {
        let parts = parts as usize;
        let heard = Heard { lengths: vec![Length::default(); parts], marks: vec![vec![]; parts], marks_read_at: None };
        Team { board, is_board_gone: false.into(), digest, epoch, warn, heard: Mutex::new(heard) }
    }

    fn heard(&self) -> MutexGuard<'_, Heard> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn board(&self) -> Option<&dyn Board> {
        self.board.as_deref().filter(|_| !self.is_board_gone.load(Ordering::Relaxed))
    }

    /// None if there is nobody to wait for.
    pub(super) fn patience(&self) -> Option<Duration> {
        self.board().map(Board::patience)
    }

    /// Epochs take turns at two sets of keys, so that a long run doesn't fill the store.
    fn key(&self, name: &str) -> String {
        format!("tfp/{:x}/{}/{name}", self.digest, self.epoch % 2)
    }

    fn post(&self, name: &str, write: impl FnOnce(&mut Writer) -> Result<()>) {
        let Some(board) = self.board() else { return };
        let mut writer = Writer(Vec::new());
        writer.number(self.epoch);
        if write(&mut writer).is_ok()
            && writer.0.len() <= LOAN_BYTES
            && board.post(&self.key(name), &writer.0).is_none()
        {
            self.is_board_gone.store(true, Ordering::Relaxed);
        }
    }

    /// A message for each of the `names`, if there is one of this epoch.
    fn read<T>(&self, names: &[String], parse: impl Fn(&mut Reader) -> Result<T>) -> Vec<Option<T>> {
        let keys: Vec<_> = names.iter().map(|name| self.key(name)).collect();
        let values = self.board().and_then(|board| board.read(&keys)).unwrap_or_else(|| {
            self.is_board_gone.store(true, Ordering::Relaxed);
            vec![None; keys.len()]
        });
        let message = |value: Option<Vec<u8>>| {
            let mut reader = Reader(value.as_deref()?);
            (reader.number().ok()? == self.epoch).then(|| parse(&mut reader).ok())?
        };
        values.into_iter().map(message).collect()
    }

    pub(super) fn length(&self, part: usize) -> Length {
        self.heard().lengths[part]
    }

    /// Adds to what is known of a part's length.
    pub(super) fn learn(&self, part: usize, new: Length) -> Result<()> {
        let known = &mut self.heard().lengths[part];
        let (less, more) = if *known < new { (*known, new) } else { (new, *known) };
        if less.is_exact && less != more {
            return Err(unrepeatable());
        }
        *known = more;
        Ok(())
    }

    /// Tells the others what is known of a part's length.
    pub(super) fn report(&self, part: usize) {
        self.post_lengths(&format!("length/{part}"), &[self.length(part)]);
    }

    fn post_lengths(&self, name: &str, lengths: &[Length]) {
        self.post(name, |writer| {
            writer.list(lengths, |writer, length| length.write(writer));
            Ok(())
        });
    }

    /// Reads what has been posted about the length of `part`, and about as many others as that costs little.
    pub(super) fn listen(&self, part: usize) -> Result<()> {
        let count = self.heard().lengths.len();
        let first = part / FEW_PARTS * FEW_PARTS;
        self.read_lengths(first..count.min(first + FEW_PARTS), count > FEW_PARTS)
    }

    /// Posts the lengths of all parts as one message, if they are many, so that no other rank has to read each.
    pub(super) fn summarise(&self) -> Result<()> {
        let count = self.heard().lengths.len();
        if count > FEW_PARTS {
            self.read_lengths(0..count, false)?;
            let lengths = self.heard().lengths.clone();
            self.post_lengths("lengths", &lengths);
        }
        Ok(())
    }

    fn read_lengths(&self, parts: Range<usize>, with_summary: bool) -> Result<()> {
        let count = self.heard().lengths.len();
        let reports = parts.clone().map(|part| format!("length/{part}"));
        let names: Vec<_> = reports.chain(with_summary.then(|| "lengths".into())).collect();
        let messages = self.read(&names, |reader| reader.list(Length::read));
        for (first, lengths) in parts.chain([0]).zip(messages) {
            (first..count).zip(lengths.unwrap_or_default()).try_for_each(|(part, length)| self.learn(part, length))?;
        }
        Ok(())
    }

    /// Posts a number that differs each time.
    pub(super) fn post_beat(&self, rank: u64) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.post(&format!("beat/{rank}"), |writer| {
            writer.number(now.as_micros() as u64);
            Ok(())
        });
    }

    pub(super) fn read_beat(&self, rank: u64) -> Option<u64> {
        self.read(&[format!("beat/{rank}")], |reader| reader.number()).remove(0)
    }

    /// Keeps a place in `part`, unless it knows a later one.
    pub(super) fn note_mark(&self, part: usize, mark: Mark) {
        let marks = &mut self.heard().marks[part];
        if marks.last().is_none_or(|last| last.position < mark.position) {
            marks.push(mark);
        }
        // The oldest stays, since a resumed pass may have no other that is early enough.
        if marks.len() > MARKS_KEPT {
            marks.remove(1);
        }
    }

    pub(super) fn post_marks(&self, part: usize) {
        let marks = self.heard().marks[part].clone();
        let latest = &marks[marks.len().saturating_sub(MARKS_KEPT - 1)..];
        self.post(&format!("marks/{part}"), |writer| {
            writer.number(latest.len() as u64);
            latest.iter().try_for_each(|mark| write_mark(writer, mark))
        });
    }

    pub(super) fn read_marks(&self, parts: Range<usize>) {
        let names: Vec<_> = parts.clone().map(|part| format!("marks/{part}")).collect();
        for (part, marks) in parts.zip(self.read(&names, |reader| reader.list(|reader| read_mark(reader, VERSION)))) {
            marks.into_iter().flatten().for_each(|mark| self.note_mark(part, mark));
        }
    }

    /// Reads the marks of all parts, unless it just has. Some trainers ask every rank for its state at every step.
    pub(super) fn refresh_marks(&self) {
        const INTERVAL_A_PART: Duration = Duration::from_millis(50);
        let mut heard = self.heard();
        let count = heard.marks.len();
        if heard.marks_read_at.is_none_or(|time| time.elapsed() > INTERVAL_A_PART * count as u32) {
            heard.marks_read_at = Some(Instant::now());
            drop(heard);
            self.read_marks(0..count);
        }
    }

    /// The last known place in `part` at or before `position`, which may be its start.
    pub(super) fn mark_before(&self, part: usize, position: u64) -> Mark {
        self.heard().marks[part].iter().rfind(|mark| mark.position <= position).cloned().unwrap_or_default()
    }

    /// Posts `loan` for the round with this `number`, without its chunks if they are too large.
    pub(super) fn lend(&self, part: usize, number: u64, loan: &Loan) {
        let most_bytes = ALL_LOANS_BYTES / LOAN_KEYS as usize / self.heard().lengths.len();
        self.post(&format!("loan/{part}/{}", number % LOAN_KEYS), |writer| {
            [number, loan.elements.start, loan.elements.end].into_iter().for_each(|number| writer.number(number));
            let mut place = Writer(Vec::new());
            write_mark(&mut place, &loan.mark)?;
            writer.bytes(if place.0.len() < LOAN_BYTES / 2 { &place.0 } else { &[] });
            let room = most_bytes.min(LOAN_BYTES - writer.0.len() - 64);
            writer.bytes(&encoded(&loan.chunks, room).unwrap_or_default());
            Ok(())
        });
    }

    pub(super) fn borrow(&self, part: usize, number: u64) -> Posted<Loan> {
        let parse = |reader: &mut Reader| {
            of_round(reader, number, |reader| {
                let elements = reader.number()?..reader.number()?;
                let mark = read_mark(&mut Reader(reader.bytes()?), VERSION).unwrap_or_default();
                let chunks = Reader(reader.bytes()?).list(decoded).unwrap_or_default();
                Ok(Loan { elements, mark, chunks })
            })
        };
        self.read(&[format!("loan/{part}/{}", number % LOAN_KEYS)], parse).remove(0).unwrap_or(Posted::NotYet)
    }

    /// Posts the number of rows in each of a part's batches, in one of the last two rounds.
    pub(super) fn post_sizes(&self, part: usize, number: u64, sizes: &[usize]) {
        self.post(&format!("sizes/{part}/{}", number % 2), |writer| {
            writer.number(number);
            writer.list(sizes, |writer, &size| writer.number(size as u64));
            Ok(())
        });
    }

    pub(super) fn read_sizes(&self, parts: &[usize], number: u64) -> Vec<Posted<Vec<usize>>> {
        let names: Vec<_> = parts.iter().map(|part| format!("sizes/{part}/{}", number % 2)).collect();
        let messages = self.read(&names, |reader| of_round(reader, number, |reader| reader.list(Reader::size)));
        messages.into_iter().map(|message| message.unwrap_or(Posted::NotYet)).collect()
    }
}

fn of_round<T>(reader: &mut Reader, number: u64, parse: impl FnOnce(&mut Reader) -> Result<T>) -> Result<Posted<T>> {
    Ok(match reader.number()?.cmp(&number) {
        std::cmp::Ordering::Less => Posted::NotYet,
        std::cmp::Ordering::Equal => Posted::Here(parse(reader)?),
        std::cmp::Ordering::Greater => Posted::Replaced,
    })
}

/// The chunks with the names of their records. None if that takes more than `room`, or they hold datasets.
fn encoded(chunks: &[Chunk], room: usize) -> Option<Vec<u8>> {
    (chunks.iter().map(|chunk| chunk.len() * chunk.row_bytes()).sum::<usize>() <= 2 * room).then_some(())?;
    let mut writer = Writer(Vec::new());
    writer.number(chunks.len() as u64);
    for chunk in chunks {
        chunk.write(&mut writer, "a rank").ok()?;
        let origin = chunk.origin();
        writer.number(origin.is_some().into());
        origin.iter().for_each(|origin| origin.write(&mut writer));
    }
    Some(writer.0).filter(|bytes| bytes.len() <= room)
}

fn decoded(reader: &mut Reader) -> Result<Chunk> {
    let chunk = Chunk::read(reader)?;
    let origin = (reader.number()? != 0).then(|| Origin::read(reader, chunk.len())).transpose()?;
    Ok(chunk.coming_from(origin))
}
