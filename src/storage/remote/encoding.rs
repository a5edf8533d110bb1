//! Objects with `Content-Encoding: gzip`. They are fetched as they are stored, and their readers unpack them.

use super::address::Scheme;
use super::client;
use super::lookup::headers_of;
use super::patience::Patience;
use crate::error::Result;
use crate::storage::paths::FilePath;

/// Whether gzip may be only how `path` is stored or sent, so that its vendor's client would undo it. Web servers also
/// say so of a file that is simply a `.gz`.
pub fn may_be_gzip_encoded(path: &FilePath) -> bool {
    path.object.as_ref().is_some_and(|object| match object.address.scheme {
        Scheme::Google => true,
        Scheme::Web => !path.is_named_as_compressed(),
        _ => false,
    })
}

/// Whether that is so. Call it after reading from `path`, since it then takes a request only if the disk had the bytes.
pub fn is_gzip_encoded(path: &FilePath) -> Result<bool> {
    let Some(object) = path.object.clone().filter(|_| may_be_gzip_encoded(path)) else { return Ok(false) };
    if object.is_gzip_encoded.get().is_none() {
        let client = client()?;
        let target = client.target(&object.address)?;
        let own = object.clone();
        let outcome = client.wait(async move {
            own.check(&Patience::for_reading(target.stall()).retry(|| headers_of(&own.address, &target)).await?)
        })?;
        outcome.map_err(|failure| failure.error(object.address.scheme, format_args!("read {path}")))?;
    }
    Ok(object.is_gzip_encoded.get() == Some(&true))
}
