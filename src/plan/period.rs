//! The times that one part of a `split_by_time` takes.

use std::ops::Range;

use crate::error::{Result, fault};
use crate::tensor::instants::{Instant, require_ordered};
use crate::tensor::{DType, Dense, Tensor};

/// From one scalar up to another. None is no limit.
#[derive(Clone)]
pub struct Period {
    pub start: Option<Dense>,
    pub end: Option<Dense>,
}

impl Period {
    /// Its limits, to compare with `times` of this dtype.
    pub fn instants(&self, times: Option<DType>) -> Result<Range<Instant>> {
        let instant = |limit: &Dense| {
            let limit = limit.comparable_with(times.unwrap_or(limit.dtype()))?;
            require_ordered(limit.dtype())?;
            limit.instants()[0]
                .ok_or_else(|| fault!("a part can't end at {}", Tensor::from(limit).inline(); "give a time, or `none`"))
        };
        Ok(self.start.as_ref().map_or(Ok(Instant::MIN), instant)?
            ..self.end.as_ref().map_or(Ok(Instant::MAX), instant)?)
    }

    /// Tells the parts of one split apart in their random draws, so it is frozen.
    pub fn salt(&self) -> u64 {
        match &self.start {
            Some(text) if text.dtype().is_string() => farmhash2::fingerprint64(text.bytes()),
            start => start.as_ref().map_or(f64::NEG_INFINITY, |start| start.cast(DType::Float64).values()[0]).to_bits(),
        }
    }
}
