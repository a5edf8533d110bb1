//! The cursors of a rewritten plan have another shape than those of the plan as written, and the rules may change from
//! one release to the next. So such a cursor is labelled with a digest of its plan.

use std::sync::Arc;

use super::Reader;
use crate::engine::{Context, Cursor, Mark};
use crate::error::Result;
use crate::limits::with_stack;
use crate::plan::{Chunk, Dataset, ElementSpec, ItemSpec};

/// The first number of a label. No stage's cursor has it and one more.
const LABEL: u64 = u64::MAX;

/// In place of a digest: the cursor holds elements from before version 3, which are all plain numbers and strings.
const PLAIN_VALUES: u64 = 0;

impl Cursor {
    pub(in crate::engine) fn of_plain_values(self) -> Cursor {
        self.under_label(PLAIN_VALUES)
    }

    fn under_label(self, digest: u64) -> Cursor {
        Cursor::new([LABEL, digest], [Mark { cursor: Some(Arc::new(self)), ..Mark::default() }])
    }
}

fn is_plain(spec: &ElementSpec) -> bool {
    let is_plain_leaf = |leaf: &&ItemSpec| match leaf {
        ItemSpec::Tensor(spec) => spec.dtype.is_plain() && !spec.traits.is_optional() && !spec.traits.optional_lists,
        ItemSpec::Dataset(inner) => is_plain(inner),
        ItemSpec::Unknown => false,
    };
    spec.leaves().iter().all(is_plain_leaf) && !spec.has_lists_of_objects()
}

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
        cursor.under_label(rewrite.digest)
    }

    /// The same place as `mark`, in terms that the stream takes, and the stream's own cursor there. If the mark is of the
    /// plan as written, the stream becomes that plan's.
    pub(super) fn suited(&mut self, mark: &Mark) -> Result<(Mark, Option<Arc<Cursor>>)> {
        let (mark, cursor) = self.suited_to_plan(mark)?;
        let Some(Ok(([LABEL, PLAIN_VALUES], [inner]))) = cursor.as_deref().map(Cursor::parts) else {
            return Ok((mark, cursor));
        };
        let mut stages = self.dataset.inputs.iter().chain([&self.dataset]);
        Ok(if stages.all(|stage| is_plain(stage.spec())) {
            (mark, inner.cursor.clone())
        } else {
            (mark.by_position(), None)
        })
    }

    /// The plan that it would run from `mark` on, and the same place in that plan.
    pub(in crate::engine) fn plan_at(mut self, mark: &Mark) -> Result<(Dataset, Mark)> {
        let (mark, cursor) = self.suited_to_plan(mark)?;
        Ok((self.dataset.clone(), Mark { cursor, ..mark }))
    }

    fn suited_to_plan(&mut self, mark: &Mark) -> Result<(Mark, Option<Arc<Cursor>>)> {
        let Some(cursor) = &mark.cursor else { return Ok((mark.clone(), None)) };
        let Ok(([LABEL, digest @ 1..=u64::MAX], [inner])) = cursor.parts() else {
            if let Some(Rewrite { written, context, .. }) = self.rewrite.take().as_deref() {
                self.stream = None;
                self.stream = Some(written.stream(context)?);
                self.dataset = written.clone();
            }
            return Ok((mark.clone(), Some(cursor.clone())));
        };
        Ok(match &self.rewrite {
            Some(rewrite) if rewrite.digest == digest => (mark.clone(), inner.cursor.clone()),
            _ => (mark.by_position(), None),
        })
    }
}

impl Mark {
    /// The same place, counted from the start. Elements may have failed on the way, so it is read and not skipped.
    fn by_position(&self) -> Mark {
        Mark { cursor: None, cursor_position: 0, position: self.position, errors: self.errors.or(Some(0)) }
    }

    /// The same place, with each stage that holds a chunk which `is_stale` resumed by its position.
    pub fn without_cursors_that_hold(&self, is_stale: &dyn Fn(&Chunk) -> bool) -> Mark {
        let Some(cursor) = &self.cursor else { return self.clone() };
        let inputs = cursor.inputs.iter().map(|input| with_stack(|| input.without_cursors_that_hold(is_stale)));
        let inputs: Vec<_> = inputs.collect();
        // The mark under a label has no position of its own.
        let is_empty_label =
            matches!(cursor.parts(), Ok(([LABEL, _], [inner])) if inner.cursor.is_some()) && inputs[0].cursor.is_none();
        if is_empty_label || cursor.chunks.iter().any(is_stale) {
            return self.by_position();
        }
        Mark { cursor: Some(Arc::new(Cursor { inputs, ..Cursor::clone(cursor) })), ..self.clone() }
    }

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
