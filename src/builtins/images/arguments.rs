//! Arguments that several image functions share.

use crate::error::{Result, bail};
use crate::interp::{Call, Term};
use crate::tensor::DType;
use crate::tensor::ops::image::warp::Sampling;

pub fn key(call: &mut Call) -> Result<Term> {
    let (name, seed) = (call.name(), call.arg("seed")?);
    Ok(call.paired_key(name, seed))
}

pub fn range(call: &mut Call, name: &str) -> Result<[f64; 2]> {
    match call.arg::<Vec<f64>>(name)?[..] {
        [least, most] if 0.0 < least && least <= most && most.is_finite() => Ok([least, most]),
        _ => bail!("`{name}` must be a range of positive numbers"; "write it like `[0.5, 1.0]`"),
    }
}

/// One number, or a list of them.
pub fn numbers(call: &mut Call, name: &str) -> Result<Vec<f64>> {
    let term = call.untyped(name)?;
    term.operand()
        .require_dense()
        .and(term.operand().require(name, "numbers", DType::is_number))
        .map_err(|error| call.blame(name, error))?;
    Ok(term.require_known()?.flat_values().cast(DType::Float64).values().to_vec())
}

/// A range, or one number for as much either way.
pub fn symmetric_range(call: &mut Call, name: &str) -> Result<[f64; 2]> {
    match numbers(call, name)?[..] {
        [most] if most >= 0.0 && most.is_finite() => Ok([-most, most]),
        [least, most] if least <= most && (most - least).is_finite() => Ok([least, most]),
        _ => bail!("`{name}` must be a number of 0 or more, or a range"; "write it like `0.1` or `[-0.1, 0.2]`"),
    }
}

pub fn sampling(call: &mut Call) -> Result<Sampling> {
    Ok(Sampling {
        is_bilinear: call.choice("interpolation", &[("nearest", false), ("bilinear", true)])?,
        fill: numbers(call, "fill")?,
    })
}
