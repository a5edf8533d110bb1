//! A host's function, as a script calls it.

use std::ops::RangeInclusive;

use super::Datum;
use crate::error::{Cause, Culprit, Error, Result, fault};
use crate::interp::{Argument, Foreign, Machine, Value, Yielded};

/// The positional ones have no name, and come first.
pub type Arguments = Vec<(Option<String>, Datum)>;

/// What a function failed with.
pub struct Raised {
    pub cause: Cause,
    /// Whether it speaks of the element, and not of a file, the network or memory.
    pub is_of_element: bool,
}

pub trait Callable: Send + Sync {
    fn call(&self, arguments: Arguments) -> Result<Datum, Raised>;

    /// Changes when anything that its results depend on does. The error says why there is none.
    fn fingerprint(&self) -> Result<Vec<u8>, String>;

    /// Calls it, and walks what it gives.
    fn generate(&self, arguments: Arguments) -> Result<Box<dyn Iterator<Item = Result<Datum, Raised>> + Send>, Raised>;
}

pub struct Function {
    pub name: String,
    /// Changes when its code does.
    pub version: Vec<u8>,
    /// How many positional arguments it takes.
    pub arity: RangeInclusive<usize>,
    pub body: Box<dyn Callable>,
}

fn exported(arguments: Vec<Argument>, machine: &mut Machine) -> Result<Arguments> {
    let export = |Argument { name, value, site }| {
        machine.session.remember_authors(&value);
        let mut datum = Datum::of_value(&value, "", machine).map_err(|error| error.at(site))?;
        datum.replace_strings(&|text| machine.session.path_for_host(text));
        datum.unshare()?;
        machine.session.mapped.check()?;
        Ok((name.map(|name| name.text.to_string()), datum))
    };
    arguments.into_iter().map(export).collect()
}

fn failure(name: &str, Raised { cause, is_of_element }: Raised) -> Error {
    let culprit = if is_of_element { Culprit::Element } else { Culprit::Machine };
    fault!("`{name}` failed with {cause}").with_cause(cause).blaming(culprit)
}

fn imported(name: &str, outcome: Result<Datum, Raised>) -> Result<Value> {
    outcome
        .map_err(|cause| failure(name, cause))?
        .with_exact_floats()
        .into_value()
        .map_err(|error| error.within(format_args!("in what `{name}` gave")))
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

    fn call(&self, arguments: Vec<Argument>, machine: &mut Machine) -> Result<Value> {
        imported(&self.name, self.body.call(exported(arguments, machine)?))
    }

    fn generate(&self, arguments: Vec<Argument>, machine: &mut Machine) -> Result<Yielded> {
        let name = self.name.clone();
        let values = self.body.generate(exported(arguments, machine)?).map_err(|cause| failure(&name, cause))?;
        Ok(Box::new(values.map(move |outcome| imported(&name, outcome))))
    }
}
