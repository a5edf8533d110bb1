//! The table of a `join`, held in memory and indexed by key.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::as_of::{AsOf, Timeline};
use super::{Chunk, Element, Item, Lane, Pieces};
use crate::error::{Culprit, Error, Result, bail, fault};
use crate::tensor::instants::{Instant, require_ordered};
use crate::tensor::ops::time::times_as_text;
use crate::tensor::{DType, Dense, Tree};
use crate::wording::{commas, names, suggest};

/// What becomes of an element whose key the table lacks.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Refuse,
    Drop,
    Fill,
}

/// Which of the rows with one key count.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeated {
    Refuse,
    First,
    Last,
    All,
}

/// How the rows of a table are matched with elements.
#[derive(Clone)]
pub struct Matching {
    pub on: Vec<Arc<str>>,
    pub as_of: Option<AsOf>,
    pub missing: Missing,
    pub repeated: Repeated,
}

impl Matching {
    /// The fields that the table and the elements share.
    pub fn shared(&self) -> Vec<Arc<str>> {
        self.on.iter().chain(self.as_of.as_ref().map(|as_of| &as_of.field)).cloned().collect()
    }
}

pub struct SideTable {
    matching: Matching,
    /// Those of the table's shared fields, leaf by leaf.
    dtypes: Vec<DType>,
    /// Without the key. For [`Missing::Fill`], the last row is the filler.
    rows: Chunk,
    /// The rows with each key, in order of any time.
    index: FxHashMap<Box<[u8]>, SmallVec<[usize; 2]>>,
    timeline: Option<Timeline>,
}

/// Some fields of records, in a tuple. `whose` names the records in an error.
fn key_of<T: Clone>(record: &Tree<T>, on: &[Arc<str>], whose: &str) -> Result<Tree<T>> {
    let Tree::Record(fields, _) = record else {
        bail!("{whose} must be records"; "name their parts, as in `map((id, x) => {{id, x}})`")
    };
    let field = |name: &Arc<str>| {
        let help = || suggest(name, "fields", fields.iter().map(|field| &**field));
        record.field(name).cloned().ok_or_else(|| fault!("{whose} have no field {}", names([name]); "{}", help()))
    };
    on.iter().map(field).collect::<Result<_>>().map(Tree::Tuple)
}

fn fields<T: Clone>(record: &Tree<T>) -> impl Iterator<Item = (Arc<str>, Tree<T>)> {
    let names = if let Tree::Record(names, _) = record { &names[..] } else { &[] };
    names.iter().cloned().zip(record.children().iter().cloned())
}

/// What the rows of a chunk are matched by.
struct Keys {
    /// The shared fields.
    fields: Chunk,
    dtypes: Vec<DType>,
    contents: Dense,
    /// Empty unless the join is as of a time.
    times: Vec<Option<Instant>>,
    /// Whether each row has its whole key and time. One that hasn't matches nothing.
    are_whole: Vec<bool>,
}

impl Keys {
    /// The keys are made comparable with those of the `table`, if its dtypes are given.
    fn of(chunk: &Chunk, matching: &Matching, table: Option<&[DType]>, whose: &str) -> Result<Keys> {
        let shared = matching.shared();
        let fields = chunk.with_lanes(key_of(chunk.table_lanes(), &shared, whose)?.map(|lane| chunk.select(lane)));
        let mut columns: Vec<_> = fields.columns("join")?.leaves().into_iter().cloned().collect();
        let dtypes = columns.iter().map(|column| column.row(0).dtype()).collect();
        for (column, &dtype) in columns.iter_mut().zip(table.unwrap_or_default()) {
            *column = column
                .try_map_values(|values| comparable(values, dtype))
                .map_err(|error| error.within(format_args!("in the key {}", names(&shared))))?;
        }
        let mut are_whole = vec![true; chunk.len()];
        for column in columns.iter().filter(|column| column.has_missing_values() || column.has_missing_lists()) {
            for (is_whole, key) in are_whole.iter_mut().zip(column.iter()) {
                *is_whole &= !key.has_missing_values() && key.list_level() == 0;
            }
        }
        let mut times = Vec::new();
        if let Some(column) = columns.pop_if(|_| matching.as_of.is_some()) {
            let values = column.optional_scalars("the field `asof`", "value", |_| true)?;
            require_ordered(values.dtype())?;
            times = values.instants();
            are_whole.iter_mut().zip(&times).for_each(|(is_whole, time)| *is_whole &= time.is_some());
        }
        let keys = Chunk::of_columns(&Tree::Tuple(columns.into_iter().map(Tree::Leaf).collect()), chunk.len());
        Ok(Keys { fields, dtypes, contents: keys.contents_as_written("join")?, times, are_whole })
    }
}

/// Keys in the terms of the table's, which are of `dtype`. A date is as good as its text.
fn comparable(keys: &Dense, dtype: DType) -> Result<Dense> {
    match keys.dtype() {
        _ if keys.levels().is_some() && keys.present_count() == 0 => Ok(Dense::missing(dtype, keys.shape())),
        DType::Date if dtype == DType::String => Ok(times_as_text(keys)),
        own if own.is_time() || dtype.is_time() => keys.comparable_with(dtype),
        own if own.is_string() == dtype.is_string() => Ok(keys.clone()),
        _ => bail!(
            "it is text on only one side";
            "convert one side with `strings.to_number` or `strings.as_string`, or read it with `dtypes=`"
        ),
    }
}

/// `error` about the key in one row, at that row's place in its file.
fn of_key(keys: &Chunk, row: usize, error: impl FnOnce(String) -> Error) -> Error {
    let shown = |item: &&Item| if let Item::Tensor(tensor) = item { tensor.inline() } else { String::new() };
    keys.provenance(row).into_iter().fold(error(commas(keys.element(row).leaves().iter().map(shown))), Error::within)
}

impl SideTable {
    /// The fields that the `table` adds to an element.
    pub fn added<T: Clone>(table: &Tree<T>, on: &[Arc<str>]) -> Result<Tree<T>> {
        key_of(table, on, "the table's rows")?;
        Ok(Tree::record(fields(table).filter(|(name, _)| !on.contains(name))))
    }

    /// The fields of an `element`, and then the `added` ones.
    pub fn extended<T: Clone>(element: &Tree<T>, added: &Tree<T>, on: &[Arc<str>]) -> Result<Tree<T>> {
        key_of(element, on, "the elements")?;
        if let Some((name, _)) = fields(added).find(|(name, _)| element.field(name).is_some()) {
            bail!("both the elements and the table have a field {}", names([name]); "rename or drop one with `map`, or add it to `on`");
        }
        Ok(Tree::record(fields(element).chain(fields(added))))
    }

    /// `filler` has the added fields, and is given just for [`Missing::Fill`].
    pub fn new(table: &Chunk, matching: Matching, filler: Option<Element>) -> Result<SideTable> {
        let keys = Keys::of(table, &matching, None, "the table's rows")?;
        let mut order: Vec<_> = (0..table.len()).filter(|&row| keys.are_whole[row]).collect();
        if matching.as_of.is_some() {
            order.sort_by_key(|&row| keys.times[row]);
        }
        let mut index = FxHashMap::<_, SmallVec<_>>::default();
        for row in order {
            let rows = index.entry(keys.contents.strings().get(row).into()).or_default();
            let same = rows.last_mut().filter(|last: &&mut usize| keys.times.get(**last) == keys.times.get(row));
            match (same, matching.repeated) {
                (None, _) | (_, Repeated::All) => rows.push(row),
                (Some(_), Repeated::First) => {}
                (Some(kept), Repeated::Last) => *kept = row,
                (Some(_), Repeated::Refuse) => {
                    let help = r#"pass `repeated="first"`, `"last"` or `"all"`"#;
                    return Err(of_key(&keys.fields, row, |key| fault!("the table has the key {key} twice"; "{help}")));
                }
            }
        }
        let timeline = matching.as_of.as_ref().zip(keys.dtypes.last());
        let timeline = timeline.map(|(as_of, &dtype)| Timeline::new(as_of, &keys.times, dtype)).transpose()?;
        let mut parts = vec![Chunk::new(SideTable::added(&table.lanes(), &matching.shared())?, table.len())];
        parts.extend(filler.map(|filler| Chunk::from_elements(&[filler])).transpose()?);
        Ok(SideTable { rows: Chunk::concat(&parts)?, matching, dtypes: keys.dtypes, index, timeline })
    }

    pub fn gives_one_each(&self) -> bool {
        self.matching.missing != Missing::Drop && self.matching.repeated != Repeated::All
    }

    /// The table's rows for one row of `keys`.
    fn matches(&self, keys: &Keys, row: usize) -> &[usize] {
        let found = self.index.get(keys.contents.strings().get(row)).filter(|_| keys.are_whole[row]);
        let found = found.map_or(&[][..], |rows| rows);
        match (&self.timeline, keys.times.get(row)) {
            (Some(timeline), Some(&Some(time))) => timeline.nearest(found, time),
            _ => found,
        }
    }

    /// The outer error is of the whole chunk.
    pub fn joined(&self, chunk: &Chunk) -> Result<Pieces> {
        let of_script = |error: Error| error.blaming(Culprit::Script);
        let keys = Keys::of(chunk, &self.matching, Some(&self.dtypes), "the elements").map_err(of_script)?;
        let shared = self.matching.shared();
        let beside = |pairs: Vec<(usize, usize)>| -> Result<Chunk> {
            let (own, found) = pairs.into_iter().unzip();
            let own = chunk.pick(own);
            let added: Tree<Lane> = self.rows.pick(found).lanes();
            Ok(own.with_lanes(SideTable::extended(&own.lanes(), &added, &shared).map_err(of_script)?))
        };
        let mut pieces = Pieces::new();
        let mut pairs = Vec::new();
        for row in 0..chunk.len() {
            match (self.matches(&keys, row), self.matching.missing) {
                (found @ [_, ..], _) => pairs.extend(found.iter().map(|&found| (row, found))),
                (_, Missing::Drop) => {}
                (_, Missing::Fill) => pairs.push((row, self.rows.len() - 1)),
                (_, Missing::Refuse) => {
                    pieces.extend((!pairs.is_empty()).then(|| beside(std::mem::take(&mut pairs))));
                    pieces.push(Err(of_key(&keys.fields, row, |key| self.unmatched(&key, keys.are_whole[row]))));
                }
            }
        }
        pieces.extend((!pairs.is_empty()).then(|| beside(pairs)));
        Ok(pieces)
    }

    fn unmatched(&self, key: &str, is_whole: bool) -> Error {
        let help = r#"pass `missing="drop"` or `missing="fill"`"#;
        match &self.timeline {
            _ if !is_whole => fault!("the key is {key}, and a missing value matches no row"; "{help}"),
            Some(_) => fault!("the table has no row as of {key}"; "{help}"),
            None => fault!("the table lacks the key {key}"; "add it there, or {help}"),
        }
    }
}
