//! The stages that take datasets in, one file each. A constructor checks specs and gives a [`Stage`](super::Stage).

mod batch;
mod bucket;
mod cache;
mod collations;
mod concatenate;
mod enumerate;
mod epoch;
mod filter;
mod keyed;
mod map;
mod repeat;
mod shuffle;
mod skip;
mod take;
mod unbatch;
mod zip;

pub use batch::{Collate, Stacking, batch, collate};
pub use bucket::{Bucket, bucket};
pub use cache::cache;
pub use collations::{Padded, Raggedly, Sparsely};
pub use concatenate::concatenate;
pub use enumerate::enumerate;
pub use epoch::at_epoch;
pub use filter::filter;
pub use map::map;
pub use repeat::repeat;
pub use shuffle::{Seed, Shuffling, shuffle};
pub use skip::skip;
pub use take::take;
pub use unbatch::unbatch;
pub use zip::zip;
