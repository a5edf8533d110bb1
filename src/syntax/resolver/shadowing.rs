//! Refuses a `let` that reads as an assignment in Python, and here would leave the outer name as it was.

use super::Resolver;
use super::scope::{Binding, Role};
use crate::error::{Error, Result, fault};
use crate::syntax::ast::{Expr, Name, Pattern, Statement, StatementKind};
use crate::syntax::outline::{Event, Outline};

impl Resolver<'_> {
    /// The names of `pattern` that hide a value, each with its binding.
    fn hidden<'p>(&self, pattern: &'p Pattern) -> impl Iterator<Item = (&'p Name, Binding)> {
        let names = pattern.binders().into_iter().map(|binder| &binder.name).filter(|name| &*name.text != "_");
        names.filter_map(|name| {
            Some((name, self.scope.innermost(&name.text).filter(|outer| outer.role != Role::Function)?))
        })
    }

    /// `let t = t + x` in a loop, where `t` is from before the loop. `value` must be resolved.
    pub(super) fn refuse_lost_update(&self, pattern: &Pattern, value: &Expr) -> Result<()> {
        let Some(start) = self.flow.loop_start else { return Ok(()) };
        for (name, outer) in
            self.hidden(pattern).filter(|&(_, outer)| !self.scope.is_local(outer) || outer.slot < start)
        {
            let mut is_read = false;
            Outline(|event| is_read |= matches!(event, Event::Use(used) if used.declaration == Some(outer.site)))
                .expr(value);
            if is_read && !self.errors.iter().any(|error| error.site == Some(name.site)) {
                return Err(lost(name, outer, "turn"));
            }
        }
        Ok(())
    }

    /// `if x > best { let best = x }`, where the `let` is the `last` statement of the block that has just been opened.
    pub(super) fn refuse_idle_shadow(&self, last: &Statement) -> Result<()> {
        let StatementKind::Let { pattern, .. } = &last.kind else { return Ok(()) };
        let is_outside =
            |&(_, outer): &(&Name, Binding)| self.scope.is_local(outer) && self.flow.is_outside_block(outer.slot);
        self.hidden(pattern).find(is_outside).map_or(Ok(()), |(name, outer)| Err(lost(name, outer, "block")))
    }
}

fn lost(name: &Name, outer: Binding, extent: &str) -> Error {
    let Name { text, site } = name;
    fault!(
        "this `let` makes a new `{text}` that ends with the {extent}, and leaves the outer one as it was";
        "to change that one, declare it with `var` and write `{text} = ...` here; otherwise choose another name"
    )
    .at(*site)
    .with_related(outer.site, "the outer one")
}
