//! The operations that read or change one value of a tensor, in a time that doesn't depend on its size.

use smallvec::SmallVec;

use super::arithmetic::is_held_as_int64;
use super::listing::op_as;
use super::registers::{Cell, Held, InCell, Layout, Place, Registers, fits_cells, plain};
use super::{Instruction, Work};
use crate::limits::check_held_bytes;
use crate::plan::graph::{Action, Input};
use crate::tensor::number::with_number;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::index::{Index, Subscript};
use crate::tensor::ops::join::{Concat, Stack};
use crate::tensor::ops::shape::Measure;
use crate::tensor::ops::slice::SetSlice;
use crate::tensor::{DType, Kind, TensorSpec};

/// Whether `action` is quickest if its result has the register of its first input.
pub fn changes_in_place(action: &Action) -> bool {
    op_as::<Concat>(action).is_some() || op_as::<SetSlice>(action).is_some()
}

/// The instructions for `action`, if it is one of these. `first` is the spec of its first input.
pub fn instructions(action: &Action, first: &TensorSpec, inputs: &[Place], output: &Place) -> Option<Vec<Instruction>> {
    let Action::Apply { inputs: written, .. } = action else { return None };
    let rank = first.shape.rank().filter(|_| first.kind == Kind::Dense)?;
    if let Some(Index(subscripts)) = op_as(action) {
        let picks_one = subscripts.len() == rank && subscripts.iter().all(|&subscript| subscript == Subscript::At);
        let is_index = |dtype: DType| dtype.is_integer() && is_held_as_int64(dtype);
        let indices = inputs[1..].iter().map(|input| input.scalar(is_index)).collect::<Option<_>>()?;
        return Some(vec![pick(&inputs[0], indices, first.dtype, output).filter(|_| picks_one)?]);
    }
    if let (Some(Measure::Len), Place::Tensor(tensor)) = (op_as(action), &inputs[0]) {
        return Some(vec![Instruction::Work(length(*tensor, output.scalar(|_| true)?))]);
    }
    if let (Some(&compare), [Place::Tensor(a), Place::Tensor(b)]) = (op_as::<Compare>(action), inputs) {
        let to = output.scalar(|_| first.dtype.is_text_or_bytes())?;
        return Some(vec![Instruction::Work(compare_texts(compare, [*a, *b], to))]);
    }
    if let (Some(Stack { axis: 0 }), Place::Cells(to, layout)) = (op_as(action), output) {
        let cells = inputs.iter().map(|input| input.scalar(|dtype| dtype == layout.dtype));
        let copy =
            |(position, from): (usize, Option<Cell>)| Some(Instruction::Copy { to: to.after(position), from: from? });
        return cells.enumerate().map(copy).collect();
    }
    if !fits_cells(first.dtype) {
        return None;
    }
    let holds_its_dtype = |place: &Place| matches!(place, Place::Cells(_, layout) if layout.dtype == first.dtype);
    let change = match (op_as(action), op_as(action)) {
        (Some(Concat { axis: 0 }), _) if rank == 1 && inputs[1..].iter().all(holds_its_dtype) => {
            extend(output, &inputs[1..])?
        }
        (_, Some(SetSlice)) if holds_its_dtype(&inputs[3]) => {
            let Input::Constant(size) = &written[2] else { return None };
            set_one(output, &inputs[1], &inputs[3])
                .filter(|_| size.flat_values().ints().iter().all(|&side| side == 1))?
        }
        _ => return None,
    };
    let mut instructions = transfer(&inputs[0], output);
    instructions.push(Instruction::Work(change));
    Some(instructions)
}

/// Copies a value from one place to another.
pub fn transfer(from: &Place, to: &Place) -> Vec<Instruction> {
    let work: Work = match (from.clone(), to.clone()) {
        _ if from == to => return vec![],
        (Place::Cells(from, layout), Place::Cells(to, wanted)) if layout == wanted && layout.size() == 1 => {
            return vec![Instruction::Copy { to, from }];
        }
        (Place::Cells(_, layout), Place::Cells(Cell(to), wanted)) if layout == wanted => {
            let cells = from.cells().unwrap_or_default();
            Box::new(move |registers| {
                registers.cells.copy_within(cells.clone(), to.into());
                Some(())
            })
        }
        (Place::Tensor(from), Place::Tensor(to)) => Box::new(move |registers| {
            registers.tensors[to] = registers.tensors[from].clone();
            Some(())
        }),
        (from, to) => Box::new(move |registers| registers.store(&to, registers.load(&from))),
    };
    vec![Instruction::Work(work)]
}

/// The position that an index means on an axis of `size`, where a negative one counts from the end.
#[inline(always)]
pub fn position(index: u64, size: usize) -> Option<usize> {
    let index = index as usize;
    if index < size { Some(index) } else { Some(index.wrapping_add(size)).filter(|&from_end| from_end < size) }
}

type Indices = SmallVec<[Cell; 2]>;

#[inline(always)]
fn offset(registers: &Registers, indices: &[Cell], shape: &[usize]) -> Option<usize> {
    let mut axes = indices.iter().zip(shape);
    axes.try_fold(0, |offset, (&index, &size)| Some(offset * size + position(registers[index], size)?))
}

fn pick(tensor: &Place, indices: Indices, dtype: DType, output: &Place) -> Option<Instruction> {
    let work: Work = match (tensor.clone(), output.clone()) {
        (Place::Cells(first, layout), Place::Cells(to, _)) => match indices[..] {
            [index] => return Some(Instruction::Pick { to, first, length: layout.size() as u16, index }),
            _ => Box::new(move |registers| {
                registers[to] = registers[first.after(offset(registers, &indices, &layout.shape)?)];
                Some(())
            }),
        },
        (Place::Tensor(tensor), Place::Cells(to, _)) => with_number!(dtype, T => Box::new(move |registers| {
            registers[to] = match &registers.tensors[tensor] {
                Held::Open(layout, cells) => cells[offset(registers, &indices, &layout.shape)?],
                Held::Tensor(tensor) => {
                    let dense = tensor.as_dense()?;
                    let offset = offset(registers, &indices, dense.shape()).filter(|&at| !dense.is_missing(at))?;
                    dense.values::<T>()[offset].to_cell()
                }
            };
            Some(())
        })),
        (Place::Tensor(tensor), Place::Tensor(to)) if dtype.is_string() => Box::new(move |registers| {
            let Held::Tensor(tensor) = &registers.tensors[tensor] else { return None };
            let dense = tensor.as_dense()?;
            registers.tensors[to] = Held::Tensor(dense.view(offset(registers, &indices, dense.shape())?, &[]).into());
            Some(())
        }),
        _ => return None,
    };
    Some(Instruction::Work(work))
}

fn length(tensor: usize, to: Cell) -> Work {
    Box::new(move |registers| {
        registers[to] = match &registers.tensors[tensor] {
            Held::Open(layout, _) => layout.shape[0],
            Held::Tensor(tensor) => tensor.as_dense().filter(|dense| dense.list_level() == 0)?.shape()[0],
        } as u64;
        Some(())
    })
}

fn compare_texts(compare: Compare, texts: [usize; 2], to: Cell) -> Work {
    Box::new(move |registers| {
        let [a, b] =
            texts.map(|text| if let Held::Tensor(text) = &registers.tensors[text] { plain(text) } else { None });
        registers[to] = compare.holds(a?.bytes(), b?.bytes()).into();
        Some(())
    })
}

fn extend(list: &Place, parts: &[Place]) -> Option<Work> {
    let &Place::Tensor(list) = list else { return None };
    let added: Vec<usize> = parts.iter().flat_map(Place::cells).flatten().collect();
    Some(Box::new(move |registers| {
        let (shape, cells) = registers.tensors[list].open()?;
        if cells.len() + added.len() > cells.capacity() {
            check_held_bytes("a list", (2 * size_of_val(&cells[..])) as f64).ok()?;
        }
        cells.extend(added.iter().map(|&cell| registers.cells[cell]));
        shape[0] = cells.len();
        Some(())
    }))
}

fn set_one(tensor: &Place, begin: &Place, value: &Place) -> Option<Work> {
    let Place::Cells(_, Layout { dtype: DType::Int64, .. }) = begin else { return None };
    let begin = begin.cells()?;
    let value = value.cells()?.start;
    let offset = move |cells: &[u64], shape: &[usize]| {
        let mut axes = cells[begin.clone()].iter().zip(shape);
        axes.try_fold(0, |offset, (&index, &size)| (index < size as u64).then(|| offset * size + index as usize))
    };
    Some(match tensor.clone() {
        Place::Cells(first, layout) => Box::new(move |registers| {
            let cell = first.after(offset(&registers.cells[..], &layout.shape)?);
            registers[cell] = registers.cells[value];
            Some(())
        }),
        Place::Tensor(tensor) => Box::new(move |registers| {
            let (shape, cells) = registers.tensors[tensor].open()?;
            cells[offset(&registers.cells[..], shape)?] = registers.cells[value];
            Some(())
        }),
    })
}
