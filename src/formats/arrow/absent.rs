//! What stands in for Arrow in a build without it.

use std::sync::Arc;

use super::encoder::Encoder;
use super::source::Numbered;
use crate::error::{Result, bail};
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;
use crate::tensor::{TensorSpec, Tree};

pub fn read(_: &[FilePath], _: Option<&[Arc<str>]>, _: &Watch) -> Result<Arc<dyn Numbered>> {
    absent()
}

pub fn encoder(_: &Tree<TensorSpec>) -> Result<Box<dyn Encoder>> {
    absent()
}

fn absent<T>() -> Result<T> {
    bail!("this tfp was built without Arrow"; "build it with the cargo feature `parquet`, which is on by default")
}
