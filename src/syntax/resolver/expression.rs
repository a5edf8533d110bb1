//! Resolves the names in expressions.

use std::mem;
use std::sync::Arc;

use super::scope::Role;
use super::{Resolver, unknown};
use crate::error::fault;
use crate::limits::with_stack;
use crate::syntax::MAX_ERRORS;
use crate::syntax::ast::{Argument, Expr, ExprKind, Link, LinkKind, ListItem, Name, RecordItem, Reference, Subscript};

/// No name, here or in TensorFlow, has more fields than `tf.data.experimental.x.y`.
const MAX_FIELDS: usize = 4;

impl Resolver<'_> {
    /// An expression whose value is used.
    pub(super) fn operand(&mut self, expr: &mut Expr) {
        self.flow.operands += 1;
        with_stack(|| self.expr(expr));
        self.flow.operands -= 1;
    }

    pub(super) fn expr(&mut self, expr: &mut Expr) {
        match &mut expr.kind {
            ExprKind::None | ExprKind::Bool(_) | ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Str(_) => {}
            ExprKind::Name(reference) => match self.float_named(&reference.name.text) {
                Some(number) => expr.kind = ExprKind::Float(number),
                None => self.reference(reference, false, &[]),
            },
            ExprKind::Parens(inner) | ExprKind::Unary(_, inner) => self.operand(inner),
            ExprKind::Format(items) | ExprKind::Tuple(items) => items.iter_mut().for_each(|item| self.operand(item)),
            ExprKind::List(items) => {
                items.iter_mut().for_each(|(ListItem::One(item) | ListItem::Spread(item))| self.operand(item));
            }
            ExprKind::Record(items) => {
                for RecordItem::Field(_, item) | RecordItem::Entry(_, item) | RecordItem::Spread(item) in items {
                    self.operand(item);
                }
            }
            ExprKind::Block(block) => self.block(block),
            ExprKind::If { arms, otherwise } => {
                for (condition, branch) in arms {
                    self.operand(condition);
                    self.block(branch);
                }
                otherwise.iter_mut().for_each(|branch| self.block(branch));
            }
            ExprKind::Lambda(function) => self.function(Arc::make_mut(function)),
            ExprKind::Chain(..) => self.chain(expr, false),
        }
    }

    /// `inf` and `nan` are not reserved, so a binding may hide them.
    fn float_named(&self, name: &str) -> Option<f64> {
        let number = match name {
            "inf" => f64::INFINITY,
            "nan" => f64::NAN,
            _ => return None,
        };
        self.scope.innermost(name).is_none().then_some(number)
    }

    /// `is_piped_into` says that the whole chain is what follows a `|>`.
    fn chain(&mut self, expr: &mut Expr, is_piped_into: bool) {
        let ExprKind::Chain(head, links) = &mut expr.kind else { return };
        let is_called =
            |rest: &[Link]| rest.first().map_or(is_piped_into, |link| matches!(link.kind, LinkKind::Call(_)));
        match &mut head.kind {
            ExprKind::Name(reference) if self.float_named(&reference.name.text).is_none() => {
                let is_bound = self.scope.innermost(&reference.name.text).is_some();
                match self.dotted_builtin(&reference.name, links) {
                    Some((name, fields)) if !is_bound || is_called(&links[fields..]) => {
                        links.drain(..fields);
                        self.flow.builtins.insert(name.text.clone());
                        (head.site, reference.name) = (name.site, name);
                    }
                    _ => self.reference(reference, is_called(links), links),
                }
            }
            _ => self.operand(head),
        }
        links.iter_mut().for_each(|link| self.link(link));
        if links.is_empty() {
            expr.kind = mem::replace(&mut head.kind, ExprKind::None);
        }
    }

    /// The builtin that `head` and its first fields spell, and how many fields that takes.
    fn dotted_builtin(&self, head: &Name, links: &[Link]) -> Option<(Name, usize)> {
        let path = path(head, links);
        (1..path.len()).rev().find_map(|fields| {
            let text = path[..=fields].join(".");
            let site = head.site.to(links[fields - 1].site);
            self.prelude.contains(&text).then(|| (Name { text: text.into(), site }, fields))
        })
    }

    fn link(&mut self, link: &mut Link) {
        match &mut link.kind {
            LinkKind::Binary(_, right) | LinkKind::And(right) | LinkKind::Or(right) => self.operand(right),
            LinkKind::Pipe { callee, arguments } => {
                match &mut callee.kind {
                    ExprKind::Name(reference) => self.reference(reference, true, &[]),
                    ExprKind::Chain(..) => self.chain(callee, true),
                    _ => self.operand(callee),
                }
                arguments.iter_mut().for_each(|arguments| self.arguments(arguments));
            }
            LinkKind::Call(arguments) => self.arguments(arguments),
            LinkKind::Field(_) | LinkKind::Item(_) | LinkKind::Optional => {}
            LinkKind::Index(subscripts) => subscripts.iter_mut().for_each(|subscript| match subscript {
                Subscript::One(index) => self.operand(index),
                Subscript::Slice(bounds) => bounds.iter_mut().flatten().for_each(|bound| self.operand(bound)),
                Subscript::Ellipsis | Subscript::AnySize => {}
            }),
        }
    }

    fn arguments(&mut self, arguments: &mut [Argument]) {
        arguments.iter_mut().for_each(|argument| self.operand(&mut argument.value));
    }

    /// `links` are what follows the name.
    fn reference(&mut self, reference: &mut Reference, is_called: bool, links: &[Link]) {
        let name = &reference.name;
        let bindings = if is_called {
            self.scope.callees(&name.text)
        } else {
            self.scope.innermost(&name.text).into_iter().collect()
        };
        reference.declaration = bindings.first().map(|binding| binding.site);
        reference.places = bindings.iter().map(|&binding| self.scope.reach(binding)).collect();
        if bindings.last().is_some_and(|binding| !is_called || binding.role == Role::Function) {
            return;
        }
        let has_field = matches!(links, [Link { kind: LinkKind::Field(_), .. }, ..]);
        if has_field && self.is_namespace(&name.text) {
            self.report_unknown(name, links, true);
        } else if self.prelude.contains(&name.text) {
            self.flow.builtins.insert(name.text.clone());
        } else if bindings.is_empty() {
            self.report_unknown(name, links, false);
        }
    }

    fn is_namespace(&mut self, name: &str) -> bool {
        let all = || self.prelude.names().into_iter().filter_map(unknown::namespace).collect();
        self.namespaces.get_or_insert_with(all).contains(name)
    }

    fn report_unknown(&mut self, name: &Name, links: &[Link], is_namespace: bool) {
        if self.errors.len() + self.unknown.len() >= MAX_ERRORS {
            return;
        }
        if self.defining.contains(&name.text) && !is_namespace {
            let error = fault!("`{}` cannot call itself", name.text; "there is no recursion: use a loop, or `reduce`");
            return self.errors.push(error.at(name.site));
        }
        let path = path(name, links);
        let fix = unknown::fix(&path, self.scope.names(), &self.prelude.names());
        if is_namespace {
            let error = fault!("unknown builtin `{}`", path[..2].join("."); "{fix}");
            self.errors.push(error.at(name.site.to(links[0].site)));
        } else {
            self.unknown.push((name.clone(), fault!("unknown name `{}`", name.text; "{fix}").at(name.site)));
        }
    }
}

/// A name and the fields straight after it.
fn path<'a>(head: &'a Name, links: &'a [Link]) -> Vec<&'a str> {
    let fields = links.iter().map_while(|link| if let LinkKind::Field(name) = &link.kind { Some(name) } else { None });
    [head].into_iter().chain(fields.take(MAX_FIELDS)).map(|name| &*name.text).collect()
}
