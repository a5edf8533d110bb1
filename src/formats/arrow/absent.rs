//! What stands in for Arrow in a build without it.

use std::sync::Arc;

use super::source::Numbered;
use crate::error::{Result, bail};
use crate::storage::mapped::Watch;
use crate::storage::paths::FilePath;

pub fn read(_: &[FilePath], _: Option<&[Arc<str>]>, _: &Watch) -> Result<Arc<dyn Numbered>> {
    bail!("this tfp was built without Arrow"; "build it with the cargo feature `parquet`, which is on by default")
}
