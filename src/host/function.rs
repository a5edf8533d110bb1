//! A host's function, as a script calls it.

use std::ops::RangeInclusive;

use super::Datum;
use crate::error::{Cause, Error, Result, fault};
use crate::interp::{Argument, Foreign, Machine, Value, Yielded};

/// The positional ones have no name, and come first.
pub type Arguments = Vec<(Option<String>, Datum)>;

pub trait Callable: Send + Sync {
    fn call(&self, arguments: Arguments) -> Result<Datum, Cause>;

    /// Calls it, and walks what it gives.
    fn generate(&self, arguments: Arguments) -> Result<Box<dyn Iterator<Item = Result<Datum, Cause>> + Send>, Cause>;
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
        let datum = Datum::of_value(&value, "", machine).map_err(|error| error.at(site))?;
        Ok((name.map(|name| name.text.to_string()), datum))
    };
    arguments.into_iter().map(export).collect()
}

fn failure(name: &str, cause: Cause) -> Error {
    fault!("`{name}` failed with {cause}").with_cause(cause)
}

fn imported(name: &str, outcome: Result<Datum, Cause>) -> Result<Value> {
    outcome
        .map_err(|cause| failure(name, cause))?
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
