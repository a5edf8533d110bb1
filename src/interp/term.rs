//! A tensor as the evaluator holds it, known or symbolic, and the rules that give untyped numbers a dtype.

use std::ops::Range;
use std::sync::Arc;

use super::{Machine, ReadFrom, UNKNOWN_TO_A_CHECK, Value};
use crate::error::{Error, Result, ensure};
use crate::limits::MAX_RANK;
use crate::plan::graph::Slot;
use crate::tensor::ops::cast::{Cast, Convert};
use crate::tensor::ops::join::Stack;
use crate::tensor::ops::ragged::join::RaggedStack;
use crate::tensor::ops::shape::Measure;
use crate::tensor::{DType, Dense, Dims, Kind, Operand, StringsBuilder, Tensor, TensorSpec, Traits, Tree};

#[derive(Clone)]
pub struct Term {
    form: Arc<Form>,
    /// Numbers as written, held as int64 or float64 until they meet a dtype.
    untyped: bool,
    stands_for: StandsFor,
    traits: Traits,
}

/// What the walker has where a program has this tensor.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StandsFor {
    Tensor,
    /// A list that grows.
    List,
    /// The walker may have `none` where it is missing. That is unequal to any number, and takes no arithmetic.
    TensorOrNone,
}

enum Form {
    Known(Tensor),
    Symbolic { spec: TensorSpec, node: Option<Node>, items: Option<Vec<Option<i64>>>, read_from: Option<ReadFrom> },
}

/// Where a graph will hold a symbolic tensor.
#[derive(Clone, Copy)]
pub(super) struct Node {
    pub trace: u64,
    pub slot: Slot,
}

impl<T: Into<Tensor>> From<T> for Term {
    fn from(tensor: T) -> Term {
        let tensor = tensor.into();
        let traits = if tensor.is_plain() { Traits::default() } else { tensor.optional_spec().traits };
        Term { form: Arc::new(Form::Known(tensor)), untyped: false, stands_for: StandsFor::Tensor, traits }
    }
}

impl Term {
    /// A tensor of which only the spec is known, and which no graph computes.
    pub fn opaque(spec: TensorSpec) -> Term {
        Term::symbolic(spec, None)
    }

    pub(super) fn symbolic(spec: TensorSpec, node: Option<Node>) -> Term {
        let traits = spec.traits;
        let form = Arc::new(Form::Symbolic { spec, node, items: None, read_from: None });
        Term { traits, form, untyped: false, stands_for: StandsFor::Tensor }
    }

    pub(super) fn read_from(&self) -> Option<&ReadFrom> {
        if let Form::Symbolic { read_from, .. } = &*self.form { read_from.as_ref() } else { None }
    }

    /// For a symbolic term that has just been made.
    pub(super) fn with_read_from(mut self, source: Option<ReadFrom>) -> Term {
        if let Some(Form::Symbolic { read_from, .. }) = Arc::get_mut(&mut self.form) {
            *read_from = source;
        }
        self
    }

    pub fn known(&self) -> Option<&Tensor> {
        if let Form::Known(tensor) = &*self.form { Some(tensor) } else { None }
    }

    /// The tensor, or "not known yet".
    pub fn require_known(&self) -> Result<&Tensor> {
        self.known().ok_or_else(|| {
            Error::not_known_yet(if self.node().is_some() {
                "an argument depends on the element"
            } else {
                UNKNOWN_TO_A_CHECK
            })
        })
    }

    pub(super) fn node(&self) -> Option<Node> {
        if let Form::Symbolic { node, .. } = &*self.form { *node } else { None }
    }

    pub fn is(&self, other: &Term) -> bool {
        Arc::ptr_eq(&self.form, &other.form) && self.untyped == other.untyped
    }

    pub fn is_untyped(&self) -> bool {
        self.untyped
    }

    /// Marks int64 or float64 values as untyped, or as typed.
    pub fn with_untyped(self, untyped: bool) -> Term {
        Term { untyped: untyped && matches!(self.dtype(), DType::Int64 | DType::Float64), ..self }
    }

    pub(super) fn stands_for(&self) -> StandsFor {
        self.stands_for
    }

    pub(super) fn standing_for(self, stands_for: StandsFor) -> Term {
        Term { stands_for, ..self }
    }

    /// With all that the evaluator knows of `model` besides its values.
    pub(super) fn like(self, model: &Term) -> Term {
        Term { form: self.form, traits: self.traits.union(model.traits), ..*model }
    }

    pub fn traits(&self) -> Traits {
        self.traits
    }

    pub fn with_traits(self, traits: Traits) -> Term {
        Term { traits, ..self }
    }

    pub fn joined_with(self, traits: Traits) -> Term {
        Term { traits: self.traits.union(traits), ..self }
    }

    pub fn dtype(&self) -> DType {
        match &*self.form {
            Form::Known(tensor) => tensor.dtype(),
            Form::Symbolic { spec, .. } => spec.dtype,
        }
    }

    pub fn spec(&self) -> TensorSpec {
        self.operand().spec
    }

    /// The dtype that it has when it stands alone.
    pub fn settled_dtype(&self) -> DType {
        if self.untyped && self.dtype() == DType::Float64 && !self.outgrows_float32() {
            DType::Float32
        } else {
            self.dtype()
        }
    }

    /// Whether float32 would change the whole part of a number as written, as it would that of a timestamp or an id.
    fn outgrows_float32(&self) -> bool {
        const WHOLE_IN_FLOAT64: Range<f64> =
            (1u64 << f32::MANTISSA_DIGITS) as f64..(1u64 << f64::MANTISSA_DIGITS) as f64;
        let is_changed = |&value: &f64| {
            WHOLE_IN_FLOAT64.contains(&value.abs())
                && (value as f32).to_string().parse() != Ok(value)
                && f64::from(value as f32) != value
        };
        self.known().is_some_and(|tensor| tensor.flat_values().values().iter().any(is_changed))
    }

    pub fn settled_spec(&self) -> TensorSpec {
        self.spec().converted(self.settled_dtype())
    }

    pub fn operand(&self) -> Operand<'_> {
        let mut operand = match &*self.form {
            Form::Known(tensor) => Operand::of(tensor),
            Form::Symbolic { spec, items, .. } => Operand { spec: spec.clone(), value: None, items: items.as_deref() },
        };
        operand.spec.traits = self.traits;
        operand
    }

    /// Records which values of a symbolic integer tensor are known, in row-major order.
    fn with_items(self, items: Vec<Option<i64>>) -> Term {
        let Form::Symbolic { spec, node, .. } = &*self.form else { return self };
        let form = Form::Symbolic { spec: spec.clone(), node: *node, items: Some(items), read_from: None };
        Term { form: Arc::new(form), ..self }
    }

    /// An empty list or nothing but `none`, as written, which fits any dtype.
    pub fn is_blank(&self) -> bool {
        self.untyped
            && self
                .known()
                .map(Tensor::flat_values)
                .is_some_and(|values| (0..values.size()).all(|at| values.is_missing(at)))
    }

    /// The dtype that the terms are computed in together, and whether the result is still untyped.
    pub fn common_dtype(terms: &[Term]) -> Result<(DType, bool)> {
        let typed = terms.iter().filter(|term| !term.untyped).map(Term::dtype);
        let written = terms.iter().filter(|term| term.untyped && !term.is_blank()).map(Term::dtype);
        let written = written.max_by_key(|dtype| dtype.is_float());
        // Text beside a time is read as one.
        let has_time = typed.clone().any(DType::is_time);
        let mut typed = typed.filter(|&dtype| !has_time || dtype != DType::String);
        let Some(first) = typed.next() else { return Ok((written.unwrap_or(DType::Float64), true)) };
        let typed = typed.try_fold(first, DType::promote)?;
        let dtype = match written {
            Some(number) if !typed.is_plain() => typed.promote(number)?,
            Some(DType::Float64) if !typed.is_float() => typed.promote(DType::Float32)?,
            Some(DType::Int64) if !typed.is_number() => typed.promote(DType::Int64)?,
            _ => typed,
        };
        Ok((dtype, false))
    }
}

impl Machine {
    /// The tensor that a value stands for. Numbers and lists as written stay untyped.
    pub fn untyped_term(&mut self, value: &Value) -> Result<Term> {
        match value {
            Value::Tensor(term) => Ok(term.clone()),
            Value::Bool(flag) => Ok(Dense::bool(*flag).into()),
            Value::Int(number) => Ok(Term::from(Dense::scalar(*number)).with_untyped(true)),
            Value::Float(number) => Ok(Term::from(Dense::scalar(*number)).with_untyped(true)),
            Value::Str(text) => {
                self.session.remember_authors(value);
                Ok(text.scalar().into())
            }
            Value::List(items) => match flat_list(items) {
                Some(strings) if strings.dtype().is_string() => {
                    self.session.remember_authors(value);
                    Ok(strings)
                }
                Some(numbers) => Ok(numbers),
                None if items.is_from_host() => {
                    let term = self.nested_list(items)?;
                    let traits = term.spec().row().inferred().batched(None).traits.union(term.traits());
                    Ok(term.with_traits(traits))
                }
                None => self.nested_list(items),
            },
            _ => Err(value.mismatch("a tensor")),
        }
    }

    /// The tensor that a value is when it stands alone.
    pub fn term(&mut self, value: &Value) -> Result<Term> {
        let term = self.untyped_term(value)?;
        self.settle(&term)
    }

    pub fn settle(&mut self, term: &Term) -> Result<Term> {
        self.convert(term, term.settled_dtype())
    }

    /// The term in `dtype`. A typed tensor is cast; an untyped number must fit.
    pub fn convert(&mut self, term: &Term, dtype: DType) -> Result<Term> {
        match term.known() {
            _ if term.dtype() == dtype => Ok(term.clone().with_untyped(false)),
            Some(blank) if term.is_blank() => {
                let values = blank.flat_values();
                Ok(blank.with_flat_values(Dense::zeros(dtype, values.shape()).with_levels_of(values)).into())
            }
            _ if term.untyped => self.apply(Convert::Settle(dtype), std::slice::from_ref(term)),
            _ => self.apply(Cast(dtype), std::slice::from_ref(term)),
        }
    }

    /// Like [`Self::convert`], to a dtype that the term shares with others. It is an error if that changes a value.
    pub fn promote(&mut self, term: &Term, dtype: DType) -> Result<Term> {
        let own = term.dtype();
        let may_change =
            dtype.may_round(own) && (!term.untyped || dtype == DType::Float64) || own.is_time() && own != dtype;
        if may_change && !term.is_blank() {
            return self.apply(Convert::Promote(dtype), std::slice::from_ref(term));
        }
        self.convert(term, dtype)
    }

    /// Promotes the terms to one dtype. If all are untyped they stay so.
    pub fn unify_untyped(&mut self, terms: &mut [Term]) -> Result<()> {
        let (dtype, untyped) = Term::common_dtype(terms)?;
        for term in terms {
            *term = self.promote(term, dtype)?.with_untyped(untyped);
        }
        Ok(())
    }

    /// Promotes the terms to one dtype.
    pub fn unify(&mut self, terms: &mut [Term]) -> Result<()> {
        self.unify_untyped(terms)?;
        // Floats as written all take float64 if one needs it.
        let Some(dtype) = terms.iter().map(Term::settled_dtype).max_by_key(|dtype| dtype.width()) else {
            return Ok(());
        };
        for term in terms {
            *term = self.convert(term, dtype)?;
        }
        Ok(())
    }

    /// The shape, size, rank or length of a term: a known value whenever its spec has it.
    pub fn measure(&mut self, measure: Measure, term: &Term) -> Result<Term> {
        // What is made to measure must not take a size that the data happened to have for one that the script states.
        let spec = if term.known().is_some() { term.spec() } else { term.spec().stated() };
        if let Some(known) = measure.known(&spec) {
            return Ok(known.into());
        }
        let answer = self.apply(measure, std::slice::from_ref(term))?;
        Ok(match (measure, spec.shape.dims()) {
            (Measure::Shape, Ok(dims)) => {
                answer.with_items(dims.iter().map(|dim| dim.map(|size| size as i64)).collect())
            }
            _ => answer,
        })
    }

    /// The tensors in a value that stands for JSON. A list becomes a tuple, so that its items may differ in kind.
    /// Numbers as written keep all their digits.
    pub fn json_leaves(&mut self, value: &Value) -> Result<Tree<Term>> {
        value.to_tree(&mut |leaf| match leaf {
            Value::List(items) => {
                items.iter().map(|item| self.json_leaves(item)).collect::<Result<_>>().map(Tree::Tuple)
            }
            _ => Ok(Tree::Leaf(self.untyped_term(leaf)?.with_untyped(false))),
        })
    }

    /// The items of a list as terms of one dtype and rank.
    pub fn list_rows(&mut self, items: &[Value]) -> Result<Vec<Term>> {
        let mut rows = items.iter().map(|item| self.term_or_none(item)).collect::<Result<Vec<_>>>()?;
        let rank = rows.iter().filter_map(|row| row.spec().shape.rank()).max().unwrap_or(0);
        for row in &mut rows {
            if rank > 0 && row.is_blank() && row.spec().shape.rank() == Some(0) {
                *row = Term::from(Tensor::missing_list(rank)).with_untyped(true);
            } else if let Some(blank) = row.known().filter(|blank| row.is_blank() && blank.flat_values().size() == 0) {
                let (flat, missing) = (blank.flat_values(), rank - row.spec().shape.dims()?.len());
                let shape: Dims = flat.shape().iter().copied().chain(std::iter::repeat_n(0, missing)).collect();
                *row = Term::from(blank.with_flat_values(flat.clone().reshaped(&shape))).with_untyped(true);
            }
        }
        self.unify_untyped(&mut rows).map_err(|error| error.within("this list is not a tensor"))?;
        Ok(rows)
    }

    fn nested_list(&mut self, items: &[Value]) -> Result<Term> {
        let rows = self.list_rows(items)?;
        let specs: Vec<_> = rows.iter().map(Term::spec).collect();
        for (row, spec) in rows.iter().zip(&specs) {
            ensure!(
                spec.shape.rank().zip(specs[0].shape.rank()).is_none_or(|(a, b)| a == b),
                "this list is not a tensor: it holds both {} and {}", rows[0].settled_spec(), row.settled_spec();
                "nest all its items equally deep"
            );
        }
        let even =
            specs.iter().all(|spec| !matches!(spec.kind, Kind::Ragged(_)) && spec.shape.agrees_with(&specs[0].shape));
        let levels: Vec<_> = rows.iter().map(|row| row.known().map_or(0, Tensor::list_level)).collect();
        let even = even && levels.iter().all(|&level| level == 0);
        let stacked = if even { self.apply(Stack { axis: 0 }, &rows) } else { self.apply(RaggedStack, &rows) }?;
        let stacked = match stacked.known().and_then(Tensor::as_ragged) {
            Some(ragged) if levels.iter().any(|&level| level != 0) => ragged.clone().with_row_levels(levels).into(),
            _ => stacked,
        };
        let stacked = stacked.with_untyped(rows[0].untyped);
        let is_small = stacked.spec().shape.size().is_some_and(|size| size <= 2 * MAX_RANK);
        if stacked.known().is_some() || !stacked.dtype().is_integer() || !is_small {
            return Ok(stacked);
        }
        let width = specs.iter().find_map(|spec| spec.shape.size());
        let items = rows.iter().map(|row| row.operand().known_ints().or_else(|| Some(vec![None; width?])));
        Ok(match items.collect::<Option<Vec<_>>>() {
            Some(items) => stacked.with_items(items.concat()),
            None => stacked,
        })
    }
}

/// A list of plain numbers or of plain strings, without a term for each.
fn flat_list(items: &[Value]) -> Option<Term> {
    let ints = items.iter().map(|item| if let Value::Int(number) = item { Some(*number) } else { None });
    let floats = items.iter().map(|item| match item {
        Value::Int(number) if number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => Some(*number as f64),
        Value::Float(number) => Some(*number),
        _ => None,
    });
    let strings = items.iter().map(|item| if let Value::Str(text) = item { Some(&**text) } else { None });
    let has_bytes = || items.iter().any(|item| matches!(item, Value::Str(text) if text.dtype == DType::Bytes));
    let typed =
        |strings: StringsBuilder| strings.into_vector().retyped(if has_bytes() { DType::Bytes } else { DType::String });
    let dense = (ints.collect::<Option<Vec<_>>>().filter(|ints| !ints.is_empty()).map(Dense::vector))
        .or_else(|| floats.collect::<Option<Vec<_>>>().map(Dense::vector))
        .or_else(|| strings.collect::<Option<StringsBuilder>>().map(typed))?;
    Some(Term::from(dense).with_untyped(true))
}
