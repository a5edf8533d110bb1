//! The sample rates that a script's stages have decoded, so that two can't pass for one.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::error::{Culprit, Result, Site, fault};

/// For each script, its one rate; or none if it resamples.
#[derive(Default)]
pub struct SampleRates(Mutex<HashMap<u32, Option<usize>>>);

impl SampleRates {
    pub fn note_resampling(&self, site: Site) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(site.source, None);
    }

    pub fn require_one(&self, site: Site, rate: usize) -> Result<()> {
        match *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(site.source).or_insert(Some(rate)) {
            Some(first) if first != rate => Err(fault!(
                "these sounds have different sample rates, such as {} and {} Hz", first.min(rate), first.max(rate);
                "pass `sample_rate=16000` to resample them all, or `mixed_rates=true` to keep each one's own"
            )
            .blaming(Culprit::Script)),
            _ => Ok(()),
        }
    }
}
