//! A text file as blocks of whole lines of UTF-8. Cutting a block is cheap, so that parallel jobs do the splitting.
//!
//! Neither the sizes of reads nor those of blocks change what is decoded.

mod offsets;

pub use offsets::locate_lines;

use memchr::{memchr, memchr_iter, memchr2, memchr3_iter, memrchr};

use super::encoding::{Decoded, Encoding};
use super::sampling::Amount;
use crate::error::{Error, Result, fault};
use crate::limits::max_record_bytes;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::Buffer;
use crate::wording::byte_size;

/// A read asks for twice what the last one gave, within these, so that a small file or a pipe costs little.
const LEAST_READ_BYTES: usize = 8 << 10;
const MOST_READ_BYTES: usize = 1 << 20;
/// Lines end in CR if no LF comes before the first CR, nor this soon after it.
const CR_LOOKAHEAD_BYTES: usize = 1 << 20;

/// At least one whole line.
#[derive(Clone)]
pub struct Block {
    /// Valid UTF-8 in which every line ends in LF or CRLF, even the file's last, and even if the file has CRs.
    pub text: Buffer,
    /// Counted from 1.
    pub first_line: u64,
    pub line_count: usize,
}

impl Block {
    /// The lines without their endings.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        lines_of(self.text.bytes()).map(without_ending)
    }

    pub fn line_numbers(&self) -> std::ops::Range<u64> {
        self.first_line..self.first_line + self.line_count as u64
    }

    pub(super) fn with_amount(self) -> (Block, Amount) {
        let amount = Amount { records: self.line_count, bytes: self.text.bytes().len() };
        (self, amount)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// Holds where the first CR or LF is, once one has come.
    Undecided(Option<usize>),
    Lf,
    /// LF and CRLF end lines too.
    Cr,
}

pub struct Lines {
    source: Decoded,
    path: FilePath,
    /// Whether a line break between quotes says nothing of how lines end.
    has_quoted_cells: bool,
    ending: Ending,
    /// Whole lines that are not yet handed out, and the bytes after them.
    ready: Buffer,
    partial: Vec<u8>,
    /// Whether `partial` continues a line that was refused as too long.
    is_skipping: bool,
    has_ended: bool,
    next_line: u64,
    read_bytes: usize,
    /// The mean length of the last lines.
    line_bytes: usize,
    longest_line: usize,
}

impl Lines {
    pub fn new(input: Input, encoding: Encoding) -> Result<Lines> {
        Ok(Lines {
            path: input.path().clone(),
            source: Decoded::new(input, encoding)?,
            has_quoted_cells: false,
            ending: Ending::Undecided(None),
            ready: Buffer::copy_of(b""),
            partial: Vec::new(),
            is_skipping: false,
            has_ended: false,
            next_line: 1,
            read_bytes: LEAST_READ_BYTES,
            line_bytes: usize::MAX,
            longest_line: usize::try_from(max_record_bytes()).unwrap_or(usize::MAX),
        })
    }

    /// All the lines of a short input from the middle of a file, unless any is flawed.
    pub(super) fn stretch(input: Input, encoding: Encoding) -> Option<Block> {
        let mut lines = Lines::new(input, encoding).ok()?;
        let (mut text, mut line_count) = (Vec::new(), 0);
        while let Some(block) = lines.next_block(usize::MAX).ok()? {
            text.extend_from_slice(block.text.bytes());
            line_count += block.line_count;
        }
        (line_count > 0).then(|| Block { text: text.into(), first_line: 1, line_count })
    }

    pub fn path(&self) -> &FilePath {
        &self.path
    }

    /// For a table, whose cells may hold other line breaks than those that end its rows.
    pub fn with_quoted_cells(self) -> Lines {
        Lines { has_quoted_cells: true, ..self }
    }

    /// At most `most` lines, or none at the end. It waits for input only if it holds no whole line.
    ///
    /// An error comes after the good lines. It stands in for one line, and the next call goes on from there;
    /// if the rest of the file is lost, that call gives none.
    pub fn next_block(&mut self, most: usize) -> Result<Option<Block>> {
        while self.ready.bytes().is_empty() {
            if self.has_ended {
                return Ok(None);
            }
            self.read_more()?;
        }
        let (length, line_count) = measure(self.ready.bytes(), most.max(1));
        let text = &self.ready.bytes()[..length];
        let may_be_flawed = length > self.longest_line || encoding_rs::Encoding::utf8_valid_up_to(text) < length;
        let flawed = may_be_flawed.then(|| lines_of(text).position(|line| self.flaw(line).is_some()));
        match flawed.flatten() {
            None => Ok(Some(self.take(length, line_count))),
            Some(0) => {
                let (length, _) = measure(text, 1);
                let error = self.flaw(&text[..length]).expect("the flaw that was just found");
                self.take(length, 1);
                Err(error)
            }
            Some(sound_lines) => self.next_block(sound_lines),
        }
    }

    fn take(&mut self, length: usize, line_count: usize) -> Block {
        let block = Block { text: self.ready.slice(0..length), first_line: self.next_line, line_count };
        self.ready = self.ready.slice(length..self.ready.bytes().len());
        self.next_line += line_count as u64;
        self.line_bytes = length / line_count.max(1);
        block
    }

    /// Reads once, and makes ready the lines that this completes.
    fn read_more(&mut self) -> Result<()> {
        let mut fresh = self.partial.len();
        let outcome = self.source.read_some(&mut self.partial, self.read_bytes);
        self.has_ended = !matches!(outcome, Ok(true));
        outcome.map_err(|error| error.with_note(format!("in line {}", self.next_line)))?;
        // A block should stay in a core's cache while it is parsed, unless that would leave it few lines.
        let most = self.line_bytes.saturating_mul(1024).clamp(MOST_READ_BYTES / 4, MOST_READ_BYTES);
        self.read_bytes = (2 * (self.partial.len() - fresh)).clamp(LEAST_READ_BYTES, most);

        if let Ending::Undecided(first_break) = self.ending {
            self.ending = self.decide_ending(first_break, fresh);
            match self.ending {
                Ending::Undecided(Some(_)) => return Ok(()),
                Ending::Undecided(None) => {}
                Ending::Lf | Ending::Cr => fresh = 0,
            }
        }
        if self.ending == Ending::Cr {
            // The last byte of the previous read has waited for this one.
            fresh = fresh.saturating_sub(1);
            end_lines_at_crs(&mut self.partial[fresh..], self.has_ended);
        }
        if self.is_skipping {
            let end = memchr(b'\n', &self.partial);
            self.partial.drain(..end.map_or(self.partial.len(), |end| end + 1));
            self.is_skipping = end.is_none();
        }
        if self.has_ended && self.partial.last().is_some_and(|&last| last != b'\n') {
            self.partial.push(b'\n');
        }
        if let Some(last) = memrchr(b'\n', &self.partial[fresh..]) {
            let rest = self.partial.split_off(fresh + last + 1);
            self.ready = std::mem::replace(&mut self.partial, rest).into();
        } else if without_ending(&self.partial).len() > self.longest_line {
            let error = self.too_long();
            (self.partial, self.is_skipping, self.next_line) = (Vec::new(), true, self.next_line + 1);
            return Err(error);
        }
        Ok(())
    }

    /// What ends lines. `first_break` is the first CR or LF in `partial`, if there is one before `fresh`.
    fn decide_ending(&self, first_break: Option<usize>, fresh: usize) -> Ending {
        let first_break = first_break.or_else(|| memchr2(b'\r', b'\n', &self.partial[fresh..]).map(|at| fresh + at));
        let Some(horizon) = first_break.map(|at| at + CR_LOOKAHEAD_BYTES) else { return Ending::Undecided(None) };
        let text = &self.partial[..horizon.min(self.partial.len())];
        let is_all = self.has_ended || text.len() == horizon;
        if self.has_quoted_cells {
            match after_first_row(text) {
                Some(b'\n') => return Ending::Lf,
                Some(_) => return Ending::Cr,
                None if !is_all => return Ending::Undecided(first_break),
                None => {}
            }
        }
        match memchr(b'\n', text) {
            Some(_) => Ending::Lf,
            None if is_all => Ending::Cr,
            None => Ending::Undecided(first_break),
        }
    }

    /// Why `line` can't be handed out, in the words for the next line.
    fn flaw(&self, line: &[u8]) -> Option<Error> {
        if without_ending(line).len() > self.longest_line {
            return Some(self.too_long());
        }
        let place = format_args!("line {} of {}", self.next_line, self.path);
        str::from_utf8(line).is_err().then(|| self.source.decoding.refusal(place))
    }

    fn too_long(&self) -> Error {
        let limit = byte_size(self.longest_line as f64);
        fault!(
            "line {} of {} is longer than the limit of {limit}", self.next_line, self.path;
            "if the file is sound, raise the limit with `--max-bytes`"
        )
    }
}

/// The first byte that is no CR, from the first line break outside quotes onward.
fn after_first_row(text: &[u8]) -> Option<u8> {
    let mut is_quoted = false;
    let mut marks = memchr3_iter(b'"', b'\r', b'\n', text);
    let end = marks.find(|&at| {
        is_quoted ^= text[at] == b'"';
        !is_quoted && text[at] != b'"'
    })?;
    text[end..].iter().copied().find(|&byte| byte != b'\r')
}

/// Makes an LF of each CR that no LF follows.
fn end_lines_at_crs(text: &mut [u8], has_ended: bool) {
    for at in 0..text.len() {
        if text[at] == b'\r' && text.get(at + 1).map_or(has_ended, |&next| next != b'\n') {
            text[at] = b'\n';
        }
    }
}

/// The lines of `text`, each with its LF.
fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr_iter(b'\n', text).map(move |end| &text[std::mem::replace(&mut start, end + 1)..=end])
}

fn without_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The length and number of the first `most` lines, or of all. Counting LFs is far quicker than finding them.
fn measure(text: &[u8], most: usize) -> (usize, usize) {
    const WINDOW: usize = 1024;
    let mut count = 0;
    for (index, window) in text.chunks(WINDOW).enumerate() {
        let here = memchr_iter(b'\n', window).count();
        if count + here >= most {
            return (index * WINDOW + lines_of(window).take(most - count).map(<[u8]>::len).sum::<usize>(), most);
        }
        count += here;
    }
    (text.len(), count)
}

#[cfg(test)]
mod tests;
