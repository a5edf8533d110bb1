//! Declares parameters on a script's behalf, for one-liners that are given their values from outside.

use super::ast::{Binder, Block, Name, Statement, StatementKind};
use super::outline::{Event, Outline};

/// Begins an unresolved script with a `param` for each name that it uses, that `is_given`, and that has none.
pub fn imply_params(script: &mut Block, is_given: impl Fn(&str) -> bool) {
    let is_declared = |name: &Name| {
        let declares = |statement: &Statement| matches!(&statement.kind, StatementKind::Param { binder, .. } if binder.name.text == name.text);
        script.statements.iter().any(declares)
    };
    let mut implied: Vec<Name> = Vec::new();
    let visit = |event| match event {
        Event::Use(used)
            if is_given(&used.name.text)
                && !is_declared(&used.name)
                && implied.iter().all(|name| name.text != used.name.text) =>
        {
            implied.push(used.name.clone());
        }
        _ => {}
    };
    Outline(visit).block(script);
    let declaration = |name: Name| Statement {
        site: name.site,
        kind: StatementKind::Param { binder: Binder { name, slot: 0 }, default: None },
    };
    script.statements.splice(..0, implied.into_iter().map(declaration));
}
