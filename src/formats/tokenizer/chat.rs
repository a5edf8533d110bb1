//! A chat as token ids, with a mask of those that the assistant gives.
//!
//! Unicode's noncharacters serve as marks on the way through the template. Any in a user's text are escaped first.

use std::ops::Range;
use std::sync::Arc;

use minijinja::Value;
use regex::Regex;

use super::conversation::{Conversation, is_assistants};
use super::json::Json;
use super::template::{GENERATION, Template};
use super::{Model, Specials, Tokenizer, offsets};
use crate::error::{Culprit, Result, ensure, fault};

/// Breaks the spelling of a special token in a message.
const BREAK: char = '\u{fdd0}';
/// With a digit, stands for one of these marks in a user's own text.
const LITERAL: char = '\u{fdd1}';
/// Around the number of a message, and `<` or `>` for an end of its content.
const MARK: char = '\u{fdd2}';

type Span = Range<usize>;

pub struct Chat {
    tokenizer: Arc<Tokenizer>,
    usual: Template,
    with_tools: Option<Template>,
    variables: Vec<(String, Value)>,
    /// Any special token, the longest first.
    special: Regex,
}

/// The text of a chat whose variables and escapes are settled.
struct Rendering<'a> {
    chat: &'a Chat,
    template: &'a Template,
    messages: Vec<Value>,
    tools: Value,
}

fn is_mark(letter: char) -> bool {
    (BREAK..=GENERATION[1]).contains(&letter)
}

fn unescaped(text: &str) -> String {
    let mut letters = text.chars().filter(|&letter| letter != BREAK);
    let next = || match letters.next()? {
        LITERAL => char::from_u32(BREAK as u32 + letters.next()?.to_digit(10)?),
        letter => Some(letter),
    };
    std::iter::from_fn(next).collect()
}

fn common_prefix(a: &str, b: &str) -> usize {
    a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count())
}

impl Chat {
    pub fn new(
        tokenizer: Arc<Tokenizer>,
        model: &Model,
        template: Option<&str>,
        variables: &[(String, Json)],
    ) -> Result<Chat> {
        let named = |name: &str| model.templates.iter().find(|(own, _)| own == name).map(|(_, source)| &**source);
        let Some(usual) = template.or(named("default")) else {
            let error =
                fault!("this tokenizer has no chat template"; "name the folder of a chat model, or pass `template=`");
            return Err(error.blaming(Culprit::Script));
        };
        let mut specials: Vec<_> =
            tokenizer.specials().iter().map(|(token, _)| &**token).filter(|token| !token.is_empty()).collect();
        specials.sort_by_key(|token| std::cmp::Reverse(token.len()));
        let pattern = specials.into_iter().map(regex::escape).chain([r"[^\s\S]".into()]).collect::<Vec<_>>().join("|");
        let special = regex::RegexBuilder::new(&pattern).size_limit(1 << 28).build();
        let roles = model.roles.iter().map(|(role, text, _)| (role.to_string(), Value::from(text.clone())));
        Ok(Chat {
            usual: Template::new(usual)?,
            with_tools: named("tool_use").filter(|_| template.is_none()).map(Template::new).transpose()?,
            variables: roles
                .chain(variables.iter().map(|(name, value)| (name.clone(), value.to_value(&str::to_owned))))
                .collect(),
            special: special.map_err(|_| fault!("this tokenizer has too many special tokens"))?,
            tokenizer,
        })
    }

    fn escaped(&self, text: &str) -> String {
        let literal =
            |letter| if is_mark(letter) { format!("{LITERAL}{}", letter as u32 - BREAK as u32) } else { letter.into() };
        let text = if text.contains(is_mark) { text.chars().map(literal).collect() } else { text.to_owned() };
        let broken = |found: &regex::Captures| found[0].chars().flat_map(|letter| [BREAK, letter]).collect::<String>();
        if self.special.is_match(&text) { self.special.replace_all(&text, broken).into() } else { text }
    }

    /// The ids, and the mask.
    pub fn encode(&self, conversation: &Conversation, add_generation_prompt: bool) -> Result<(Vec<i64>, Vec<bool>)> {
        let escape = |text: &str| self.escaped(text);
        let has_tools = !matches!(&conversation.tools, Json::Null) && conversation.tools != Json::List(vec![]);
        let rendering = Rendering {
            chat: self,
            template: self.with_tools.as_ref().filter(|_| has_tools).unwrap_or(&self.usual),
            messages: conversation.messages.iter().map(|message| message.to_value(&escape)).collect(),
            tools: if has_tools { conversation.tools.to_value(&escape) } else { ().into() },
        };
        let (text, blocks) = rendering.render(&rendering.messages, add_generation_prompt)?;
        let turns: Vec<_> =
            (0..conversation.messages.len()).filter(|&turn| is_assistants(&conversation.messages[turn])).collect();
        let spans = match rendering.template.marks_generation && blocks.len() == turns.len() {
            true => blocks.into_iter().map(|block| block.start..self.end_of_turn(&text, block)).collect(),
            false => rendering.spans(conversation, &turns, &text, add_generation_prompt)?,
        };
        let trained: Vec<_> =
            turns.iter().zip(spans).filter(|(turn, _)| conversation.is_trained[**turn]).map(|(_, span)| span).collect();
        self.tokens(&text, &trained)
    }

    /// Where the special token ends that closes what was `said`, if there is one.
    fn end_of_turn(&self, text: &str, said: Span) -> usize {
        let last = self.special.find_iter(&text[said.clone()]).last();
        if last.is_some_and(|last| text[said.start + last.end()..said.end].trim().is_empty()) {
            return said.end;
        }
        let next = self.special.find_at(text, said.end).filter(|next| text[said.end..next.start()].trim().is_empty());
        next.map_or(said.end, |next| next.end())
    }

    fn tokens(&self, text: &str, trained: &[Span]) -> Result<(Vec<i64>, Vec<bool>)> {
        let (mut ids, mut mask) = (Vec::new(), Vec::new());
        for (part, specials) in self.parts(text) {
            let (plain, first) = (
                if specials == Specials::None { unescaped(&text[part.clone()]) } else { text[part.clone()].into() },
                ids.len(),
            );
            self.tokenizer.encode(&plain, specials, &mut ids)?;
            let within = |at: usize| match &text[part.start..at.clamp(part.start, part.end)] {
                before if specials == Specials::None => unescaped(before).len(),
                before => before.len(),
            };
            let mut spans = trained
                .iter()
                .map(|span| within(span.start)..within(span.end))
                .filter(|span| !span.is_empty())
                .peekable();
            for token in offsets(&self.tokenizer, &plain, &ids[first..])? {
                while spans.next_if(|span| span.end <= token.start).is_some() {}
                mask.push(spans.peek().is_some_and(|span| span.start < token.end.max(token.start + 1)));
            }
        }
        Ok((ids, mask))
    }

    /// Cuts out each stretch between two special tokens that holds an escape.
    fn parts(&self, text: &str) -> Vec<(Span, Specials)> {
        let (mut parts, mut done, mut start) = (Vec::new(), 0, 0);
        let specials = text.contains(is_mark).then(|| self.special.find_iter(text).map(|found| found.range()));
        for special in specials.into_iter().flatten().chain(std::iter::once(text.len()..text.len())) {
            if text[start..special.start].contains(is_mark) {
                parts.extend([(done..start, Specials::Spelt), (start..special.start, Specials::None)]);
                done = special.start;
            }
            start = special.end;
        }
        parts.push((done..text.len(), Specials::Spelt));
        parts.retain(|(part, _)| !part.is_empty());
        parts
    }
}

impl Rendering<'_> {
    /// The text, and where its `generation` blocks are.
    fn render(&self, messages: &[Value], add_generation_prompt: bool) -> Result<(String, Vec<Span>)> {
        let own = [
            ("messages", messages.iter().cloned().collect()),
            ("tools", self.tools.clone()),
            ("documents", ().into()),
            ("add_generation_prompt", add_generation_prompt.into()),
        ];
        let variables = own.into_iter().chain(self.chat.variables.iter().map(|(name, value)| (&**name, value.clone())));
        let marked = self.template.render(Value::from_pairs(variables))?;
        let (mut text, mut blocks) = (String::with_capacity(marked.len()), Vec::new());
        for (position, piece) in marked.split(GENERATION).enumerate() {
            blocks.extend((position % 2 == 1).then(|| text.len()..text.len() + piece.len()));
            text.push_str(piece);
        }
        Ok((text, blocks))
    }

    /// For each message, where its content begins and ends in `text`, as far as marks on it come through the template.
    fn contents(
        &self,
        conversation: &Conversation,
        turns: &[usize],
        text: &str,
        add_generation_prompt: bool,
    ) -> Vec<[Option<usize>; 2]> {
        let (mut messages, unknown) = (self.messages.clone(), vec![[None; 2]; self.messages.len()]);
        for &turn in turns {
            let mut message = conversation.messages[turn].clone();
            let Some(content) = message.get("content").text().filter(|content| !content.trim().is_empty()) else {
                continue;
            };
            let content = self.chat.escaped(content);
            let (start, end) = (content.len() - content.trim_start().len(), content.trim_end().len());
            let marked = format!(
                "{}{MARK}{turn}<{MARK}{}{MARK}{turn}>{MARK}{}",
                &content[..start],
                &content[start..end],
                &content[end..]
            );
            message.set("content", Json::Text(MARK.into()));
            messages[turn] =
                message.to_value(&|own| if own.chars().eq([MARK]) { marked.clone() } else { self.chat.escaped(own) });
        }
        let Ok((marked, _)) = self.render(&messages, add_generation_prompt) else { return unknown };
        let (mut found, mut length) = (unknown.clone(), 0);
        for (position, piece) in marked.split(MARK).enumerate() {
            let mark = piece
                .split_at_checked(piece.len().wrapping_sub(1))
                .and_then(|(turn, side)| Some((turn.parse::<usize>().ok()?, side)));
            match mark.filter(|&(turn, _)| position % 2 == 1 && turn < found.len()) {
                Some((turn, side)) => found[turn][usize::from(side == ">")] = Some(length),
                None if text[length..].starts_with(piece) => length += piece.len(),
                None => return unknown,
            }
        }
        if length == text.len() { found } else { unknown }
    }

    /// Where each of the assistant's `turns` is: from where a model would begin to write, to its end-of-turn token.
    fn spans(
        &self,
        conversation: &Conversation,
        turns: &[usize],
        text: &str,
        add_generation_prompt: bool,
    ) -> Result<Vec<Span>> {
        let (contents, mut spans) =
            (self.contents(conversation, turns, text, add_generation_prompt), Vec::<Span>::new());
        for &turn in turns {
            let done = spans.last().map_or(0, |last| last.end);
            let prompt = self.render(&self.messages[..turn], true).map(|(prompt, _)| prompt);
            let follows_prompt = |prompt: &&String| {
                self.template.has_generation_prompt && text.starts_with(*prompt) && prompt.len() >= done
            };
            let start = prompt.as_ref().ok().filter(follows_prompt).map(String::len);
            let calls = conversation.messages[turn].get("tool_calls");
            let has_calls = *calls != Json::Null && *calls != Json::List(vec![]);
            if let ([first, Some(end)], false) = (contents[turn], has_calls)
                && let Some(start) = start.filter(|&start| start <= first.unwrap_or(end)).or(first)
            {
                spans.push(start..self.chat.end_of_turn(text, start..end));
                continue;
            }
            // What the turn adds to a chat that ends with it is looked for in the whole.
            let (prompt, (through, _)) = (prompt?, self.render(&self.messages[..=turn], false)?);
            let shared = common_prefix(&prompt, &through);
            let cut = self
                .chat
                .special
                .find_iter(&through)
                .find(|special| special.range().contains(&shared))
                .map_or(shared, |special| special.start());
            let said = &through[cut..];
            let ends = self.chat.special.find_iter(said).map(|special| special.end()).collect::<Vec<_>>();
            let lengths = ends.iter().rev().copied().chain(ends.is_empty().then(|| said.trim_end().len()));
            let from = start.unwrap_or(done);
            let span = { lengths }
                .find_map(|length| text[from..].find(&said[..length]).map(|at| from + at..from + at + length));
            // A template may give only the last turn something, such as its thoughts. An earlier one still closes alike.
            let span = span.or_else(|| {
                let (start, closing) = (start?, self.chat.special.find_iter(said).last()?.as_str());
                let (at, _) = text[start..].match_indices(closing).nth(said.matches(closing).count() - 1)?;
                Some(start..start + at + closing.len())
            });
            ensure!(span.is_some(), "cannot tell where the template puts message {turn}"; "pass a `template=` with `{{% generation %}}` around what the assistant says");
            spans.extend(span);
        }
        Ok(spans)
    }
}
