//! `zip`.

use std::convert::Infallible;

use crate::engine::{Context, Cursor, Reader, Step, Stream, misfit};
use crate::error::{Result, ensure};
use crate::plan::{Chunk, Dataset, Node, Stage};
use crate::tensor::Tree;

/// Elements in the structure of `inputs`, as many as the shortest has.
pub fn zip(inputs: Tree<Dataset>) -> Result<Stage> {
    let leaves = inputs.leaves();
    ensure!(!leaves.is_empty(), "`zip` needs at least one dataset"; "write `zip(a, b)`");
    let Ok(spec) = inputs.try_graft(&mut |input| Ok::<_, Infallible>(input.spec.clone()));
    Ok(Stage::new(Node::Zip(inputs.map(|_| ())), &leaves, spec))
}

pub fn open(stage: &Dataset, structure: &Tree<()>, context: &Context) -> Result<Box<dyn Stream>> {
    let inputs = stage.inputs.iter().map(|input| Ok((input.open(context)?, None))).collect::<Result<_>>()?;
    Ok(Zip { structure: structure.clone(), inputs, left: stage.size.exact() }.boxed())
}

struct Zip {
    structure: Tree<()>,
    /// Each with what it has given that the others haven't matched yet.
    inputs: Vec<(Reader, Option<Result<Chunk>>)>,
    /// If known, it bounds the demand, so that a longer input isn't computed past the end of the shortest.
    left: Option<u64>,
}

impl Stream for Zip {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let mut rows = usize::MAX;
        for (input, head) in &mut self.inputs {
            if head.is_none() {
                *head = Some(match input.next(self.left.map_or(demand, |left| left.clamp(1, demand))) {
                    Ok(Step::Rows(chunk)) => Ok(chunk),
                    Err(error) if error.is_bad_element() => Err(error),
                    other => return other,
                });
            }
            rows = rows.min(head.iter().flatten().next().map_or(1, Chunk::len));
        }
        self.left = self.left.map(|left| left.saturating_sub(rows as u64));
        // An error in one input uses up an element of every other, which keeps them in step.
        let heads = self.inputs.iter_mut().map(|(_, head)| {
            let (matched, rest) = head.take().expect("a head from each input")?.split(rows);
            *head = rest.map(Ok);
            Ok(matched)
        });
        let heads: Vec<Result<Chunk>> = heads.collect();
        let origin = heads.iter().flatten().find_map(Chunk::origin);
        let mut heads = heads.into_iter();
        let lanes =
            self.structure.try_graft(&mut |()| heads.next().expect("a head for each leaf").map(|head| head.lanes()))?;
        Ok(Step::Rows(Chunk::with_origin(lanes, rows, origin)))
    }

    fn skip(&mut self, mut count: u64) -> Result<Option<u64>> {
        let Some(left) = self.left.filter(|_| self.inputs.iter().all(|(_, head)| head.is_none())) else {
            return Ok(None);
        };
        count = count.min(left);
        for (input, _) in &mut self.inputs {
            count = input.skip(count)?;
        }
        self.left = Some(left - count);
        Ok(Some(count))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        let marks = self.inputs.iter_mut().map(|(input, head)| match head {
            None => Some(input.mark()),
            Some(head) => Some(input.mark_before(head.as_ref().ok()?.len())),
        });
        Some(Cursor { inputs: marks.collect::<Option<_>>()?, numbers: self.left.into_iter().collect(), chunks: vec![] })
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        if cursor.inputs.len() != self.inputs.len() {
            return Err(misfit());
        }
        self.left = cursor.numbers.first().copied();
        self.inputs.iter_mut().zip(&cursor.inputs).try_for_each(|((input, _), mark)| input.restore(mark))
    }
}
