//! The last few results of something that is slow to make, such as a tokenizer or a filter.

use std::sync::{Arc, Mutex, PoisonError};

use crate::error::Result;

/// A check, a trace and a function that runs an element at a time each ask for the same thing. The key must say all that it depends on.
pub struct Kept<K, T>(Mutex<Vec<(K, Arc<T>)>>);

impl<K: PartialEq, T> Kept<K, T> {
    pub const fn new() -> Kept<K, T> {
        Kept(Mutex::new(Vec::new()))
    }

    pub fn get(&self, key: K, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        const MOST_KEPT: usize = 8;
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, found)) = kept.iter().find(|(own, _)| *own == key) {
            return Ok(found.clone());
        }
        let made = Arc::new(make()?);
        kept.insert(0, (key, made.clone()));
        kept.truncate(MOST_KEPT);
        Ok(made)
    }
}
