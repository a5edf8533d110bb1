//! `concatenate`.

use crate::engine::{Context, Cursor, Dataset, ElementSpec, Reader, Stage, Step, Stream, ready};
use crate::error::Result;

pub fn concatenate(first: &Dataset, second: &Dataset) -> Result<Stage> {
    let spec = first.spec.join(&second.spec).map_err(|error| error.within("cannot concatenate these datasets"))?;
    let parts = [first, second].map(|part| conformed(part, &spec));
    Ok(Stage::new(spec, first.size.plus(second.size), &[first, second], move |context: &Context| {
        Ok(Concatenate { input: parts[0].open(context)?, second: Some(parts[1].clone()), context: context.clone() }
            .boxed())
    }))
}

/// `input` in the dtypes and field order of a spec that covers its own.
pub(super) fn conformed(input: &Dataset, spec: &ElementSpec) -> Dataset {
    if input.spec.has_dtypes_of(spec) {
        return input.clone();
    }
    let wanted = spec.clone();
    Dataset::new(
        None,
        Stage::over(input, spec.clone(), input.size, move |input, _| Conform { input, spec: wanted.clone() }),
    )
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
