//! Unusual ways to separate and quote cells. Such text is rewritten in the usual way, so that one quick splitter serves all.

use memchr::memchr;

use super::delimiter::Delimiter;
use super::quotes::QUOTE;
use crate::formats::text::Block;

const BACKSLASH: u8 = b'\\';

/// Where a backslash keeps the next quote, delimiter or backslash from having its meaning.
#[derive(Clone, Copy, PartialEq)]
pub enum Backslashes {
    Nowhere,
    /// As Spark and R write.
    InQuotes,
    Everywhere,
}

#[derive(Clone)]
pub struct Dialect {
    pub delimiter: Delimiter,
    pub has_quotes: bool,
    pub backslashes: Backslashes,
}

impl Dialect {
    /// None if the text is usual already.
    pub fn rewriter(&self) -> Option<Rewriter> {
        let is_usual =
            matches!(self.delimiter, Delimiter::Byte(_)) && self.has_quotes && self.backslashes == Backslashes::Nowhere;
        (!is_usual).then(|| Rewriter { dialect: self.clone(), is_in_quotes: false })
    }

    /// The usual form of lines that begin with a row.
    pub fn usual(&self, block: &Block) -> Block {
        self.rewriter().map_or_else(|| block.clone(), |mut rewriter| rewriter.rewrite(block))
    }
}

/// Keeps every line a line, so that errors give the right numbers.
pub struct Rewriter {
    dialect: Dialect,
    /// Whether the last block ended inside a quoted cell.
    is_in_quotes: bool,
}

impl Rewriter {
    pub fn rewrite(&mut self, block: &Block) -> Block {
        let mut rest = block.text.bytes();
        let mut out = Vec::with_capacity(rest.len() + rest.len() / 8);
        while !rest.is_empty() {
            rest = if self.is_in_quotes { self.quoted_part(rest, &mut out) } else { self.cell(rest, &mut out) };
        }
        Block { text: out.into(), ..*block }
    }

    /// Copies a bare cell with what ends it, or the quote that opens one. Gives the text after that.
    fn cell<'a>(&mut self, mut text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
        let Dialect { delimiter, has_quotes, backslashes } = &self.dialect;
        let is_padding = |byte: &&u8| **byte == b' ' || **byte == b'\t' && *delimiter == Delimiter::Spaces;
        let padding = text.iter().take_while(is_padding).count();
        if *has_quotes && text[padding] == QUOTE {
            out.push(QUOTE);
            self.is_in_quotes = true;
            return &text[padding + 1..];
        }
        if *delimiter == Delimiter::Spaces {
            text = &text[padding..];
        }
        let start = out.len();
        let (ending, rest) = loop {
            if let Some(found) = self.ending(text) {
                break found;
            }
            let is_escape = *backslashes == Backslashes::Everywhere
                && text[0] == BACKSLASH
                && (matches!(text[1], QUOTE | BACKSLASH) || delimiter.length_at(&text[1..]).is_some());
            out.push(text[usize::from(is_escape)]);
            text = &text[1 + usize::from(is_escape)..];
        };
        if out[start..].iter().any(|&byte| byte == QUOTE || byte == delimiter.byte()) {
            let cell = out.split_off(start);
            out.push(QUOTE);
            cell.iter().for_each(|&byte| out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == QUOTE))));
            out.push(QUOTE);
        }
        out.push(ending);
        rest
    }

    /// Copies the inside of a quoted cell as far as its next quote or backslash, and the cell's end if that is it.
    fn quoted_part<'a>(&mut self, text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
        let escapes = self.dialect.backslashes != Backslashes::Nowhere;
        let plain = text.iter().take_while(|&&byte| byte != QUOTE && !(escapes && byte == BACKSLASH)).count();
        out.extend_from_slice(&text[..plain]);
        let (copy, rest): (&[u8], _) = match &text[plain..] {
            [] => return &[],
            [QUOTE | BACKSLASH, QUOTE, rest @ ..] => (b"\"\"", rest),
            [BACKSLASH, BACKSLASH, rest @ ..] | [BACKSLASH, rest @ ..] => (b"\\", rest),
            [_, rest @ ..] => return self.closing(rest, out),
        };
        out.extend_from_slice(copy);
        rest
    }

    /// Copies a closing quote, and then the `text` after it up to the end of the cell. The splitter judges that.
    fn closing<'a>(&mut self, text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
        self.is_in_quotes = false;
        let line_end = memchr(b'\n', text).expect("a final LF");
        let found = (0..=line_end).find_map(|at| Some((at, self.ending(&text[at..])?)));
        let (length, (ending, rest)) = found.expect("an LF, which ends a cell");
        out.push(QUOTE);
        out.extend_from_slice(&text[..length]);
        out.push(ending);
        rest
    }

    /// If a cell ends where `text` begins: the usual byte for that, and the text of the next cell.
    fn ending<'a>(&self, text: &'a [u8]) -> Option<(u8, &'a [u8])> {
        let delimiter = &self.dialect.delimiter;
        let length = delimiter.length_at(text);
        let after = if *delimiter == Delimiter::Spaces { &text[length.unwrap_or(0)..] } else { text };
        match after.strip_prefix(b"\n").or_else(|| after.strip_prefix(b"\r\n")) {
            Some(next_line) => Some((b'\n', next_line)),
            None => length.map(|length| (delimiter.byte(), &text[length..])),
        }
    }
}
