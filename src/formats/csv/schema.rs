//! The fields that all the files are read as, from the arguments and a sample of rows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::blocks::Blocks;
use super::delimiter::Delimiter;
use super::evidence::Evidence;
use super::field::Field;
use super::grid::Grid;
use super::header::Precedent;
use super::layout::Layout;
use super::marks::{Marks, Sightings};
use crate::error::{Culprit, Result, bail, fault};
use crate::formats::encoding::Encoding;
use crate::formats::sampling::{Amount, Sampler, sample};
use crate::formats::text::{Block, Lines};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;
use crate::tensor::{DType, Dense, Names};
use crate::wording::{names, suggest};

/// The arguments of `read_csv`. Lists of names have no repeats.
#[derive(Default)]
pub struct Options {
    pub columns: Option<Vec<Arc<str>>>,
    pub dtypes: HashMap<Arc<str>, DType>,
    /// Scalars.
    pub defaults: HashMap<Arc<str>, Dense>,
    pub delimiter: Option<Delimiter>,
    pub header: Option<bool>,
    pub names: Option<Vec<Arc<str>>>,
    pub encoding: Encoding,
    pub decimal: Option<Marks>,
    pub quoting: Option<bool>,
    pub backslashes: Option<bool>,
}

pub struct Schema {
    pub options: Options,
    pub names: Names,
    pub fields: Vec<Field>,
    pub precedent: Option<Precedent>,
    /// Whether the sample showed that points under semicolons mark decimals.
    pub has_decimal_points: bool,
}

impl Schema {
    pub fn infer(files: &[FilePath], options: Options) -> Result<Schema> {
        let mut seen = Sample { options: &options, names: None, precedent: None, evidence: vec![], marked: vec![] };
        let damage = sample(files, &mut seen)?;
        if seen.names.is_none() {
            let empty = || fault!("{} is empty, so its columns are unknown", files[0]; "name them with `names=[...]`");
            match (damage, &options.names) {
                (None, Some(names)) => seen.choose_columns(names)?,
                (damage, _) => return Err(damage.unwrap_or_else(empty)),
            }
        }
        let has_decimal_points = seen.settle_marks()?;
        let Sample { names, precedent, evidence, .. } = seen;
        let names = names.expect("the columns that were just chosen");
        let fields = names.iter().zip(evidence).map(|(name, evidence)| Field::new(name, evidence, &options));
        Ok(Schema { fields: fields.collect::<Result<_>>()?, names, precedent, has_decimal_points, options })
    }
}

/// The column of a file that holds each of the `wanted` fields.
pub fn match_columns(
    layout: &Layout,
    wanted: &[Arc<str>],
    options: &Options,
    first: Option<&Precedent>,
) -> Result<Vec<usize>> {
    let (path, used) = (&layout.path, &layout.names[..layout.used]);
    let fix = match first.is_some_and(|first| first.is_header != layout.first_row.is_header) {
        true => "it and the first file seem to disagree on having a header: pass `header=`, or `names=[...]`",
        false => "choose the columns that all files have with `columns=[...]`",
    };
    let mut unclaimed: HashMap<_, _> = layout.names.iter().zip(0..).collect();
    let claim = |name: &Arc<str>| {
        unclaimed.remove(name).ok_or_else(|| {
            fault!("{path} has no column {}", names([name]); "{fix}")
                .with_note(format!("its columns are {}", names(used)))
        })
    };
    let columns = wanted.iter().map(claim).collect::<Result<_>>()?;
    match used.iter().find(|name| unclaimed.contains_key(name)) {
        Some(extra) if options.columns.is_none() => {
            bail!("{path} has a column {} that the first file lacks", names([extra]); "{fix}")
        }
        _ => Ok(columns),
    }
}

struct Sample<'a> {
    options: &'a Options,
    /// None until a file has given them.
    names: Option<Names>,
    precedent: Option<Precedent>,
    evidence: Vec<Evidence>,
    /// For each file whose decimal mark is open, the marks in each field.
    marked: Vec<(FilePath, Vec<Sightings>)>,
}

impl Sample<'_> {
    fn choose_columns(&mut self, available: &[Arc<str>]) -> Result<()> {
        let Options { columns, dtypes, defaults, .. } = self.options;
        let mentions = (columns.iter().flatten().map(|name| ("columns", name)))
            .chain(dtypes.keys().map(|name| ("dtypes", name)))
            .chain(defaults.keys().map(|name| ("defaults", name)));
        let known: HashSet<_> = available.iter().collect();
        if let Some((argument, name)) = mentions.filter(|(_, name)| !known.contains(name)).min() {
            bail!(
                "`{argument}` names {}, but there is no such column", names([name]);
                "{}", suggest(name, "columns", available.iter().map(|name| &**name))
            );
        }
        let chosen = columns.as_deref().unwrap_or(available);
        self.names = Some(chosen.into());
        self.evidence = vec![Evidence::default(); chosen.len()];
        Ok(())
    }

    /// Adds the rows of `grid` that fit the layout.
    fn add(&mut self, layout: &Layout, mut grid: Grid) -> Result<()> {
        let names = self.names.as_deref().unwrap_or_default();
        let columns = match_columns(layout, names, self.options, self.precedent.as_ref())?;
        grid.rows.retain(|row| row.width == layout.names.len());
        for (evidence, &column) in self.evidence.iter_mut().zip(&columns) {
            *evidence = evidence.with_column(&grid, &grid.rows, column, layout.marks);
            evidence.has_missing_text =
                evidence.has_missing_text || grid.rows.iter().any(|row| layout.lacks_text(&grid, row, column));
        }
        if let Some((_, marked)) = self.marked.last_mut().filter(|_| layout.marks == Marks::Either) {
            marked.resize_with(columns.len(), Sightings::default);
            for (sightings, &column) in marked.iter_mut().zip(&columns) {
                grid.rows.iter().for_each(|row| sightings.add(grid.word(row, column), row.line));
            }
        }
        Ok(())
    }

    /// Refuses marks that could be read in two ways, and says whether points are known to mark decimals.
    fn settle_marks(&self) -> Result<bool> {
        let names = self.names.as_deref().unwrap_or_default();
        let is_numbers = |field: usize| match self.options.dtypes.get(&names[field]) {
            Some(dtype) => dtype.is_float(),
            None => !self.evidence[field].is_string(),
        };
        let (mut doubt, mut has_decimal_points) = (None, false);
        for (path, marked) in &self.marked {
            let numbers = || marked.iter().enumerate().filter(|&(field, _)| is_numbers(field)).map(|(_, seen)| seen);
            let Some(point) = numbers().find_map(|seen| seen.point.as_ref()) else { continue };
            if let Some(comma) = numbers().find_map(|seen| seen.comma.as_ref()) {
                return Err(comma.conflict(point, path));
            }
            has_decimal_points |= numbers().any(|seen| seen.has_decimal_point);
            doubt.get_or_insert_with(|| point.doubt(path));
        }
        doubt.filter(|_| !has_decimal_points).map_or(Ok(has_decimal_points), Err)
    }
}

impl Sampler for Sample<'_> {
    type File = (Blocks, Layout);
    type Block = Block;

    fn open(&mut self, path: &FilePath) -> Result<Option<Self::File>> {
        let mut blocks = Blocks::new(Lines::new(Input::sample(path)?, self.options.encoding)?);
        let Some(layout) = Layout::detect(&mut blocks, path, self.options, self.precedent.as_ref())? else {
            return Ok(None);
        };
        if self.names.is_none() {
            self.choose_columns(&layout.names[..layout.used]).map_err(|error| error.blaming(Culprit::Script))?;
            self.precedent = Some(layout.first_row.clone());
        }
        if layout.marks == Marks::Either {
            self.marked.push((path.clone(), Vec::new()));
        }
        Ok(Some((blocks, layout)))
    }

    fn next((blocks, layout): &mut Self::File, most: usize) -> Result<Option<(Block, Amount)>> {
        Ok(blocks.next(most, layout.delimiter())?.map(Block::with_amount))
    }

    fn observe(&mut self, (_, layout): &Self::File, block: Block) -> Result<()> {
        self.add(layout, Grid::new(&block, layout.delimiter()))
    }

    fn observe_stretch(&mut self, (_, layout): &Self::File, lines: Input) -> Result<()> {
        let Some(block) = Lines::stretch(lines, self.options.encoding) else { return Ok(()) };
        let usual = layout.dialect.usual(&block);
        let grid = Grid::new(&usual, layout.delimiter());
        // It may begin inside a quoted cell, and its marks have no line numbers for a message.
        let is_sound = grid.bad_quotes.is_empty() && grid.rows.iter().all(|row| row.width == layout.names.len());
        let marked = std::mem::take(&mut self.marked);
        let added = if is_sound { self.add(layout, grid) } else { Ok(()) };
        self.marked = marked;
        added
    }
}
