//! The operations, by family. Each is an [`Op`](super::Op): its spec rule beside its kernel.

pub mod cast;
pub mod gather;
pub mod index;
pub mod join;
pub mod mask;
pub mod shape;
pub mod spans;
