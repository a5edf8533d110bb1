//! Text to tree: tokens, the parser and name resolution. Knows nothing of values.

pub mod ast;
