//! What the making of a tensor says of its values, beyond its dtype and shape.

use std::hash::{Hash, Hasher};

use super::{DType, Shape};

/// They travel with a spec, and take no part in comparing or printing it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hints {
    /// The integer dtype whose range these floats span, where images are taken to run from 0 to 1.
    pub pixels_of: Option<DType>,
    /// Whether a negative value stands for a key that `lookup` didn't find.
    pub marks_unknown_keys: bool,
    /// A bit for each axis whose size the data happened to have, and the script doesn't state.
    pub inferred_axes: u32,
}

impl Hints {
    pub fn is_empty(self) -> bool {
        self.pixels_of.is_none() && !self.marks_unknown_keys && self.inferred_axes == 0
    }

    pub fn union(self, other: Hints) -> Hints {
        Hints {
            pixels_of: self.pixels_of.or(other.pixels_of),
            marks_unknown_keys: self.marks_unknown_keys || other.marks_unknown_keys,
            inferred_axes: self.inferred_axes | other.inferred_axes,
        }
    }

    pub fn with_inferred_axes(self, inferred_axes: u32) -> Hints {
        Hints { inferred_axes, ..self }
    }

    /// As much of `shape` as follows from the script.
    pub fn stated(self, shape: &Shape) -> Shape {
        let is_stated = |axis: usize| self.inferred_axes.unbounded_shr(axis as u32) & 1 == 0;
        shape.map(|dims| dims.iter().enumerate().map(|(axis, dim)| dim.filter(|_| is_stated(axis))).collect())
    }

    /// The axes of `shape` that have a size which `stated` lacks.
    pub fn axes_beyond(shape: &Shape, stated: &Shape) -> u32 {
        let is_stated = |axis: usize| stated.dims().is_ok_and(|dims| dims.get(axis).is_some_and(Option::is_some));
        let sized = shape.dims().unwrap_or_default().iter().enumerate().filter(|(_, dim)| dim.is_some());
        sized.filter(|&(axis, _)| !is_stated(axis)).fold(0, |axes, (axis, _)| axes | 1u32.unbounded_shl(axis as u32))
    }
}

impl PartialEq for Hints {
    fn eq(&self, _: &Hints) -> bool {
        true
    }
}

impl Eq for Hints {}

impl Hash for Hints {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
