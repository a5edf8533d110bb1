//! Finished files on their way to a store. An object appears whole or not at all, since that is how stores work.
//!
//! Each step is tried again by itself, so an outage costs only the parts that were under way.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::multipart::PartId;
use object_store::path::Path as Key;
use reqwest::Method;

use super::address::{Address, Scheme, redacted};
use super::bucket::Bucket;
use super::failure::Failure;
use super::listing::objects_in;
use super::object::Object;
use super::pages::Dialect;
use super::patience::Patience;
use super::target::{Route, Target};
use super::{client, lock};
use crate::error::{Error, Result, ensure, fault};
use crate::storage::file::read_exact_at;
use crate::storage::run_state;
use crate::wording::quoted;

const LEAST_PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Upload {
    address: Address,
    key: Key,
    shown: String,
}

/// An upload that lacks only its last step. Dropping it calls it off.
pub struct Staged {
    upload: Upload,
    /// None once it is complete.
    multipart: Option<Arc<Multipart>>,
    parts: Vec<PartId>,
}

/// An upload in parts that the store has begun.
struct Multipart {
    bucket: Bucket,
    key: Key,
    id: String,
    file: File,
}

fn part_of(file: &File, start: u64, length: u64) -> Result<Bytes, Failure> {
    let mut bytes = vec![0; length.min(file.metadata()?.len() - start) as usize];
    read_exact_at(file, &mut bytes, start)?;
    Ok(bytes.into())
}

fn bucket_of(target: &Target) -> Result<&Bucket, Failure> {
    if let Route::Bucket(bucket, _) = &target.route { Ok(bucket) } else { Err(Failure::Unsendable) }
}

fn patience(target: &Target) -> Patience {
    Patience::for_writing(target.stall())
}

impl Upload {
    /// None for a local path.
    pub fn to(path: &Path) -> Result<Option<Upload>> {
        let Some(url) = path.to_str().filter(|url| super::is_url(url.as_bytes())) else { return Ok(None) };
        let address = Address::parse(url)?;
        let shown = quoted(&redacted(url.as_bytes()));
        ensure!(
            address.scheme != Scheme::Hub, "cannot write {shown}: the Hub takes only commits";
            "write a local file, and run `hf upload`"
        );
        ensure!(
            address.scheme == Scheme::Web || !address.key.is_empty(), "{shown} names no file";
            "end it with a file's name"
        );
        let key = Key::parse(&address.key).ok().filter(|key| key.as_ref() == address.key).ok_or_else(|| {
            fault!(
                "cannot write {shown}: its key has a doubled slash, a `.` or `..` part, or a control character";
                "leave that out; in a bucket it would be part of the name"
            )
        })?;
        Ok(Some(Upload { address, key, shown }))
    }

    fn failed(&self, failure: Failure) -> Error {
        failure.error(self.address.scheme, format_args!("write {}", self.shown))
    }

    fn perform<T: Send + 'static, F>(&self, work: impl FnOnce(Target, Key) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        run_state::with(|run| lock(&run.stores.recent).clear());
        let client = client()?;
        client.wait(work(client.target(&self.address)?, self.key.clone()))?.map_err(|failure| self.failed(failure))
    }

    pub fn put(&self, bytes: impl Into<Bytes>) -> Result<()> {
        let bytes: Bytes = bytes.into();
        self.perform(|target, key| async move {
            let key = &key;
            let bytes = &bytes;
            let attempt = || async {
                match &target.route {
                    Route::Web(web, url) => web.send(Method::PUT, url, Some(bytes)).await.map(drop),
                    Route::Bucket(bucket, _) => {
                        bucket.write(|store| async move { store.put(key, bytes.clone().into()).await.map(drop) }).await
                    }
                }
            };
            patience(&target).retry(attempt).await
        })
    }

    pub fn delete(&self) -> Result<()> {
        self.perform(|target, key| async move {
            let bucket = bucket_of(&target)?;
            let key = &key;
            let attempt = || {
                bucket.write(|store| async move {
                    match store.delete(key).await {
                        Err(object_store::Error::NotFound { .. }) => Ok(()),
                        outcome => outcome,
                    }
                })
            };
            match patience(&target).retry(attempt).await {
                // An attempt whose answer was lost may have deleted it.
                Err(failure) if failure.is_missing() => Ok(()),
                outcome => outcome,
            }
        })
    }

    /// The names of the objects in its folder. There are none to credentials that may write but not list.
    pub fn neighbours(&self) -> Result<Vec<String>> {
        self.neighbours_with(Patience::for_writing)
    }

    /// Likewise, for a look before anything has been written. It soon gives up.
    pub fn neighbours_at_a_glance(&self) -> Result<Vec<String>> {
        self.neighbours_with(Patience::brief)
    }

    fn neighbours_with(&self, patience: fn(Duration) -> Patience) -> Result<Vec<String>> {
        let key = &self.address.key;
        let folder = self.address.with_key(&key[..key.rfind('/').map_or(0, |slash| slash + 1)]);
        let client = client()?;
        let objects = match objects_in(&client, &folder, false, patience(client.stall()))? {
            Err(failure) if failure.is_forbidden() => Vec::new(),
            objects => objects.map_err(|failure| self.failed(failure))?,
        };
        Ok(objects.iter().filter_map(|object| Some(object.address.key.rsplit('/').next()?.into())).collect())
    }

    pub fn send(self, file: File) -> Result<()> {
        let size = file.metadata().map_err(|cause| self.failed(cause.into()))?.len();
        match size <= LEAST_PART_BYTES || self.address.scheme == Scheme::Web {
            true => self.put(part_of(&file, 0, size).map_err(|failure| self.failed(failure))?),
            false => self.stage(file)?.complete(),
        }
    }

    pub fn stage(self, file: File) -> Result<Staged> {
        ensure!(
            self.address.scheme != Scheme::Web, "cannot write shards to a web server";
            "write one file, or use a bucket"
        );
        let multipart = Arc::new(self.perform(|target, key| Multipart::begin(target, key, file))?);
        let mut staged = Staged { upload: self, multipart: Some(multipart.clone()), parts: Vec::new() };
        staged.parts = staged.upload.perform(|target, _| async move { multipart.send_parts(&target).await })?;
        Ok(staged)
    }
}

impl Multipart {
    async fn begin(target: Target, key: Key, file: File) -> Result<Multipart, Failure> {
        let bucket = bucket_of(&target)?.clone();
        let name = &key;
        let attempt = || bucket.write(|store| async move { store.create_multipart(name).await });
        let id = patience(&target).retry(attempt).await?;
        Ok(Multipart { bucket, key, id, file })
    }

    async fn send_parts(&self, target: &Target) -> Result<Vec<PartId>, Failure> {
        let size = self.file.metadata()?.len();
        let length = size.div_ceil(MOST_PARTS).max(LEAST_PART_BYTES);
        let send = |index: u64| async move {
            let bytes = &part_of(&self.file, index * length, length)?;
            let attempt = || {
                self.bucket.write(|store| async move {
                    store.put_part(&self.key, &self.id, index as usize, bytes.clone().into()).await
                })
            };
            patience(target).retry(attempt).await
        };
        // Azure takes no empty part, and the others take no upload without a part.
        let least = if self.bucket.vendor.dialect() == Dialect::Azure { 0 } else { 1 };
        let indices = 0..size.div_ceil(length).max(least);
        futures_util::stream::iter(indices).map(send).buffered(PARTS_AT_ONCE).try_collect().await
    }

    async fn complete(&self, address: &Address, target: &Target, parts: &[PartId]) -> Result<(), Failure> {
        let attempts = AtomicU32::new(0);
        let attempt = || {
            attempts.fetch_add(1, Ordering::Relaxed);
            self.bucket.write(|store| async move { store.complete_multipart(&self.key, &self.id, parts.into()).await })
        };
        match patience(target).retry(attempt).await {
            Ok(_) => Ok(()),
            // An attempt whose answer was lost may have completed it, and the store then knows of no such upload.
            Err(failure) if failure.is_missing() && attempts.load(Ordering::Relaxed) > 1 => {
                if self.is_in_place(address, target).await? { Ok(()) } else { Err(failure) }
            }
            Err(failure) => Err(failure),
        }
    }

    /// Whether the object holds just the bytes of the file.
    async fn is_in_place(&self, address: &Address, target: &Target) -> Result<bool, Failure> {
        let object = Object::find(address, target).await?;
        if object.size != self.file.metadata()?.len() {
            return Ok(false);
        }
        for start in (0..object.size).step_by(LEAST_PART_BYTES as usize) {
            let own = part_of(&self.file, start, LEAST_PART_BYTES)?;
            if object.download(target, start..start + own.len() as u64).await? != own {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn abort(&self) -> Result<(), Failure> {
        self.bucket.write(|store| async move { store.abort_multipart(&self.key, &self.id).await }).await
    }
}

impl Staged {
    pub fn complete(mut self) -> Result<()> {
        let Some(multipart) = self.multipart.clone() else { return Ok(()) };
        let parts = std::mem::take(&mut self.parts);
        let address = self.upload.address.clone();
        self.upload.perform(|target, _| async move { multipart.complete(&address, &target, &parts).await })?;
        self.multipart = None;
        Ok(())
    }
}

/// It makes one attempt, since the store has often just failed for good, and the user is waiting to hear of that.
impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(multipart) = self.multipart.take() {
            _ = client().and_then(|client| client.wait(async move { multipart.abort().await }));
        }
    }
}
