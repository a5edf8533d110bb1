//! Runs whole scripts: their top level, their parameters and their imports.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustc_hash::FxHashMap;

use super::diagnostic::Source;
use super::machine::{Exit, Flow};
use super::{Author, Lint, Machine, Mode, Param, Session, Value};
use crate::error::{Error, Result, Site, ensure, fault};
use crate::limits::MAX_DEPTH;
use crate::syntax::ast::{Binder, Block, Expr, ExprKind, ListItem, Name, Statement, StatementKind, UnaryOp};
use crate::syntax::{self, Globals};
use crate::wording::{describe, printable, suggest};

/// A top level that scripts run in. Its bindings last from one to the next, as the REPL needs.
pub struct Interpreter {
    machine: Machine,
    globals: Globals,
    /// The scripts imported so far; none for one whose import is still under way.
    modules: FxHashMap<PathBuf, Option<Value>>,
    declared_params: Vec<Arc<str>>,
}

impl Source {
    /// Reads a script, which must be UTF-8.
    pub fn read(path: &Path) -> Result<Source> {
        let name = printable(path.as_os_str().as_encoded_bytes());
        let bytes = std::fs::read(path)
            .map_err(|cause| fault!("cannot read the script {name}: {}", describe(&cause); "check the path"))?;
        Source::decode(name, bytes, path.parent().unwrap_or(Path::new("")).into())
    }

    pub fn decode(name: String, bytes: Vec<u8>, folder: PathBuf) -> Result<Source> {
        let text = String::from_utf8(bytes).map_err(|error| {
            let (valid, rest) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
            let valid = String::from_utf8_lossy(valid);
            let line = 1 + valid.matches('\n').count();
            let column = 1 + valid.chars().rev().take_while(|&c| c != '\n').count();
            fault!("the script is not UTF-8: {name}:{line}:{column} has the byte {:#04x}", rest[0]; "save it as UTF-8")
        })?;
        Ok(Source { name, text, folder })
    }
}

impl Interpreter {
    pub fn new(session: Arc<Session>, mode: Mode) -> Interpreter {
        let machine = Machine::new(session, mode);
        Interpreter { machine, globals: Globals::default(), modules: FxHashMap::default(), declared_params: vec![] }
    }

    pub fn machine(&mut self) -> &mut Machine {
        &mut self.machine
    }

    /// One that checks code as if it came next here, and changes nothing here.
    pub fn checker(&self) -> Interpreter {
        let mut checker = Interpreter::new(self.machine.session.clone(), Mode::Check);
        (checker.globals, checker.machine.frame.slots) = (self.globals.clone(), self.machine.frame.slots.clone());
        checker
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.machine.session
    }

    /// As a `let` at the top level, but it lets go of the name's earlier value.
    pub fn define(&mut self, name: &str, value: Value) {
        let slot = self.globals.slot_for(name);
        self.machine.frame.slots.resize(self.globals.slots(), Value::Unknown);
        self.machine.frame.slots[slot] = value;
    }

    /// Makes a check keep the value of each name and each step of a chain, for an editor to show.
    pub fn observing(mut self) -> Interpreter {
        self.machine.is_observed = true;
        self
    }

    /// The visible top-level names and their values.
    pub fn bindings(&self) -> impl Iterator<Item = (&Arc<str>, &Value)> {
        self.globals.bindings().map(|(name, slot)| (name, &self.machine.frame.slots[slot]))
    }

    /// Runs one of the session's sources. Its result is none unless it ends in an expression. A check goes on after
    /// an error, to find more. After a failure the names and variables are as they were before.
    pub fn run(&mut self, source: u32) -> Result<Option<Value>, Vec<Error>> {
        let before = (self.globals.clone(), self.machine.frame.slots.clone());
        let result = self.compile(source).and_then(|script| self.run_script(&script));
        if result.is_err() {
            (self.globals, self.machine.frame.slots) = before;
        }
        result
    }

    /// Refuses a parameter that was given, but that no script run so far declares.
    pub fn check_params(&self) -> Result<()> {
        let declared = self.declared_params.iter().map(|name| &**name);
        for (name, _) in &self.machine.session.options.params {
            let help = suggest(name, "parameters", declared.clone());
            ensure!(declared.clone().any(|own| own == name), "the script has no `param {}`", printable(name.as_bytes()); "{help}");
        }
        Ok(())
    }

    fn compile(&mut self, source: u32) -> Result<Block, Vec<Error>> {
        let session = &self.machine.session;
        let mut script = syntax::parse(&session.source(source).text, source)?;
        let is_imported = self.modules.values().any(Option::is_none);
        if session.options.implies_params && !is_imported {
            syntax::imply_params(&mut script, |name| session.options.params.iter().any(|(given, _)| given == name));
        }
        let used = syntax::resolve(&mut script, &mut self.globals, session.builtins)?;
        let writes =
            used.iter().filter_map(|name| session.builtins.forms(name)).any(|forms| forms[0].effects.writes_files);
        session.may_write_files.fetch_or(writes, Ordering::Relaxed);
        self.machine.note(|findings| {
            let has_result = script
                .statements
                .last()
                .is_some_and(|last| !matches!(last.kind, StatementKind::Let { .. } | StatementKind::Function { .. }));
            findings.lints.extend(syntax::unused_names(&script, is_imported || !has_result).into_iter().map(
                |Name { text, site }| {
                    (
                        Lint::UnusedName,
                        fault!("`{text}` is never used"; "use it, remove it, or call it `_{text}`").at(site),
                    )
                },
            ));
        });
        self.machine.frame.slots.resize(self.globals.slots(), Value::Unknown);
        Ok(script)
    }

    fn run_script(&mut self, script: &Block) -> Result<Option<Value>, Vec<Error>> {
        let (mut errors, mut result) = (Vec::new(), None);
        for (position, statement) in script.statements.iter().enumerate() {
            let is_result = position + 1 == script.statements.len() && matches!(statement.kind, StatementKind::Expr(_));
            // A statement that fails leaves its names unknown, so that one mistake is reported once.
            match self.statement(statement, is_result) {
                Ok(value) => result = is_result.then_some(value),
                Err(found) => errors.extend(found),
            }
            if !errors.is_empty() && !self.machine.is_checking() {
                break;
            }
        }
        if errors.is_empty() { Ok(result) } else { Err(errors) }
    }

    fn statement(&mut self, statement: &Statement, is_used: bool) -> Result<Value, Vec<Error>> {
        let outcome = match &statement.kind {
            StatementKind::Param { binder, default } => self.param(binder, default.as_ref()),
            StatementKind::Import { path, binder } => {
                let module = self.import(path)?;
                self.machine.declare(binder.slot, module);
                Ok(Value::None)
            }
            _ => self.machine.execute(statement, is_used),
        };
        self.machine.tolerate(outcome).map_err(|exit| {
            let Exit::Error(error) = exit else { unreachable!("the resolver lets no jump leave a script") };
            let targets = match &statement.kind {
                StatementKind::Assign { target, .. } => std::slice::from_ref(target),
                StatementKind::AssignEach { targets, .. } => targets,
                _ => &[],
            };
            if self.machine.is_checking() {
                targets.iter().for_each(|target| self.machine.assign(target.slot(), Value::Unknown));
            }
            vec![error.at(statement.site)]
        })
    }

    fn param(&mut self, binder: &Binder, default: Option<&Expr>) -> Flow {
        let Name { text: name, site } = &binder.name;
        self.declared_params.push(name.clone());
        let session = self.machine.session.clone();
        let value = match (session.options.params.iter().rfind(|(given, _)| **given == **name), default) {
            (Some((_, Param::Given(value))), _) => value.written_by(Author::Parameter)?,
            (Some((_, Param::Typed(text))), Some(Expr { kind: ExprKind::Str(_) | ExprKind::Format(_), .. })) => {
                Value::string(text).written_by(Author::Parameter)?
            }
            (Some((_, Param::Typed(text))), _) => {
                literal(text).unwrap_or_else(|| Value::string(text)).written_by(Author::Parameter)?
            }
            (None, Some(default)) => self.machine.evaluate(default)?,
            (None, None) if self.machine.is_checking() => Value::Unknown,
            (None, None) => {
                return Err(
                    fault!("the parameter `{name}` has no value"; "pass `--set {name}=VALUE` (from Python, `{name}=VALUE`), or give it a default")
                        .at(*site)
                        .into(),
                );
            }
        };
        session.inputs().params.insert(name.clone(), value.clone());
        self.machine.observe(*site, &value);
        self.machine.declare(binder.slot, value);
        Ok(Value::None)
    }

    fn import(&mut self, path: &Name) -> Result<Value, Vec<Error>> {
        let refuse = |error: Error| vec![error.at(path.site)];
        let session = self.machine.session.clone();
        let file = session.source(path.site.source).folder.join(&*path.text);
        let identity = file.canonicalize().unwrap_or_else(|_| file.clone());
        match self.modules.get(&identity) {
            Some(Some(module)) => return Ok(module.clone()),
            Some(None) => {
                return Err(refuse(fault!("these scripts import each other"; "move what they share to a third")));
            }
            None if self.modules.values().filter(|module| module.is_none()).count() >= MAX_DEPTH => {
                return Err(refuse(
                    fault!("imports nest more than {MAX_DEPTH} deep"; "import the scripts side by side"),
                ));
            }
            None => {}
        }
        let source = session.add_source(Source::read(&file).map_err(refuse)?);
        self.modules.insert(identity.clone(), None);
        let outer = (std::mem::take(&mut self.globals), std::mem::take(&mut self.machine.frame));
        let module = crate::limits::with_stack(|| self.run(source)).and_then(|_| {
            Value::record(self.bindings().map(|(name, value)| (name.clone(), value.clone()))).map_err(refuse)
        });
        (self.globals, self.machine.frame) = outer;
        match &module {
            Ok(module) => self.modules.insert(identity, Some(module.clone())),
            Err(_) => self.modules.remove(&identity),
        };
        module
    }
}

/// The number, bool or list that `text` is, if it is one.
pub(super) fn literal(text: &str) -> Option<Value> {
    fn value(expr: &Expr, in_list: bool) -> Option<Value> {
        match &expr.kind {
            ExprKind::Bool(flag) => Some(Value::Bool(*flag)),
            ExprKind::Int(number) => Some(Value::Int(*number)),
            ExprKind::Float(number) => Some(Value::Float(*number)),
            ExprKind::Str(bytes) if in_list => Some(Value::string(bytes)),
            ExprKind::Name(word) if matches!(&*word.name.text, "inf" | "nan") => {
                word.name.text.parse().ok().map(Value::Float)
            }
            ExprKind::Unary(UnaryOp::Negate, number) => match value(number, false)? {
                Value::Int(number) => number.checked_neg().map(Value::Int),
                Value::Float(number) => Some(Value::Float(-number)),
                _ => None,
            },
            ExprKind::List(items) => {
                let items =
                    items.iter().map(|item| if let ListItem::One(item) = item { value(item, true) } else { None });
                Value::list(items.collect::<Option<Vec<_>>>()?).ok()
            }
            _ => None,
        }
    }
    let is_whole = |site: Site| site.range().len() == text.trim().len();
    match &syntax::parse(text, 0).ok()?.statements[..] {
        [Statement { kind: StatementKind::Expr(expr), site }] if is_whole(*site) => value(expr, false),
        _ => None,
    }
}
