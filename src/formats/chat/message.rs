//! One message as data sets store it, made into what transformers gives a template.

use super::forms::{function_of, json_text, nest};
use super::parts::taken_apart;
use super::template::Template;
use crate::error::{Result, bail, ensure};
use crate::formats::tokenizer::json::Json;
use crate::wording::{excerpt, names};

/// The names of a message's reasoning. The first is the usual one.
pub const REASONING_KEYS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];

/// Keys whose values say what something is, and which templates compare with their own words.
pub const LABEL_KEYS: [&str; 6] = ["type", "role", "name", "id", "tool_call_id", "tool_use_id"];

/// The keys by which data sets take a turn out of the loss, each with the value that does so.
const SWITCHES: [(&str, bool); 8] = [
    ("weight", false),
    ("loss_mask", false),
    ("step_loss_mask", false),
    ("loss", false),
    ("train", false),
    ("training", false),
    ("trainable", false),
    ("masked", true),
];

/// The usual roles, each with what else data sets call it.
const ROLES: [(&str, &[&str]); 4] = [
    ("system", &[]),
    ("user", &["human"]),
    ("assistant", &["gpt", "chatgpt", "bot", "model", "ai", "bard", "bing", CALL_ROLE, "tool_call"]),
    ("tool", &["observation", "function", "function_response", "tool_response", "tool_result"]),
];

/// ShareGPT's speaker of a call, whose text is the call as JSON.
const CALL_ROLE: &str = "function_call";

pub fn plain(role: &str, content: &str) -> Json {
    Json::object([("role", role.into()), ("content", content.into())])
}

/// The usual name of a role that has one.
pub fn usual_role(given: &str) -> Option<&'static str> {
    let is_it = |name: &&str| name.eq_ignore_ascii_case(given.trim());
    ROLES.iter().find(|(role, others)| is_it(role) || others.iter().any(is_it)).map(|&(role, _)| role)
}

pub fn is_assistants(message: &Json) -> bool {
    message.get("role").text().and_then(usual_role) == Some("assistant")
}

/// Whether an object is plainly a message, and not other data with a `role`.
pub fn is_message(object: &Json) -> bool {
    let speaker = object.get("role").text().or(object.get("from").text());
    speaker.and_then(usual_role).is_some() && ["content", "value", "tool_calls"].iter().any(|key| object.has(key))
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
fn standard_role(given: &str, is_sharegpt: bool, template: &Template) -> Result<String> {
    let lower = given.trim().to_lowercase();
    let is_known = template.quotes(given);
    match usual_role(given) {
        // A template may quote its own name for the assistant only to print it.
        Some("assistant") if !is_known || template.quotes("assistant") => return Ok("assistant".into()),
        // One that names no role for results prints whichever it is given.
        Some("tool") if !is_sharegpt && lower != "tool" && !template.quotes("tool") => return Ok(given.into()),
        Some(role) if !is_known => return Ok(role.into()),
        _ if is_known => return Ok(given.into()),
        _ => {}
    }
    let shown = excerpt(given.as_bytes(), 40);
    let is_name = !given.is_empty() && given.chars().all(|letter| letter.is_alphanumeric() || " _-.".contains(letter));
    ensure!(is_name, "a message has the role {shown}, which is not a name"; "use system, user, assistant or tool");
    let is_slip = strsim::damerau_levenshtein(&lower, "assistant") <= 2;
    ensure!(!is_slip, "a message has the role {shown}, which isn't trained on"; "spell it `assistant`");
    Ok(if ["developer", "ipython"].contains(&&*lower) { lower } else { given.into() })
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

/// Gives a call its `arguments`, which may be called otherwise, or be left out if there are none.
fn name_arguments(call: &mut Json) {
    let function = function_of(call);
    let is_given = |value: &Json| !value.is_null() && value.text().is_none_or(|text| !text.trim().is_empty());
    if !is_given(function.get("arguments")) {
        let other = ["parameters", "args", "input"].into_iter().find(|key| is_given(function.get(key)));
        let arguments = other.map_or(Json::Object(vec![]), |key| function.take(key));
        function.set("arguments", arguments);
    }
}

/// A message whose words are under a key that nothing reads would be trained on as an empty one.
fn require_readable_words(message: &Json, template: &Template) -> Result<()> {
    if ["content", "tool_calls", "reasoning_content"].iter().any(|key| message.has(key)) {
        return Ok(());
    }
    let has_words = |value: &Json| value.text().map_or(!value.items().is_empty(), |text| !text.is_empty());
    let is_label = |key: &str| LABEL_KEYS.contains(&key) || SWITCHES.iter().any(|(switch, _)| *switch == key);
    let others = message.fields().iter().filter(|(key, value)| has_words(value) && !is_label(key));
    let keys: Vec<_> = others.map(|(key, _)| key).collect();
    ensure!(
        keys.is_empty() || keys.iter().any(|key| template.source.contains(&**key)),
        "a message has no `content`, but has {}", names(keys); "rename the key that holds its text"
    );
    Ok(())
}

/// The messages that one stands for.
pub fn standard(mut message: Json, template: &Template) -> Result<Vec<Json>> {
    let is_sharegpt = message.get("role").is_null();
    if let Json::Object(fields) = &mut message {
        fields.retain(|(_, value)| !value.is_null());
    }
    let aliases = [("role", &["from"][..]), ("content", &["value", "text", "message", "parts", "refusal"])];
    for (key, others) in aliases {
        if let Some(other) = others.iter().find(|other| !message.has(key) && message.has(other)) {
            let value = message.take(other);
            message.set(key, value);
        }
    }
    let Some(given) = message.get("role").text().map(String::from) else {
        bail!("a message has neither a `role` nor a `from`"; "write it like `{{role: \"user\", content: \"Hi\"}}`")
    };
    message.set("role", Json::Text(standard_role(&given, is_sharegpt, template)?));
    ensure!(
        !message.get("train_detail").items().iter().any(is_switched_off),
        "`train_detail` switches off a part of a message, and only whole turns can be";
        "switch off the message, or train on all of it"
    );
    if let Some(number @ (Json::Int(_) | Json::Float(_) | Json::Bool(_))) = message.get_mut("content")
        && usual_role(&given) != Some("tool")
    {
        *number = json_text(number);
    }
    taken_apart(message, template)?.into_iter().map(|own| with_calls_and_reasoning(own, &given, template)).collect()
}

/// `given` is the role that the message came with.
fn with_calls_and_reasoning(mut message: Json, given: &str, template: &Template) -> Result<Json> {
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
        calls.iter_mut().for_each(name_arguments);
        message.set("tool_calls", Json::List(calls));
    }
    if let Some(reasoning) = REASONING_KEYS.iter().find(|key| message.has(key)).map(|key| message.get(key).clone()) {
        if !message.has("thinking") {
            message.set("thinking", reasoning.clone());
        }
        message.set("reasoning_content", reasoning);
    }
    require_readable_words(&message, template).map(|()| message)
}
