//! Where a running program keeps its values: numbers in cells of 64 bits, and all else as tensors.

use std::ops::{Index, IndexMut, Range};

use crate::plan::Scope;
use crate::tensor::number::{Native, with_number};
use crate::tensor::{DType, Dense, Dims, Kind, Tensor, TensorSpec};

/// A power of two, so that a cell needs no check of its bounds.
pub const CELLS: usize = 1 << 13;

/// Beyond this many values, an operation's own kernel repays the cost of calling it.
const MOST_IN_CELLS: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell(pub u16);

impl Cell {
    pub fn after(self, count: usize) -> Cell {
        Cell(self.0.wrapping_add(count as u16))
    }
}

/// A cell holds the bits of a float. It holds an integer or a bool as an int64, or as a uint64 if that is its dtype.
pub trait InCell: Native {
    fn from_cell(cell: u64) -> Self;
    fn to_cell(self) -> u64;
}

macro_rules! in_cells {
    ($($number:ty: $from:expr, $to:expr;)+) => {$(
        impl InCell for $number {
            #[inline(always)]
            fn from_cell(cell: u64) -> Self {
                $from(cell)
            }

            #[inline(always)]
            fn to_cell(self) -> u64 {
                $to(self)
            }
        }
    )+};
    ($($integer:ty),+) => {
        in_cells!($($integer: |cell| cell as $integer, |integer| integer as u64;)+);
    };
}

in_cells!(i8, i16, i32, i64, u8, u16, u32);
in_cells! {
    u64: std::convert::identity, std::convert::identity;
    f32: |cell| f32::from_bits(cell as u32), |float: f32| u64::from(float.to_bits());
    f64: f64::from_bits, f64::to_bits;
}

pub fn fits_cells(dtype: DType) -> bool {
    dtype.is_number_or_bool() && !dtype.is_half()
}

pub fn cells_of(dense: &Dense) -> Vec<u64> {
    with_number!(dense.dtype(), T => dense.values::<T>().iter().map(|value| value.to_cell()).collect())
}

pub fn dense_of(dtype: DType, shape: &[usize], cells: &[u64]) -> Dense {
    let values = with_number!(dtype, T => cells.iter().map(|&cell| T::from_cell(cell)).collect::<Vec<_>>().into());
    Dense::from_buffer(dtype, shape, values)
}

/// The dtype and shape of a tensor that is kept in cells.
#[derive(Clone, PartialEq)]
pub struct Layout {
    pub dtype: DType,
    pub shape: Dims,
}

impl Layout {
    /// None for a tensor that isn't a few numbers in a fixed shape.
    pub fn of(spec: &TensorSpec) -> Option<Layout> {
        let layout = Layout { dtype: spec.dtype, shape: spec.stated().shape.known()? };
        let is_small = spec.shape.size().is_some_and(|size| (1..=MOST_IN_CELLS).contains(&size));
        (is_small && spec.kind == Kind::Dense && fits_cells(spec.dtype)).then_some(layout)
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

#[derive(Clone, PartialEq)]
pub enum Place {
    /// Consecutive cells, from this one on.
    Cells(Cell, Layout),
    Tensor(usize),
}

impl Place {
    /// Its one cell, if it holds a scalar of an `allowed` dtype.
    pub fn scalar(&self, allowed: impl Fn(DType) -> bool) -> Option<Cell> {
        let Place::Cells(cell, layout) = self else { return None };
        (layout.shape.is_empty() && allowed(layout.dtype)).then_some(*cell)
    }

    pub fn cells(&self) -> Option<Range<usize>> {
        let Place::Cells(Cell(first), layout) = self else { return None };
        Some(usize::from(*first)..usize::from(*first) + layout.size())
    }
}

#[derive(Clone)]
pub enum Held {
    Tensor(Tensor),
    /// A dense tensor that has been opened to be changed in place.
    Open(Layout, Vec<u64>),
}

impl Held {
    pub fn empty() -> Held {
        Held::Open(Layout { dtype: DType::Bool, shape: Dims::from_slice(&[0]) }, vec![])
    }

    pub fn open(&mut self) -> Option<(&mut Dims, &mut Vec<u64>)> {
        if let Held::Tensor(tensor) = self {
            let dense = plain(tensor)?;
            *self =
                Held::Open(Layout { dtype: dense.dtype(), shape: Dims::from_slice(dense.shape()) }, cells_of(dense));
        }
        if let Held::Open(layout, cells) = self { Some((&mut layout.shape, cells)) } else { None }
    }
}

/// The tensor, if it is dense and nothing in it is missing.
#[inline]
pub fn plain(tensor: &Tensor) -> Option<&Dense> {
    tensor.as_dense().filter(|dense| dense.levels().is_none() && dense.list_level() == 0)
}

pub struct Registers {
    pub cells: Box<[u64; CELLS]>,
    pub tensors: Vec<Held>,
    /// That of the first element that was fed.
    pub scope: Scope,
    /// The element under way, and the draws that it has made.
    pub row: usize,
    pub draws: u64,
}

impl Index<Cell> for Registers {
    type Output = u64;

    #[inline(always)]
    fn index(&self, cell: Cell) -> &u64 {
        &self.cells[usize::from(cell.0) % CELLS]
    }
}

impl IndexMut<Cell> for Registers {
    #[inline(always)]
    fn index_mut(&mut self, cell: Cell) -> &mut u64 {
        &mut self.cells[usize::from(cell.0) % CELLS]
    }
}

impl Registers {
    pub fn load(&self, place: &Place) -> Tensor {
        match place {
            Place::Cells(Cell(first), layout) => {
                dense_of(layout.dtype, &layout.shape, &self.cells[usize::from(*first)..][..layout.size()]).into()
            }
            Place::Tensor(register) => match &self.tensors[*register] {
                Held::Tensor(tensor) => tensor.clone(),
                Held::Open(layout, cells) => dense_of(layout.dtype, &layout.shape, cells).into(),
            },
        }
    }

    /// None if `tensor` doesn't suit the place.
    pub fn store(&mut self, place: &Place, tensor: Tensor) -> Option<()> {
        match place {
            Place::Cells(Cell(first), layout) => {
                let dense =
                    plain(&tensor).filter(|dense| dense.dtype() == layout.dtype && *dense.shape() == *layout.shape)?;
                let cells = self.cells[usize::from(*first)..].iter_mut();
                with_number!(layout.dtype, T => cells.zip(dense.values::<T>()).for_each(|(cell, value)| *cell = value.to_cell()));
            }
            Place::Tensor(register) => self.tensors[*register] = Held::Tensor(tensor),
        }
        Some(())
    }
}
