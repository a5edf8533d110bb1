//! Content that is a list of parts, as OpenAI's, Anthropic's and Google's services have it.

use super::message::is_switched_off;
use super::template::Template;
use crate::error::{Result, ensure};
use crate::formats::tokenizer::json::Json;

/// What the type of a part begins or ends with, if it holds something other than text.
const MEDIA: [&str; 5] = ["image", "audio", "video", "file", "document"];

pub fn is_text_part(part: &Json) -> bool {
    part.has("text") && matches!(part.get("type").text(), None | Some("text" | "input_text" | "output_text"))
}

/// The type of a part that is an image, a sound or the like.
pub fn medium_of(part: &Json) -> Option<&str> {
    part.get("type").text().filter(|kind| MEDIA.iter().any(|medium| kind.starts_with(medium) || kind.ends_with(medium)))
}

/// Whether content is neither text nor parts, as a tool's result often isn't.
pub fn is_data(content: &Json) -> bool {
    let is_part = |item: &Json| item.text().is_some() || is_text_part(item) || medium_of(item).is_some();
    match content {
        Json::Null | Json::Text(_) => false,
        Json::List(items) => !items.is_empty() && !items.iter().any(is_part),
        _ => true,
    }
}

/// The messages that one stands for. Parts that are calls, results or reasoning go where a template looks for those,
/// unless the `template` knows them as parts.
pub fn taken_apart(mut message: Json, template: &Template) -> Result<Vec<Json>> {
    let Some(Json::List(parts)) = message.get_mut("content") else { return Ok(vec![message]) };
    let mut kept = Vec::new();
    let mut calls = Vec::new();
    let mut reasoning = String::new();
    let mut messages = Vec::new();
    for mut part in std::mem::take(parts) {
        ensure!(
            !(is_text_part(&part) && is_switched_off(&part)),
            "a part of a message is switched off, and only whole turns can be";
            "switch off the message, or train on all of it"
        );
        if part.fields().len() == 1 && is_text_part(&part) {
            part.set("type", "text".into());
        }
        match part.get("type").text().filter(|kind| !is_text_part(&part) && !template.quotes(kind)) {
            Some("tool_use") => calls.push(part),
            Some("thinking") if let Some(text) = part.get("thinking").text() => reasoning.push_str(text),
            Some("tool_result") if part.has("tool_use_id") => messages.push(Json::object([
                ("role", "tool".into()),
                ("tool_call_id", part.take("tool_use_id")),
                ("content", part.take("content")),
            ])),
            _ => kept.push(part),
        }
    }
    let has_moved = !(calls.is_empty() && reasoning.is_empty() && messages.is_empty());
    let is_spent = kept.is_empty() && calls.is_empty() && !messages.is_empty();
    message.set("content", if has_moved && kept.is_empty() { "".into() } else { Json::List(kept) });
    if !calls.is_empty() {
        calls.iter_mut().for_each(super::forms::nest);
        message.set("tool_calls", Json::List(calls));
    }
    if !reasoning.is_empty() {
        message.set("reasoning_content", Json::Text(reasoning));
    }
    messages.extend((!is_spent).then_some(message));
    Ok(messages)
}
