//! How a builtin is declared, and the table that calls, suggestions, help and docs all read.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::{Call, Value};
use crate::error::Result;
use crate::syntax::Prelude;
use crate::tensor::DType;

pub struct Builtin {
    /// As a script would declare it: `gather(params, indices, axis=none)`. A default is `none`, a bool, a number,
    /// a string, a dtype, `{}`, or a list of numbers. `..name` takes all further positional arguments as a tuple.
    /// Of two builtins with one name, that whose first parameter is `dataset` serves datasets.
    pub signature: &'static str,
    /// One sentence.
    pub doc: &'static str,
    /// A script that uses it. A test runs every one.
    pub example: &'static str,
    pub run: fn(&mut Call) -> Result<Value>,
}

impl Builtin {
    pub fn name(&self) -> &'static str {
        self.signature.split_once('(').expect("a parameter list").0
    }
}

/// What calling something might do beside giving a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects {
    /// It prints or writes, which must happen once and in order.
    pub acts: bool,
    pub reads_files: bool,
    pub writes_files: bool,
    /// It draws random numbers.
    pub draws: bool,
    /// It runs code of the program that hosts the script.
    pub calls_host: bool,
}

impl Effects {
    pub const NONE: Effects =
        Effects { acts: false, reads_files: false, writes_files: false, draws: false, calls_host: false };
    pub const PRINTS: Effects = Effects { acts: true, ..Effects::NONE };
    pub const WRITES: Effects = Effects { acts: true, writes_files: true, ..Effects::NONE };
    pub const READS: Effects = Effects { reads_files: true, ..Effects::NONE };
    pub const DRAWS: Effects = Effects { draws: true, ..Effects::NONE };

    pub fn union(self, other: Effects) -> Effects {
        Effects {
            acts: self.acts | other.acts,
            reads_files: self.reads_files | other.reads_files,
            writes_files: self.writes_files | other.writes_files,
            draws: self.draws | other.draws,
            calls_host: self.calls_host | other.calls_host,
        }
    }
}

/// Builtins that stand under one heading of the reference, and have the same effects.
pub struct Family {
    pub title: &'static str,
    pub effects: Effects,
    pub builtins: &'static [Builtin],
}

impl Family {
    pub const fn pure(title: &'static str, builtins: &'static [Builtin]) -> Family {
        Family { title, effects: Effects::NONE, builtins }
    }
}

pub struct Parameter {
    pub name: &'static str,
    pub default: Option<Value>,
    pub takes_the_rest: bool,
}

/// A builtin in the table.
pub struct Entry {
    pub name: &'static str,
    pub builtin: &'static Builtin,
    pub effects: Effects,
    parameters: OnceLock<Vec<Parameter>>,
}

impl Entry {
    /// Parsed on first use, to keep start-up quick.
    pub fn parameters(&self) -> &[Parameter] {
        self.parameters.get_or_init(|| {
            let list = self.builtin.signature[self.name.len() + 1..].strip_suffix(')').expect("a closing parenthesis");
            let mut in_list = false;
            let separator = move |c: char| {
                in_list = c == '[' || (in_list && c != ']');
                c == ',' && !in_list
            };
            // A default may itself be a comma in quotes, which no space follows.
            let mut starts = vec![0];
            starts.extend(
                list.match_indices(separator).map(|(at, _)| at + 2).filter(|&at| list[at - 1..].starts_with(' ')),
            );
            let ends = starts[1..].iter().map(|start| start - 2).chain([list.len()]);
            starts
                .iter()
                .zip(ends)
                .filter(|(start, end)| *start < end)
                .map(|(&start, end)| parameter(&list[start..end]))
                .collect()
        })
    }

    pub fn serves_datasets(&self) -> bool {
        self.parameters().first().is_some_and(|parameter| parameter.name == "dataset")
    }
}

fn parameter(text: &'static str) -> Parameter {
    let (name, default) = text.split_once('=').map_or((text, None), |(name, default)| (name, Some(literal(default))));
    Parameter { name: name.trim_start_matches(".."), default, takes_the_rest: name.starts_with("..") }
}

fn literal(text: &str) -> Value {
    let inside = || &text[1..text.len() - 1];
    let value = match text {
        "none" => Some(Value::None),
        "true" | "false" => Some(Value::Bool(text == "true")),
        "{}" => Value::record(Vec::<(&str, Value)>::new()).ok(),
        _ if text.starts_with(['"', '\'']) => Some(Value::string(inside())),
        _ if text.starts_with('[') => Value::list(inside().split_terminator(", ").map(literal)).ok(),
        _ => (text.parse().map(Value::Int).ok())
            .or_else(|| text.parse().map(Value::Float).ok())
            .or_else(|| DType::from_name(text).map(Value::DType)),
    };
    value.unwrap_or_else(|| panic!("`{text}` is not a default that a signature may have"))
}

pub struct Table {
    families: Vec<&'static Family>,
    by_name: FxHashMap<&'static str, Vec<Entry>>,
}

/// Accepted wherever TensorFlow takes it, and never needed.
const AUTOTUNE: (&str, i64) = ("AUTOTUNE", -1);

impl Table {
    pub fn new(families: impl Iterator<Item = &'static Family>) -> Table {
        let families: Vec<_> = families.collect();
        let mut by_name = FxHashMap::<_, Vec<_>>::with_capacity_and_hasher(400, Default::default());
        for &family in &families {
            for builtin in family.builtins {
                let name = builtin.name();
                by_name.entry(name).or_default().push(Entry {
                    name,
                    builtin,
                    effects: family.effects,
                    parameters: OnceLock::new(),
                });
            }
        }
        Table { families, by_name }
    }

    /// The builtins under each heading.
    pub fn headings(&self) -> impl Iterator<Item = (&'static str, impl Iterator<Item = &'static Builtin>)> {
        let groups = self.families.chunk_by(|a, b| a.title == b.title);
        groups.map(|group| (group[0].title, group.iter().flat_map(|family| family.builtins)))
    }

    /// The builtins of that name.
    pub fn forms(&self, name: &str) -> Option<&[Entry]> {
        self.by_name.get(name).map(Vec::as_slice)
    }

    /// The function or constant of that name.
    pub fn value(&'static self, name: &str) -> Option<Value> {
        (self.forms(name).map(Value::Builtin))
            .or_else(|| DType::from_name(name).map(Value::DType))
            .or_else(|| (name == AUTOTUNE.0).then_some(Value::Int(AUTOTUNE.1)))
    }
}

impl Prelude for Table {
    fn contains(&self, name: &str) -> bool {
        self.by_name.contains_key(name) || DType::from_name(name).is_some() || name == AUTOTUNE.0
    }

    fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> =
            self.by_name.keys().copied().chain(DType::named().map(DType::name)).chain([AUTOTUNE.0]).collect();
        names.sort_unstable();
        names
    }
}
