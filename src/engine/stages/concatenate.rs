//! `concatenate`.

use crate::engine::{Context, Cursor, Reader, Step, Stream, ready};
use crate::error::Result;
use crate::plan::{Dataset, ElementSpec, Node, Stage};

pub fn concatenate(first: &Dataset, second: &Dataset) -> Result<Stage> {
    let spec = first.spec.join(&second.spec).map_err(|error| error.within("cannot concatenate these datasets"))?;
    Ok(Stage::new(Node::Concatenate, &[first, second], spec))
}

pub fn open(stage: &Dataset, context: &Context) -> Result<Box<dyn Stream>> {
    let [first, second] = [0, 1].map(|part| conformed(&stage.inputs[part], &stage.spec));
    Ok(Concatenate { input: first.open(context)?, second: Some(second), context: context.clone() }.boxed())
}

/// `input` in the dtypes and field order of a spec that covers its own.
pub(super) fn conformed(input: &Dataset, spec: &ElementSpec) -> Dataset {
    if input.spec.has_dtypes_of(spec) {
        input.clone()
    } else {
        Stage::new(Node::Conform, &[input], spec.clone()).into()
    }
}

pub fn open_conforming(input: Reader, spec: &ElementSpec) -> Box<dyn Stream> {
    Conform { input, spec: spec.clone() }.boxed()
}

struct Conform {
    input: Reader,
    spec: ElementSpec,
}

impl Stream for Conform {
    fn next(&mut self, demand: u64) -> Result<Step> {
        ready!(self.input.next(demand)?).conformed(&self.spec).map(Step::Rows)
    }

    fn input(&mut self) -> Option<&mut Reader> {
        Some(&mut self.input)
    }
}

struct Concatenate {
    input: Reader,
    /// Until it is opened.
    second: Option<Dataset>,
    context: Context,
}

impl Concatenate {
    /// Moves on to the second part; false if that has ended too.
    fn advance(&mut self) -> Result<bool> {
        let Some(second) = self.second.take() else { return Ok(false) };
        self.input = second.open(&self.context)?;
        Ok(true)
    }
}

impl Stream for Concatenate {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand)? {
            Step::End if self.advance()? => Ok(Step::Again),
            step => Ok(step),
        }
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let skipped = self.input.skip(count)?;
        Ok(Some(if skipped < count && self.advance()? { skipped + self.input.skip(count - skipped)? } else { skipped }))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        Some(Cursor::new([self.second.is_none().into()], [self.input.mark()]))
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([is_in_second], [input]) = cursor.parts()?;
        if is_in_second != 0 {
            self.advance()?;
        }
        self.input.restore(input)
    }
}
