//! Where one file keeps each leaf of a row: the column, the levels of its lists, and what its values mean.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Repetition};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::arrow_schema::{ArrowSchema, Field};
use super::file::{Levels, ParquetFile};
use super::values::Meaning;
use crate::error::{Result, bail, ensure, fault};
use crate::formats::nesting::Nesting;
use crate::limits::{MAX_DEPTH, MAX_RANK};
use crate::tensor::{Dim, Tree};
use crate::wording::{names, suggest};

#[derive(Clone)]
pub struct Leaf {
    pub column: usize,
    pub meaning: Meaning,
    /// Outermost first.
    pub lists: Vec<List>,
    /// The definition level of a value that is not null.
    pub present: i16,
}

#[derive(Clone, Copy)]
pub struct List {
    /// The least definition level of an item.
    filled: i16,
    pub size: Dim,
}

impl Leaf {
    /// The definition levels that mean an empty or null list at `axis`; or a null value, past the last axis.
    pub fn gaps(&self, axis: usize) -> Range<i16> {
        let start = self.lists[..axis].last().map_or(0, |outer| outer.filled);
        start..self.lists.get(axis).map_or(self.present, |list| list.filled)
    }

    /// The lists that `levels` describe. None if they are impossible.
    pub fn nesting(&self, levels: &Levels) -> Option<Nesting> {
        let mut nesting = Nesting::new(self.lists.len());
        let mut open = 0;
        for (&repetition, &definition) in levels.repetition.iter().zip(&levels.definition) {
            let continued = usize::try_from(repetition).ok().filter(|&continued| continued <= open)?;
            open = self.lists.iter().take_while(|list| definition >= list.filled).count();
            if continued > open {
                return None;
            }
            if continued > 0 {
                *nesting.splits[continued - 1].last_mut()? += 1;
            }
            (continued..self.lists.len().min(open + 1)).for_each(|axis| nesting.push(axis, usize::from(axis < open)));
        }
        Some(nesting)
    }
}

/// The leaves of the named columns, or of all.
pub fn layout(file: &ParquetFile, wanted: Option<&[Arc<str>]>) -> Result<Tree<Leaf>> {
    let (path, metadata) = (&file.path, file.metadata.file_metadata());
    let (schema, arrow) = (metadata.schema_descr(), ArrowSchema::of(metadata));
    let fields = schema.root_schema().get_fields();
    let all = fields.iter().map(|field| field.name());
    let roots: Vec<_> = (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
    let column = |name: &str| {
        let mut matches = all.clone().enumerate().filter(|&(_, own)| own == name).map(|(position, _)| position);
        let Some(position) = matches.next() else {
            bail!("{path} has no column {}", names([name]); "{}", suggest(name, "columns", all.clone()))
        };
        ensure!(matches.next().is_none(), "{path} has two columns named {}", names([name]); "leave them out of `columns=`");
        let mut walk = Walk { schema, column: roots.partition_point(|&root| root < position), depth: 0 };
        let leaves = walk.field(&fields[position], arrow.field(position), 0, &[]).map_err(|kind| {
            fault!("the column {} of {path} holds {kind}, which tfp cannot read", names([name]); "name the others in `columns=`")
        })?;
        Ok((Arc::<str>::from(name), leaves))
    };
    let columns: Result<Vec<_>> = match wanted {
        Some(wanted) => wanted.iter().map(|name| column(name)).collect(),
        None => all.clone().map(column).collect(),
    };
    columns.map(Tree::record)
}

/// Its errors are the kind of thing that can't be read, in the plural.
struct Walk<'a> {
    schema: &'a SchemaDescriptor,
    /// The next leaf.
    column: usize,
    depth: usize,
}

impl Walk<'_> {
    /// `level` and `lists` are those of the parent.
    fn field(&mut self, field: &Type, arrow: Field, level: i16, lists: &[List]) -> Result<Tree<Leaf>, String> {
        match repetition(field) {
            Repetition::REQUIRED => self.content(field, arrow, level, lists),
            Repetition::OPTIONAL => self.content(field, arrow, level + 1, lists),
            Repetition::REPEATED => self.content(field, arrow.child(0), level + 1, &within(lists, level + 1, arrow)?),
        }
    }

    fn content(&mut self, field: &Type, arrow: Field, level: i16, lists: &[List]) -> Result<Tree<Leaf>, String> {
        if field.is_primitive() {
            let (column, meaning) = (self.column, Meaning::of(&self.schema.column(self.column))?);
            self.column += 1;
            return Ok(Tree::Leaf(Leaf { column, meaning, lists: lists.to_vec(), present: level }));
        }
        if self.depth == MAX_DEPTH {
            return Err(format!("values nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        let leaves = self.group(field, arrow, level, lists);
        self.depth -= 1;
        leaves
    }

    fn group(&mut self, group: &Type, arrow: Field, level: i16, lists: &[List]) -> Result<Tree<Leaf>, String> {
        let info = group.get_basic_info();
        match (info.converted_type(), info.logical_type_ref(), group.get_fields()) {
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, ..) | (_, Some(LogicalType::Map), _) => {
                Err("maps".into())
            }
            (ConvertedType::LIST, _, [repeated]) | (_, Some(LogicalType::List), [repeated])
                if repetition(repeated) == Repetition::REPEATED =>
            {
                match wrapped_item(group, repeated) {
                    Some(item) => self.field(item, arrow.child(0), level + 1, &within(lists, level + 1, arrow)?),
                    None => self.field(repeated, arrow, level, lists),
                }
            }
            (ConvertedType::NONE, None, fields) => {
                let mut record = Vec::new();
                for (position, field) in fields.iter().enumerate() {
                    if fields[..position].iter().any(|earlier| earlier.name() == field.name()) {
                        return Err("structs that repeat a name".into());
                    }
                    record.push((field.name(), self.field(field, arrow.child(position), level, lists)?));
                }
                Ok(Tree::record(record))
            }
            _ => Err("variants or other special groups".into()),
        }
    }
}

fn repetition(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

/// The item inside the repeated field of a list. In files of the older two-level form, that field is the item itself.
fn wrapped_item<'a>(list: &Type, repeated: &'a Type) -> Option<&'a Type> {
    if repeated.is_primitive()
        || repeated.name() == "array"
        || repeated.name().strip_suffix("_tuple") == Some(list.name())
    {
        return None;
    }
    match repeated.get_fields() {
        [item] if repetition(item) != Repetition::REPEATED => Some(item),
        _ => None,
    }
}

/// `lists`, and one more inside them.
fn within(lists: &[List], filled: i16, arrow: Field) -> Result<Vec<List>, String> {
    if lists.len() == MAX_RANK {
        return Err(format!("lists nested more than {MAX_RANK} deep"));
    }
    Ok([lists, &[List { filled, size: arrow.fixed_size() }]].concat())
}
