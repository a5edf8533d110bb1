//! What stands in for Parquet in a build without it.

use super::encoder::Encoder;
use crate::error::{Error, Result, fault};
use crate::tensor::{TensorSpec, Tree};

pub fn absent() -> Error {
    fault!("this tfp was built without Parquet"; "build it with the cargo feature `parquet`, which is on by default")
}

pub fn encoder(_: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    Err(absent())
}
