//! One version of one object, and the requests for its bytes.

use std::io::Write;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::{GetOptions, ObjectMeta};
use tokio::sync::OnceCell;

use super::address::{Address, Scheme};
use super::client::Target;
use super::failure::Failure;
use crate::storage::file::read_exact_at;

#[derive(Debug)]
pub struct Object {
    pub address: Address,
    pub size: u64,
    /// Its ETag or its hash, or failing those its time.
    pub tag: String,
    trust: Trust,
    /// All of it, if its server can't give a part.
    whole: OnceCell<std::fs::File>,
}

#[derive(Debug, PartialEq)]
enum Trust {
    /// Its address names a commit.
    Immutable,
    /// Another content would have another tag.
    Tagged,
    Doubtful,
}

impl PartialEq for Object {
    fn eq(&self, other: &Object) -> bool {
        (&self.address, self.size, &self.tag) == (&other.address, other.size, &other.tag)
    }
}

/// A listing may spell an ETag with other marks around it than a header does.
fn tag_of(found: &ObjectMeta) -> String {
    let etag = found.e_tag.as_ref().map(|etag| etag.trim_start_matches("W/").trim_matches('"').into());
    etag.unwrap_or_else(|| found.last_modified.timestamp().to_string())
}

impl Object {
    pub(super) fn of(address: Address, found: &ObjectMeta) -> Object {
        let age = SystemTime::from(found.last_modified).elapsed().unwrap_or_default();
        let is_tagged = found.e_tag.is_some() || found.last_modified.timestamp() > 0 && age > Duration::from_secs(2);
        let trust = if is_tagged { Trust::Tagged } else { Trust::Doubtful };
        Object { address, size: found.size, tag: tag_of(found), trust, whole: OnceCell::new() }
    }

    pub(super) fn immutable(address: Address, size: u64, hash: &str) -> Object {
        Object { address, size, tag: hash.into(), trust: Trust::Immutable, whole: OnceCell::new() }
    }

    pub(super) async fn find(address: Address, Target { store, path }: Target) -> Result<Object, Failure> {
        // A signed URL is good for one method only.
        let is_signed = address.scheme == Scheme::Web && address.root.contains('?');
        let options = GetOptions { head: !is_signed, ..GetOptions::default() };
        Ok(Object::of(address, &store.get_opts(&path, options).await?.meta))
    }

    pub(super) fn may_be_kept(&self) -> bool {
        self.trust != Trust::Doubtful
    }

    /// The same for the same bytes in every process, and no clue to a secret in the URL.
    pub(super) fn name_of(&self, range: &Range<u64>) -> u128 {
        let Address { scheme, root, key } = &self.address;
        let repository = if *scheme == Scheme::Hub { root.split('@').next().unwrap_or(root) } else { root };
        let parts = format!("{scheme:?}\0{repository}\0{key}\0{}\0{}\0{range:?}", self.size, self.tag);
        xxhash_rust::xxh3::xxh3_128(parts.as_bytes())
    }

    async fn request(&self, target: &Target, range: Option<Range<u64>>) -> Result<object_store::GetResult, Failure> {
        let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
        let response = target.store.get_opts(&target.path, options).await.map_err(Failure::from);
        let response =
            response.map_err(|failure| if failure == Failure::Missing { Failure::Changed } else { failure })?;
        let is_untagged = response.meta.e_tag.is_none() && response.meta.last_modified.timestamp() == 0;
        let is_same = self.trust == Trust::Immutable || is_untagged || tag_of(&response.meta) == self.tag;
        if is_same && response.meta.size == self.size { Ok(response) } else { Err(Failure::Changed) }
    }

    /// The library resumes a body that is cut, from the byte that it reached.
    pub(super) async fn download(&self, target: &Target, range: Range<u64>) -> Result<Bytes, Failure> {
        let length = (range.end - range.start) as usize;
        if !self.whole.initialized() {
            match self.request(target, (length as u64 != self.size).then(|| range.clone())).await {
                Err(Failure::NoRanges) => {}
                response => {
                    let bytes = response?.bytes().await?;
                    return if bytes.len() == length {
                        Ok(bytes)
                    } else {
                        Err(Failure::Network("its answer was cut short".into()))
                    };
                }
            }
        }
        let copy = || async {
            let (mut body, mut file) = (self.request(target, None).await?.into_stream(), tempfile::tempfile()?);
            while let Some(bytes) = body.try_next().await? {
                file.write_all(&bytes)?;
            }
            Ok::<_, Failure>(file)
        };
        let mut bytes = vec![0; length];
        read_exact_at(self.whole.get_or_try_init(copy).await?, &mut bytes, range.start)?;
        Ok(bytes.into())
    }
}
