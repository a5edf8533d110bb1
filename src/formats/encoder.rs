//! What a format must offer to be written by `write`.

use crate::error::Result;
use crate::tensor::{Column, Tree};

/// Turns the elements of one file into its bytes. It is made from their spec, a `Tree<TensorSpec>`, and refuses
/// then whatever the format can't keep.
pub trait Encoder: Send {
    /// Appends the bytes of `rows` more elements, as far as they can be known yet.
    fn encode(&mut self, columns: &Tree<Column>, rows: usize, out: &mut Vec<u8>) -> Result<()>;

    /// Appends the rest, even if there were no elements.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}
