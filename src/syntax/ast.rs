//! The syntax tree. The parser builds it; fields marked *resolved* are empty until the resolver fills them.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::Site;

#[derive(Clone, Debug)]
pub struct Name {
    pub text: Arc<str>,
    pub site: Site,
}

/// A position in the frame of the running function, or of the script.
pub type Slot = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Local(Slot),
    /// A position in [`Function::captures`].
    Captured(usize),
}

/// A name being introduced.
#[derive(Clone, Debug)]
pub struct Binder {
    pub name: Name,
    /// *Resolved.* Every binder of a function has a slot of its own.
    pub slot: Slot,
}

/// A name being used.
#[derive(Clone, Debug)]
pub struct Reference {
    pub name: Name,
    /// *Resolved.* None for a builtin. A callee skips bindings that aren't functions, so it lists every
    /// binding that it might mean, innermost first; any other use has at most one.
    pub places: SmallVec<[Place; 1]>,
    /// *Resolved.* Where the first of those is declared.
    pub declaration: Option<Site>,
}

impl Reference {
    /// The slot of a variable that is assigned.
    pub fn slot(&self) -> Slot {
        let [Place::Local(slot)] = self.places[..] else { unreachable!("the resolver lets only locals be assigned") };
        slot
    }
}

#[derive(Clone, Debug)]
pub enum Pattern {
    Name(Binder),
    Tuple(Vec<Pattern>, Site),
    Record(Vec<Binder>, Site),
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub site: Site,
    /// *Resolved.* The variables declared outside the block that are assigned anywhere inside it.
    pub assigned: Vec<Slot>,
    /// *Resolved.* Whether a `break`, `continue` or `return` inside can leave the block.
    pub escapes: bool,
    /// *Resolved.* Whether there is a `yield` inside, outside nested functions.
    pub yields: bool,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub site: Site,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Let {
        pattern: Pattern,
        value: Expr,
        mutable: bool,
    },
    /// `n = e`, or `n += e` and its like. The target resolves to one [`Place::Local`].
    Assign {
        target: Reference,
        op: Option<BinaryOp>,
        value: Expr,
    },
    /// `(a, b) = e`.
    AssignEach {
        targets: Vec<Reference>,
        value: Expr,
    },
    Function {
        binder: Binder,
        function: Arc<Function>,
    },
    For {
        pattern: Pattern,
        iterable: Expr,
        body: Arc<Block>,
    },
    While {
        condition: Expr,
        body: Arc<Block>,
    },
    Break,
    Continue,
    Return(Option<Expr>),
    Yield(Expr),
    Param {
        binder: Binder,
        default: Option<Expr>,
    },
    Import {
        path: Name,
        binder: Binder,
    },
    Expr(Expr),
}

/// A `fn` or a lambda. A lambda's body is its block, or a block of its one expression.
#[derive(Clone, Debug)]
pub struct Function {
    /// None for a lambda.
    pub name: Option<Name>,
    pub params: Vec<Parameter>,
    pub body: Arc<Block>,
    /// *Resolved.* Where the enclosing function holds each value that a closure copies when it is made.
    pub captures: Vec<Place>,
    /// *Resolved.*
    pub slots: usize,
    /// *Resolved.* The builtins that it or its nested functions might use, each once.
    pub builtins: Vec<Arc<str>>,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub pattern: Pattern,
    /// Evaluated at each call, inside the function, so it sees the parameters before it.
    pub default: Option<Expr>,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub site: Site,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Arc<[u8]>),
    /// An f-string: its text as `Str`s, and its holes. A hole with a format is piped into `strings.format_value`.
    Format(Vec<Expr>),
    /// The resolver folds a builtin's dotted name, such as `sparse.reorder`, into one reference.
    Name(Reference),
    Parens(Box<Expr>),
    List(Vec<ListItem>),
    Tuple(Vec<Expr>),
    Record(Vec<RecordItem>),
    Block(Arc<Block>),
    /// `if a { } else if b { } else { }`.
    If {
        arms: Vec<(Expr, Arc<Block>)>,
        otherwise: Option<Arc<Block>>,
    },
    Lambda(Arc<Function>),
    Unary(UnaryOp, Box<Expr>),
    /// A value and what happens to it, left to right. `a.b * c + d |> f` is one chain of four links, so a
    /// long run of operators or stages is not nesting. The head is never itself a chain.
    Chain(Box<Expr>, Vec<Link>),
}

#[derive(Clone, Debug)]
pub enum ListItem {
    One(Expr),
    Spread(Expr),
}

#[derive(Clone, Debug)]
pub enum RecordItem {
    /// The shorthand `{x, y}` has a value with the key's own site.
    Field(Name, Expr),
    /// `0: e`, in a table. The name is the integer in its shortest spelling.
    Entry(Name, Expr),
    Spread(Expr),
}

#[derive(Clone, Debug)]
pub struct Link {
    pub kind: LinkKind,
    /// From the operator, dot or opening bracket to the link's end.
    pub site: Site,
}

#[derive(Clone, Debug)]
pub enum LinkKind {
    Binary(BinaryOp, Expr),
    And(Expr),
    Or(Expr),
    /// `|> callee(arguments)`; `arguments` is none if the parentheses are left out.
    Pipe {
        callee: Expr,
        arguments: Option<Vec<Argument>>,
    },
    Call(Vec<Argument>),
    Field(Name),
    /// `t.0`.
    Item(usize),
    /// The `?` after a dtype or a spec.
    Optional,
    Index(Vec<Subscript>),
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

#[derive(Clone, Debug)]
pub enum Subscript {
    One(Expr),
    /// Start, stop and step.
    Slice(Box<[Option<Expr>; 3]>),
    Ellipsis,
    /// `?`, an unknown size in a spec.
    AnySize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Invert,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    In,
    NotIn,
    /// `??`
    Fill,
    BitOr,
    BitAnd,
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    MatMul,
    Power,
}

impl BinaryOp {
    pub fn symbol(self) -> &'static str {
        match self {
            BinaryOp::Equal => "==",
            BinaryOp::NotEqual => "!=",
            BinaryOp::Less => "<",
            BinaryOp::LessEqual => "<=",
            BinaryOp::Greater => ">",
            BinaryOp::GreaterEqual => ">=",
            BinaryOp::In => "in",
            BinaryOp::NotIn => "not in",
            BinaryOp::Fill => "??",
            BinaryOp::BitOr => "|",
            BinaryOp::BitAnd => "&",
            BinaryOp::Add => "+",
            BinaryOp::Subtract => "-",
            BinaryOp::Multiply => "*",
            BinaryOp::Divide => "/",
            BinaryOp::FloorDivide => "//",
            BinaryOp::Modulo => "%",
            BinaryOp::MatMul => "@",
            BinaryOp::Power => "**",
        }
    }
}
