//! `scan`. Each call needs the last one's state, so it runs an element at a time: as a recurrence where it can.

use std::collections::VecDeque;

use crate::engine::{Context, Cursor, Reader, Step, Stream, misfit, ready};
use crate::error::{Error, Result, fault};
use crate::plan::{Callback, Chunk, Dataset, Element, ElementSpec, Item, Lane, Node, Recurrence, Scope, Stage};
use crate::tensor::{Column, Dense, Tensor, Tree};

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
        recurrence: None,
        may_recur: context.uses_rules,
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
    recurrence: Option<Recurrence>,
    /// Until the function has been found not to be one.
    may_recur: bool,
}

impl Scan {
    /// The outputs for all of `chunk`, unless they must be made by calls.
    fn recur(&mut self, chunk: &Chunk) -> Option<Chunk> {
        let graph = self.function.function.fixed_graph().filter(|_| self.may_recur)?;
        let [of_state, of_output] = graph.structure().children() else { return None };
        let state = self.state.try_map(|item| match item {
            Item::Tensor(Tensor::Dense(dense)) => Ok(dense.clone()),
            _ => Err(()),
        });
        let state = state.ok().filter(|state| state.map(|_| ()) == *of_state)?;
        let state: Vec<_> = state.leaves().into_iter().cloned().collect();
        let elements: Vec<_> =
            chunk.columns("scan").ok()?.leaves().into_iter().map(Column::stacked).collect::<Option<_>>()?;
        let specs: Vec<_> =
            state.iter().map(Dense::spec).chain(elements.iter().map(|rows| rows.spec().row())).collect();
        if !self.recurrence.as_ref().is_some_and(|known| known.takes(&specs)) {
            self.recurrence = Recurrence::compile(&graph, &specs, state.len());
            self.may_recur = self.recurrence.is_some();
        }
        let (state, outputs) = self.recurrence.as_ref()?.run(&state, &elements, chunk.len())?;
        let mut leaves = state.into_iter().chain(outputs);
        let mut next = || leaves.next().expect("a result for each leaf");
        self.state = of_state.map(|()| Item::Tensor(next().into()));
        self.scope = self.scope.advanced(chunk.len());
        Some(chunk.with_lanes(of_output.map(|()| Lane::Tensors(Column::Stacked(next())))))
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
                .clamp(1, if self.recurrence.is_some() { 4096 } else { 512 });
            let chunk = ready!(self.input.next_up_to(rows, demand)?);
            if let Some(outputs) = self.recur(&chunk) {
                return Ok(Step::Rows(outputs));
            }
            self.ready = chunk.pack_results((0..chunk.len()).map(|row| self.step(&chunk, row))).into();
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
