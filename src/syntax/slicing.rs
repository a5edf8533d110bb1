//! Which parameters a script only takes slices of. A host can hand those over a row at a time, and not whole.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::ast::{Block, Expr, ExprKind, Link, LinkKind, RecordItem, Reference, StatementKind};
use super::outline::{Event, Outline};
use crate::error::Site;

/// How a parameter is used, if every use is in the argument of `from_slices` or `len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slicing {
    /// The most fields that are taken of it first: 1 for `from_slices(file.images)`.
    pub depth: usize,
    /// Whether it is always the whole argument of `from_slices`, so that its length is never needed.
    pub is_alone: bool,
}

/// The parameters of a resolved `script` that it uses, and uses in no other way.
pub fn sliced_params(script: &Block) -> Vec<(Arc<str>, Slicing)> {
    let mut slicings = FxHashMap::default();
    let mut uses = Vec::new();
    let visit = |event| match event {
        Event::Expression(Expr { kind: ExprKind::Chain(head, links), .. }) => note_call(head, links, &mut slicings),
        Event::Use(reference) => uses.push(reference),
        _ => {}
    };
    Outline(visit).block(script);
    let slicing_of = |declaration: Site| {
        let own = uses.iter().filter(|reference| reference.declaration == Some(declaration));
        let all = own.map(|reference| slicings.get(&reference.name.site).copied()).collect::<Option<Vec<Slicing>>>()?;
        let depth = all.iter().map(|slicing| slicing.depth).max()?;
        Some(Slicing { depth, is_alone: all.iter().all(|slicing| slicing.is_alone) })
    };
    let params = script.statements.iter().filter_map(|statement| match &statement.kind {
        StatementKind::Param { binder, .. } => Some((binder.name.text.clone(), slicing_of(binder.name.site)?)),
        _ => None,
    });
    params.collect()
}

/// Notes the names in the argument, if the chain begins with a call of `from_slices` or `len`.
fn note_call(head: &Expr, links: &[Link], slicings: &mut FxHashMap<Site, Slicing>) {
    let fields = links.iter().take_while(|link| matches!(link.kind, LinkKind::Field(_))).count();
    let (callee, argument) = match links.get(fields).map(|link| &link.kind) {
        Some(LinkKind::Call(arguments)) if fields == 0 && arguments.len() == 1 => (head, &arguments[0].value),
        Some(LinkKind::Pipe { callee, .. }) => (callee, head),
        _ => return,
    };
    let ExprKind::Name(Reference { name, places, .. }) = &callee.kind else { return };
    if places.is_empty() && matches!(&*name.text, "from_slices" | "len") {
        note_names(argument, Slicing { depth: fields, is_alone: &*name.text == "from_slices" }, slicings);
    }
}

fn note_names(argument: &Expr, slicing: Slicing, slicings: &mut FxHashMap<Site, Slicing>) {
    let in_step = Slicing { is_alone: false, ..slicing };
    match &argument.kind {
        ExprKind::Name(reference) => _ = slicings.insert(reference.name.site, slicing),
        ExprKind::Parens(inner) => note_names(inner, slicing, slicings),
        ExprKind::Chain(head, links) if links.iter().all(|link| matches!(link.kind, LinkKind::Field(_))) => {
            note_names(head, Slicing { depth: slicing.depth + links.len(), ..slicing }, slicings)
        }
        ExprKind::Tuple(items) if slicing.is_alone => items.iter().for_each(|item| note_names(item, in_step, slicings)),
        ExprKind::Record(items) if slicing.is_alone => {
            for item in items {
                if let RecordItem::Field(_, value) = item {
                    note_names(value, in_step, slicings);
                }
            }
        }
        _ => {}
    }
}
