//! The operations that read or change one number of a tensor, in a time that doesn't depend on its size.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use rustc_hash::FxHashSet;

use super::emitter::{Emitter, Lane};
use super::listing::op_as;
use super::registers::{Cells, Held, InCell, Place, View, cells_of, fits_cells, plain};
use crate::limits::check_held_bytes;
use crate::plan::graph::{Action, Input};
use crate::tensor::number::with_integer;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::index::{Index, Subscript};
use crate::tensor::ops::join::{Concat, Stack};
use crate::tensor::ops::member::IsIn;
use crate::tensor::ops::shape::Measure;
use crate::tensor::ops::slice::SetSlice;
use crate::tensor::{DType, Dense, TensorSpec};

/// An action with one result, whose first input is a dense tensor of a known rank.
pub struct OnDense<'a> {
    pub action: &'a Action,
    /// Its inputs as the graph has them, which shows the constants.
    pub written: &'a [Input],
    pub first: &'a TensorSpec,
    pub rank: usize,
    pub inputs: &'a [Place],
    pub output: &'a Place,
}

/// Whether `action` is quickest if its result has the register of its first input.
pub fn changes_in_place(action: &Action) -> bool {
    op_as::<Concat>(action).is_some() || op_as::<SetSlice>(action).is_some()
}

/// The subscripts of `action`, if it takes one value from a tensor of this `rank`.
pub fn indices<'a>(action: &Action, rank: usize, inputs: &'a [Place]) -> Option<Vec<&'a Cells>> {
    let Index(subscripts) = op_as(action)?;
    if subscripts.len() != rank || subscripts.iter().any(|&subscript| subscript != Subscript::At) {
        return None;
    }
    let is_index = |dtype: DType| dtype.is_integer() && dtype != DType::UInt64;
    inputs[1..].iter().map(|input| input.scalar(is_index)).collect()
}

/// If `action` indexes a tensor of this `shape` with constants: the position there of each value of its result.
fn fixed_sources(action: &Action, shape: &[usize]) -> Option<Vec<i64>> {
    let (Some(Index(_)), Action::Apply { op, inputs, .. }) = (op_as(action), action) else { return None };
    let positions = Dense::sizes(0..shape.iter().product()).reshaped(shape);
    let constant = |input: &Input| if let Input::Constant(tensor) = input { Some(tensor.clone()) } else { None };
    let inputs: Vec<_> =
        [Some(positions.into())].into_iter().chain(inputs[1..].iter().map(constant)).collect::<Option<_>>()?;
    Some(op.run(&inputs).ok()?[0].flat_values().ints().into())
}

/// Emits `operation`, if it is one of these.
pub fn emit(emitter: &mut Emitter, operation: &OnDense) -> Option<()> {
    let &OnDense { action, written, first, rank, inputs, output } = operation;
    if let (Some(Measure::Len), &Place::Tensor(tensor), Place::Cells(output)) = (op_as(action), &inputs[0], output) {
        let length = emitter.view(tensor, View::Rows);
        let is_missing = emitter.ins().icmp_imm_s(IntCC::SignedLessThan, length, 0);
        emitter.refuse(is_missing);
        emitter.write(output, Lane::Fixed(0), length);
        return Some(());
    }
    if !fits_cells(first.dtype) {
        return None;
    }
    let of_its_dtype = |place: &Place| place.cells().filter(|cells| cells.layout.dtype == first.dtype).cloned();
    if let (Place::Cells(from), Some(to)) = (&inputs[0], of_its_dtype(output))
        && let Some(sources) =
            fixed_sources(action, &from.layout.shape).filter(|sources| sources.len() == to.layout.size())
    {
        let values: Vec<_> =
            sources.into_iter().map(|source| emitter.read(from, Lane::Fixed(source as usize))).collect();
        values.into_iter().enumerate().for_each(|(lane, value)| emitter.write(&to, Lane::Fixed(lane), value));
        return Some(());
    }
    if let Some(indices) = indices(action, rank, inputs) {
        return emitter.pick(&inputs[0], &indices, &of_its_dtype(output)?);
    }
    match (op_as(action), op_as(action), op_as(action), op_as(action)) {
        (Some(Stack { axis: 0 }), ..) if rank == 0 => {
            let output = of_its_dtype(output)?;
            for (lane, input) in inputs.iter().map(of_its_dtype).collect::<Option<Vec<_>>>()?.iter().enumerate() {
                let value = emitter.read(input, Lane::Fixed(0));
                emitter.write(&output, Lane::Fixed(lane), value);
            }
        }
        (_, Some(Concat { axis: 0 }), ..) if rank == 1 => {
            let parts = inputs[1..].iter().map(of_its_dtype).collect::<Option<_>>()?;
            let list = output.tensor()?;
            emitter.transfer(&inputs[0], output);
            emitter.extend(list, parts);
        }
        (_, _, Some(SetSlice), _) => {
            let sets_one =
                matches!(&written[2], Input::Constant(size) if size.flat_values().ints().iter().all(|&side| side == 1));
            let begin = inputs[1].cells().filter(|begin| sets_one && begin.layout.dtype == DType::Int64)?;
            let value = of_its_dtype(&inputs[3])?;
            // Either may be kept where the result is, if it isn't needed afterwards.
            (inputs[1] != *output && inputs[3] != *output).then_some(())?;
            emitter.transfer(&inputs[0], output);
            emitter.set_one(output, begin, &value);
        }
        (.., Some(IsIn { .. })) if rank == 0 && first.dtype.is_integer() => {
            emitter.is_in(&of_its_dtype(&inputs[0])?, &inputs[1], &written[1], output.cells()?);
        }
        _ => return None,
    }
    Some(())
}

impl Emitter<'_> {
    fn view(&mut self, tensor: usize, part: View) -> Value {
        self.load(types::I64, self.registers.tensors[tensor].1.after(part as usize))
    }

    /// The position among all values of the `indices` along axes of these `sizes`. It declines one that is outside.
    fn offset(&mut self, indices: &[Value], sizes: &[Value], counts_from_end: bool) -> Value {
        let mut offset = self.int(0);
        for (&index, &size) in indices.iter().zip(sizes) {
            let sign = self.ins().sshr_imm_u(index, 63);
            let wrap = if counts_from_end { self.ins().band(sign, size) } else { self.int(0) };
            let position = self.ins().iadd(index, wrap);
            let is_inside = self.ins().icmp(IntCC::UnsignedLessThan, position, size);
            self.require(is_inside);
            let outer = self.ins().imul(offset, size);
            offset = self.ins().iadd(outer, position);
        }
        offset
    }

    fn sizes(&mut self, cells: &Cells) -> Vec<Value> {
        cells.layout.shape.iter().map(|&size| self.int(size as i64)).collect()
    }

    fn pick(&mut self, tensor: &Place, indices: &[&Cells], output: &Cells) -> Option<()> {
        let indices: Vec<_> = indices.iter().map(|index| self.read(index, Lane::Fixed(0))).collect();
        let value = match tensor {
            Place::Cells(cells) => {
                let sizes = self.sizes(cells);
                let offset = self.offset(&indices, &sizes, true);
                self.read(cells, Lane::Computed(offset))
            }
            &Place::Tensor(tensor) => {
                let sizes = [View::ReadableRows, View::Columns].map(|part| self.view(tensor, part));
                let offset = self.offset(&indices, sizes.get(..indices.len()).filter(|sizes| !sizes.is_empty())?, true);
                let [start, stride] = [View::Address, View::Stride].map(|part| self.view(tensor, part));
                let bytes = self.ins().imul(offset, stride);
                let address = self.ins().iadd(start, bytes);
                // The view is trusted only as far as the value's width.
                let fits = self.ins().icmp_imm_u(
                    IntCC::UnsignedGreaterThanOrEqual,
                    stride,
                    output.layout.dtype.width() as i64,
                );
                self.require(fits);
                self.load_stored(output.layout.dtype, address)
            }
        };
        self.write(output, Lane::Fixed(0), value);
        Some(())
    }

    fn extend(&mut self, list: usize, parts: Vec<Cells>) {
        let added: Vec<usize> = parts.iter().flat_map(Cells::range).collect();
        let reads: Vec<_> = parts.into_iter().map(Place::Cells).collect();
        self.call(&reads, &[Place::Tensor(list)], move |registers| {
            let (shape, cells) = registers.tensors[list].0.open()?;
            if cells.len() + added.len() > cells.capacity() {
                check_held_bytes("a list", (2 * size_of_val(&cells[..])) as f64).ok()?;
            }
            cells.extend(added.iter().map(|&cell| registers.cells[cell]));
            shape[0] = cells.len();
            Some(())
        });
    }

    fn set_one(&mut self, tensor: &Place, begin: &Cells, value: &Cells) {
        match tensor {
            Place::Cells(cells) => {
                let indices: Vec<_> =
                    (0..begin.layout.size()).map(|axis| self.read(begin, Lane::Fixed(axis))).collect();
                let sizes = self.sizes(cells);
                let offset = self.offset(&indices, &sizes, false);
                let value = self.read(value, Lane::Fixed(0));
                self.write(cells, Lane::Computed(offset), value);
            }
            &Place::Tensor(register) => {
                let reads = [begin, value].map(|cells| Place::Cells(cells.clone()));
                let [begin, value] = [begin, value].map(Cells::range);
                self.call(&reads, std::slice::from_ref(tensor), move |registers| {
                    let (shape, cells) = registers.tensors[register].0.open()?;
                    let mut axes = registers.cells[begin.clone()].iter().zip(shape.iter());
                    let step = |offset, (&index, &size): (&u64, &usize)| {
                        (index < size as u64).then(|| offset * size + index as usize)
                    };
                    cells[axes.try_fold(0, step)?] = registers.cells[value.start];
                    Some(())
                });
            }
        }
    }

    /// For an integer, and members of its dtype.
    fn is_in(&mut self, sought: &Cells, members: &Place, written: &Input, output: &Cells) {
        let dtype = sought.layout.dtype;
        let register = match members {
            Place::Tensor(register) => *register,
            Place::Cells(members) => {
                let none = self.int(0);
                self.write(output, Lane::Fixed(0), none);
                return self.each_lane(members.layout.size(), |emitter, lane| {
                    let [sought, member, so_far] = [sought, members, output].map(|cells| emitter.read(cells, lane));
                    let is_equal = emitter.compare(Compare::Equal, sought, member, dtype);
                    let is_found = emitter.ins().bor(so_far, is_equal);
                    emitter.write(output, Lane::Fixed(0), is_found);
                });
            }
        };
        let set: Option<FxHashSet<u64>> = match written {
            Input::Constant(members) => plain(members).map(|members| cells_of(members).into_iter().collect()),
            Input::Slot(_) => None,
        };
        let [from, to] = [sought, output].map(|cells| cells.first.0);
        self.call(&[Place::Cells(sought.clone())], &[Place::Cells(output.clone())], move |registers| {
            let sought = registers.cells[from];
            let is_found = match (&set, &registers.tensors[register].0) {
                (Some(set), _) => set.contains(&sought),
                (_, Held::Open(_, cells)) => cells.contains(&sought),
                (_, Held::Tensor(members)) => {
                    with_integer!(dtype, T => plain(members)?.values().contains(&T::from_cell(sought)))
                }
                (_, Held::Text(..)) => return None,
            };
            registers.cells[to] = is_found.into();
            Some(())
        });
    }
}
