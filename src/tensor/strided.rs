//! Strided copies of dense tensors: the one kernel behind slicing, transposing, reversing and broadcasting.

use smallvec::SmallVec;

use super::number::with_width;
use super::ops::simd::{append, widest};
use super::{Dense, DenseBuilder, Dims, StringsBuilder};

type Strides = SmallVec<[isize; 4]>;

/// A way to walk a tensor's values: where to start, and each axis's size and step.
#[derive(Clone, Debug)]
pub struct Layout {
    pub start: usize,
    pub shape: Dims,
    pub strides: Strides,
}

pub fn row_major_strides(shape: &[usize]) -> Strides {
    let mut strides = Strides::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis] as isize;
    }
    strides
}

impl Layout {
    pub fn row_major(shape: &[usize]) -> Layout {
        Layout { start: 0, shape: shape.into(), strides: row_major_strides(shape) }
    }

    /// Walks a tensor of shape `from` as if it had been broadcast to `to`.
    pub fn broadcast(from: &[usize], to: &[usize]) -> Layout {
        let own = from.iter().zip(row_major_strides(from)).map(|(&size, stride)| if size == 1 { 0 } else { stride });
        Layout {
            start: 0,
            shape: to.into(),
            strides: std::iter::repeat_n(0, to.len() - from.len()).chain(own).collect(),
        }
    }

    /// Keeps `count` positions of an axis, `step` apart from `first`.
    pub fn narrow(&mut self, axis: usize, first: usize, count: usize, step: isize) {
        if count > 0 {
            self.start = self.start.wrapping_add_signed(first as isize * self.strides[axis]);
        }
        self.shape[axis] = count;
        self.strides[axis] *= if count > 1 { step } else { 1 };
    }

    /// The same walk in as few axes as possible, and at least one.
    pub fn merged(&self) -> Layout {
        let (mut shape, mut strides) = (Dims::new(), Strides::new());
        for (&size, &stride) in self.shape.iter().zip(&self.strides).filter(|&(&size, _)| size != 1) {
            match (shape.last_mut(), strides.last_mut()) {
                (Some(outer), Some(step)) if *step == stride * size as isize => {
                    (*outer, *step) = (*outer * size, stride)
                }
                _ => {
                    shape.push(size);
                    strides.push(stride);
                }
            }
        }
        if shape.is_empty() {
            return Layout { start: self.start, ..Layout::row_major(&[1]) };
        }
        Layout { start: self.start, shape, strides }
    }

    /// Calls `visit` with the start of each line along the last axis.
    fn for_each_line(&self, mut visit: impl FnMut(usize)) {
        let outer = self.shape.len() - 1;
        if outer == 1 {
            return (0..self.shape[0] as isize)
                .for_each(|line| visit(self.start.wrapping_add_signed(line * self.strides[0])));
        }
        let (mut position, mut start) = (Dims::from_elem(0, outer), self.start);
        for _ in 0..self.shape[..outer].iter().product() {
            visit(start);
            for axis in (0..outer).rev() {
                position[axis] += 1;
                start = start.wrapping_add_signed(self.strides[axis]);
                if position[axis] < self.shape[axis] {
                    break;
                }
                position[axis] = 0;
                start = start.wrapping_add_signed(-self.strides[axis] * self.shape[axis] as isize);
            }
        }
    }
}

fn every_third<T: Copy>(values: &[T], copy: &mut Vec<T>) {
    let (triples, last) = values.as_chunks::<3>();
    widest(
        #[inline(always)]
        || append(copy, triples.iter().map(|triple| triple[0])),
    );
    copy.extend_from_slice(last);
}

impl Dense {
    /// The values that `layout` walks, shared if they are consecutive and copied otherwise.
    pub fn strided(&self, layout: &Layout) -> Dense {
        let (shape, size) = (&layout.shape, layout.shape.iter().product());
        if size == 0 {
            return Dense::zeros(self.dtype(), shape);
        }
        let walk = layout.merged();
        let (length, step) = (walk.shape[walk.shape.len() - 1], walk.strides[walk.shape.len() - 1]);
        let line = move |start: usize| (0..length).map(move |i| start.wrapping_add_signed(i as isize * step));
        match &walk.strides[..] {
            [1] => self.view(walk.start, shape),
            [0] | [0, 1] => {
                let mut builder = DenseBuilder::with_capacity(self.dtype(), size);
                builder.repeat(&self.view(walk.start, &walk.shape[1..]), walk.shape[0]);
                builder.finish(shape)
            }
            _ if self.levels().is_some() => {
                self.move_levels(self.clone().without_levels().strided(layout), |levels| levels.strided(layout))
            }
            _ if self.dtype().is_string() => {
                let (strings, mut builder) = (self.strings(), StringsBuilder::with_capacity(size, 0));
                walk.for_each_line(|start| line(start).for_each(|index| builder.push(strings.get(index))));
                builder.finish(shape).retyped(self.dtype())
            }
            _ => with_width!(self.dtype().storage(), T => {
                let (values, mut copy) = (self.values::<T>(), Vec::with_capacity(size));
                walk.for_each_line(|start| match step {
                    1 if length == 4 => copy.extend_from_slice(&values[start..start + 4]),
                    1 if length > 4 => copy.extend_from_slice(&values[start..start + length]),
                    // One channel of an image.
                    3 => every_third(&values[start..=start + 3 * (length - 1)], &mut copy),
                    _ => copy.extend(line(start).map(|index| values[index])),
                });
                Dense::from_buffer(self.dtype(), shape, copy.into())
            }),
        }
    }

    /// The shapes must be known to broadcast.
    pub fn broadcast_to(&self, shape: &[usize]) -> Dense {
        self.strided(&Layout::broadcast(self.shape(), shape))
    }

    /// Axis `i` of the result is axis `order[i]` of `self`.
    pub fn transposed(&self, order: &[usize]) -> Dense {
        let strides = row_major_strides(self.shape());
        let (shape, strides) = order.iter().map(|&axis| (self.shape()[axis], strides[axis])).unzip();
        self.strided(&Layout { start: 0, shape, strides })
    }
}
