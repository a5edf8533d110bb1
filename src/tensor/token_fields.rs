//! What the fields of a tokenised record mean, by the names that tfp, transformers and TRL give them.

use std::sync::Arc;

use super::{DType, Dense};

/// The label of a token that isn't predicted, as PyTorch's losses have it.
pub const IGNORED: i64 = -100;

pub const IDS: [&str; 3] = ["ids", "tokens", "input_ids"];
/// Each is true for the tokens that may be trained on.
pub const LOSS_MASKS: [&str; 5] = ["mask", "loss_mask", "completion_mask", "assistant_masks", "assistant_mask"];

/// Whether `name` is `word`, or ends in it as `chosen_labels` does in `labels`.
fn is_kind_of(name: &str, word: &str) -> bool {
    name.strip_suffix(word).is_some_and(|before| before.is_empty() || before.ends_with('_'))
}

fn is_ids(name: &str) -> bool {
    IDS.contains(&name) || is_kind_of(name, "input_ids")
}

pub fn has_ids(names: &[Arc<str>]) -> bool {
    names.iter().any(|name| is_ids(name))
}

/// What pads a field beside token ids, if the pad token's id doesn't suit it.
pub fn own_padding(name: &str, dtype: DType) -> Option<Dense> {
    const ZEROED: [&str; 8] =
        ["mask", "masks", "type_ids", "segment_ids", "position_ids", "positions", "starts", "ends"];
    let can_be_negative = dtype.is_integer() && dtype.is_signed();
    let value = match name {
        _ if is_ids(name) => return None,
        _ if can_be_negative && (is_kind_of(name, "labels") || name == "label_ids") => IGNORED,
        "word_ids" if can_be_negative => -1,
        _ if !dtype.is_integer() || ZEROED.iter().any(|word| is_kind_of(name, word)) => {
            return Some(Dense::zeros(dtype, &[]));
        }
        _ => return None,
    };
    Some(Dense::scalar(value).cast(dtype))
}
