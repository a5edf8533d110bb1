//! `concatenate`.

use crate::engine::{Context, Dataset, ElementSpec, Reader, Size, Stage, Step, Stream};
use crate::error::Result;

pub fn concatenate(first: &Dataset, second: &Dataset) -> Result<Stage> {
    let spec = first.spec.join(&second.spec).map_err(|error| error.within("cannot concatenate these datasets"))?;
    let size = match (first.size, second.size) {
        (Size::Endless, _) | (_, Size::Endless) => Size::Endless,
        (Size::Exactly(first), second) => second.map(|second| second.checked_add(first)),
        (Size::Unknown, _) => Size::Unknown,
    };
    let (parts, joined) = ([first.clone(), second.clone()], spec.clone());
    Ok(Stage::new(spec, size, &[first, second], move |context: &Context| {
        let (parts, spec) = (parts.clone(), joined.clone());
        Ok(Concatenate { input: parts[0].open(context)?, current: 0, parts, spec, context: context.clone() }.boxed())
    }))
}

struct Concatenate {
    parts: [Dataset; 2],
    current: usize,
    input: Reader,
    spec: ElementSpec,
    context: Context,
}

impl Concatenate {
    /// Moves on to the second part; false if that has ended too.
    fn advance(&mut self) -> Result<bool> {
        if self.current == 1 {
            return Ok(false);
        }
        self.current = 1;
        self.input = self.parts[1].open(&self.context)?;
        Ok(true)
    }
}

impl Stream for Concatenate {
    fn next(&mut self, demand: u64) -> Result<Step> {
        match self.input.next(demand)? {
            Step::Rows(chunk) if self.parts[self.current].spec != self.spec => {
                chunk.conformed(&self.spec).map(Step::Rows)
            }
            Step::End if self.advance()? => Ok(Step::Again),
            step => Ok(step),
        }
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let skipped = self.input.skip(count)?;
        Ok(Some(if skipped < count && self.advance()? { skipped + self.input.skip(count - skipped)? } else { skipped }))
    }
}
