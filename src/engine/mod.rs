//! Datasets: plans of stages that pass chunks of elements along, on several threads. Knows nothing of syntax.

mod callback;
mod chunk;
mod content;
mod dataset;
mod element;
pub mod graph;
mod pipelined;
mod pool;
pub mod source;
pub mod stages;
mod stream;

pub use callback::{Callback, Function, Scope};
pub use chunk::{Chunk, Lane, Origin, Pieces};
pub use dataset::{Dataset, Plan, Size, Stage};
pub use element::{Element, ElementSpec, Item, ItemSpec, holds_datasets};
pub use pipelined::{Feed, Feeder, Pipelined};
pub(crate) use stream::ready;
pub use stream::{Context, Elements, Reader, Step, Stream, Tick, UNBOUNDED, Watcher};

#[cfg(test)]
mod tests;
