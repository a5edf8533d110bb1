//! Values, scopes, evaluation, tracing and diagnostics.

pub mod diagnostic;
