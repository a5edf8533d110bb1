//! A record in any of the layouts that data sets have, as the messages and variables that a template takes.

use super::forms::{function_of, nest};
use super::layouts::{Joined, Layout, is_same, shared_length};
use super::message::{self, decode, is_assistants, is_switched_off, objects};
use super::template::Template;
use crate::error::{Result, bail, ensure};
use crate::formats::tokenizer::json::Json;

/// The names of a list of messages.
pub const LISTS: [&str; 3] = ["messages", "conversations", "conversation"];
/// The other fields that make a record a chat.
const PROMPTS: [&str; 4] = ["prompt", "instruction", "chosen", "rejected"];
/// The fields that any layout may have.
const EXTRAS: [&str; 7] =
    ["completion", "system", "system_prompt", "tools", "functions", "documents", "chat_template_kwargs"];

pub const LAYOUTS: &str = "`messages`, `conversations`, `prompt` and `completion`, or `instruction` and `output`";

/// Which answer of a record follows its prompt.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Only,
    Chosen,
    Rejected,
}

/// Whether a record that `has` those fields holds a chat.
pub fn is_chat(has: impl Fn(&str) -> bool) -> bool {
    LISTS.iter().chain(&PROMPTS).any(|name| has(name))
}

/// Whether the chat is made from the field `name`, in a record that `has` those fields.
pub fn uses_field(name: &str, has: impl Fn(&str) -> bool) -> bool {
    match name {
        "input" | "context" | "history" | "output" => has("instruction"),
        "question" => has("chosen") && !has("prompt"),
        "response" => (has("instruction") || has("prompt")) && !LISTS.iter().any(|list| has(list)),
        _ => [&LISTS[..], &PROMPTS, &EXTRAS].concat().contains(&name),
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Conversation {
    pub messages: Vec<Json>,
    /// For each message, whether the model learns to give it.
    pub is_trained: Vec<bool>,
    /// Its `tools` and `documents`, and its own variables for the template.
    pub variables: Vec<(String, Json)>,
}

/// `{role: [...], content: [...]}` as a list of objects. None for anything else.
fn transposed(columns: &Json) -> Option<Vec<Json>> {
    let Json::List(roles) = [columns.get("role"), columns.get("from")].into_iter().find(|roles| !roles.is_null())?
    else {
        return None;
    };
    let row = |row: usize| {
        let cell = |(key, column): &(String, Json)| Some((key.clone(), column.items().get(row)?.clone()));
        Json::Object(columns.fields().iter().filter_map(cell).collect())
    };
    Some((0..roles.len()).map(row).collect())
}

fn messages_in(text: &str) -> Option<Json> {
    let list = text.starts_with('[').then(|| Json::parse(text.as_bytes()).ok())??;
    list.items().first().is_some_and(message::is_message).then_some(list)
}

/// Takes the parts of a chat out of a record.
struct Fields<'a> {
    record: Json,
    template: &'a Template,
}

impl Fields<'_> {
    fn standard(&self, list: Json, name: &str) -> Result<Vec<Json>> {
        let messages = match transposed(&list) {
            Some(rows) => {
                let is_even = list.fields().iter().all(|(_, column)| column.items().len() == rows.len());
                ensure!(is_even, "the fields of `{name}` differ in length"; "give each a value for every message");
                rows
            }
            None => objects(list, &format!("`{name}`"))?,
        };
        let each = messages.into_iter().map(|own| message::standard(own, self.template));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// The messages of a field, where plain text is one message in the `role`.
    ///
    /// Text may be the JSON of messages. An answer may also just say such JSON, so after a `question` in plain text it
    /// counts only if it repeats that question.
    fn turns(&mut self, name: &str, role: &str, question: Option<&Json>) -> Result<Vec<Json>> {
        match self.record.take(name) {
            Json::Text(text) => {
                let listed = messages_in(&text).map(|list| self.standard(list, name)).transpose()?;
                let is_meant =
                    |listed: &Vec<Json>| question.is_none_or(|own| listed.iter().any(|turn| is_same(turn, own)));
                Ok(listed.filter(is_meant).unwrap_or_else(|| vec![message::plain(role, &text)]))
            }
            number @ (Json::Int(_) | Json::Float(_) | Json::Bool(_)) => {
                self.standard(Json::object([("role", role.into()), ("content", number)]), name)
            }
            list => self.standard(list, name),
        }
    }

    fn listed(&mut self) -> Result<Vec<Json>> {
        let mut found: Option<(&str, Vec<Json>)> = None;
        for name in LISTS {
            let list = self.record.take(name);
            let messages = self.standard(list, name)?;
            match &found {
                _ if messages.is_empty() => {}
                None => found = Some((name, messages)),
                Some((first, known)) => {
                    ensure!(
                        known.len() == messages.len() && shared_length(known, &messages) == known.len(),
                        "this record has one chat in `{first}` and another in `{name}`"; "pass only one of them"
                    );
                }
            }
        }
        Ok(found.map(|(_, messages)| messages).unwrap_or_default())
    }

    /// Its `prompt`, or Alpaca's: pairs in `history`, and then the `instruction` above its `input`.
    fn prompt(&mut self) -> Result<Vec<Json>> {
        let Json::Text(instruction) = self.record.take("instruction") else {
            return self.turns(if self.record.has("prompt") { "prompt" } else { "question" }, "user", None);
        };
        let mut history = self.record.take("history");
        decode(&mut history, "`history`")?;
        let mut messages = Vec::new();
        for pair in history.items() {
            let [Json::Text(question), Json::Text(answer)] = pair.items() else {
                bail!("`history` holds something other than pairs of texts"; "write it like `[[\"Hi\", \"Hello\"]]`")
            };
            messages.extend([message::plain("user", question), message::plain("assistant", answer)]);
        }
        let more = ["input", "context"].into_iter().filter_map(|name| self.record.get(name).text());
        let lines: Vec<_> = [&*instruction].into_iter().chain(more).filter(|line| !line.trim().is_empty()).collect();
        messages.push(message::plain("user", &lines.join("\n")));
        Ok(messages)
    }

    fn chat(&mut self, answer: Answer) -> Result<Joined> {
        let has_history = self.record.has("history");
        let is_plain_text = |name| self.record.get(name).text().is_some_and(|text| messages_in(text).is_none());
        let is_prompt_plain = ["prompt", "instruction", "question"].into_iter().any(is_plain_text);
        let layout = Layout { listed: self.listed()?, prompt: self.prompt()?, is_prompt_plain };
        let (names, rival): (&[&str], _) = match answer {
            Answer::Only => (&["completion", "output", "response"], None),
            Answer::Chosen => (&["chosen"], Some("rejected")),
            Answer::Rejected => (&["rejected"], Some("chosen")),
        };
        let Some(name) = names.iter().find(|name| !self.record.get(name).is_null()) else {
            ensure!(answer == Answer::Only, "this record has no `{}`", names[0]; "filter it out");
            return Ok(layout.without_answer());
        };
        let question = layout.prompt.last().filter(|_| is_prompt_plain);
        let own = self.turns(name, "assistant", question)?;
        let rival = rival.map(|name| self.turns(name, "assistant", question)).transpose()?;
        let mut joined = layout.with_answer(name, own, rival.filter(|rival| !rival.is_empty()))?;
        // Alpaca's earlier answers are trained on too.
        if has_history && answer == Answer::Only {
            joined.prompt_length = 0;
        }
        Ok(joined)
    }

    fn variables(&mut self) -> Result<Vec<(String, Json)>> {
        let mut own = self.record.take("chat_template_kwargs");
        decode(&mut own, "`chat_template_kwargs`")?;
        let mut variables = own.fields().to_vec();
        let mut tools = objects(self.record.take("tools"), "`tools`")?;
        if tools.is_empty() {
            // This is what OpenAI had before `tools`.
            tools = objects(self.record.take("functions"), "`functions`").unwrap_or_default();
            tools.iter_mut().for_each(nest);
        }
        for tool in &mut tools {
            if let Some(parameters) = function_of(tool).get_mut("parameters") {
                decode(parameters, "`parameters`")?;
            }
        }
        // Many data sets have `documents` of another kind, which no template takes.
        let documents = objects(self.record.take("documents"), "`documents`").unwrap_or_default();
        for (name, items) in [("tools", tools), ("documents", documents)] {
            variables.extend((!items.is_empty()).then(|| (name.into(), Json::List(items))));
        }
        Ok(variables)
    }
}

impl Conversation {
    /// The `template` tells which roles have a meaning of their own.
    pub fn of(record: Json, answer: Answer, template: &Template) -> Result<Conversation> {
        let mut fields = Fields { record, template };
        let Joined { mut messages, mut prompt_length } = fields.chat(answer)?;
        ensure!(!messages.is_empty(), "this record holds no chat"; "filter it out, or give it {LAYOUTS}");
        let system = ["system", "system_prompt"].into_iter().filter_map(|name| fields.record.get(name).text());
        if let Some(system) = system.into_iter().find(|text| !text.is_empty())
            && messages[0].get("role").text() != Some("system")
        {
            messages.insert(0, message::plain("system", system));
            prompt_length += 1;
        }
        let is_trained = |(number, own)| number >= prompt_length && is_assistants(own) && !is_switched_off(own);
        let is_trained = messages.iter().enumerate().map(is_trained).collect();
        Ok(Conversation { messages, is_trained, variables: fields.variables()? })
    }

    pub fn has_tools(&self) -> bool {
        self.variables.iter().any(|(name, _)| name == "tools")
    }
}
