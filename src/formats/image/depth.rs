//! From the dtype that a file stores to the one that a script asks for.
//!
//! Values of 8 or 16 bits may be shades between black and white, which are rescaled, or numbers such as class ids and
//! depths, which must not be. The file doesn't say which, so a rescaling that could only harm numbers is refused.

use super::{Options, Palette};
use crate::error::{Culprit, Result, ensure, fault};
use crate::tensor::ops::image::color::converted;
use crate::tensor::{DType, Dense};

/// `is_color` says whether the file holds red, green and blue.
pub(super) fn with_dtype(pixels: Dense, is_color: bool, options: Options) -> Result<Dense> {
    let wanted = options.dtype.unwrap_or(DType::UInt8);
    let has_white = |dtype| matches!(dtype, DType::UInt8 | DType::UInt16);
    let rescales = has_white(pixels.dtype()) && (has_white(wanted) || wanted.is_float());
    if !rescales || options.palette == Palette::Indices {
        return unscaled(pixels, wanted);
    }
    Ok(match (pixels.dtype(), wanted) {
        // White stays white.
        (DType::UInt8, DType::UInt16) => {
            Dense::new(pixels.shape(), pixels.bytes().iter().map(|&value| u16::from(value) * 257).collect())
        }
        (DType::UInt16, DType::UInt8) => {
            let values = pixels.values::<u16>();
            check_narrowing(values, is_color, options.dtype.is_some())?;
            Dense::new(pixels.shape(), values.iter().map(|&value| (value >> 8) as u8).collect())
        }
        _ => converted(&pixels, wanted),
    })
}

/// The same numbers, which an integer dtype must hold exactly.
fn unscaled(pixels: Dense, wanted: DType) -> Result<Dense> {
    let own = pixels.dtype();
    if own == wanted {
        return Ok(pixels);
    }
    let result = pixels.cast(wanted);
    let is_exact = || result.cast(DType::Float64).values::<f64>() == pixels.cast(DType::Float64).values::<f64>();
    let advice = if own.is_float() { DType::Float32 } else { own };
    ensure!(
        wanted.is_float() || is_exact(), "this image holds numbers of {own} that {wanted} can't";
        "pass `dtype={advice}` to get them as they are"
    );
    Ok(result)
}

/// Refuses to keep only the high byte of `values` that look like numbers. If the script `has_asked` for uint8, that is
/// only where all would become 0.
fn check_narrowing(values: &[u16], is_color: bool, has_asked: bool) -> Result<()> {
    /// A photograph, even a dark one, has some value above this. Ids and 12-bit scans have none.
    const DARKEST_PHOTOGRAPH: u16 = 1 << 14;
    // The last value often marks pixels that have none.
    let greatest = values.iter().copied().filter(|&value| value != u16::MAX).max().unwrap_or(0);
    let is_harmed = match has_asked {
        true => (1..256).contains(&greatest),
        false if values.iter().all(|value| value % 257 == 0) => false,
        false => greatest < DARKEST_PHOTOGRAPH || !is_color && would_merge(values),
    };
    if !is_harmed {
        return Ok(());
    }
    let fix = "pass `dtype=int32` for ids or depths as they are, or `dtype=float32` for shades from 0 to 1";
    let error = fault!("this image has 16 bits, with values up to {greatest} that uint8 would run together"; "{fix}");
    Err(error.blaming(Culprit::Script))
}

/// Whether two of the `values` differ only in their low byte.
fn would_merge(values: &[u16]) -> bool {
    let mut firsts = [None; 256];
    values.iter().any(|&value| *firsts[usize::from(value >> 8)].get_or_insert(value) != value)
}
