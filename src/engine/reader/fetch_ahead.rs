//! Asks a store for the files that the coming elements name, when their consumer is going to read them.

use super::Reader;
use crate::plan::{Chunk, Lane};
use crate::storage::remote::{self, fetch_heads};
use crate::tensor::Column;

const ROWS_AHEAD: usize = 64;

impl Reader {
    pub(in crate::engine) fn for_reading_files(mut self, reads_files: bool) -> Reader {
        self.fetches_ahead = reads_files && remote::has_listed();
        self
    }

    /// `chunk` is the one being given.
    pub(super) fn fetch_ahead(&self, chunk: &Chunk) {
        let coming = self.held.iter().map(|held| held.slice(0..held.len().min(ROWS_AHEAD)));
        let mut files = Vec::new();
        for part in [chunk.clone()].into_iter().chain(coming) {
            for lane in part.lanes().leaves() {
                if let Lane::Tensors(Column::Stacked(names)) = lane
                    && names.dtype().is_string()
                {
                    files.extend(names.strings().iter().filter_map(remote::listed));
                }
            }
        }
        fetch_heads(&files, 2 << 20);
    }
}
