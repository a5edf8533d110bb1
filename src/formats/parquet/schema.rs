//! The one spec of a set of files. It depends on where they have nulls, which footers mostly tell.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parquet::file::metadata::ColumnChunkMetaData;

use super::file::{ParquetFile, with_tail_on_its_way};
use super::guard::guarded;
use super::layout::{Leaf, layout};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::arrow::flatten::flatten;
use crate::formats::arrow::values::Meaning;
use crate::formats::nesting::list_spec;
use crate::formats::settings::{converted_default, paired};
use crate::interrupt;
use crate::storage::input::Input;
use crate::storage::paths::{FilePath, is_bookkeeping};
use crate::tensor::{DType, Dense, Dim, TensorSpec, Tree};

const SCAN_ROWS: usize = 1024;

/// The arguments of `read_parquet`.
pub struct Options {
    pub columns: Option<Vec<Arc<str>>>,
    /// Scalars.
    pub defaults: Tree<Dense>,
    pub dtypes: Tree<DType>,
}

/// What a leaf is read as.
#[derive(Clone)]
pub struct Target {
    pub dtype: DType,
    /// Those of the lists around it.
    pub lists: Vec<Dim>,
    /// The shape that the innermost list is given.
    pub tensor: Option<Vec<usize>>,
    /// A scalar of the dtype, for nulls.
    pub default: Option<Dense>,
    /// Whether the script chose the dtype, and so accepts rounding.
    pub is_stated: bool,
    is_decimal: bool,
    has_nulls: bool,
    /// Whether it has had nothing but nulls, so that its type says little.
    is_blank: bool,
}

pub struct Schema {
    wanted: Option<Vec<Arc<str>>>,
    pub targets: Tree<Target>,
    /// The rows of each file whose footer is sound.
    pub counts: HashMap<PathBuf, u64>,
}

/// Whether `file` is one that writers of tables leave beside their data: a note, or a part with no rows.
pub fn holds_no_table(file: &FilePath) -> bool {
    let is_part = file.name().starts_with("part-") || file.name().starts_with("00000");
    is_bookkeeping(file.name()) || is_part && file.size() == Some(0)
}

const FOOTERS_AHEAD: usize = 128;

impl Schema {
    /// It passes over damage, which reading reports in its place.
    pub fn infer(files: &[FilePath], options: Options) -> Result<Schema> {
        let (mut found, mut damage) = (None::<Tree<Target>>, None);
        let mut counts = HashMap::new();
        let mut upcoming = files.iter();
        upcoming.by_ref().take(FOOTERS_AHEAD).for_each(|path| _ = with_tail_on_its_way(path));
        for path in files {
            upcoming.next().and_then(with_tail_on_its_way);
            if holds_no_table(path) {
                counts.insert(path.actual.clone(), 0);
                continue;
            }
            let file = match ParquetFile::open(path, Input::sample) {
                Err(error) if error.is_bad_element() => {
                    damage.get_or_insert(error);
                    continue;
                }
                file => file?,
            };
            counts.insert(path.actual.clone(), file.rows());
            let own = layout(&file, options.columns.as_deref())?.try_map(|leaf| Target::of(&file, leaf))?;
            found = Some(match found {
                Some(earlier) => join(&earlier, &own).ok_or_else(|| unlike(path, &earlier, &own))?,
                None => own,
            });
        }
        match (found, damage) {
            (Some(targets), _) => Ok(Schema { targets: settled(&targets, &options)?, wanted: options.columns, counts }),
            (None, Some(error)) => Err(error),
            (None, None) => {
                bail!("{} holds no table, so the columns are unknown", files[0]; "check that its writer has finished")
            }
        }
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        self.targets.map(Target::spec)
    }

    /// The leaf of `file` for each of ours. A blank one may serve for several.
    pub fn locate(&self, file: &ParquetFile) -> Result<Vec<Leaf>> {
        fn align(targets: &Tree<Target>, own: &Tree<Leaf>, file: &ParquetFile, leaves: &mut Vec<Leaf>) -> bool {
            let Tree::Leaf(leaf) = own else {
                let pairs = targets.matching(own).map(|own| targets.children().iter().zip(own));
                return pairs.is_some_and(|mut pairs| pairs.all(|(targets, own)| align(targets, own, file, leaves)));
            };
            let blank = is_blank(file, leaf).then(|| Leaf { meaning: Meaning::Null, ..leaf.clone() });
            let under = targets.leaves();
            leaves.extend(std::iter::repeat_n(blank.as_ref().unwrap_or(leaf), under.len()).cloned());
            match (blank, targets) {
                (Some(_), _) => under.iter().all(|target| target.lists.len() >= leaf.lists.len()),
                (None, Tree::Leaf(target)) => target.takes(leaf),
                (None, _) => false,
            }
        }
        let (own, mut leaves) = (layout(file, self.wanted.as_deref())?, Vec::new());
        match align(&self.targets, &own, file, &mut leaves) {
            true => Ok(leaves),
            false => Err(unlike(&file.path, &self.targets, &own.map(Target::declared))),
        }
    }
}

impl Target {
    pub fn dims(&self) -> Vec<Dim> {
        match (&self.tensor, self.lists.split_last()) {
            (Some(shape), Some((Some(_), outer))) => {
                outer.iter().copied().chain(shape.iter().copied().map(Some)).collect()
            }
            _ => self.lists.clone(),
        }
    }

    fn spec(&self) -> TensorSpec {
        list_spec(self.dtype, &self.dims())
    }

    /// As if there were no nulls.
    fn declared(leaf: &Leaf) -> Target {
        Target {
            dtype: leaf.meaning.dtype(),
            lists: leaf.lists.clone(),
            tensor: leaf.tensor.clone(),
            default: None,
            is_stated: false,
            is_decimal: leaf.meaning == Meaning::Decimal,
            has_nulls: false,
            is_blank: false,
        }
    }

    fn of(file: &ParquetFile, leaf: &Leaf) -> Result<Target> {
        let mut target = Target { is_blank: is_blank(file, leaf), ..Target::declared(leaf) };
        let is_sized = leaf.lists.iter().any(Option::is_some);
        let has_filler = target.dtype == DType::String || target.dtype.is_float() && !target.is_decimal;
        for (group, metadata) in file.metadata().row_groups().iter().enumerate() {
            match nulls_in(metadata.column(leaf.column)) {
                Nulls::None => {}
                Nulls::Values if !is_sized => target.has_nulls = true,
                Nulls::Lists if !is_sized => {}
                _ if !is_sized && (has_filler && !target.is_blank || target.has_nulls) => {}
                _ => target
                    .scan(file, group, leaf)
                    .or_else(|error| if error.is_bad_element() { Ok(()) } else { Err(error) })?,
            }
        }
        target.spec().check_limits().map_err(|error| error.within(&file.path))?;
        Ok(target)
    }

    /// Reads a leaf to find its nulls, where the footer doesn't say.
    fn scan(&mut self, file: &ParquetFile, group: usize, leaf: &Leaf) -> Result<()> {
        let mut batches = file.batches(group, 0..file.rows_in(group), &[leaf.column], SCAN_ROWS)?;
        while let Some(batch) = guarded(|| Ok(batches.next().transpose()?))? {
            interrupt::check()?;
            for flat in flatten(batch.columns()) {
                self.has_nulls |= flat.nulls.is_some();
                for (axis, dim) in self.lists.iter_mut().enumerate() {
                    *dim = dim.filter(|&size| flat.nesting.has_size(axis, size));
                }
            }
        }
        Ok(())
    }

    fn takes(&self, leaf: &Leaf) -> bool {
        let own = leaf.meaning.dtype();
        self.lists.len() == leaf.lists.len()
            && (self.is_stated && leaf.meaning == Meaning::Decimal || wider(self.dtype, own) == Some(self.dtype))
    }

    fn join(&self, other: &Target) -> Option<Target> {
        let lists = self.lists.iter().zip(&other.lists).map(|(a, b)| a.filter(|_| a == b)).collect();
        Some(Target {
            dtype: wider(self.dtype, other.dtype).filter(|_| self.lists.len() == other.lists.len())?,
            lists,
            tensor: self.tensor.clone().filter(|_| self.tensor == other.tensor),
            is_decimal: self.is_decimal && other.is_decimal,
            has_nulls: self.has_nulls || other.has_nulls,
            ..self.clone()
        })
    }

    /// What also holds the nulls of a `blank` leaf, which may stand where this has a list.
    fn with_nulls_of(&self, blank: &Target) -> Option<Target> {
        let mut target = self.clone();
        let (outer, inner) = target.lists.split_at_mut_checked(blank.lists.len())?;
        outer.iter_mut().zip(&blank.lists).for_each(|(own, other)| *own = own.filter(|_| own == other));
        match inner.first_mut() {
            Some(list) => *list = list.filter(|_| !blank.has_nulls),
            None => target.has_nulls |= blank.has_nulls,
        }
        Some(target)
    }
}

/// The dtype that holds both.
fn wider(a: DType, b: DType) -> Option<DType> {
    a.promote(b).ok().map(|dtype| if dtype.is_float() && a.is_float() != b.is_float() { DType::Float64 } else { dtype })
}

/// What holds the rows of both, with fields matched by name.
fn join(first: &Tree<Target>, second: &Tree<Target>) -> Option<Tree<Target>> {
    let with_nulls = |tree: &Tree<Target>, blank| tree.try_map(|target| target.with_nulls_of(blank).ok_or(())).ok();
    match (first, second) {
        (_, Tree::Leaf(blank))
            if blank.is_blank
                && let Some(joined) = with_nulls(first, blank) =>
        {
            Some(joined)
        }
        (Tree::Leaf(blank), _) if blank.is_blank => with_nulls(second, blank),
        (Tree::Leaf(first), Tree::Leaf(second)) => first.join(second).map(Tree::Leaf),
        _ => {
            let children = first.children().iter().zip(first.matching(second)?).map(|(a, b)| join(a, b));
            Some(first.with_children(children.collect::<Option<_>>()?))
        }
    }
}

/// `targets` with the dtypes that the arguments and the nulls call for.
fn settled(targets: &Tree<Target>, options: &Options) -> Result<Tree<Target>> {
    let stated = paired(targets, &options.dtypes, "dtypes")?;
    let mut paths = targets.paths().into_iter();
    paired(&stated, &options.defaults, "defaults")?.try_map(|&(&(target, stated), default)| {
        let path = paths.next().unwrap_or_default();
        let name = path.trim_start_matches('.');
        ensure!(
            stated.is_none_or(|dtype| target.is_decimal && matches!(dtype, DType::Float64 | DType::Int64 | DType::String)),
            "`dtypes` can't change `{name}` so"; "it reads decimals as float64, int64 or string; `cast` other columns"
        );
        let own = stated.copied().or(default.filter(|_| target.is_blank).map(Dense::dtype)).unwrap_or(target.dtype);
        let needs_nan = target.has_nulls && default.is_none_or(|default| default.dtype().is_float());
        let dtype = if needs_nan && (own.is_integer() || own == DType::Bool) { DType::Float64 } else { own };
        let default = default.map(|default| converted_default(name, default, dtype)).transpose()?;
        Ok(Target { dtype, default, is_stated: stated == Some(&dtype), ..target.clone() })
    })
}

fn unlike(path: &FilePath, expected: &Tree<Target>, found: &Tree<Target>) -> Error {
    fault!("{path} has other columns than the files before it"; "name those that agree in `columns=`")
        .with_note(format!("expected {}", expected.map(Target::spec)))
        .with_note(format!("   found {}", found.map(Target::spec)))
}

/// Whether the footer says that a leaf has no value at all.
fn is_blank(file: &ParquetFile, leaf: &Leaf) -> bool {
    let mut chunks = file.metadata().row_groups().iter().map(|group| group.column(leaf.column));
    let is_all_null = |chunk: &ColumnChunkMetaData| {
        chunk.num_values() == 0 || null_count(chunk).is_some_and(|nulls| nulls == chunk.num_values() as u64)
    };
    leaf.meaning == Meaning::Null || chunks.all(is_all_null)
}

fn null_count(chunk: &ColumnChunkMetaData) -> Option<u64> {
    chunk.statistics()?.null_count_opt()
}

/// What a footer says of the nulls in a column of a row group.
enum Nulls {
    None,
    /// Only lists are null or empty.
    Lists,
    Values,
    Unknown,
}

fn nulls_in(chunk: &ColumnChunkMetaData) -> Nulls {
    let column = chunk.column_descr();
    // A value whose definition level is in this range is null. Below it, a list is null or empty.
    let null_levels = column.repeated_ancestor_def_level() as usize..column.max_def_level() as usize;
    let counts = chunk.definition_level_histogram().and_then(|counts| counts.values().get(null_levels.clone()));
    match (null_count(chunk), counts) {
        _ if column.max_def_level() == 0 => Nulls::None,
        (Some(0), _) => Nulls::None,
        _ if null_levels.is_empty() => Nulls::Lists,
        (_, Some(counts)) if counts.iter().all(|&count| count == 0) => Nulls::Lists,
        (_, Some(_)) => Nulls::Values,
        (Some(_), None) if column.max_rep_level() == 0 => Nulls::Values,
        _ => Nulls::Unknown,
    }
}
