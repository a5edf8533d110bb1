//! A pipeline as data: its nodes, the elements that pass between them, what can be told from them, and rewrites.

mod absent;
mod arguments;
mod as_of;
mod batch_sizes;
mod by_split;
mod callback;
mod chunk;
mod collate;
mod content;
mod dataset;
mod describe;
mod element;
pub mod graph;
mod mixtures;
mod node;
mod origin;
mod period;
mod phases;
pub mod program;
mod properties;
pub mod rules;
mod share;
mod side_table;
mod split;

pub use arguments::{
    Budget, Mixture, Overlong, Packing, Provenance, Remainder, Seed, Shuffling, WindowSize, Windowing,
};
pub use as_of::{AsOf, Direction};
pub use batch_sizes::{BatchSizes, EarlierSize};
pub use by_split::{Division, Parting, by_split};
pub use callback::{Callback, Function, HostCode, Scope, Seeding};
pub use chunk::{Chunk, Lane, Pieces};
pub use collate::{Bucket, Collate, Lengths, Padded, Raggedly, Sparsely, Stacking};
pub use dataset::{Dataset, Stage};
pub use element::{Element, ElementSpec, Item, ItemSpec, holds_datasets};
pub use mixtures::{Weights, cannot_reweigh};
pub use node::{CacheFile, Files, Generate, Generated, Generation, Kept, Node, Places, Survey, Transform};
pub use origin::{FileIds, NumberedIds, Origin};
pub use period::Period;
pub use phases::{Phase, Phases};
pub use properties::{Batched, Endless, Size, batch_count};
pub use share::done_by_every_rank;
pub use side_table::{Matching, Missing, Repeated, SideTable};
pub use split::{joins_neighbours, most_parts};
