//! The table of a `join`, held in memory and indexed by key.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Chunk, Element, Item, Lane, Pieces};
use crate::error::{Culprit, Error, Result, bail, fault};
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

pub struct SideTable {
    on: Vec<Arc<str>>,
    /// Which fields of the key are strings.
    texts: Vec<bool>,
    /// Without the key. For [`Missing::Fill`], the last row is the filler.
    rows: Chunk,
    index: FxHashMap<Box<[u8]>, SmallVec<[usize; 2]>>,
    missing: Missing,
    repeated: Repeated,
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

/// The keys of a chunk, their bytes, and which of their fields are strings.
fn keys_of(chunk: &Chunk, on: &[Arc<str>], whose: &str) -> Result<(Chunk, Dense, Vec<bool>)> {
    let keys = chunk.with_lanes(key_of(chunk.table_lanes(), on, whose)?.map(|lane| chunk.select(lane)));
    let is_text = |item: &&Item| matches!(item, Item::Tensor(tensor) if tensor.dtype() == DType::String);
    let (contents, texts) = (keys.contents_as_written("join")?, keys.element(0).leaves().iter().map(is_text).collect());
    Ok((keys, contents, texts))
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
    pub fn new(
        table: &Chunk,
        on: Vec<Arc<str>>,
        missing: Missing,
        repeated: Repeated,
        filler: Option<Element>,
    ) -> Result<SideTable> {
        let (keys, contents, texts) = keys_of(table, &on, "the table's rows")?;
        let mut index = FxHashMap::<_, SmallVec<_>>::default();
        for (row, key) in contents.strings().iter().enumerate() {
            let rows = index.entry(key.into()).or_default();
            match (rows.first_mut(), repeated) {
                (None, _) | (_, Repeated::All) => rows.push(row),
                (Some(_), Repeated::First) => {}
                (Some(kept), Repeated::Last) => *kept = row,
                (Some(_), Repeated::Refuse) => {
                    let help = r#"pass `repeated="first"`, `"last"` or `"all"`"#;
                    return Err(of_key(&keys, row, |key| fault!("the table has the key {key} twice"; "{help}")));
                }
            }
        }
        let mut parts = vec![Chunk::new(SideTable::added(&table.lanes(), &on)?, table.len())];
        parts.extend(filler.map(|filler| Chunk::from_elements(&[filler])).transpose()?);
        Ok(SideTable { rows: Chunk::concat(&parts)?, on, texts, index, missing, repeated })
    }

    pub fn gives_one_each(&self) -> bool {
        self.missing != Missing::Drop && self.repeated != Repeated::All
    }

    /// The outer error is of the whole chunk.
    pub fn joined(&self, chunk: &Chunk) -> Result<Pieces> {
        let of_script = |error: Error| error.blaming(Culprit::Script);
        let (keys, contents, texts) = keys_of(chunk, &self.on, "the elements").map_err(of_script)?;
        if texts != self.texts {
            let help = "convert one side with `strings.to_number` or `strings.as_string`, or read it with `dtypes=`";
            return Err(of_script(fault!("the key {} is text on only one side", names(&self.on); "{help}")));
        }
        let beside = |pairs: Vec<(usize, usize)>| -> Result<Chunk> {
            let (own, found) = pairs.into_iter().unzip();
            let (own, added): (_, Tree<Lane>) = (chunk.pick(own), self.rows.pick(found).lanes());
            Ok(own.with_lanes(SideTable::extended(&own.lanes(), &added, &self.on).map_err(of_script)?))
        };
        let (mut pieces, mut pairs) = (Pieces::new(), Vec::new());
        for (row, key) in contents.strings().iter().enumerate() {
            match (self.index.get(key), self.missing) {
                (Some(found), _) => pairs.extend(found.iter().map(|&found| (row, found))),
                (None, Missing::Drop) => {}
                (None, Missing::Fill) => pairs.push((row, self.rows.len() - 1)),
                (None, Missing::Refuse) => {
                    let help = r#"add it there, or pass `missing="drop"` or `missing="fill"`"#;
                    pieces.extend((!pairs.is_empty()).then(|| beside(std::mem::take(&mut pairs))));
                    pieces.push(Err(of_key(&keys, row, |key| fault!("the table lacks the key {key}"; "{help}"))));
                }
            }
        }
        pieces.extend((!pairs.is_empty()).then(|| beside(pairs)));
        Ok(pieces)
    }
}
