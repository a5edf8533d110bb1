//! The stage that begins a pipeline with the records of files.

use std::sync::Arc;

use super::{Chunk, Context, Cursor, ElementSpec, Feed, Feeder, ItemSpec, Lane, Origin, Pieces, Pipelined, Size};
use super::{Stage, Stream, misfit};
use crate::error::Result;
use crate::formats::paths::FilePath;
use crate::formats::shards;
use crate::formats::source::{FileReader, Request, Rows, Source};
use crate::formats::stamp::Version;

/// The records of each of `files` in turn.
pub fn read_files(source: Arc<dyn Source>, files: Vec<FilePath>) -> Stage {
    let spec = source.spec().map_or(ElementSpec::UNKNOWN, |spec| spec.map(|spec| ItemSpec::Tensor(spec.clone())));
    let files: Arc<[FilePath]> = files.into();
    let file_count = files.len() as u64;
    let stage = Stage::new(spec, Size::Unknown, &[], move |context: &Context| {
        let share = context.share_of(file_count);
        let feeder = Files {
            source: source.clone(),
            files: files.clone(),
            versions: shards::versions(&files)?,
            opened: share.start as usize,
            end: share.end as usize,
            current: None,
            chunk_rows: context.chunk_rows,
        };
        Ok(Pipelined::new(feeder, context).starting_at(16).boxed())
    });
    Stage { file_count: Some(file_count), ..stage }
}

struct Files {
    source: Arc<dyn Source>,
    files: Arc<[FilePath]>,
    /// Those of the files, as the pass began.
    versions: Vec<Option<Version>>,
    opened: usize,
    end: usize,
    current: Option<Box<dyn FileReader>>,
    chunk_rows: usize,
}

impl Files {
    /// The file being read, opened if need be; none after the last.
    fn current(&mut self) -> Result<Option<&mut Box<dyn FileReader>>> {
        if let (None, Some(file)) = (&self.current, self.files[..self.end].get(self.opened)) {
            self.opened += 1;
            let reader = self.source.open(file);
            self.versions[self.opened - 1].map_or(Ok(()), |version| version.require_of(file))?;
            self.current = Some(reader?);
        }
        Ok(self.current.as_mut())
    }
}

impl Feeder for Files {
    fn feed(&mut self, rows: usize, demand: u64) -> Result<Feed> {
        let Some(reader) = self.current()? else { return Ok(Feed::End) };
        let Some(task) = reader.next_task(Request { rows, demand })? else {
            self.current = None;
            return Ok(Feed::Again);
        };
        let name = self.files[self.opened - 1].shown.clone();
        let chunk_rows = self.chunk_rows;
        Ok(Feed::job(task.most_rows, move || chunks((task.work)(), &name, chunk_rows)))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let numbers = match &self.current {
            Some(reader) => [vec![self.opened as u64 - 1], reader.bookmark()?].concat(),
            None => vec![self.opened as u64],
        };
        Some(Cursor { numbers, ..Cursor::default() })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let (&finished, bookmark) = cursor.numbers.split_first().ok_or_else(misfit)?;
        self.opened = finished as usize;
        if bookmark.is_empty() { Ok(()) } else { self.current()?.ok_or_else(misfit)?.seek(bookmark) }
    }
}

fn chunks(runs: Vec<Result<Rows>>, file: &Arc<str>, chunk_rows: usize) -> Pieces {
    let mut pieces = Pieces::new();
    for run in runs {
        match run {
            Ok(Rows { columns, numbers, unit }) => {
                let count = numbers.len();
                let lanes = columns.map(|column| Lane::Tensors(column.clone()));
                let all = Chunk::with_origin(lanes, count, Some(Origin::in_file(file.clone(), unit, numbers)));
                let starts = (0..count).step_by(chunk_rows);
                pieces.extend(starts.map(|start| Ok(all.slice(start..count.min(start + chunk_rows)))));
            }
            Err(error) => pieces.push(Err(error)),
        }
    }
    pieces
}
