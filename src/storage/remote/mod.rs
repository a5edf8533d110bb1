//! Objects in stores, as files: `s3://`, `gs://`, `az://`, `https://` and `hf://`.
//!
//! `listing` turns a URL into objects, `file` and `parts` read one in `blocks`, and `upload` writes one. They make
//! their requests through a `target`, which leads to a `bucket` of some vendor or to the `web`. Below that, `http`
//! makes one attempt, and `patience` says whether there is to be another.

mod address;
mod aws;
mod azure;
mod blocks;
mod bucket;
mod client;
mod copies;
mod credentials;
mod disk;
mod download;
mod encoding;
mod failure;
mod file;
mod google;
mod http;
mod hub;
mod listing;
mod lookup;
mod object;
mod pages;
mod parts;
mod passwords;
mod patience;
mod reply;
mod settings;
mod side_by_side;
mod target;
pub mod upload;
mod web;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

pub use address::{is_url, redacted};
use client::Client;
pub use encoding::{is_gzip_encoded, may_be_gzip_encoded};
pub use file::{RemoteFile, fetch_heads};
pub use listing::{expand, find, has_listed, listed, note_listed};
pub use object::Object;
pub use parts::{PAGE_BYTES, RemoteParts};
pub use side_by_side::side_by_side;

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
        let mut slot = lock(&run.stores.client);
        let process = std::process::id();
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
