//! Unicode's normal forms.

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};

use super::{require_strings, rewrite_each};
use crate::error::{Result, fault};
use crate::tensor::{Batching, Job, Op, Operand, Tensor, TensorSpec};
use crate::wording::excerpt;

#[derive(Clone, Copy)]
pub enum Normalize {
    Nfc,
    Nfd,
    Nfkc,
    Nfkd,
}

impl Op for Normalize {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        require_strings(&inputs[0], "input")?;
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        rewrite_each(job.dense(0), |string, out| {
            let refusal =
                |_| fault!("{} is not UTF-8 text", excerpt(string, 40); "convert it with `strings.unicode_transcode`");
            let text = str::from_utf8(string).map_err(refusal)?;
            let normal = match self {
                Normalize::Nfc => ComposingNormalizerBorrowed::new_nfc().normalize(text),
                Normalize::Nfkc => ComposingNormalizerBorrowed::new_nfkc().normalize(text),
                Normalize::Nfd => DecomposingNormalizerBorrowed::new_nfd().normalize(text),
                Normalize::Nfkd => DecomposingNormalizerBorrowed::new_nfkd().normalize(text),
            };
            out.extend_from_slice(normal.as_bytes());
            Ok(())
        })
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}
