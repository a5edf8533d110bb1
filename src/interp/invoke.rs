//! Calls closures and builtins, matching arguments to parameters by one set of rules.

use std::sync::Arc;

use super::machine::{Exit, Flow, Frame};
use super::value::Closure;
use super::{Call, Entry, FromValue, Machine, Value};
use crate::error::{Error, Result, Site, bail, fault};
use crate::limits::MAX_DEPTH;
use crate::plan::Stage;
use crate::syntax::ast::{self, Name, Pattern};
use crate::tensor::{DType, TimeUnit};
use crate::wording::{commas, plural, suggest};

#[derive(Clone)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Value,
    pub site: Site,
}

impl Argument {
    pub fn new(value: Value, site: Site) -> Argument {
        Argument { name: None, value, site }
    }
}

/// Puts each argument in the position of its parameter. `describe` gives the signature, for errors.
fn arrange<'a>(
    arguments: Vec<Argument>,
    parameters: impl ExactSizeIterator<Item = &'a str> + Clone,
    describe: impl Fn() -> String,
) -> Result<Vec<Option<Argument>>> {
    let (mut arranged, given) = (vec![None; parameters.len()], arguments.len());
    for (position, argument) in arguments.into_iter().enumerate() {
        let position = match &argument.name {
            Some(Name { text, site }) => parameters.clone().position(|name| name == &**text).ok_or_else(|| {
                let help = suggest(text, "parameters", parameters.clone());
                fault!("`{}` has no parameter `{text}`", describe(); "{help}").at(*site)
            })?,
            None if position < arranged.len() => position,
            None => {
                let most = plural(arranged.len(), "argument");
                return Err(
                    fault!("`{}` takes {most}, but got {given}", describe(); "drop the extra one").at(argument.site)
                );
            }
        };
        if arranged[position].is_some() {
            let name = parameters.clone().nth(position).unwrap_or_default();
            return Err(fault!("`{name}` is given twice"; "the signature is `{}`", describe()).at(argument.site));
        }
        arranged[position] = Some(argument);
    }
    Ok(arranged)
}

fn missing(parameter: &str, signature: &str) -> Error {
    fault!("the argument `{parameter}` is missing"; "the signature is `{signature}`")
}

fn parameter_name(parameter: &ast::Parameter) -> &str {
    match &parameter.pattern {
        Pattern::Name(binder) => &binder.name.text,
        Pattern::Tuple(..) => "(...)",
        Pattern::Record(..) => "{...}",
    }
}

impl Closure {
    pub fn parameter_names(&self) -> impl Iterator<Item = &str> {
        self.function.params.iter().map(parameter_name)
    }

    /// Such as `f(a, b)`, or `(a, b) => ...`.
    pub fn signature(&self) -> String {
        let parameters = commas(self.parameter_names());
        match &self.function.name {
            Some(name) => format!("{}({parameters})", name.text),
            None => format!("({parameters}) => ..."),
        }
    }
}

impl Machine {
    /// Calls a function with positional arguments, on behalf of the builtin being run.
    pub fn call(&mut self, function: &Value, values: impl IntoIterator<Item = Value>) -> Result<Value> {
        let site = self.site;
        let result = self.invoke(function, values.into_iter().map(|value| Argument::new(value, site)).collect(), site);
        self.site = site;
        result
    }

    /// Calls the builtin of that name likewise.
    pub fn builtin(&mut self, name: &str, values: impl IntoIterator<Item = Value>) -> Result<Value> {
        self.call(&self.session.builtins.value(name).expect("the name of a builtin"), values)
    }

    /// Calls a function on an element, which is unpacked if it is a tuple and the function takes several.
    pub fn call_on_element(&mut self, function: &Value, element: Value) -> Result<Value> {
        let (required, most) = match function {
            Value::Closure(closure) => {
                let params = &closure.function.params;
                (params.iter().filter(|param| param.default.is_none()).count(), params.len())
            }
            Value::Builtin(forms) => {
                let required = forms[0]
                    .parameters()
                    .iter()
                    .filter(|param| param.default.is_none() && !param.takes_the_rest)
                    .count();
                (required, required)
            }
            Value::Foreign(function) => function.arity().into_inner(),
            _ => (1, 1),
        };
        match &element {
            Value::Tuple(items) if most > 1 && (required..=most).contains(&items.len()) => {
                self.call(function, items.iter().cloned())
            }
            Value::Unknown if most > 1 => Err(element.mismatch("an element")),
            _ if required > 1 => bail!(
                "the function takes {}, but each element is {}", plural(required, "argument"), element.describe();
                "give it one parameter, or one for each item of a tuple"
            ),
            _ => self.call(function, [element]),
        }
    }

    pub(super) fn invoke(&mut self, function: &Value, arguments: Vec<Argument>, site: Site) -> Result<Value> {
        self.site = site;
        self.depth += 1;
        let result = match function {
            _ if self.depth > MAX_DEPTH => {
                Err(fault!("calls nest more than {MAX_DEPTH} deep"; "a function can't call itself; use a loop"))
            }
            Value::Closure(closure) => self.invoke_closure(closure, arguments),
            Value::Builtin(forms) => self.invoke_builtin(forms, arguments, site),
            Value::Foreign(function) => self.invoke_foreign(function, arguments),
            Value::DType(dtype) if dtype.unit().is_some() => self.time_dtype(*dtype, arguments),
            Value::DType(dtype) => Err(fault!("a dtype can't be called"; "convert with `cast(x, {dtype})`")),
            _ => Err(function.mismatch("a function").with_help("only functions can be called; index with `[...]`")),
        };
        self.depth -= 1;
        result.map_err(|error| error.at(site))
    }

    /// `timestamp("ms", "UTC")` and its like.
    fn time_dtype(&mut self, dtype: DType, arguments: Vec<Argument>) -> Result<Value> {
        let parameters = if let DType::Timestamp(..) = dtype { &["unit", "zone"][..] } else { &["unit"] };
        let signature = || format!("{}({})", dtype.name(), commas(parameters));
        let mut dtype = dtype;
        for (argument, &name) in arrange(arguments, parameters.iter().copied(), signature)?.into_iter().zip(parameters)
        {
            let Some(Argument { value, site, .. }) = argument else { continue };
            let stated = match (name, dtype) {
                ("zone", DType::Timestamp(unit, _)) => {
                    Option::from_value(&value, self).map(|zone| DType::Timestamp(unit, zone))
                }
                _ => TimeUnit::from_value(&value, self).map(|unit| dtype.with_unit(unit)),
            };
            dtype = stated.map_err(|error| error.at(site))?;
        }
        Ok(Value::DType(dtype))
    }

    fn invoke_closure(&mut self, closure: &Arc<Closure>, arguments: Vec<Argument>) -> Result<Value> {
        if self.is_over_budget() {
            return Err(Error::not_known_yet("it is too long to trace"));
        }
        if closure.function.body.yields {
            let names = arguments.iter().flat_map(|argument| &argument.name).map(|name| Value::string(&*name.text));
            let values = arguments.iter().map(|argument| argument.value.clone()).chain(names);
            let named = values.map(|value| ("args", value)).collect();
            let site = self.site;
            let stage = Stage { name: "from_generator", ..self.generator(closure, arguments, None)? };
            let dataset = self.made(stage, site, [Value::Closure(closure.clone()), Value::None], named);
            return Ok(dataset.into());
        }
        let caller = std::mem::take(&mut self.frame);
        let outcome = self.enter(closure, arguments).and_then(|()| {
            let body = |machine: &mut Machine| machine.block(&closure.function.body, true);
            if self.is_compiling() { self.compile_body(body) } else { body(self) }
        });
        let is_in_doubt = std::mem::replace(&mut self.frame, caller).possible_jumps.may_have_returned;
        match outcome {
            Err(Exit::Error(error)) if !is_in_doubt || !error.is_fault() => Err(error),
            Ok(value) | Err(Exit::Return(value)) if !is_in_doubt => Ok(value),
            _ => Ok(Value::Unknown),
        }
    }

    /// Makes the frame that of a call of `closure`, with its parameters bound.
    pub(super) fn enter(&mut self, closure: &Arc<Closure>, arguments: Vec<Argument>) -> Flow<()> {
        let params = &closure.function.params;
        let arguments = arrange(arguments, params.iter().map(parameter_name), || closure.signature())?;
        self.frame = Frame {
            slots: vec![Value::None; closure.function.slots],
            closure: Some(closure.clone()),
            ..Frame::default()
        };
        for (param, argument) in params.iter().zip(arguments) {
            let value = match (argument, &param.default) {
                (Some(argument), _) => argument.value,
                (None, Some(default)) => self.evaluate(default)?,
                (None, None) => return Err(missing(parameter_name(param), &closure.signature()).into()),
            };
            self.bind(&param.pattern, value)?;
        }
        Ok(())
    }

    fn invoke_builtin(&mut self, forms: &'static [Entry], mut arguments: Vec<Argument>, site: Site) -> Result<Value> {
        self.files_may_differ |= forms[0].effects.writes_files && self.is_checking();
        let entry = match (forms, arguments.first().map(|argument| &argument.value)) {
            ([only], _) => only,
            (_, Some(unknown @ Value::Unknown)) => return Err(unknown.mismatch("a dataset or a tensor")),
            (_, first) => {
                let is_dataset = matches!(first, Some(Value::Dataset(_)));
                forms.iter().find(|form| form.serves_datasets() == is_dataset).unwrap_or(&forms[0])
            }
        };
        let (parameters, signature) = (entry.parameters(), entry.builtin.signature);
        if let Some(start) = parameters.iter().position(|parameter| parameter.takes_the_rest) {
            let end = arguments.iter().take_while(|argument| argument.name.is_none()).count();
            if start <= end
                && arguments
                    .iter()
                    .flat_map(|argument| &argument.name)
                    .all(|name| *name.text != *parameters[start].name)
            {
                let rest = Value::tuple(arguments.drain(start..end).map(|argument| argument.value))?;
                arguments.insert(start, Argument::new(rest, site));
            }
        }
        let arranged = arrange(arguments, parameters.iter().map(|parameter| parameter.name), || signature.into())?;
        let arguments = arranged.into_iter().zip(parameters).map(|(argument, parameter)| {
            let default = || parameter.default.clone().map(|value| Argument::new(value, site));
            argument.or_else(default).ok_or_else(|| missing(parameter.name, signature))
        });
        (entry.builtin.run)(&mut Call {
            arguments: arguments.collect::<Result<_>>()?,
            machine: self,
            entry,
            site,
            file_bytes: 0,
        })
    }
}
