//! One JSON array, streamed as blocks with an item on each line. It follows only quotes and brackets.

use crate::error::{Result, bail};
use crate::formats::encoding::Decoded;
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::formats::text::Block;
use crate::limits::check_record_bytes;

const READ_BYTES: usize = 256 << 10;

/// Whether the first character, after any blanks, is a bracket.
pub fn begins_array(input: Input) -> Result<bool> {
    let (mut source, mut text) = (Decoded::new(input)?, Vec::new());
    while text.trim_ascii_start().is_empty() {
        text.clear();
        if !source.read_some(&mut text, 64)? {
            break;
        }
    }
    Ok(text.trim_ascii_start().starts_with(b"["))
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Before,
    Inside,
    InString,
    InEscape,
    After,
    /// The text has ended between items, with no closing bracket.
    Cut,
    Ended,
}

pub struct Items {
    source: Decoded,
    path: FilePath,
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
    pub fn new(input: Input) -> Result<Items> {
        let (path, source) = (input.path().clone(), Decoded::new(input)?);
        Ok(Items { source, path, text: vec![], start: 0, scanned: 0, state: State::Before, depth: 0, next_item: 0 })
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
                (State::Inside | State::Cut, b',' | b']') if self.depth == 0 => {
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
