//! tfp: a small scripting language for machine-learning input pipelines.

mod allocator;
mod error;
mod interrupt;
mod kept;
mod limits;
mod memory;
mod wording;

mod builtins;
mod engine;
mod formats;
mod interp;
mod lints;
mod plan;
mod run;
mod storage;
mod syntax;
mod tensor;

mod cli;
mod embed;
#[doc(hidden)]
pub mod host;

#[doc(hidden)]
pub use allocator::Allocator;
#[doc(hidden)]
pub use cli::command;
pub use embed::{Element, Epoch, Error, Pipeline, Script, Tensor};
