//! Builds chains, and refuses the uses of operators that could be read two ways.

use super::Source;
use crate::error::{Site, fault};
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, Link, LinkKind, ListItem};
use crate::syntax::token::{Kind, Token, binary_op};

/// Adds a link to the chain that `head` is, or starts one.
pub fn extend(head: Expr, link: Link) -> Expr {
    let site = head.site.to(link.site);
    let kind = match head.kind {
        ExprKind::Chain(head, mut links) => {
            links.push(link);
            ExprKind::Chain(head, links)
        }
        _ => ExprKind::Chain(Box::new(head), vec![link]),
    };
    Expr { kind, site }
}

pub fn last_link(expr: &Expr) -> Option<&LinkKind> {
    match &expr.kind {
        ExprKind::Chain(_, links) => links.last().map(|link| &link.kind),
        _ => None,
    }
}

pub fn binary(source: &Source, left: Expr, sign: Token, right: Expr) -> Expr {
    let site = sign.site.to(right.site);
    let kind = match sign.kind {
        Kind::And => LinkKind::And(right),
        Kind::Or => LinkKind::Or(right),
        _ => {
            let op = match sign.kind {
                Kind::In => BinaryOp::In,
                Kind::Not => BinaryOp::NotIn,
                _ => binary_op(sign.text(source.text)),
            };
            if matches!(sign.kind, Kind::Comparison | Kind::In | Kind::Not) {
                refuse_unclear_comparison(source, &left, sign.site, &right);
            }
            if op == BinaryOp::Fill {
                refuse_unclear_fill(source, &left, sign.site, &right);
            }
            refuse_lone_item(source, op, &left);
            refuse_lone_item(source, op, &right);
            LinkKind::Binary(op, right)
        }
    };
    extend(left, Link { kind, site })
}

fn refuse_unclear_comparison(source: &Source, left: &Expr, sign: Site, right: &Expr) {
    use BinaryOp::*;
    let last_op = |expr| if let Some(LinkKind::Binary(op, _)) = last_link(expr) { Some(*op) } else { None };
    let error = match (last_op(left), last_op(right)) {
        // In `a < b & c < d`, the first comparison has reported the `&` already.
        (Some(Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual | In | NotIn), _) => match last_link(left) {
            Some(LinkKind::Binary(_, middle)) if matches!(last_op(middle), Some(BitOr | BitAnd)) => return,
            _ => fault!("comparisons do not chain"; "write `a < b and b < c`, or `(a < b) & (b < c)` for tensors"),
        },
        (Some(op @ (BitOr | BitAnd)), _) | (_, Some(op @ (BitOr | BitAnd))) => {
            let op = op.symbol();
            fault!("`{op}` beside a comparison needs parentheses"; "write `(a < b) {op} (c < d)`, or `(a {op} b) == c`")
        }
        _ => return,
    };
    source.refuse(error.at(sign));
}

/// `x ?? 0 / 100` would scale only the 0, and `x > 1 ?? true` would fill the 1.
fn refuse_unclear_fill(source: &Source, left: &Expr, sign: Site, right: &Expr) {
    let error = match (&left.kind, last_link(right)) {
        (ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Str(_) | ExprKind::Bool(_), _) => {
            fault!(
                "what stands before this `??` is never missing";
                "put all that may be in parentheses, as in `(x > 1) ?? true`"
            )
        }
        (_, Some(LinkKind::Binary(op, _))) => {
            let op = op.symbol();
            fault!("`{op}` after `??` needs parentheses"; "write `(x ?? a) {op} b`, or `x ?? (a {op} b)`")
        }
        _ => return,
    };
    source.refuse(error.at(sign));
}

/// `[0] + ids` and `[0] * 3` would broadcast, where Python joins and repeats.
pub fn refuse_lone_item(source: &Source, op: BinaryOp, operand: &Expr) {
    let is_lone = matches!(&operand.kind, ExprKind::List(items) if matches!(items[..], [ListItem::One(_)]));
    if is_lone && matches!(op, BinaryOp::Add | BinaryOp::Multiply) {
        let error = fault!(
            "a one-item list beside `{}` is ambiguous", op.symbol();
            "to join, write `[a, ..b]`; to repeat, `fill([n], a)`; for arithmetic, `constant([a])`"
        );
        source.refuse(error.at(operand.site));
    }
}
