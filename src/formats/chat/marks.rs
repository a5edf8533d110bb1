//! Marks around what each speaker says, which come through a template and show where it puts those words.
//!
//! A mark is made of Unicode's noncharacters: the digits of a passage's number, and then which of its ends this is.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use minijinja::Value;
use regex::Regex;

use super::message::{LABEL_KEYS, REASONING_KEYS, is_assistants};
use super::parts::is_text_part;
use super::python::is_space;
use super::template::value_of;
use crate::error::{Result, fault};
use crate::formats::tokenizer::json::Json;

/// Sixteen digits begin here.
const ZERO: char = '\u{fdd0}';
const OPEN: char = '\u{fde0}';
const CLOSE: char = '\u{fde1}';
pub const GENERATION_START: char = '\u{fde2}';
pub const GENERATION_END: char = '\u{fde3}';
/// The byte that every mark's characters begin with.
const LEAD: u8 = 0xef;

pub fn is_mark(letter: char) -> bool {
    (ZERO..=GENERATION_END).contains(&letter)
}

#[derive(Clone, Copy, PartialEq)]
pub struct Speaker {
    pub message: usize,
    /// False too for a tool's result that an assistant's message carries.
    pub is_assistant: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    /// The text of one part, in content that is a list of them.
    TextOfPart,
    Reasoning,
    /// The name or an argument of the call with this number.
    Call(usize),
    /// A call's arguments, where they are JSON text.
    Arguments(usize),
    /// Stands in for the words of a message that has none.
    Filler,
    /// The spelling of a special token, which is to stay text.
    Special,
    Other,
}

/// A stretch of a chat's own text, between two marks.
pub struct Passage<'a> {
    pub text: &'a str,
    pub kind: Kind,
    /// None for what is in no message, such as a tool's description.
    pub speaker: Option<Speaker>,
}

/// Where a chat's text is cut into passages, for one template and tokenizer.
pub struct Cuts {
    pattern: Regex,
    /// The special tokens that stay text.
    kept_as_text: HashSet<String>,
    /// The special tokens by which the template takes an answer apart, such as the end of its reasoning.
    parsed_in_answers: HashSet<String>,
}

/// A pattern for any of the `words`, or else for `others`.
pub fn any_of<'a>(words: impl IntoIterator<Item = &'a str>, others: &str) -> Result<Regex> {
    let mut words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    let choices: Vec<_> = words.into_iter().map(regex::escape).chain([others.into()]).collect();
    let pattern = regex::RegexBuilder::new(&choices.join("|")).size_limit(1 << 28).build();
    pattern.map_err(|_| fault!("this tokenizer has too many special tokens"))
}

/// A pattern that nothing matches.
pub const NOTHING: &str = r"[^\s\S]";

impl Cuts {
    /// A template may test for a tag such as `</think>`, or split at it and trim the halves. So a tag that its `source`
    /// quotes is left outside the marks.
    pub fn new(source: &str, kept_as_text: &[&str]) -> Result<Cuts> {
        let captured = |pattern: &str| {
            let pattern = Regex::new(pattern).expect("a valid pattern");
            let matches = pattern.captures_iter(source).filter_map(|found| found.get(1));
            matches.map(|found| found.as_str()).collect::<Vec<_>>()
        };
        let tags = captured(r#"['"](<[^<>'"\s\\]+>|\[/?[A-Z_]+\]|/\w+)['"]"#);
        let separators = captured(r#"(?:split|partition)\(\s*['"]([^'"]+)['"]"#);
        Ok(Cuts {
            pattern: any_of(tags.into_iter().chain(kept_as_text.iter().copied()), NOTHING)?,
            kept_as_text: kept_as_text.iter().copied().map(String::from).collect(),
            parsed_in_answers: separators.into_iter().map(String::from).collect(),
        })
    }
}

/// Makes the values of one chat for a template, with marks in them.
pub struct Marker<'a> {
    cuts: &'a Cuts,
    pub passages: Vec<Passage<'a>>,
}

impl<'a> Marker<'a> {
    pub fn new(cuts: &'a Cuts) -> Marker<'a> {
        Marker { cuts, passages: Vec::new() }
    }

    /// With `has_filler`, an empty passage is put at the end of its text.
    pub fn message(&mut self, message: &'a Json, number: usize, has_filler: bool) -> Value {
        let speaker = Speaker { message: number, is_assistant: is_assistants(message) };
        let tool = Speaker { is_assistant: false, ..speaker };
        let mut fields = Vec::with_capacity(message.fields().len() + 1);
        for (key, value) in message.fields() {
            let marked = match (&**key, value) {
                ("content", Json::Text(text)) => self.text(text, speaker, Kind::Text, has_filler),
                ("content", _) => self.content(value, speaker, Kind::Other, has_filler),
                ("tool_calls", Json::List(calls)) => {
                    calls.iter().enumerate().map(|(number, call)| self.call(call, number, speaker)).collect()
                }
                ("tool_responses", _) => self.content(value, tool, Kind::Other, false),
                (key, Json::Text(text)) if REASONING_KEYS.contains(&key) => {
                    self.text(text, speaker, Kind::Reasoning, false)
                }
                _ => self.unspoken(value, Some(speaker)),
            };
            fields.push((&**key, marked));
        }
        if has_filler && !message.has("content") {
            fields.push(("content", self.text("", speaker, Kind::Text, true)));
        }
        Value::from_pairs(fields)
    }

    /// A value in which only the special tokens are marked.
    pub fn unspoken(&mut self, value: &'a Json, speaker: Option<Speaker>) -> Value {
        value_of(value, &mut |text| self.marked(text, speaker, None))
    }

    fn content(&mut self, value: &'a Json, speaker: Speaker, kind: Kind, has_filler: bool) -> Value {
        match value {
            Json::Text(text) => self.text(text, speaker, kind, has_filler && kind == Kind::TextOfPart),
            Json::List(items) => items.iter().map(|item| self.content(item, speaker, kind, has_filler)).collect(),
            Json::Object(fields) => {
                let is_text = is_text_part(value);
                let is_in_call = matches!(kind, Kind::Call(_));
                let field = |(key, value): &'a (String, Json)| {
                    let marked = match &**key {
                        _ if is_in_call => self.content(value, speaker, kind, false),
                        "text" if is_text => self.content(value, speaker, Kind::TextOfPart, has_filler),
                        key if REASONING_KEYS.contains(&key) => self.content(value, speaker, Kind::Reasoning, false),
                        key if LABEL_KEYS.contains(&key) => self.unspoken(value, Some(speaker)),
                        _ => self.content(value, speaker, Kind::Other, false),
                    };
                    (Value::from(&*self.marked(key, Some(speaker), None)), marked)
                };
                Value::from_pairs(fields.iter().map(field))
            }
            _ => self.unspoken(value, None),
        }
    }

    fn call(&mut self, call: &'a Json, number: usize, speaker: Speaker) -> Value {
        if !call.is_object() {
            return self.unspoken(call, Some(speaker));
        }
        let field = |(key, value): &'a (String, Json)| {
            let marked = match (&**key, value) {
                ("function", _) => self.call(value, number, speaker),
                ("arguments", Json::Text(text)) => self.text(text, speaker, Kind::Arguments(number), false),
                ("name" | "arguments", _) => self.content(value, speaker, Kind::Call(number), false),
                _ => self.unspoken(value, Some(speaker)),
            };
            (Value::from(&*self.marked(key, Some(speaker), None)), marked)
        };
        Value::from_pairs(call.fields().iter().map(field))
    }

    fn text(&mut self, text: &'a str, speaker: Speaker, kind: Kind, has_filler: bool) -> Value {
        let mut marked = self.marked(text, Some(speaker), Some(kind));
        if has_filler {
            self.push(Passage { text: "", kind: Kind::Filler, speaker: Some(speaker) }, marked.to_mut());
        }
        (&*marked).into()
    }

    /// Marks the special tokens in `text`. With a `kind`, it marks the words between its tags too.
    fn marked(&mut self, text: &'a str, speaker: Option<Speaker>, kind: Option<Kind>) -> Cow<'a, str> {
        if kind.is_none() && !self.cuts.pattern.is_match(text) && !text.contains(is_mark) {
            return text.into();
        }
        let is_answer = speaker.is_some_and(|speaker| speaker.is_assistant);
        let mut out = String::with_capacity(text.len() + 24);
        let mut done = 0;
        for cut in self.cuts.pattern.find_iter(text) {
            self.push_words(&text[done..cut.start()], speaker, kind, &mut out);
            let tag = cut.as_str();
            if self.cuts.kept_as_text.contains(tag) && !(is_answer && self.cuts.parsed_in_answers.contains(tag)) {
                self.push(Passage { text: tag, kind: Kind::Special, speaker }, &mut out);
            } else {
                out.push_str(tag);
            }
            done = cut.end();
        }
        self.push_words(&text[done..], speaker, kind, &mut out);
        out.into()
    }

    /// The marks go inside any white space, which the template may trim.
    fn push_words(&mut self, words: &'a str, speaker: Option<Speaker>, kind: Option<Kind>, out: &mut String) {
        let text = words.trim_matches(is_space);
        let Some(kind) = kind.filter(|_| !text.is_empty()) else { return push_unmarked(words, out) };
        let start = words.len() - words.trim_start_matches(is_space).len();
        out.push_str(&words[..start]);
        self.push(Passage { text, kind, speaker }, out);
        out.push_str(&words[start + text.len()..]);
    }

    fn push(&mut self, passage: Passage<'a>, out: &mut String) {
        let number = self.passages.len();
        let push_mark = |end: char, out: &mut String| {
            let digits = (usize::BITS - number.leading_zeros()).div_ceil(4);
            let digit = |place: u32| char::from_u32(ZERO as u32 + (number >> (4 * place) & 15) as u32);
            out.extend((0..digits).rev().filter_map(digit).chain([end]));
        };
        push_mark(OPEN, out);
        push_unmarked(passage.text, out);
        push_mark(CLOSE, out);
        self.passages.push(passage);
    }
}

/// The chat's own noncharacters must not pass for marks.
fn push_unmarked(text: &str, out: &mut String) {
    if memchr::memchr(LEAD, text.as_bytes()).is_some() {
        out.extend(text.chars().map(|letter| if is_mark(letter) { char::REPLACEMENT_CHARACTER } else { letter }));
    } else {
        out.push_str(text);
    }
}

/// A place where a template has put a passage.
#[derive(Clone)]
pub struct Occurrence {
    pub passage: usize,
    pub range: Range<usize>,
    /// False if the template has cut off one of its ends. The range is then empty, and at the other end.
    pub is_whole: bool,
}

/// A template's output, and where its marks were.
#[derive(Default)]
pub struct Rendering {
    pub text: String,
    /// In the order of the text.
    pub occurrences: Vec<Occurrence>,
    pub generation_blocks: Vec<Range<usize>>,
}

impl Rendering {
    /// Takes the marks of so many `passages` out of a template's output.
    pub fn read(marked: &str, passages: usize) -> Rendering {
        let mut own = Rendering { text: String::with_capacity(marked.len()), ..Rendering::default() };
        let mut done = 0;
        let mut number = 0usize;
        let mut is_open = false;
        for at in memchr::memchr_iter(LEAD, marked.as_bytes()) {
            let Some(mark) = marked[at..].chars().next().filter(|&letter| is_mark(letter)) else { continue };
            own.text.push_str(&marked[done..at]);
            done = at + mark.len_utf8();
            let here = own.text.len();
            match mark {
                GENERATION_START => own.generation_blocks.push(here..here),
                GENERATION_END => own.generation_blocks.last_mut().into_iter().for_each(|block| block.end = here),
                OPEN | CLOSE => {
                    let passage = std::mem::take(&mut number);
                    match own.occurrences.last_mut() {
                        Some(last) if mark == CLOSE && is_open && last.passage == passage => {
                            last.range.end = here;
                            last.is_whole = true;
                        }
                        _ if passage < passages => {
                            own.occurrences.push(Occurrence { passage, range: here..here, is_whole: false });
                        }
                        _ => {}
                    }
                    is_open = mark == OPEN;
                }
                digit => number = number.saturating_mul(16).saturating_add(digit as usize - ZERO as usize),
            }
        }
        own.text.push_str(&marked[done..]);
        own
    }
}
