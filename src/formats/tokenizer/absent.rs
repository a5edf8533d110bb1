//! What stands in for tokenizers in a build without them.

use super::{Located, Model, SpecialToken, Specials, Text, Unit};
use crate::error::{Result, bail};
use crate::storage::paths::FilePath;

pub enum Tokenizer {}

impl Tokenizer {
    pub fn new(_: &FilePath, _: &str) -> Result<Tokenizer> {
        bail!(
            "this tfp was built without tokenizers";
            "build it with the cargo feature `tokenizers`, which is on by default"
        )
    }

    pub fn encode(&self, _: &str, _: Specials, _: &mut Vec<i64>) -> Result<()> {
        match *self {}
    }

    pub fn encode_inner_text(&self, _: &str, _: &mut Vec<i64>) -> Result<()> {
        match *self {}
    }

    pub fn encode_pair(&self, _: &str, _: &str, _: bool) -> Result<[Vec<i64>; 2]> {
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

    pub fn token_of(&self, _: u32) -> Option<String> {
        match *self {}
    }

    pub fn specials(&self) -> &[SpecialToken] {
        match *self {}
    }

    pub fn special(&self, _: u32) -> Option<&SpecialToken> {
        match *self {}
    }
}

pub enum Locator {}

impl Locator {
    pub fn read(model: &Model, _: bool) -> Result<Locator> {
        match *model.tokenizer {}
    }

    pub fn locate(&self, _: Option<&str>, _: &Text, _: bool, _: Unit) -> Result<Located> {
        match *self {}
    }
}
