//! The part of a tensor's type that its values alone don't show.

use super::{DType, Shape};

/// Whether values may be missing, from the least doubt to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Optional {
    #[default]
    No,
    /// Some were missing, but the script has since chosen among them, and may have left those out. So an operation that
    /// needs every value is let through, and fails only if it meets one.
    Perhaps,
    /// An operation that needs every value is refused before the run.
    Yes,
}

/// They are compared with the rest of a spec, and joined wherever two specs meet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Traits {
    pub optional: Optional,
    /// Whether the tensor, or a row of it, may be a missing list.
    pub optional_lists: bool,
    /// The integer dtype whose range these floats span, where images are taken to run from 0 to 1.
    pub pixels_of: Option<DType>,
    /// Whether a negative value stands for a key that `lookup` didn't find.
    pub marks_unknown_keys: bool,
    /// A bit for each axis whose size the data happened to have, and the script doesn't state.
    pub inferred_axes: u32,
}

impl Traits {
    pub fn is_empty(self) -> bool {
        self == Traits::default()
    }

    pub fn is_optional(self) -> bool {
        self.optional != Optional::No
    }

    pub fn union(self, other: Traits) -> Traits {
        Traits {
            optional: self.optional.max(other.optional),
            optional_lists: self.optional_lists || other.optional_lists,
            pixels_of: self.pixels_of.or(other.pixels_of),
            marks_unknown_keys: self.marks_unknown_keys || other.marks_unknown_keys,
            inferred_axes: self.inferred_axes | other.inferred_axes,
        }
    }

    /// The traits of values that the script has chosen from among these.
    pub fn chosen(self) -> Traits {
        Traits { optional: self.optional.min(Optional::Perhaps), ..self }
    }

    pub fn with_inferred_axes(self, inferred_axes: u32) -> Traits {
        Traits { inferred_axes, ..self }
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
