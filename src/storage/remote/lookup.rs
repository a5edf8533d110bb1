//! From an object's name to its size and version, with what its server will tell.

use std::sync::atomic::Ordering;
use std::time::Duration;

use reqwest::Method;

use super::address::{Address, Scheme};
use super::failure::Failure;
use super::object::{Object, Trust, is_too_recent};
use super::patience::Patience;
use super::reply::Reply;
use super::target::Target;

impl Object {
    pub(super) async fn find(address: &Address, target: &Target) -> Result<Object, Failure> {
        target.forget_redirects();
        Patience::for_finding(target.stall()).retry(|| find_once(address, target)).await
    }
}

async fn find_once(address: &Address, target: &Target) -> Result<Object, Failure> {
    let reply = headers_of(address, target).await?;
    let has_clock = reply.etag().is_none() && stamps_with_clock(&reply, address, target).await?;
    let Some(size) = reply.size().filter(|_| !has_clock) else {
        return measure(address, target, reply, has_clock).await;
    };
    let object = match tag_of(&reply) {
        Some(tag) => Object::new(address.clone(), size, tag, Trust::Tagged),
        None => Object::new(address.clone(), size, "0".into(), Trust::Doubtful),
    };
    object.check(&reply)?;
    if reply.is_partial() {
        // A connection serves again only once its answer has been read.
        _ = reply.bytes().await;
    }
    Ok(object)
}

fn tag_of(reply: &Reply) -> Option<String> {
    reply.etag().map(String::from).or_else(|| Some(reply.modified()?.to_string()))
}

/// An answer that describes the object: to a HEAD if that tells enough, and otherwise to a GET.
pub(super) async fn headers_of(address: &Address, target: &Target) -> Result<Reply, Failure> {
    let is_bucket = address.scheme.has_buckets();
    let is_final = |failure: &Failure| match failure {
        Failure::Refused(refusal) if refusal.status == 429 || refusal.wait.is_some() => true,
        Failure::Refused(refusal) if refusal.status == 404 => address.scheme != Scheme::Web,
        Failure::Refused(_) | Failure::Network(_) => is_bucket,
        _ => true,
    };
    // A signed URL is good for one method only.
    if !(address.scheme == Scheme::Web && address.root.contains('?')) {
        match target.read(Method::HEAD, None).await {
            // Some web servers give every HEAD the length 0, since it has no body.
            Ok(reply) if reply.size().is_some_and(|size| size > 0 || is_bucket) => return Ok(reply),
            Err(failure) if is_final(&failure) => return Err(failure),
            _ => {}
        }
    }
    match target.read(Method::GET, Some(0..1)).await {
        Err(failure) if target.may_refuse_the_range(&failure) => target.read(Method::GET, None).await,
        outcome => outcome,
    }
}

/// Whether the server gives the time of each answer as `Last-Modified`. Only waiting tells that from a file that has
/// just been written, and after the wait such a file's time is safe to go by.
async fn stamps_with_clock(reply: &Reply, address: &Address, target: &Target) -> Result<bool, Failure> {
    if !reply.modified().is_some_and(|modified| is_too_recent(modified, reply.date())) {
        return Ok(false);
    }
    let origin = reply.url().origin();
    if !super::lock(&target.shared.clocks).contains(&origin) {
        tokio::time::sleep(Duration::from_millis(1050)).await;
        if headers_of(address, target).await?.modified() == reply.modified() {
            return Ok(false);
        }
        super::lock(&target.shared.clocks).insert(origin);
    }
    Ok(true)
}

/// Downloads an object to learn its size or its version, and keeps the copy for its readers.
async fn measure(address: &Address, target: &Target, reply: Reply, has_clock: bool) -> Result<Object, Failure> {
    // An answer with neither a length nor a range is that to a GET, and brings it all.
    let reply = if reply.is_partial() || has_clock { target.read(Method::GET, None).await? } else { reply };
    let tag = tag_of(&reply).filter(|_| !has_clock);
    let is_gzip_encoded = reply.is_gzip_encoded();
    let copy = target.shared.copies.make(reply).await?;
    let object = match tag {
        Some(tag) => Object::new(address.clone(), copy.size, tag, Trust::Tagged),
        None => Object::new(address.clone(), copy.size, format!("{:032x}", copy.digest), Trust::Hashed),
    };
    object.is_copied.store(true, Ordering::Relaxed);
    _ = object.is_gzip_encoded.set(is_gzip_encoded);
    _ = object.digest.set(copy.digest);
    _ = target.shared.copies.of(object.serial).copy.set(copy);
    Ok(object)
}
