//! The operations, by family. Each is an [`Op`](super::Op): its spec rule beside its kernel.

pub mod arithmetic;
pub mod arrange;
pub mod axes;
pub mod binary;
pub mod broadcast;
pub mod cast;
pub mod compare;
mod elementary;
pub mod gather;
pub mod index;
pub mod join;
pub mod make;
pub mod mask;
pub mod matmul;
pub mod pad;
pub mod range;
pub mod raw;
pub mod scatter;
pub mod shape;
pub mod simd;
pub mod slice;
pub mod spans;
pub mod unary;
