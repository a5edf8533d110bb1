//! Corpora that are already tokenised: Megatron's `.bin` and `.idx`, and flat files of ids.

mod flat;
mod megatron;
mod megatron_writer;
mod width;

use std::ops::Range;

pub use self::flat::Flat;
pub use self::megatron::Megatron;
pub use self::megatron_writer::MegatronWriter;
use crate::error::Result;
use crate::storage::contents::Contents;
use crate::tensor::{DType, Dense};

/// A file of little-endian ids.
struct Ids {
    contents: Contents,
    dtype: DType,
}

impl Ids {
    fn read(&self, bytes: Range<usize>) -> Result<Dense> {
        let bytes = self.contents.buffer(bytes)?;
        Ok(Dense::from_buffer(self.dtype, &[bytes.bytes().len() / self.dtype.width()], bytes))
    }
}

fn number<const N: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    let mut all = [0; 8];
    all[..N].copy_from_slice(bytes.get(at..)?.get(..N)?);
    u64::from_le_bytes(all).try_into().ok()
}
