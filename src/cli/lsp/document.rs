//! An open script, and the answers to an editor's questions about it.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};
use url::Url;

use super::lines::Lines;
use crate::builtins;
use crate::cli::assist::{Completion, Draft, Sort};
use crate::error::{Error, Site};
use crate::interp::diagnostic::{Severity, Source};
use crate::interp::{Interpreter, Mode, Options, Session, Value};
use crate::run::{Checked, check_with};
use crate::syntax::ast::StatementKind;
use crate::syntax::outline::{Event, Outline};
use crate::syntax::{self, Globals};
use crate::wording::shortened;

const HINT_CHARS: usize = 80;

pub struct Document {
    uri: String,
    folder: PathBuf,
    lines: Lines,
    checked: OnceCell<Checked>,
}

/// What a check runs in. The warnings of readers go to `warnings`.
fn checker(warnings: Arc<Mutex<Vec<Error>>>) -> Interpreter {
    let keep = move |_: &Session, warning: &Error| {
        warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning.clone())
    };
    Interpreter::new(
        crate::run::session(Options { warnings: Box::new(keep), is_offline: true, ..Options::default() }),
        Mode::Check,
    )
}

impl Document {
    pub fn new(uri: &str, text: &str) -> Document {
        let path = Url::parse(uri).ok().and_then(|url| url.to_file_path().ok());
        let folder = path.as_deref().and_then(Path::parent).map(PathBuf::from).unwrap_or_default();
        Document { uri: uri.into(), folder, lines: Lines::new(text), checked: OnceCell::new() }
    }

    pub fn forget_check(&mut self) {
        self.checked.take();
    }

    /// The document is source 0.
    fn checked(&self) -> &Checked {
        self.checked.get_or_init(|| {
            let warnings = Arc::default();
            let checker = checker(Arc::clone(&warnings)).observing();
            let source =
                Source { name: "this script".into(), text: self.lines.text.clone(), folder: self.folder.clone() };
            let source = checker.session().add_source(source);
            let mut checked = check_with(checker, source);
            checked.warnings.append(&mut warnings.lock().unwrap_or_else(PoisonError::into_inner));
            checked
        })
    }

    fn location(&self, site: Site) -> Json {
        json!({"uri": self.uri, "range": self.lines.range(site.range())})
    }

    pub fn diagnostics(&self) -> Json {
        let Checked { result, warnings, checker, .. } = self.checked();
        let diagnostic = |error: &Error, severity: u8| {
            let (range, message) = match error.site {
                Some(site) if site.source == 0 => {
                    let help = error.help.iter().map(|help| format!("help: {help}"));
                    let lines = [error.message.clone()]
                        .into_iter()
                        .chain(error.label.clone())
                        .chain(error.notes.clone())
                        .chain(help);
                    (site.range(), lines.collect::<Vec<_>>().join("\n"))
                }
                // It is in an import, so its own place goes in the text.
                _ => (0..0, checker.session().render(error, Severity::Error, false)),
            };
            let related = error.related.iter().filter(|(site, _)| site.source == 0);
            let related: Json =
                related.map(|(site, label)| json!({"location": self.location(*site), "message": label})).collect();
            json!({"range": self.lines.range(range), "severity": severity, "source": "tfp", "message": message, "relatedInformation": related})
        };
        let errors = result.as_ref().err().into_iter().flatten().map(|error| diagnostic(error, 1));
        errors.chain(warnings.iter().map(|warning| diagnostic(warning, 2))).collect()
    }

    pub fn hover(&self, params: &Json) -> Option<Json> {
        let (offset, findings) = (self.lines.offset(&params["position"])?, &self.checked().findings);
        let around = findings.values.iter().filter(|(site, _)| site.source == 0 && site.range().contains(&offset));
        let (site, value) = match around.min_by_key(|(site, _)| site.range().len()) {
            Some((site, value)) => (*site, value.clone()),
            // The check didn't get here.
            None => self.builtin_at(offset)?,
        };
        let mut parts = match &value {
            Value::Builtin(forms) => forms
                .iter()
                .map(|form| format!("```tfp\n{}\n```\n{}", form.builtin.signature, form.builtin.doc))
                .collect(),
            _ => vec![format!("```tfp\n{}\n```", value.summary())],
        };
        // What the call gives is kept for the piped call as a whole, or for the arguments that follow the name.
        let is_call = |own: &Site| own.source == 0 && (own.start == site.end || self.is_stage_of(*own, site));
        if let (true, Some((_, result))) = (value.is_function(), findings.values.iter().find(|(own, _)| is_call(own))) {
            parts.insert(0, format!("```tfp\n{}\n```", result.summary()));
        }
        Some(
            json!({"contents": {"kind": "markdown", "value": parts.join("\n\n")}, "range": self.lines.range(site.range())}),
        )
    }

    /// Whether `link` is the `|> callee(...)` of `callee`.
    fn is_stage_of(&self, link: Site, callee: Site) -> bool {
        self.lines
            .text
            .get(link.start as usize..callee.start as usize)
            .is_some_and(|between| between.trim_end() == "|>")
    }

    fn builtin_at(&self, offset: usize) -> Option<(Site, Value)> {
        let (text, is_in_name) = (&self.lines.text, |c: char| c.is_alphanumeric() || "_.".contains(c));
        let (start, end) = (
            text[..offset].trim_end_matches(is_in_name).len(),
            text.len() - text[offset..].trim_start_matches(is_in_name).len(),
        );
        Some((
            Site { source: 0, start: start as u32, end: end as u32 },
            Value::Builtin(builtins::table().forms(&text[start..end])?),
        ))
    }

    pub fn definition(&self, params: &Json) -> Option<Json> {
        let (offset, mut script) = (self.lines.offset(&params["position"])?, syntax::parse(&self.lines.text, 0).ok()?);
        let is_here = |site: Site| (site.start..=site.end).contains(&(offset as u32));
        // An error elsewhere leaves this name resolved.
        _ = syntax::resolve(&mut script, &mut Globals::default(), builtins::table());
        let mut found = None;
        let look = |event| match event {
            Event::Use(used) if is_here(used.name.site) => found = used.declaration.map(|site| self.location(site)),
            _ => {}
        };
        Outline(look).block(&script);
        found.or_else(|| {
            script.statements.iter().find_map(|statement| match &statement.kind {
                StatementKind::Import { path, .. } if is_here(path.site) => {
                    // Parsing it again resolves each `..`.
                    let uri = Url::parse(Url::from_file_path(self.folder.join(&*path.text)).ok()?.as_str()).ok()?;
                    Some(json!({"uri": uri.as_str(), "range": self.lines.range(0..0)}))
                }
                _ => None,
            })
        })
    }

    pub fn completions(&self, params: &Json) -> Option<Json> {
        let (cursor, earlier) = (self.lines.offset(&params["position"])?, &checker(Arc::default()));
        let (start, found) = Draft { text: &self.lines.text, folder: &self.folder, earlier }.complete(cursor);
        let range = self.lines.range(start..cursor);
        let item = |Completion { sort, text, detail }| {
            let kind = match sort {
                Sort::Function => 3,
                Sort::Field => 5,
                Sort::Argument | Sort::Variable => 6,
                Sort::Namespace => 9,
                Sort::Keyword => 14,
                Sort::Path => 17,
            };
            let (label, order) = (text.trim_end_matches('.'), format!("{}{text}", sort as u8));
            json!({"label": label, "kind": kind, "detail": detail, "sortText": order, "textEdit": {"range": range, "newText": label}})
        };
        Some(found.into_iter().map(item).collect())
    }

    pub fn signature(&self, params: &Json) -> Option<Json> {
        let (cursor, earlier) = (self.lines.offset(&params["position"])?, &checker(Arc::default()));
        let found = Draft { text: &self.lines.text, folder: &self.folder, earlier }.signature(cursor)?;
        let parameters: Json = found.parameters.iter().map(|name| json!({"label": name})).collect();
        let signature = json!({"label": found.text, "documentation": found.doc, "parameters": parameters});
        Some(json!({"signatures": [signature], "activeParameter": found.active}))
    }

    /// The element's spec after each stage.
    pub fn inlay_hints(&self, params: &Json) -> Option<Json> {
        let shown = self.lines.offset(&params["range"]["start"])?..=self.lines.offset(&params["range"]["end"])?;
        let stages = self.checked().findings.stages.iter().filter_map(|stage| Some((stage.site()?, stage.spec())));
        let stages = stages.filter(|(site, _)| site.source == 0 && shown.contains(&(site.end as usize)));
        let latest: FxHashMap<_, _> = stages.map(|(site, spec)| (site.end as usize, spec)).collect();
        let mut hints: Vec<_> = latest.into_iter().collect();
        hints.sort_by_key(|(end, _)| *end);
        let hint = |(end, spec): (usize, &crate::plan::ElementSpec)| json!({"position": self.lines.position(end), "label": shortened(spec.to_string(), HINT_CHARS), "kind": 1, "paddingLeft": true});
        Some(hints.into_iter().map(hint).collect())
    }

    pub fn formatting(&self, _: &Json) -> Option<Json> {
        let (text, formatted) = (&self.lines.text, syntax::format(&self.lines.text, 0).ok()?);
        Some(
            (formatted != *text)
                .then(|| json!({"range": self.lines.range(0..text.len()), "newText": formatted}))
                .into_iter()
                .collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As if each example were typed, with every question asked at the cursor now and then.
    #[test]
    fn no_prefix_of_an_example_is_too_broken_to_answer_for() {
        let (mut answers, folder) = (0, concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
        for path in glob::glob(&format!("{folder}/*.tfp")).unwrap() {
            let text = std::fs::read_to_string(path.unwrap()).unwrap();
            let is_in_code = |end: &usize| !text[..*end].rsplit('\n').next().unwrap().starts_with("# ");
            for end in text.char_indices().map(|(end, _)| end).filter(is_in_code) {
                let document = Document::new(&format!("file://{folder}/typed.tfp"), &text[..end]);
                let params = json!({"position": document.lines.position(end), "range": document.lines.range(0..end)});
                assert!(document.diagnostics().is_array());
                let questions = [
                    Document::hover,
                    Document::definition,
                    Document::signature,
                    Document::inlay_hints,
                    Document::formatting,
                ];
                answers += questions.iter().filter_map(|ask| ask(&document, &params)).count();
                if end % 5 == 0 || text[..end].ends_with('.') {
                    assert!(document.completions(&params).is_some());
                }
            }
        }
        assert!(answers > 5000, "{answers}");
    }
}
