//! The syntax, filters, tests and methods in which transformers' Jinja differs from minijinja.

use std::sync::LazyLock;

use minijinja::value::{Kwargs, Value, ValueKind, from_args};
use minijinja::{Environment, Error, ErrorKind, State, tests};
use regex::Regex;

use super::python::{JsonStyle, is_space, is_spelled_float, str_of};

/// A noncharacter that stands around each safe term of a sum.
const SAFE_EDGE: char = '\u{fdef}';

pub fn imitate(environment: &mut Environment) {
    minijinja_contrib::add_to_environment(environment);
    environment.set_unknown_method_callback(call_method);
    environment.set_formatter(|out, _, value| Ok(out.write_str(&str_of(value))?));

    environment.add_test("iterable", |value: &Value| !value.is_none() && tests::is_iterable(value));
    environment.add_test("sequence", |value: &Value| {
        matches!(value.kind(), ValueKind::Undefined | ValueKind::String | ValueKind::Seq | ValueKind::Map)
            || value.kind() == ValueKind::Iterable && value.len().is_some()
    });
    environment.add_test("number", |value: &Value| tests::is_number(value) || is_spelled_float(value));
    environment.add_test("float", |value: &Value| tests::is_float(value) || is_spelled_float(value));
    environment.add_test("callable", |value: &Value| value.kind() == ValueKind::Plain && !is_spelled_float(value));

    environment.add_filter("tojson", to_json);
    environment.add_filter("indent", indent);
    environment.add_filter("string", |value: &Value| Value::from(&*str_of(value)));
    environment.add_filter("trim", |value: &Value, letters: Option<&str>| {
        Value::from(str_of(value).trim_matches(|own| letters.map_or(is_space(own), |letters| letters.contains(own))))
    });
    for name in ["e", "escape"] {
        environment.add_filter(name, |value: &Value| escaped(&str_of(value)));
    }
    environment.add_filter("safe_term", |value: &Value| format!("{SAFE_EDGE}{}{SAFE_EDGE}", str_of(value)));
    environment.add_filter("escape_other_terms", |sum: &str| {
        let term = |(number, term): (usize, &str)| if number % 2 == 1 { term.to_owned() } else { escaped(term) };
        sum.split(SAFE_EDGE).enumerate().map(term).collect::<String>()
    });
}

/// A template's source, changed so that minijinja reads it as Jinja does.
pub fn translated(source: &str) -> String {
    static SAFE_SUM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\{\{[-+]?)([^{}~]*\|\s*safe\s*\+[^{}~]*?)(-?\}\})").expect("a valid pattern"));
    static SAFE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\|\s*safe\b").expect("a valid pattern"));
    // Jinja reads every kind of line break as "\n". It keeps the one after `raw`, where minijinja trims one.
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let source = source.replace("{% raw %}\n", "{% raw %}\n\n").replace("{%- raw %}\n", "{%- raw %}\n\n");
    // Whatever is added to a value that is marked as safe gets escaped as HTML, even though nothing else does.
    let escaping = |sum: &regex::Captures| {
        format!("{} ({})|escape_other_terms {}", &sum[1], SAFE.replace_all(&sum[2], "|safe_term"), &sum[3])
    };
    SAFE_SUM.replace_all(&source, escaping).into_owned()
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&#34;").replace('\'', "&#39;")
}

/// Jinja's keeps a line break at the end of the text.
fn indent(text: &str, width: Option<Value>, first: Option<bool>, options: Kwargs) -> Result<String, Error> {
    let width = width.or(options.get("width")?).unwrap_or(4.into());
    let spaces = width.as_str().map_or_else(|| " ".repeat(width.as_usize().unwrap_or(0).min(256)), String::from);
    let indents_first = first.or(options.get("first")?).unwrap_or(false);
    let indents_blank = options.get::<Option<bool>>("blank")?.unwrap_or(false);
    let line = |(number, line): (usize, &str)| {
        let is_indented = if number == 0 { indents_first } else { indents_blank || !line.is_empty() };
        [if is_indented { &spaces } else { "" }, line].concat()
    };
    Ok(text.split('\n').enumerate().map(line).collect::<Vec<_>>().join("\n"))
}

fn to_json(value: &Value, ensure_ascii: Option<Value>, options: Kwargs) -> Result<String, Error> {
    let option = |name| options.get::<Option<Value>>(name).map(|value| value.filter(|value| !value.is_none()));
    let mut style = JsonStyle::default();
    if let Some(indent) = option("indent")? {
        let spaces = || " ".repeat(indent.as_usize().unwrap_or(0).min(64));
        style.indent = Some(indent.as_str().map_or_else(spaces, String::from));
        style.separators[0] = ",".into();
    }
    if let Some(pair) = option("separators")? {
        style.separators = [pair.get_item_by_index(0)?.to_string(), pair.get_item_by_index(1)?.to_string()];
    }
    style.sort_keys = option("sort_keys")?.is_some_and(|flag| flag.is_true());
    style.ensure_ascii = ensure_ascii.or(option("ensure_ascii")?).is_some_and(|flag| flag.is_true());
    style.dumps(value)
}

/// Those of strings and lists, beyond the ones in minijinja's `pycompat`.
fn call_method(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    let not_found = || Error::new(ErrorKind::InvalidOperation, format!("`{method}` finds no such value"));
    Ok(match (value.as_str(), method) {
        (Some(text), "strip") if arguments.is_empty() => text.trim_matches(is_space).into(),
        (Some(text), "lstrip") if arguments.is_empty() => text.trim_start_matches(is_space).into(),
        (Some(text), "rstrip") if arguments.is_empty() => text.trim_end_matches(is_space).into(),
        (Some(text), "removeprefix") => text.strip_prefix(from_args::<(&str,)>(arguments)?.0).unwrap_or(text).into(),
        (Some(text), "removesuffix") => text.strip_suffix(from_args::<(&str,)>(arguments)?.0).unwrap_or(text).into(),
        (Some(text), "partition") => {
            let (separator,): (&str,) = from_args(arguments)?;
            let parts = text.split_once(separator).map_or([text, "", ""], |(before, after)| [before, separator, after]);
            parts.into_iter().collect()
        }
        (Some(text), "rpartition") => {
            let (separator,): (&str,) = from_args(arguments)?;
            let parts =
                text.rsplit_once(separator).map_or(["", "", text], |(before, after)| [before, separator, after]);
            parts.into_iter().collect()
        }
        (Some(text), "rsplit") if !arguments.is_empty() => {
            let (separator, most): (&str, Option<i64>) = from_args(arguments)?;
            let count = most.and_then(|most| usize::try_from(most).ok()).map_or(usize::MAX, |most| most + 1);
            text.rsplitn(count, separator).collect::<Vec<_>>().into_iter().rev().collect()
        }
        (Some(text), "index") => {
            let start = text.find(from_args::<(&str,)>(arguments)?.0).ok_or_else(not_found)?;
            text[..start].chars().count().into()
        }
        (None, "index") => {
            let (wanted,): (&Value,) = from_args(arguments)?;
            value.try_iter()?.position(|item| item == *wanted).ok_or_else(not_found)?.into()
        }
        (None, "copy") => value.clone(),
        _ => return minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments),
    })
}
