//! A chat template, in Jinja as transformers sets it up.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use jiff::civil::DateTime;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Value;
use minijinja::{AutoEscape, Environment, ErrorKind, State};
use regex::Regex;

use super::jinja;
use super::marks::{GENERATION_END, GENERATION_START};
use super::python::float;
use crate::error::{Culprit, Error, Result, ensure, fault};
use crate::formats::tokenizer::json::Json;
use crate::wording::{excerpt, printable};

const NAME: &str = "chat template";
/// About how many steps one chat may take.
const FUEL: u64 = 200_000_000;
/// The variable that makes a `generation` block put marks around its text.
pub const MARKS_GENERATION: &str = "tfp_marks_generation";
/// What a template is told if it needs a date and the script states none. The clock would spoil a resume.
pub const STAND_IN_DATE: DateTime = jiff::civil::datetime(2025, 1, 1, 0, 0, 0, 0);

pub struct Template {
    environment: Environment<'static>,
    pub source: String,
    /// Each stretch of the source between two quotes of one kind.
    quoted: HashSet<String>,
    /// Whether it has a prompt that asks for an answer.
    pub can_prompt: bool,
    pub uses_stand_in_date: bool,
}

/// A value for a template, with `change` applied to each string.
pub fn value_of<'a>(json: &'a Json, change: &mut impl FnMut(&'a str) -> Cow<'a, str>) -> Value {
    match json {
        Json::Null => ().into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Int(number) => i64::try_from(*number).map_or((*number).into(), Value::from),
        Json::Float(number) => float(*number),
        Json::Text(text) => (&*change(text)).into(),
        Json::List(items) => items.iter().map(|item| value_of(item, change)).collect(),
        Json::Object(fields) => {
            Value::from_pairs(fields.iter().map(|(key, value)| (Value::from(&*change(key)), value_of(value, change))))
        }
    }
}

pub fn plain_value(json: &Json) -> Value {
    value_of(json, &mut Cow::Borrowed)
}

/// What a template raises on purpose, as opposed to a step that fails.
#[derive(Debug)]
struct Refusal;

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("the template refuses the chat")
    }
}

impl std::error::Error for Refusal {}

fn failure(cause: minijinja::Error) -> Error {
    let words = printable(cause.detail().map_or(cause.kind().to_string(), String::from).as_bytes());
    if std::error::Error::source(&cause).is_some_and(|source| source.is::<Refusal>()) {
        return fault!(
            "the model's chat template doesn't take this chat: {words}";
            "pass a `template=` that takes it, or drop such chats with `filter` or `ignore_errors`"
        );
    }
    if cause.kind() == ErrorKind::OutOfFuel {
        let error = fault!(
            "the chat template takes over {FUEL} steps for this chat";
            "split or filter out chats of thousands of messages, or pass a `template=` with fewer loops"
        );
        return error.blaming(Culprit::Script);
    }
    let error = fault!(
        "the chat template fails in its line {}: {words}", cause.line().unwrap_or(1);
        "pass a `template=` that avoids this step. If transformers renders the chat, the fault is tfp's"
    );
    match cause.kind() {
        ErrorKind::SyntaxError | ErrorKind::UnknownFunction | ErrorKind::UnknownFilter | ErrorKind::UnknownTest => {
            error.blaming(Culprit::Script)
        }
        _ => error,
    }
}

impl Template {
    pub fn new(source: &str, date: Option<DateTime>) -> Result<Template> {
        static BLOCK: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})").expect("a valid pattern"));
        ensure!(
            source.contains("messages"), "the chat template {} reads no `messages`", excerpt(source.as_bytes(), 40);
            "pass a template's text, as `io.read_file(path)` gives it, or the name of one of the model's"
        );
        let as_filter = |found: &regex::Captures| {
            let tag = if found.get(2).is_some() { "endfilter" } else { "filter generation" };
            format!("{}{tag}{}", &found[1], &found[3])
        };
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failure)?);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        jinja::imitate(&mut environment);
        environment.add_filter("generation", |state: &State, text: String| match state.lookup(MARKS_GENERATION) {
            Some(_) => format!("{GENERATION_START}{text}{GENERATION_END}"),
            None => text,
        });
        environment.add_function("raise_exception", |message: String| {
            Err::<Value, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message).with_source(Refusal))
        });
        // A template that asks whether there is a clock has a date of its own to fall back on.
        let needs_date = source.contains("strftime_now") && !source.contains("strftime_now is defined");
        if let Some(now) = date.or(needs_date.then_some(STAND_IN_DATE)) {
            environment.add_function("strftime_now", move |format: &str| {
                jiff::fmt::strtime::format(format, now)
                    .map_err(|cause| minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string()))
            });
        }
        let source = jinja::translated(source);
        environment.add_template_owned(NAME, BLOCK.replace_all(&source, as_filter).into_owned()).map_err(failure)?;
        let can_prompt = source.contains("add_generation_prompt");
        let between = |quote: char| source.split(quote).skip(1).take(source.matches(quote).count().saturating_sub(1));
        let quoted = between('"').chain(between('\'')).map(String::from).collect();
        Ok(Template { environment, source, quoted, can_prompt, uses_stand_in_date: needs_date && date.is_none() })
    }

    pub fn render(&self, variables: Value) -> Result<String> {
        self.environment.get_template(NAME).and_then(|template| template.render(variables)).map_err(failure)
    }

    /// Whether its source has `word` in quotes, as it would to test a role.
    pub fn quotes(&self, word: &str) -> bool {
        self.quoted.contains(word)
    }
}
