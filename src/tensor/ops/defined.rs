//! An operation that is just a spec rule and a kernel for one element, each a closure over its settings.

use crate::error::Result;
use crate::tensor::{Dense, MultiOp, Operand, Outputs, Tensor, TensorSpec};

/// Its inputs and its `N` results are dense. The rule runs before every call of the kernel, which may rely on it.
pub struct Defined<R, K, const N: usize> {
    rule: R,
    kernel: K,
}

pub fn defined<R, K, const N: usize>(rule: R, kernel: K) -> Defined<R, K, N>
where
    R: Fn(&[Operand]) -> Result<[TensorSpec; N]> + Send + Sync,
    K: Fn(&[&Dense]) -> Result<[Dense; N]> + Send + Sync,
{
    Defined { rule, kernel }
}

impl<R, K, const N: usize> MultiOp for Defined<R, K, N>
where
    R: Fn(&[Operand]) -> Result<[TensorSpec; N]> + Send + Sync + 'static,
    K: Fn(&[&Dense]) -> Result<[Dense; N]> + Send + Sync + 'static,
{
    fn specs(&self, inputs: &[Operand]) -> Result<Outputs<TensorSpec>> {
        inputs.iter().try_for_each(Operand::require_dense)?;
        let specs = (self.rule)(inputs)?;
        specs.iter().try_for_each(TensorSpec::check_limits)?;
        Ok(specs.into_iter().collect())
    }

    fn apply(&self, inputs: &[Tensor]) -> Result<Outputs<Tensor>> {
        let specs = self.specs(&inputs.iter().map(Operand::of).collect::<Vec<_>>())?;
        let results = (self.kernel)(&inputs.iter().map(Tensor::flat_values).collect::<Vec<_>>())?;
        Ok(results.iter().zip(specs).map(|(result, spec)| result.cast(spec.dtype).into()).collect())
    }
}
