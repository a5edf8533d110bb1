//! Where a running program keeps its values: numbers in cells of 64 bits, and all else as tensors.

use std::ops::{Index, IndexMut, Range};

use crate::plan::Scope;
use crate::tensor::number::{Native, with_number};
use crate::tensor::{Column, DType, Dense, Dims, Kind, Tensor, TensorSpec};

/// Beyond this many values, an operation's own kernel repays the cost of calling it.
const MOST_IN_CELLS: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cell(pub usize);

impl Cell {
    pub fn after(self, count: usize) -> Cell {
        Cell(self.0 + count)
    }
}

/// The first cells, through which a program and its caller talk.
#[derive(Clone, Copy)]
pub enum Header {
    /// The block of the listing that a run begins with.
    Next,
    /// How many elements it has begun, and how many it may.
    Taken,
    Rows,
    /// How many results it has made, and how many it may.
    Yielded,
    Room,
    /// How many draws it has made for this element.
    Draws,
    /// The address of the flag that Ctrl-C raises.
    Interrupt,
}

impl Header {
    pub const CELLS: usize = Header::Interrupt as usize + 1;
}

impl From<Header> for Cell {
    fn from(header: Header) -> Cell {
        Cell(header as usize)
    }
}

/// The cells from which machine code learns about a tensor.
#[derive(Clone, Copy)]
pub enum View {
    /// The size of its first axis, or -1 if it is a missing list.
    Rows,
    /// Likewise, but 0 unless its values are numbers that can be read at `Address`.
    ReadableRows,
    /// The values in a row.
    Columns,
    Address,
    /// The bytes from one value to the next.
    Stride,
}

pub const VIEW_CELLS: usize = View::Stride as usize + 1;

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

/// A tensor in consecutive cells.
#[derive(Clone, PartialEq)]
pub struct Cells {
    pub first: Cell,
    pub layout: Layout,
}

impl Cells {
    pub fn range(&self) -> Range<usize> {
        self.first.0..self.first.0 + self.layout.size()
    }
}

#[derive(Clone, PartialEq)]
pub enum Place {
    Cells(Cells),
    /// A position in [`Registers::tensors`].
    Tensor(usize),
}

impl Place {
    pub fn cells(&self) -> Option<&Cells> {
        if let Place::Cells(cells) = self { Some(cells) } else { None }
    }

    /// Its one cell, if it holds a scalar of an `allowed` dtype.
    pub fn scalar(&self, allowed: impl Fn(DType) -> bool) -> Option<&Cells> {
        self.cells().filter(|cells| cells.layout.shape.is_empty() && allowed(cells.layout.dtype))
    }

    pub fn tensor(&self) -> Option<usize> {
        if let Place::Tensor(register) = self { Some(*register) } else { None }
    }
}

#[derive(Clone)]
pub enum Held {
    Tensor(Tensor),
    /// A dense tensor of numbers that can be changed in place.
    Open(Layout, Vec<u64>),
    /// One string, in memory that serves for the next too.
    Text(DType, Vec<u8>),
}

impl Held {
    pub fn open(&mut self) -> Option<(&mut Dims, &mut Vec<u64>)> {
        if let Held::Tensor(tensor) = self {
            let dense = plain(tensor)?;
            *self =
                Held::Open(Layout { dtype: dense.dtype(), shape: Dims::from_slice(dense.shape()) }, cells_of(dense));
        }
        if let Held::Open(layout, cells) = self { Some((&mut layout.shape, cells)) } else { None }
    }

    /// Its bytes, if it is a string that isn't missing.
    pub fn text(&self) -> Option<&[u8]> {
        match self {
            Held::Text(_, text) => Some(text),
            Held::Tensor(text) => plain(text).map(Dense::bytes),
            Held::Open(..) => None,
        }
    }

    pub fn set_text(&mut self, dtype: DType, text: &[u8]) {
        match self {
            Held::Text(own, bytes) if *own == dtype => text.clone_into(bytes),
            _ => *self = Held::Text(dtype, text.into()),
        }
    }

    fn view(&self) -> [u64; VIEW_CELLS] {
        let (shape, values, stride) = match self {
            Held::Open(layout, cells) => (&layout.shape[..], Some(cells.as_ptr() as usize), size_of::<u64>()),
            Held::Tensor(Tensor::Dense(dense)) if dense.list_level() == 0 => {
                let is_readable = fits_cells(dense.dtype()) && dense.levels().is_none();
                (dense.shape(), is_readable.then(|| dense.bytes().as_ptr() as usize), dense.dtype().width())
            }
            _ => (&[][..], None, 0),
        };
        let Some((&rows, row)) = shape.split_first() else { return [u64::MAX, 0, 0, 0, 0] };
        let columns = row.iter().product();
        let readable = if values.is_some() && columns > 0 { rows } else { 0 };
        [rows, readable, columns, values.unwrap_or(0), stride].map(|part| part as u64)
    }
}

/// The tensor, if it is dense and nothing in it is missing.
pub fn plain(tensor: &Tensor) -> Option<&Dense> {
    tensor.as_dense().filter(|dense| dense.levels().is_none() && dense.list_level() == 0)
}

/// Neither `cells` nor `tensors` changes its length once the program is made.
#[derive(Clone, Default)]
pub struct Registers {
    pub cells: Vec<u64>,
    /// Each with the first cell of its [`View`].
    pub tensors: Vec<(Held, Cell)>,
    /// That of the first element that was fed.
    pub scope: Scope,
    pub inputs: Vec<Column>,
    /// The results so far for each output that isn't in cells, and the size of them all.
    pub outputs: Vec<Vec<Tensor>>,
    pub output_bytes: usize,
}

impl Index<Header> for Registers {
    type Output = u64;

    fn index(&self, header: Header) -> &u64 {
        &self.cells[header as usize]
    }
}

impl IndexMut<Header> for Registers {
    fn index_mut(&mut self, header: Header) -> &mut u64 {
        &mut self.cells[header as usize]
    }
}

impl Registers {
    /// The element under way.
    pub fn row(&self) -> usize {
        (self[Header::Taken] as usize).saturating_sub(1)
    }

    /// Must follow any write of that tensor, before machine code goes on.
    pub fn update_view(&mut self, tensor: usize) {
        let (held, Cell(view)) = &self.tensors[tensor];
        self.cells[*view..][..VIEW_CELLS].copy_from_slice(&held.view());
    }

    pub fn load(&self, place: &Place) -> Tensor {
        match place {
            Place::Cells(cells) => dense_of(cells.layout.dtype, &cells.layout.shape, &self.cells[cells.range()]).into(),
            Place::Tensor(register) => match &self.tensors[*register].0 {
                Held::Tensor(tensor) => tensor.clone(),
                Held::Open(layout, cells) => dense_of(layout.dtype, &layout.shape, cells).into(),
                Held::Text(dtype, text) => Dense::string(text).retyped(*dtype).into(),
            },
        }
    }

    /// None if `tensor` doesn't suit the place.
    pub fn store(&mut self, place: &Place, tensor: Tensor) -> Option<()> {
        match place {
            Place::Cells(own @ Cells { layout, .. }) => {
                let dense =
                    plain(&tensor).filter(|dense| dense.dtype() == layout.dtype && *dense.shape() == *layout.shape)?;
                let cells = self.cells[own.range()].iter_mut();
                with_number!(layout.dtype, T => {
                    cells.zip(dense.values::<T>()).for_each(|(cell, value)| *cell = value.to_cell());
                });
            }
            Place::Tensor(register) => self.tensors[*register].0 = Held::Tensor(tensor),
        }
        Some(())
    }

    /// Copies a value into the register of a tensor. It never declines.
    pub fn copy(&mut self, from: &Place, to: usize) -> Option<()> {
        self.tensors[to].0 = match from {
            Place::Cells(cells) => Held::Open(cells.layout.clone(), self.cells[cells.range()].into()),
            Place::Tensor(from) => self.tensors[*from].0.clone(),
        };
        Some(())
    }
}
