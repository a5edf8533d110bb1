//! Several pointwise operations on float32 as one pass, a tile at a time, so that only its results reach memory.

use multiversion::multiversion;
use smallvec::SmallVec;

use super::broadcast::{Tiles, broadcast_dims};
use super::pointwise::{Pointwise, Wrapper};
use super::simd::{append, prefetch};
use crate::tensor::lift::MOST_CHUNK_VALUES;
use crate::tensor::{DType, Dense, Dims, Kind, Shape, TensorSpec};

/// A few of these fit the nearest cache together.
const TILE: usize = 1024;

/// Appends its results for a tile. Of two operands, one may be a single value.
type Kernel = Box<dyn Fn([&[f32]; 3], &mut Vec<f32>) + Send + Sync>;

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn fill<I: Iterator<Item = f32>>(results: &mut Vec<f32>, values: I) {
    append(results, values);
}

struct OverTiles;

#[rustfmt::skip]
impl Wrapper<f32> for OverTiles {
    type Wrapped = Kernel;

    fn of_one(f: impl Fn(f32) -> f32 + Copy + Send + Sync + 'static) -> Kernel {
        Box::new(move |[x, ..], results| fill(results, x.iter().map(#[inline(always)] |&x| f(x))))
    }

    fn of_two(f: impl Fn(f32, f32) -> f32 + Copy + Send + Sync + 'static) -> Kernel {
        Box::new(move |operands, results| match operands {
            [a, &[b], _] => fill(results, a.iter().map(move |&a| f(a, b))),
            [&[a], b, _] => fill(results, b.iter().map(move |&b| f(a, b))),
            [a, b, _] => fill(results, a.iter().zip(b).map(|(&a, &b)| f(a, b))),
        })
    }

    fn of_three(f: impl Fn(f32, f32, f32) -> f32 + Copy + Send + Sync + 'static) -> Kernel {
        Box::new(move |[a, b, c], results| fill(results, a.iter().zip(b).zip(c).map(|((&a, &b), &c)| f(a, b, c))))
    }
}

fn kernel(op: Pointwise) -> Option<Kernel> {
    match op {
        Pointwise::Cast(DType::Float32) => Some(OverTiles::of_one(|x| x)),
        _ => op.on_floats::<f32, OverTiles>(),
    }
}

/// An operation that can be a step of a formula.
#[derive(Clone)]
pub struct Fusible {
    op: Pointwise,
    pub result: TensorSpec,
}

impl Fusible {
    pub fn new(op: Pointwise, mut inputs: impl Iterator<Item = TensorSpec>, result: &TensorSpec) -> Option<Fusible> {
        let suits = |spec: &TensorSpec| spec.kind == Kind::Dense && matches!(spec.dtype, DType::Float32 | DType::Bool);
        let is_fusible = suits(result) && inputs.all(|input| suits(&input)) && kernel(op).is_some();
        is_fusible.then(|| Fusible { op, result: result.clone() })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Argument {
    Input(usize),
    /// The result of an earlier step.
    Step(usize),
}

struct Step {
    kernel: Kernel,
    arguments: Vec<Argument>,
    /// Where its tile is put. That of a result of the formula keeps every tile.
    register: usize,
    is_result: bool,
}

pub struct Formula {
    steps: Vec<Step>,
    registers: usize,
    /// The step and the dtype of each.
    results: Vec<(usize, DType)>,
}

impl Formula {
    /// `results` are positions among `steps`.
    pub fn new(steps: &[(&Fusible, Vec<Argument>)], results: &[usize]) -> Formula {
        let (mut made, mut free, mut registers) = (Vec::<Step>::new(), Vec::new(), 0);
        for (position, (fusible, arguments)) in steps.iter().enumerate() {
            let is_result = results.contains(&position);
            let register = if is_result { None } else { free.pop() }.unwrap_or(registers);
            registers = registers.max(register + 1);
            for (earlier, step) in made.iter().enumerate().filter(|(_, step)| !step.is_result) {
                let last_reader = steps.iter().rposition(|(_, own)| own.contains(&Argument::Step(earlier)));
                free.extend((last_reader == Some(position)).then_some(step.register));
            }
            let kernel = kernel(fusible.op).expect("it was found fusible");
            made.push(Step { kernel, arguments: arguments.clone(), register, is_result });
        }
        let results = results.iter().map(|&step| (step, steps[step].0.result.dtype)).collect();
        Formula { steps: made, registers, results }
    }

    /// The shape that all its steps give for `inputs`, if they give one.
    fn common_shape(&self, inputs: &[Dense]) -> Option<Dims> {
        let mut common = None;
        for step in &self.steps {
            let shapes = step.arguments.iter().map(|argument| match *argument {
                Argument::Input(input) => Some(Shape::of(inputs[input].shape())),
                Argument::Step(_) => common.clone(),
            });
            let both = |all: Shape, own: Option<Shape>| {
                Some(broadcast_dims(all.dims().ok()?, own?.dims().ok()?)?.into_iter().collect())
            };
            let shape = { shapes }.try_fold(Shape::scalar(), both)?;
            if *common.get_or_insert(shape.clone()) != shape {
                return None;
            }
        }
        common?.known()
    }

    /// None if the inputs, which broadcast, don't suit it.
    pub fn run(&self, inputs: &[Dense]) -> Option<Vec<Dense>> {
        let shape = self.common_shape(inputs)?;
        let size = shape.iter().try_fold(1usize, |size, &side| size.checked_mul(side))?;
        let are_floats = inputs.iter().all(|input| matches!(input.dtype(), DType::Float32 | DType::Bool));
        if !are_floats || !(1..=MOST_CHUNK_VALUES).contains(&size) {
            return None;
        }
        let floats: Vec<_> = inputs.iter().map(|input| input.cast(DType::Float32)).collect();
        let mut readers: Vec<_> = floats.iter().map(|input| Tiles::<f32>::new(input, &shape)).collect();
        let streamed: Vec<_> = floats.iter().filter(|input| input.size() == size).map(Dense::values::<f32>).collect();
        let mut registers = vec![Vec::new(); self.registers];
        for step in &self.steps {
            registers[step.register].reserve_exact(if step.is_result { size } else { size.min(TILE) });
        }
        for start in (0..size).step_by(TILE) {
            let tile = start..size.min(start + TILE);
            let tiles: SmallVec<[_; 16]> = readers.iter_mut().map(|reader| reader.get(tile.clone())).collect();
            let share = TILE.div_ceil(self.steps.len()).next_multiple_of(16);
            for (number, step) in self.steps.iter().enumerate() {
                // Each step fetches its share of the next tile, so that memory works while the steps do.
                let ahead = tile.end + number * share..(tile.end + (number + 1) * share).min(tile.end + TILE);
                streamed.iter().filter_map(|values| values.get(ahead.clone())).for_each(prefetch);
                for &(result, _) in &self.results {
                    let register: &mut Vec<f32> = &mut registers[self.steps[result].register];
                    let filled = register.len();
                    register
                        .spare_capacity_mut()
                        .get(ahead.start - filled..ahead.end.max(ahead.start) - filled)
                        .inspect(|room| prefetch(room));
                }
                let mut results = std::mem::take(&mut registers[step.register]);
                results.truncate(if step.is_result { start } else { 0 });
                let mut operands = [&[][..]; 3];
                for (position, argument) in step.arguments.iter().enumerate() {
                    let may_be_single = step.arguments.len() == 2 && operands[0].len() != 1;
                    operands[position] = match *argument {
                        Argument::Input(input) if may_be_single && floats[input].rank() == 0 => &tiles[input][..1],
                        Argument::Input(input) => tiles[input],
                        Argument::Step(earlier) => {
                            let values = &registers[self.steps[earlier].register];
                            &values[values.len() - tile.len()..]
                        }
                    };
                }
                (step.kernel)(operands, &mut results);
                registers[step.register] = results;
            }
        }
        let result = |&(step, dtype): &(usize, DType)| {
            Dense::new(&shape, std::mem::take(&mut registers[self.steps[step].register])).cast(dtype)
        };
        Some(self.results.iter().map(result).collect())
    }
}
