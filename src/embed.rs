//! The public API: compile a script, set its parameters, and iterate its result.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::engine::{UNBOUNDED, source};
use crate::error::fault;
use crate::interp::diagnostic::{Severity, Source};
use crate::interp::{Options, Param, Session, Value};
use crate::plan::{Chunk, Dataset, Item};
use crate::run::{self, Pass, PassSettings, check};
use crate::tensor::{self, DType, Tree};

/// A script and its settings.
///
/// ```
/// let script = tfpipe::Script::new("param n; from_range(n) |> batch(2)").set("n", "3");
/// let mut sums = Vec::new();
/// for batch in script.compile()?.epoch(0)? {
///     sums.push(batch?.tensor().unwrap().to_i64().unwrap().iter().sum::<i64>());
/// }
/// assert_eq!(sums, [1, 2]);
/// # Ok::<(), tfpipe::Error>(())
/// ```
pub struct Script {
    source: Source,
    options: Options,
}

impl Script {
    /// Its relative paths start at the working directory.
    pub fn new(code: impl Into<String>) -> Script {
        Script {
            source: Source { name: "<script>".into(), text: code.into(), folder: "".into() },
            options: Options::default(),
        }
    }

    /// Its relative paths start at the file's folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Script, Error> {
        let rendered = |error| Error(crate::interp::diagnostic::render(&error, Severity::Error, &[], false));
        Ok(Script { source: Source::read(path.as_ref()).map_err(rendered)?, options: Options::default() })
    }

    /// Sets a `param`, as `--set name=value` does.
    pub fn set(mut self, name: &str, value: &str) -> Script {
        self.options.params.push((name.into(), Param::Typed(value.into())));
        self
    }

    pub fn seed(mut self, seed: u64) -> Script {
        self.options.seed = Some(seed);
        self
    }

    /// The output is the same for any number.
    pub fn threads(mut self, threads: usize) -> Script {
        self.options.threads = threads.max(1);
        self
    }

    /// Checks the script and runs its top level. A result that is no dataset becomes a pipeline of one element.
    pub fn compile(self) -> Result<Pipeline, Error> {
        let session = run::session(self.options);
        let source = session.add_source(self.source);
        let build = || {
            check(&session, source).for_a_run().result?;
            let (result, mut interpreter) = run::evaluate(&session, source)?;
            match result {
                Some(Value::Dataset(dataset)) => Ok(dataset),
                Some(value) => match interpreter.machine().element(&value).and_then(source::single) {
                    Ok(stage) => Ok(Dataset::new(None, stage)),
                    Err(error) => Err(vec![error]),
                },
                None => Err(vec![fault!("the script has no result"; "end it with an expression")]),
            }
        };
        let dataset = build().map_err(|errors| Error::new(&session, &errors))?;
        Ok(Pipeline { session, dataset })
    }
}

/// A script's result, which can be iterated any number of times.
#[derive(Clone)]
pub struct Pipeline {
    session: Arc<Session>,
    dataset: Dataset,
}

impl Pipeline {
    /// The spec of an element, as a script writes it.
    pub fn spec(&self) -> String {
        self.dataset.spec().to_string()
    }

    /// The elements of one epoch. Dropping the iterator stops its threads.
    pub fn epoch(&self, epoch: u64) -> Result<Epoch, Error> {
        let pass = Pass::open(&self.session, &self.dataset, &PassSettings { epoch, ..PassSettings::default() }, None);
        let pass = pass.map_err(|error| Error::new(&self.session, &[error]))?;
        Ok(Epoch { session: self.session.clone(), pass, rest: None })
    }
}

/// One pass over a [`Pipeline`].
pub struct Epoch {
    session: Arc<Session>,
    pass: Pass,
    /// What is left of the last chunk.
    rest: Option<Chunk>,
}

impl Iterator for Epoch {
    type Item = Result<Element, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let chunk = self.rest.take().map(Ok).or_else(|| self.pass.next_chunk(UNBOUNDED).transpose())?;
        let element = chunk.and_then(|chunk| {
            let element = chunk.element(0);
            self.rest = chunk.split(1).1;
            self.session.mapped.check().map(|()| element)
        });
        Some(element.map(Element).map_err(|error| Error::new(&self.session, &[error])))
    }
}

/// A tensor, or a tuple or record of them.
#[derive(Clone, Debug)]
pub struct Element(Tree<Item>);

impl Element {
    /// A field, if this is a record that has it.
    pub fn field(&self, name: &str) -> Option<Element> {
        self.0.field(name).cloned().map(Element)
    }

    /// An item of a tuple, or a record's field by position.
    pub fn item(&self, position: usize) -> Option<Element> {
        self.0.children().get(position).cloned().map(Element)
    }

    /// The tensor, if this is a dense one.
    pub fn tensor(&self) -> Option<Tensor> {
        match &self.0 {
            Tree::Leaf(Item::Tensor(tensor)) => tensor.as_dense().cloned().map(Tensor),
            _ => None,
        }
    }
}

/// A dense tensor, in row-major order.
#[derive(Clone, Debug)]
pub struct Tensor(tensor::Dense);

impl Tensor {
    /// As a script writes it, such as `float32`.
    pub fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// Whether each value is missing, if any is. What the other methods give in such a place means nothing.
    pub fn missing(&self) -> Option<Vec<bool>> {
        self.0.levels().map(|levels| levels.iter().map(|&level| level != 0).collect())
    }

    /// The values in this machine's byte order, aligned for their dtype; none for strings. A time is an int64 count.
    pub fn bytes(&self) -> Option<&[u8]> {
        (!self.0.dtype().is_string()).then(|| self.0.bytes())
    }

    /// The values, if they are integers or bools and none is missing. Times are microseconds.
    pub fn to_i64(&self) -> Option<Vec<i64>> {
        let is_whole = self.0.dtype().storage().is_integer() || self.0.dtype() == DType::Bool;
        (is_whole && self.0.levels().is_none()).then(|| self.0.cast(DType::Int64).values().to_vec())
    }

    /// The values, if they are numbers. A missing one is NaN.
    pub fn to_f32(&self) -> Option<Vec<f32>> {
        self.0.dtype().is_number().then(|| self.0.nan_filled(DType::Float32).values().to_vec())
    }

    /// The values, if they are strings.
    pub fn strings(&self) -> Option<Vec<&[u8]>> {
        self.0.dtype().is_string().then(|| self.0.strings().iter().collect())
    }
}

/// What went wrong, rendered as the command would show it.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    fn new(session: &Session, errors: &[crate::error::Error]) -> Error {
        Error(errors.iter().map(|error| session.render(error, Severity::Error, false)).collect())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
