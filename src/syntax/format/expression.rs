//! Expressions. Their parentheses are in the tree, so none is ever added or dropped.

use pretty::DocAllocator;

use super::sequence::Style;
use super::{Doc, Formatter, INDENT};
use crate::error::Site;
use crate::limits::with_stack;
use crate::syntax::ast::*;

/// Consecutive links of one tier break together.
#[derive(PartialEq)]
enum Tier {
    Suffix,
    Product,
    Sum,
    Pipe,
    Logic,
    Other,
}

fn tier(link: &Link) -> Tier {
    use BinaryOp::*;
    match link.kind {
        LinkKind::Binary(Multiply | Divide | FloorDivide | Modulo | MatMul, _) => Tier::Product,
        LinkKind::Binary(Add | Subtract, _) => Tier::Sum,
        LinkKind::Binary(..) => Tier::Other,
        LinkKind::And(_) | LinkKind::Or(_) => Tier::Logic,
        LinkKind::Pipe { .. } => Tier::Pipe,
        _ => Tier::Suffix,
    }
}

/// Whether it has no place to break.
fn is_word(expr: &Expr) -> bool {
    use ExprKind::*;
    match &expr.kind {
        Unary(_, operand) => is_word(operand),
        kind => matches!(kind, None | Bool(_) | Int(_) | Float(_) | Str(_) | Format(_) | Name(_)),
    }
}

/// The expression of a lambda that has no block.
fn bare_body(function: &Function) -> Option<&Expr> {
    match &function.body.statements[..] {
        [Statement { kind: StatementKind::Expr(expr), .. }] if expr.site == function.body.site => Some(expr),
        _ => None,
    }
}

/// Whether it ends in brackets of its own, which a call's parenthesis can stay beside.
fn hugs(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Lambda(function) => {
            bare_body(function).is_none_or(|body| hugs(body) || matches!(body.kind, ExprKind::Tuple(_)))
        }
        kind => matches!(kind, ExprKind::Record(_) | ExprKind::List(_) | ExprKind::Block(_)),
    }
}

impl<'a> Formatter<'a> {
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Doc<'a> {
        let (arena, end) = (self.arena, expr.site.end);
        with_stack(|| match &expr.kind {
            ExprKind::Str(_) => self.quoted(expr.site),
            ExprKind::Parens(inner) => arena.text("(") + self.expr(inner) + ")",
            ExprKind::List(items) => {
                let fills = items.iter().all(|item| matches!(item, ListItem::One(item) if is_word(item)));
                let start = |(ListItem::One(item) | ListItem::Spread(item)): &ListItem| Some(item.site.start);
                self.sequence(
                    ["[", "]"],
                    (items, end),
                    Style { fills, keeps_break: true, needs_comma: false },
                    start,
                    |this, item| match item {
                        ListItem::One(item) => this.expr(item),
                        ListItem::Spread(item) => arena.text("..") + this.expr(item),
                    },
                )
            }
            ExprKind::Tuple(items) => {
                let style = Style { needs_comma: true, ..Style::default() };
                self.sequence(["(", ")"], (items, end), style, |item| Some(item.site.start), Self::expr)
            }
            ExprKind::Record(items) => self.record(items, end),
            ExprKind::Block(block) => self.block_as_value(block),
            ExprKind::If { arms, otherwise } => {
                let arms: Vec<_> = arms
                    .iter()
                    .map(|(test, block)| arena.text("if ") + self.expr(test) + " " + self.block(block))
                    .collect();
                arena
                    .intersperse(arms.into_iter().chain(otherwise.as_ref().map(|block| self.block(block))), " else ")
                    .group()
            }
            ExprKind::Lambda(function) => {
                let parameters = match &function.params[..] {
                    [Parameter { pattern: only @ (Pattern::Name(_) | Pattern::Record(..)), .. }] => {
                        self.pattern(only, false)
                    }
                    _ => self.parameters(function),
                };
                parameters
                    + " => "
                    + if let Some(body) = bare_body(function) {
                        self.expr(body)
                    } else {
                        self.block_as_value(&function.body)
                    }
            }
            ExprKind::Unary(UnaryOp::Negate, operand) => arena.text("-") + self.expr(operand),
            ExprKind::Unary(UnaryOp::Invert, operand) => arena.text("~") + self.expr(operand),
            ExprKind::Unary(UnaryOp::Not, operand) => arena.text("not ") + self.expr(operand),
            ExprKind::Chain(head, links) => self.chain(head, links),
            _ => arena.text(self.written(expr.site)),
        })
    }

    /// A string in double quotes, unless that would take an escape.
    pub(super) fn quoted(&self, site: Site) -> Doc<'a> {
        match self.written(site).strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            Some(content) if !content.contains('"') => self.arena.text(content).double_quotes(),
            _ => self.arena.text(self.written(site)),
        }
    }

    /// Where a value is due, `{}` would be a record.
    fn block_as_value(&mut self, block: &'a Block) -> Doc<'a> {
        if block.statements.is_empty() { self.arena.text("{;}") } else { self.block(block).group() }
    }

    fn record(&mut self, items: &'a [RecordItem], end: u32) -> Doc<'a> {
        let (arena, script) = (self.arena, self.script);
        let is_shorthand =
            |item: &RecordItem| matches!(item, RecordItem::Field(name, value) if name.site == value.site);
        let style = Style { needs_comma: items.first().is_some_and(is_shorthand), keeps_break: true, fills: false };
        let start = |item: &RecordItem| match item {
            RecordItem::Field(name, _) | RecordItem::Entry(name, _) => Some(name.site.start),
            RecordItem::Spread(value) => script[..value.site.start as usize].rfind("..").map(|dots| dots as u32),
        };
        self.sequence(["{", "}"], (items, end), style, start, |this, item| match item {
            RecordItem::Field(name, _) if is_shorthand(item) => arena.text(&*name.text),
            RecordItem::Field(name, value) => this.quoted(name.site) + ": " + this.expr(value),
            RecordItem::Entry(key, value) => arena.text(&*key.text) + ": " + this.expr(value),
            RecordItem::Spread(value) => arena.text("..") + this.expr(value),
        })
    }

    fn chain(&mut self, head: &'a Expr, links: &'a [Link]) -> Doc<'a> {
        let (arena, mut so_far) = (self.arena, self.expr(head));
        for run in links.chunk_by(|a, b| tier(a) == tier(b)) {
            let was_broken = run.iter().any(|link| self.breaks_before(link.site.start) > 0);
            let (gap, indent) = match run {
                _ if was_broken && tier(&run[0]) == Tier::Pipe => (arena.hardline(), INDENT),
                // A lone stage stays on its line, and its own brackets break.
                [Link { kind: LinkKind::Pipe { callee, .. }, .. }] if !self.has_comment_before(callee.site.start) => {
                    (arena.space(), 0)
                }
                _ => (arena.line(), INDENT),
            };
            let rest = arena.concat(run.iter().map(|link| self.link(link, gap.clone())).collect::<Vec<_>>());
            so_far = if tier(&run[0]) == Tier::Suffix { so_far + rest } else { (so_far + rest.nest(indent)).group() };
        }
        so_far
    }

    /// `gap` goes before a `|>`.
    fn link(&mut self, link: &'a Link, gap: Doc<'a>) -> Doc<'a> {
        let (arena, end) = (self.arena, link.site.end);
        let mut infix = |symbol, right: &'a Expr| {
            arena.space() + symbol + self.gap(right.site.start, arena.line()) + self.expr(right)
        };
        match &link.kind {
            LinkKind::Binary(op, right) => infix(op.symbol(), right),
            LinkKind::And(right) => infix("and", right),
            LinkKind::Or(right) => infix("or", right),
            LinkKind::Pipe { callee, arguments } => {
                self.gap(callee.site.start, gap)
                    + "|> "
                    + self.expr(callee)
                    + arguments.as_ref().map(|arguments| self.arguments(arguments, end))
            }
            LinkKind::Call(arguments) => self.arguments(arguments, end),
            LinkKind::Field(name) => arena.text(".") + &*name.text,
            LinkKind::Optional => arena.text("?"),
            LinkKind::Item(position) => arena.text(format!(".{position}")),
            LinkKind::Index(subscripts) => {
                let start = |subscript: &Subscript| {
                    if let Subscript::One(index) = subscript { Some(index.site.start) } else { None }
                };
                self.sequence(["[", "]"], (subscripts, end), Style::default(), start, Self::subscript)
            }
        }
    }

    fn subscript(&mut self, subscript: &'a Subscript) -> Doc<'a> {
        match subscript {
            Subscript::One(index) => self.expr(index),
            Subscript::Slice(bounds) => {
                self.optional("", &bounds[0]) + ":" + self.optional("", &bounds[1]) + self.optional(":", &bounds[2])
            }
            Subscript::Ellipsis => self.arena.text("..."),
            Subscript::AnySize => self.arena.text("?"),
        }
    }

    fn arguments(&mut self, arguments: &'a [Argument], end: u32) -> Doc<'a> {
        let arena = self.arena;
        let lay_out = |this: &mut Self, argument: &'a Argument| {
            arena.nil() + argument.name.as_ref().map(|name| arena.text(&*name.text) + "=") + this.expr(&argument.value)
        };
        match arguments {
            [words @ .., last]
                if hugs(&last.value)
                    && words.iter().all(|word| is_word(&word.value))
                    && !self.has_comment_before(last.value.site.start) =>
            {
                arena
                    .intersperse(arguments.iter().map(|argument| lay_out(self, argument)).collect::<Vec<_>>(), ", ")
                    .parens()
            }
            _ => self.sequence(
                ["(", ")"],
                (arguments, end),
                Style::default(),
                |argument| Some(argument.value.site.start),
                lay_out,
            ),
        }
    }
}
