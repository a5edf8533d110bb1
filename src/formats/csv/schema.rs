//! The fields that all the files are read as, from the arguments and a sample of rows.

use std::collections::HashMap;
use std::sync::Arc;

use super::blocks::Blocks;
use super::cell;
use super::evidence::Evidence;
use super::field::Field;
use super::grid::Grid;
use super::layout::Layout;
use crate::error::{Error, Result, bail, fault};
use crate::formats::inference::SAMPLE_RECORDS;
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::formats::text::Lines;
use crate::tensor::{DType, Dense, Names, TensorSpec, Tree};
use crate::wording::{excerpt, names, suggest};

/// The arguments of `read_csv`. Lists of names have no repeats.
#[derive(Default)]
pub struct Options {
    pub columns: Option<Vec<Arc<str>>>,
    pub dtypes: HashMap<Arc<str>, DType>,
    /// Scalars.
    pub defaults: HashMap<Arc<str>, Dense>,
    pub delimiter: Option<u8>,
    pub header: Option<bool>,
    pub names: Option<Vec<Arc<str>>>,
}

pub struct Schema {
    pub(super) options: Options,
    pub(super) names: Names,
    pub(super) fields: Vec<Field>,
}

impl Schema {
    pub fn infer(files: &[FilePath], options: Options) -> Result<Schema> {
        let mut sample = Sample { options: &options, names: None, evidence: Vec::new(), rows_left: SAMPLE_RECORDS };
        let mut first_failure = None;
        for path in files {
            let opened = Input::sample(path).and_then(|input| {
                // The real pass gives the warnings.
                let mut blocks = Blocks::new(Lines::new(input, Arc::new(drop))?);
                Ok(Layout::detect(&mut blocks, path, &options)?.map(|layout| (blocks, layout)))
            });
            match opened {
                Ok(Some((blocks, layout))) => sample.add_file(blocks, &layout)?,
                Ok(None) => {}
                Err(error) if error.is_fault() => _ = first_failure.get_or_insert(error),
                Err(error) => return Err(error),
            }
            if sample.rows_left == 0 {
                break;
            }
        }
        if sample.names.is_none() {
            let empty = || fault!("{} is empty, so its columns are unknown", files[0]; "name them with `names=[...]`");
            match (first_failure, &options.names) {
                (None, Some(names)) => sample.choose_columns(names)?,
                (failure, _) => return Err(failure.unwrap_or_else(empty)),
            }
        }
        let names = sample.names.expect("the columns that were just chosen");
        let fields = names.iter().zip(sample.evidence).map(|(name, evidence)| Field::new(name, evidence, &options));
        Ok(Schema { fields: fields.collect::<Result<_>>()?, names, options })
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        let leaves = self.fields.iter().map(|field| Tree::Leaf(TensorSpec::scalar(field.dtype)));
        Tree::Record(self.names.clone(), leaves.collect())
    }
}

/// The column of a file that holds each of the `wanted` fields.
pub fn match_columns(layout: &Layout, wanted: &[Arc<str>], options: &Options) -> Result<Vec<usize>> {
    let (path, used) = (&layout.path, &layout.names[..layout.used]);
    let mut unclaimed: HashMap<_, _> = layout.names.iter().zip(0..layout.names.len()).rev().collect();
    let claim = |name: &Arc<str>| {
        unclaimed.remove(name).ok_or_else(|| {
            fault!("{path} has no column {}", names([name]); "choose the columns that all files have with `columns=[...]`")
                .with_note(format!("its columns are {}", names(used)))
        })
    };
    let columns = wanted.iter().map(claim).collect::<Result<_>>()?;
    match used.iter().find(|name| unclaimed.contains_key(name)) {
        Some(extra) if options.columns.is_none() => bail!(
            "{path} has a column {} that the first file lacks", names([extra]);
            "choose the columns that all files have with `columns=[...]`"
        ),
        _ => Ok(columns),
    }
}

/// A number with a decimal mark, and where it is.
pub struct Marked {
    pub mark: u8,
    word: String,
    line: u64,
}

impl Marked {
    pub fn new(word: &[u8], line: u64) -> Option<Marked> {
        let mark = cell::mark_in(word).filter(|&mark| cell::decimal(word, mark).is_some())?;
        Some(Marked { mark, word: excerpt(word, 40), line })
    }

    pub fn conflict(&self, other: &Marked, path: &FilePath) -> Error {
        fault!(
            "{path} uses both decimal marks: {} in line {} and {} in line {}", self.word, self.line, other.word, other.line;
            "one may group thousands; save the file with one mark, or read that column with `dtypes={{name: string}}`"
        )
    }
}

struct Sample<'a> {
    options: &'a Options,
    /// None until a file has given them.
    names: Option<Names>,
    evidence: Vec<Evidence>,
    rows_left: usize,
}

impl Sample<'_> {
    fn choose_columns(&mut self, available: &[Arc<str>]) -> Result<()> {
        let Options { columns, dtypes, defaults, .. } = self.options;
        let mentions = (columns.iter().flatten().map(|name| ("columns", name)))
            .chain(dtypes.keys().map(|name| ("dtypes", name)))
            .chain(defaults.keys().map(|name| ("defaults", name)));
        if let Some((argument, name)) = mentions.filter(|(_, name)| !available.contains(name)).min() {
            bail!(
                "`{argument}` names {}, but there is no such column", names([name]);
                "{}", suggest(name, "columns", available.iter().map(|name| &**name))
            );
        }
        let chosen = columns.as_deref().unwrap_or(available);
        (self.names, self.evidence) = (Some(chosen.into()), vec![Evidence::default(); chosen.len()]);
        Ok(())
    }

    fn add_file(&mut self, mut blocks: Blocks, layout: &Layout) -> Result<()> {
        if self.names.is_none() {
            self.choose_columns(&layout.names[..layout.used])?;
        }
        let names = self.names.clone().unwrap_or_default();
        let columns = match_columns(layout, &names, self.options)?;
        // For each field, its first number with a point and its first with a comma.
        let mut marked: Vec<[Option<Marked>; 2]> = columns.iter().map(|_| [None, None]).collect();
        while self.rows_left > 0 {
            let block = match blocks.next(self.rows_left, layout.delimiter) {
                Ok(Some(block)) => block,
                Ok(None) => break,
                Err(error) if error.is_fault() => continue,
                Err(error) => return Err(error),
            };
            let grid = Grid::new(&block, layout.delimiter);
            for row in grid.rows.iter().take(self.rows_left).filter(|row| row.width == layout.names.len()) {
                for ((evidence, marked), &column) in self.evidence.iter_mut().zip(&mut marked).zip(&columns) {
                    let word = grid.word(row, column);
                    *evidence = evidence.with(word, layout.delimiter);
                    let first = &mut marked[usize::from(layout.delimiter == b';' && word.contains(&b','))];
                    if layout.delimiter == b';' && first.is_none() {
                        *first = Marked::new(word, row.line);
                    }
                }
            }
            self.rows_left = self.rows_left.saturating_sub(grid.rows.len() + grid.bad_quotes.len());
        }
        let is_numbers = |field: &usize| match self.options.dtypes.get(&names[*field]) {
            Some(dtype) => dtype.is_float(),
            None => !self.evidence[*field].is_string(),
        };
        let first = |mark: usize| (0..names.len()).filter(is_numbers).find_map(|field| marked[field][mark].as_ref());
        first(1).zip(first(0)).map_or(Ok(()), |(comma, point)| Err(comma.conflict(point, &layout.path)))
    }
}
