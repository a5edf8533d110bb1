//! Completion of names, namespaces, argument names, fields and paths.

use super::Draft;
use super::cursor::Surroundings;
use crate::builtins;
use crate::interp::Value;
use crate::syntax::{Kind, Prelude, lex};
use crate::tensor::key;

const KEYWORDS: [&str; 21] = [
    "let", "var", "fn", "for", "in", "while", "break", "continue", "return", "yield", "if", "else", "and", "or", "not",
    "param", "import", "as", "true", "false", "none",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    Argument,
    Field,
    Variable,
    Function,
    Namespace,
    Keyword,
    Path,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Completion {
    pub sort: Sort,
    pub text: String,
    /// A signature or a spec.
    pub detail: String,
}

impl Completion {
    fn new(sort: Sort, text: impl Into<String>) -> Completion {
        Completion { sort, text: text.into(), detail: String::new() }
    }
}

impl Draft<'_> {
    /// Where the word before `cursor` begins, and what might take its place, the likeliest first.
    pub fn complete(&self, cursor: usize) -> (usize, Vec<Completion>) {
        let last = lex(&self.text[..cursor], 0).last().filter(|token| token.site.end as usize == cursor);
        let (start, mut found) = match last.map(|token| (token.kind, token.site.start as usize)) {
            Some((Kind::UnclosedStr, quote)) => self.paths(quote + 1, cursor),
            Some((Kind::Comment | Kind::Str | Kind::RawStr | Kind::FormatStr | Kind::Int | Kind::Float, _)) => {
                (cursor, vec![])
            }
            Some((kind, start)) if kind == Kind::Name || kind.is_keyword() => (start, self.words(start, cursor)),
            _ => (cursor, self.words(cursor, cursor)),
        };
        found.retain(|completion| completion.text.starts_with(&self.text[start..cursor]));
        found.sort();
        found.dedup_by(|a, b| a.text == b.text);
        (start, found)
    }

    fn words(&self, start: usize, cursor: usize) -> Vec<Completion> {
        let around = Surroundings::of(&self.text[..start]);
        if let [.., owner, dot] = around.tokens[..]
            && dot.kind == Kind::Dot
        {
            let members = builtins_in(&format!("{}.", owner.text(self.text)));
            let word_end = cursor
                + self.text[cursor..]
                    .find(|c: char| !c.is_alphanumeric() && c != '_')
                    .unwrap_or(self.text.len() - cursor);
            return match self.value_before(owner.site.end as usize..word_end) {
                Some(Value::Record(record)) => {
                    let field = |(name, value): (&std::sync::Arc<str>, &Value)| Completion {
                        detail: value.summary(),
                        ..Completion::new(Sort::Field, &**name)
                    };
                    record.iter().filter(|(name, _)| key(name) == ***name).map(field).collect()
                }
                Some(Value::Tensor(_)) if members.is_empty() => {
                    ["dtype", "shape"].map(|name| Completion::new(Sort::Field, name)).into()
                }
                _ => members,
            };
        }
        let mut found = builtins_in("");
        found.extend(KEYWORDS.map(|word| Completion::new(Sort::Keyword, word)));
        found.extend(around.names.iter().map(|&name| Completion::new(Sort::Variable, name)));
        found.extend(
            self.earlier.bindings().map(|(name, value)| Completion {
                detail: value.summary(),
                ..Completion::new(Sort::Variable, &**name)
            }),
        );
        if let (true, Some(call), Some(signature)) = (around.begins_argument(), around.call(), self.signature(start)) {
            let unfilled = signature.parameters.iter().skip(usize::from(call.is_piped_into));
            found.extend(unfilled.map(|name| Completion::new(Sort::Argument, format!("{name}="))));
        }
        found
    }

    /// The entries of the folder that the open string, which begins at `start`, names so far.
    pub fn paths(&self, start: usize, cursor: usize) -> (usize, Vec<Completion>) {
        let name_start = self.text[start..cursor].rfind('/').map_or(start, |slash| start + slash + 1);
        let entries = std::fs::read_dir(self.folder.join(".").join(&self.text[start..name_start]))
            .into_iter()
            .flatten()
            .flatten();
        let completion = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            // Any other would need escapes.
            let is_plain = !name.contains(|c: char| c.is_control() || "\"'\\".contains(c));
            let is_wanted =
                name.starts_with(&self.text[name_start..cursor]) && (cursor > name_start || !name.starts_with('.'));
            (is_plain && is_wanted)
                .then(|| Completion::new(Sort::Path, name + if entry.path().is_dir() { "/" } else { "" }))
        };
        (name_start, entries.filter_map(completion).collect())
    }
}

/// The builtins and namespaces straight after `prefix`.
fn builtins_in(prefix: &str) -> Vec<Completion> {
    let table = builtins::table();
    let completion = |name: &str| match name.strip_prefix(prefix)?.split_inclusive('.').next()? {
        namespace if namespace.ends_with('.') => Some(Completion::new(Sort::Namespace, namespace)),
        own => {
            let detail = table.forms(name).map_or("", |forms| forms[0].builtin.signature).into();
            Some(Completion { detail, ..Completion::new(Sort::Function, own) })
        }
    };
    table.names().into_iter().filter_map(completion).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interp::{Interpreter, Mode, Options};

    /// `$` marks the cursor.
    fn completions(marked: &str) -> String {
        let earlier = &Interpreter::new(crate::run::session(Options::default()), Mode::Check);
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples").as_ref();
        let (_, found) = Draft { text: &marked.replace('$', ""), folder, earlier }.complete(marked.find('$').unwrap());
        found.into_iter().map(|completion| completion.text).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_kind_of_word_is_completed() {
        for (marked, expected) in [
            ("let shuffled = 1; shuf$", "shuffled shuffle"),
            ("f(zebra => 1); let (zeal, b) = t; ze$", "zeal zeros zeros_like"),
            ("stri$", "string strings."),
            ("sparse.to_d$", "to_dense"),
            ("ds |> batch(2, dr$", "drop_remainder= drain"),
            ("fn f(width) { 1 }\nf(wid$", "width= width"),
            ("from_slices({high: [1], low: [2]}) |> map(r => r.$", "high low"),
            ("fn f(r) { r.a.h$i }\nf({a: {high: 1, low: 2}})", "high"),
            ("read_lines(\"data/notes/g$", "garden/"),
            ("# shuf$", ""),
        ] {
            assert_eq!(completions(marked), expected, "{marked}");
        }
    }
}
