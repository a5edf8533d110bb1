//! Patterns and parameters. A lambda's are read as an expression first, and converted when its `=>` turns up.

use std::sync::Arc;

use chumsky::prelude::*;

use super::{Rule, Source, listed};
use crate::error::{Result, fault};
use crate::syntax::ast::{
    Binder, Block, Expr, ExprKind, Function, Name, Parameter, Pattern, RecordItem, Statement, StatementKind,
};
use crate::syntax::token::{Kind, lex_within};

pub fn binder<'a>(source: &'a Source) -> Rule<'a, Binder> {
    let binder = |name: Name| {
        // A keyword passes for a name in `f(type=1)`, but a parameter so named could never be used.
        if lex_within(source.text, name.site).any(|token| token.kind.is_keyword()) {
            source.refuse(fault!("`{}` is a reserved word", name.text; "choose another name").at(name.site));
        }
        bind(name)
    };
    source.name().map(binder).boxed()
}

fn bind(name: Name) -> Binder {
    Binder { name, slot: 0 }
}

pub fn pattern<'a>(source: &'a Source) -> Rule<'a, Pattern> {
    recursive(|pattern| {
        let tuple = listed(Kind::OpenParen, pattern).map_with(|mut items, extra| {
            let span: SimpleSpan = extra.span();
            let is_group = source.is_group(items.len(), span);
            if is_group { items.remove(0) } else { Pattern::Tuple(items, source.site(span)) }
        });
        // Inside a tuple or among parameters, `{a}` looks like a block.
        let record = listed(Kind::OpenRecord, binder(source))
            .or(listed(Kind::OpenBrace, binder(source)))
            .map_with(|fields, extra| Pattern::Record(fields, source.site(extra.span())));
        choice((binder(source).map(Pattern::Name), tuple, record))
    })
    .boxed()
}

pub fn refuse_repeats<'p>(source: &Source, what: &str, patterns: impl IntoIterator<Item = &'p Pattern>) {
    fn collect<'p>(pattern: &'p Pattern, names: &mut Vec<&'p Name>) {
        match pattern {
            Pattern::Name(binder) => names.push(&binder.name),
            Pattern::Tuple(items, _) => items.iter().for_each(|item| collect(item, names)),
            Pattern::Record(fields, _) => names.extend(fields.iter().map(|field| &field.name)),
        }
    }
    let mut names = vec![];
    patterns.into_iter().for_each(|pattern| collect(pattern, &mut names));
    source.refuse_repeats(what, names.into_iter().filter(|name| &*name.text != "_"));
}

/// A function with no name.
pub fn function(source: &Source, params: Vec<Parameter>, body: Arc<Block>) -> Function {
    refuse_repeats(source, "parameter", params.iter().map(|param| &param.pattern));
    Function { name: None, params, body, captures: vec![], slots: 0, builtins: vec![] }
}

/// `head => body`.
pub fn lambda(source: &Source, head: Expr, body: Expr) -> Expr {
    let site = head.site.to(body.site);
    let patterns = match &head.kind {
        ExprKind::Tuple(items) => items.iter().map(convert).collect(),
        _ => convert(&head).map(|pattern| vec![pattern]),
    };
    let params = source.accept(patterns).into_iter().map(|pattern| Parameter { pattern, default: None }).collect();
    let body = match body {
        Expr { kind: ExprKind::Block(block), .. } => block,
        Expr { site, .. } => {
            let statements = vec![Statement { kind: StatementKind::Expr(body), site }];
            Arc::new(Block { statements, site, ..Block::default() })
        }
    };
    Expr { kind: ExprKind::Lambda(Arc::new(function(source, params, body))), site }
}

fn convert(expr: &Expr) -> Result<Pattern> {
    let field = |item: &RecordItem| match item {
        RecordItem::Field(name, value) if name.site == value.site => Some(bind(name.clone())),
        _ => None,
    };
    let fields = match &expr.kind {
        ExprKind::Name(reference) => return Ok(Pattern::Name(bind(reference.name.clone()))),
        ExprKind::Parens(inner) => return convert(inner),
        ExprKind::Tuple(items) => {
            return Ok(Pattern::Tuple(items.iter().map(convert).collect::<Result<_>>()?, expr.site));
        }
        ExprKind::Record(items) => items.iter().map(field).collect(),
        ExprKind::Block(block) => match &block.statements[..] {
            [Statement { kind: StatementKind::Expr(Expr { kind: ExprKind::Name(only), .. }), .. }] => {
                Some(vec![bind(only.name.clone())])
            }
            _ => None,
        },
        _ => None,
    };
    fields.map(|fields| Pattern::Record(fields, expr.site)).ok_or_else(|| {
        fault!(
            "expected parameters before `=>`";
            "they look like `x`, `(a, b)` or `{{x, y}}`; after an operator or `|>`, a lambda needs parentheses"
        )
        .at(expr.site)
    })
}
