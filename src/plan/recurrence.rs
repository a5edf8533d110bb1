//! A function of a small state and a small element as a list of steps on single numbers, which a loop runs with no
//! allocation. Every number is held as a float64. Whatever that can't do exactly is declined, as are errors.

use rustc_hash::FxHashMap;

use super::graph::{Action, Block, Graph, Input, Slot};
use crate::tensor::ops::arithmetic::Number;
use crate::tensor::ops::binary::Binary;
use crate::tensor::ops::broadcast::positions;
use crate::tensor::ops::pointwise::{Pointwise, Wrapper};
use crate::tensor::ops::unary::Unary;
use crate::tensor::{DType, Dense, Dims, Kind, Operand, Shape, TensorSpec};

/// Beyond this, an operation's own kernel repays the cost of calling it.
const MOST_VALUES: usize = 128;
const MOST_EXACT: f64 = ((1u64 << f64::MANTISSA_DIGITS) - 1) as f64;

type Function = Box<dyn Fn(f64, f64, f64) -> f64 + Send + Sync>;

struct OnNumbers;

impl<T: Number + num_traits::AsPrimitive<f64>> Wrapper<T> for OnNumbers
where
    f64: num_traits::AsPrimitive<T>,
{
    type Wrapped = Function;

    fn of_one(f: impl Fn(T) -> T + Copy + Send + Sync + 'static) -> Function {
        Self::of_three(move |a, _, _| f(a))
    }

    fn of_two(f: impl Fn(T, T) -> T + Copy + Send + Sync + 'static) -> Function {
        Self::of_three(move |a, b, _| f(a, b))
    }

    fn of_three(f: impl Fn(T, T, T) -> T + Copy + Send + Sync + 'static) -> Function {
        use num_traits::AsPrimitive;
        Box::new(move |a, b, c| f(a.as_(), b.as_(), c.as_()).as_())
    }
}

/// `op` on operands of the dtype `from`. For integers, NaN stands for an error.
fn function(op: Pointwise, from: DType, to: DType) -> Option<Function> {
    let dividing = |divide: fn(i64, i64) -> i64| -> Function {
        Box::new(move |a, b, _| if b == 0.0 { f64::NAN } else { divide(a as i64, b as i64) as f64 })
    };
    match op {
        Pointwise::Cast(DType::Bool) => Some(Box::new(|x, _, _| f64::from(x != 0.0))),
        Pointwise::Cast(DType::Float32) => Some(Box::new(|x, _, _| f64::from(x as f32))),
        Pointwise::Cast(DType::Float64) => Some(Box::new(|x, _, _| x)),
        Pointwise::Cast(_) => Some(Box::new(|x, _, _| x.trunc())),
        Pointwise::Binary(Binary::FloorDivide) if to.is_integer() => Some(dividing(i64::floor_divide)),
        Pointwise::Binary(Binary::Modulo) if to.is_integer() => Some(dividing(i64::modulo)),
        Pointwise::Binary(Binary::And | Binary::Or | Binary::Power) | Pointwise::Unary(Unary::Invert)
            if to.is_integer() =>
        {
            None
        }
        Pointwise::Unary(_) if from != to && to != DType::Bool => None,
        _ if to == DType::Float32 => op.on_floats::<f32, OnNumbers>(),
        _ => op.on_floats::<f64, OnNumbers>(),
    }
}

/// One operation: for each value of its result, in the registers from `first` on, the registers of its operands.
struct Step {
    function: Function,
    operands: Vec<[usize; 3]>,
    first: usize,
    /// Of an integer result.
    bounds: Option<[f64; 2]>,
}

/// A tensor in consecutive registers.
#[derive(Clone)]
struct Held {
    first: usize,
    dtype: DType,
    shape: Dims,
}

impl Held {
    fn registers(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.shape.iter().product::<usize>()
    }

    fn spec(&self) -> TensorSpec {
        TensorSpec::dense(self.dtype, Shape::of(&self.shape))
    }
}

#[derive(Default)]
pub struct Recurrence {
    /// With the constants in place.
    registers: Vec<f64>,
    steps: Vec<Step>,
    /// The leaves of the state and then of the element; and those of the next state and then of the output.
    inputs: Vec<Held>,
    results: Vec<Held>,
}

/// None if float64 would change a value.
fn exactly(values: &Dense) -> Option<Dense> {
    let floats = (values.dtype().is_plain() && !values.dtype().is_string() && values.levels().is_none())
        .then(|| values.cast(DType::Float64))?;
    (values.dtype().is_float() || floats.values::<f64>().iter().all(|value| value.abs() <= MOST_EXACT))
        .then_some(floats)
}

impl Recurrence {
    /// For inputs of just these specs, of which the first `states` are the state's and must be those of the next one.
    pub fn compile(graph: &Graph, inputs: &[TensorSpec], states: usize) -> Option<Recurrence> {
        let mut made = Recurrence::default();
        made.inputs = inputs.iter().map(|spec| made.allot(spec)).collect::<Option<_>>()?;
        made.results = made.block(graph.body(), &mut made.inputs.iter().cloned().enumerate().collect())?;
        let keeps_spec =
            |leaf: usize| made.results.get(leaf).is_some_and(|next| next.spec() == made.inputs[leaf].spec());
        (0..states).all(keeps_spec).then_some(made)
    }

    fn allot(&mut self, spec: &TensorSpec) -> Option<Held> {
        let suits =
            spec.kind == Kind::Dense && spec.dtype.is_plain() && !spec.dtype.is_string() && !spec.dtype.is_half();
        let size = spec.shape.size().filter(|size| suits && (1..=MOST_VALUES).contains(size))?;
        let first = self.registers.len();
        self.registers.resize(first + size, 0.0);
        Some(Held { first, dtype: spec.dtype, shape: spec.shape.known()? })
    }

    fn held(&mut self, input: &Input, slots: &FxHashMap<Slot, Held>) -> Option<Held> {
        match input {
            Input::Slot(slot) => slots.get(slot).cloned(),
            Input::Constant(tensor) => {
                let held = self.allot(&tensor.spec())?;
                self.registers[held.registers()].copy_from_slice(exactly(tensor.flat_values())?.values());
                Some(held)
            }
        }
    }

    /// Both sides of a branch run, and one's results are chosen.
    fn block(&mut self, block: &Block, slots: &mut FxHashMap<Slot, Held>) -> Option<Vec<Held>> {
        for (action, _) in block.actions() {
            match action {
                Action::Apply { op, inputs, outputs, .. } => {
                    let pointwise = op.pointwise()?;
                    let held: Vec<_> = inputs.iter().map(|input| self.held(input, slots)).collect::<Option<_>>()?;
                    let operands = held.iter().map(|own| Operand { spec: own.spec(), value: None, items: None });
                    let specs = op.specs(&operands.collect::<Vec<_>>()).ok()?;
                    slots.insert(outputs[0], self.step(pointwise, &held, &specs[0])?);
                }
                Action::Draw { .. } => return None,
                Action::Branch { condition, sides, outputs } => {
                    let condition = self.held(condition, slots).filter(|held| held.shape.is_empty())?;
                    let (taken, other) = (self.block(&sides[0], slots)?, self.block(&sides[1], slots)?);
                    for ((yes, no), &(slot, dtype)) in taken.into_iter().zip(other).zip(outputs) {
                        let spec = (yes.shape == no.shape).then(|| yes.spec().with_dtype(dtype))?;
                        let [yes, no] = [yes, no].map(|side| self.step(Pointwise::Cast(dtype), &[side], &spec));
                        slots.insert(slot, self.step(Pointwise::Choose, &[condition.clone(), yes?, no?], &spec)?);
                    }
                }
            }
        }
        block.results().iter().map(|result| self.held(result, slots)).collect()
    }

    fn step(&mut self, op: Pointwise, inputs: &[Held], spec: &TensorSpec) -> Option<Held> {
        let result = self.allot(spec)?;
        let mut operands = vec![[0; 3]; result.registers().len()];
        for (operand, input) in inputs.iter().enumerate() {
            let sources = positions(&input.shape, &result.shape);
            operands.iter_mut().zip(sources).for_each(|(own, source)| own[operand] = input.first + source);
        }
        let bounds = spec.dtype.is_integer().then(|| {
            <[i128; 2]>::from(spec.dtype.integer_range().into_inner())
                .map(|end| (end as f64).clamp(-MOST_EXACT, MOST_EXACT))
        });
        let function = function(op, inputs[0].dtype, spec.dtype)?;
        self.steps.push(Step { function, operands, first: result.first, bounds });
        Some(result)
    }

    /// Whether it was compiled for these.
    pub fn takes(&self, inputs: &[TensorSpec]) -> bool {
        self.inputs.iter().map(Held::spec).eq(inputs.iter().cloned())
    }

    /// The last state and the stacked outputs, given the first state and `rows` stacked elements.
    pub fn run(&self, state: &[Dense], elements: &[Dense], rows: usize) -> Option<(Vec<Dense>, Vec<Dense>)> {
        let ((held_state, held_element), (next_state, held_output)) =
            (self.inputs.split_at(state.len()), self.results.split_at(state.len()));
        let mut registers = self.registers.clone();
        for (held, leaf) in held_state.iter().zip(state) {
            registers[held.registers()].copy_from_slice(exactly(leaf)?.values());
        }
        let elements: Vec<_> = elements.iter().map(exactly).collect::<Option<_>>()?;
        let elements: Vec<_> =
            held_element.iter().map(Held::registers).zip(elements.iter().map(Dense::values::<f64>)).collect();
        let mut outputs: Vec<_> = held_output
            .iter()
            .map(|held| (held.registers(), Vec::with_capacity(rows * held.registers().len())))
            .collect();
        // The state has the first registers. It is set aside first, since a leaf may be made of another.
        let sources: Vec<_> = next_state.iter().flat_map(Held::registers).collect();
        let mut next = vec![0.0; sources.len()];
        for row in 0..rows {
            for (own, values) in &elements {
                registers[own.clone()].copy_from_slice(&values[row * own.len()..][..own.len()]);
            }
            for Step { function, operands, first, bounds } in &self.steps {
                for (register, &[a, b, c]) in (*first..).zip(operands) {
                    let value = function(registers[a], registers[b], registers[c]);
                    registers[register] = match *bounds {
                        None => value,
                        // The sum turns -0 into 0.
                        Some([least, most]) => (least..=most).contains(&value).then_some(value + 0.0)?,
                    };
                }
            }
            outputs.iter_mut().for_each(|(own, values)| values.extend_from_slice(&registers[own.clone()]));
            next.iter_mut().zip(&sources).for_each(|(value, &source)| *value = registers[source]);
            registers[..next.len()].copy_from_slice(&next);
        }
        let last = |held: &Held| Dense::new(&held.shape, registers[held.registers()].to_vec()).cast(held.dtype);
        let stacked = |(held, (_, values)): (&Held, _)| {
            Dense::new::<f64>(&[&[rows], &held.shape[..]].concat(), values).cast(held.dtype)
        };
        Some((held_state.iter().map(last).collect(), held_output.iter().zip(outputs).map(stacked).collect()))
    }
}
