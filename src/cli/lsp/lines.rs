//! Between offsets in a text and the protocol's positions, which count lines and UTF-16 units.

use std::ops::Range;

use serde_json::{Value as Json, json};

pub struct Lines {
    pub text: String,
    starts: Vec<usize>,
}

impl Lines {
    pub fn new(text: &str) -> Lines {
        let ends = text.match_indices(['\n', '\r']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
        Lines { text: text.into(), starts: [0].into_iter().chain(ends.map(|(at, _)| at + 1)).collect() }
    }

    pub fn position(&self, offset: usize) -> Json {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        json!({"line": line, "character": self.text[self.starts[line]..offset].encode_utf16().count()})
    }

    pub fn range(&self, bytes: Range<usize>) -> Json {
        json!({"start": self.position(bytes.start), "end": self.position(bytes.end)})
    }

    /// A position past the end of its line means that end.
    pub fn offset(&self, position: &Json) -> Option<usize> {
        let (line, mut units) = (position["line"].as_u64()?, position["character"].as_i64()?);
        let Some(&start) = self.starts.get(line as usize) else { return Some(self.text.len()) };
        let is_reached = |c: char| {
            units = units.saturating_sub(c.len_utf16() as i64);
            units < 0 || matches!(c, '\n' | '\r')
        };
        Some(self.text[start..].find(is_reached).map_or(self.text.len(), |length| start + length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_count_utf_16_units() {
        let lines = Lines::new("a\r\né🙂b\nc");
        assert_eq!(lines.position(9), json!({"line": 1, "character": 3}));
        let offsets = [(1, 3), (0, 9), (7, 0)]
            .map(|(line, character)| lines.offset(&json!({"line": line, "character": character})));
        assert_eq!(offsets, [9, 1, 12].map(Some));
    }
}
