//! The one spec of a set of files. It depends on where they have nulls, which footers mostly tell.

use std::ops::Range;
use std::sync::Arc;

use super::file::ParquetFile;
use super::layout::{Leaf, layout};
use crate::error::{Error, Result, bail, fault};
use crate::formats::input::Input;
use crate::formats::nesting::list_spec;
use crate::formats::paths::FilePath;
use crate::interrupt;
use crate::tensor::{DType, Dim, TensorSpec, Tree};

const SCAN_ROWS: usize = 1024;

/// What a leaf is read as.
#[derive(Clone, PartialEq)]
pub(super) struct Target {
    pub dtype: DType,
    pub dims: Vec<Dim>,
}

pub struct Schema {
    wanted: Option<Vec<Arc<str>>>,
    pub(super) targets: Tree<Target>,
}

impl Schema {
    /// For the `wanted` columns, or all. It passes over damage, which reading reports in its place.
    pub fn infer(files: &[FilePath], wanted: Option<Vec<Arc<str>>>) -> Result<Schema> {
        let (mut found, mut damage) = (None::<Tree<Target>>, None);
        for path in files {
            let file = match Input::sample(path).and_then(ParquetFile::open) {
                Err(error) if error.is_fault() => {
                    damage.get_or_insert(error);
                    continue;
                }
                file => file?,
            };
            let own = layout(&file, wanted.as_deref())?.try_map(|leaf| Target::of(&file, leaf))?;
            found = Some(match found {
                Some(earlier) => join(&earlier, &own).ok_or_else(|| unlike(path, &earlier, &own))?,
                None => own,
            });
        }
        match (found, damage) {
            (Some(targets), _) => Ok(Schema { wanted, targets }),
            (None, Some(error)) => Err(error),
            (None, None) => bail!("the list of paths is empty"; "give at least one path"),
        }
    }

    pub fn spec(&self) -> Tree<TensorSpec> {
        self.targets.map(Target::spec)
    }

    /// Where `file` keeps each of our leaves.
    pub(super) fn locate(&self, file: &ParquetFile) -> Result<Vec<Leaf>> {
        let (own, mut leaves) = (layout(file, self.wanted.as_deref())?, Vec::new());
        let declared = own.map(Target::declared);
        if join(&self.targets, &declared).as_ref() != Some(&self.targets) || !self.targets.align(&own, &mut leaves) {
            return Err(unlike(&file.path, &self.targets, &declared));
        }
        Ok(leaves.into_iter().cloned().collect())
    }
}

impl Target {
    fn spec(&self) -> TensorSpec {
        list_spec(self.dtype, &self.dims)
    }

    /// As if there were no nulls.
    fn declared(leaf: &Leaf) -> Target {
        Target { dtype: leaf.meaning.dtype(), dims: leaf.lists.iter().map(|list| list.size).collect() }
    }

    fn of(file: &ParquetFile, leaf: &Leaf) -> Result<Target> {
        let Target { mut dtype, mut dims } = Target::declared(leaf);
        for (axis, dim) in dims.iter_mut().enumerate() {
            if matches!(dim, Some(1..)) && has_level(file, leaf, leaf.gaps(axis))? {
                *dim = None;
            }
        }
        if (dtype.is_integer() || dtype == DType::Bool) && has_level(file, leaf, leaf.gaps(dims.len()))? {
            dtype = DType::Float64;
        }
        let target = Target { dtype, dims };
        target.spec().check_limits().map_err(|error| error.within(&file.path))?;
        Ok(target)
    }

    fn join(&self, other: &Target) -> Option<Target> {
        let dtype = match self.dtype.promote(other.dtype).ok()? {
            dtype if dtype.is_float() && self.dtype.is_float() != other.dtype.is_float() => DType::Float64,
            dtype => dtype,
        };
        let dims = self.dims.iter().zip(&other.dims).map(|(a, b)| a.filter(|_| a == b)).collect();
        (self.dims.len() == other.dims.len()).then_some(Target { dtype, dims })
    }
}

/// What holds the rows of both, with fields matched by name.
fn join(first: &Tree<Target>, second: &Tree<Target>) -> Option<Tree<Target>> {
    let mut others = Vec::new();
    let mut others = first.align(second, &mut others).then(|| others.into_iter())?;
    first.try_map(|target| others.next().and_then(|other| target.join(other)).ok_or(())).ok()
}

fn unlike(path: &FilePath, expected: &Tree<Target>, found: &Tree<Target>) -> Error {
    fault!("{path} has other columns than the files before it"; "name those that agree in `columns=`")
        .with_note(format!("expected {}", expected.map(Target::spec)))
        .with_note(format!("   found {}", found.map(Target::spec)))
}

/// Whether the column has one of these definition levels. It is read only where the footer doesn't say.
fn has_level(file: &ParquetFile, leaf: &Leaf, levels: Range<i16>) -> Result<bool> {
    for (group, metadata) in file.metadata.row_groups().iter().enumerate().filter(|_| !levels.is_empty()) {
        let chunk = metadata.column(leaf.column);
        let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
        let counts = chunk
            .definition_level_histogram()
            .and_then(|counts| counts.values().get(levels.start as usize..levels.end as usize));
        let is_found = match (counts, nulls) {
            (Some(counts), _) => counts.iter().any(|&count| count > 0),
            (_, Some(0)) => false,
            (_, Some(_)) if leaf.lists.is_empty() => true,
            _ => scan(file, group, leaf.column, &levels)
                .or_else(|error| if error.is_fault() { Ok(false) } else { Err(error) })?,
        };
        if is_found {
            return Ok(true);
        }
    }
    Ok(false)
}

fn scan(file: &ParquetFile, group: usize, column: usize, wanted: &Range<i16>) -> Result<bool> {
    let (mut chunk, rows) = (file.chunk(group, column)?, file.rows_in(group));
    for start in (0..rows).step_by(SCAN_ROWS) {
        interrupt::check()?;
        let (levels, _) = chunk.read(SCAN_ROWS.min(rows - start))?;
        if levels.definition.iter().any(|level| wanted.contains(level)) {
            return Ok(true);
        }
    }
    Ok(false)
}
