//! The columns that a partitioned table keeps in the names of its folders, as in `year=2024/part-0.parquet`.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::source::{Fields, FileReader, RecordParser, Request, Rows, Source, Task};
use crate::error::{Result, bail};
use crate::storage::paths::FilePath;
use crate::tensor::missing::Level;
use crate::tensor::{Column, Dense, Names, StringsBuilder, Tensor, TensorSpec, Tree};
use crate::wording::names;

/// How Hive and those who follow it spell null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct Partitions {
    /// Each key, and a vector of its value for each file.
    columns: Vec<(Arc<str>, Dense)>,
    positions: HashMap<Arc<str>, usize>,
}

impl Partitions {
    /// The `key=value` folders of `files`, after the first `fixed` bytes of each path.
    pub fn of(files: &[FilePath], fixed: usize) -> Result<Partitions> {
        let pairs: Vec<Vec<_>> = files.iter().map(|file| pairs(&file.shown[fixed..]).collect()).collect();
        let keys = |file: usize| pairs[file].iter().map(|&(key, _)| key);
        if let Some(odd) = (1..files.len()).find(|&file| keys(file).ne(keys(0))) {
            bail!(
                "{} is partitioned by {}, but {} by {}", files[0], names(keys(0)), files[odd], names(keys(odd));
                "read each set of files by itself"
            );
        }
        let column = |(position, key): (usize, &str)| {
            (key.into(), typed(&pairs.iter().map(|pairs| pairs[position].1).collect::<Vec<_>>()))
        };
        let columns: Vec<_> = keys(0).enumerate().map(column).collect();
        let named = files.iter().map(|file| file.shown.clone()).filter(|_| !columns.is_empty());
        Ok(Partitions { positions: named.zip(0..).collect(), columns })
    }

    /// Those of the `wanted` columns that must be in the files themselves.
    pub fn stored(&self, wanted: Option<&[Arc<str>]>) -> Option<Vec<Arc<str>>> {
        let is_stored = |name: &&Arc<str>| self.columns.iter().all(|(key, _)| key != *name);
        wanted.map(|wanted| wanted.iter().filter(is_stored).cloned().collect())
    }

    /// `source` with these columns after its own, or with the `wanted` columns. One that it has already stays its own.
    pub fn added_to(self, source: Arc<dyn Source>, wanted: Option<&[Arc<str>]>) -> Arc<dyn Source> {
        let Some(Tree::Record(stored, _)) = source.spec().filter(|_| !self.columns.is_empty()) else { return source };
        let added = self.columns.iter().map(|(key, _)| key).filter(|key| !stored.contains(key));
        let names: Names = wanted.map_or_else(|| stored.iter().chain(added).cloned().collect(), Names::from);
        let positions: HashMap<_, _> = stored.iter().zip(0..).collect();
        let place = |name: &Arc<str>| match self.columns.iter().find(|(key, _)| key == name) {
            Some((_, values)) if !positions.contains_key(name) => Place::Folder(values.clone()),
            _ => Place::File(positions[name]),
        };
        let layout = Arc::new(Layout { places: names.iter().map(place).collect(), names });
        Arc::new(Partitioned { source, layout, positions: self.positions })
    }
}

fn pairs(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders);
    folders.split('/').filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty())
}

/// Integers if all that aren't null are, and otherwise text.
fn typed(values: &[&str]) -> Dense {
    let levels: Vec<_> = values.iter().map(|&text| Level::from(text == NULL)).collect();
    let integer = |&text: &&str| {
        if text == NULL { Some(0) } else { text.parse::<i64>().ok().filter(|number| number.to_string() == text) }
    };
    let text = |&text: &&str| percent_decode_str(text).collect::<Vec<u8>>();
    match values.iter().map(integer).collect() {
        Some(integers) => Dense::vector::<i64>(integers).with_levels(levels),
        None => values.iter().map(text).collect::<StringsBuilder>().into_vector().with_levels(levels),
    }
}

struct Layout {
    names: Names,
    places: Vec<Place>,
}

enum Place {
    /// The position among the stored fields.
    File(usize),
    /// A value for each file.
    Folder(Dense),
}

impl Layout {
    fn record<T: Clone>(&self, stored: &Tree<T>, of_folder: impl Fn(&Dense) -> T) -> Tree<T> {
        let field = |place: &Place| match place {
            Place::File(position) => stored.children()[*position].clone(),
            Place::Folder(values) => Tree::Leaf(of_folder(values)),
        };
        Tree::Record(self.names.clone(), self.places.iter().map(field).collect())
    }
}

struct Partitioned {
    source: Arc<dyn Source>,
    layout: Arc<Layout>,
    positions: HashMap<Arc<str>, usize>,
}

impl Partitioned {
    fn stored_fields(&self, fields: &Fields) -> Fields {
        let mut leaves = 0..;
        let numbered = self.source.spec().unwrap_or(Tree::None).map(|_| leaves.next());
        let mut is_read = vec![false; leaves.start];
        for (leaf, stored) in self.layout.record(&numbered, |_| None).leaves().into_iter().enumerate() {
            stored.iter().for_each(|&stored| is_read[stored] = fields.has(leaf));
        }
        Fields::only(&is_read)
    }
}

impl Source for Partitioned {
    fn spec(&self) -> Option<Tree<TensorSpec>> {
        Some(self.layout.record(&self.source.spec()?, |values| Tensor::from(values.clone()).optional_spec().row()))
    }

    fn has_large_tasks(&self) -> bool {
        self.source.has_large_tasks()
    }

    fn can_skip_fields(&self) -> bool {
        self.source.can_skip_fields()
    }

    fn count(&self, file: &FilePath) -> Option<u64> {
        self.source.count(file)
    }

    fn is_indexable(&self) -> bool {
        self.source.is_indexable()
    }

    fn fetch_ahead(&self, files: &[FilePath], opened: usize, fields: &Fields) {
        self.source.fetch_ahead(files, opened, &self.stored_fields(fields));
    }

    fn fetch_records(&self, file: &FilePath, runs: &[std::ops::Range<u64>], fields: &Fields, room: &mut u64) {
        self.source.fetch_records(file, runs, &self.stored_fields(fields), room);
    }

    fn open(&self, file: &FilePath, fields: &Fields) -> Result<Box<dyn FileReader>> {
        let stored = self.source.open(file, &self.stored_fields(fields))?;
        Ok(Box::new(PartitionReader { stored, layout: self.layout.clone(), position: self.positions[&file.shown] }))
    }
}

struct PartitionReader {
    stored: Box<dyn FileReader>,
    layout: Arc<Layout>,
    /// That of its file.
    position: usize,
}

impl PartitionReader {
    /// Adds the columns of its folders.
    fn extender(&self) -> impl Fn(Rows) -> Rows + use<> {
        let (layout, position) = (self.layout.clone(), self.position);
        move |rows| {
            let repeated = |values: &Dense| Column::Constant(Tensor::from(values.row(position)), rows.numbers.len());
            Rows { columns: layout.record(&rows.columns, repeated), ..rows }
        }
    }
}

impl FileReader for PartitionReader {
    fn locate(&mut self, note: &mut dyn FnMut(u64, u64)) -> Result<bool> {
        self.stored.locate(note)
    }

    fn parser(&self) -> Option<RecordParser> {
        let (parse, extend) = (self.stored.parser()?, self.extender());
        Some(Arc::new(move |bytes, first| parse(bytes, first).into_iter().map(|piece| piece.map(&extend)).collect()))
    }

    fn next_task(&mut self, request: Request) -> Result<Option<Task>> {
        let Some(task) = self.stored.next_task(request)? else { return Ok(None) };
        let extend = self.extender();
        Ok(Some(Task::new(task.most_rows, move || (task.work)().map(move |piece| piece.map(&extend)))))
    }

    fn skip(&mut self, count: u64) -> Option<u64> {
        self.stored.skip(count)
    }

    fn bookmark(&self) -> Option<Vec<u64>> {
        self.stored.bookmark()
    }

    fn seek(&mut self, bookmark: &[u64]) -> Result<()> {
        self.stored.seek(bookmark)
    }
}
