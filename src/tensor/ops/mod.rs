//! The operations, by family. Each is an [`Op`](super::Op): its spec rule beside its kernel.

pub mod arithmetic;
pub mod arrange;
pub mod axes;
pub mod base64;
pub mod binary;
pub mod broadcast;
pub mod cast;
pub mod choose;
pub mod compare;
pub mod defined;
mod elementary;
pub mod format;
pub mod formula;
pub mod gather;
pub mod image;
pub mod index;
pub mod join;
pub mod make;
pub mod mask;
pub mod matmul;
pub mod member;
pub mod objectives;
pub mod order;
pub mod pad;
pub mod part;
pub mod pointwise;
pub mod ragged;
pub mod random;
pub mod range;
pub mod raw;
pub mod reduce;
pub mod scatter;
pub mod segments;
pub mod shape;
pub mod simd;
pub mod slice;
pub mod spans;
pub mod sparse;
pub mod tally;
pub mod text;
pub mod time;
pub mod unary;

#[cfg(test)]
mod testing;
