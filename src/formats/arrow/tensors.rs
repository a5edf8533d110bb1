//! The shapes that extension types give to lists: Arrow's fixed-shape tensors, and the arrays of Hugging Face's
//! `datasets`.

use arrow_schema::Field;
use serde_json::Value as Json;

use crate::formats::nesting::Nesting;
use crate::tensor::Dim;

/// The lists around a leaf.
#[derive(Clone, Default, PartialEq)]
pub struct Lists {
    /// The size of each, outermost first.
    pub sizes: Vec<Dim>,
    /// The shape of the tensor that the innermost holds flat, if it does.
    pub tensor: Option<Vec<usize>>,
}

impl Lists {
    /// The sizes of the axes that the leaf has.
    pub fn dims(&self) -> Vec<Dim> {
        match (&self.tensor, self.sizes.split_last()) {
            (Some(shape), Some((Some(_), outer))) => {
                outer.iter().copied().chain(shape.iter().copied().map(Some)).collect()
            }
            _ => self.sizes.clone(),
        }
    }

    /// Whether every list has the size that it should.
    pub fn fit(&self, nesting: &Nesting) -> bool {
        self.sizes.iter().enumerate().all(|(axis, size)| size.is_none_or(|size| nesting.has_size(axis, size)))
    }

    /// Takes the shape that the extension type of `field`, which is the list at `axis`, gives. It may have none.
    pub fn take_shape_of(&mut self, field: &Field, axis: usize) {
        let details = field.extension_type_metadata().and_then(|text| serde_json::from_str::<Json>(text).ok());
        let (Some(name), Some(details)) = (field.extension_type_name(), details) else { return };
        let sizes = |list: &Json| -> Vec<Dim> {
            list.as_array().into_iter().flatten().map(|size| size.as_u64()?.try_into().ok()).collect()
        };
        if name == "arrow.fixed_shape_tensor" && sizes(&details["permutation"]).is_sorted() {
            let shape: Option<Vec<usize>> = sizes(&details["shape"]).into_iter().collect();
            let size = |shape: &Vec<usize>| shape.iter().try_fold(1usize, |size, &side| size.checked_mul(side));
            self.tensor = shape.filter(|shape| self.sizes[axis..] == [size(shape)] && size(shape) > Some(0));
        } else if name.starts_with("datasets.features") && sizes(&details[0]).len() == self.sizes.len() - axis {
            self.sizes.splice(axis.., sizes(&details[0]));
        }
    }
}
