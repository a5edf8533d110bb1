//! Megatron's indexed data sets: the ids in a `.bin` file, and their sequences and documents in an `.idx` file.

use std::ops::Range;

use super::{Ids, number};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::source::{Numbered, Parts, runs_of};
use crate::storage::contents::{Contents, fetch_ahead};
use crate::storage::input::Input;
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::storage::remote::side_by_side;
use crate::tensor::{Column, DType, Dense, Ragged, TensorSpec, Tree};

pub const MEGATRON: &[u8] = b"MMIDIDX\0\0\x01\0\0\0\0\0\0\0";
const HEADER_BYTES: usize = MEGATRON.len() + 17;
/// How an index names the dtype of its ids.
pub const CODES: [(DType, u8); 6] =
    [(DType::UInt8, 1), (DType::Int8, 2), (DType::Int16, 3), (DType::Int32, 4), (DType::Int64, 5), (DType::UInt16, 8)];

/// After its header an index has three tables: the length of each sequence, its offset among the ids, and the first
/// sequence of each document and of their end.
struct Indexed {
    path: FilePath,
    index: Contents,
    ids: Ids,
    sequences: usize,
    /// How many documents the index lists.
    listed_documents: usize,
    /// The first sequence that none of them holds. Megatron trains on those too, so each counts as a document.
    first_loose: usize,
}

impl Indexed {
    fn open(path: &FilePath, data: &FilePath, watch: &Watch) -> Result<Indexed> {
        let index = Contents::open(path, Input::open, watch)?;
        let headers = index.for_headers();
        let head = headers.read(0..HEADER_BYTES)?;
        ensure!(
            head.starts_with(MEGATRON), "{path} is not a Megatron index of version 1";
            "make it with Megatron's `preprocess_data.py`"
        );
        let code = head.get(MEGATRON.len());
        let Some(&(dtype, _)) = CODES.iter().find(|(_, own)| Some(own) == code) else {
            bail!("{path} is not an index of integers"; "tokenise the corpus again")
        };
        let counts = number::<8>(&head, MEGATRON.len() + 1).zip(number::<8>(&head, MEGATRON.len() + 9));
        let fits = |&(sequences, starts): &(usize, usize)| {
            HEADER_BYTES as u128 + 12 * sequences as u128 + 8 * starts as u128 <= index.size() as u128
        };
        let Some((sequences, starts)) = counts.filter(fits) else {
            bail!("{path} is cut short"; "copy or download it again")
        };
        let listed_documents = starts.saturating_sub(1);
        let last = sequences.saturating_sub(1)..sequences;
        let entries = [
            starts_at(sequences, 0..starts.min(1)),
            starts_at(sequences, listed_documents..starts),
            lengths_at(last.clone()),
            offsets_at(sequences, last),
        ];
        fetch_ahead(entries.iter().map(|entry| (&headers, entry.clone())));
        // An entry of an empty table counts as 0.
        let [first, first_loose, length, offset] = entries.map(|entry| headers.read(entry));
        let first_loose = number::<8>(&first_loose?, 0).unwrap_or(0);
        ensure!(
            number::<8>(&first?, 0).unwrap_or(0) == 0 && first_loose <= sequences,
            "the documents of {path} don't match its sequences"; "copy or download it again"
        );
        let ids = Ids { contents: Contents::open(data, Input::open_raw, watch)?, dtype };
        let last = if sequences == 0 { Some(0..0) } else { sequence_at(&length?, &offset?, 0, dtype) };
        ensure!(
            last.is_some_and(|last| last.end == ids.contents.size()), "{data} has another size than {path} says";
            "copy or download both again"
        );
        Ok(Indexed { path: path.clone(), index, ids, sequences, listed_documents, first_loose })
    }

    fn documents(&self) -> u64 {
        (self.listed_documents + self.sequences - self.first_loose) as u64
    }

    fn damaged(&self, document: usize) -> Error {
        fault!("document {document} of {} is not where its data has it", self.path; "copy both files again")
    }

    /// Where the index has the first sequences of `documents` and of their end, as far as it lists those.
    fn starts_of(&self, documents: &Range<usize>) -> Range<usize> {
        let listed = documents.start.min(self.listed_documents)..(documents.end + 1).min(self.listed_documents);
        starts_at(self.sequences, listed)
    }

    /// Replaces `bounds` with the first sequence of each of `documents` and of their end. Gives all their sequences.
    fn find_sequences(&self, documents: &Range<usize>, bounds: &mut Vec<usize>) -> Result<Range<usize>> {
        let starts = self.index.read(self.starts_of(documents))?;
        bounds.clear();
        for (nth, document) in (documents.start..=documents.end).enumerate() {
            let first = match document.checked_sub(self.listed_documents) {
                Some(loose) => Some(self.first_loose + loose),
                None => number::<8>(&starts, 8 * nth).filter(|&first| first <= self.first_loose),
            };
            let first = first.filter(|first| bounds.last().is_none_or(|previous| previous <= first));
            bounds.push(first.ok_or_else(|| self.damaged(documents.start))?);
        }
        Ok(bounds[0]..bounds[documents.len()])
    }

    /// Where the index has the lengths and the offsets of `sequences`, and of the one before them.
    fn entries_of(&self, sequences: &Range<usize>) -> [Range<usize>; 2] {
        let with_previous = sequences.start.saturating_sub(1)..sequences.end;
        [lengths_at(with_previous.clone()), offsets_at(self.sequences, with_previous)]
    }

    /// Turns `bounds` from sequences into offsets among the ids. False unless each sequence begins where the one before
    /// it ends, since ids would be lost or repeated.
    fn find_offsets(&self, bounds: &mut [usize]) -> Result<bool> {
        let sequences = bounds[0]..bounds[bounds.len() - 1];
        if sequences.is_empty() {
            bounds.fill(0);
            return Ok(true);
        }
        let [lengths, offsets] = self.entries_of(&sequences);
        let lengths = self.index.read(lengths)?;
        let offsets = self.index.read(offsets)?;
        let first_entry = sequences.start.saturating_sub(1);
        let bytes_of = |sequence: usize| sequence_at(&lengths, &offsets, sequence - first_entry, self.ids.dtype);
        let mut sequence = sequences.start;
        let mut end = sequence.checked_sub(1).map_or(Some(0), |previous| Some(bytes_of(previous)?.end));
        for bound in bounds {
            while sequence < *bound {
                end = bytes_of(sequence).filter(|bytes| Some(bytes.start) == end).map(|bytes| bytes.end);
                sequence += 1;
            }
            let Some(offset) = end.filter(|&end| end <= self.ids.contents.size()) else { return Ok(false) };
            *bound = offset;
        }
        Ok(true)
    }

    /// Replaces `bounds` with the offset of each of `documents` and of their end. Gives all their bytes. An error names
    /// the first of them, so the engine finds the culprit by asking for each alone.
    fn locate(&self, documents: &Range<usize>, bounds: &mut Vec<usize>) -> Result<Range<usize>> {
        self.find_sequences(documents, bounds)?;
        if self.find_offsets(bounds)? {
            Ok(bounds[0]..bounds[documents.len()])
        } else {
            Err(self.damaged(documents.start))
        }
    }
}

fn lengths_at(sequences: Range<usize>) -> Range<usize> {
    HEADER_BYTES + 4 * sequences.start..HEADER_BYTES + 4 * sequences.end
}

/// `total` is the number of sequences in the index, here and below.
fn offsets_at(total: usize, sequences: Range<usize>) -> Range<usize> {
    let table = HEADER_BYTES + 4 * total;
    table + 8 * sequences.start..table + 8 * sequences.end
}

fn starts_at(total: usize, documents: Range<usize>) -> Range<usize> {
    let table = HEADER_BYTES + 12 * total;
    table + 8 * documents.start..table + 8 * documents.end
}

/// The bytes of the `nth` of the sequences that have these `lengths` and `offsets`.
fn sequence_at(lengths: &[u8], offsets: &[u8], nth: usize, dtype: DType) -> Option<Range<usize>> {
    let start = number::<8>(offsets, 8 * nth)?;
    Some(start..start.checked_add(number::<4>(lengths, 4 * nth)? * dtype.width())?)
}

pub struct Megatron {
    files: Vec<Indexed>,
    parts: Parts,
    bytes_in_store: Option<u64>,
}

impl Megatron {
    /// Each pair is an index and its data.
    pub fn open(pairs: &[[FilePath; 2]], watch: &Watch) -> Result<Megatron> {
        let open = |[index, data]: &[FilePath; 2]| Indexed::open(index, data, watch);
        let files = side_by_side(pairs, |[index, _]| index.object.is_some(), open)?;
        let parts = Parts::of(files.iter().map(Indexed::documents));
        let all = || files.iter().flat_map(|file| [&file.index, &file.ids.contents]);
        let bytes: u64 = all().map(|contents| contents.size() as u64).sum();
        let bytes_in_store = all().any(Contents::is_in_store).then(|| bytes / parts.total().max(1));
        Ok(Megatron { files, parts, bytes_in_store })
    }

    /// Each file that holds some of a `run` of documents, and their numbers there.
    fn split(&self, run: Range<u64>) -> impl Iterator<Item = (&Indexed, Range<usize>)> {
        self.parts.split(run).map(|(file, documents)| (&self.files[file], documents))
    }
}

impl Numbered for Megatron {
    fn spec(&self) -> Tree<TensorSpec> {
        Tree::Leaf(TensorSpec::dense(DType::Int64, [None]))
    }

    fn count(&self) -> u64 {
        self.parts.total()
    }

    fn place_of(&self, number: u64) -> (&FilePath, &'static str, u64) {
        let (file, document) = self.parts.find(number);
        (&self.files[file].path, "document", document as u64)
    }

    fn rows(&self, numbers: &[u64]) -> Result<Tree<Column>> {
        let mut ids = Vec::new();
        let mut ends = vec![0];
        let mut bounds = Vec::new();
        for (file, documents) in runs_of(numbers).flat_map(|run| self.split(run)) {
            let bytes = file.locate(&documents, &mut bounds)?;
            ends.extend(bounds[1..].iter().map(|end| ids.len() + (end - bytes.start) / file.ids.dtype.width()));
            ids.extend_from_slice(&file.ids.read(bytes)?.ints());
        }
        Ok(Tree::Leaf(Column::Jagged(Ragged::new(Dense::sizes(ends), Dense::vector(ids)))))
    }

    fn bytes_in_store(&self) -> Option<u64> {
        self.bytes_in_store
    }

    /// Each table of the index tells where to look in the next, so this takes three rounds of requests.
    fn fetch_ahead(&self, runs: &[Range<u64>]) -> Result<()> {
        let runs: Vec<_> = runs.iter().flat_map(|run| self.split(run.clone())).collect();
        fetch_ahead(runs.iter().map(|(file, documents)| (&file.index, file.starts_of(documents))));
        let mut bounds = Vec::new();
        let mut wanted = Vec::new();
        for (file, documents) in &runs {
            let sequences = file.find_sequences(documents, &mut bounds)?;
            wanted.extend(file.entries_of(&sequences).map(|entries| (&file.index, entries)));
        }
        fetch_ahead(wanted.drain(..));
        for (file, documents) in &runs {
            wanted.push((&file.ids.contents, file.locate(documents, &mut bounds)?));
        }
        fetch_ahead(wanted);
        Ok(())
    }
}
