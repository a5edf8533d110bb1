//! A shortcut for the commonest lines: every key in the schema's order, each with a plain number or a short, plain string.

use super::leaf::Builder;
use super::schema::{Content, Schema};
use crate::formats::inference::Plain;

/// The general parser is the quicker for longer strings.
const MOST_STRING_BYTES: usize = 96;

pub struct Flat {
    /// What comes before each leaf's value, such as `, "age": `.
    keys: Vec<Vec<u8>>,
}

impl Flat {
    /// For lines that are spaced like `example`. None if the schema has more than scalars.
    pub fn new(schema: &Schema, example: &[u8]) -> Option<Flat> {
        let (fields, leaves) = (schema.root.fields.as_ref()?, schema.leaves.leaves());
        let is_flat = fields.nodes.iter().all(|node| node.fields.is_none())
            && leaves.iter().all(|leaf| leaf.dims.is_empty() && leaf.content != Content::Json)
            && fields.names.iter().all(|name| name.bytes().all(is_plain));
        let space = if example.get(memchr::memchr(b':', example)? + 1) == Some(&b' ') { " " } else { "" };
        let key = |(position, name)| match position {
            0 => format!("{{\"{name}\":{space}").into_bytes(),
            _ => format!(",{space}\"{name}\":{space}").into_bytes(),
        };
        (is_flat && !leaves.is_empty()).then(|| Flat { keys: fields.names.iter().enumerate().map(key).collect() })
    }

    /// Adds `line` as record number `row`, or else leaves the builders as they were and gives false.
    pub fn record(&self, line: &[u8], builders: &mut [Builder], row: usize) -> bool {
        let is_added = self.push(line, builders, row) == Some(true);
        if !is_added {
            builders.iter_mut().for_each(|builder| builder.truncate(row));
        }
        is_added
    }

    fn push(&self, line: &[u8], builders: &mut [Builder], row: usize) -> Option<bool> {
        let mut rest = line;
        for (key, builder) in self.keys.iter().zip(builders) {
            rest = rest.get(key.len()..).filter(|_| key.iter().zip(rest).all(|(a, b)| a == b))?;
            builder.catch_up(row);
            let is_kept = if let [b'"', after @ ..] = rest {
                let length = after.iter().take(MOST_STRING_BYTES).position(|&byte| !is_plain(byte))?;
                rest = after[length..].strip_prefix(b"\"")?;
                builder.is_unread || builder.push_string(str::from_utf8(&after[..length]).ok()?)
            } else {
                let number;
                (number, rest) = rest.split_at(end_of_number(rest)?);
                let end = line.len() - rest.len();
                let plain = Plain::at(line, end - number.len()..end, b'.')?;
                builder.is_unread || builder.push_plain(plain, number)
            };
            is_kept.then_some(())?;
        }
        Some(rest.trim_ascii_end() == b"}")
    }
}

/// Whether `byte` stands for itself in a string.
fn is_plain(byte: u8) -> bool {
    (b' '..=b'~').contains(&byte) && byte != b'"' && byte != b'\\'
}

#[inline(always)]
fn end_of_number(text: &[u8]) -> Option<usize> {
    use wide::u8x16;
    let Some(&bytes) = text.first_chunk() else { return text.iter().position(|byte| matches!(byte, b',' | b'}')) };
    let bytes = u8x16::from_array(bytes);
    let ends = (bytes.simd_eq(u8x16::splat(b',')) | bytes.simd_eq(u8x16::splat(b'}'))).to_bitmask();
    (ends != 0).then(|| ends.trailing_zeros() as usize)
}
