//! Flat files of ids, as nanoGPT and llm.c write them.

use super::{Ids, number};
use crate::error::{Result, ensure};
use crate::formats::arrays::raw_contents;
use crate::formats::source::{Numbered, Parts};
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, Dense, TensorSpec, Tree};

/// llm.c's files begin with one of these, in a header of this size.
const LLM_C: [u32; 2] = [20_240_520, 20_240_801];
const LLM_C_HEADER_BYTES: usize = 1024;
/// No vocabulary is this large.
const MOST_IDS: u32 = 1 << 21;
/// This many ids tell their width beyond doubt.
const ENOUGH_IDS: usize = 32;

/// Stretches from all over a file, as numbers of 32 bits. Each begins at a multiple of 8 bytes.
fn sample(bytes: &[u8]) -> Vec<u32> {
    const STRETCH_BYTES: usize = 1024;
    let step = (bytes.len() / 32).next_multiple_of(STRETCH_BYTES).max(STRETCH_BYTES);
    let stretches = bytes.chunks(step).map(|part| &part[..part.len().min(STRETCH_BYTES)]);
    stretches.flat_map(|stretch| stretch.as_chunks().0).map(|&word| u32::from_le_bytes(word)).collect()
}

/// The dtype that the bytes suggest, and whether they leave no doubt.
///
/// Two ids of 16 bits read as one of 32 make a huge number, unless the second is among the first few of the vocabulary.
/// If that is so all through the file, then those are the upper halves of wider ids, or else the vocabulary is tiny.
fn apparent_dtype(bytes: &[u8]) -> (DType, bool) {
    let mut words = sample(bytes);
    // Signed ids may have marks such as -100 among them.
    let is_mark = |word: &u32| (-256..0).contains(&word.cast_signed());
    let is_signed = words.iter().any(is_mark);
    words.iter_mut().filter(|word| is_mark(word)).for_each(|word| *word = 0);
    let telling = words.iter().filter(|&&word| word != 0).count();
    let has_upper_halves = words.iter().any(|&word| word >> 16 != 0);
    let is_tiny = has_upper_halves && words.iter().all(|&word| word & 0xffff < 64);
    if telling == 0 || is_tiny || !bytes.len().is_multiple_of(4) || words.iter().any(|&word| word >= MOST_IDS) {
        return (DType::UInt16, true);
    }
    let is_widest = bytes.len().is_multiple_of(8) && words.iter().skip(1).step_by(2).all(|&word| word == 0);
    let narrower = if is_signed { DType::Int32 } else { DType::UInt32 };
    (if is_widest { DType::Int64 } else { narrower }, telling >= ENOUGH_IDS)
}

fn ids_in(path: &FilePath, stated: Option<DType>, watch: &Watch) -> Result<Ids> {
    let bytes = raw_contents(path, watch)?;
    let size = bytes.bytes().len();
    ensure!(!bytes.bytes().starts_with(b"\x93NUMPY"), "{path} is a NumPy array, not bare ids"; "read it with `load`");
    ensure!(!bytes.bytes().starts_with(b"MMIDIDX"), "{path} is an index, not bare ids"; "read it with `read_megatron`");
    if let (Some(magic), Some(count), LLM_C_HEADER_BYTES..) = (number::<4>(&bytes, 0), number::<4>(&bytes, 8), size)
        && LLM_C.contains(&(magic as u32))
    {
        let dtype = stated.unwrap_or(if magic as u32 == LLM_C[0] { DType::UInt16 } else { DType::UInt32 });
        ensure!(
            count * dtype.width() == size - LLM_C_HEADER_BYTES,
            "{path} holds {count} ids, which as {dtype} isn't its size"; "check `dtype=`, and that it is complete"
        );
        return Ok(Ids { bytes: bytes.slice(LLM_C_HEADER_BYTES..size), dtype });
    }
    let (apparent, is_sure) = apparent_dtype(bytes.bytes());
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
        4.. => sample(bytes.bytes()).iter().any(|&word| (MOST_IDS..=i32::MAX as u32).contains(&word)),
        _ => false,
    };
    ensure!(
        !is_misread, "{path} seems to hold ids of {apparent}, not {dtype}";
        "pass `dtype={apparent}`, or leave it out"
    );
    Ok(Ids { bytes, dtype })
}

/// Windows of `length` ids that begin `stride` apart in each file.
pub struct Flat {
    files: Vec<Ids>,
    parts: Parts,
    length: usize,
    stride: usize,
}

impl Flat {
    /// Without a `dtype`, each file's own is found.
    pub fn open(paths: &[FilePath], dtype: Option<DType>, length: usize, stride: usize, watch: &Watch) -> Result<Flat> {
        let files: Vec<_> = paths.iter().map(|path| ids_in(path, dtype, watch)).collect::<Result<_>>()?;
        let windows = |ids: &Ids| {
            let count = ids.bytes.bytes().len() / ids.dtype.width();
            count.checked_sub(length).map_or(0, |spare| spare / stride + 1) as u64
        };
        Ok(Flat { parts: Parts::of(files.iter().map(windows)), files, length, stride })
    }
}

impl Numbered for Flat {
    fn spec(&self) -> Tree<TensorSpec> {
        Tree::Leaf(TensorSpec::dense(DType::Int64, [Some(self.length)]))
    }

    fn count(&self) -> u64 {
        self.parts.total()
    }

    fn rows(&self, numbers: &[u64]) -> Result<Tree<Column>> {
        let mut ids = Vec::with_capacity(numbers.len() * self.length);
        for (file, window) in numbers.iter().map(|&number| self.parts.find(number)) {
            let start = window * self.stride;
            let width = self.files[file].dtype.width();
            self.files[file].append(start * width..(start + self.length) * width, &mut ids);
        }
        Ok(Tree::Leaf(Column::Stacked(Dense::new(&[numbers.len(), self.length], ids))))
    }
}
