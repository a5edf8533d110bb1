//! Turns early returns into branches, which the tracer can follow:
//! `if c { return a }; rest` becomes `if c { a } else { rest }`.

use std::sync::Arc;

use crate::syntax::ast::{Block, Expr, ExprKind, Statement, StatementKind};

/// Rewrites a block whose value is the function's. Each guard nests what follows it, so only `budget` are taken.
pub fn rewrite(block: &mut Block, mut budget: usize) {
    if let Some(guard) = block.statements.iter().position(is_guard).filter(|_| budget > 0) {
        budget -= 1;
        let statements = block.statements.split_off(guard + 1);
        let site = statements.first().unwrap_or(&block.statements[guard]).site.to(block.site);
        if let StatementKind::Expr(Expr { kind: ExprKind::If { otherwise, .. }, .. }) =
            &mut block.statements[guard].kind
        {
            *otherwise = Some(Arc::new(Block { statements, site, ..Block::default() }));
        }
    }
    let Some(last) = block.statements.last_mut() else { return };
    if let StatementKind::Return(value) = &mut last.kind {
        last.kind = StatementKind::Expr(value.take().unwrap_or(Expr { kind: ExprKind::None, site: last.site }));
    }
    let StatementKind::Expr(value) = &mut last.kind else { return };
    match &mut value.kind {
        ExprKind::Block(inner) => rewrite(Arc::make_mut(inner), budget),
        ExprKind::If { arms, otherwise: Some(otherwise) } => {
            for branch in arms.iter_mut().map(|(_, branch)| branch).chain([otherwise]) {
                rewrite(Arc::make_mut(branch), budget);
            }
        }
        _ => {}
    }
}

fn is_guard(statement: &Statement) -> bool {
    let returns =
        |block: &Block| matches!(block.statements.last(), Some(Statement { kind: StatementKind::Return(_), .. }));
    match &statement.kind {
        StatementKind::Expr(Expr { kind: ExprKind::If { arms, otherwise: None }, .. }) => {
            arms.iter().all(|(_, branch)| returns(branch))
        }
        _ => false,
    }
}
