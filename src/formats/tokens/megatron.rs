//! Megatron's indexed data sets: the ids in a `.bin` file, and their sequences and documents in an `.idx` file.

use std::io::{self, Write};
use std::ops::Range;

use super::{Ids, number};
use crate::error::{Result, bail, ensure, fault};
use crate::formats::arrays::{contents, raw_contents};
use crate::formats::source::{Numbered, Parts};
use crate::storage::atomic::write_whole;
use crate::storage::mapped::Watch;
use crate::storage::output::{Destination, Output};
use crate::storage::paths::FilePath;
use crate::tensor::{Buffer, Column, DType, Dense, Ragged, TensorSpec, Tree};

const MEGATRON: &[u8] = b"MMIDIDX\0\0\x01\0\0\0\0\0\0\0";
const HEADER_BYTES: usize = MEGATRON.len() + 17;
/// How an index names the dtype of its ids.
const CODES: [(DType, u8); 6] =
    [(DType::UInt8, 1), (DType::Int8, 2), (DType::Int16, 3), (DType::Int32, 4), (DType::Int64, 5), (DType::UInt16, 8)];

struct Indexed {
    path: FilePath,
    index: Buffer,
    ids: Ids,
    sequences: usize,
    /// How many documents the index lists.
    listed_documents: usize,
    /// The first sequence that none of them holds.
    first_loose: usize,
}

impl Indexed {
    /// Gives the number of its documents too.
    fn open(path: &FilePath, data: &FilePath, watch: &Watch) -> Result<(Indexed, u64)> {
        let index = contents(path, watch)?;
        ensure!(
            index.bytes().starts_with(MEGATRON), "{path} is not a Megatron index of version 1";
            "make it with Megatron's `preprocess_data.py`"
        );
        let code = index.bytes().get(MEGATRON.len());
        let Some(&(dtype, _)) = CODES.iter().find(|(_, own)| Some(own) == code) else {
            bail!("{path} is not an index of integers"; "tokenise the corpus again")
        };
        let counts = number::<8>(&index, MEGATRON.len() + 1).zip(number::<8>(&index, MEGATRON.len() + 9));
        let fits = |&(sequences, starts): &(usize, usize)| {
            HEADER_BYTES as u128 + 12 * sequences as u128 + 8 * starts as u128 <= index.bytes().len() as u128
        };
        let Some((sequences, starts)) = counts.filter(fits) else {
            bail!("{path} is cut short"; "copy or download it again")
        };
        let listed_documents = starts.saturating_sub(1);
        let [first, first_loose] =
            [0, listed_documents].map(|own| document_start(&index, sequences, own).filter(|_| starts > 0).unwrap_or(0));
        ensure!(
            first == 0 && first_loose <= sequences, "the documents of {path} don't match its sequences";
            "copy or download it again"
        );
        let ids = Ids { bytes: raw_contents(data, watch)?, dtype };
        let own = Indexed { path: path.clone(), index, ids, sequences, listed_documents, first_loose };
        let end = sequences.checked_sub(1).map_or(Some(0), |last| Some(own.sequence(last)?.end));
        ensure!(
            end == Some(own.ids.bytes.bytes().len()), "{data} has another size than {path} says";
            "copy or download both again"
        );
        Ok((own, (listed_documents + sequences - first_loose) as u64))
    }

    /// Its bytes.
    fn sequence(&self, sequence: usize) -> Option<Range<usize>> {
        let start = number::<8>(&self.index, HEADER_BYTES + 4 * self.sequences + 8 * sequence)?;
        Some(
            start
                ..start.checked_add(number::<4>(&self.index, HEADER_BYTES + 4 * sequence)? * self.ids.dtype.width())?,
        )
    }

    /// The sequences of a document. Megatron trains on those after the last document too, so each counts as one.
    fn sequences_of(&self, document: usize) -> Option<Range<usize>> {
        if let Some(loose) = document.checked_sub(self.listed_documents) {
            return Some(self.first_loose + loose..self.first_loose + loose + 1);
        }
        let [first, end] = [document, document + 1].map(|own| document_start(&self.index, self.sequences, own));
        Some(first?..end?).filter(|range| range.start <= range.end && range.end <= self.first_loose)
    }

    /// None unless each sequence begins where the one before it ends, since ids would be lost or repeated.
    fn append(&self, document: usize, ids: &mut Vec<i64>) -> Option<()> {
        self.sequences_of(document)?.try_for_each(|sequence| {
            let start = sequence.checked_sub(1).map_or(Some(0), |previous| Some(self.sequence(previous)?.end))?;
            self.ids.append(self.sequence(sequence).filter(|bytes| bytes.start == start)?, ids)
        })
    }
}

/// The first sequence of a document, in an `index` of so many `sequences`.
fn document_start(index: &Buffer, sequences: usize, document: usize) -> Option<usize> {
    number::<8>(index, HEADER_BYTES + 12 * sequences + 8 * document)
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
        let mut ids = Vec::new();
        let mut ends = vec![0];
        for (file, document) in numbers.iter().map(|&number| self.parts.find(number)) {
            let path = &self.files[file].path;
            let damaged =
                || fault!("document {document} of {path} is not where its data has it"; "copy both files again");
            self.files[file].append(document, &mut ids).ok_or_else(damaged)?;
            ends.push(ids.len());
        }
        Ok(Tree::Leaf(Column::Jagged(Ragged::new(Dense::sizes(ends), Dense::vector(ids)))))
    }
}

/// Writes each document as one sequence. Only their lengths are held in memory.
pub struct MegatronWriter {
    data: Output,
    index: Destination,
    dtype: DType,
    code: u8,
    lengths: Vec<i32>,
}

impl MegatronWriter {
    pub fn code_of(dtype: DType) -> Result<u8> {
        let code = CODES.iter().find(|(own, _)| *own == dtype).map(|&(_, code)| code);
        code.ok_or_else(|| fault!("Megatron's files can't hold {dtype}"; "use uint16 or int32"))
    }

    pub fn create(data: &Destination, index: Destination, dtype: DType) -> Result<MegatronWriter> {
        let code = MegatronWriter::code_of(dtype)?;
        Ok(MegatronWriter { data: Output::create(data)?, index, dtype, code, lengths: Vec::new() })
    }

    pub fn write(&mut self, document: &Dense) -> Result<()> {
        let number = self.lengths.len();
        ensure!(document.levels().is_none(), "document {number} has a missing id"; "fill it with `??`");
        let ids = document.ints();
        let narrow = document.cast(self.dtype);
        if let Some((id, _)) = ids.iter().zip(&*narrow.ints()).find(|(id, kept)| id != kept || **id < 0) {
            bail!(
                "document {number} has {id}, which is no id of {}", self.dtype;
                "write ids and not labels, or pass a wider `dtype=`"
            );
        }
        let length = i32::try_from(ids.len()).map_err(|_| fault!("document {number} is too long"; "split it"))?;
        self.lengths.push(length);
        self.data.put(|out| out.write_all(narrow.bytes()))
    }

    fn write_index(&self, out: &mut dyn Write) -> io::Result<()> {
        let count = self.lengths.len() as u64;
        out.write_all(&[MEGATRON, &[self.code], &count.to_le_bytes(), &(count + 1).to_le_bytes()].concat())?;
        self.lengths.iter().try_for_each(|length| out.write_all(&length.to_le_bytes()))?;
        let mut start = 0u64;
        for &length in &self.lengths {
            out.write_all(&start.to_le_bytes())?;
            start += length as u64 * self.dtype.width() as u64;
        }
        (0..=count).try_for_each(|sequence| out.write_all(&sequence.to_le_bytes()))
    }

    /// Gives the number of documents.
    pub fn commit(self) -> Result<u64> {
        let mut index = Output::create(&self.index)?;
        index.put(|out| self.write_index(out))?;
        let index = index.finish()?;
        let data = self.data.finish()?;
        // If this is killed between the two files, an old index must not be left to describe the new ids.
        write_whole(&self.index.path(), b"")?;
        data.commit()?;
        index.commit().map(|()| self.lengths.len() as u64)
    }
}
