//! Chats in the shapes that datasets have them, as the messages that a template takes.

use super::json::Json;
use crate::error::{Result, bail, ensure};
use crate::wording::excerpt;

/// Each with what else datasets call it.
const ROLES: [(&str, &[&str]); 7] = [
    ("system", &[]),
    ("developer", &[]),
    ("user", &["human"]),
    ("assistant", &["gpt", "chatgpt", "bot", "model"]),
    ("tool", &["observation"]),
    ("ipython", &[]),
    ("function", &[]),
];

#[derive(Default)]
pub struct Conversation {
    pub messages: Vec<Json>,
    /// For each message, whether the model learns to give it.
    pub is_trained: Vec<bool>,
    pub tools: Json,
}

fn message(role: &str, content: &str) -> Json {
    Json::Object(vec![("role".into(), Json::Text(role.into())), ("content".into(), Json::Text(content.into()))])
}

/// A field that holds a list may hold its JSON text instead.
fn list(field: &Json) -> Result<Json> {
    match field {
        Json::Text(text) if text.trim().is_empty() => Ok(Json::Null),
        Json::Text(text) => Json::parse(text.as_bytes()),
        other => Ok(other.clone()),
    }
}

fn role_called(name: &str) -> Option<&'static str> {
    let is_it = |own: &&str| own.eq_ignore_ascii_case(name);
    ROLES.iter().find(|(role, others)| is_it(role) || others.iter().any(is_it)).map(|&(role, _)| role)
}

fn standard(mut turn: Json) -> Result<Json> {
    if let (Json::Null, Some(from), Some(value)) = (turn.get("role"), turn.get("from").text(), turn.get("value").text())
    {
        let weight = turn.get("weight").clone();
        turn = message(from, value);
        turn.set("weight", weight);
    }
    let Some(said) = turn.get("role").text() else {
        bail!("a message has neither a `role` nor a `from` and a `value`"; "write it like `{{role: \"user\", content: \"Hi\"}}`")
    };
    let Some(role) = role_called(said) else {
        bail!("a message has the unknown role {}", excerpt(said.as_bytes(), 40); "use system, user, assistant or tool")
    };
    turn.set("role", Json::Text(role.into()));
    Ok(turn)
}

impl Conversation {
    /// `answer` names the field of the record `chat` that follows the prompt.
    pub fn of(chat: &Json, answer: &str) -> Result<Conversation> {
        let mut own = Conversation { tools: list(chat.get("tools"))?, ..Conversation::default() };
        let listed = ["messages", "conversations", "conversation"]
            .map(|key| chat.get(key))
            .into_iter()
            .find(|list| **list != Json::Null);
        let prompt = listed.map(list).transpose()?.unwrap_or_else(|| chat.get("prompt").clone());
        match chat.get(answer) {
            Json::Null if prompt == Json::Null => {
                bail!("this record holds no chat"; "give it `messages`, `conversations`, or `prompt` and `completion`, or `chosen` and `rejected`")
            }
            Json::Null => own.add(&prompt, listed.is_none().then_some("user"), true)?,
            whole @ Json::List(turns) if turns.first().is_some_and(|first| !is_assistants(first)) => {
                // It repeats its prompt, so only its last turn is the answer.
                own.add(whole, None, false)?;
                own.is_trained[turns.len() - 1] = is_assistants(&turns[turns.len() - 1]);
            }
            completion => {
                ensure!(prompt != Json::Null, "this record has `{answer}` but no `prompt`"; "add one, or give whole chats as lists of messages");
                own.add(&prompt, Some("user"), false)?;
                own.add(completion, Some("assistant"), true)?;
            }
        }
        ensure!(!own.messages.is_empty(), "this chat has no messages"; "filter it out");
        if let Some(system) = chat
            .get("system")
            .text()
            .filter(|text| !text.is_empty() && own.messages[0].get("role").text() != Some("system"))
        {
            own.messages.insert(0, message("system", system));
            own.is_trained.insert(0, false);
        }
        Ok(own)
    }

    /// Plain text is one message with the `role`.
    fn add(&mut self, turns: &Json, role: Option<&str>, may_be_trained: bool) -> Result<()> {
        let turns = match (turns, role) {
            (Json::List(turns), _) => turns.clone(),
            (Json::Text(text), Some(role)) => vec![message(role, text)],
            (Json::Object(_), Some(_)) => vec![turns.clone()],
            _ => {
                bail!("a chat is a list of messages, and this is not"; "write it like `[{{role: \"user\", content: \"Hi\"}}]`")
            }
        };
        for turn in turns {
            let turn = standard(turn)?;
            let has_no_weight = matches!(*turn.get("weight"), Json::Int(0) | Json::Float(0.0));
            self.is_trained.push(may_be_trained && is_assistants(&turn) && !has_no_weight);
            self.messages.push(turn);
        }
        Ok(())
    }
}

pub(super) fn is_assistants(turn: &Json) -> bool {
    turn.get("role").text().or(turn.get("from").text()).and_then(role_called) == Some("assistant")
}
