//! The entries that have run, and the script that they add up to.

use std::path::PathBuf;

use super::LAST;
use crate::syntax::ast::{BinaryOp, Expr, ExprKind, LinkKind, Pattern, Statement, StatementKind, UnaryOp};
use crate::syntax::{self, Kind, lex};

#[derive(Default)]
pub struct Transcript {
    parts: Vec<Part>,
    /// The files that it has been saved to, which it may replace.
    pub saved_to: Vec<PathBuf>,
}

struct Part {
    code: String,
    /// Whether it is one expression, whose value became the last result.
    is_result: bool,
}

fn last_statement(code: &str) -> Option<Statement> {
    syntax::parse(code, 0).ok()?.statements.pop()
}

fn uses_last(code: &str) -> bool {
    let is_use = |token: syntax::Token| match token.kind {
        Kind::FormatStr => token.text(code).contains(&format!("{{{LAST}")),
        kind => kind == Kind::Name && token.text(code) == LAST,
    };
    lex(code, 0).any(is_use)
}

/// Whether a `|>` after the expression would take all of it.
fn can_be_piped(expr: &Expr) -> bool {
    use BinaryOp::*;
    match &expr.kind {
        ExprKind::Lambda(_) | ExprKind::Unary(UnaryOp::Not, _) => false,
        ExprKind::Chain(_, links) => !links.iter().any(|link| {
            matches!(
                link.kind,
                LinkKind::And(_)
                    | LinkKind::Or(_)
                    | LinkKind::Binary(Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual | In | NotIn, _)
            )
        }),
        _ => true,
    }
}

impl Transcript {
    /// The name that the last entry has just bound with `let`.
    pub fn open_let(&self) -> Option<String> {
        match last_statement(&self.parts.last()?.code)?.kind {
            StatementKind::Let { pattern: Pattern::Name(binder), mutable: false, .. } => {
                Some(binder.name.text.to_string())
            }
            _ => None,
        }
    }

    /// `code` is what ran. `stages` is what was typed, if that began with `|>`.
    pub fn add(&mut self, code: &str, stages: Option<&String>, has_result: bool) {
        let is_one_statement = syntax::parse(code, 0).is_ok_and(|script| script.statements.len() == 1);
        if let (Some(stages), Some(last), true) =
            (stages.filter(|stages| !uses_last(stages)), self.parts.last_mut(), is_one_statement)
            && let Some(StatementKind::Expr(expr) | StatementKind::Let { value: expr, .. }) =
                last_statement(&last.code).map(|last| last.kind)
            && can_be_piped(&expr)
            && last.is_result == code.starts_with(&format!("{LAST} "))
            && last.is_result == has_result
        {
            return last.code += &format!("\n{}", stages.trim());
        }
        match has_result {
            true => {
                let start = self.add_all_but_the_result(code);
                self.parts.push(Part { code: code[start..].trim().into(), is_result: true });
            }
            false => self.add_statements(code),
        }
    }

    /// Gives the offset of the result.
    pub fn add_all_but_the_result(&mut self, code: &str) -> usize {
        let start = last_statement(code).map_or(0, |last| last.site.start as usize);
        self.add_statements(&code[..start]);
        start
    }

    fn add_statements(&mut self, code: &str) {
        if last_statement(code).is_some() && !code.trim_start().starts_with("help(") {
            self.parts.push(Part { code: code.trim().into(), is_result: false });
        }
    }

    /// The declarations and effects, the last result, and the earlier results that those use. It is formatted.
    pub fn script(&self) -> String {
        let (mut kept, mut is_needed) = (Vec::new(), false);
        for (age, Part { code, is_result }) in self.parts.iter().rev().enumerate() {
            match is_result {
                true if age == 0 => kept.push(code.clone()),
                true if std::mem::take(&mut is_needed) => kept.push(format!("let {LAST} = {code}")),
                true => continue,
                false => kept.push(code.clone()),
            }
            is_needed |= uses_last(code);
        }
        let script: String = kept.iter().rev().flat_map(|code| [code, "\n"]).collect();
        syntax::format(&script, 0).unwrap_or(script)
    }
}
