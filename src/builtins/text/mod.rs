//! Strings and tokens.

mod chat;
pub mod numbers;
mod objectives;
pub mod preview;
pub mod strings;
pub mod tokenize;
pub mod tokenizer;

use crate::interp::{Effects, Family};

pub const FAMILIES: &[Family] = &[
    Family::pure("Text", strings::BUILTINS),
    Family::pure("Text", numbers::BUILTINS),
    Family::pure("Language models", tokenize::BUILTINS),
    Family::pure("Language models", chat::BUILTINS),
    Family::pure("Language models", objectives::BUILTINS),
    Family { title: "Language models", effects: Effects::DRAWS, builtins: objectives::RANDOM },
];
