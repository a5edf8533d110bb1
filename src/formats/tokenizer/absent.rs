//! What stands in for tokenizers in a build without them.

use std::borrow::Cow;

use crate::error::{Result, bail};
use crate::storage::paths::FilePath;

/// What becomes of special tokens.
#[derive(Clone, Copy, PartialEq)]
pub enum Specials {
    /// Those that the text spells, and those that the tokenizer puts around it.
    Added,
    Spelt,
    /// What spells one stays text.
    None,
}

pub enum Tokenizer {}

impl Tokenizer {
    pub fn read(_: &FilePath) -> Result<Tokenizer> {
        bail!("this tfp was built without tokenizers"; "build it with the cargo feature `tokenizers`, which is on by default")
    }

    pub fn encode(&self, _: &str, _: Specials, _: &mut Vec<i64>) -> Result<()> {
        match *self {}
    }

    pub fn encode_pair(&self, _: &str, _: &str) -> Result<[Vec<i64>; 2]> {
        match *self {}
    }

    pub fn decode(&self, _: &[i64], _: bool) -> Result<String> {
        match *self {}
    }

    pub fn size(&self) -> usize {
        match *self {}
    }

    pub fn id_of(&self, _: &str) -> Option<u32> {
        match *self {}
    }

    pub fn specials(&self) -> &[(String, u32)] {
        match *self {}
    }

    pub fn spellings(&self) -> &[Box<[u8]>] {
        match *self {}
    }

    pub fn normalized<'a>(&self, _: &'a str) -> Cow<'a, str> {
        match *self {}
    }
}
