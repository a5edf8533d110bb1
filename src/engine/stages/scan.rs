//! `scan`. Each call needs the last one's state, so it runs an element at a time.

use std::collections::VecDeque;

use crate::engine::{Context, Cursor, Reader, Step, Stream, misfit, ready};
use crate::error::{Error, Result, fault};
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
    Ok(Scan {
        input: input.open(context)?,
        function: function.clone(),
        scope,
        state: initial.clone(),
        ready: VecDeque::new(),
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
}

impl Scan {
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
            let rows = ((512 << 10) / self.state.byte_size().max(1)).clamp(1, 512);
            let chunk = ready!(self.input.next_up_to(rows, demand)?);
            self.ready = Chunk::pack((0..chunk.len()).map(|row| self.step(&chunk, row))).into();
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
