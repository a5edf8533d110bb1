//! How wide the ids of a flat file are, which only their values tell.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::storage::contents::{Contents, fetch_ahead};
use crate::storage::paths::FilePath;
use crate::tensor::DType;

/// No vocabulary is this large.
const MOST_IDS: u32 = 1 << 21;
/// This many ids tell their width beyond doubt.
const ENOUGH_IDS: usize = 32;
const STRETCH_BYTES: usize = 1024;

/// Stretches from all over a file of `size` bytes. Each begins at a multiple of 8 bytes.
fn stretches(size: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let step = (size / 32).next_multiple_of(STRETCH_BYTES).max(STRETCH_BYTES);
    (0..size).step_by(step).map(|start| start..start + STRETCH_BYTES)
}

/// The first `most` stretches, as numbers of 32 bits.
fn sample(contents: &Contents, most: usize) -> Result<Vec<u32>> {
    let stretches = stretches(contents.size()).take(most);
    fetch_ahead(stretches.clone().map(|stretch| (contents, stretch)));
    let mut words = Vec::new();
    for stretch in stretches {
        words.extend(contents.read(stretch)?.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
    }
    Ok(words)
}

/// The dtype that the `sample` of a file of `size` bytes suggests, and whether it leaves no doubt.
///
/// Two ids of 16 bits read as one of 32 make a huge number, unless the second is among the first few of the vocabulary.
/// If that is so all through the file, then those are the upper halves of wider ids, or else the vocabulary is tiny.
fn apparent_dtype(sample: &[u32], size: usize) -> (DType, bool) {
    let mut words = sample.to_vec();
    let is_signed = words.iter().any(is_mark);
    words.iter_mut().filter(|word| is_mark(word)).for_each(|word| *word = 0);
    let telling = words.iter().filter(|&&word| word != 0).count();
    let has_upper_halves = words.iter().any(|&word| word >> 16 != 0);
    let is_tiny = has_upper_halves && words.iter().all(|&word| word & 0xffff < 64);
    if telling == 0 || is_tiny || !size.is_multiple_of(4) || words.iter().any(|&word| word >= MOST_IDS) {
        return (DType::UInt16, true);
    }
    let is_widest = size.is_multiple_of(8) && words.iter().skip(1).step_by(2).all(|&word| word == 0);
    let narrower = if is_signed { DType::Int32 } else { DType::UInt32 };
    (if is_widest { DType::Int64 } else { narrower }, telling >= ENOUGH_IDS)
}

/// The dtype of the ids in `contents`, which must bear out one that is `stated`.
///
/// In a store each stretch is a request. So where the first one shows the dtype of a `sibling`, that settles it.
pub fn dtype_of(path: &FilePath, contents: &Contents, stated: Option<DType>, sibling: Option<DType>) -> Result<DType> {
    let size = contents.size();
    let mut words = sample(contents, 1)?;
    let is_like_sibling = |sibling: DType| {
        let (apparent, is_sure) = apparent_dtype(&words, size);
        // Padding and other small numbers look like the narrowest ids without ruling out wider ones.
        let rules_out_wider = apparent != DType::UInt16 || words.iter().any(|word| *word >= MOST_IDS && !is_mark(word));
        is_sure && apparent == sibling && rules_out_wider
    };
    if !(contents.is_in_store() && sibling.is_some_and(is_like_sibling)) {
        words = sample(contents, usize::MAX)?;
    }
    let (apparent, is_sure) = apparent_dtype(&words, size);
    ensure!(
        is_sure || stated.is_some(), "{path} is too short to tell whether its ids are uint16 or {apparent}";
        "pass `dtype=`"
    );
    let dtype = stated.unwrap_or(apparent);
    ensure!(
        size.is_multiple_of(dtype.width()), "{path} is not a whole number of {dtype} ids";
        "check `dtype=`, and that it is complete"
    );
    let is_misread = match dtype.width() {
        2 | 4 if is_sure && apparent.width() > dtype.width() => true,
        4.. => words.iter().any(|word| (MOST_IDS..=i32::MAX as u32).contains(word)),
        _ => false,
    };
    ensure!(
        !is_misread, "{path} seems to hold ids of {apparent}, not {dtype}";
        "pass `dtype={apparent}`, or leave it out"
    );
    Ok(dtype)
}

/// Signed ids may have marks such as -100 among them.
fn is_mark(word: &u32) -> bool {
    (-256..0).contains(&word.cast_signed())
}
