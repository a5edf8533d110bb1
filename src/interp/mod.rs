//! The evaluator. The same code runs a script, traces a stage's function, and checks without running.

mod access;
mod bases;
mod branch;
mod builtin;
mod call;
mod convert;
pub mod diagnostic;
pub mod digest;
mod display;
mod expression;
mod fitted;
mod fold;
mod foreign;
mod from_value;
mod generator;
mod inputs;
mod invoke;
mod lint;
mod loops;
mod machine;
mod made;
mod missing;
mod objects;
mod operators;
mod promotion;
mod rates;
mod requests;
mod rows;
mod script;
mod session;
mod sources;
mod statement;
mod states;
mod term;
mod times;
mod trace;
mod value;
mod yields;

pub use bases::{Author, Text};
pub use builtin::{Builtin, Effects, Entry, Family, Table};
pub use call::Call;
pub use foreign::{Foreign, Yielded};
pub use from_value::FromValue;
pub use invoke::Argument;
pub use lint::{Findings, Fitting, Lint};
pub use machine::{Machine, Mode};
pub use made::MadeBy;
pub use requests::FieldTypes;
pub use script::Interpreter;
pub use session::{CountLoss, Options, Param, Session};
pub use states::NamedData;
pub use term::Term;
pub use value::{Items, Record, Value};

/// The reason for "not known yet" that a run may not have.
pub const UNKNOWN_TO_A_CHECK: &str = "a value depends on the data";
