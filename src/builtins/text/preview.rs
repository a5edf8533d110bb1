//! Token ids as text, with what is trained on and where documents begin.

use super::tokenizer::named;
use crate::error::{Result, bail};
use crate::formats::tokenizer::Tokenizer;
use crate::interp::{Call, Value};
use crate::plan::{Dataset, Element, Item};
use crate::tensor::token_fields::{IGNORED, LOSS_MASKS};
use crate::tensor::{DType, Dense, Tensor, Tree};
use crate::wording::{plural, printable_lines};

fn field<'a>(element: &'a Element, names: &[&str]) -> Option<&'a Dense> {
    let leaf = if let Tree::Leaf(_) = element {
        names.contains(&"ids").then_some(element)
    } else {
        names.iter().find_map(|name| element.field(name))
    };
    let Some(Tree::Leaf(Item::Tensor(Tensor::Dense(values)))) = leaf else { return None };
    (values.rank() > 0 && (values.dtype().is_integer() || values.dtype() == DType::Bool)).then_some(values)
}

/// Each row of an element, in words.
fn rows(element: &Element, tokenizer: &Tokenizer) -> Result<Vec<String>> {
    let Some(ids) = field(element, &["ids", "tokens", "input_ids", "inputs"]) else {
        bail!("there are no token ids in {}", element.map(Item::spec); "call them `ids`, `tokens` or `input_ids`")
    };
    let beside = |names| field(element, names).filter(|own| own.shape() == ids.shape()).map(Dense::ints);
    let masks: Vec<_> = LOSS_MASKS.iter().filter_map(|name| beside(std::slice::from_ref(name))).collect();
    let labels = beside(&["labels"]);
    let segments = beside(&["segment_ids", "attention_mask"]);
    let positions = beside(&["positions", "position_ids"]);
    let is_trained = |at: usize| {
        let by_labels = labels.iter().map(|labels| labels[at] != IGNORED);
        by_labels.chain(masks.iter().map(|mask| mask[at] != 0)).reduce(|a, b| a && b)
    };
    let segment = |at: usize| segments.as_ref().map_or(1, |segments| segments[at]);
    let is_start = |at: usize| {
        segments.is_none()
            && positions.as_ref().is_some_and(|positions| positions[at] == 0 && positions.get(at + 1) == Some(&1))
    };
    let (length, all, places) = (ids.shape()[ids.rank() - 1].max(1), ids.ints(), (0..ids.size()).collect::<Vec<_>>());
    let row = |row: &[usize]| {
        let mut text = String::new();
        for document in row.chunk_by(|&a, &b| segment(a) == segment(b) && !is_start(b)) {
            if segment(document[0]) == 0 {
                text += &format!("── {} of padding\n", plural(document.len(), "token"));
                continue;
            }
            text += &format!("── a document of {}\n", plural(document.len(), "token"));
            for run in document.chunk_by(|&a, &b| is_trained(a) == is_trained(b)) {
                let words = printable_lines(tokenizer.decode(&all[run[0]..][..run.len()], false)?.as_bytes());
                text += &if is_trained(run[0]) == Some(true) { format!("⟦{words}⟧") } else { words };
            }
            text.extend((!text.ends_with('\n')).then_some('\n'));
        }
        Ok(text)
    };
    places.chunks(length).map(row).collect()
}

pub fn preview_tokens(call: &mut Call, dataset: &Dataset, count: usize) -> Result<Value> {
    let tokenizer = named(call, "tokenizer")?.tokenizer.clone();
    let Some(reader) = call.open(dataset)? else { return Ok(Value::None) };
    let (mut elements, mut shown) = (reader.elements(count as u64), 0);
    while shown < count
        && let Some(element) = elements.next().transpose()?
    {
        for row in rows(&element, &tokenizer)?.into_iter().take(count - shown) {
            call.session.print(&format!("══ row {shown}\n{row}"))?;
            shown += 1;
        }
    }
    Ok(Value::None)
}
