//! What an operation is: a spec rule, a kernel, and a way to run over many elements at once.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::ops::Deref;

use smallvec::SmallVec;

use super::ops::pointwise::Pointwise;
use super::{
    Arithmetic, Column, DType, Data, Dense, Dim, Dims, Handling, Kind, Ragged, Sparse, Tensor, TensorSpec, resolve_axis,
};
use crate::error::{Error, Result, bail, ensure};

/// An operation with one result. Its static arguments are the fields of the implementing type.
///
/// The spec rule runs while tracing, and again before every run of the kernel, when it sees the values of
/// all its operands. So it is the one place to check dtypes, shapes and small arguments, and the kernel may
/// rely on it. The kernel is not called for a result that is known to be empty or is too large.
pub trait Op: Send + Sync + 'static {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec>;

    /// A dense result is cast to the dtype of the spec, so a kernel may compute half floats in float32.
    fn run(&self, job: &Job) -> Result<Tensor>;

    /// How [`Self::run`] can serve a whole chunk, given which inputs differ between its elements.
    fn batching(&self, _varies: &[bool]) -> Batching {
        Batching::Loop
    }

    /// A kernel for chunks that [`Self::batching`] doesn't cover; none to decline. It is tried first, after
    /// the spec rule has passed what all rows share. On an error the rows are run one by one instead.
    fn run_columns(&self, _inputs: &[Column], _row: &TensorSpec) -> Result<Option<Column>> {
        Ok(None)
    }

    /// How it treats what its kernel doesn't know. By default, missing values pass through an elementwise operation.
    fn handling(&self) -> Handling {
        match self.batching(&[true, false, false]) {
            Batching::Elementwise => Handling::per_value(Data::All),
            Batching::EachValue => Handling::per_value(Data::FIRST),
            _ => Handling::COMPUTES,
        }
    }

    /// How it computes on numbers, if integers could overflow. Its kernels must then take float64 for them too.
    fn arithmetic(&self) -> Option<Arithmetic> {
        None
    }

    /// What it is, if it can be fused with its neighbours.
    fn as_pointwise(&self) -> Option<Pointwise> {
        None
    }

    /// Its static arguments as a number, if they can be told apart so. Only then is a repeat of it computed once.
    fn settings(&self) -> Option<u64> {
        (size_of_val(self) == 0).then_some(0)
    }

    /// Whether it keeps only some rows of its first input, and how it chooses them. The lints ask.
    fn picks_rows(&self) -> Option<Picks> {
        None
    }

    /// The rule and the kernel that take over from all of the above when an input is ragged.
    fn on_ragged(&self) -> Option<&dyn RaggedOp> {
        None
    }
}

/// The form that an operation on dense tensors takes when some of its inputs are ragged.
pub trait RaggedOp {
    fn ragged_spec(&self, inputs: &[Operand]) -> Result<TensorSpec>;

    /// The result may have more or fewer ragged axes than the spec, so long as its values fit that.
    fn run_ragged(&self, job: &Job) -> Result<Tensor>;

    /// Whether the kernel can take a chunk as an extra axis of its first input, when the others are constant.
    fn takes_chunks(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    /// The kernel is called for each element.
    Loop,
    /// The inputs that vary come with an extra first axis, and the result must have one too.
    /// Used only where the result's shape is the same for all elements.
    Leading,
    /// Like `Leading`, but the constant inputs are repeated along that axis as well.
    Spread,
    /// The inputs broadcast together, and each value of the result depends on one value of each. The kernel
    /// sees dense tensors only: ragged inputs are handled for it, so the spec rule should let them through.
    Elementwise,
    /// Each value of the first input gives a value, or a fixed-size block along new last axes; the other inputs
    /// are constant. The kernel sees a dense first input, of any rank, even if it was ragged or sparse.
    EachValue,
}

impl Batching {
    /// `self` if only the first input varies, else a loop.
    pub fn if_only_first(self, varies: &[bool]) -> Batching {
        if varies[1..].contains(&true) { Batching::Loop } else { self }
    }
}

/// How an operation chooses rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Picks {
    ByPosition,
    /// By its second input.
    ByMask,
}

/// The type of an operation, and its [`Op::settings`].
pub type Identity = (TypeId, u64);

pub type Outputs<T> = SmallVec<[T; 1]>;

/// An operation with any number of results, which is what a graph holds. Every [`Op`] is one.
///
/// These methods take plain inputs. Call those of `handling.rs`, which take any.
pub trait MultiOp: Any + Send + Sync {
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>>;

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>>;

    /// Equal for two operations only if they compute the same.
    fn identity(&self) -> Option<Identity> {
        None
    }

    fn pointwise(&self) -> Option<Pointwise> {
        None
    }

    fn picks(&self) -> Option<Picks> {
        None
    }

    fn treatment(&self) -> Handling {
        Handling::COMPUTES
    }

    /// Gives just what [`Self::apply`] gives on each row, or fails if it fails on any.
    fn apply_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        super::lift::row_by_row(self, inputs, rows)
    }
}

/// What a spec rule knows of an input.
pub struct Operand<'a> {
    pub spec: TensorSpec,
    pub value: Option<&'a Tensor>,
    /// Of a small integer tensor that is only partly known, such as `[n, 3]`: the values that are, row-major.
    pub items: Option<&'a [Option<i64>]>,
}

impl<'a> Operand<'a> {
    pub fn of(tensor: &'a Tensor) -> Operand<'a> {
        Operand { spec: tensor.spec(), value: Some(tensor), items: None }
    }

    /// The sizes of a dense input. Any other kind is refused.
    pub fn dense_dims(&self) -> Result<&[Dim]> {
        self.require_dense()?;
        self.shape.dims()
    }

    pub fn require_dense(&self) -> Result<()> {
        let convert = match self.kind {
            Kind::Dense => return Ok(()),
            Kind::Sparse => "sparse.to_dense",
            Kind::Ragged(_) => "ragged.to_tensor",
        };
        bail!("expected a dense tensor, found {}", self.spec; "convert it with `{convert}`")
    }

    /// Refuses a dtype that isn't `allowed`. `wanted` completes "`name` must be ...".
    pub fn require(&self, name: &str, wanted: &str, allowed: impl Fn(DType) -> bool) -> Result<()> {
        let convert = match self.dtype {
            DType::String | DType::Bytes => "strings.to_number",
            _ if allowed(DType::String) => "strings.as_string",
            _ => "cast",
        };
        ensure!(allowed(self.dtype), "`{name}` must be {wanted}, found {}", self.spec; "convert it with `{convert}`");
        Ok(())
    }

    /// Refuses all but integers and `[]`, which is float32.
    pub fn require_indices(&self, name: &str) -> Result<()> {
        self.require(name, "integers", |dtype| dtype.is_integer() || dtype.is_float() && self.shape.size() == Some(0))
    }

    pub fn require_scalar(&self, name: &str) -> Result<()> {
        self.require_dense()?;
        ensure!(self.shape.rank().unwrap_or(0) == 0, "`{name}` must be a scalar, found {}", self.spec; "pass one value");
        Ok(())
    }

    /// Refuses all but a dense tensor with one of these numbers of axes, which `wanted` describes.
    pub fn require_rank(&self, name: &str, ranks: std::ops::RangeInclusive<usize>, wanted: &str) -> Result<&[Dim]> {
        let dims = self.dense_dims()?;
        ensure!(ranks.contains(&dims.len()), "`{name}` must be {wanted}, found {}", self.spec; "check its shape");
        Ok(dims)
    }

    /// Lets dense and ragged tensors through.
    pub fn refuse_sparse(&self) -> Result<()> {
        if self.kind == Kind::Sparse { self.require_dense() } else { Ok(()) }
    }

    /// The value of an integer scalar, if it is known.
    pub fn int(&self, name: &str) -> Result<Option<i64>> {
        self.require(name, "an integer", DType::is_integer)?;
        self.require_scalar(name)?;
        Ok(self.value.map(|value| value.flat_values().ints()[0]))
    }

    /// [`Self::int`] as a size.
    pub fn count(&self, name: &str) -> Result<Dim> {
        match self.int(name)? {
            Some(count @ ..0) => bail!("`{name}` is {count}"; "use 0 or more"),
            count => Ok(count.map(|count| count as usize)),
        }
    }

    /// The values of an integer tensor in row-major order, if any are known.
    pub fn known_ints(&self) -> Option<Vec<Option<i64>>> {
        match self.value {
            Some(value) => Some(value.flat_values().ints().iter().copied().map(Some).collect()),
            None => self.items.map(<[_]>::to_vec),
        }
    }

    /// The items of an integer vector or scalar, each if it is known.
    pub fn ints(&self, name: &str) -> Result<Vec<Option<i64>>> {
        let dims = self.dense_dims()?;
        ensure!(dims.len() <= 1, "`{name}` must be a vector, found {}", self.spec; "write it like `[2, 3]`");
        let count = self.shape.size().ok_or_else(|| Error::not_known_yet(format!("the length of `{name}` varies")))?;
        self.require_indices(name)?;
        Ok(match self.known_ints() {
            Some(items) => items,
            None if count > 1 << 16 => return Err(Error::not_known_yet(format!("`{name}` is long"))),
            None => vec![None; count],
        })
    }

    /// [`Self::ints`] as the sizes of a shape.
    pub fn sizes(&self, name: &str) -> Result<Vec<Dim>> {
        let size = |item: Option<i64>| match item {
            Some(size @ ..0) => bail!("`{name}` holds the negative size {size}"; "use sizes of 0 or more"),
            _ => Ok(item.map(|size| size as usize)),
        };
        self.ints(name)?.into_iter().map(size).collect()
    }
}

impl Deref for Operand<'_> {
    type Target = TensorSpec;

    fn deref(&self) -> &TensorSpec {
        &self.spec
    }
}

/// One call of a kernel.
pub struct Job<'a> {
    pub inputs: &'a [Tensor],
    /// The spec of the result, with the extra first axis if there is one.
    pub out: &'a TensorSpec,
    /// 1 under [`Batching::Leading`] and [`Batching::Spread`], else 0.
    pub lead: usize,
    /// Which inputs have the extra axis; empty if `lead` is 0.
    pub(super) led: &'a [bool],
}

impl Job<'_> {
    /// An input that the spec rule has found to be dense.
    pub fn dense(&self, input: usize) -> &Dense {
        self.inputs[input].as_dense().expect("the spec rule requires a dense input")
    }

    pub fn ragged(&self, input: usize) -> &Ragged {
        self.inputs[input].as_ragged().expect("the spec rule requires a ragged input")
    }

    pub fn sparse(&self, input: usize) -> &Sparse {
        let Tensor::Sparse(sparse) = &self.inputs[input] else { panic!("the spec rule requires a sparse input") };
        sparse
    }

    /// An integer scalar input that doesn't vary.
    pub fn int(&self, input: usize) -> i64 {
        self.dense(input).ints()[0]
    }

    /// 1 if the input has the extra first axis, else 0.
    pub fn lead_of(&self, input: usize) -> usize {
        self.led.get(input).map_or(0, |&led| usize::from(led))
    }

    /// The shape of the result, where the spec rule finds it from known operands.
    pub fn shape(&self) -> Dims {
        self.out.shape.known().expect("the spec rule gives the whole shape")
    }

    /// The position in the first input of one element's `axis`.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        Ok(self.lead_of(0) + resolve_axis(axis, self.inputs[0].rank() - self.lead_of(0))?)
    }
}

/// For the [`Op::settings`] of an operation whose arguments don't fit a number.
pub fn hash_of(settings: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(settings)
}
