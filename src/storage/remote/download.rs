//! The requests for an object's bytes.

use std::ops::Range;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use reqwest::Method;

use super::copies::WholeCopy;
use super::failure::Failure;
use super::object::Object;
use super::patience::Patience;
use super::reply::Reply;
use super::target::Target;

impl Object {
    pub(super) async fn download(&self, target: &Target, range: Range<u64>) -> Result<Bytes, Failure> {
        let is_in_doubt = || !self.has_ranges.load(Ordering::Relaxed) && !self.is_copied.load(Ordering::Relaxed);
        if range != (0..self.size) && is_in_doubt() {
            let entry = target.shared.copies.of(self.serial);
            let _turn = entry.trial.lock().await;
            if is_in_doubt() {
                return self.download_now(target, range).await;
            }
        }
        self.download_now(target, range).await
    }

    /// A body that is cut goes on from the byte that it reached.
    async fn download_now(&self, target: &Target, range: Range<u64>) -> Result<Bytes, Failure> {
        let patience = Patience::for_reading(target.stall());
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::new();
        let mut tries = patience.tries();
        let mut whole = None;
        while !self.is_copied.load(Ordering::Relaxed) {
            let before = bytes.len();
            bytes.reserve_exact(length - before);
            match self.read_part(target, range.start + before as u64..range.end, &mut bytes).await {
                Ok(Part::Unserved(reply)) => {
                    self.is_copied.store(true, Ordering::Relaxed);
                    whole = reply;
                }
                Err(failure) if !failure.may_pass() => return Err(failure),
                _ if bytes.len() == length => return Ok(bytes.into()),
                _ if bytes.len() > before => tries = patience.tries(),
                outcome => tries.pause_after(outcome.err().unwrap_or_else(Failure::cut_short)).await?,
            }
        }
        let entry = target.shared.copies.of(self.serial);
        let copy = entry.copy.get_or_try_init(|| self.copy(target, whole)).await?;
        Ok(copy.read(range)?)
    }

    async fn request(&self, target: &Target, range: Option<Range<u64>>) -> Result<Reply, Failure> {
        let reply = target.read(Method::GET, range).await;
        let reply = reply.map_err(|failure| if failure.is_missing() { Failure::Changed } else { failure })?;
        self.check(&reply).map(|()| reply)
    }

    /// Appends as much of `range` as one answer brings.
    async fn read_part(&self, target: &Target, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<Part, Failure> {
        let is_all = range == (0..self.size);
        let mut reply = match self.request(target, (!is_all).then(|| range.clone())).await {
            Err(failure) if failure.status() == Some(416) && self.address.scheme.has_buckets() => {
                return Err(Failure::Changed);
            }
            Err(failure) if !is_all && target.may_refuse_the_range(&failure) => return Ok(Part::Unserved(None)),
            reply => reply?,
        };
        if !reply.is_partial() && !is_all {
            return Ok(Part::Unserved(Some(Box::new(reply))));
        }
        if reply.start() != Some(range.start) {
            return Ok(Part::Unserved(None));
        }
        let mut left = range.end - range.start;
        while let Some(piece) = reply.next_piece().await? {
            match left.checked_sub(piece.len() as u64) {
                Some(rest) => left = rest,
                None if reply.is_partial() => return Ok(Part::Unserved(None)),
                None => return Err(Failure::Changed),
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(Part::Read)
    }

    /// `whole` is an answer that has already begun to bring all of it.
    async fn copy(&self, target: &Target, mut whole: Option<Box<Reply>>) -> Result<WholeCopy, Failure> {
        let mut tries = Patience::for_reading(target.stall()).tries();
        loop {
            match self.copy_once(target, whole.take()).await {
                Ok(copy) => return Ok(copy),
                Err(failure) => tries.pause_after(failure).await?,
            }
        }
    }

    async fn copy_once(&self, target: &Target, whole: Option<Box<Reply>>) -> Result<WholeCopy, Failure> {
        let reply = match whole {
            Some(reply) => *reply,
            None => self.request(target, None).await?,
        };
        // A body that ends when its connection does shows no other sign of being cut.
        let may_be_cut = reply.size().is_none() && reply.header("transfer-encoding").is_none();
        let copy = target.shared.copies.make(reply).await?;
        if copy.size < self.size && may_be_cut {
            return Err(Failure::cut_short());
        }
        let is_same = copy.size == self.size && *self.digest.get_or_init(|| copy.digest) == copy.digest;
        if is_same { Ok(copy) } else { Err(Failure::Changed) }
    }
}

enum Part {
    Read,
    /// The server gives no such range. It may have begun to send the whole object instead.
    Unserved(Option<Box<Reply>>),
}
