//! A Hugging Face model's tokenizer, and its chat template.

pub mod chat;
pub mod conversation;
pub mod json;
#[cfg_attr(not(feature = "tokenizers"), path = "absent.rs")]
mod library;
mod model;
mod offsets;
mod template;

pub use library::{Specials, Tokenizer};
pub use model::Model;
pub use offsets::offsets;
