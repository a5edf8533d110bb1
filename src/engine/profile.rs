//! Where the time goes. At any moment a thread works for one stage or for none, and that stage is charged.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::error::Site;
use crate::limits::with_stack;
use crate::plan::Dataset;

/// The meters of all the stages that have been opened.
#[derive(Default)]
pub struct Profile(Mutex<Vec<Arc<Meter>>>);

/// Adds up all the passes over the stages that one call in the script has made.
pub struct Meter {
    pub name: &'static str,
    pub site: Site,
    elements: AtomicU64,
    nanoseconds: AtomicU64,
}

thread_local! {
    /// The meter that this thread is charging, and since when.
    static RUNNING: RefCell<Option<(Arc<Meter>, Instant)>> = const { RefCell::new(None) };
}

impl Profile {
    /// None for a stage that is a part of the next one.
    pub(super) fn meter(&self, dataset: &Dataset) -> Option<Arc<Meter>> {
        let (name, site) = (dataset.name, dataset.site()?);
        let mut meters = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = meters.iter().find(|meter| (meter.name, meter.site) == (name, site)).cloned();
        known.or_else(|| {
            meters.push(Arc::new(Meter { name, site, elements: 0.into(), nanoseconds: 0.into() }));
            meters.last().cloned()
        })
    }

    pub fn meters(&self) -> Vec<Arc<Meter>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Meter {
    pub fn elements(&self) -> u64 {
        self.elements.load(Ordering::Relaxed)
    }

    /// Summed over the threads, and without that of its inputs.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Ordering::Relaxed))
    }

    pub(super) fn count(&self, elements: u64) {
        self.elements.fetch_add(elements, Ordering::Relaxed);
    }
}

pub(super) fn running() -> Option<Arc<Meter>> {
    RUNNING.with_borrow(|running| running.as_ref().map(|(meter, _)| meter.clone()))
}

/// Charges the time of `work` to `meter`, or to nobody.
pub(super) fn charging<T>(meter: Option<Arc<Meter>>, work: impl FnOnce() -> T) -> T {
    let outer = switch(meter);
    let result = work();
    switch(outer);
    result
}

fn switch(meter: Option<Arc<Meter>>) -> Option<Arc<Meter>> {
    let (before, since) = RUNNING.replace(meter.map(|meter| (meter, Instant::now())))?;
    before.nanoseconds.fetch_add(since.elapsed().as_nanos() as u64, Ordering::Relaxed);
    Some(before)
}

/// Runs a stage's `work`, with stack to spare. Without a meter of its own it is charged to its consumer.
pub(super) fn metered<T>(meter: &Option<Arc<Meter>>, work: impl FnOnce() -> T) -> T {
    with_stack(|| if meter.is_some() { charging(meter.clone(), work) } else { work() })
}
