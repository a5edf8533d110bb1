//! `scan`. Each call needs the last one's state, so it runs an element at a time: as a program where it can.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::engine::{Context, Cursor, Reader, Step, Stream, misfit, ready};
use crate::error::{Error, Result, fault};
use crate::plan::program::{CALLS_AFTER_DECLINING, Compiled, Purpose};
use crate::plan::{Callback, Chunk, Dataset, Element, ElementSpec, Item, Node, Scope, Stage};
use crate::tensor::Tree;

/// `function` takes `(state, element)`.
pub fn scan(input: &Dataset, initial: Element, function: Callback) -> Result<Stage> {
    let spec = match &function.spec {
        Tree::Tuple(pair) if pair.len() == 2 => pair[1].clone(),
        unknown if *unknown == ElementSpec::UNKNOWN => ElementSpec::UNKNOWN,
        other => return Err(no_pair(other)),
    };
    let function =
        Callback { obstacle: Some(Error::not_known_yet("each call needs the last one's state")), ..function };
    Ok(Stage::new(Node::Scan { initial, function }, &[input], spec))
}

pub fn open(input: &Dataset, initial: &Element, function: &Callback, context: &Context) -> Result<Box<dyn Stream>> {
    let scope = function.scope(input, context.scope());
    let compiled = context.uses_rules.then(|| function.function.compiled(Purpose::Fold, None)?.ok()).flatten();
    Ok(Scan {
        input: input.open(context)?,
        function: function.clone(),
        scope,
        state: initial.clone(),
        ready: VecDeque::new(),
        compiled: compiled.map(|compiled| (compiled, initial.map(|_| ()))),
    }
    .boxed())
}

fn no_pair(found: &ElementSpec) -> Error {
    fault!("the function of `scan` must return a pair, found {found}"; "return `(next_state, element)`")
}

struct Scan {
    input: Reader,
    function: Callback,
    scope: Scope,
    state: Element,
    ready: VecDeque<Result<Chunk>>,
    /// Its program, and the structure in which that holds the state.
    compiled: Option<(Arc<Compiled>, Tree<()>)>,
}

impl Scan {
    /// The outputs for the first elements of `chunk`, unless its first must be made by a call.
    fn run_compiled(&mut self, chunk: &Chunk) -> Option<Chunk> {
        let (compiled, structure) = self.compiled.as_ref()?;
        let mut items = Vec::new();
        structure.align(&self.state, &mut items).then_some(())?;
        let tensor = |item: &Item| if let Item::Tensor(tensor) = item { Some(tensor.clone()) } else { None };
        let state: Vec<_> = items.into_iter().map(tensor).collect::<Option<_>>()?;
        let (state, outputs) = compiled.fold(&state, chunk, self.scope)?;
        let mut leaves = state.into_iter();
        self.state = structure.map(|()| Item::Tensor(leaves.next().expect("a tensor for each leaf")));
        self.scope = self.scope.advanced(outputs.len());
        Some(outputs)
    }

    fn step(&mut self, chunk: &Chunk, row: usize) -> Result<Element> {
        let scope = self.scope;
        self.scope = scope.advanced(1);
        let result = self.function.function.call(Tree::Tuple(vec![self.state.clone(), chunk.element(row)]), scope);
        match result.map_err(|error| self.function.blame(error, chunk, row, scope))? {
            Tree::Tuple(mut pair) if pair.len() == 2 => {
                self.state = pair.swap_remove(0);
                Ok(pair.swap_remove(0))
            }
            other => Err(no_pair(&other.map(Item::spec))),
        }
    }
}

impl Stream for Scan {
    fn next(&mut self, demand: u64) -> Result<Step> {
        if self.ready.is_empty() {
            let rows = ((512 << 10) / self.state.byte_size().max(1))
                .clamp(1, if self.compiled.is_some() { 4096 } else { 512 });
            let mut left = Some(ready!(self.input.next_up_to(rows, demand)?));
            while let Some(chunk) = left {
                let done = if let Some(outputs) = self.run_compiled(&chunk) {
                    self.ready.push_back(Ok(outputs.clone()));
                    outputs.len()
                } else {
                    let calls =
                        if self.compiled.is_some() { chunk.len().min(CALLS_AFTER_DECLINING) } else { chunk.len() };
                    let pieces = chunk.pack_results((0..calls).map(|row| self.step(&chunk, row)));
                    self.ready.extend(pieces);
                    calls
                };
                left = chunk.split(done).1;
            }
        }
        self.ready.pop_front().map_or(Ok(Step::Again), |piece| piece.map(Step::Rows))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let state = Chunk::from_elements(std::slice::from_ref(&self.state))
            .ok()
            .filter(|state| state.is_plain() && self.ready.is_empty())?;
        Some(Cursor { chunks: vec![state], ..self.input.as_cursor() })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        self.state = cursor.chunks.first().filter(|state| state.len() == 1).ok_or_else(misfit)?.element(0);
        self.input.restore_cursor(cursor)?;
        self.scope.position = self.input.position();
        Ok(())
    }
}
