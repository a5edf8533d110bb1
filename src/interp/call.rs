//! What a builtin's body sees: its arguments by name, as Rust values, and the machine.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::invoke::Argument;
use super::{Author, Entry, Fitting, FromValue, Machine, Term, Value};
use crate::error::{Error, ErrorKind, Result, Site, Warn, ensure, fault};
use crate::limits::MAX_DEPTH;
use crate::plan::{Callback, Dataset, ElementSpec, Node, Size, Stage};
use crate::storage::paths::{self, FilePath, Listing};
use crate::storage::stamp::{Pattern, Taken};
use crate::storage::{logged_tables, numbering, run_state, shards};
use crate::syntax::ast::BinaryOp;
use crate::tensor::{MultiOp, Op, Tree, key};
use crate::wording::{excerpt, names};

const MOST_SIZES_TAKEN: usize = 1000;

pub struct Call<'a> {
    pub(super) machine: &'a mut Machine,
    pub(super) entry: &'static Entry,
    /// One for each parameter, with the defaults filled in.
    pub(super) arguments: Vec<Argument>,
    pub(super) site: Site,
    /// The size of the files that its arguments name.
    pub(super) file_bytes: u64,
}

impl Call<'_> {
    pub fn name(&self) -> &'static str {
        self.entry.name
    }

    fn argument(&self, name: &str) -> &Argument {
        let position = self.entry.parameters().iter().position(|parameter| parameter.name == name);
        &self.arguments[position.unwrap_or_else(|| panic!("`{}` declares no `{name}`", self.entry.name))]
    }

    /// The argument as it was passed.
    pub fn value(&self, name: &str) -> Value {
        self.argument(name).value.clone()
    }

    /// Whether the argument is other than `none`.
    pub fn has(&self, name: &str) -> bool {
        !matches!(self.argument(name).value, Value::None)
    }

    /// Whether the script wrote the argument, even as `none`. A default has the site of the whole call.
    pub fn is_written(&self, name: &str) -> bool {
        self.has(name) || self.argument(name).site != self.site
    }

    /// The argument as a `T`. If that needs the value of something symbolic the error is "not known yet", which
    /// a builtin simply passes on: its result is then unknown, and its function runs an element at a time.
    pub fn arg<T: FromValue>(&mut self, name: &str) -> Result<T> {
        let value = self.value(name);
        T::from_value(&value, self.machine).map_err(|error| self.blame(name, error))
    }

    /// Like [`Self::arg`], but none if the value isn't known yet.
    pub fn arg_if_known<T: FromValue>(&mut self, name: &str) -> Result<Option<T>> {
        match self.arg(name) {
            Err(error) if error.kind == ErrorKind::NotKnownYet => {
                self.machine.obstruct(error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Underlines the argument `name` for `error`.
    pub fn blame(&self, name: &str, error: Error) -> Error {
        let label = format!("the argument `{name}` of `{}`", self.entry.name);
        if error.site.is_some() || error.label.is_some() {
            error.at(self.argument(name).site)
        } else {
            error.at(self.argument(name).site).with_label(label)
        }
    }

    /// A tensor argument whose numbers, if untyped, stay so.
    pub fn untyped(&mut self, name: &str) -> Result<Term> {
        let value = self.value(name);
        self.machine.untyped_term(&value).map_err(|error| self.blame(name, error))
    }

    /// A tensor argument of sizes or positions, which may be written with tuples, like `(2, 3)`.
    pub fn sizes(&mut self, name: &str) -> Result<Term> {
        fn as_lists(value: &Value) -> Result<Value> {
            let (Value::List(items) | Value::Tuple(items)) = value else { return Ok(value.clone()) };
            Value::list(items.iter().map(as_lists).collect::<Result<Vec<_>>>()?)
        }
        let value = as_lists(&self.value(name))?;
        self.machine.term(&value).map_err(|error| self.blame(name, error))
    }

    /// Tensor arguments, promoted to one dtype. `none` is a missing value.
    pub fn unified<const N: usize>(&mut self, names: [&str; N]) -> Result<[Term; N]> {
        let term = |name: &&str| if self.has(name) { self.untyped(name) } else { Ok(Term::none()) };
        let mut terms = names.iter().map(term).collect::<Result<Vec<_>>>()?;
        self.machine.unify(&mut terms)?;
        Ok(std::array::from_fn(|position| terms[position].clone()))
    }

    /// `op` of two tensor arguments, as [`Machine::combine`] computes it.
    pub fn run_combined(&mut self, op: impl Op, names: [&str; 2], divides: bool) -> Result<Value> {
        let terms = [self.untyped(names[0])?, self.untyped(names[1])?];
        let result = self.machine.combine(terms, divides, |machine, terms| machine.apply(op, terms))?;
        Ok(self.machine.settle(&result)?.into())
    }

    /// What an operator gives for two arguments.
    pub fn operator(&mut self, op: BinaryOp, names: [&str; 2]) -> Result<Value> {
        let [left, right] = names.map(|name| self.argument(name).clone());
        self.machine.binary(op, &left, &right)
    }

    /// The tensors of a list or tuple, in their own dtypes.
    pub fn list(&mut self, name: &str) -> Result<Vec<Term>> {
        let terms =
            self.arg::<Vec<Value>>(name)?.iter().map(|item| self.machine.term(item)).collect::<Result<Vec<_>>>();
        terms.map_err(|error| self.blame(name, error))
    }

    /// The tensors of a list or tuple, promoted to one dtype. There is at least one.
    pub fn unified_list(&mut self, name: &str) -> Result<Vec<Term>> {
        let items: Vec<Value> = self.arg(name)?;
        let terms = items.iter().map(|item| self.machine.term_or_none(item)).collect::<Result<Vec<_>>>();
        let mut terms = terms.map_err(|error| self.blame(name, error))?;
        ensure!(!terms.is_empty(), "`{}` needs at least one tensor", self.name(); "put some in `{name}`");
        self.machine.unify(&mut terms)?;
        Ok(terms)
    }

    /// An integer argument of at least 1.
    pub fn positive(&mut self, name: &str) -> Result<usize> {
        match self.arg::<i64>(name)? {
            number @ 1.. => Ok(number as usize),
            number => {
                Err(self.blame(name, fault!("`{name}` must be at least 1, found {number}"; "use a positive number")))
            }
        }
    }

    /// A number argument from 0 to 1.
    pub fn share(&mut self, name: &str) -> Result<f64> {
        match self.arg(name)? {
            share @ 0.0..=1.0 => Ok(share),
            other => Err(self.blame(name, fault!("`{name}` can't be {other}"; "use a number from 0 to 1"))),
        }
    }

    /// What goes with the one of `choices` that a string argument names, in any case.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given: Arc<[u8]> = self.arg(name)?;
        let found = choices.iter().find(|(choice, _)| choice.as_bytes().eq_ignore_ascii_case(&given));
        found.map(|&(_, chosen)| chosen).ok_or_else(|| {
            let choices = names(choices.iter().map(|(choice, _)| choice));
            self.blame(name, fault!("`{name}` can't be {}", excerpt(&given, 40); "the choices are {choices}"))
        })
    }

    /// Applies `op` to the named tensor arguments.
    pub fn run(&mut self, op: impl Op, names: &[&str]) -> Result<Value> {
        let inputs = names.iter().map(|name| self.arg(name)).collect::<Result<Vec<Term>>>()?;
        Ok(self.machine.apply(op, &inputs)?.into())
    }

    /// Like [`Self::run`], for an `op` that could have several results and has one.
    pub fn run_one(&mut self, op: impl MultiOp + 'static, names: &[&str]) -> Result<Value> {
        let inputs = names.iter().map(|name| self.arg(name)).collect::<Result<Vec<Term>>>()?;
        Ok(self.machine.apply_multi(op, &inputs)?.swap_remove(0).into())
    }

    /// Applies an `op` with several results, and gives them as a record of these `fields`.
    pub fn run_to_record(&mut self, op: impl MultiOp + 'static, inputs: &[Term], fields: &[&str]) -> Result<Value> {
        Value::record(fields.iter().copied().zip(self.machine.apply_multi(op, inputs)?.into_iter().map(Value::from)))
    }

    /// Applies `op` to one tensor argument, and then some that are read as [`Self::sizes`].
    pub fn run_sized(&mut self, op: impl Op, tensor: &str, sizes: &[&str]) -> Result<Value> {
        let inputs = [self.arg(tensor)].into_iter().chain(sizes.iter().map(|name| self.sizes(name)));
        let inputs = inputs.collect::<Result<Vec<Term>>>()?;
        Ok(self.machine.apply(op, &inputs)?.into())
    }

    /// The function argument `name`, traced for elements of `input`.
    pub fn callback(&mut self, name: &str, input: &ElementSpec) -> Result<Callback> {
        let (function, site) = (self.value(name), self.argument(name).site);
        if !function.is_function() && !matches!(function, Value::Unknown) {
            let example = match &function {
                Value::Str(name)
                    if let Some(name) =
                        str::from_utf8(name).ok().filter(|name| input.field(name).is_some() && key(name) == *name) =>
                {
                    format!("r => r.{name}")
                }
                _ => "x => x + 1".into(),
            };
            let error = fault!("expected a function, found {}", function.describe(); "write one like `{example}`");
            return Err(self.blame(name, error));
        }
        if let Tree::Record(fields, _) = input {
            self.session.canvases.note_fields(fields.iter().map(|field| &**field));
        }
        self.machine.callback(self.entry.name, function, input, site)
    }

    /// The dataset that ends in `stage`, named after this builtin.
    pub fn dataset(&self, stage: Stage) -> Dataset {
        self.named_dataset(stage, "")
    }

    /// One of several datasets that this call gives, which `part` tells apart.
    pub fn named_dataset(&self, mut stage: Stage, part: &str) -> Dataset {
        if let Node::Files(files) = &mut stage.node {
            files.reading = self.digest().map(|digest| digest.0);
        }
        let file_bytes = stage.file_bytes.map(|upstream| upstream.saturating_add(self.file_bytes));
        let maker = [Value::Builtin(std::slice::from_ref(self.entry)), Value::string(part)];
        let names = self.entry.parameters().iter().map(|parameter| parameter.name);
        let arguments = names.zip(self.arguments.iter().map(|argument| argument.value.clone())).collect();
        self.made(Stage { name: self.entry.name, file_bytes, ..stage }, self.site, maker, arguments)
    }

    /// [`Self::dataset`] as this builtin's result.
    pub fn stage(&self, stage: Stage) -> Result<Value> {
        ensure!(stage.spec.depth() < MAX_DEPTH, "datasets and their elements nest more than {MAX_DEPTH} deep"; "flatten them with `flat_map`");
        Ok(self.dataset(stage).into())
    }

    /// [`Self::stage`], or a placeholder with elements of `spec` if the source can't be made yet.
    pub fn source(&self, stage: Result<Stage>, spec: impl Into<ElementSpec>) -> Result<Value> {
        match stage {
            Err(error) if error.kind == ErrorKind::NotKnownYet => {
                self.stage(Stage::unknown(spec.into(), Size::Unknown))
            }
            stage => self.stage(stage?),
        }
    }

    /// An argument that is a path, with the folder that it starts from.
    pub fn path(&mut self, name: &str) -> Result<Pattern> {
        let value = self.value(name);
        self.pattern(&value).map_err(|error| self.blame(name, error))
    }

    /// An argument that is a path or glob, or a list of them.
    pub fn paths(&mut self, name: &str) -> Result<Vec<Pattern>> {
        let is_text = |item: &Value| matches!(item, Value::Str(_));
        match self.value(name) {
            Value::Str(_) => Ok(vec![self.path(name)?]),
            Value::List(items) if items.iter().all(is_text) => items.iter().map(|item| self.pattern(item)).collect(),
            _ => {
                let texts: Vec<Arc<[u8]>> = self.arg(name)?;
                Ok(texts.into_iter().map(|text| self.session.pattern(text, Author::Unknown, self.site)).collect())
            }
        }
    }

    pub fn pattern(&mut self, value: &Value) -> Result<Pattern> {
        let author = if let Value::Str(text) = value { text.author } else { Author::Unknown };
        let text = FromValue::from_value(value, self.machine)?;
        Ok(self.session.pattern(text, author, self.site))
    }

    /// The files that a path or glob means.
    pub fn find_files(&mut self, pattern: Pattern) -> Result<Vec<FilePath>> {
        Ok(self.find_listing(pattern, Taken::Contents)?.to_vec())
    }

    /// Likewise, for files that may be millions.
    pub fn find_listing(&mut self, pattern: Pattern, taken: Taken) -> Result<Listing> {
        let list = if self.is_in_stage() { paths::list_listed } else { paths::list };
        if self.session.may_write_files() {
            run_state::with(|run| run.recent_walks.forget());
        }
        let text = String::from_utf8_lossy(&pattern.text);
        let files = self.consult_files(|| {
            let files = shards::list(|| list(&pattern.text, &pattern.base))?;
            numbering::require_whole_sets(&text, &files)?;
            // A folder has been looked into already, and a file that is named by itself is meant.
            if text.contains(['*', '?']) {
                logged_tables::refuse(&text, &files)?;
            }
            Ok(files)
        })?;
        numbering::gap(&text, &files).into_iter().for_each(&*self.warner());
        self.note_files(pattern, &files, taken);
        if self.session.options.watcher.is_some() || self.is_checking() {
            // The size is only for showing progress, so that of many files is estimated from some.
            let step = files.len().div_ceil(MOST_SIZES_TAKEN).max(1);
            let sizes = (0..files.len()).step_by(step).filter_map(|position| files.file(position).size());
            self.file_bytes += sizes.sum::<u64>() * step as u64;
        }
        Ok(files)
    }

    /// For a reader's warnings, which will point at this call.
    pub fn warner(&self) -> Warn {
        let (session, site) = (self.machine.session.clone(), self.site);
        Arc::new(move |warning| session.warn(warning.at(site)))
    }

    /// For an operation that may leave something out of an element. The counts are reported when a pass ends.
    pub fn loss_counter(&self) -> super::CountLoss {
        let session = self.machine.session.clone();
        let site = self.site;
        match self.is_checking() {
            true => Box::new(|_, _| {}),
            false => Box::new(move |loss, amount| session.count_loss(site, loss, amount)),
        }
    }

    /// Tells the lints that something is learnt from `dataset` here, and whether it `is_kept` for later runs.
    pub fn note_fitting(&self, dataset: &Dataset, is_kept: bool) {
        self.note(|findings| findings.fittings.push(Fitting { dataset: dataset.clone(), site: self.site, is_kept }));
    }

    pub fn site(&self) -> Site {
        self.site
    }
}

impl Deref for Call<'_> {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        self.machine
    }
}

impl DerefMut for Call<'_> {
    fn deref_mut(&mut self) -> &mut Machine {
        self.machine
    }
}
