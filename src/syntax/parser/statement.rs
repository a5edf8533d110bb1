//! The rules for statements and blocks.

use std::sync::Arc;

use chumsky::prelude::*;

use super::unexpected::Unexpected;
use super::{Rule, Source, listed, operators, pattern};
use crate::error::fault;
use crate::syntax::ast::{Block, Expr, ExprKind, Function, LinkKind, Parameter, Statement, StatementKind};
use crate::syntax::token::{Kind, Token, binary_op};

const ENDS_STATEMENT: [Kind; 4] = [Kind::Newline, Kind::Semicolon, Kind::CloseBrace, Kind::End];

pub fn block<'a>(source: &'a Source, statements: Rule<'a, Vec<Statement>>) -> Rule<'a, Arc<Block>> {
    statements
        .delimited_by(just(Kind::OpenBrace), just(Kind::CloseBrace))
        .map_with(|statements, extra| {
            Arc::new(Block { statements, site: source.site(extra.span()), ..Block::default() })
        })
        .boxed()
}

/// After a bad statement, parsing goes on with the next.
pub fn statements<'a>(
    source: &'a Source,
    expr: Rule<'a, Expr>,
    block: Rule<'a, Arc<Block>>,
) -> Rule<'a, Vec<Statement>> {
    let gap = one_of([Kind::Newline, Kind::Semicolon]).repeated();
    let statement = choice((declaration(source, &expr, &block), control(source, &expr, &block), plain(source, expr)))
        .map_with(|kind, extra| Statement { kind, site: source.site(extra.span()) })
        .then_ignore(one_of(ENDS_STATEMENT).rewind())
        .map(Some)
        .recover_with(via_parser(skip_statement().map(|()| None)));
    gap.ignore_then(statement.then_ignore(gap).repeated().collect())
        .map(|statements: Vec<_>| statements.into_iter().flatten().collect())
        .boxed()
}

/// Fails where there is nothing to skip.
fn skip_statement<'a>() -> Rule<'a, ()> {
    custom(|input| {
        let (start, mut depth) = (input.cursor(), 0);
        while let Some(kind) = input.peek().filter(|kind| depth > 0 || !ENDS_STATEMENT.contains(kind)) {
            depth += i32::from(Kind::closer(kind).is_some()) - i32::from(kind.is_closer());
            input.skip();
        }
        if input.cursor() == start { Err(Unexpected::default()) } else { Ok(()) }
    })
    .boxed()
}

fn declaration<'a>(source: &'a Source, expr: &Rule<'a, Expr>, block: &Rule<'a, Arc<Block>>) -> Rule<'a, StatementKind> {
    let (binder, pattern) = (pattern::binder(source), pattern::pattern(source));
    let value = just(Kind::Assign).ignore_then(expr.clone());

    let binding =
        group((one_of([Kind::Let, Kind::Var]), pattern.clone(), value.clone())).map(|(word, pattern, value)| {
            pattern::refuse_repeats(source, "name", [&pattern]);
            StatementKind::Let { pattern, value, mutable: word == Kind::Var }
        });
    let parameter = pattern.then(value.clone().or_not()).map(|(pattern, default)| Parameter { pattern, default });
    let function = group((just(Kind::Fn), binder.clone(), listed(Kind::OpenParen, parameter), block.clone())).map(
        |(_, binder, params, body)| {
            let function = pattern::function(source, params, body);
            let function = Arc::new(Function { name: Some(binder.name.clone()), ..function });
            StatementKind::Function { binder, function }
        },
    );
    let param = group((just(Kind::Param), binder.clone(), value.or_not()))
        .map(|(_, binder, default)| StatementKind::Param { binder, default });
    let import = group((just(Kind::Import), source.quoted_name(), just(Kind::As), binder))
        .map(|(_, path, _, binder)| StatementKind::Import { path, binder });
    choice((binding, function, param, import)).boxed()
}

fn control<'a>(source: &'a Source, expr: &Rule<'a, Expr>, block: &Rule<'a, Arc<Block>>) -> Rule<'a, StatementKind> {
    let for_loop = group((just(Kind::For), pattern::pattern(source), just(Kind::In), expr.clone(), block.clone()));
    let while_loop = group((just(Kind::While), expr.clone(), block.clone()));
    choice((
        for_loop.map(|(_, pattern, _, iterable, body)| {
            pattern::refuse_repeats(source, "name", [&pattern]);
            StatementKind::For { pattern, iterable, body }
        }),
        while_loop.map(|(_, condition, body)| StatementKind::While { condition, body }),
        just(Kind::Break).to(StatementKind::Break),
        just(Kind::Continue).to(StatementKind::Continue),
        just(Kind::Return).ignore_then(expr.clone().or_not()).map(StatementKind::Return),
        just(Kind::Yield).ignore_then(expr.clone()).map(StatementKind::Yield),
    ))
    .boxed()
}

/// An expression, or an assignment.
fn plain<'a>(source: &'a Source, expr: Rule<'a, Expr>) -> Rule<'a, StatementKind> {
    let assigned = source.token([Kind::Assign, Kind::Update]).then(expr.clone());
    expr.then(assigned.or_not())
        .map(|(expr, assigned)| match assigned {
            Some((sign, value)) => assignment(source, expr, sign, value),
            None => StatementKind::Expr(expr),
        })
        .boxed()
}

fn assignment(source: &Source, target: Expr, sign: Token, value: Expr) -> StatementKind {
    let op = (sign.kind == Kind::Update).then(|| binary_op(sign.text(source.text).trim_end_matches('=')));
    if let ExprKind::Name(target) = target.kind {
        op.inspect(|&op| operators::refuse_lone_item(source, op, &value));
        return StatementKind::Assign { target, op, value };
    }
    let variable = |item: &Expr| if let ExprKind::Name(name) = &item.kind { Some(name.clone()) } else { None };
    if let (ExprKind::Tuple(items), None) = (&target.kind, op)
        && let Some(targets) = items.iter().map(variable).collect::<Option<Vec<_>>>()
    {
        source.refuse_repeats("variable", targets.iter().map(|target| &target.name));
        return StatementKind::AssignEach { targets, value };
    }
    let error = match (&target.kind, operators::last_link(&target)) {
        (_, Some(LinkKind::Index(_))) => fault!(
            "cannot assign to an index";
            "values never change: make a new tensor with `set_slice` or `where`, or a new record with `{{..r, a: 1}}`"
        ),
        (_, Some(LinkKind::Field(_) | LinkKind::Item(_))) => {
            fault!("cannot assign to a field"; "values never change: make a new record with `{{..r, a: 1}}`")
        }
        (ExprKind::Tuple(_) | ExprKind::Record(_), _) => {
            fault!("cannot assign to this"; "several variables are assigned like `(a, b) = (b, a + b)`")
        }
        _ => fault!("only a variable can be assigned"; "to compare, write `==`"),
    };
    source.refuse(error.at(target.site));
    StatementKind::Expr(value)
}
