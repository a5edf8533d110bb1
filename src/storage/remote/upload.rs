//! Finished files on their way to a store. An object appears whole or not at all, since that is how stores work.

use std::fs::File;
use std::path::Path;

use futures_util::{StreamExt, TryStreamExt};
use object_store::{MultipartUpload, ObjectStoreExt};

use super::address::{Address, Scheme, redacted};
use super::client::Target;
use super::failure::Failure;
use super::listing::objects_in;
use super::{client, lock};
use crate::error::{Error, Result, ensure};
use crate::storage::file::read_exact_at;
use crate::storage::run_state;
use crate::wording::quoted;

const LEAST_PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Upload {
    address: Address,
    shown: String,
}

/// An upload that lacks only its last step. Dropping it calls it off.
pub struct Staged {
    upload: Upload,
    parts: Option<Box<dyn MultipartUpload>>,
}

fn part_of(file: &File, start: u64, length: u64) -> Result<Vec<u8>, Failure> {
    let mut bytes = vec![0; length.min(file.metadata()?.len() - start) as usize];
    Ok(read_exact_at(file, &mut bytes, start).map(|()| bytes)?)
}

impl Upload {
    /// None for a local path.
    pub fn to(path: &Path) -> Result<Option<Upload>> {
        let Some(url) = path.to_str().filter(|url| super::is_url(url.as_bytes())) else { return Ok(None) };
        let (address, shown) = (Address::parse(url)?, quoted(&redacted(url.as_bytes())));
        ensure!(address.scheme != Scheme::Hub, "cannot write {shown}: the Hub takes only commits"; "write a local file, and run `hf upload`");
        ensure!(address.scheme == Scheme::Web || !address.key.is_empty(), "{shown} names no file"; "end it with a file's name");
        Ok(Some(Upload { address, shown }))
    }

    fn failed(&self, failure: Failure) -> Error {
        failure.error(self.address.scheme, format_args!("write {}", self.shown))
    }

    fn perform<T: Send + 'static, F>(&self, work: impl FnOnce(Target) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    {
        run_state::with(|run| lock(&run.stores.recent).clear());
        let client = client()?;
        client.wait(work(client.target(&self.address)?))?.map_err(|failure| self.failed(failure))
    }

    pub fn put(&self, bytes: Vec<u8>) -> Result<()> {
        self.perform(|Target { store, path }| async move { Ok(store.put(&path, bytes.into()).await.map(drop)?) })
    }

    pub fn delete(&self) -> Result<()> {
        self.perform(|Target { store, path }| async move { Ok(store.delete(&path).await?) })
    }

    /// The names of the objects in its folder.
    pub fn neighbours(&self) -> Result<Vec<String>> {
        let folder = self.address.with_key(self.address.key.rsplit_once('/').map_or("", |(folder, _)| folder));
        let objects = objects_in(&*client()?, &folder, false)?.map_err(|failure| self.failed(failure))?;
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
        ensure!(self.address.scheme != Scheme::Web, "cannot write shards to a web server"; "write one file, or use a bucket");
        let parts = self.perform(|Target { store, path }| async move {
            let size = file.metadata()?.len();
            let length = size.div_ceil(MOST_PARTS).max(LEAST_PART_BYTES);
            let mut parts = store.put_multipart(&path).await?;
            let sending = futures_util::stream::iter((0..size.max(1)).step_by(length as usize)).map(|start| {
                let request = part_of(&file, start, length).map(|bytes| parts.put_part(bytes.into()));
                async { Ok::<_, Failure>(request?.await?) }
            });
            match sending.buffered(PARTS_AT_ONCE).try_collect().await {
                Ok(()) => Ok(parts),
                Err(failure) => parts.abort().await.map_or(Err(failure.clone()), |()| Err(failure)),
            }
        })?;
        Ok(Staged { upload: self, parts: Some(parts) })
    }
}

impl Staged {
    pub fn complete(mut self) -> Result<()> {
        let Some(mut parts) = self.parts.take() else { return Ok(()) };
        self.upload.perform(|_| async move { Ok(parts.complete().await.map(drop)?) })
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(mut parts) = self.parts.take() {
            _ = client().and_then(|client| client.wait(async move { parts.abort().await }));
        }
    }
}
