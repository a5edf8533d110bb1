//! Trees and errors as short text, for tests.

use super::ast::*;
use super::parse;
use crate::error::Error;
use crate::wording::{commas, quoted};

pub fn assert_trees(cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        let tree = parse(script, 0).unwrap_or_else(|errors| panic!("{script}: {}", report(&errors)));
        assert_eq!(statements(&tree), *expected, "{script}");
    }
}

/// Each script must give one error, which says the words.
pub fn assert_refused(cases: &[(&str, &str)]) {
    cases.iter().for_each(|(script, words)| assert_one_error(script, parse(script, 0), words));
}

pub fn assert_one_error(script: &str, result: Result<Block, Vec<Error>>, words: &str) {
    let errors = result.err().unwrap_or_default();
    let report = report(&errors);
    assert!(errors.len() == 1 && errors[0].site.is_some() && report.contains(words), "{script}: {report}");
}

fn report(errors: &[Error]) -> String {
    commas(errors.iter().map(|error| format!("{error}: {}", error.help.as_deref().unwrap_or("no help"))))
}

/// A chain is its head and links in parentheses. After a resolved name come its places: `@slot` or `^capture`.
pub fn statements(block: &Block) -> String {
    block.statements.iter().map(statement).collect::<Vec<_>>().join("; ")
}

fn block(block: &Block) -> String {
    format!("{{{}}}", statements(block))
}

fn optional(prefix: &str, value: &Option<Expr>) -> String {
    value.as_ref().map_or(String::new(), |value| format!("{prefix}{}", expr(value)))
}

fn statement(statement: &Statement) -> String {
    match &statement.kind {
        StatementKind::Let { pattern: names, value, mutable } => {
            format!("{} {} = {}", if *mutable { "var" } else { "let" }, pattern(names), expr(value))
        }
        StatementKind::Assign { target, op, value } => {
            format!("{} {}= {}", reference(target), op.map_or("", BinaryOp::symbol), expr(value))
        }
        StatementKind::AssignEach { targets, value } => {
            format!("({}) = {}", commas(targets.iter().map(reference)), expr(value))
        }
        StatementKind::Function { binder, function: definition } => {
            format!("{} = {}", binder.name.text, function(definition))
        }
        StatementKind::For { pattern: names, iterable, body } => {
            format!("for {} in {} {}", pattern(names), expr(iterable), block(body))
        }
        StatementKind::While { condition, body } => format!("while {} {}", expr(condition), block(body)),
        StatementKind::Break => "break".into(),
        StatementKind::Continue => "continue".into(),
        StatementKind::Return(value) => format!("return{}", optional(" ", value)),
        StatementKind::Yield(value) => format!("yield {}", expr(value)),
        StatementKind::Param { binder, default } => format!("param {}{}", binder.name.text, optional(" = ", default)),
        StatementKind::Import { path, binder } => format!("import {} as {}", path.text, binder.name.text),
        StatementKind::Expr(value) => expr(value),
    }
}

fn pattern(names: &Pattern) -> String {
    match names {
        Pattern::Name(binder) => binder.name.text.to_string(),
        Pattern::Tuple(items, _) => format!("({})", commas(items.iter().map(pattern))),
        Pattern::Record(fields, _) => format!("{{{}}}", commas(fields.iter().map(|field| &field.name.text))),
    }
}

fn function(function: &Function) -> String {
    let params = function.params.iter().map(|param| pattern(&param.pattern) + &optional("=", &param.default));
    format!("fn({}) {}", commas(params), block(&function.body))
}

fn reference(reference: &Reference) -> String {
    reference.places.iter().fold(reference.name.text.to_string(), |text, place| match place {
        Place::Local(slot) => format!("{text}@{slot}"),
        Place::Captured(position) => format!("{text}^{position}"),
    })
}

fn expr(value: &Expr) -> String {
    match &value.kind {
        ExprKind::None => "none".into(),
        ExprKind::Bool(truth) => truth.to_string(),
        ExprKind::Int(number) => number.to_string(),
        ExprKind::Float(number) => format!("{number:?}"),
        ExprKind::Str(bytes) => quoted(bytes),
        ExprKind::Format(parts) => format!("(format {})", parts.iter().map(expr).collect::<Vec<_>>().join(" ")),
        ExprKind::Name(name) => reference(name),
        ExprKind::Parens(inner) => expr(inner),
        ExprKind::List(items) => {
            let items = items.iter().map(|item| match item {
                ListItem::One(item) => expr(item),
                ListItem::Spread(items) => format!("..{}", expr(items)),
            });
            format!("[{}]", commas(items))
        }
        ExprKind::Tuple(items) => format!("(tuple {})", commas(items.iter().map(expr))),
        ExprKind::Record(items) => {
            let items = items.iter().map(|item| match item {
                RecordItem::Field(name, value) | RecordItem::Entry(name, value) => {
                    format!("{}: {}", name.text, expr(value))
                }
                RecordItem::Spread(fields) => format!("..{}", expr(fields)),
            });
            format!("(record {})", commas(items))
        }
        ExprKind::Block(inner) => block(inner),
        ExprKind::If { arms, otherwise } => {
            let arms = arms.iter().map(|(condition, branch)| format!("if {} {}", expr(condition), block(branch)));
            format!("({})", arms.chain(otherwise.as_deref().map(block)).collect::<Vec<_>>().join(" else "))
        }
        ExprKind::Lambda(definition) => function(definition),
        ExprKind::Unary(UnaryOp::Negate, operand) => format!("(- {})", expr(operand)),
        ExprKind::Unary(UnaryOp::Invert, operand) => format!("(~ {})", expr(operand)),
        ExprKind::Unary(UnaryOp::Not, operand) => format!("(not {})", expr(operand)),
        ExprKind::Chain(head, links) => {
            format!("({} {})", expr(head), links.iter().map(link).collect::<Vec<_>>().join(" "))
        }
    }
}

fn link(link: &Link) -> String {
    match &link.kind {
        LinkKind::Binary(op, right) => format!("{} {}", op.symbol(), expr(right)),
        LinkKind::And(right) => format!("and {}", expr(right)),
        LinkKind::Or(right) => format!("or {}", expr(right)),
        LinkKind::Pipe { callee, arguments } => {
            format!("|> {}{}", expr(callee), arguments.as_deref().map_or(String::new(), call))
        }
        LinkKind::Call(arguments) => call(arguments),
        LinkKind::Field(name) => format!(".{}", name.text),
        LinkKind::Optional => "?".into(),
        LinkKind::Item(position) => format!(".{position}"),
        LinkKind::Index(subscripts) => {
            let subscripts = subscripts.iter().map(|subscript| match subscript {
                Subscript::One(index) => expr(index),
                Subscript::Slice(bounds) => bounds.each_ref().map(|bound| optional("", bound)).join(":"),
                Subscript::Ellipsis => "...".into(),
                Subscript::AnySize => "?".into(),
            });
            format!("[{}]", commas(subscripts))
        }
    }
}

fn call(arguments: &[Argument]) -> String {
    let arguments = arguments.iter().map(|argument| match &argument.name {
        Some(name) => format!("{}={}", name.text, expr(&argument.value)),
        None => expr(&argument.value),
    });
    format!("({})", commas(arguments))
}
