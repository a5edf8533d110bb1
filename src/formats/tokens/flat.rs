//! Flat files of ids, as nanoGPT and llm.c write them.

use std::ops::Range;

use super::width::dtype_of;
use super::{Ids, number};
use crate::error::{Result, ensure};
use crate::formats::source::{Numbered, Parts, runs_of};
use crate::storage::contents::{Contents, fetch_ahead};
use crate::storage::input::Input;
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::storage::remote::side_by_side;
use crate::tensor::{Column, DType, Dense, TensorSpec, Tree};

/// llm.c's files begin with one of these, in a header of this size.
const LLM_C: [u32; 2] = [20_240_520, 20_240_801];
const LLM_C_HEADER_BYTES: usize = 1024;

struct FlatFile {
    path: FilePath,
    ids: Ids,
    header_bytes: usize,
}

impl FlatFile {
    /// `sibling` is the dtype of another file of the same corpus.
    fn open(path: &FilePath, stated: Option<DType>, sibling: Option<DType>, watch: &Watch) -> Result<FlatFile> {
        let contents = Contents::open(path, Input::open_raw, watch)?;
        let headers = contents.for_headers();
        let head = headers.read(0..LLM_C_HEADER_BYTES)?;
        ensure!(!head.starts_with(b"\x93NUMPY"), "{path} is a NumPy array, not bare ids"; "read it with `load`");
        ensure!(!head.starts_with(b"MMIDIDX"), "{path} is an index, not bare ids"; "read it with `read_megatron`");
        if let (Some(magic), Some(count)) = (number::<4>(&head, 0), number::<4>(&head, 8))
            && head.len() == LLM_C_HEADER_BYTES
            && LLM_C.contains(&(magic as u32))
        {
            let dtype = stated.unwrap_or(if magic as u32 == LLM_C[0] { DType::UInt16 } else { DType::UInt32 });
            ensure!(
                count * dtype.width() == contents.size() - LLM_C_HEADER_BYTES,
                "{path} holds {count} ids, which as {dtype} isn't its size"; "check `dtype=`, and that it is complete"
            );
            return Ok(FlatFile { path: path.clone(), ids: Ids { contents, dtype }, header_bytes: LLM_C_HEADER_BYTES });
        }
        let dtype = dtype_of(path, &headers, stated, sibling)?;
        Ok(FlatFile { path: path.clone(), ids: Ids { contents, dtype }, header_bytes: 0 })
    }

    /// Where an id begins.
    fn offset_of(&self, id: usize) -> usize {
        self.header_bytes + id * self.ids.dtype.width()
    }
}

/// Windows of `length` ids that begin `stride` apart in each file.
pub struct Flat {
    files: Vec<FlatFile>,
    parts: Parts,
    length: usize,
    stride: usize,
    bytes_in_store: Option<u64>,
}

impl Flat {
    /// There must be a first path. Without a `dtype`, each file's own is found.
    pub fn open(paths: &[FilePath], dtype: Option<DType>, length: usize, stride: usize, watch: &Watch) -> Result<Flat> {
        let mut files = vec![FlatFile::open(&paths[0], dtype, None, watch)?];
        let sibling = Some(files[0].ids.dtype);
        let open = |path: &FilePath| FlatFile::open(path, dtype, sibling, watch);
        files.extend(side_by_side(&paths[1..], |path| path.object.is_some(), open)?);
        let windows = |file: &FlatFile| {
            let count = (file.ids.contents.size() - file.header_bytes) / file.ids.dtype.width();
            count.checked_sub(length).map_or(0, |spare| spare / stride + 1) as u64
        };
        let in_store = files.iter().find(|file| file.ids.contents.is_in_store());
        let bytes_in_store = in_store.map(|file| stride.saturating_mul(file.ids.dtype.width()) as u64);
        Ok(Flat { parts: Parts::of(files.iter().map(windows)), files, length, stride, bytes_in_store })
    }

    /// The stretches that hold a `run` of windows, each with its ids and the number of its windows.
    fn stretches(&self, run: Range<u64>) -> impl Iterator<Item = (&Ids, Range<usize>, usize)> {
        // Windows with gaps between them are read one by one.
        let most = if self.stride > self.length { 1 } else { usize::MAX };
        self.parts.split(run).flat_map(move |(file, windows)| {
            let file = &self.files[file];
            windows.clone().step_by(most).map(move |first| {
                let count = most.min(windows.end - first);
                let end = (first + count - 1) * self.stride + self.length;
                (&file.ids, file.offset_of(first * self.stride)..file.offset_of(end), count)
            })
        })
    }
}

impl Numbered for Flat {
    fn spec(&self) -> Tree<TensorSpec> {
        Tree::Leaf(TensorSpec::dense(DType::Int64, [Some(self.length)]))
    }

    fn count(&self) -> u64 {
        self.parts.total()
    }

    fn place_of(&self, number: u64) -> (&FilePath, &'static str, u64) {
        let (file, window) = self.parts.find(number);
        (&self.files[file].path, "window", window as u64)
    }

    fn rows(&self, numbers: &[u64]) -> Result<Tree<Column>> {
        let mut ids = Vec::with_capacity(numbers.len() * self.length);
        for (file, bytes, windows) in runs_of(numbers).flat_map(|run| self.stretches(run)) {
            let stretch = file.read(bytes)?;
            let stretch = stretch.ints();
            (0..windows).for_each(|window| ids.extend_from_slice(&stretch[window * self.stride..][..self.length]));
        }
        Ok(Tree::Leaf(Column::Stacked(Dense::new(&[numbers.len(), self.length], ids))))
    }

    fn bytes_in_store(&self) -> Option<u64> {
        self.bytes_in_store
    }

    fn fetch_ahead(&self, runs: &[Range<u64>]) -> Result<()> {
        let stretches = runs.iter().flat_map(|run| self.stretches(run.clone()));
        fetch_ahead(stretches.map(|(ids, bytes, _)| (&ids.contents, bytes)));
        Ok(())
    }
}
