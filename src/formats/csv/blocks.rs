//! A file as blocks of whole rows, which are whole lines except where a quoted cell holds a line break.

use memchr::memchr_iter;

use super::dialect::{Dialect, Rewriter};
use super::quotes::{line_end, open_row};
use crate::error::{Error, Result};
use crate::formats::text::{Block, Lines};
use crate::limits::max_record_bytes;
use crate::tensor::Buffer;

/// A layout is detected from this many lines: fewer if they are long, but never very few.
const HEAD_LINES: usize = 1000;
const HEAD_BYTES: usize = 1 << 20;
const LEAST_HEAD_LINES: usize = 32;

pub struct Blocks {
    lines: Lines,
    /// Lines that are read but not handed out, and the error that follows them.
    held: Block,
    failure: Option<Error>,
    rewriter: Option<Rewriter>,
}

impl Blocks {
    pub fn new(lines: Lines) -> Blocks {
        let held = Block { text: Buffer::copy_of(b""), first_line: 1, line_count: 0 };
        Blocks { lines: lines.with_quoted_cells(), held, failure: None, rewriter: None }
    }

    /// From here on, hands out the usual form of text in `dialect`.
    pub fn read_as(&mut self, dialect: &Dialect) {
        self.rewriter = dialect.rewriter();
        if let Some(rewriter) = &mut self.rewriter {
            self.held = rewriter.rewrite(&self.held);
        }
    }

    /// The next lines, without handing them out. None at the end.
    pub fn head(&mut self) -> Result<Option<Block>> {
        self.hold(LEAST_HEAD_LINES, LEAST_HEAD_LINES, longest_row());
        self.hold(HEAD_LINES, 1, HEAD_BYTES);
        if self.held.line_count == 0 {
            return self.failure.take().map_or(Ok(None), Err);
        }
        // Cut by content alone, so that the sizes of reads can't change what is detected.
        let ends = memchr_iter(b'\n', self.held.text.bytes()).take(HEAD_LINES);
        let line_count = ends.take_while(|&end| end < HEAD_BYTES).count().max(LEAST_HEAD_LINES);
        Ok(Some(self.first_lines(line_count)))
    }

    /// Drops lines of the head.
    pub fn skip(&mut self, line_count: usize) {
        self.release(self.first_lines(line_count));
    }

    /// Rows that begin in the next `most` lines, or none at the end. Errors are those of [`Lines::next_block`].
    pub fn next(&mut self, most: usize, delimiter: u8) -> Result<Option<Block>> {
        let mut wanted = 1;
        loop {
            self.hold(wanted, most, longest_row());
            if self.held.line_count == 0 {
                return self.failure.take().map_or(Ok(None), Err);
            }
            let block = self.first_lines(if wanted > 1 { self.lines_of_first_row(wanted, delimiter) } else { most });
            let length = match open_row(block.text.bytes(), delimiter) {
                None => return Ok(Some(self.release(block))),
                Some((row @ 1.., _)) => row,
                Some(_) if block.line_count >= wanted => {
                    wanted = 2 * block.line_count;
                    continue;
                }
                // What cut the row short is the error to report.
                Some(_) if self.failure.is_some() => {
                    self.release(block);
                    continue;
                }
                Some((_, quote)) => line_end(block.text.bytes(), quote) + 1,
            };
            let text = block.text.slice(0..length);
            let line_count = memchr_iter(b'\n', text.bytes()).count();
            return Ok(Some(self.release(Block { text, line_count, ..block })));
        }
    }

    /// How many lines the first row takes, up to `most`.
    fn lines_of_first_row(&self, most: usize, delimiter: u8) -> usize {
        let is_open =
            |&count: &usize| matches!(open_row(self.first_lines(count).text.bytes(), delimiter), Some((0, _)));
        1 + (1..most).collect::<Vec<_>>().partition_point(is_open)
    }

    /// Reads, `step` lines or more at a time, until `line_count` lines or `most_bytes` are held or there are no more.
    fn hold(&mut self, line_count: usize, step: usize, most_bytes: usize) {
        let (mut parts, mut bytes) = (Vec::new(), self.held.text.bytes().len());
        parts.extend((bytes > 0).then(|| self.held.text.clone()));
        while self.held.line_count < line_count && bytes <= most_bytes && self.failure.is_none() {
            match self.lines.next_block(step.max(line_count - self.held.line_count)) {
                Ok(Some(block)) => {
                    let block = self.rewriter.as_mut().map(|rewriter| rewriter.rewrite(&block)).unwrap_or(block);
                    if parts.is_empty() {
                        self.held.first_line = block.first_line;
                    }
                    self.held.line_count += block.line_count;
                    bytes += block.text.bytes().len();
                    parts.push(block.text);
                }
                Ok(None) => break,
                Err(error) => self.failure = Some(error),
            }
        }
        self.held.text = match &parts[..] {
            [only] => only.clone(),
            _ => parts.iter().map(Buffer::bytes).collect::<Vec<_>>().concat().into(),
        };
    }

    fn first_lines(&self, most: usize) -> Block {
        let Block { text, first_line, line_count } = &self.held;
        let length = match most < *line_count {
            true => memchr_iter(b'\n', text.bytes()).take(most).last().map_or(0, |end| end + 1),
            false => text.bytes().len(),
        };
        Block { text: text.slice(0..length), first_line: *first_line, line_count: most.min(*line_count) }
    }

    /// Stops holding `block`, which begins the held lines.
    fn release(&mut self, block: Block) -> Block {
        let held = &mut self.held;
        held.text = held.text.slice(block.text.bytes().len()..held.text.bytes().len());
        held.first_line += block.line_count as u64;
        held.line_count -= block.line_count;
        block
    }
}

fn longest_row() -> usize {
    usize::try_from(max_record_bytes()).unwrap_or(usize::MAX)
}
