//! Where each row of a chunk came from, so that a later stage's error can say.

use std::sync::Arc;

use crate::tensor::{Dense, Run};
use crate::wording::printable;

#[derive(Clone, Debug)]
pub struct Origin {
    source: Source,
    /// A uint64 for each row.
    numbers: Dense,
}

#[derive(Clone, Debug, PartialEq)]
enum Source {
    /// The numbers count its lines or records.
    File { name: Arc<str>, unit: &'static str },
    /// The numbers are positions among these.
    Listing(Arc<[Arc<str>]>),
}

impl Origin {
    /// `unit` is what `numbers` count: "line" or "record".
    pub fn in_file(name: Arc<str>, unit: &'static str, numbers: Vec<u64>) -> Origin {
        Origin { source: Source::File { name, unit }, numbers: Dense::vector(numbers) }
    }

    /// Each row stands for a whole file.
    pub fn of_files(names: Arc<[Arc<str>]>) -> Origin {
        Origin { numbers: Dense::vector((0..names.len() as u64).collect()), source: Source::Listing(names) }
    }

    /// Such as `data.csv, line 7`.
    pub(super) fn describe(&self, row: usize) -> String {
        let number = self.numbers.values::<u64>()[row];
        match &self.source {
            Source::File { name, unit } => format!("{}, {unit} {number}", printable(name.as_bytes())),
            Source::Listing(names) => printable(names[number as usize].as_bytes()),
        }
    }

    /// The origin of the rows that `select` takes from a vector with a value for each.
    pub(super) fn narrowed(&self, select: impl FnOnce(&Dense) -> Dense) -> Origin {
        Origin { source: self.source.clone(), numbers: select(&self.numbers) }
    }

    /// An origin survives as long as all the rows have one source. There must be a first.
    pub(super) fn gather(origins: &[&Origin], runs: &[Run]) -> Option<Origin> {
        let source = &origins[0].source;
        let numbers = origins.iter().map(|origin| (origin.source == *source).then_some(&origin.numbers));
        Some(Origin { source: source.clone(), numbers: Dense::gather(&numbers.collect::<Option<Vec<_>>>()?, runs) })
    }
}
