//! A script as a flat run of events that says what it means and nothing of how it is laid out.
//! Checkpoints hold a digest of the events, so the words here never change.

use super::ast::*;
use crate::limits::with_stack;

pub enum Event<'a> {
    Word(&'a [u8]),
    /// A string as written.
    Text(&'a [u8]),
    /// A literal, or how many parts follow.
    Number(u64),
    /// The names that a `let`, `var`, `fn` or `import` introduces together. Their words come separately.
    Declare(Vec<&'a Binder>),
    Use(&'a Reference),
    /// Its words follow.
    Expression(&'a Expr),
    Enter(&'a Function),
    Leave,
}

pub struct Outline<F>(pub F);

impl Pattern {
    pub(super) fn binders(&self) -> Vec<&Binder> {
        match self {
            Pattern::Name(binder) => vec![binder],
            Pattern::Tuple(items, _) => items.iter().flat_map(Pattern::binders).collect(),
            Pattern::Record(binders, _) => binders.iter().collect(),
        }
    }
}

impl<'a, F: FnMut(Event<'a>)> Outline<F> {
    fn word(&mut self, word: &'a str) -> &mut Self {
        (self.0)(Event::Word(word.as_bytes()));
        self
    }

    fn number(&mut self, number: u64) {
        (self.0)(Event::Number(number));
    }

    fn each<T: 'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a T, IntoIter: ExactSizeIterator>,
        visit: impl Fn(&mut Self, &'a T),
    ) -> &mut Self {
        let items = items.into_iter();
        self.number(items.len() as u64);
        items.for_each(|item| visit(self, item));
        self
    }

    fn declare(&mut self, binder: &'a Binder) {
        (self.word(&binder.name.text).0)(Event::Declare(vec![binder]));
    }

    pub fn block(&mut self, block: &'a Block) {
        self.each(&block.statements, Self::statement);
    }

    pub fn function(&mut self, function: &'a Function) {
        (self.0)(Event::Enter(function));
        self.each(&function.params, |this, param| this.each(&param.default, Self::expr).pattern(&param.pattern))
            .block(&function.body);
        (self.0)(Event::Leave);
    }

    fn statement(&mut self, statement: &'a Statement) {
        match &statement.kind {
            StatementKind::Let { pattern, value, mutable } => {
                self.word(if *mutable { "var" } else { "let" }).each([value], Self::expr).pattern(pattern);
                (self.0)(Event::Declare(pattern.binders()));
            }
            StatementKind::Assign { target, op, value } => {
                self.word("=").word(&target.name.text).word(op.map_or("", BinaryOp::symbol)).expr(value)
            }
            StatementKind::AssignEach { targets, value } => {
                self.word("(=)").each(targets, |this, target| _ = this.word(&target.name.text)).expr(value)
            }
            StatementKind::Function { binder, function } => {
                self.word("fn").each([&**function], Self::function).declare(binder)
            }
            StatementKind::For { pattern, iterable, body } => {
                self.word("for").each([pattern], Self::pattern).each([iterable], Self::expr).block(body)
            }
            StatementKind::While { condition, body } => self.word("while").each([condition], Self::expr).block(body),
            StatementKind::Break => _ = self.word("break"),
            StatementKind::Continue => _ = self.word("continue"),
            StatementKind::Return(value) => _ = self.word("return").each(value, Self::expr),
            StatementKind::Yield(value) => self.word("yield").expr(value),
            StatementKind::Param { binder, default } => {
                _ = self.word("param").word(&binder.name.text).each(default, Self::expr)
            }
            StatementKind::Import { path, binder } => self.word("import").word(&path.text).declare(binder),
            StatementKind::Expr(expr) => self.word(";").expr(expr),
        }
    }

    fn pattern(&mut self, pattern: &'a Pattern) {
        match pattern {
            Pattern::Name(binder) => self.word("name").word(&binder.name.text),
            Pattern::Tuple(items, _) => self.word("tuple").each(items, Self::pattern),
            Pattern::Record(binders, _) => {
                self.word("record").each(binders, |this, binder| _ = this.word(&binder.name.text))
            }
        };
    }

    pub(super) fn expr(&mut self, expr: &'a Expr) {
        (self.0)(Event::Expression(expr));
        with_stack(|| match &expr.kind {
            ExprKind::None => _ = self.word("none"),
            ExprKind::Bool(flag) => self.word("bool").number((*flag).into()),
            ExprKind::Int(number) => self.word("int").number(*number as u64),
            ExprKind::Float(number) => self.word("float").number(number.to_bits()),
            ExprKind::Str(bytes) => (self.word("string").0)(Event::Text(bytes)),
            ExprKind::Format(parts) => _ = self.word("format").each(parts, Self::expr),
            ExprKind::Name(reference) => (self.word("name").word(&reference.name.text).0)(Event::Use(reference)),
            ExprKind::Parens(inner) => self.expr(inner),
            ExprKind::List(items) => {
                self.word("list").each(items, |this, item| match item {
                    ListItem::One(expr) => this.expr(expr),
                    ListItem::Spread(expr) => this.word("..").expr(expr),
                });
            }
            ExprKind::Tuple(items) => _ = self.word("tuple").each(items, Self::expr),
            ExprKind::Record(items) => {
                self.word("record").each(items, |this, item| match item {
                    RecordItem::Field(name, expr) => this.word(":").word(&name.text).expr(expr),
                    RecordItem::Entry(key, expr) => this.word("entry").word(&key.text).expr(expr),
                    RecordItem::Spread(expr) => this.word("..").expr(expr),
                });
            }
            ExprKind::Block(block) => self.word("block").block(block),
            ExprKind::If { arms, otherwise } => {
                self.word("if").each(arms, |this, (condition, block)| this.each([condition], Self::expr).block(block));
                self.each(otherwise, |this, block| this.block(block));
            }
            ExprKind::Lambda(function) => self.word("=>").function(function),
            ExprKind::Unary(UnaryOp::Negate, operand) => self.word("negate").expr(operand),
            ExprKind::Unary(UnaryOp::Invert, operand) => self.word("~").expr(operand),
            ExprKind::Unary(UnaryOp::Not, operand) => self.word("not").expr(operand),
            ExprKind::Chain(head, links) => _ = self.word("chain").each([&**head], Self::expr).each(links, Self::link),
        });
    }

    fn link(&mut self, link: &'a Link) {
        let argument = |this: &mut Self, argument: &'a Argument| {
            this.word(argument.name.as_ref().map_or("", |name| &name.text)).expr(&argument.value)
        };
        match &link.kind {
            LinkKind::Binary(op, right) => self.word(op.symbol()).expr(right),
            LinkKind::And(right) => self.word("and").expr(right),
            LinkKind::Or(right) => self.word("or").expr(right),
            LinkKind::Pipe { callee, arguments } => {
                _ = self.word("|>").each([callee], Self::expr).each(arguments.as_deref().unwrap_or_default(), argument)
            }
            LinkKind::Call(arguments) => _ = self.word("call").each(arguments, argument),
            LinkKind::Field(name) => _ = self.word(".").word(&name.text),
            LinkKind::Optional => _ = self.word("optional"),
            LinkKind::Item(position) => self.word("item").number(*position as u64),
            LinkKind::Index(subscripts) => {
                self.word("index").each(subscripts, |this, subscript| match subscript {
                    Subscript::One(expr) => this.expr(expr),
                    Subscript::Slice(parts) => {
                        _ = this.word("slice").each(&**parts, |this, part| _ = this.each(part, Self::expr))
                    }
                    Subscript::Ellipsis => _ = this.word("..."),
                    Subscript::AnySize => _ = this.word("?"),
                });
            }
        }
    }
}
