//! Datasets: plans of stages that pass chunks of elements along, on several threads. Knows nothing of syntax.

mod callback;
mod checkpoint;
mod chunk;
mod content;
mod cursor;
mod dataset;
mod element;
mod files;
pub mod graph;
mod origin;
mod pipelined;
mod pool;
mod profile;
mod reader;
pub mod source;
pub mod stages;
mod stream;

pub use callback::{Callback, Function, Scope, Seeding};
pub use checkpoint::{Checkpoint, Facts};
pub use chunk::{Chunk, Lane, Pieces};
pub use cursor::{Cursor, Mark, misfit};
pub use dataset::{Batched, Dataset, Endless, Plan, Size, Stage};
pub use element::{Element, ElementSpec, Item, ItemSpec, holds_datasets};
pub use files::read_files;
pub use origin::Origin;
pub use pipelined::{Feed, Feeder, Pipelined};
pub use profile::Profile;
pub use reader::{Elements, Reader};
pub(crate) use stream::ready;
pub use stream::{Context, Step, Stream, Tick, UNBOUNDED, Watcher};

#[cfg(test)]
mod tests;
