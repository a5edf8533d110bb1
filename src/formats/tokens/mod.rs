//! Corpora that are already tokenised: Megatron's `.bin` and `.idx`, and flat files of ids.

mod flat;
mod megatron;

use std::ops::Range;

pub use self::flat::Flat;
pub use self::megatron::{Megatron, MegatronWriter};
use crate::tensor::{Buffer, DType, Dense};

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
