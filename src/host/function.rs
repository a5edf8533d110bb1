//! A host's function, as a script calls it.

use std::ops::RangeInclusive;

use super::Datum;
use crate::builtins;
use crate::error::{Cause, Culprit, Error, Result, fault};
use crate::interp::diagnostic::Source;
use crate::interp::{
    Argument, Draws, Foreign, FromValue, Interpreter, Machine, Mode, Options, Role, Session, Value, Yielded,
};
use crate::plan::{Chunk, ElementSpec};

/// The positional ones have no name, and come first.
pub type Arguments = Vec<(Option<String>, Datum)>;

/// What a function failed with.
#[derive(Clone)]
pub struct Raised {
    pub cause: Cause,
    /// Whether it speaks of the element, and not of a file, the network or memory.
    pub is_of_element: bool,
}

pub type Generated = Box<dyn Iterator<Item = Result<Datum, Raised>> + Send>;

/// The host seeds its random generators with the `seed` of each call.
pub trait Callable: Send + Sync {
    fn call(&self, arguments: Arguments, seed: u64) -> Result<Datum, Raised>;

    /// One outcome for each seed, from a call on that row of `columns`. An `unpacked` row is a tuple of arguments.
    fn call_on_rows(&self, columns: Datum, unpacked: bool, seeds: &[u64]) -> Vec<Result<Datum, Raised>>;

    /// Changes when anything that its results depend on does. The error says why there is none.
    fn fingerprint(&self) -> Result<Vec<u8>, String>;

    /// Whether it has been seen to draw a random number.
    fn has_drawn(&self) -> bool;

    /// Calls it, and walks what it gives.
    fn generate(&self, arguments: Arguments, seed: u64) -> Result<Generated, Raised>;
}

/// A function, or a data set that is read by calling it.
pub struct Function {
    pub name: String,
    /// Changes when its code does.
    pub version: Vec<u8>,
    /// How many positional arguments it takes.
    pub arity: RangeInclusive<usize>,
    pub role: Role,
    pub may_draw: bool,
    /// Whether a float that it gives is a float64, and not a number as a script writes one.
    pub has_exact_floats: bool,
    pub spec: Option<Spec>,
    pub body: Box<dyn Callable>,
}

#[derive(Clone)]
pub struct Spec(ElementSpec);

impl Spec {
    /// The spec that a script writes as `text`. The error is a message.
    pub fn parse(text: &str) -> Result<Spec, String> {
        let session = Session::new(Options::default(), builtins::table());
        let source = session.add_source(Source { name: "<spec>".into(), text: text.into(), folder: "".into() });
        let mut interpreter = Interpreter::new(session.clone(), Mode::Check);
        let spec = session.within(|| {
            let value = interpreter.run(source).map_err(|mut errors| errors.swap_remove(0))?;
            ElementSpec::from_value(&value.unwrap_or_default(), interpreter.machine())
        });
        spec.map(Spec).map_err(|error| super::Failure::new(&session, error).rendered)
    }
}

/// Makes `datum` fit for the host to keep and to change.
fn handed_over(mut datum: Datum, session: &Session) -> Result<Datum> {
    datum.replace_strings(&|text| session.path_for_host(text));
    datum.unshare()?;
    session.mapped.check()?;
    Ok(datum)
}

fn exported(arguments: Vec<Argument>, machine: &mut Machine) -> Result<Arguments> {
    let export = |Argument { name, value, site }| {
        machine.session.remember_authors(&value);
        let datum = Datum::of_value(&value, "", machine).map_err(|error| error.at(site))?;
        Ok((name.map(|name| name.text.to_string()), handed_over(datum, &machine.session)?))
    };
    arguments.into_iter().map(export).collect()
}

fn failure(name: &str, Raised { cause, is_of_element }: Raised) -> Error {
    let culprit = if is_of_element { Culprit::Element } else { Culprit::Machine };
    fault!("`{name}` failed with {cause}").with_cause(cause).blaming(culprit)
}

fn imported(name: &str, has_exact_floats: bool, outcome: Result<Datum, Raised>) -> Result<Value> {
    let datum = outcome.map_err(|cause| failure(name, cause))?;
    let datum = if has_exact_floats { datum.with_exact_floats() } else { datum };
    datum.into_value().map_err(|error| error.within(format_args!("in what `{name}` gave")))
}

impl Foreign for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn version(&self) -> &[u8] {
        &self.version
    }

    fn fingerprint(&self) -> Result<Vec<u8>> {
        self.body.fingerprint().map_err(Error::new)
    }

    fn arity(&self) -> RangeInclusive<usize> {
        self.arity.clone()
    }

    fn role(&self) -> Role {
        self.role
    }

    fn draws(&self) -> Draws {
        match self.may_draw {
            false => Draws::Never,
            true if self.body.has_drawn() => Draws::Seen,
            true => Draws::Perhaps,
        }
    }

    fn stated_spec(&self) -> Option<&ElementSpec> {
        self.spec.as_ref().map(|spec| &spec.0)
    }

    fn call(&self, arguments: Vec<Argument>, seed: u64, machine: &mut Machine) -> Result<Value> {
        imported(&self.name, self.has_exact_floats, self.body.call(exported(arguments, machine)?, seed))
    }

    fn call_on_rows(
        &self,
        rows: &Chunk,
        spec: &ElementSpec,
        unpacked: bool,
        seeds: &[u64],
        machine: &mut Machine,
    ) -> Vec<Result<Value>> {
        let outcomes = match handed_over(Datum::of_chunk(rows, spec, &machine.session), &machine.session) {
            Ok(columns) => self.body.call_on_rows(columns, unpacked, seeds),
            Err(error) => return vec![Err(error); seeds.len()],
        };
        outcomes.into_iter().map(|outcome| imported(&self.name, self.has_exact_floats, outcome)).collect()
    }

    fn generate(&self, arguments: Vec<Argument>, seed: u64, machine: &mut Machine) -> Result<Yielded> {
        let name = self.name.clone();
        let values = self.body.generate(exported(arguments, machine)?, seed).map_err(|cause| failure(&name, cause))?;
        Ok(Box::new(values.map(move |outcome| imported(&name, true, outcome))))
    }
}
