//! What stands in for tokenizers in a build without them.

use super::paths::FilePath;
use crate::error::{Result, bail};
use crate::tensor::{Ragged, Strings};

pub enum Tokenizer {}

impl Tokenizer {
    pub fn read(_: &FilePath) -> Result<Tokenizer> {
        bail!("this tfp was built without tokenizers"; "build it with the cargo feature `tokenizers`, which is on by default")
    }

    pub fn encode(&self, _: Strings, _: bool) -> Result<Ragged> {
        match *self {}
    }
}
