//! Arrow's nested arrays as one array for each leaf, with the lists around it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;

use crate::formats::nesting::Nesting;

pub struct Flat {
    pub nesting: Nesting,
    pub values: ArrayRef,
    /// Those of the values and of the structs around them. None if there are none.
    pub nulls: Option<NullBuffer>,
}

impl Flat {
    /// The row that holds the value at `position`.
    pub fn row_of(&self, position: usize) -> usize {
        let list_of = |item: usize, ends: &Vec<i64>| ends.partition_point(|&end| end <= item as i64) - 1;
        self.nesting.splits.iter().rev().fold(position, list_of)
    }
}

/// The leaves of `columns`, in order. Null lists must be empty, as the Parquet reader leaves them.
pub fn flatten(columns: &[ArrayRef]) -> Vec<Flat> {
    let mut leaves = Vec::new();
    columns.iter().for_each(|column| add(column, None, &[], &mut leaves));
    leaves
}

fn add(array: &ArrayRef, outer_nulls: Option<&NullBuffer>, splits: &[Vec<i64>], leaves: &mut Vec<Flat>) {
    let nulls = NullBuffer::union(outer_nulls, array.logical_nulls().as_ref()).filter(|nulls| nulls.null_count() > 0);
    let wide = |offsets: &OffsetBuffer<i32>| offsets.iter().map(|&offset| i64::from(offset)).collect();
    let (offsets, items): (Vec<i64>, ArrayRef) = match array.data_type() {
        DataType::List(_) => (wide(array.as_list().offsets()), array.as_list::<i32>().values().clone()),
        DataType::LargeList(_) => (array.as_list::<i64>().offsets().to_vec(), array.as_list::<i64>().values().clone()),
        DataType::Map(..) => (wide(array.as_map().offsets()), Arc::new(array.as_map().entries().clone())),
        &DataType::FixedSizeList(_, size) => {
            let ends = (0..=array.len() as i64).map(|list| list * i64::from(size)).collect();
            let nulls = nulls.map(|nulls| nulls.expand(size as usize));
            return add(array.as_fixed_size_list().values(), nulls.as_ref(), &[splits, &[ends]].concat(), leaves);
        }
        DataType::Struct(_) => {
            return array.as_struct().columns().iter().for_each(|field| add(field, nulls.as_ref(), splits, leaves));
        }
        _ => return leaves.push(Flat { nesting: Nesting { splits: splits.into() }, values: array.clone(), nulls }),
    };
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let ends = offsets.iter().map(|end| end - first).collect();
    add(&items.slice(first as usize, (last - first) as usize), None, &[splits, &[ends]].concat(), leaves);
}
