//! A Hugging Face model's tokenizer.

#[cfg_attr(not(feature = "tokenizers"), path = "absent.rs")]
mod library;
mod model;
#[cfg(feature = "tokenizers")]
mod offsets;
mod settings;
mod spans;

pub mod json;

pub use library::{Locator, Tokenizer};
pub use model::{Model, ModelFiles};
pub use spans::{Located, LocatedToken, Text, Unit};

use crate::error::{Result, fault};
use crate::wording::excerpt;

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        fault!(
            "cannot tokenize {}, which is not UTF-8", excerpt(bytes, 40);
            "mend it with `strings.unicode_decode` and then `strings.unicode_encode`"
        )
    })
}

/// What becomes of special tokens.
#[derive(Clone, Copy, PartialEq)]
pub struct Specials {
    /// Whether the tokenizer puts its own around the text, such as `[CLS]` and `[SEP]`.
    pub are_added: bool,
    /// Whether text that spells one becomes that token. Otherwise it stays text.
    pub are_parsed: bool,
}

/// A token that marks the structure of a sequence, such as its end.
pub struct SpecialToken {
    pub text: String,
    pub id: u32,
    /// Whether it is found whatever comes before it, and leaves that as it is. A text can be cut before such a token,
    /// and its halves give the ids of the whole.
    pub stands_alone: bool,
}
