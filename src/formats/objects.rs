//! Elements as the objects and lists that they stand for, with nulls where something is missing.
//!
//! An element is stored as one tensor for each leaf. This walks those side by side, so that a list of objects is one
//! again. JSON and Python's plain values are both made from the walk.

use smallvec::SmallVec;

use crate::error::{Error, Result, fault};
use crate::tensor::missing::{Level, NO_KEY};
use crate::tensor::{Column, DType, Dense, Form, Names, Ragged, Sparse, Tensor, Tree};
use crate::wording::names;

pub enum Event<'a> {
    Null,
    /// The value at a position, which isn't missing.
    Value(&'a Dense, usize),
    Sparse(&'a Sparse),
    BeginList,
    BeginTuple,
    BeginObject,
    /// Comes before each field of an object.
    Key(&'a str),
    /// Ends a list or a tuple.
    EndList,
    EndObject,
}

/// Takes the events of a walk.
pub trait Sink {
    /// Whether a field is left out, and is not null, if its JSON object had no key for it.
    const OMITS_KEYS: bool = false;

    fn take(&mut self, event: Event) -> Result<()>;

    /// Says that the next object is the `{key, value}` of a map.
    fn expect_map(&mut self) {}
}

/// A tensor, or a part of one.
#[derive(Clone, Copy)]
enum View<'a> {
    Value(&'a Dense, usize),
    /// Slices along `axis` of a dense tensor, from the value at `start` on.
    Block {
        dense: &'a Dense,
        axis: usize,
        start: usize,
        len: usize,
        level: Level,
    },
    Rows {
        ragged: &'a Ragged,
        start: usize,
        len: usize,
        level: Level,
    },
    Sparse(&'a Sparse),
}

impl<'a> View<'a> {
    fn of(tensor: &'a Tensor) -> View<'a> {
        match tensor {
            Tensor::Sparse(sparse) => View::Sparse(sparse),
            Tensor::Dense(scalar) if scalar.rank() == 0 => View::Value(scalar, 0),
            _ => View::of_rows(tensor, 0, tensor.rows(), tensor.list_level()),
        }
    }

    fn of_rows(tensor: &'a Tensor, start: usize, len: usize, level: Level) -> View<'a> {
        match tensor {
            Tensor::Ragged(ragged) => View::Rows { ragged, start, len, level },
            _ => View::Block {
                dense: tensor.flat_values(),
                axis: 0,
                start: start * tensor.flat_values().row_size(),
                len,
                level,
            },
        }
    }

    /// A column of sparse tensors must hold each by itself.
    #[inline]
    fn of_column(column: &'a Column, row: usize) -> View<'a> {
        match column {
            Column::Stacked(dense) if dense.rank() == 1 => View::Value(dense, row),
            Column::Stacked(dense) => View::Block { dense, axis: 0, start: 0, len: 0, level: 0 }.item(row),
            Column::Jagged(ragged) => View::Rows { ragged, start: 0, len: 0, level: 0 }.item(row),
            Column::Constant(tensor, _) => View::of(tensor),
            Column::Each(rows) => View::of(&rows[row]),
            Column::Sparse(_) => unreachable!("sparse rows have been taken apart"),
        }
    }

    fn rank(self) -> usize {
        match self {
            View::Block { dense, axis, .. } => dense.rank() - axis,
            View::Rows { ragged, .. } => ragged.values().rank() + 1,
            View::Value(..) | View::Sparse(_) => 0,
        }
    }

    /// None unless it is a list.
    fn len(self) -> Option<usize> {
        if let View::Block { len, .. } | View::Rows { len, .. } = self { Some(len) } else { None }
    }

    #[inline]
    fn level(self) -> Level {
        match self {
            View::Value(dense, index) => dense.level(index),
            View::Block { level, .. } | View::Rows { level, .. } => level,
            View::Sparse(_) => 0,
        }
    }

    #[inline]
    fn item(self, position: usize) -> View<'a> {
        match self {
            View::Block { dense, axis, start, .. } => match &dense.shape()[axis + 1..] {
                [] => View::Value(dense, start + position),
                inner => {
                    let start = start + position * inner.iter().product::<usize>();
                    View::Block { dense, axis: axis + 1, start, len: inner[0], level: 0 }
                }
            },
            View::Rows { ragged, start, .. } => {
                let row = start + position;
                let span = ragged.span(row..row + 1);
                View::of_rows(ragged.values(), span.start, span.len(), ragged.row_level(row))
            }
            scalar => scalar,
        }
    }
}

/// The structure of an element, with the number of leaves under each part.
struct Part {
    kind: PartKind,
    children: Vec<Part>,
    leaves: usize,
}

enum PartKind {
    None,
    Leaf,
    Tuple,
    Record(Names),
}

impl Part {
    fn of<T>(tree: &Tree<T>) -> Part {
        let children: Vec<_> = tree.children().iter().map(Part::of).collect();
        let leaves = children.iter().map(|child| child.leaves).sum();
        match tree {
            Tree::None => Part { kind: PartKind::None, children, leaves },
            Tree::Leaf(_) => Part { kind: PartKind::Leaf, children, leaves: 1 },
            Tree::Tuple(_) => Part { kind: PartKind::Tuple, children, leaves },
            Tree::Record(names, _) => Part { kind: PartKind::Record(names.clone()), children, leaves },
        }
    }

    /// Each child, with its share of the `views` of our leaves.
    fn fields<'s, 'a>(&'s self, mut views: &'s [View<'a>]) -> impl Iterator<Item = (&'s Part, &'s [View<'a>])> {
        self.children.iter().map(move |child| (child, views.split_off(..child.leaves).unwrap_or_default()))
    }

    /// Whether it is a record that has lists around its objects here.
    fn is_list(&self, views: &[View]) -> bool {
        matches!((&self.kind, views), (PartKind::Record(names), [first, ..]) if names.form.lists(first.rank()) > 0)
    }

    /// An object is missing if all its fields say so.
    #[inline]
    fn level(&self, views: &[View]) -> Level {
        match (&self.kind, views) {
            (PartKind::None | PartKind::Tuple, _) | (_, []) => 0,
            (PartKind::Leaf, [only]) => only.level(),
            (_, [first, ..]) if first.level() == 0 => 0,
            _ if self.is_list(views) => views.iter().map(|view| view.level()).min().unwrap_or(0),
            _ => {
                let fields = self.fields(views).filter(|(field, _)| field.leaves > 0);
                match fields.map(|(field, views)| field.level(views)).min_by_key(|level| level & !NO_KEY) {
                    Some(level) if level & !NO_KEY > 1 => level - 1,
                    _ => 0,
                }
            }
        }
    }

    #[inline]
    fn walk<S: Sink>(&self, views: &[View], sink: &mut S) -> Result<()> {
        if self.level(views) == 0 { self.walk_present(views, sink) } else { sink.take(Event::Null) }
    }

    fn walk_present<S: Sink>(&self, views: &[View], sink: &mut S) -> Result<()> {
        match (&self.kind, views) {
            (PartKind::None, _) => sink.take(Event::Null),
            (PartKind::Leaf, _) => walk_tensor(views[0], sink),
            (PartKind::Tuple, _) => {
                sink.take(Event::BeginTuple)?;
                self.fields(views).try_for_each(|(item, views)| item.walk(views, sink))?;
                sink.take(Event::EndList)
            }
            (PartKind::Record(names), [first, ..]) if self.has_items_to_walk(names, *first) => {
                self.walk_items(names, views, sink)
            }
            (PartKind::Record(names), _) if self.is_list(views) => {
                sink.expect_map();
                sink.take(Event::BeginObject)?;
                for (name, (field, views)) in names.iter().zip(self.fields(views)) {
                    sink.take(Event::Key(name))?;
                    field.walk_items(names, views, sink)?;
                }
                sink.take(Event::EndObject)
            }
            (PartKind::Record(names), _) => {
                sink.take(Event::BeginObject)?;
                for (name, (field, views)) in names.iter().zip(self.fields(views)) {
                    // Most fields are scalars that are there, and this spares them the calls below.
                    if let (PartKind::Leaf, &[View::Value(dense, index)]) = (&field.kind, views)
                        && !dense.is_missing(index)
                    {
                        sink.take(Event::Key(name))?;
                        sink.take(Event::Value(dense, index))?;
                        continue;
                    }
                    let level = field.level(views);
                    if !S::OMITS_KEYS || level & NO_KEY == 0 {
                        sink.take(Event::Key(name))?;
                        if level == 0 { field.walk_present(views, sink) } else { sink.take(Event::Null) }?;
                    }
                }
                sink.take(Event::EndObject)
            }
        }
    }

    /// Walks it as a list, along the first axis of the `views`, which belong to a record with these `names`.
    fn walk_items<S: Sink>(&self, names: &Names, views: &[View], sink: &mut S) -> Result<()> {
        let len = views.first().map_or(Some(0), |first| first.len());
        let len = len.filter(|&len| views.iter().all(|view| view.len() == Some(len)));
        sink.take(Event::BeginList)?;
        for position in 0..len.ok_or_else(|| uneven_objects(names))? {
            self.walk(&views.iter().map(|view| view.item(position)).collect::<SmallVec<[_; 4]>>(), sink)?;
        }
        sink.take(Event::EndList)
    }

    /// A map stays the record `{key, value}` of two lists, since its keys need not be text or differ.
    fn has_items_to_walk(&self, names: &Names, first: View) -> bool {
        names.form.lists(first.rank()) > usize::from(matches!(names.form, Form::Map { .. }))
    }
}

#[inline]
fn walk_tensor<S: Sink>(view: View, sink: &mut S) -> Result<()> {
    match view {
        _ if view.level() != 0 => sink.take(Event::Null),
        View::Value(dense, index) => sink.take(Event::Value(dense, index)),
        View::Sparse(sparse) => sink.take(Event::Sparse(sparse)),
        View::Block { len, .. } | View::Rows { len, .. } => {
            sink.take(Event::BeginList)?;
            (0..len).try_for_each(|position| walk_tensor(view.item(position), sink))?;
            sink.take(Event::EndList)
        }
    }
}

pub fn uneven_objects(fields: &Names) -> Error {
    fault!(
        "a list of objects has the fields {}, which differ in length", names(fields.iter());
        "give each field a value for every object; or, for one object of lists, name the fields in a new record"
    )
}

/// Refuses times that can't be given as text or as a calendar's date.
pub fn require_calendar(columns: &Tree<Column>) -> Result<()> {
    let times = columns.leaves().into_iter().filter(|column| column.dtype().is_none_or(DType::is_time));
    times.flat_map(Column::flat_values).try_for_each(|times| times.require_calendar())
}

/// Walks the rows of some columns.
pub struct Objects {
    root: Part,
    columns: Vec<Column>,
}

impl Objects {
    pub fn new(columns: &Tree<Column>) -> Objects {
        let apart = |column: &Column| {
            if let Column::Sparse(_) = column { Column::Each(column.iter().collect()) } else { column.clone() }
        };
        Objects { root: Part::of(columns), columns: columns.leaves().into_iter().map(apart).collect() }
    }

    /// From `columns` that are the leaves of a value of this `structure`. It refuses times that have no text.
    pub fn of_leaves<T>(structure: &Tree<T>, columns: &[Column]) -> Result<Objects> {
        let mut leaves = columns.iter();
        let columns = structure.map(|_| leaves.next().expect("a column for each leaf").clone());
        require_calendar(&columns)?;
        Ok(Objects::new(&columns))
    }

    /// The record that a row is counts as present, whatever its fields say.
    pub fn walk(&self, row: usize, sink: &mut impl Sink) -> Result<()> {
        let views: SmallVec<[_; 16]> = self.columns.iter().map(|column| View::of_column(column, row)).collect();
        if self.root.is_list(&views) { self.root.walk(&views, sink) } else { self.root.walk_present(&views, sink) }
    }
}

/// Walks one tensor.
pub fn walk(tensor: &Tensor, sink: &mut impl Sink) -> Result<()> {
    walk_tensor(View::of(tensor), sink)
}
