//! One message as data sets store it, made into what transformers gives a template.

use super::forms::nest;
use super::template::Template;
use crate::error::{Result, bail, ensure};
use crate::formats::tokenizer::json::Json;
use crate::wording::excerpt;

/// The names of a message's reasoning. The first is the usual one.
pub const REASONING_KEYS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];

/// The keys by which data sets take a turn out of the loss, each with the value that does so.
const SWITCHES: [(&str, bool); 7] = [
    ("weight", false),
    ("loss_mask", false),
    ("step_loss_mask", false),
    ("loss", false),
    ("train", false),
    ("training", false),
    ("masked", true),
];

/// The usual roles, each with what else data sets call it.
const ROLES: [(&str, &[&str]); 4] = [
    ("system", &[]),
    ("user", &["human"]),
    ("assistant", &["gpt", "chatgpt", "bot", "model", "ai", "bard", "bing", CALL_ROLE, "tool_call"]),
    ("tool", &["observation", "function_response", "tool_response", "tool_result"]),
];

/// ShareGPT's speaker of a call, whose text is the call as JSON.
const CALL_ROLE: &str = "function_call";

pub fn plain(role: &str, content: &str) -> Json {
    Json::object([("role", role.into()), ("content", content.into())])
}

/// It must have been through [`standard`].
pub fn is_assistants(message: &Json) -> bool {
    message.get("role").text() == Some("assistant")
}

pub fn is_switched_off(message: &Json) -> bool {
    SWITCHES.iter().any(|&(key, off)| {
        let flag = match message.get(key) {
            Json::Bool(flag) => *flag,
            Json::Int(number) => *number != 0,
            Json::Float(number) => *number != 0.0,
            Json::Text(word) if !word.is_empty() => !["0", "0.0", "false"].contains(&&*word.to_lowercase()),
            _ => return false,
        };
        flag == off
    })
}

/// Replaces JSON text by the value that it spells. Blank text is null.
pub fn decode(value: &mut Json, name: &str) -> Result<()> {
    if let Json::Text(text) = value {
        let is_blank = text.trim().is_empty();
        *value =
            if is_blank { Json::Null } else { Json::parse(text.as_bytes()).map_err(|error| error.within(name))? };
    }
    Ok(())
}

/// A list of objects, from that list, from one object alone, or from the JSON text of either or of each object.
pub fn objects(mut list: Json, name: &str) -> Result<Vec<Json>> {
    decode(&mut list, name)?;
    let mut items = match list {
        Json::Null => vec![],
        Json::List(items) => items,
        other => vec![other],
    };
    for item in &mut items {
        decode(item, name)?;
        ensure!(item.is_object(), "{name} holds something other than objects"; "give it a list of objects");
    }
    Ok(items)
}

/// Any role is passed on, as transformers does. But a slip in the assistant's would quietly leave its turns untrained.
fn standard_role(given: &str, template: &Template) -> Result<String> {
    let lower = given.trim().to_lowercase();
    match ROLES.iter().find(|(role, others)| *role == lower || others.contains(&&*lower)) {
        Some(&(role, _)) if role == "assistant" || role == given || !template.quotes(given) => return Ok(role.into()),
        _ if template.quotes(given) => return Ok(given.into()),
        _ => {}
    }
    let shown = excerpt(given.as_bytes(), 40);
    let is_name = !given.is_empty() && given.chars().all(|letter| letter.is_alphanumeric() || " _-.".contains(letter));
    ensure!(is_name, "a message has the role {shown}, which is not a name"; "use system, user, assistant or tool");
    let is_slip = strsim::damerau_levenshtein(&lower, "assistant") <= 2;
    ensure!(!is_slip, "a message has the role {shown}, which isn't trained on"; "spell it `assistant`");
    Ok(if ["developer", "ipython", "function"].contains(&&*lower) { lower } else { given.into() })
}

/// The calls in a text like ShareGPT's, which may follow a thought or lie in tags.
fn calls_in(text: &str) -> Result<(String, Json)> {
    let (thought, rest) = text.find("</think>").map_or(("", text), |at| text.split_at(at + "</think>".len()));
    let mut calls = Vec::new();
    for part in rest.split("</tool_call>") {
        calls.extend(objects(part.trim().trim_start_matches("<tool_call>").into(), "the text of a call")?);
    }
    calls.iter_mut().for_each(nest);
    Ok((thought.to_owned(), Json::List(calls)))
}

pub fn standard(mut message: Json, template: &Template) -> Result<Json> {
    if let Json::Object(fields) = &mut message {
        fields.retain(|(_, value)| !value.is_null());
    }
    for (key, other) in [("role", "from"), ("content", "value")] {
        if !message.has(key) && message.has(other) {
            let value = message.take(other);
            message.set(key, value);
        }
    }
    let Some(given) = message.get("role").text().map(String::from) else {
        bail!("a message has neither a `role` nor a `from`"; "write it like `{{role: \"user\", content: \"Hi\"}}`")
    };
    message.set("role", Json::Text(standard_role(&given, template)?));

    if let (CALL_ROLE | "tool_call", Json::Text(text)) = (&*given.to_lowercase(), message.get("content"))
        && !message.has("tool_calls")
    {
        let (thought, calls) = calls_in(text)?;
        message.set("content", Json::Text(thought));
        message.set("tool_calls", calls);
    }
    let mut calls = objects(message.take("tool_calls"), "`tool_calls`")?;
    // This is what OpenAI had before `tool_calls`.
    if calls.is_empty() && message.has("function_call") {
        calls = objects(message.get("function_call").clone(), "`function_call`")?;
        calls.iter_mut().for_each(nest);
    }
    if !calls.is_empty() {
        message.set("tool_calls", Json::List(calls));
    }
    if let Some(reasoning) = REASONING_KEYS.iter().find(|key| message.has(key)).map(|key| message.get(key).clone()) {
        if !message.has("thinking") {
            message.set("thinking", reasoning.clone());
        }
        message.set("reasoning_content", reasoning);
    }
    Ok(message)
}
