//! What a builtin's body sees: its arguments by name, as Rust values, and the machine.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;

use super::invoke::Argument;
use super::{Built, Entry, Machine, Record, Term, Value};
use crate::engine::{Callback, Dataset, ElementSpec, Size, Stage};
use crate::error::{Error, ErrorKind, Result, Site, Warn, ensure, fault};
use crate::formats::paths::{self, FilePath};
use crate::formats::stamp::Pattern;
use crate::tensor::{DType, Dense, Op, Tensor};
use crate::wording::{excerpt, names};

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

    /// Tensor arguments, promoted to one dtype.
    pub fn unified<const N: usize>(&mut self, names: [&str; N]) -> Result<[Term; N]> {
        let mut terms = names.iter().map(|name| self.untyped(name)).collect::<Result<Vec<_>>>()?;
        self.machine.unify(&mut terms)?;
        Ok(std::array::from_fn(|position| terms[position].clone()))
    }

    /// The tensors of a list or tuple, promoted to one dtype. There is at least one.
    pub fn unified_list(&mut self, name: &str) -> Result<Vec<Term>> {
        let items: Vec<Value> = self.arg(name)?;
        let terms = items.iter().map(|item| self.machine.untyped_term(item)).collect::<Result<Vec<_>>>();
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
            let error = fault!("expected a function, found {}", function.describe(); "write one like `x => x + 1`");
            return Err(self.blame(name, error));
        }
        self.machine.callback(self.entry.name, function, input, site)
    }

    /// The dataset that ends in `stage`, named after this builtin.
    pub fn dataset(&self, stage: Stage) -> Dataset {
        self.named_dataset(stage, "")
    }

    /// One of several datasets that this call gives, which `part` tells apart.
    pub fn named_dataset(&self, stage: Stage, part: &str) -> Dataset {
        let values = || self.arguments.iter().map(|argument| argument.value.clone());
        let file_bytes = stage.file_bytes.map(|upstream| upstream.saturating_add(self.file_bytes));
        let recipe = self.recipe(
            [Value::Builtin(std::slice::from_ref(self.entry)), Value::string(part)].into_iter().chain(values()),
        );
        let dataset = Dataset::new(Some(self.site), Stage { name: self.entry.name, file_bytes, recipe, ..stage });
        self.note(|findings| {
            let arguments = self.entry.parameters().iter().map(|parameter| parameter.name).zip(values()).collect();
            findings.stages.push(Built { name: self.entry.name, site: self.site, arguments, dataset: dataset.clone() });
        });
        dataset
    }

    /// [`Self::dataset`] as this builtin's result.
    pub fn stage(&self, stage: Stage) -> Result<Value> {
        Ok(self.dataset(stage).into())
    }

    /// [`Self::stage`], or a placeholder with elements of `spec` if the source can't be made yet.
    pub fn source(&self, stage: Result<Stage>, spec: impl Into<ElementSpec>) -> Result<Value> {
        match stage {
            Err(error) if error.kind == ErrorKind::NotKnownYet => {
                self.stage(Stage::placeholder(spec.into(), Size::Unknown, &[]))
            }
            stage => self.stage(stage?),
        }
    }

    /// The files that a path or glob means.
    pub fn find_files(&mut self, pattern: &Arc<[u8]>) -> Result<Vec<FilePath>> {
        let base = self.base_of(pattern);
        let files = self.consult_files(|| paths::expand(pattern, &base))?;
        self.note_file(Pattern { text: pattern.clone(), base });
        if self.session.options.watcher.is_some() || self.is_checking() {
            self.file_bytes +=
                files.iter().filter_map(|file| file.actual.metadata().ok()).map(|found| found.len()).sum::<u64>();
        }
        Ok(files)
    }

    /// The folder that `path` starts from, if it is relative.
    pub fn base_of(&self, path: &[u8]) -> PathBuf {
        self.machine.session.base_of(path, self.site)
    }

    /// For a reader's warnings, which will point at this call.
    pub fn warner(&self) -> Warn {
        let (session, site) = (self.machine.session.clone(), self.site);
        Arc::new(move |warning| session.warn(warning.at(site)))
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

/// A Rust type that an argument can be read as.
pub trait FromValue: Sized {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Self>;
}

/// The known values of a dense tensor of one of the `ranks` and an `allowed` dtype, which `wanted` describes.
fn known(
    value: &Value,
    machine: &mut Machine,
    wanted: &str,
    ranks: &[usize],
    allowed: fn(DType) -> bool,
) -> Result<Dense> {
    let term =
        machine.untyped_term(value).map_err(|error| if error.is_fault() { value.mismatch(wanted) } else { error })?;
    let spec = term.spec();
    let fits = spec.kind == crate::tensor::Kind::Dense && spec.shape.rank().is_none_or(|rank| ranks.contains(&rank));
    if !fits || !(allowed(spec.dtype) || spec.shape.size() == Some(0)) {
        return Err(value.mismatch(wanted));
    }
    Ok(term.require_known()?.flat_values().clone())
}

impl FromValue for Value {
    fn from_value(value: &Value, _: &mut Machine) -> Result<Value> {
        Ok(value.clone())
    }
}

/// None for `none`.
impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Option<T>> {
        if let Value::None = value { Ok(None) } else { T::from_value(value, machine).map(Some) }
    }
}

impl FromValue for Term {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Term> {
        machine.term(value)
    }
}

impl FromValue for Tensor {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Tensor> {
        machine.term(value)?.require_known().cloned()
    }
}

impl FromValue for bool {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<bool> {
        if let Value::Bool(flag) = value {
            return Ok(*flag);
        }
        Ok(known(value, machine, "`true` or `false`", &[0], |dtype| dtype == DType::Bool)?.bytes()[0] != 0)
    }
}

impl FromValue for i64 {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<i64> {
        if let Value::Int(number) = value {
            return Ok(*number);
        }
        Ok(known(value, machine, "an integer", &[0], DType::is_integer)?.ints()[0])
    }
}

/// An integer of 0 or more.
impl FromValue for usize {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<usize> {
        usize::try_from(i64::from_value(value, machine)?).map_err(|_| value.mismatch("an integer of 0 or more"))
    }
}

impl FromValue for f64 {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<f64> {
        Ok(known(value, machine, "a number", &[0], DType::is_number)?.cast(DType::Float64).values()[0])
    }
}

/// A list, tuple or vector of integers, or just one.
impl FromValue for Vec<i64> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Vec<i64>> {
        let list = if let Value::Tuple(items) = value { &Value::List(items.clone()) } else { value };
        let numbers = known(list, machine, "a list of integers", &[0, 1], DType::is_integer)?;
        Ok(if numbers.size() == 0 { vec![] } else { numbers.ints().into_owned() })
    }
}

impl FromValue for Vec<f64> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Vec<f64>> {
        let list = if let Value::Tuple(items) = value { &Value::List(items.clone()) } else { value };
        let numbers = known(list, machine, "a list of numbers", &[1], DType::is_number)?;
        Ok(if numbers.size() == 0 { vec![] } else { numbers.cast(DType::Float64).values().to_vec() })
    }
}

impl FromValue for Arc<[u8]> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Arc<[u8]>> {
        if let Value::Str(bytes) = value {
            return Ok(bytes.clone());
        }
        Ok(known(value, machine, "a string", &[0], |dtype| dtype == DType::String)?.bytes().into())
    }
}

impl FromValue for String {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<String> {
        String::from_utf8(<Arc<[u8]>>::from_value(value, machine)?.to_vec()).map_err(|_| value.mismatch("UTF-8 text"))
    }
}

/// A list or vector of strings, or just one.
impl FromValue for Vec<Arc<[u8]>> {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Vec<Arc<[u8]>>> {
        let strings = known(value, machine, "a string or a list of strings", &[0, 1], |dtype| dtype == DType::String)?;
        Ok(if strings.size() == 0 { vec![] } else { strings.strings().iter().map(Arc::from).collect() })
    }
}

/// The items of a list or tuple.
impl FromValue for Vec<Value> {
    fn from_value(value: &Value, _: &mut Machine) -> Result<Vec<Value>> {
        match value {
            Value::List(items) | Value::Tuple(items) => Ok(items.to_vec()),
            _ => Err(value.mismatch("a list")),
        }
    }
}

impl FromValue for Record {
    fn from_value(value: &Value, _: &mut Machine) -> Result<Record> {
        if let Value::Record(record) = value { Ok(record.clone()) } else { Err(value.mismatch("a record")) }
    }
}

impl FromValue for DType {
    fn from_value(value: &Value, _: &mut Machine) -> Result<DType> {
        match value {
            Value::DType(dtype) => Ok(*dtype),
            _ => Err(value.mismatch("a dtype").with_help("write one with no quotes, such as `float32` or `int64`")),
        }
    }
}

impl FromValue for Dataset {
    fn from_value(value: &Value, _: &mut Machine) -> Result<Dataset> {
        match value {
            Value::Dataset(dataset) => Ok(dataset.clone()),
            _ => Err(value.mismatch("a dataset").with_help("make one with `from_slices`, `from_range` or a reader")),
        }
    }
}

/// Specs as written, in tuples and records.
impl FromValue for ElementSpec {
    fn from_value(value: &Value, _: &mut Machine) -> Result<ElementSpec> {
        value.to_tree(&mut |leaf| match leaf {
            Value::Spec(spec) => Ok(ElementSpec::Leaf((**spec).clone())),
            Value::DType(dtype) => {
                Err(leaf.mismatch("a spec").with_help(format!("a scalar is `{dtype}[]`, a vector `{dtype}[?]`")))
            }
            _ => Err(leaf.mismatch("a spec such as `float32[?, 3]`")),
        })
    }
}
