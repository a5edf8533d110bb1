//! Objects in stores, as files: `s3://`, `gs://`, `az://`, `https://` and `hf://`.

mod address;
mod aws;
mod blocks;
mod client;
mod disk;
mod failure;
mod file;
mod hub;
mod listing;
mod object;
pub mod upload;
mod vendors;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

pub use address::{is_url, redacted};
use client::Client;
pub use file::{RemoteFile, fetch_heads};
pub use listing::{expand, find, has_listed, listed, note_listed};
pub use object::Object;

use super::paths::FilePath;
use crate::error::{Error, Result};
use crate::storage::run_state;

/// A run's connections, and what it has learnt through them.
#[derive(Default)]
pub struct Stores {
    /// With the process that made it, since a fork inherits none of its threads.
    client: Mutex<Option<(u32, Arc<Client>)>>,
    /// What patterns have lately matched, so that a check and its run ask once.
    recent: Mutex<HashMap<String, (Instant, Vec<FilePath>)>>,
    /// What `list_files` has named, so that reading it takes no second look.
    listed: Mutex<HashMap<Arc<str>, Arc<Object>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// That of this thread's run.
fn client() -> Result<Arc<Client>> {
    run_state::with(|run| {
        if run.is_offline {
            return Err(Error::not_known_yet("its data is in a store"));
        }
        let (mut slot, process) = (lock(&run.stores.client), std::process::id());
        if let Some((_, client)) = slot.as_ref().filter(|(owner, _)| *owner == process) {
            return Ok(client.clone());
        }
        std::mem::forget(slot.take());
        Ok(slot.insert((process, Arc::new(Client::new(run.cache_folder())?))).1.clone())
    })
}

impl Drop for Stores {
    fn drop(&mut self) {
        std::mem::forget(lock(&self.client).take_if(|(owner, _)| *owner != std::process::id()));
    }
}
