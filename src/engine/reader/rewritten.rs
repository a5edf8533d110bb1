//! The cursors of a rewritten plan have another shape than those of the plan as written, and the rules may change from
//! one release to the next. So such a cursor is labelled with a digest of its plan.

use std::sync::Arc;

use super::Reader;
use crate::engine::{Context, Cursor, Mark};
use crate::error::Result;
use crate::plan::Dataset;

/// The first number of a label. No stage's cursor has it and one more.
const LABEL: u64 = u64::MAX;

pub struct Rewrite {
    written: Dataset,
    context: Context,
    digest: u64,
}

impl Reader {
    /// Notes that it reads what the rules have made of `written`.
    pub(in crate::engine) fn in_place_of(mut self, written: &Dataset, context: &Context) -> Reader {
        if self.is_resumable {
            let digest = farmhash2::fingerprint64(self.dataset.describe().as_bytes());
            let context = Context { watcher: None, ..context.clone() };
            self.rewrite = Some(Box::new(Rewrite { written: written.clone(), context, digest }));
        }
        self
    }

    pub(super) fn labelled(&self, cursor: Cursor) -> Cursor {
        let Some(rewrite) = &self.rewrite else { return cursor };
        Cursor::new([LABEL, rewrite.digest], [Mark { cursor: Some(Arc::new(cursor)), ..Mark::default() }])
    }

    /// The same place as `mark`, in terms that the stream takes, and the stream's own cursor there. If the mark is of the
    /// plan as written, the stream becomes that plan's.
    pub(super) fn suited(&mut self, mark: &Mark) -> Result<(Mark, Option<Arc<Cursor>>)> {
        let Some(cursor) = &mark.cursor else { return Ok((mark.clone(), None)) };
        let Ok(([LABEL, digest], [inner])) = cursor.parts() else {
            if let Some(Rewrite { written, context, .. }) = self.rewrite.take().as_deref() {
                self.stream = None;
                self.stream = Some(written.stream(context)?);
                self.dataset = written.clone();
            }
            return Ok((mark.clone(), Some(cursor.clone())));
        };
        Ok(match &self.rewrite {
            Some(rewrite) if rewrite.digest == digest => (mark.clone(), inner.cursor.clone()),
            // Elements may have failed on the way, so it is read and not skipped.
            _ => (
                Mark { cursor: None, cursor_position: 0, position: mark.position, errors: mark.errors.or(Some(0)) },
                None,
            ),
        })
    }
}

impl Mark {
    /// The same mark, with its last stage's inputs no further on than `most`.
    pub fn with_inputs_up_to(&self, most: u64) -> Mark {
        let Some(cursor) = &self.cursor else { return self.clone() };
        let is_label = matches!(cursor.parts(), Ok(([LABEL, _], [_])));
        let held_back = |input: &Mark| {
            if is_label {
                input.with_inputs_up_to(most)
            } else {
                Mark { position: input.position.min(most), ..input.clone() }
            }
        };
        Mark {
            cursor: Some(Arc::new(Cursor {
                inputs: cursor.inputs.iter().map(held_back).collect(),
                ..Cursor::clone(cursor)
            })),
            ..self.clone()
        }
    }
}
