//! The rules for expressions.

use std::sync::Arc;

use chumsky::prelude::*;

use super::operators::{self, extend};
use super::{Rule, Source, listed, pattern};
use crate::error::{Site, fault};
use crate::syntax::ast::{
    Argument, Block, Expr, ExprKind, Link, LinkKind, ListItem, Name, RecordItem, Reference, Subscript, UnaryOp,
};
use crate::syntax::literal;
use crate::syntax::token::{Kind, Token};

pub fn expression<'a>(source: &'a Source, block: Rule<'a, Arc<Block>>) -> Rule<'a, Expr> {
    recursive(|expr| {
        let expr = expr.boxed();
        let (parens, arguments) = (parens(source, &expr), arguments(source, &expr));
        let field = link(source, just(Kind::Dot).ignore_then(source.name()).map(LinkKind::Field).boxed());
        let optional = link(source, just(Kind::Question).map(|_| LinkKind::Optional).boxed());
        let suffix = field.clone().or(optional).or(suffix(source, &expr, arguments.clone()));
        let postfix = parens.clone().or(atom(source, &expr, block)).foldl(suffix.repeated(), extend).boxed();

        let unary = recursive(|unary| {
            let power = postfix.foldl(source.token([Kind::Power]).then(unary.clone()).repeated().at_most(1), {
                |base, (sign, exponent)| operators::binary(source, base, sign, exponent)
            });
            source.token([Kind::Minus, Kind::Tilde]).then(unary).map(prefixed).or(power)
        });
        let product = left_to_right(source, [Kind::Product], unary.boxed());
        let sum = left_to_right(source, [Kind::Plus, Kind::Minus], product);
        let bits = left_to_right(source, [Kind::Bar], left_to_right(source, [Kind::Ampersand], sum));

        let callee = source.name().map(reference).foldl(field.repeated(), extend).or(parens);
        let stage = group((just(Kind::Pipe), callee, arguments.or_not()))
            .map(|(_, callee, arguments)| LinkKind::Pipe { callee, arguments });
        let pipeline =
            left_to_right(source, [Kind::Fill], bits).foldl(link(source, stage.boxed()).repeated(), extend).boxed();

        let not_in = source.token([Kind::Not]).then_ignore(just(Kind::In));
        let compared = source.token([Kind::Comparison, Kind::In]).or(not_in).then(pipeline.clone()).repeated();
        let comparison = pipeline.foldl(compared, |left, (sign, right)| operators::binary(source, left, sign, right));
        let negation = source.token([Kind::Not]).repeated().foldr(comparison, |not, operand| prefixed((not, operand)));
        let logic = left_to_right(source, [Kind::Or], left_to_right(source, [Kind::And], negation.boxed()));

        logic.then(just(Kind::Arrow).ignore_then(expr).or_not()).map(|(head, body)| match body {
            Some(body) => pattern::lambda(source, head, body),
            None => head,
        })
    })
    .boxed()
}

fn left_to_right<'a, const N: usize>(source: &'a Source, signs: [Kind; N], operand: Rule<'a, Expr>) -> Rule<'a, Expr> {
    let rest = source.token(signs).then(operand.clone()).repeated();
    operand.foldl(rest, |left, (sign, right)| operators::binary(source, left, sign, right)).boxed()
}

fn prefixed((sign, operand): (Token, Expr)) -> Expr {
    let op = match sign.kind {
        Kind::Minus => UnaryOp::Negate,
        Kind::Tilde => UnaryOp::Invert,
        _ => UnaryOp::Not,
    };
    Expr { site: sign.site.to(operand.site), kind: ExprKind::Unary(op, Box::new(operand)) }
}

fn reference(name: Name) -> Expr {
    Expr { site: name.site, kind: ExprKind::Name(Reference { name, places: Default::default(), declaration: None }) }
}

fn located<'a>(source: &'a Source, kind: Rule<'a, ExprKind>) -> Rule<'a, Expr> {
    kind.map_with(|kind, extra| Expr { kind, site: source.site(extra.span()) }).boxed()
}

fn link<'a>(source: &'a Source, kind: Rule<'a, LinkKind>) -> Rule<'a, Link> {
    kind.map_with(|kind, extra| Link { kind, site: source.site(extra.span()) }).boxed()
}

/// A group, a tuple, or the parameters of a lambda.
fn parens<'a>(source: &'a Source, expr: &Rule<'a, Expr>) -> Rule<'a, Expr> {
    let parens = listed(Kind::OpenParen, expr.clone()).map_with(|mut items, extra| {
        let is_group = source.is_group(items.len(), extra.span());
        if is_group { ExprKind::Parens(Box::new(items.remove(0))) } else { ExprKind::Tuple(items) }
    });
    located(source, parens.boxed())
}

fn atom<'a>(source: &'a Source, expr: &Rule<'a, Expr>, block: Rule<'a, Arc<Block>>) -> Rule<'a, Expr> {
    let literal = |token: Token| match token.kind {
        Kind::None => ExprKind::None,
        Kind::True | Kind::False => ExprKind::Bool(token.kind == Kind::True),
        Kind::Int => ExprKind::Int(source.accept(literal::int(source.text, token))),
        Kind::Float => ExprKind::Float(source.accept(literal::float(source.text, token))),
        _ => ExprKind::Str(source.accept(literal::string(source.text, token)).into()),
    };
    let constant = source.token([Kind::Int, Kind::Float, Kind::Str, Kind::RawStr, Kind::True, Kind::False, Kind::None]);

    let text = located(source, source.token([Kind::FormatText]).map(literal).boxed());
    let hole = expr.clone().then(source.token([Kind::HoleFormat]).or_not()).map(|(value, format)| match format {
        Some(format) => formatted(value, format.text(source.text), format.site),
        None => value,
    });
    let hole = hole.delimited_by(just(Kind::OpenHole), just(Kind::CloseHole));
    let format = text.or(hole).repeated().collect().delimited_by(just(Kind::OpenFormat), just(Kind::CloseFormat));

    let item = just(Kind::Spread).ignore_then(expr.clone()).map(ListItem::Spread).or(expr.clone().map(ListItem::One));

    let arms = just(Kind::If).ignore_then(expr.clone()).then(block.clone()).separated_by(just(Kind::Else)).at_least(1);
    let conditional = arms.collect().then(just(Kind::Else).ignore_then(block.clone()).or_not());

    let others = choice((
        constant.map(literal),
        format.map(ExprKind::Format),
        listed(Kind::OpenBracket, item).map(ExprKind::List),
        record(source, expr),
        block.map(ExprKind::Block),
        conditional.map(|(arms, otherwise)| ExprKind::If { arms, otherwise }),
    ));
    source.name().map(reference).or(located(source, others.boxed())).boxed()
}

fn formatted(value: Expr, format: &str, site: Site) -> Expr {
    let callee = reference(Name { text: "strings.format_value".into(), site });
    let format = Argument { name: None, value: Expr { kind: ExprKind::Str(format.as_bytes().into()), site } };
    let value = Expr { site: value.site, kind: ExprKind::Parens(Box::new(value)) };
    extend(value, Link { kind: LinkKind::Pipe { callee, arguments: Some(vec![format]) }, site })
}

fn record<'a>(source: &'a Source, expr: &Rule<'a, Expr>) -> Rule<'a, ExprKind> {
    let value = just(Kind::Colon).ignore_then(expr.clone());
    let number = just(Kind::Minus).or_not().then(source.token([Kind::Int])).map_with(|(sign, digits), extra| {
        let number = source.accept(literal::int(source.text, digits));
        let number = if sign.is_some() { number.wrapping_neg() } else { number };
        Name { text: number.to_string().into(), site: source.site(extra.span()) }
    });
    let item = choice((
        number.then(value.clone()).map(|(key, value)| RecordItem::Entry(key, value)),
        source.name().then(value.clone().or_not()).map(|(name, value)| {
            let value = value.unwrap_or_else(|| reference(name.clone()));
            RecordItem::Field(name, value)
        }),
        source.quoted_name().then(value).map(|(name, value)| RecordItem::Field(name, value)),
        just(Kind::Spread).ignore_then(expr.clone()).map(RecordItem::Spread),
    ));
    let record = |items: Vec<RecordItem>| {
        let names =
            || items.iter().filter_map(|item| if let RecordItem::Field(key, _) = item { Some(key) } else { None });
        let numbers =
            || items.iter().filter_map(|item| if let RecordItem::Entry(key, _) = item { Some(key) } else { None });
        source.refuse_repeats("field", names());
        source.refuse_repeats("key", numbers());
        if let (Some(name), Some(_)) = (names().next(), numbers().next()) {
            source
                .refuse(fault!("this table has both numbers and names as keys"; "use keys of one kind").at(name.site));
        }
        ExprKind::Record(items)
    };
    listed(Kind::OpenRecord, item).map(record).boxed()
}

/// A call, an index, or a tuple's item.
fn suffix<'a>(source: &'a Source, expr: &Rule<'a, Expr>, arguments: Rule<'a, Vec<Argument>>) -> Rule<'a, Link> {
    let bound = just(Kind::Colon).ignore_then(expr.clone().or_not());
    let bounds = bound.clone().then(bound.or_not().map(Option::flatten)).boxed();
    let slice = |start, (stop, step)| Subscript::Slice(Box::new([start, stop, step]));
    let subscript = choice((
        just(Kind::Ellipsis).to(Subscript::Ellipsis),
        just(Kind::Question).to(Subscript::AnySize),
        bounds.clone().map(move |bounds| slice(None, bounds)),
        expr.clone().then(bounds.or_not()).map(move |(first, bounds)| match bounds {
            Some(bounds) => slice(Some(first), bounds),
            None => Subscript::One(first),
        }),
    ));
    let item = just(Kind::Dot).ignore_then(source.token([Kind::Int])).map(|digits| {
        LinkKind::Item(usize::try_from(source.accept(literal::int(source.text, digits))).unwrap_or(usize::MAX))
    });
    let index = listed(Kind::OpenBracket, subscript).map(LinkKind::Index);
    link(source, choice((arguments.map(LinkKind::Call), index, item)).boxed())
}

fn arguments<'a>(source: &'a Source, expr: &Rule<'a, Expr>) -> Rule<'a, Vec<Argument>> {
    let name = source.name().then_ignore(just(Kind::Assign));
    let argument = name.or_not().then(expr.clone()).map(|(name, value)| Argument { name, value });
    let checked = |arguments: Vec<Argument>| {
        source.refuse_repeats("argument", arguments.iter().filter_map(|argument| argument.name.as_ref()));
        let mut from_first_named = arguments.iter().skip_while(|argument| argument.name.is_none());
        if let Some(late) = from_first_named.find(|argument| argument.name.is_none()) {
            let error = fault!("a positional argument follows a named one"; "name it too, or move it forward");
            source.refuse(error.at(late.value.site));
        }
        arguments
    };
    listed(Kind::OpenParen, argument).map(checked).boxed()
}
