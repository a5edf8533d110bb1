//! One version of one object, and what its server has shown of it.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::SystemTime;

use super::address::{Address, Scheme};
use super::failure::Failure;
use super::pages::Entry;
use super::reply::{Reply, bare_etag, seconds_since_1970};

#[derive(Debug)]
pub struct Object {
    pub address: Address,
    pub size: u64,
    /// Its ETag or its hash, or failing those its time, or `0`. States and caches hold a digest of it.
    pub tag: String,
    trust: Trust,
    /// No other object of this process has the same.
    pub(super) serial: u64,
    /// Whether its parts come from a whole copy, because its server has no ranges, or can't tell versions apart.
    pub(super) is_copied: AtomicBool,
    /// Whether its server has served a range of it, or has said that it would.
    pub(super) has_ranges: AtomicBool,
    /// The digest of its first copy, which any later one must have too.
    pub(super) digest: OnceLock<u128>,
    /// Whether its server calls it `Content-Encoding: gzip`, once an answer has told.
    pub(super) is_gzip_encoded: OnceLock<bool>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Trust {
    /// Its address names a commit.
    Immutable,
    /// Another content would be served with another tag.
    Tagged,
    /// Its tag is a hash of the bytes that came.
    Hashed,
    /// Only its size is known.
    Doubtful,
}

impl PartialEq for Object {
    fn eq(&self, other: &Object) -> bool {
        (&self.address, self.size, &self.tag) == (&other.address, other.size, &other.tag)
    }
}

/// Times are whole seconds, so a file that is younger than this may change and keep its time.
pub(super) fn is_too_recent(modified: i64, now: i64) -> bool {
    now.abs_diff(modified) <= 1
}

impl Object {
    pub(super) fn new(address: Address, size: u64, tag: String, trust: Trust) -> Object {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        Object {
            has_ranges: (address.scheme != Scheme::Web).into(),
            address,
            size,
            tag,
            is_copied: matches!(trust, Trust::Hashed | Trust::Doubtful).into(),
            trust,
            serial: NEXT_SERIAL.fetch_add(1, Ordering::Relaxed),
            digest: OnceLock::new(),
            is_gzip_encoded: OnceLock::new(),
        }
    }

    pub(super) fn listed(bucket: &Address, entry: Entry) -> Object {
        let now = seconds_since_1970(SystemTime::now());
        let (tag, trust) = match (entry.etag.as_deref().and_then(bare_etag), entry.modified.unwrap_or(0)) {
            (Some(etag), _) => (etag.into(), Trust::Tagged),
            (None, time) if time == 0 || is_too_recent(time, now) => (time.to_string(), Trust::Doubtful),
            (None, time) => (time.to_string(), Trust::Tagged),
        };
        Object::new(
            Address { key: entry.key, root: bucket.root.clone(), scheme: bucket.scheme },
            entry.size,
            tag,
            trust,
        )
    }

    pub(super) fn immutable(address: Address, size: u64, hash: &str) -> Object {
        Object::new(address, size, hash.into(), Trust::Immutable)
    }

    pub(super) fn may_be_kept(&self) -> bool {
        self.trust != Trust::Doubtful
    }

    /// If it may be kept, the same for the same bytes in every process. It is no clue to a secret in the URL.
    pub(super) fn name_of(&self, range: &Range<u64>) -> u128 {
        let Address { scheme, root, key } = &self.address;
        let repository = if *scheme == Scheme::Hub { root.split('@').next().unwrap_or(root) } else { root };
        let parts = format!("{scheme:?}\0{repository}\0{key}\0{}\0{}\0{range:?}", self.size, self.tag);
        let seed = if self.may_be_kept() { 0 } else { 1 + self.serial };
        xxhash_rust::xxh3::xxh3_128_with_seed(parts.as_bytes(), seed)
    }

    /// Fails if the headers of `reply` show another version, and otherwise learns from them.
    pub(super) fn check(&self, reply: &Reply) -> Result<(), Failure> {
        let tags = [reply.etag().map(String::from), reply.modified().map(|time| time.to_string())];
        let has_other_tag = tags.iter().any(Option::is_some) && !tags.iter().flatten().any(|tag| *tag == self.tag);
        if self.trust == Trust::Tagged && has_other_tag || reply.size().is_some_and(|size| size != self.size) {
            return Err(Failure::Changed);
        }
        if reply.is_partial() || reply.header("accept-ranges") == Some("bytes") {
            self.has_ranges.store(true, Ordering::Relaxed);
        }
        self.is_gzip_encoded.get_or_init(|| reply.is_gzip_encoded());
        Ok(())
    }
}
