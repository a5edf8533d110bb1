//! A chat template, in Jinja as transformers sets it up. It has no `strftime_now`, since a resume must give the same ids.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Value};
use minijinja::{AutoEscape, Environment, ErrorKind};
use regex::Regex;

use super::json::Style;
use crate::error::{Culprit, Error, Result, fault};
use crate::wording::printable;

const NAME: &str = "chat template";
/// About how many steps one chat may take.
const FUEL: u64 = 50_000_000;

/// What a `generation` block puts around its text.
pub const GENERATION: [char; 2] = ['\u{fdd3}', '\u{fdd4}'];

pub struct Template {
    environment: Environment<'static>,
    pub marks_generation: bool,
    pub has_generation_prompt: bool,
}

fn to_json(value: &Value, options: Kwargs) -> Result<Value, minijinja::Error> {
    let indent: Option<usize> = options.get("indent")?;
    let separators = options.get::<Option<Vec<String>>>("separators")?.and_then(|pair| pair.try_into().ok());
    let separators = separators.unwrap_or([if indent.is_some() { "," } else { ", " }.into(), ": ".into()]);
    let flag = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let style = Style {
        indent: indent.map(|width| width.min(64)),
        separators,
        sort_keys: flag("sort_keys")?,
        ensure_ascii: flag("ensure_ascii")?,
    };
    style.dumps(value, 0).map(Value::from)
}

fn failure(cause: minijinja::Error) -> Error {
    let words = printable(cause.detail().map_or(cause.kind().to_string(), String::from).as_bytes());
    let error = fault!("the chat template fails in its line {}: {words}", cause.line().unwrap_or(1));
    match cause.kind() {
        ErrorKind::SyntaxError | ErrorKind::UnknownFunction | ErrorKind::UnknownFilter | ErrorKind::UnknownTest => {
            error.with_help("mend it, and pass it as `template=`").blaming(Culprit::Script)
        }
        _ => error.with_help("mend the chat, or drop it with `ignore_errors`"),
    }
}

impl Template {
    pub fn new(source: &str) -> Result<Template> {
        let block = Regex::new(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})").expect("a valid pattern");
        let as_filter = |found: &regex::Captures| {
            format!(
                "{}{}{}",
                &found[1],
                if found.get(2).is_some() { "endfilter" } else { "filter generation" },
                &found[3]
            )
        };
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failure)?);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", to_json);
        environment.add_filter("generation", |text: String| format!("{}{text}{}", GENERATION[0], GENERATION[1]));
        environment.add_function("raise_exception", |message: String| {
            Err::<Value, _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment.add_template_owned(NAME, block.replace_all(source, as_filter).into_owned()).map_err(failure)?;
        Ok(Template {
            environment,
            marks_generation: block.is_match(source),
            has_generation_prompt: source.contains("add_generation_prompt"),
        })
    }

    pub fn render(&self, variables: Value) -> Result<String> {
        self.environment.get_template(NAME).and_then(|template| template.render(variables)).map_err(failure)
    }
}
