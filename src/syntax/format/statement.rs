//! Statements, blocks and patterns.

use pretty::DocAllocator;

use super::sequence::Style;
use super::{Doc, Formatter, INDENT};
use crate::limits::with_stack;
use crate::syntax::ast::{Binder, Block, Expr, Function, Parameter, Pattern, Statement, StatementKind};

fn start_of(pattern: &Pattern) -> Option<u32> {
    let (Pattern::Name(Binder { name: crate::syntax::ast::Name { site, .. }, .. })
    | Pattern::Tuple(_, site)
    | Pattern::Record(_, site)) = pattern;
    Some(site.start)
}

impl<'a> Formatter<'a> {
    pub(super) fn script(&mut self, script: &'a Block) -> Doc<'a> {
        self.statements(&script.statements, self.arena.nil()) + self.comments_before(u32::MAX, true)
    }

    /// `first_gap` comes before the first, unless comments do.
    fn statements(&mut self, statements: &'a [Statement], first_gap: Doc<'a>) -> Doc<'a> {
        let mut all = self.arena.nil();
        for (position, statement) in statements.iter().enumerate() {
            all += match self.comments_before(statement.site.start, position > 0) {
                None if position == 0 => first_gap.clone(),
                comments => self.arena.nil() + comments + self.new_line(statement.site.start, true),
            };
            // Breaking the line would take it out of the comment's reach.
            let stays_on_its_line = self.is_allowed_line(statement.site);
            let laid_out = with_stack(|| self.statement(statement));
            all += match stays_on_its_line {
                true => self.arena.intersperse(
                    laid_out.pretty(usize::MAX / 2).to_string().lines().map(String::from),
                    self.arena.hardline(),
                ),
                false => laid_out,
            };
        }
        all
    }

    /// Not grouped, so that the blocks of one `if` break together.
    pub(super) fn block(&mut self, block: &'a Block) -> Doc<'a> {
        let (arena, statements) = (self.arena, &block.statements);
        let gap = match statements.len() {
            0 => arena.nil(),
            1 if self.breaks_before(statements[0].site.start) == 0 => arena.line(),
            _ => arena.hardline(),
        };
        let inside = self.statements(statements, gap.clone());
        let comments = self.comments_before(block.site.end, !statements.is_empty());
        let closing = if comments.is_some() { arena.hardline() } else { gap };
        arena.text("{") + (inside + comments).nest(INDENT) + closing + "}"
    }

    fn statement(&mut self, statement: &'a Statement) -> Doc<'a> {
        let arena = self.arena;
        let text = |text: &'a str| arena.text(text);
        match &statement.kind {
            StatementKind::Let { pattern, value, mutable } => {
                text(if *mutable { "var " } else { "let " }) + self.pattern(pattern, true) + " = " + self.expr(value)
            }
            StatementKind::Assign { target, op, value } => {
                text(&target.name.text) + " " + op.map(|op| op.symbol()) + "= " + self.expr(value)
            }
            StatementKind::AssignEach { targets, value } => {
                let names = arena.intersperse(targets.iter().map(|target| &*target.name.text), ", ");
                text("(") + names + (targets.len() == 1).then_some(",") + ") = " + self.expr(value)
            }
            StatementKind::Function { binder, function } => {
                text("fn ") + &*binder.name.text + self.parameters(function) + " " + self.block(&function.body).group()
            }
            StatementKind::For { pattern, iterable, body } => {
                text("for ")
                    + self.pattern(pattern, true)
                    + " in "
                    + self.expr(iterable)
                    + " "
                    + self.block(body).group()
            }
            StatementKind::While { condition, body } => {
                text("while ") + self.expr(condition) + " " + self.block(body).group()
            }
            StatementKind::Break => text("break"),
            StatementKind::Continue => text("continue"),
            StatementKind::Return(value) => text("return") + self.optional(" ", value),
            StatementKind::Yield(value) => text("yield ") + self.expr(value),
            StatementKind::Param { binder, default } => {
                text("param ") + &*binder.name.text + self.optional(" = ", default)
            }
            StatementKind::Import { path, binder } => {
                text("import ") + self.quoted(path.site) + " as " + &*binder.name.text
            }
            StatementKind::Expr(expr) => self.expr(expr),
        }
    }

    pub(super) fn optional(&mut self, lead: &'a str, expr: &'a Option<Expr>) -> Doc<'a> {
        expr.as_ref().map_or(self.arena.nil(), |expr| self.arena.text(lead) + self.expr(expr))
    }

    pub(super) fn parameters(&mut self, function: &'a Function) -> Doc<'a> {
        let lay_out = |this: &mut Self, param: &'a Parameter| {
            this.pattern(&param.pattern, false) + this.optional("=", &param.default)
        };
        let end = if function.name.is_some() { function.body.site.start } else { 0 };
        self.sequence(["(", ")"], (&function.params, end), Style::default(), |param| start_of(&param.pattern), lay_out)
    }

    /// Only where it `follows_keyword` is `{a}` a record and not a block.
    pub(super) fn pattern(&mut self, pattern: &'a Pattern, follows_keyword: bool) -> Doc<'a> {
        let style = |needs_comma| Style { needs_comma, ..Style::default() };
        match pattern {
            Pattern::Name(binder) => self.arena.text(&*binder.name.text),
            Pattern::Tuple(items, site) => {
                self.sequence(["(", ")"], (items, site.end), style(true), start_of, |this, item| {
                    this.pattern(item, false)
                })
            }
            Pattern::Record(binders, site) => {
                let (start, name) = (
                    |binder: &Binder| Some(binder.name.site.start),
                    |this: &mut Self, binder: &'a Binder| this.arena.text(&*binder.name.text),
                );
                self.sequence(["{", "}"], (binders, site.end), style(!follows_keyword), start, name)
            }
        }
    }
}
