//! Strings and tokens.

mod chat;
mod labels;
pub mod numbers;
mod objectives;
mod offsets;
pub mod preview;
mod search;
pub mod strings;
pub mod tokenize;
pub mod tokenizer;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Text", strings::BUILTINS),
    Family::pure("Text", search::BUILTINS),
    Family::pure("Text", numbers::BUILTINS),
    Family::pure("Language models", tokenize::BUILTINS),
    Family::pure("Language models", offsets::BUILTINS),
    Family::pure("Language models", chat::BUILTINS),
    Family::pure("Language models", labels::BUILTINS),
    Family { title: "Language models", effects: Effects::DRAWS, builtins: objectives::BUILTINS },
];
