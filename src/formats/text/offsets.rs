//! Where the lines of blocks lie in their file, if they lie there unchanged.

use memchr::memchr_iter;

use super::Block;
use crate::error::Result;
use crate::storage::file::SteadyFile;
use crate::storage::paths::FilePath;

/// A table's title and header are looked for within this.
const HEAD_BYTES: usize = 1 << 20;

/// Tells `note` the offset of each line that `records` picks from each of the blocks. False if one of them has been decoded
/// or rewritten, or if `records` gives none for it.
pub fn locate_lines(
    path: &FilePath,
    mut next: impl FnMut() -> Result<Option<Block>>,
    records: impl Fn(&Block) -> Option<Vec<u64>>,
    note: &mut dyn FnMut(u64, u64),
) -> Result<bool> {
    let (file, mut raw, mut offset) = (SteadyFile::open(path)?, Vec::new(), None);
    let read = |raw: &mut Vec<u8>, start: u64, length: usize| {
        raw.resize(length, 0);
        file.read_at(raw, start).map(|count| raw.truncate(count)).map_err(|cause| file.unreadable(path, cause))
    };
    while let Some(block) = next()? {
        if offset.is_none() {
            read(&mut raw, 0, HEAD_BYTES)?;
            let first = if raw.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
            offset = line_starts(&raw, first).nth(block.first_line as usize - 1).map(|start| start as u64);
        }
        let (Some(start), Some(lines), text) = (offset, records(&block), block.text.bytes()) else { return Ok(false) };
        read(&mut raw, start, text.len())?;
        // The last line may have been given its ending.
        if text != raw && text.strip_suffix(b"\n") != Some(&raw) {
            return Ok(false);
        }
        let mut lines = lines.into_iter().peekable();
        for (line, within) in block.line_numbers().zip(line_starts(text, 0)) {
            if lines.next_if_eq(&line).is_some() {
                note(start + within as u64, line);
            }
        }
        offset = Some(start + raw.len() as u64);
    }
    Ok(offset.is_none() || offset == file.size())
}

fn line_starts(text: &[u8], first: usize) -> impl Iterator<Item = usize> {
    [first].into_iter().chain(memchr_iter(b'\n', text).map(|end| end + 1))
}

impl Block {
    /// `text` is whole lines that have been found sound. The last may lack its ending.
    pub fn of_lines(mut text: Vec<u8>, first_line: u64) -> Block {
        text.extend((!text.ends_with(b"\n")).then_some(b'\n'));
        Block { line_count: memchr_iter(b'\n', &text).count(), text: text.into(), first_line }
    }
}
