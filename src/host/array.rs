//! The bytes of an array on their way between a script and its host: copied, lent, or in a file.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::limits::check_tensor_bytes;
use crate::storage::mapped::{self, Original};
use crate::storage::paths::FilePath;
use crate::tensor::Buffer;

/// A dense tensor of bools or numbers, in row-major order and this machine's byte order.
#[derive(Clone)]
pub struct Array {
    pub dtype: String,
    pub shape: Vec<usize>,
    pub(super) bytes: Buffer,
    /// The file that the bytes lie in, if they do.
    pub(super) file: Option<Arc<Original>>,
}

pub(super) fn check_room_for_copy(bytes: &[u8]) -> Result<()> {
    check_tensor_bytes("a copy of an array", bytes.len() as f64)
}

impl Array {
    /// The error says that there is no room.
    pub fn copy_of(dtype: String, shape: Vec<usize>, bytes: &[u8]) -> Result<Array, String> {
        check_room_for_copy(bytes).map_err(|error| error.to_string())?;
        Ok(Array { dtype, shape, bytes: Buffer::copy_of(bytes), file: None })
    }

    /// The bytes must never change.
    pub fn lent_by(dtype: String, shape: Vec<usize>, owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Array {
        Array { dtype, shape, bytes: Buffer::from_owner(owner), file: None }
    }

    /// Some bytes of a file, mapped, so that a run fails if they change. None if the file hasn't them.
    pub fn in_file(dtype: String, shape: Vec<usize>, path: &Path, range: Range<usize>) -> Option<Array> {
        let path = FilePath::local(path.to_string_lossy(), path);
        let (whole, file) = mapped::map(&path).ok()?;
        (range.end <= whole.bytes().len()).then(|| Array { dtype, shape, bytes: whole.slice(range), file: Some(file) })
    }

    /// The same values in memory of their own. The error says why they can't be had.
    pub fn copied(&self) -> Result<Array, String> {
        let copy = Array::copy_of(self.dtype.clone(), self.shape.clone(), self.bytes.bytes())?;
        self.file.iter().try_for_each(|file| file.check()).map_err(|error: Error| error.to_string())?;
        Ok(copy)
    }

    /// Nothing else sees these bytes. They stay where they are for as long as the array does.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.bytes.make_mut()
    }
}
