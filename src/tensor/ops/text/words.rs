//! Splitting at white space, the hottest loop of most text pipelines.
//!
//! Where a word ends can't be predicted, so no byte is branched on: bitmaps mark the words of all the strings at once.

use super::space::{Space, is_ascii_space};
use crate::tensor::{Dense, Ragged, Strings};

/// A word up to this long is copied by one move, with whatever follows it.
const SHORT_WORD: usize = 16;

/// A row for each string, of its words.
pub fn words(strings: Strings, space: Space) -> Ragged {
    let text = strings.joined();
    let edges = || strings.offsets.iter().map(|offset| offset - strings.offsets[0]);
    let (starts, ends) = mark_words(text, edges(), space);

    let mut count = 0;
    let mut tally = |bits: &u64| {
        count += bits.count_ones() as usize;
        count
    };
    let totals: Vec<usize> = starts.iter().map(&mut tally).collect();
    let words_before = |edge: usize| totals[edge / 64] - (starts[edge / 64] >> (edge % 64)).count_ones() as usize;

    let (mut bytes, mut length) = (vec![0u8; text.len()], 0);
    let mut offsets = set_bits(&starts, count);
    for (offset, end) in offsets.iter_mut().zip(set_bits(&ends, count)) {
        let (start, size) = (*offset, end - *offset);
        match (text[start..].first_chunk::<SHORT_WORD>(), bytes[length..].first_chunk_mut()) {
            (Some(from), Some(to)) if size <= SHORT_WORD => *to = *from,
            _ => bytes[length..][..size].copy_from_slice(&text[start..end]),
        }
        (*offset, length) = (length, length + size);
    }
    offsets.push(length);
    bytes.truncate(length);
    Ragged::new(Dense::sizes(edges().map(words_before)), Dense::from_offsets(&[count], offsets.into(), bytes.into()))
}

/// Bitmaps of the first byte of each word, and of the position after its last. No word crosses one of `edges`.
fn mark_words(text: &[u8], edges: impl Iterator<Item = usize>, space: Space) -> (Vec<u64>, Vec<u64>) {
    let (blocks, rest) = text.as_chunks::<64>();
    let mut last = [b' '; 64];
    last[..rest.len()].copy_from_slice(rest);
    let mut cuts = vec![0u64; blocks.len() + 1];
    edges.for_each(|edge| cuts[edge / 64] |= 1 << (edge % 64));
    let mut wide_spaces = vec![0u64; cuts.len()];
    space.wide_ones(text).flatten().for_each(|at| wide_spaces[at / 64] |= 1 << (at % 64));
    let mut carry = 0;
    let mark = |((block, cuts), wide_spaces): ((&[u8; 64], u64), u64)| {
        let letters = letter_bits(block) & !wide_spaces;
        let after_letters = letters << 1 | carry;
        carry = letters >> 63;
        (letters & (!after_letters | cuts), after_letters & (!letters | cuts))
    };
    blocks.iter().chain([&last]).zip(cuts).zip(wide_spaces).map(mark).unzip()
}

/// A bit for each byte that is not ASCII white space.
fn letter_bits(block: &[u8; 64]) -> u64 {
    /// Multiplying by it gathers the lowest bits of eight bytes in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let flags = block.map(|byte| u8::from(!is_ascii_space(byte)));
    let eights = flags.as_chunks::<8>().0.iter().map(|&eight| u64::from_le_bytes(eight).wrapping_mul(GATHER) >> 56);
    eights.rfold(0, |bits, eight| bits << 8 | eight)
}

/// The positions of the `count` set bits, with room for one more.
fn set_bits(bitmap: &[u64], count: usize) -> Vec<usize> {
    let mut positions = Vec::with_capacity(count + 1);
    for (index, mut bits) in bitmap.iter().copied().enumerate() {
        positions.extend((0..bits.count_ones()).map(|_| {
            let lowest = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            index * 64 + lowest
        }));
    }
    positions
}
