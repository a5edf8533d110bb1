//! The unary and binary operators: on plain numbers directly, and on tensors through their operations.

use super::branch::Condition;
use super::invoke::Argument;
use super::{Machine, Term, Text, Value};
use crate::error::{Error, Result, fault};
use crate::syntax::ast::{BinaryOp, UnaryOp};
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::matmul::MatMul;
use crate::tensor::ops::sparse::arithmetic::Scale;
use crate::tensor::ops::sparse::matmul::SparseMatMul;
use crate::tensor::ops::unary::Unary;
use crate::tensor::{DType, Dense, Kind};

enum Operation {
    Arithmetic(Binary),
    Comparison(Compare),
    MatMul,
}

impl From<BinaryOp> for Operation {
    fn from(op: BinaryOp) -> Operation {
        use Operation::*;
        match op {
            BinaryOp::Equal => Comparison(Compare::Equal),
            BinaryOp::NotEqual => Comparison(Compare::NotEqual),
            BinaryOp::Less => Comparison(Compare::Less),
            BinaryOp::LessEqual => Comparison(Compare::LessEqual),
            BinaryOp::Greater => Comparison(Compare::Greater),
            BinaryOp::GreaterEqual => Comparison(Compare::GreaterEqual),
            BinaryOp::BitOr => Arithmetic(Binary::Or),
            BinaryOp::BitAnd => Arithmetic(Binary::And),
            BinaryOp::Add => Arithmetic(Binary::Add),
            BinaryOp::Subtract => Arithmetic(Binary::Subtract),
            BinaryOp::Multiply => Arithmetic(Binary::Multiply),
            BinaryOp::Divide => Arithmetic(Binary::Divide),
            BinaryOp::FloorDivide => Arithmetic(Binary::FloorDivide),
            BinaryOp::Modulo => Arithmetic(Binary::Modulo),
            BinaryOp::Power => Arithmetic(Binary::Power),
            BinaryOp::MatMul => MatMul,
            BinaryOp::Fill | BinaryOp::In | BinaryOp::NotIn => unreachable!("it is no operation on two tensors"),
        }
    }
}

fn overflow() -> Error {
    fault!("integer overflow: the result doesn't fit int64"; "cast first, as in `cast(x, float64)`")
}

pub(super) fn ambiguous_sum() -> Error {
    fault!(
        "`+` would add these lists item by item, where Python joins them";
        "to join, write `[..a, ..b]`; to add, make the list a tensor, as in `a + constant(b)`"
    )
}

/// Whether `a + b` is more likely meant as in Python. Only lists of numbers in one shape are added.
fn reads_as_joining(a: &Value, b: &Value) -> bool {
    let has_rows = |value: &Value| matches!(value, Value::Tensor(term) if term.spec().shape.rank() > Some(0));
    let is_text =
        |item: &Value| matches!(item, Value::Str(_)) || matches!(item, Value::Tensor(term) if term.dtype().is_string());
    let is_flat = |items: &[Value]| !items.iter().any(|item| item.is_list() || has_rows(item));
    match (a, b) {
        (Value::List(own), Value::List(other)) => {
            own.iter().any(is_text) || is_flat(own) && is_flat(other) && (own.len() < 2 || own.len() != other.len())
        }
        (Value::List(own), Value::Tensor(other)) if has_rows(b) => {
            own.is_empty() || b.is_list() || own.iter().any(is_text) && other.spec().shape.rank() == Some(1)
        }
        _ => a.is_list() && b.is_list() && has_rows(a),
    }
}

impl Machine {
    pub(super) fn unary(&mut self, op: UnaryOp, value: &Value) -> Result<Value> {
        let op = match (op, value) {
            (UnaryOp::Negate, Value::Int(number)) => return number.checked_neg().map(Value::Int).ok_or_else(overflow),
            (UnaryOp::Negate, _) => Unary::Negate,
            (UnaryOp::Invert, _) => Unary::Invert,
            (UnaryOp::Not, _) => match self.condition(value)? {
                // The negation of a missing bool is missing, whether or not it is known.
                Condition::Known(_) if matches!(value, Value::Tensor(term) if term.traits().is_optional()) => {
                    Unary::Invert
                }
                Condition::Known(flag) => return Ok(Value::Bool(!flag)),
                Condition::Symbolic(_) => Unary::Invert,
            },
        };
        let term = self.untyped_term(value)?;
        let untyped = term.is_untyped();
        Ok(if op == Unary::Negate { self.signed(op, &term) } else { self.apply(op, &[term]) }?
            .with_untyped(untyped)
            .into())
    }

    pub(super) fn binary(&mut self, op: BinaryOp, left: &Argument, right: &Argument) -> Result<Value> {
        match (op, &left.value, &right.value) {
            (BinaryOp::Fill, ..) => return self.fill(left, right),
            (BinaryOp::Equal | BinaryOp::NotEqual, Value::Tensor(term), Value::List(items))
                if items.is_empty() && term.node().is_some() =>
            {
                return Err(
                    fault!("this compares each value with nothing"; "to test for no items, write `len(x) == 0`"),
                );
            }
            (BinaryOp::In, ..) => return self.is_in(left, right),
            (BinaryOp::NotIn, ..) => return self.is_in(left, right).and_then(|found| self.unary(UnaryOp::Not, &found)),
            (BinaryOp::Add, a, b) if reads_as_joining(a, b) || reads_as_joining(b, a) => return Err(ambiguous_sum()),
            (BinaryOp::Equal | BinaryOp::NotEqual, Value::None, tested)
            | (BinaryOp::Equal | BinaryOp::NotEqual, tested, Value::None) => {
                let is_missing = self.is_wholly_missing(tested)?;
                return if op == BinaryOp::Equal { Ok(is_missing) } else { self.unary(UnaryOp::Not, &is_missing) };
            }
            _ => {}
        }
        if let Some(value) = shortcut(op, &left.value, &right.value) {
            return Ok(value);
        }
        let mut term = |side: &Argument| match &side.value {
            // A string that is only compared becomes part of no path.
            Value::Str(text) if op != BinaryOp::Add => Ok(text.scalar().into()),
            value => self.untyped_term(value).map_err(|error| error.at(side.site)),
        };
        let terms = [term(left)?, term(right)?];
        self.operate(op, terms).map(Value::from).map_err(|error| {
            error.with_related(left.site, left.value.describe()).with_related(right.site, right.value.describe())
        })
    }

    fn operate(&mut self, op: BinaryOp, terms: [Term; 2]) -> Result<Term> {
        if let (Operation::Arithmetic(binary), true) = (op.into(), terms.iter().any(|term| term.dtype().is_time())) {
            return self.time_arithmetic(binary, terms);
        }
        self.combine(terms, op == BinaryOp::Divide, |machine, terms| {
            if terms.iter().any(|term| term.spec().kind == Kind::Sparse) {
                return machine.operate_on_sparse(op, terms);
            }
            match Operation::from(op) {
                Operation::Comparison(compare) => machine.apply(compare, terms),
                Operation::MatMul => machine.apply(MatMul::default(), terms),
                Operation::Arithmetic(binary) => machine.apply(binary, terms),
            }
        })
    }

    /// What `compute` gives for two terms in one dtype. If that would round an integer, only the result is rounded.
    /// If it `divides`, a number as written need only fit the quotient's dtype.
    pub fn combine(
        &mut self,
        terms: [Term; 2],
        divides: bool,
        compute: impl FnOnce(&mut Machine, &[Term; 2]) -> Result<Term>,
    ) -> Result<Term> {
        let (dtype, untyped) = Term::common_dtype(&terms)?;
        let dtype = if divides && !untyped { dtype.quotient() } else { dtype };
        let rounds = terms.iter().any(|term| !term.is_untyped() && dtype.rounds(term.dtype()));
        let [left, right] = terms.map(|term| self.convert(&term, if rounds { DType::Float64 } else { dtype }));
        let result = compute(self, &[left?, right?])?;
        if rounds && result.dtype().is_float() {
            self.convert(&result, dtype)
        } else {
            Ok(result.with_untyped(untyped))
        }
    }

    /// Only what leaves an absent entry zero is allowed.
    fn operate_on_sparse(&mut self, op: BinaryOp, terms: &[Term; 2]) -> Result<Term> {
        let [left, right] = terms.each_ref().map(|term| term.spec().kind == Kind::Sparse);
        match (Operation::from(op), left, right) {
            (Operation::MatMul, ..) => self.apply(SparseMatMul(MatMul::default()), terms),
            (Operation::Arithmetic(binary @ (Binary::Multiply | Binary::Divide)), true, false) => {
                self.apply(Scale(binary), terms)
            }
            (Operation::Arithmetic(Binary::Multiply), false, true) => {
                self.apply(Scale(Binary::Multiply), &[terms[1].clone(), terms[0].clone()])
            }
            _ => Err(fault!(
                "a sparse tensor can only be multiplied or divided by a dense one";
                "use `sparse.add`, change the stored values with `sparse.map_values`, or convert it with `sparse.to_dense`"
            )),
        }
    }
}

/// The commonest cases with no tensor made, and equality of values that aren't tensors. None for all others.
fn shortcut(op: BinaryOp, left: &Value, right: &Value) -> Option<Value> {
    let is_label = |value: &Value| matches!(value, Value::DType(_) | Value::Spec(_));
    match (op, left, right) {
        (_, Value::Unknown, _) | (_, _, Value::Unknown) => None,
        // A script can write only what a spec shows.
        (BinaryOp::Equal | BinaryOp::NotEqual, Value::Spec(a), Value::Spec(b)) => {
            Some(Value::Bool((a.to_string() == b.to_string()) == (op == BinaryOp::Equal)))
        }
        (BinaryOp::Equal | BinaryOp::NotEqual, ..) if is_label(left) || is_label(right) => {
            Some(Value::Bool(left.is(right) == (op == BinaryOp::Equal)))
        }
        (BinaryOp::Add, Value::Str(a), Value::Str(b)) if a.len() + b.len() < 1 << 20 => {
            let author = if a.is_empty() { b.author } else { a.author };
            Some(Value::Str(Text { bytes: [&a[..], b].concat().into(), author, dtype: a.dtype.promote(b.dtype).ok()? }))
        }
        _ => {
            let (a, b) = (int64(left)?, int64(right)?);
            let number = match op {
                BinaryOp::Add => a.checked_add(b)?,
                BinaryOp::Subtract => a.checked_sub(b)?,
                BinaryOp::Multiply => a.checked_mul(b)?,
                BinaryOp::FloorDivide if b > 0 => a.div_euclid(b),
                BinaryOp::Modulo if b > 0 => a.rem_euclid(b),
                BinaryOp::Equal => return Some(Value::Bool(a == b)),
                BinaryOp::NotEqual => return Some(Value::Bool(a != b)),
                BinaryOp::Less => return Some(Value::Bool(a < b)),
                BinaryOp::LessEqual => return Some(Value::Bool(a <= b)),
                BinaryOp::Greater => return Some(Value::Bool(a > b)),
                BinaryOp::GreaterEqual => return Some(Value::Bool(a >= b)),
                _ => return None,
            };
            let untyped = matches!((left, right), (Value::Int(_), Value::Int(_)));
            Some(if untyped { Value::Int(number) } else { Dense::scalar(number).into() })
        }
    }
}

fn int64(value: &Value) -> Option<i64> {
    match value {
        Value::Int(number) => Some(*number),
        Value::Tensor(term) => {
            let dense = term.known()?.as_dense()?;
            (dense.dtype() == DType::Int64 && dense.rank() == 0 && term.traits().is_empty()).then(|| dense.values()[0])
        }
        _ => None,
    }
}
