//! What the REPL and the language server know of code that is still being typed.

mod complete;
mod cursor;

use std::path::Path;

pub use complete::{Completion, Sort};
use cursor::Surroundings;

use crate::builtins;
use crate::interp::diagnostic::Source;
use crate::interp::{Interpreter, Value};
use crate::syntax;

/// Some code, and what it is typed after.
pub struct Draft<'a> {
    pub text: &'a str,
    /// What its relative paths start from.
    pub folder: &'a Path,
    pub earlier: &'a Interpreter,
}

/// What is being called.
pub struct Signature {
    pub text: String,
    pub doc: &'static str,
    pub parameters: Vec<String>,
    /// The position of the parameter that is being given.
    pub active: usize,
}

impl Draft<'_> {
    /// Of the innermost call that is open at `cursor`.
    pub fn signature(&self, cursor: usize) -> Option<Signature> {
        let around = Surroundings::of(&self.text[..cursor]);
        let call = around.call()?;
        let bound = self.earlier.bindings().find(|(name, value)| ***name == *call.name && value.is_function());
        let (text, doc, parameters): (_, _, Vec<String>) = match (bound, builtins::table().forms(call.name)) {
            (None, Some(forms)) => {
                let form = forms.iter().find(|form| form.serves_datasets() == call.is_piped_into).unwrap_or(&forms[0]);
                (
                    form.builtin.signature.into(),
                    form.builtin.doc,
                    form.parameters().iter().map(|parameter| parameter.name.into()).collect(),
                )
            }
            (bound, _) => {
                match bound.map(|(_, value)| value.clone()).or_else(|| self.value_before(call.open..cursor))? {
                    Value::Closure(closure) => {
                        (closure.signature(), "", closure.parameter_names().map(String::from).collect())
                    }
                    _ => return None,
                }
            }
        };
        let named = call.label.and_then(|label| parameters.iter().position(|name| name == label));
        Some(Signature {
            text,
            doc,
            active: named.unwrap_or(call.position + usize::from(call.is_piped_into)),
            parameters,
        })
    }

    /// What a check knows of the expression that ends where `unfinished` begins. That part is left out, and with it
    /// the rest of the text, unless it parses.
    fn value_before(&self, unfinished: std::ops::Range<usize>) -> Option<Value> {
        let (before, session) = (&self.text[..unfinished.start], self.earlier.session());
        let endings = [self.text[unfinished.end..].to_owned(), Surroundings::of(before).closers()];
        endings
            .into_iter()
            .map(|ending| format!("{before}{ending}"))
            .filter(|text| syntax::parse(text, 0).is_ok())
            .find_map(|text| {
                let source = session.add_source(Source { name: "draft".into(), text, folder: self.folder.into() });
                let (_, findings) =
                    session.with_findings(|| session.silently(|| self.earlier.checker().observing().run(source)));
                let ends_there = findings
                    .values
                    .into_iter()
                    .filter(|(site, _)| site.source == source && site.end as usize == before.len());
                ends_there.max_by_key(|(site, _)| site.start).map(|(_, value)| value)
            })
    }
}
