//! Strings and tokens.

pub mod numbers;
pub mod strings;
pub mod tokenize;

use crate::interp::Family;

pub const FAMILIES: &[Family] = &[
    Family::pure("Text", strings::BUILTINS),
    Family::pure("Text", numbers::BUILTINS),
    Family::pure("Text", tokenize::BUILTINS),
];
