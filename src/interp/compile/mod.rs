//! Traces a function into a [`Program`](crate::plan::program::Program), with its loops and jumps kept as they are.
//!
//! The evaluator does the work, as for a graph. Only where the way forks does it hand over to this module, which
//! follows each path in turn and joins them again. A path on which the evaluator finds an error ends by declining.

mod functions;
mod generators;
mod loops;
mod models;
mod paths;
mod reduce;
mod yields;

pub(super) use self::functions::CompiledFunction;
pub(super) use self::generators::{Compiler, Quickened};
pub(super) use self::paths::{Parked, Recording};
pub(super) use self::yields::GeneratorCall;
