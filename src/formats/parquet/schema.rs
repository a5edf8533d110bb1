//! The one spec of a set of files. It depends on where they have nulls, which footers mostly tell.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use parquet::file::metadata::ColumnChunkMetaData;

use super::file::{ParquetFile, with_footer_on_its_way, with_tail_on_its_way};
use super::guard::guarded;
use super::layout::{Leaf, layout};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::arrow::flatten::{Flat, flatten};
use crate::formats::arrow::tensors::Lists;
use crate::formats::arrow::values::Meaning;
use crate::formats::nesting::list_spec;
use crate::formats::settings::{converted_default, paired};
use crate::interrupt;
use crate::storage::input::Input;
use crate::storage::paths::{FilePath, is_bookkeeping};
use crate::tensor::missing::{Level, inside};
use crate::tensor::{DType, Dense, Form, Optional, TensorSpec, Traits, Tree};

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
    pub lists: Lists,
    /// A scalar of the dtype, for nulls.
    pub default: Option<Dense>,
    /// Whether the script chose the dtype, and so accepts rounding.
    pub is_stated: bool,
    is_decimal: bool,
    optional: Optional,
    optional_lists: bool,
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

/// For how many files ahead a store is asked for the tail, and for the rest of a footer that is longer.
const TAILS_AHEAD: usize = 128;
const FOOTERS_AHEAD: usize = 64;

impl Schema {
    /// It passes over damage, which reading reports in its place.
    pub fn infer(files: &[FilePath], options: Options) -> Result<Schema> {
        let (mut found, mut damage) = (None::<Tree<Target>>, None);
        let mut counts = HashMap::new();
        let mut upcoming = files.iter();
        upcoming.by_ref().take(TAILS_AHEAD).for_each(|path| _ = with_tail_on_its_way(path));
        let mut nearer = files.iter();
        nearer.by_ref().take(FOOTERS_AHEAD).try_for_each(|path| with_footer_on_its_way(path).map(drop))?;
        for path in files {
            upcoming.next().and_then(with_tail_on_its_way);
            nearer.next().map(with_footer_on_its_way).transpose()?;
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
            (Some(targets), _) => {
                Ok(Schema { targets: with_tensor_axes(&settled(&targets, &options)?), wanted: options.columns, counts })
            }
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
            let own = blank.as_ref().unwrap_or(leaf);
            leaves.extend(objects_around(targets).into_iter().map(|objects| Leaf { objects, ..own.clone() }));
            match (blank, targets) {
                (Some(_), _) => under.iter().all(|target| target.lists.sizes.len() >= leaf.lists.sizes.len()),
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

/// For each leaf, how many objects are around it, outside any list.
fn objects_around(tree: &Tree<Target>) -> Vec<Level> {
    match tree {
        Tree::Record(names, fields) if names.form == Form::Object => {
            fields.iter().flat_map(objects_around).map(inside).collect()
        }
        _ => vec![0; tree.leaves().len()],
    }
}

impl Target {
    fn spec(&self) -> TensorSpec {
        let traits = Traits { optional: self.optional, optional_lists: self.optional_lists, ..Traits::default() };
        list_spec(self.dtype, &self.lists.dims()).with_traits(traits)
    }

    /// As if there were no nulls.
    fn declared(leaf: &Leaf) -> Target {
        Target {
            dtype: leaf.meaning.dtype(),
            lists: leaf.lists.clone(),
            default: None,
            is_stated: false,
            is_decimal: leaf.meaning == Meaning::Decimal,
            optional: Optional::No,
            optional_lists: false,
            is_blank: false,
        }
    }

    fn of(file: &ParquetFile, leaf: &Leaf) -> Result<Target> {
        let mut target = Target { is_blank: is_blank(file, leaf), ..Target::declared(leaf) };
        let is_sized = leaf.lists.sizes.iter().any(Option::is_some);
        // A host gets optional integers as floats, and a null list has no size, so a doubt about those is worth a scan.
        let may_stay_in_doubt = !is_sized && !target.is_blank && (target.dtype.is_string() || target.dtype.is_float());
        for (group, metadata) in file.metadata().row_groups().iter().enumerate() {
            let Nulls { values, lists } = nulls_in(metadata.column(leaf.column));
            let is_settled = values != Optional::Perhaps || may_stay_in_doubt || target.optional == Optional::Yes;
            if is_settled && !(is_sized && lists) {
                target.optional = target.optional.max(values);
                target.optional_lists |= lists;
            } else {
                target
                    .scan(file, group, leaf)
                    .or_else(|error| if error.is_bad_element() { Ok(()) } else { Err(error) })?;
            }
        }
        target.spec().check_limits().map_err(|error| error.within(&file.path))?;
        Ok(target)
    }

    /// Reads a leaf to find its nulls, where the footer doesn't say.
    fn scan(&mut self, file: &ParquetFile, group: usize, leaf: &Leaf) -> Result<()> {
        let mut batches =
            file.batches(group, 0..file.rows_in(group), &file.with_whole_maps(&[leaf.column]), SCAN_ROWS)?;
        while let Some(batch) = guarded(|| Ok(batches.next().transpose()?))? {
            interrupt::check()?;
            let flat = leaf_of(&batch, file, leaf);
            if flat.levels.is_some() {
                self.optional = Optional::Yes;
            }
            self.optional_lists |= flat.nesting.has_missing_lists();
            for (axis, dim) in self.lists.sizes.iter_mut().enumerate() {
                *dim = dim.filter(|&size| flat.nesting.has_size(axis, size));
            }
        }
        Ok(())
    }

    fn takes(&self, leaf: &Leaf) -> bool {
        let own = leaf.meaning.dtype();
        self.lists.sizes.len() == leaf.lists.sizes.len()
            && (self.is_stated && leaf.meaning == Meaning::Decimal || wider(self.dtype, own) == Some(self.dtype))
    }

    fn join(&self, other: &Target) -> Option<Target> {
        let own = &self.lists;
        let others = &other.lists;
        let sizes = own.sizes.iter().zip(&others.sizes).map(|(a, b)| a.filter(|_| a == b)).collect();
        Some(Target {
            dtype: wider(self.dtype, other.dtype).filter(|_| own.sizes.len() == others.sizes.len())?,
            lists: Lists { sizes, tensor: own.tensor.clone().filter(|_| own.tensor == others.tensor) },
            is_decimal: self.is_decimal && other.is_decimal,
            optional: self.optional.max(other.optional),
            optional_lists: self.optional_lists || other.optional_lists,
            ..self.clone()
        })
    }

    /// What also holds the nulls of a `blank` leaf, which may stand where this has a list.
    fn with_nulls_of(&self, blank: &Target) -> Option<Target> {
        let mut target = Target { optional_lists: self.optional_lists || blank.optional_lists, ..self.clone() };
        let (outer, inner) = target.lists.sizes.split_at_mut_checked(blank.lists.sizes.len())?;
        outer.iter_mut().zip(&blank.lists.sizes).for_each(|(own, other)| *own = own.filter(|_| own == other));
        match inner.first_mut() {
            _ if blank.optional == Optional::No => {}
            Some(list) => (*list, target.optional_lists) = (None, true),
            None => target.optional = Optional::Yes,
        }
        Some(target)
    }
}

/// The values of `leaf` in a batch that was read for it alone.
fn leaf_of(batch: &RecordBatch, file: &ParquetFile, leaf: &Leaf) -> Flat {
    let position = file.with_whole_maps(&[leaf.column]).partition_point(|&column| column < leaf.column);
    flatten(batch.columns()).swap_remove(position)
}

/// `targets` with forms that also count the axes of the tensors that lists hold.
fn with_tensor_axes(targets: &Tree<Target>) -> Tree<Target> {
    let (Tree::Record(names, children), Some(first)) = (targets, targets.first_leaf()) else { return targets.clone() };
    let axes = first.lists.dims().len().saturating_sub(first.lists.sizes.len());
    let form = match names.form {
        Form::Object => Form::Object,
        Form::List { item_rank } => Form::List { item_rank: item_rank + axes },
        Form::Map { item_rank } => Form::Map { item_rank: item_rank + axes },
    };
    targets.with_children(children.iter().map(with_tensor_axes).collect()).with_form(form)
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
        let gets_floats = target.optional != Optional::No && default.is_some_and(|value| value.dtype().is_float());
        let dtype = if gets_floats && (own.is_integer() || own == DType::Bool) { DType::Float64 } else { own };
        let optional = if default.is_some() { Optional::No } else { target.optional };
        let default = default.map(|default| converted_default(name, default, dtype)).transpose()?;
        Ok(Target { dtype, default, optional, is_stated: stated == Some(&dtype), ..target.clone() })
    })
}

fn unlike(path: &FilePath, expected: &Tree<Target>, found: &Tree<Target>) -> Error {
    let mut others = Vec::new();
    expected.align(found, &mut others);
    let mut pairs = expected.paths().into_iter().zip(expected.leaves()).zip(others);
    if let Some(((name, earlier), own)) =
        pairs.find(|((_, a), b)| !a.is_blank && !b.is_blank && wider(a.dtype, b.dtype).is_none())
    {
        return fault!(
            "`{}` is {} in {path}, but {} in the files before it",
                name.trim_start_matches('.'), own.dtype, earlier.dtype;
            "leave it out of `columns=`; or read each set of files by itself, `cast` it, and `concatenate` them"
        );
    }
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
struct Nulls {
    values: Optional,
    /// Whether a list may be null.
    lists: bool,
}

fn nulls_in(chunk: &ColumnChunkMetaData) -> Nulls {
    let column = chunk.column_descr();
    // A value whose definition level is in this range is null. Just below it, its list is empty, and below that, null.
    let null_levels = column.repeated_ancestor_def_level() as usize..column.max_def_level() as usize;
    let list_levels = 0..null_levels.start.saturating_sub(1);
    let has_level = |levels: Range<usize>| match chunk.definition_level_histogram() {
        _ if levels.is_empty() || null_count(chunk) == Some(0) && column.max_rep_level() == 0 => Some(false),
        Some(counts) => Some(counts.values().get(levels)?.iter().any(|&count| count > 0)),
        None => null_count(chunk).map(|nulls| nulls > 0).filter(|&any| !any || column.max_rep_level() == 0),
    };
    let values = match has_level(null_levels) {
        Some(true) => Optional::Yes,
        Some(false) => Optional::No,
        None => Optional::Perhaps,
    };
    Nulls { values, lists: has_level(list_levels) != Some(false) }
}
