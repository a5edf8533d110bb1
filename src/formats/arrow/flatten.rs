//! Arrow's nested arrays as one array for each leaf, with the lists around it and the level of whatever is null.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::OffsetBuffer;
use arrow_data::transform::MutableArrayData;
use arrow_schema::DataType;

use crate::formats::nesting::Nesting;
use crate::tensor::missing::{Level, inside};

pub struct Flat {
    pub nesting: Nesting,
    pub values: ArrayRef,
    /// One for each value. None if no value is null, or is in a null struct.
    pub levels: Option<Vec<Level>>,
}

impl Flat {
    /// The row that holds the value at `position`.
    pub fn row_of(&self, position: usize) -> usize {
        let list_of = |item: usize, ends: &Vec<i64>| ends.partition_point(|&end| end <= item as i64) - 1;
        self.nesting.splits.iter().rev().fold(position, list_of)
    }
}

/// The leaves of `columns`, in order.
pub fn flatten(columns: &[ArrayRef]) -> Vec<Flat> {
    let mut leaves = Vec::new();
    columns.iter().for_each(|column| add(column, None, &Nesting::new(0), &mut leaves));
    leaves
}

/// The level of each item of `array`, given those of the structs that it is a field of.
fn levels_of(array: &ArrayRef, outer: Option<&[Level]>) -> Option<Vec<Level>> {
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let own = nulls.map(|nulls| nulls.iter().map(|is_valid| Level::from(!is_valid)).collect::<Vec<_>>());
    let Some(outer) = outer else { return own };
    let own_level = |at: usize| own.as_ref().map_or(0, |own| own[at]);
    Some(outer.iter().enumerate().map(|(at, &level)| if level == 0 { own_level(at) } else { inside(level) }).collect())
}

fn add(array: &ArrayRef, outer: Option<&[Level]>, nesting: &Nesting, leaves: &mut Vec<Flat>) {
    let levels = levels_of(array, outer);
    let wide = |offsets: &OffsetBuffer<i32>| offsets.iter().map(|&offset| i64::from(offset)).collect();
    let (offsets, items): (Vec<i64>, ArrayRef) = match array.data_type() {
        DataType::List(_) => (wide(array.as_list().offsets()), array.as_list::<i32>().values().clone()),
        DataType::LargeList(_) => (array.as_list::<i64>().offsets().to_vec(), array.as_list::<i64>().values().clone()),
        DataType::Map(..) => (wide(array.as_map().offsets()), Arc::new(array.as_map().entries().clone())),
        &DataType::FixedSizeList(_, size) => {
            let ends = (0..=array.len() as i64).map(|list| list * i64::from(size)).collect();
            (ends, array.as_fixed_size_list().values().clone())
        }
        DataType::Struct(_) => {
            return array.as_struct().columns().iter().for_each(|field| add(field, levels.as_deref(), nesting, leaves));
        }
        _ => return leaves.push(Flat { nesting: nesting.clone(), values: array.clone(), levels }),
    };
    let levels = levels.unwrap_or_default();
    let (ends, items) = items_of_present_lists(&offsets, &levels, &items);
    let mut nesting = nesting.clone();
    nesting.add_axis(ends, levels);
    add(&items, None, &nesting, leaves);
}

/// Where each list ends among the items that are kept, and those. Arrow lets a null list hold items, which are dropped.
fn items_of_present_lists(offsets: &[i64], levels: &[Level], items: &ArrayRef) -> (Vec<i64>, ArrayRef) {
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let lists = || offsets.windows(2).zip(levels);
    if lists().all(|(ends, &level)| level == 0 || ends[0] == ends[1]) {
        return (offsets.iter().map(|end| end - first).collect(), items.slice(first as usize, (last - first) as usize));
    }
    let all = items.to_data();
    let mut kept = MutableArrayData::new(vec![&all], false, 0);
    let mut ends = vec![0];
    for (list, &level) in lists() {
        if level == 0 {
            kept.try_extend(0, list[0] as usize, list[1] as usize).expect("a part of an array fits its type");
        }
        ends.push(kept.len() as i64);
    }
    (ends, make_array(kept.freeze()))
}
