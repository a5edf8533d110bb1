//! The one place where operations meet missing values, times, bytes and JSON.
//!
//! A kernel knows only numbers, bools and strings, all of them present. An operation states its [`Handling`], and the
//! methods here strip what the kernel doesn't know from its inputs, and put it back on the results. Inputs with nothing
//! to strip go straight to the operation.

use smallvec::{SmallVec, smallvec};

use super::missing::{NO_KEY, present_positions};
use super::ops::binary::Binary;
use super::ops::choose::Choose;
use super::ops::pointwise::Pointwise;
use super::{Column, DType, Dense, MultiOp, Operand, Optional, Outputs, Tensor, TensorSpec, Traits};
use crate::error::{Error, Result, ensure, fault};

type Few<T> = SmallVec<[T; 3]>;

/// Which inputs of an operation are its data. The others are settings, such as positions or a pattern.
#[derive(Clone, Copy)]
pub enum Data {
    All,
    At(&'static [usize]),
}

impl Data {
    pub const FIRST: Data = Data::At(&[0]);

    fn has(self, input: usize) -> bool {
        match self {
            Data::All => true,
            Data::At(positions) => positions.contains(&input),
        }
    }
}

/// What becomes of a missing value in the data.
#[derive(Clone, Copy, PartialEq)]
pub enum OnMissing {
    Refuse,
    /// The result depends only on shapes.
    Ignore,
    /// Each value of the result comes from one value of each input, and is missing if one of those is.
    Pass,
    /// Likewise, unless another input has this bool, which decides the result alone.
    PassUnless(bool),
    /// Likewise, but the result has this number where it would be missing.
    Answer(i64),
    /// The operation copies values unread, so a missing one goes where a present one would.
    Move,
    /// Like `Move`, for an operation that may leave values out.
    Select,
    /// The operation sees its inputs as they are, and its spec rule says what is optional.
    Keep,
}

/// Which dtypes the data may have, beyond bools, numbers, text and bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Dtypes {
    Plain,
    /// Times of one dtype, whose counts are compared.
    Compared,
    /// Likewise, and the first result holds some of those times.
    Ordered,
    /// Any one dtype, which every result has.
    Copied,
    /// Any. The operation sees them, and its spec rule refuses those that it can't take.
    Own,
}

#[derive(Clone, Copy)]
pub struct Handling {
    pub data: Data,
    pub on_missing: OnMissing,
    pub dtypes: Dtypes,
}

impl Handling {
    /// For an operation that computes on all of its values together.
    pub const COMPUTES: Handling = Handling { data: Data::All, on_missing: OnMissing::Refuse, dtypes: Dtypes::Plain };
    /// For one that takes care of everything itself.
    pub const OWN: Handling = Handling { data: Data::All, on_missing: OnMissing::Keep, dtypes: Dtypes::Own };
    /// For one that only measures its first input.
    pub const MEASURES: Handling = Handling { data: Data::FIRST, on_missing: OnMissing::Ignore, dtypes: Dtypes::Own };

    pub const fn per_value(data: Data) -> Handling {
        Handling { data, on_missing: OnMissing::Pass, dtypes: Dtypes::Plain }
    }

    pub const fn moves(data: Data) -> Handling {
        Handling { data, on_missing: OnMissing::Move, dtypes: Dtypes::Copied }
    }

    pub const fn selects(data: Data) -> Handling {
        Handling { on_missing: OnMissing::Select, ..Handling::moves(data) }
    }

    pub const fn taking(self, dtypes: Dtypes) -> Handling {
        Handling { dtypes, ..self }
    }

    pub const fn on_missing(self, on_missing: OnMissing) -> Handling {
        Handling { on_missing, ..self }
    }

    fn is_moving(self) -> bool {
        matches!(self.on_missing, OnMissing::Move | OnMissing::Select)
    }

    /// Whether a missing value in this input would have to be refused. One in a mask counts as false.
    fn needs_all_of(self, input: usize, dtype: DType) -> bool {
        match self.on_missing {
            OnMissing::Keep => false,
            _ if !self.data.has(input) => !(self.is_moving() && dtype == DType::Bool),
            rule => rule == OnMissing::Refuse,
        }
    }

    /// The dtype in which the operation sees values of `dtype`.
    fn seen_as(self, dtype: DType) -> DType {
        if self.dtypes == Dtypes::Own { dtype } else { dtype.storage() }
    }

    /// The values as the operation sees them.
    fn stripped(self, values: &Dense) -> Dense {
        values.clone().without_levels().retyped(self.seen_as(values.dtype()))
    }

    /// Refuses dtypes that the operation can't take, and gives what a result of each stored dtype really is.
    fn result_dtypes(self, inputs: &[DType]) -> Result<impl Fn(usize, DType) -> DType + use<>> {
        let data = || inputs.iter().enumerate().filter(|&(input, _)| self.data.has(input)).map(|(_, &dtype)| dtype);
        let is_special = |dtype: DType| dtype.is_time() || dtype == DType::Json;
        for (input, &dtype) in inputs.iter().enumerate().filter(|&(_, &dtype)| is_special(dtype)) {
            match self.dtypes {
                Dtypes::Own => {}
                Dtypes::Copied if self.data.has(input) => {}
                Dtypes::Compared if dtype.is_time() => {}
                Dtypes::Ordered if self.data.has(input) && dtype.is_time() => {}
                _ => return Err(fault!("this operation can't take {dtype}"; "{}", dtype.way_to_plain())),
            }
        }
        let special = data().find(|&dtype| is_special(dtype)).filter(|_| self.dtypes != Dtypes::Own);
        if let Some(special) = special
            && let Some(other) = data().find(|&dtype| dtype != special)
        {
            special.promote(other)?;
            return Err(fault!("cannot combine {special} with {other}"; "give both one dtype with `cast`"));
        }
        let has_bytes = self.dtypes != Dtypes::Own && inputs.contains(&DType::Bytes);
        Ok(move |output, stored| match (special, self.dtypes) {
            (Some(special), Dtypes::Copied) => special,
            (Some(special), Dtypes::Ordered) if output == 0 => special,
            _ if has_bytes && stored == DType::String => DType::Bytes,
            _ => stored,
        })
    }

    /// What a result takes over from the `data` that it is made of.
    fn result_traits(self, own: Traits, data: Traits) -> Traits {
        let complete = Traits { optional: Optional::No, optional_lists: false, ..own };
        let moved = || own.union(Traits { optional_lists: false, inferred_axes: 0, ..data });
        match self.on_missing {
            OnMissing::Keep => own,
            OnMissing::Refuse | OnMissing::Ignore => complete,
            OnMissing::Answer(_) => Traits { optional_lists: data.optional_lists, ..complete },
            OnMissing::Pass | OnMissing::PassUnless(_) => {
                Traits { optional: data.optional, optional_lists: data.optional_lists, ..own }
            }
            OnMissing::Move => moved(),
            OnMissing::Select => moved().chosen(),
        }
    }
}

const HOW_TO_FILL: &str = "or leave such elements out, as in `filter(r => not is_missing(r.x))`";

/// The error for a missing value of `dtype` where one is needed. `subject` completes "... is missing".
pub fn needs_value(subject: impl std::fmt::Display, dtype: DType) -> Error {
    fault!("{subject} is missing"; "fill it first, as in `x ?? {}`, {HOW_TO_FILL}", dtype.example())
}

impl dyn MultiOp {
    /// The specs of the results, whatever the inputs hold.
    pub fn result_specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        let handling = self.treatment();
        if handling.on_missing == OnMissing::Keep {
            return self.specs(inputs);
        }
        let dtype_of = handling.result_dtypes(&inputs.iter().map(|input| input.dtype).collect::<Few<_>>())?;
        let stripped = |value: &Tensor| value.with_flat_values(handling.stripped(value.flat_values()));
        let values: Few<_> =
            inputs.iter().map(|input| input.value.filter(|value| !value.has_missing_values()).map(stripped)).collect();
        let mut operands = Few::new();
        for (input, value) in inputs.iter().zip(&values) {
            let traits = Traits { optional: Optional::No, optional_lists: false, ..input.traits };
            let spec = TensorSpec { dtype: handling.seen_as(input.dtype), traits, ..input.spec.clone() };
            operands.push(Operand { spec, value: value.as_ref(), items: input.items });
        }
        let data = inputs.iter().enumerate().filter(|&(input, _)| handling.data.has(input));
        let data = data.map(|(_, input)| input.traits).fold(Traits::default(), Traits::union);
        let mut specs = self.specs(&operands)?;
        for (output, spec) in specs.iter_mut().enumerate() {
            spec.dtype = dtype_of(output, spec.dtype);
            spec.traits = handling.result_traits(spec.traits, data);
        }
        Ok(specs)
    }

    /// Refuses an input whose spec says that it has missing values, if the operation needs them all.
    pub fn refuse_optional(&self, inputs: &[Operand]) -> Result<()> {
        let handling = self.treatment();
        for (position, input) in inputs.iter().enumerate() {
            ensure!(
                input.traits.optional != Optional::Yes || !handling.needs_all_of(position, input.dtype),
                "this operation needs every value, but some of this {} are missing", input.spec;
                "fill them first, as in `x ?? {}`, {HOW_TO_FILL}", input.dtype.example()
            );
        }
        Ok(())
    }

    /// [`MultiOp::apply`], whatever the inputs hold.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        if inputs.iter().all(Tensor::is_plain) || self.treatment().on_missing == OnMissing::Keep {
            return self.apply(inputs);
        }
        let columns: Few<_> = inputs.iter().map(|input| Column::Constant(input.clone(), 1)).collect();
        Ok(self.run_stripped(&columns, 1)?.iter().map(|column| column.row(0)).collect())
    }

    /// [`MultiOp::apply_columns`], whatever the inputs hold.
    pub fn run_on_columns(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        if inputs.iter().all(Column::is_plain) || self.treatment().on_missing == OnMissing::Keep {
            return self.apply_columns(inputs, rows);
        }
        // Elements of unknown spec may differ in dtype, and a setting that varies can't be matched with single values.
        let handling = self.treatment();
        let passes = !handling.is_moving() && inputs.iter().any(Column::has_missing_values);
        let is_uneven = |(position, input): (usize, &Column)| {
            input.dtype().is_none() || passes && !handling.data.has(position) && !matches!(input, Column::Constant(..))
        };
        if inputs.iter().enumerate().any(is_uneven) {
            return super::lift::each_row(inputs, rows, |row| self.run(row));
        }
        self.run_stripped(inputs, rows)
    }

    /// Each of the `inputs` has one dtype.
    fn run_stripped(&self, inputs: &[Column], rows: usize) -> Result<Outputs<Column>> {
        let handling = self.treatment();
        let dtypes: Few<_> = inputs.iter().map(|input| input.dtype().unwrap_or(DType::Bool)).collect();
        let dtype_of = handling.result_dtypes(&dtypes)?;
        let mut given: Few<_> = inputs.iter().map(Column::without_missing_lists).collect();
        for (position, input) in given.iter_mut().enumerate().filter(|(_, input)| input.has_missing_values()) {
            if handling.needs_all_of(position, dtypes[position]) {
                return Err(needs_value("this operation needs every value, but one", dtypes[position]));
            }
            if !handling.data.has(position) {
                *input = input.map_values(Dense::zero_filled);
            }
        }
        let call = Call { op: self, handling, inputs: &given, rows };
        let results = match handling.on_missing {
            _ if !given.iter().any(Column::has_missing_values) => call.on_stored_values()?,
            OnMissing::Refuse | OnMissing::Ignore | OnMissing::Keep => call.on_stored_values()?,
            OnMissing::Move | OnMissing::Select => call.moved()?,
            OnMissing::PassUnless(decisive) if dtypes[0] == DType::Bool => smallvec![call.decided(decisive)?],
            OnMissing::Pass | OnMissing::PassUnless(_) => smallvec![call.passed()?],
            OnMissing::Answer(answer) => {
                smallvec![
                    call.passed()?.map_values(|values| values.filled(&Dense::scalar(answer).cast(values.dtype())))
                ]
            }
        };
        let is_per_value =
            matches!(handling.on_missing, OnMissing::Pass | OnMissing::PassUnless(_) | OnMissing::Answer(_));
        let restore = |(output, result): (usize, Column)| {
            let result = result.map_values(|values| values.clone().retyped(dtype_of(output, values.dtype())));
            if is_per_value { inputs.iter().fold(result, Column::with_missing_lists_of) } else { result }
        };
        Ok(results.into_iter().enumerate().map(restore).collect())
    }
}

/// An operation on columns with no missing lists, and with missing values only in the data.
struct Call<'a> {
    op: &'a (dyn MultiOp + 'static),
    handling: Handling,
    inputs: &'a [Column],
    rows: usize,
}

impl Call<'_> {
    /// Runs the operation with `change` applied to its data.
    fn with_data(&self, change: impl Fn(&Dense) -> Dense) -> Result<Outputs<Column>> {
        let changed = |(position, input): (usize, &Column)| match self.handling.data.has(position) {
            true => input.map_values(&change),
            false => input.map_values(|values| self.handling.stripped(values)),
        };
        self.op.apply_columns(&self.inputs.iter().enumerate().map(changed).collect::<Few<_>>(), self.rows)
    }

    /// Runs it on whatever lies under the missing values too.
    fn on_stored_values(&self) -> Result<Outputs<Column>> {
        self.with_data(|values| self.handling.stripped(values))
    }

    /// Runs it twice: on the values, and on their levels.
    fn moved(&self) -> Result<Outputs<Column>> {
        let levels = self.with_data(Dense::level_tensor)?;
        let results = self.on_stored_values()?.into_iter().zip(levels);
        Ok(results.map(|(result, levels)| with_levels(&result, levels.all_values().buffer())).collect())
    }

    /// The greatest level of the values that make each value of the result.
    fn result_levels(&self) -> Result<Column> {
        let data = self.inputs.iter().enumerate().filter(|&(position, _)| self.handling.data.has(position));
        let data = data.map(|(_, input)| input).filter(|input| !is_present_scalar(input));
        let mut each = data.map(|input| input.map_values(Dense::level_tensor));
        let first = each.next().expect("an input with a missing value");
        let levels = each.try_fold(first, |greatest, levels| {
            Binary::Maximum.apply_columns(&[greatest, levels], self.rows).map(|mut results| results.swap_remove(0))
        })?;
        // A computed value had no key to lack.
        let computed =
            |levels: &Dense| Dense::new(levels.shape(), levels.bytes().iter().map(|level| level & !NO_KEY).collect());
        Ok(levels.map_values(computed))
    }

    fn passed(&self) -> Result<Column> {
        let levels = self.result_levels()?;
        // Simple arithmetic is quicker on all the values than sorting out the present ones, and seldom fails on the
        // others.
        let is_arithmetic = match self.op.pointwise() {
            Some(Pointwise::Binary(Binary::FloorDivide | Binary::Modulo)) => false,
            pointwise => pointwise.is_some() || self.handling.dtypes == Dtypes::Own,
        };
        let is_simple = is_arithmetic && !self.inputs.iter().any(|input| input.dtype().is_some_and(DType::is_string));
        match is_simple.then(|| self.on_stored_values()) {
            Some(Ok(results)) => Ok(with_levels(&results[0], levels.all_values().buffer())),
            _ => self.on_present_values(&levels),
        }
    }

    /// Runs it on vectors of just the values whose result is present.
    fn on_present_values(&self, levels: &Column) -> Result<Column> {
        let flat_levels = levels.all_values();
        let present = present_positions(flat_levels.bytes());
        let vector = |(position, input): (usize, &Column)| -> Result<Tensor> {
            let input = input.map_values(|values| self.handling.stripped(values));
            if !self.handling.data.has(position) || is_present_scalar(&self.inputs[position]) {
                return Ok(input.row(0));
            }
            let mut values = input.all_values();
            if values.size() != flat_levels.size() {
                let anywhere = levels.map_values(|levels| levels.cast(DType::Bool));
                let choose: &dyn MultiOp = &Choose;
                values = choose.run_on_columns(&[anywhere, input.clone(), input], self.rows)?[0].all_values();
            }
            Ok(values.take(&present).into())
        };
        let vectors = self.inputs.iter().enumerate().map(vector).collect::<Result<Few<_>>>()?;
        let results = self.op.apply(&vectors)?.swap_remove(0);
        Ok(levels.with_all_values(&results.flat_values().among_missing(&present, flat_levels.buffer())))
    }

    /// Three-valued logic: `true | x` is true and `false & x` is false, even if `x` is missing.
    fn decided(&self, decisive: bool) -> Result<Column> {
        let result = self.with_data(|flags| flags.filled(&Dense::bool(!decisive)))?.swap_remove(0);
        let levels = self.result_levels()?.all_values();
        let flags = result.all_values();
        let undecided = |(&level, &flag): (&u8, &u8)| if flag == u8::from(decisive) { 0 } else { level };
        Ok(with_levels(&result, levels.bytes().iter().zip(flags.bytes()).map(undecided).collect::<Vec<_>>().into()))
    }
}

fn is_present_scalar(column: &Column) -> bool {
    matches!(column, Column::Constant(Tensor::Dense(scalar), _) if scalar.rank() == 0 && !scalar.is_missing(0))
}

fn with_levels(column: &Column, levels: super::Buffer) -> Column {
    column.with_all_values(&column.all_values().with_levels(levels))
}
