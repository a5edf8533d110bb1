//! How a record's messages, prompt and answers make one chat, where they may repeat each other.

use super::message::is_assistants;
use crate::error::{Result, ensure};
use crate::formats::tokenizer::json::Json;

/// Whether the two say the same in the same role, whatever else they carry.
pub fn is_same(a: &Json, b: &Json) -> bool {
    ["role", "content", "tool_calls"].iter().all(|key| match (a.get(key), b.get(key)) {
        (Json::Text(a), Json::Text(b)) => a.trim() == b.trim(),
        (a, b) => a == b,
    })
}

pub fn shared_length(a: &[Json], b: &[Json]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| is_same(a, b)).count()
}

/// Whether `messages` hold the last message of the `prompt`.
fn repeats(messages: &[Json], prompt: &[Json]) -> bool {
    prompt.last().is_some_and(|last| messages.iter().any(|message| is_same(message, last)))
}

/// How many of the `messages` come before `ending`, if they end in it.
fn length_before(messages: &[Json], ending: &[Json]) -> Option<usize> {
    let start = messages.len().checked_sub(ending.len()).filter(|_| !ending.is_empty())?;
    (shared_length(&messages[start..], ending) == ending.len()).then_some(start)
}

pub struct Joined {
    pub messages: Vec<Json>,
    /// How many of them are the prompt, which isn't trained on.
    pub prompt_length: usize,
}

/// The parts of a chat that a record holds. Any may be empty.
pub struct Layout {
    pub listed: Vec<Json>,
    pub prompt: Vec<Json>,
    /// Whether the prompt was plain text. Beside a whole chat, such a prompt is only its summary.
    pub is_prompt_plain: bool,
}

impl Layout {
    pub fn without_answer(self) -> Joined {
        let Layout { listed, prompt, .. } = self;
        // Messages that begin with an answer go on from the prompt.
        if listed.first().is_some_and(|first| !is_assistants(first)) || repeats(&listed, &prompt) {
            return Joined { messages: listed, prompt_length: 0 };
        }
        let prompt_length = if listed.is_empty() { 0 } else { prompt.len() };
        Joined { messages: [prompt, listed].concat(), prompt_length }
    }

    /// With the `answer` from the field `name`. `rival` is the other answer of a pair.
    pub fn with_answer(self, name: &str, answer: Vec<Json>, rival: Option<Vec<Json>>) -> Result<Joined> {
        let Layout { listed, mut prompt, is_prompt_plain } = self;
        // The list of messages may be the prompt, or the whole chat once more.
        match length_before(&listed, &answer).or_else(|| length_before(&listed, rival.as_ref()?)) {
            Some(start) if rival.is_none() => {
                let is_split_there = prompt.len() == start && shared_length(&prompt, &listed) == start;
                return Ok(Joined { messages: listed, prompt_length: if is_split_there { start } else { 0 } });
            }
            Some(0) => {}
            Some(start) => prompt = listed[..start].to_vec(),
            None if listed.last().is_some_and(is_assistants) => {
                ensure!(
                    rival.is_some() && !prompt.is_empty(),
                    "this record's messages end in one answer, and its `{name}` is another"; "pass only one of them"
                );
            }
            None if listed.is_empty() => {}
            None => prompt = listed,
        }
        let begins_with_answer = answer.first().is_none_or(is_assistants);
        if !begins_with_answer && (is_prompt_plain || prompt.is_empty() || repeats(&answer, &prompt)) {
            // The answer is a whole chat. What both answers share is its prompt, or else all but its last turn.
            let begins_with_prompt = !prompt.is_empty() && shared_length(&prompt, &answer) == prompt.len();
            let last = answer.len() - 1;
            let prompt_length = match rival {
                Some(rival) => shared_length(&answer, &rival).min(last),
                None if begins_with_prompt => prompt.len(),
                None => last,
            };
            return Ok(Joined { messages: answer, prompt_length });
        }
        ensure!(
            !prompt.is_empty(), "this record has `{name}` but no `prompt`";
            "add one, or give whole chats as lists of messages"
        );
        let prompt_length = prompt.len();
        prompt.extend(answer);
        Ok(Joined { messages: prompt, prompt_length })
    }
}
