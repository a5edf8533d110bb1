//! Runs a plan: a stream for each stage, chunks passed between them, threads, and checkpoints. Knows nothing of syntax.

pub mod blocks;
mod checkpoint;
mod cursor;
mod files;
mod forecast;
mod history;
mod open;
mod part;
mod parts;
mod past;
mod pipelined;
mod pool;
mod profile;
mod reader;
mod records;
mod saved_data;
pub mod source;
pub mod stages;
mod stream;
pub mod summary;
mod survey;
mod tally;
mod turns;

pub use checkpoint::{Checkpoint, Facts, VERSION};
pub use cursor::{Cursor, Mark, misfit};
pub use files::read_files;
pub use history::{Changeable, History, Reweighing};
pub use part::Part;
pub use parts::{Board, Team};
pub use past::Past;
pub use pipelined::{Feed, Feeder, Pipelined};
pub use profile::Profile;
pub use reader::{Elements, Reader};
pub use saved_data::{SavedData, SavedRead, WrittenPath};
pub(crate) use stream::ready;
pub use stream::{Context, Step, Stream, Tick, UNBOUNDED, Watcher};
pub use tally::{Loss, Tally};

#[cfg(test)]
mod tests;
