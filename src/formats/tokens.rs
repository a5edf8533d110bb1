//! Corpora that are already tokenised: Megatron's `.bin` and `.idx`, and flat files of ids.

use std::ops::Range;

use super::arrays::contents;
use super::source::{Numbered, Parts};
use crate::error::{Result, bail, ensure, fault};
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::tensor::{Buffer, Column, DType, Dense, Ragged, TensorSpec, Tree};

const MEGATRON: &[u8] = b"MMIDIDX\0\0\x01\0\0\0\0\0\0\0";
const HEADER_BYTES: usize = MEGATRON.len() + 17;
/// llm.c's files begin with one of these, and a header of 1,024 bytes.
const LLM_C: [u32; 2] = [20_240_520, 20_240_801];

/// Little-endian ids.
struct Ids {
    bytes: Buffer,
    dtype: DType,
}

impl Ids {
    fn append(&self, bytes: Range<usize>, ids: &mut Vec<i64>) -> Option<()> {
        self.bytes.bytes().get(bytes.clone())?;
        let values = Dense::from_buffer(self.dtype, &[bytes.len() / self.dtype.width()], self.bytes.slice(bytes));
        ids.extend_from_slice(&values.ints());
        Some(())
    }
}

fn number<const N: usize>(bytes: &Buffer, at: usize) -> Option<usize> {
    let mut all = [0; 8];
    all[..N].copy_from_slice(bytes.bytes().get(at..)?.get(..N)?);
    u64::from_le_bytes(all).try_into().ok()
}

struct Indexed {
    path: FilePath,
    index: Buffer,
    ids: Ids,
    sequences: usize,
}

impl Indexed {
    /// Gives the number of its documents too.
    fn open(path: &FilePath, data: &FilePath, watch: &Watch) -> Result<(Indexed, u64)> {
        let index = contents(path, watch)?;
        ensure!(index.bytes().starts_with(MEGATRON), "{path} is not a Megatron index of version 1"; "make it with Megatron's `preprocess_data.py`");
        let dtype = match index.bytes().get(MEGATRON.len()) {
            Some(code @ (1..=5 | 8)) => [DType::UInt8, DType::Int8, DType::Int16, DType::Int32, DType::Int64]
                .get(usize::from(code - 1))
                .copied()
                .unwrap_or(DType::UInt16),
            _ => bail!("{path} is not an index of integers"; "tokenise the corpus again"),
        };
        let counts = number::<8>(&index, MEGATRON.len() + 1).zip(number::<8>(&index, MEGATRON.len() + 9));
        let fits = |&(sequences, starts): &(usize, usize)| {
            HEADER_BYTES as u128 + 12 * sequences as u128 + 8 * starts as u128 <= index.bytes().len() as u128
        };
        let Some((sequences, starts)) = counts.filter(fits) else {
            bail!("{path} is cut short"; "copy or download it again")
        };
        let own = Indexed { path: path.clone(), index, ids: Ids { bytes: contents(data, watch)?, dtype }, sequences };
        let end = sequences.checked_sub(1).map_or(Some(0), |last| Some(own.sequence(last)?.end));
        ensure!(end == Some(own.ids.bytes.bytes().len()), "{data} has another size than {path} says"; "copy or download both again");
        Ok((own, starts.saturating_sub(1) as u64))
    }

    /// Its bytes.
    fn sequence(&self, sequence: usize) -> Option<Range<usize>> {
        let start = number::<8>(&self.index, HEADER_BYTES + 4 * self.sequences + 8 * sequence)?;
        Some(
            start
                ..start.checked_add(number::<4>(&self.index, HEADER_BYTES + 4 * sequence)? * self.ids.dtype.width())?,
        )
    }

    fn append(&self, document: usize, ids: &mut Vec<i64>) -> Option<()> {
        let [first, end] =
            [document, document + 1].map(|own| number::<8>(&self.index, HEADER_BYTES + 12 * self.sequences + 8 * own));
        let (first, end) = first.zip(end).filter(|&(first, end)| first <= end && end <= self.sequences)?;
        (first..end).try_for_each(|sequence| self.ids.append(self.sequence(sequence)?, ids))
    }
}

pub struct Megatron {
    files: Vec<Indexed>,
    parts: Parts,
}

impl Megatron {
    /// Each pair is an index and its data.
    pub fn open(pairs: &[[FilePath; 2]], watch: &Watch) -> Result<Megatron> {
        let (files, counts): (_, Vec<_>) =
            pairs.iter().map(|[index, data]| Indexed::open(index, data, watch)).collect::<Result<_>>()?;
        Ok(Megatron { files, parts: Parts::of(counts.into_iter()) })
    }
}

impl Numbered for Megatron {
    fn spec(&self) -> Tree<TensorSpec> {
        Tree::Leaf(TensorSpec::dense(DType::Int64, [None]))
    }

    fn count(&self) -> u64 {
        self.parts.total()
    }

    fn rows(&self, numbers: &[u64]) -> Result<Tree<Column>> {
        let (mut ids, mut ends) = (Vec::new(), vec![0]);
        for (file, document) in numbers.iter().map(|&number| self.parts.find(number)) {
            let damaged = || fault!("document {document} of {} lies outside its data", self.files[file].path; "copy or download both files again");
            self.files[file].append(document, &mut ids).ok_or_else(damaged)?;
            ends.push(ids.len());
        }
        Ok(Tree::Leaf(Column::Jagged(Ragged::new(Dense::sizes(ends), Dense::vector(ids)))))
    }
}

/// Windows of `length` ids that begin `stride` apart in each file.
pub struct Flat {
    files: Vec<Ids>,
    parts: Parts,
    length: usize,
    stride: usize,
}

impl Flat {
    pub fn open(paths: &[FilePath], dtype: DType, length: usize, stride: usize, watch: &Watch) -> Result<Flat> {
        let open = |path: &FilePath| {
            let mut bytes = contents(path, watch)?;
            let size = bytes.bytes().len();
            ensure!(!bytes.bytes().starts_with(b"\x93NUMPY"), "{path} is a NumPy array, not bare ids"; "read it with `load`");
            ensure!(!bytes.bytes().starts_with(b"MMIDIDX"), "{path} is an index, not bare ids"; "read it with `read_megatron`");
            if let (Some(magic), Some(count), 1024..) = (number::<4>(&bytes, 0), number::<4>(&bytes, 8), size)
                && LLM_C.contains(&(magic as u32))
            {
                ensure!(count * dtype.width() == size - 1024, "{path} holds {count} ids, which as {dtype} isn't its size"; "pass another `dtype=`");
                bytes = bytes.slice(1024..size);
            }
            ensure!(size.is_multiple_of(dtype.width()), "{path} is not a whole number of {dtype} ids"; "check `dtype=`, and that it is complete");
            // Wider ids would have a zero for every other half.
            let head: Vec<_> = bytes.bytes().chunks_exact(4).take(4096).collect();
            let looks_wider = dtype.width() == 2
                && head.len() >= 64
                && head.iter().all(|pair| pair[2] < 8 && pair[3] == 0)
                && head.iter().any(|pair| pair[1] > 0);
            ensure!(!looks_wider, "{path} seems to hold ids of 32 bits, not {dtype}"; "pass `dtype=uint32`");
            Ok(Ids { bytes, dtype })
        };
        let files: Vec<_> = paths.iter().map(open).collect::<Result<_>>()?;
        let windows = |ids: &Ids| {
            (ids.bytes.bytes().len() / dtype.width()).checked_sub(length).map_or(0, |spare| spare / stride + 1) as u64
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
            let (start, width) = (window * self.stride, self.files[file].dtype.width());
            self.files[file].append(start * width..(start + self.length) * width, &mut ids);
        }
        Ok(Tree::Leaf(Column::Stacked(Dense::new(&[numbers.len(), self.length], ids))))
    }
}
