//! Base64 in the web-safe alphabet, as TensorFlow has it.

use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{NO_PAD, PAD};
use base64::{Engine, alphabet};

use crate::error::{Result, fault};
use crate::tensor::{Batching, DType, Job, Op, Operand, StringsBuilder, Tensor, TensorSpec};
use crate::wording::excerpt;

fn engine(is_padded: bool) -> &'static GeneralPurpose {
    static PADDED: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, PAD.with_decode_allow_trailing_bits(true));
    static BARE: GeneralPurpose =
        GeneralPurpose::new(&alphabet::URL_SAFE, NO_PAD.with_decode_allow_trailing_bits(true));
    if is_padded { &PADDED } else { &BARE }
}

pub enum Base64 {
    Encode { pad: bool },
    Decode,
}

impl Base64 {
    fn append(&self, string: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let Base64::Encode { pad } = *self else {
            return engine(string.ends_with(b"=")).decode_vec(string, out).map_err(|_| {
                fault!(
                    "{} is not web-safe base64", excerpt(string, 40);
                    "it must be whole, and use only letters, digits, `-` for `+` and `_` for `/`"
                )
            });
        };
        let start = out.len();
        out.resize(start + string.len().div_ceil(3) * 4, 0);
        let written = engine(pad).encode_slice(string, &mut out[start..]).expect("room for the padded text");
        out.truncate(start + written);
        Ok(())
    }
}

impl Op for Base64 {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("input", "strings", |dtype| dtype == DType::String)?;
        Ok(inputs[0].spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let input = job.dense(0);
        let mut out = StringsBuilder::with_capacity(input.size(), input.bytes().len());
        for string in input.strings().iter() {
            self.append(string, &mut out.bytes)?;
            out.end();
        }
        Ok(out.finish(input.shape()).into())
    }

    fn batching(&self, _: &[bool]) -> Batching {
        Batching::EachValue
    }
}
