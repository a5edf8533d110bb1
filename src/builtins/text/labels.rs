//! The labels of a causal language model, and the bounds of its documents.

use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, FromValue, Record, Term, Value};
use crate::tensor::ops::defined::defined;
use crate::tensor::token_fields::{IDS, IGNORED, LOSS_MASKS};
use crate::tensor::{DType, Dense, Operand, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "causal_labels(batch, shift=false)",
        doc: "Labels for a record of `ids`: -100 outside its masks or `labels`, on padding and where a document \
            begins; `shift` gives the next token's.",
        example: "from_slices([[1, 2, 3], [4, 5]]) |> pack(6) |> map(causal_labels)",
        run: causal_labels,
    },
    Builtin {
        signature: "cumulative_lengths(segment_ids)",
        doc: "Where each document of a packed row or batch begins in its flattened tokens, and their end, as int32.",
        example: "cumulative_lengths([[1, 1, 2, 0], [1, 1, 1, 1]])",
        run: |call| {
            let rule = |inputs: &[Operand]| {
                inputs[0].require("segment_ids", "integers", DType::is_integer)?;
                inputs[0].require_rank("segment_ids", 1..=2, "a row or a batch")?;
                Ok([TensorSpec::dense(DType::Int32, [None])])
            };
            let op = defined(rule, |inputs| {
                let ids = inputs[0].ints();
                let length = inputs[0].shape()[inputs[0].rank() - 1];
                let starts = (0..=ids.len()).filter(|&at| at.is_multiple_of(length) || ids[at] != ids[at - 1]);
                Ok([Dense::sizes(starts).settled(DType::Int32)?])
            });
            call.run_one(op, &["segment_ids"])
        },
    },
];

/// What a field beside the ids says of each token.
#[derive(Clone, Copy, PartialEq)]
enum Guide {
    /// Zero if it isn't trained on.
    Mask,
    /// Its id, or -100 if it isn't trained on.
    Labels,
    /// The number of its document, or zero for padding.
    Segments,
    /// Zero where a document begins.
    Positions,
}

impl Guide {
    /// Whether it lets the token `at` be predicted from the one before it.
    fn allows(self, values: &[i64], at: usize) -> bool {
        match self {
            Guide::Mask | Guide::Positions => values[at] != 0,
            Guide::Labels => values[at] != IGNORED,
            Guide::Segments => values[at] != 0 && values[at] == values[at - 1],
        }
    }
}

/// For rows of `length`: each token's own id, or with `shift` the next one's, where all the `guides` allow it.
fn labels_of(ids: &[i64], guides: &[(Guide, Dense)], length: usize, shift: bool) -> Result<Vec<i64>> {
    let mut labels = ids.to_vec();
    labels.iter_mut().step_by(length.max(1)).for_each(|first| *first = IGNORED);
    for (guide, values) in guides {
        let values = values.values();
        (1..ids.len()).filter(|&at| !guide.allows(values, at)).for_each(|at| labels[at] = IGNORED);
    }
    for (_, own) in guides.iter().filter(|(guide, _)| *guide == Guide::Labels) {
        let differs = |(id, own): &(&i64, &i64)| **id != IGNORED && id != own;
        if let Some((id, own)) = labels.iter().zip(own.values::<i64>()).find(differs) {
            bail!(
                "this record's `labels` are not its ids: the token {id} has the label {own}";
                "if they are tags, or are shifted already, use them as they are or pass a record without them"
            );
        }
    }
    if shift && !labels.is_empty() {
        labels.rotate_left(1);
    }
    Ok(labels)
}

fn causal_labels(call: &mut Call) -> Result<Value> {
    let batch: Record = call.arg("batch")?;
    let shift = call.arg("shift")?;
    let Some(ids) = IDS.iter().find_map(|name| batch.get(name)) else {
        bail!("this record has no `ids`, `tokens` or `input_ids`"; "pass what `pack` gives")
    };
    let others = [
        ("labels", Guide::Labels),
        ("segment_ids", Guide::Segments),
        ("attention_mask", Guide::Segments),
        ("position_ids", Guide::Positions),
        ("positions", Guide::Positions),
    ];
    let mut inputs = vec![Term::from_value(ids, call)?];
    let mut guides = Vec::new();
    for (name, guide) in LOSS_MASKS.map(|name| (name, Guide::Mask)).into_iter().chain(others) {
        let Some(field) = batch.get(name).map(|field| Term::from_value(field, call)).transpose()? else { continue };
        // Labels of fewer axes than the ids are classes of whole texts.
        let ranks = field.spec().shape.rank().zip(inputs[0].spec().shape.rank());
        if guide != Guide::Labels || ranks.is_none_or(|(own, of_ids)| own >= of_ids) {
            inputs.push(field);
            guides.push((name, guide));
        }
    }
    ensure!(
        !guides.is_empty(), "nothing in this record tells its tokens from padding";
        "give it a `mask` or `segment_ids`"
    );
    let names: Vec<_> = guides.iter().map(|&(name, _)| name).collect();
    let rule = move |inputs: &[Operand]| {
        let ids = &inputs[0];
        ids.require("ids", "integers", DType::is_integer)?;
        ids.require_rank("ids", 1..=2, "a row or a batch")?;
        for (other, name) in inputs[1..].iter().zip(&names) {
            let has_shape = other.shape.rank() == Some(0) || other.shape.agrees_with(&ids.shape);
            ensure!(
                other.dtype.is_number_or_bool() && has_shape,
                "`{name}`, {}, doesn't go with the ids, {}", other.spec, ids.spec; "give it their shape"
            );
        }
        Ok([ids.with_dtype(DType::Int64)])
    };
    let op = defined(rule, move |inputs| {
        let shape = inputs[0].shape();
        let values = |(&(_, guide), given): (&(&str, Guide), &&Dense)| {
            let flags = if guide == Guide::Mask { given.cast(DType::Bool) } else { (*given).clone() };
            (guide, flags.cast(DType::Int64).broadcast_to(shape))
        };
        let guides: Vec<_> = guides.iter().zip(&inputs[1..]).map(values).collect();
        Ok([Dense::new(shape, labels_of(&inputs[0].ints(), &guides, shape[shape.len() - 1], shift)?)])
    });
    Ok(call.apply_multi(op, &inputs)?.remove(0).into())
}
