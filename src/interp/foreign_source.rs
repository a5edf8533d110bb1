//! `from_slices` of a host's data sets: the numbers of their items, and a `map` that fetches those.
//!
//! The rule `fetch_last` moves that `map` past any shuffle, so ranks and resumes skip numbers and fetch nothing.

use std::ops::Range;
use std::sync::Arc;

use super::foreign::key_after;
use super::{Call, Draws, Foreign, Machine, Mode, Role, Session, Term, Value};
use crate::engine::stages;
use crate::error::{Error, Result, Site, bail, ensure};
use crate::formats::source::Numbered;
use crate::plan::graph::Graph;
use crate::plan::{
    Callback, Chunk, Dataset, Element, ElementSpec, Function, HostCode, ItemSpec, Node, Pieces, Scope, Stage,
};
use crate::storage::paths::FilePath;
use crate::tensor::{Column, DType, Dense, Shape, TensorSpec, Tree};

impl Value {
    pub fn as_host_source(&self) -> Option<&Arc<dyn Foreign>> {
        match self {
            Value::Foreign(source) if source.role() != Role::Function => Some(source),
            _ => None,
        }
    }

    /// How many items it has, if it is a host's data set that tells.
    pub fn host_length(&self) -> Option<u64> {
        match self.as_host_source()?.role() {
            Role::Items(length) | Role::Columns(length) => Some(length),
            Role::Function | Role::Batches => None,
        }
    }

    pub fn holds_host_source(&self) -> bool {
        let is_in_items = || self.items().is_some_and(|items| items.iter().any(Value::holds_host_source));
        self.effects().calls_host && (self.as_host_source().is_some() || is_in_items())
    }
}

/// One of the things that are sliced in step.
#[derive(Clone)]
enum Sliced {
    Host(Arc<dyn Foreign>),
    Rows(Chunk),
}

impl Call<'_> {
    /// The slices of `value`, which [holds a host's data set](Value::holds_host_source).
    pub fn host_slices(&mut self, value: &Value) -> Result<Stage> {
        if let Some(stream) = value.as_host_source().filter(|source| source.role() == Role::Batches) {
            let spec = self.example_of(&**stream)?.map(|spec| {
                let Ok([_, inner @ ..]) = spec.shape.dims() else { return ItemSpec::Tensor(spec.clone()) };
                ItemSpec::Tensor(spec.with_shape([None].iter().chain(inner).copied().collect::<Shape>()))
            });
            let batches = self.foreign_generator(stream.clone(), Vec::new(), Some(spec));
            return stages::unbatch(&Dataset::new(Some(self.site()), batches), "from_slices");
        }
        let mut lengths = Vec::new();
        let mut specs = Vec::new();
        let parts = value.to_tree(&mut |leaf| {
            let (part, spec, length) = self.sliced(leaf)?;
            lengths.push(length);
            specs.push(spec);
            Ok(Tree::Leaf(part))
        })?;
        ensure!(
            lengths.iter().all(|length| *length == lengths[0]), "cannot slice things of {lengths:?} items in step";
            "give them all the same length"
        );
        let sources: Vec<_> = (parts.leaves().into_iter())
            .filter_map(|part| if let Sliced::Host(source) = part { Some(source.clone()) } else { None })
            .collect();
        let name = sources[0].name();
        let numbers = ItemNumbers { count: lengths[0], name: FilePath::local(format!("`{name}`"), "") };
        let numbers = Stage::new(Node::Numbered(Arc::new(numbers)), &[], number_spec());
        let draws = self.is_known_to_draw(&sources);
        let fetch = Fetch {
            session: self.session.clone(),
            site: self.site(),
            key: key_after(self.next_host_key()),
            may_draw: sources.iter().any(|source| source.draws() != Draws::Never),
            parts,
        };
        let callback = Callback {
            stage: "from_slices",
            spec: grafted(&fetch.parts, &mut specs.into_iter()),
            function: Arc::new(fetch),
            has_effects: false,
            reads_files: false,
            is_random: draws,
            obstacle: None,
            random_key: draws.then_some(0),
            sharded: (0, 0),
        };
        Ok(stages::map(&numbers.into(), callback))
    }

    /// How to fetch from `leaf`, the spec of what is fetched, and how many there are.
    fn sliced(&mut self, leaf: &Value) -> Result<(Sliced, ElementSpec, u64)> {
        let Some(source) = leaf.as_host_source() else {
            let term = self.term(leaf)?;
            let tensor = term.require_known()?;
            ensure!(tensor.rank() > 0, "cannot slice the scalar {}", term.spec(); "add it to each item with `map`");
            let rows = Chunk::of_column(Column::slices(tensor));
            return Ok((Sliced::Rows(rows), term.spec().row().into(), tensor.rows() as u64));
        };
        let (spec, length) = match source.role() {
            Role::Items(length) => (source.stated_spec().cloned().unwrap_or(ElementSpec::UNKNOWN), length),
            Role::Columns(length) => (self.example_of(&**source)?.map(|spec| ItemSpec::Tensor(spec.row())), length),
            Role::Function | Role::Batches => bail!("a stream has no length"; "slice it alone, and `zip` that"),
        };
        Ok((Sliced::Host(source.clone()), spec, length))
    }

    /// The specs of some rows of `source`, as columns.
    fn example_of(&mut self, source: &dyn Foreign) -> Result<Tree<TensorSpec>> {
        let example = source.call(Vec::new(), 0, self)?;
        Ok(columns_in(&example, self)?.map(Term::spec))
    }
}

fn columns_in(value: &Value, machine: &mut Machine) -> Result<Tree<Term>> {
    value.to_tree(&mut |leaf| machine.term(leaf).map(Tree::Leaf))
}

fn number_spec() -> ElementSpec {
    TensorSpec::scalar(DType::Int64).into()
}

/// `structure`, with the next of `branches` in place of each leaf.
fn grafted<T, U: Clone>(structure: &Tree<T>, branches: &mut impl Iterator<Item = Tree<U>>) -> Tree<U> {
    match structure {
        Tree::Leaf(_) => branches.next().expect("a branch for each leaf"),
        _ => structure.with_children(structure.children().iter().map(|child| grafted(child, branches)).collect()),
    }
}

struct ItemNumbers {
    count: u64,
    /// What messages call the data set.
    name: FilePath,
}

impl Numbered for ItemNumbers {
    fn spec(&self) -> Tree<TensorSpec> {
        Tree::Leaf(TensorSpec::scalar(DType::Int64))
    }

    fn count(&self) -> u64 {
        self.count
    }

    fn place_of(&self, number: u64) -> (&FilePath, &'static str, u64) {
        (&self.name, "item", number)
    }

    fn rows(&self, numbers: &[u64]) -> Result<Tree<Column>> {
        Ok(Tree::Leaf(Column::Stacked(Dense::vector(numbers.iter().map(|&number| number as i64).collect()))))
    }

    fn bytes_in_store(&self) -> Option<u64> {
        None
    }

    fn fetch_ahead(&self, _: &[Range<u64>]) -> Result<()> {
        Ok(())
    }
}

/// The function from a number to its item.
struct Fetch {
    session: Arc<Session>,
    site: Site,
    parts: Tree<Sliced>,
    key: u64,
    may_draw: bool,
}

impl Fetch {
    fn all(&self, numbers: &Chunk, scope: Scope) -> Result<Pieces> {
        let Tree::Leaf(column) = numbers.columns("from_slices")? else { unreachable!("a number is one tensor") };
        let vector = column.scalars("the number of an item", "integer", DType::is_integer)?;
        let mut machine = Machine { site: self.site, ..Machine::new(self.session.clone(), Mode::Run) };
        // An item's draws go by its number, so they are the same in any order, on any rank, and in every part.
        let seed = |&number: &i64| Scope { stage: 0, position: number as u64, ..scope }.host_seed(self.key);
        let seeds: Vec<_> = vector.values().iter().map(seed).collect();
        let mut fetch = |part: &Sliced| match part {
            Sliced::Rows(rows) => vec![Ok(rows.pick(vector.values().iter().map(|&row: &i64| row as usize).collect()))],
            Sliced::Host(source) if let Role::Columns(_) = source.role() => rows_of(&**source, &vector, &mut machine),
            Sliced::Host(source) => {
                let items = source.call_on_rows(numbers, &number_spec(), false, &seeds, &mut machine);
                Chunk::pack(items.into_iter().map(|item| {
                    let item = machine.as_stated(&**source, item?)?;
                    machine.element(&item)
                }))
            }
        };
        let fetched: Vec<_> = self.parts.leaves().into_iter().map(&mut fetch).collect();
        Ok(self.side_by_side(fetched, numbers.len()))
    }

    /// One element for each of `count` rows, made of that row of every part.
    fn side_by_side(&self, mut parts: Vec<Pieces>, count: usize) -> Pieces {
        if let Tree::Leaf(_) = self.parts {
            return parts.swap_remove(0);
        }
        let whole = |pieces: &Pieces| if let [Ok(chunk)] = &pieces[..] { Some(chunk.lanes()) } else { None };
        if let Some(lanes) = parts.iter().map(whole).collect::<Option<Vec<_>>>() {
            return vec![Ok(Chunk::new(grafted(&self.parts, &mut lanes.into_iter()), count))];
        }
        let elements_of = |piece: Result<Chunk>| match piece {
            Ok(chunk) => (0..chunk.len()).map(|row| Ok(chunk.element(row))).collect(),
            Err(error) => vec![Err(error)],
        };
        let mut parts: Vec<_> = parts.into_iter().map(|pieces| pieces.into_iter().flat_map(elements_of)).collect();
        Chunk::pack((0..count).map(|_| {
            let row: Vec<_> = parts.iter_mut().flat_map(Iterator::next).collect();
            let row = row.into_iter().collect::<Result<Vec<Element>>>()?;
            Ok(grafted(&self.parts, &mut row.into_iter()))
        }))
    }
}

/// The rows of a source of columns. If that fails, each is asked for alone, so that only the bad ones are lost.
fn rows_of(source: &dyn Foreign, numbers: &Dense, machine: &mut Machine) -> Pieces {
    let count = numbers.size();
    let argument = super::Argument::new(numbers.clone().into(), machine.site);
    let rows = source.call(vec![argument], 0, machine).and_then(|rows| {
        let columns = columns_in(&rows, machine)?.try_map(|term| term.require_known().map(Column::slices))?;
        ensure!(
            columns.leaves().iter().all(|column| column.rows() == count),
            "`{}` gave another number of rows than were asked for", source.name();
            "don't change its length while it is read"
        );
        Ok(Chunk::of_columns(&columns, count))
    });
    match rows {
        Err(error) if count > 1 && error.is_bad_element() => {
            let alone = |&number: &i64| rows_of(source, &Dense::vector(vec![number]), machine);
            numbers.values().iter().flat_map(alone).collect()
        }
        Err(error) => vec![Err(error); count],
        Ok(rows) => vec![Ok(rows)],
    }
}

impl Function for Fetch {
    fn graph(&self, _: &Chunk) -> Option<Arc<Graph>> {
        None
    }

    fn call(&self, number: Element, scope: Scope) -> Result<Element> {
        Ok(self.all(&Chunk::from_elements(&[number])?, scope)?.swap_remove(0)?.element(0))
    }

    fn call_each(&self, numbers: &Chunk, scope: Scope) -> Option<Pieces> {
        let pieces = self.all(numbers, scope).ok()?;
        Some(pieces.into_iter().map(|piece| piece.map_err(|error: Error| error.at(self.site))).collect())
    }

    fn host_code(&self) -> HostCode {
        HostCode { is_called: true, may_draw: self.may_draw, fetches_items: true }
    }
}
