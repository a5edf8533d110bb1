//! JSON whose records span lines, streamed as blocks with one on each line. It follows only quotes and brackets.

use crate::error::{Result, bail};
use crate::formats::encoding::{Decoded, Decoding, Encoding};
use crate::formats::text::Block;
use crate::limits::check_record_bytes;
use crate::storage::input::Input;
use crate::storage::paths::FilePath;

const READ_BYTES: usize = 256 << 10;
/// The first line of an indented document is shorter than this.
const MOST_OPENING_BYTES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Lines,
    /// The items of one array.
    Array,
    /// Indented objects, with only blanks between them.
    Documents,
}

impl Framing {
    /// Judges by the first line that isn't blank.
    pub fn of(input: Input, encoding: Encoding) -> Result<Framing> {
        let mut source = Decoded::new(input, encoding)?;
        let mut text = Vec::new();
        loop {
            let has_more = source.read_some(&mut text, 64)?;
            text.drain(..text.len() - text.trim_ascii_start().len());
            let line = text.split(|byte| matches!(byte, b'\n' | b'\r')).next().unwrap_or_default();
            let is_whole = line.len() < text.len();
            match line.trim_ascii_end() {
                [b'[', ..] => return Ok(Framing::Array),
                [b'{'] | [b'{', .., b'{' | b'['] if is_whole && line.len() < MOST_OPENING_BYTES => {
                    return Ok(Framing::Documents);
                }
                _ if is_whole || !has_more || line.len() >= MOST_OPENING_BYTES => return Ok(Framing::Lines),
                _ => {}
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Before,
    Inside,
    InString,
    InEscape,
    /// A document has just ended.
    Closed,
    After,
    /// The text has ended between items, with no closing bracket.
    Cut,
    Ended,
}

pub struct Items {
    source: Decoded,
    path: FilePath,
    framing: Framing,
    /// Handed out up to `start`, and scanned up to `scanned`.
    text: Vec<u8>,
    start: usize,
    scanned: usize,
    state: State,
    /// The brackets and braces that are open in the current item.
    depth: usize,
    next_item: u64,
}

impl Items {
    pub fn new(input: Input, encoding: Encoding, framing: Framing) -> Result<Items> {
        let path = input.path().clone();
        let source = Decoded::new(input, encoding)?;
        let state = if framing == Framing::Array { State::Before } else { State::Inside };
        Ok(Items { source, path, framing, text: vec![], start: 0, scanned: 0, state, depth: 0, next_item: 0 })
    }

    pub fn decoding(&self) -> Decoding {
        self.source.decoding
    }

    /// At most `most` items, as lines numbered from 0, whose encoding is unchecked. An error loses the rest of the file.
    pub fn next_block(&mut self, most: usize) -> Result<Option<Block>> {
        while self.state != State::Ended {
            if let (end, line_count @ 1..) = self.scan(most.max(1)) {
                let block =
                    Block { text: self.text[self.start..end].to_vec().into(), first_line: self.next_item, line_count };
                (self.start, self.next_item) = (end, self.next_item + line_count as u64);
                return Ok(Some(block));
            }
            self.read_more().inspect_err(|_| self.state = State::Ended)?;
        }
        Ok(None)
    }

    /// Puts an LF after each of the next items, and nowhere else. Gives where the last ends, and their number.
    fn scan(&mut self, most: usize) -> (usize, usize) {
        let (mut end, mut count) = (self.start, 0);
        while count < most
            && self.state != State::After
            && let Some(byte) = self.text.get_mut(self.scanned)
        {
            self.scanned += 1;
            // A CR means the same to JSON: a blank between values, and a fault in a string.
            if *byte == b'\n' {
                *byte = b'\r';
            }
            match (self.state, *byte) {
                (State::Before, b'[') => (self.state, self.start) = (State::Inside, self.scanned),
                (State::InString, b'\\') => self.state = State::InEscape,
                (State::InString, b'"') => self.state = State::Inside,
                (State::InEscape, _) | (State::Inside, b'"') => self.state = State::InString,
                (State::Closed, blank) if blank.is_ascii_whitespace() => {
                    (*byte, self.state) = (b'\n', State::Inside);
                    (end, count) = (self.scanned, count + 1);
                }
                // The next document follows at once, so the line break needs room of its own.
                (State::Closed, _) => {
                    self.scanned -= 1;
                    self.text.insert(self.scanned, b' ');
                }
                (State::Inside, b'}') if self.depth == 1 && self.framing == Framing::Documents => {
                    (self.state, self.depth) = (State::Closed, 0);
                }
                (State::Inside | State::Cut, b',' | b']') if self.depth == 0 && self.framing == Framing::Array => {
                    if std::mem::replace(byte, b'\n') == b']' {
                        self.state = State::After;
                    }
                    (end, count) = (self.scanned, count + 1);
                }
                (State::Inside, b'[' | b'{') => self.depth += 1,
                (State::Inside, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        (end, count)
    }

    fn read_more(&mut self) -> Result<()> {
        let (path, item) = (&self.path, self.next_item);
        self.text.drain(..self.start);
        (self.start, self.scanned) = (0, self.scanned - self.start);
        let is_blank = self.text.trim_ascii_start().is_empty();
        if self.state == State::After {
            if !is_blank {
                bail!("{path} goes on after the array that it begins with"; "give it an object a line, or one array of objects");
            }
            self.text.clear();
        }
        check_record_bytes(format_args!("record {item} of {path}"), self.text.len() as u64)?;
        if self.state != State::Cut && self.source.read_some(&mut self.text, READ_BYTES)? {
            return Ok(());
        }
        match self.state {
            State::After => self.state = State::Ended,
            State::Closed => self.text.push(b' '),
            State::Inside if self.framing == Framing::Documents && is_blank => self.state = State::Ended,
            _ if self.framing == Framing::Documents => {
                bail!("{path} is cut short: record {item} does not end"; "copy or download the file again")
            }
            State::Inside if self.depth == 0 && !is_blank => {
                self.text.push(b',');
                self.state = State::Cut;
            }
            _ => {
                bail!("{path} is cut short at record {item}: its array does not end"; "copy or download the file again")
            }
        }
        Ok(())
    }
}
