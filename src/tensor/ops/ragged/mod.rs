//! Operations on ragged tensors: those of their own, and the ragged forms of dense ones.
//!
//! A kernel works an axis at a time, on the rows that run along it ([`rows`]), and may leave more axes ragged than
//! its spec has ([`axes`]). The result is then fitted to the spec.

pub mod arrange;
mod axes;
pub mod broadcast;
pub mod build;
pub mod convert;
mod gather;
mod index;
pub mod inspect;
pub mod join;
pub mod mask;
mod reduce;
pub mod rows;

#[cfg(test)]
mod tests;
