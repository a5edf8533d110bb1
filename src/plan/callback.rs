//! A stage's function: run over whole chunks if it has a graph, and an element at a time if not.

use std::sync::Arc;

use super::graph::Graph;
use super::program::{Compiled, Purpose};
use super::{Batched, Chunk, Dataset, Element, ElementSpec, Item, Pieces};
use crate::error::{Error, Result};
use crate::tensor::{Tensor, mix};
use crate::wording::printable;

/// How the engine calls a script's function.
pub trait Function: Send + Sync {
    /// A graph that gives for the elements of `chunk` just what [`Self::call`] gives, if there is one.
    fn graph(&self, chunk: &Chunk) -> Option<Arc<Graph>>;

    fn call(&self, element: Element, scope: Scope) -> Result<Element>;

    /// What [`Self::call`] gives for each element of `chunk`, if it has a quicker way to that than a call for each.
    fn call_each(&self, _chunk: &Chunk, _scope: Scope) -> Option<Pieces> {
        None
    }

    /// Its program for elements like those of `sample`, or why it has none. None if it isn't a script's function.
    fn compiled(&self, _purpose: Purpose, _sample: Option<&Chunk>) -> Option<Result<Arc<Compiled>>> {
        None
    }

    /// Finds the errors that it would have for any element like those of `sample`, if its input's spec hid them.
    fn check_on(&self, _sample: &Chunk) -> Result<()> {
        Ok(())
    }

    fn host_code(&self) -> HostCode {
        HostCode::default()
    }

    /// If it gives a dataset of the slices of tensors that a graph can compute: that graph, and their spec.
    fn sliced(&self) -> Option<(Arc<Graph>, ElementSpec)> {
        None
    }

    /// The graph for the elements that it was traced on, if there is one.
    fn traced(&self) -> Option<Arc<Graph>> {
        None
    }

    /// The graph that serves for every element, if there is one.
    fn fixed_graph(&self) -> Option<Arc<Graph>> {
        None
    }

    /// Likewise, even if it is run another way.
    fn equivalent_graph(&self) -> Option<Arc<Graph>> {
        self.fixed_graph()
    }

    /// If all it does is `batch` a window, or `zip` the batches of its parts: their size, and `drop_remainder`.
    fn batches_its_window(&self) -> Option<(usize, bool)> {
        None
    }

    /// What is known of the dataset that it gives, if it gives one.
    fn given_dataset(&self) -> Option<Dataset> {
        None
    }
}

/// What a function runs of the program that hosts the script, such as Python's functions.
#[derive(Clone, Copy, Default)]
pub struct HostCode {
    pub is_called: bool,
    /// Whether that code may draw from the host's random generators.
    pub may_draw: bool,
    /// Whether all it does is fetch the item whose number it is given. The result then doesn't depend on its position.
    pub fetches_items: bool,
}

impl Function for Arc<Graph> {
    fn graph(&self, _: &Chunk) -> Option<Arc<Graph>> {
        Some(self.clone())
    }

    fn traced(&self) -> Option<Arc<Graph>> {
        Some(self.clone())
    }

    fn fixed_graph(&self) -> Option<Arc<Graph>> {
        Some(self.clone())
    }

    fn call(&self, element: Element, scope: Scope) -> Result<Element> {
        Ok(self.run(&Chunk::from_elements(&[element])?, scope)?.element(0))
    }
}

/// Where a call happens. Its random draws depend on this alone, and so never on threads or chunks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scope {
    pub seed: u64,
    /// Tells the stage from others, and its enclosing elements from others.
    pub stage: u64,
    /// Likewise, but the same for all the stages over the same elements.
    pub surroundings: u64,
    pub epoch: u64,
    /// In the input of the stage as written.
    pub position: u64,
    /// How many positions lie between one element and the next.
    pub gap: u64,
    /// Whether the element is a batch, so that an error costs all its rows.
    pub is_batch: bool,
}

/// Which seed a draw takes.
#[derive(Clone, Copy)]
pub enum Seeding {
    Script,
    Own(u64),
    /// Its own, and every such draw for an element is the same.
    Paired(u64),
}

impl Scope {
    pub fn advanced(self, elements: usize) -> Scope {
        Scope { position: self.position + elements as u64 * (1 + self.gap), ..self }
    }

    /// The key of the element's draw number `count`.
    pub fn draw(self, count: u64, seeding: Seeding) -> [u64; 2] {
        match seeding {
            Seeding::Script => [mix(self.seed, self.salt()), count],
            Seeding::Own(seed) => [mix(seed, self.salt()), count],
            Seeding::Paired(seed) => [mix(seed, Scope { stage: self.surroundings, ..self }.salt()), 0],
        }
    }

    pub fn salt(self) -> u64 {
        mix(mix(self.stage, self.epoch), self.position)
    }

    /// The seed for a call of the host's code, which `key` tells from the element's other such calls.
    pub fn host_seed(self, key: u64) -> u64 {
        mix(mix(self.seed, self.salt()), key)
    }

    /// The epoch of a dataset that runs inside the call.
    pub fn inner_epoch(self) -> u64 {
        (self.epoch << 32).wrapping_add(self.position)
    }
}

#[derive(Clone)]
pub struct Callback {
    pub function: Arc<dyn Function>,
    /// The stage that calls it, for errors.
    pub stage: &'static str,
    /// The spec of its result.
    pub spec: ElementSpec,
    pub has_effects: bool,
    pub reads_files: bool,
    /// Whether it, or a dataset that it makes, draws on the seed.
    pub is_random: bool,
    /// Why it has no graph, if it has none.
    pub obstacle: Option<Error>,
    /// Tells its random draws from those of other stages; none if it makes none.
    pub random_key: Option<u64>,
    /// If a `shard` has been moved before it: the position that its first element had, and the gap to the next.
    pub sharded: (u64, u64),
}

impl Callback {
    /// The scope of the call on the first element of `input`, given that of the pass.
    pub fn scope(&self, input: &Dataset, pass: Scope) -> Scope {
        Scope {
            stage: mix(mix(self.random_key.unwrap_or(0), input.salt), pass.surroundings),
            surroundings: mix(input.salt, pass.surroundings),
            position: self.sharded.0,
            gap: self.sharded.1,
            is_batch: input.batched != Batched::No,
            ..pass
        }
    }

    /// The same function, computed by another graph.
    pub fn with_graph(&self, graph: Graph) -> Callback {
        Callback { function: Arc::new(Arc::new(graph)), ..self.clone() }
    }

    /// A result or an error for every element of `chunk`, the first of which has `scope`.
    pub fn apply(&self, chunk: &Chunk, scope: Scope) -> Pieces {
        let Some(graph) = self.function.graph(chunk) else {
            return self.call_each(chunk, scope);
        };
        let mut pieces = Pieces::new();
        self.run_or_bisect(&graph, chunk, scope, &mut pieces);
        pieces
    }

    fn call_each(&self, chunk: &Chunk, scope: Scope) -> Pieces {
        let Some(pieces) = self.function.call_each(chunk, scope) else {
            return chunk.pack_results((0..chunk.len()).map(|row| self.call(chunk, row, scope.advanced(row))));
        };
        let mut done = 0;
        let placed = |piece: Result<Chunk>| {
            let start = done;
            done += piece.as_ref().map_or(1, Chunk::len);
            match piece {
                Ok(results) => Ok(results.coming_from(chunk.slice(start..done).origin())),
                Err(error) => Err(self.blame(error, chunk, start, scope.advanced(start))),
            }
        };
        pieces.into_iter().map(placed).collect()
    }

    /// [`Self::apply`], with each piece of results after the elements that it is for.
    pub fn apply_beside(&self, chunk: &Chunk, scope: Scope) -> impl Iterator<Item = Result<(Chunk, Chunk)>> {
        let mut done = 0;
        self.apply(chunk, scope).into_iter().map(move |piece| {
            let start = done;
            done += piece.as_ref().map_or(1, Chunk::len);
            piece.map(|results| (chunk.slice(start..done), results))
        })
    }

    /// Calls the function on one element, which has `scope`.
    pub fn call(&self, chunk: &Chunk, row: usize, scope: Scope) -> Result<Element> {
        self.function.call(chunk.element(row), scope).map_err(|error| self.blame(error, chunk, row, scope))
    }

    /// A graph has no effects, so halving a chunk that fails finds its bad elements and saves the rest.
    fn run_or_bisect(&self, graph: &Graph, chunk: &Chunk, scope: Scope, pieces: &mut Pieces) {
        match (graph.run(chunk, scope), chunk.len()) {
            (Ok(results), _) => pieces.push(Ok(results)),
            (Err(error), 1) => pieces.push(Err(self.blame(error, chunk, 0, scope))),
            (Err(_), rows) => {
                self.run_or_bisect(graph, &chunk.slice(0..rows / 2), scope, pieces);
                self.run_or_bisect(graph, &chunk.slice(rows / 2..rows), scope.advanced(rows / 2), pieces);
            }
        }
    }

    pub fn blame(&self, error: Error, chunk: &Chunk, row: usize, scope: Scope) -> Error {
        if let (true, Some(item)) = (self.function.host_code().fetches_items, chunk.provenance(row)) {
            return error.with_note(format!("in {item}"));
        }
        let error = error.for_batch(scope.is_batch.then(|| chunk.element(row).batch_rows().unwrap_or(1)));
        let mut note = format!("in element {} of the input to `{}`", scope.position, self.stage);
        note.extend(chunk.provenance(row).map(|place| format!(" (from {place})")));
        let path = path_in(&chunk.element(row)).filter(|path| !note.contains(path) && !error.message.contains(path));
        note.extend(path.map(|path| format!(", which holds \"{path}\"")));
        error.with_note(note)
    }
}

/// The first string of `element` that looks like a file's name, which tells a user more than a position does.
fn path_in(element: &Element) -> Option<String> {
    const MOST_BYTES: usize = 256;
    element.leaves().into_iter().find_map(|item| {
        let Item::Tensor(Tensor::Dense(text)) = item else { return None };
        let is_short = text.dtype().is_string() && text.rank() == 0 && text.bytes().len() <= MOST_BYTES;
        let (_, extension) = str::from_utf8(text.bytes()).ok().filter(|_| is_short)?.rsplit_once('.')?;
        let is_extension =
            (2..=8).contains(&extension.len()) && extension.bytes().all(|byte| byte.is_ascii_alphabetic());
        is_extension.then(|| printable(text.bytes()))
    })
}
