//! `repeat`. Each pass over the input is an epoch of its own.

use crate::engine::{Context, Cursor, Reader, Step, Stream, misfit};
use crate::error::Result;
use crate::plan::{Dataset, Size};

pub fn open(stage: &Dataset, count: Option<u64>, context: &Context) -> Box<dyn Stream> {
    let first = context.at_epoch(context.epoch.wrapping_mul(count.unwrap_or(1 << 32)));
    let count = if stage.size == Size::Exactly(0) { Some(0) } else { count };
    Repeat { source: stage.inputs[0].clone(), first, count, begun: 0, pass: None, has_known_size: false }.boxed()
}

struct Repeat {
    source: Dataset,
    first: Context,
    count: Option<u64>,
    begun: u64,
    pass: Option<Reader>,
    /// Whether a pass has borne out the size that the input states.
    has_known_size: bool,
}

impl Repeat {
    /// The pass under way, begun if need be; none after the last.
    fn pass(&mut self) -> Result<Option<&mut Reader>> {
        if self.pass.is_none() && self.count != Some(self.begun) {
            let mut context = self.first.at_epoch(self.first.epoch.wrapping_add(self.begun));
            if self.count.is_none() {
                context.part = context.part.in_pass(self.begun);
            }
            self.begun += 1;
            self.pass = Some(self.source.open(&context)?);
        }
        Ok(self.pass.as_mut())
    }

    fn end_pass(&mut self) -> Result<()> {
        let length = self.pass.take().map(|pass| pass.position());
        self.has_known_size = length == self.source.size.exact();
        // An endless repeat of nothing would never answer.
        if length == Some(0)
            && self.count.is_none()
            && self.begun == 1
            && !self.first.is_in_other_parts(&self.source)?
        {
            self.count = Some(self.begun);
        }
        Ok(())
    }
}

impl Stream for Repeat {
    fn next(&mut self, demand: u64) -> Result<Step> {
        let Some(pass) = self.pass()? else { return Ok(Step::End) };
        match pass.next(demand)? {
            Step::End => self.end_pass().map(|()| Step::Again),
            step => Ok(step),
        }
    }

    fn skip(&mut self, count: u64) -> Result<Option<u64>> {
        let mut left = count;
        while left > 0 {
            if let (None, true, Size::Exactly(size @ 1..)) = (&self.pass, self.has_known_size, self.source.size) {
                let passes = (left / size).min(self.count.unwrap_or(u64::MAX) - self.begun);
                (self.begun, left) = (self.begun + passes, left - passes * size);
            }
            let Some(pass) = self.pass()? else { break };
            left -= pass.skip(left)?;
            if left > 0 {
                self.end_pass()?;
            }
        }
        Ok(Some(count - left))
    }

    fn cursor(&mut self) -> Option<Cursor> {
        Some(Cursor::new([self.begun], [self.pass.as_mut()?.mark()]))
    }

    fn restore(&mut self, cursor: &Cursor) -> Result<()> {
        let ([begun], [pass]) = cursor.parts()?;
        self.begun = begun.checked_sub(1).filter(|&done| done < self.count.unwrap_or(u64::MAX)).ok_or_else(misfit)?;
        self.pass()?.ok_or_else(misfit)?.restore(pass)
    }
}
