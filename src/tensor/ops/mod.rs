//! The operations, by family. Each is an [`Op`](super::Op): its spec rule beside its kernel.

pub mod cast;
