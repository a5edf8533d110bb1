//! Whether values are among others.

use std::sync::Arc;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashSet;

use crate::error::Result;
use crate::tensor::{Batching, DType, Data, Dense, Dtypes, Handling, Job, Op, Operand, Tensor, TensorSpec};

type Members = FxHashSet<Box<[u8]>>;

/// Inputs, of one dtype: the values to test, and the members. NaN is never a member.
#[derive(Default)]
pub struct IsIn {
    /// The last members and their set, since in a stage they are usually the same for every chunk.
    last: Mutex<Option<(Dense, Arc<Members>)>>,
}

impl IsIn {
    fn set_of(&self, members: &Dense) -> Arc<Members> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |known: &Dense| known.shape() == members.shape() && std::ptr::eq(known.bytes(), members.bytes());
        if let Some((_, set)) = last.as_ref().filter(|(known, _)| is_same(known)) {
            return set.clone();
        }
        let mut set = Members::default();
        members.for_each_key(|value| _ = set.insert(value.into()));
        if members.dtype().is_float() {
            Dense::scalar(f64::NAN).cast(members.dtype()).for_each_key(|nan| _ = set.remove(nan));
        }
        last.insert((members.clone(), Arc::new(set))).1.clone()
    }
}

impl Op for IsIn {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[1].require_dense()?;
        Ok(inputs[0].with_dtype(DType::Bool))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let (values, set) = (job.dense(0), self.set_of(job.dense(1)));
        let mut found = Vec::with_capacity(values.size());
        values.for_each_key(|value| found.push(set.contains(value)));
        Ok(Dense::bools(values.shape(), found).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::EachValue.if_only_first(varies)
    }

    fn handling(&self) -> Handling {
        Handling::per_value(Data::FIRST).taking(Dtypes::Compared)
    }
}
