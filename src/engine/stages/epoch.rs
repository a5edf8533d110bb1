//! `at_epoch`.

use crate::engine::{Context, Dataset, Stage, Stream};

pub fn at_epoch(input: &Dataset, epoch: u64) -> Stage {
    let source = input.clone();
    let plan = move |context: &Context| Ok(source.open(&context.at_epoch(epoch))?.boxed());
    Stage::new(input.spec.clone(), input.size, &[input], plan)
}
