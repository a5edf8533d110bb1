//! A pass of a stage's own over all its input, whose answer later passes share.

use std::sync::{Arc, Mutex, PoisonError};

use super::{Context, UNBOUNDED};
use crate::error::Result;
use crate::plan::{Chunk, Dataset, Survey};

impl<T: Clone> Survey<T> {
    pub(super) fn of(dataset: Dataset) -> Arc<Survey<T>> {
        Arc::new(Survey { dataset, kept: Mutex::default() })
    }

    /// The kept answer; or else what `finish` makes of `state` once `add` has been given every chunk. Bad elements are
    /// passed over, since the pass itself will meet them.
    pub(super) fn answer<S>(
        &self,
        context: &Context,
        mut state: S,
        add: impl Fn(&mut S, &Chunk) -> Result<()>,
        finish: impl FnOnce(S) -> T,
    ) -> Result<T> {
        let seed = if self.dataset.is_random { context.seed } else { 0 };
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, answer)) = kept.as_ref().filter(|(own, _)| *own == seed) {
            return Ok(answer.clone());
        }
        let mut reader = self.dataset.start(&context.for_a_survey())?;
        loop {
            match reader.next_chunk(UNBOUNDED) {
                Ok(Some(chunk)) => add(&mut state, &chunk)?,
                Ok(None) => return Ok(kept.insert((seed, finish(state))).1.clone()),
                Err(error) if error.is_bad_element() => {}
                Err(error) => return Err(error),
            }
        }
    }
}
