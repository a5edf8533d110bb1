//! The Hugging Face Hub. A listing pins its revision to a commit, so what it names can't change.

use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue, LINK};
use serde_json::Value;
use url::Url;

use super::address::Address;
use super::client::{misconfigured, patiently, variable};
use super::failure::Failure;
use super::object::Object;
use crate::error::Result;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
const PATIENCE: Duration = Duration::from_secs(8);

pub fn endpoint() -> Result<String> {
    let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    Url::parse(&endpoint).map_err(|_| misconfigured("the Hub", "check `HF_ENDPOINT`"))?;
    Ok(endpoint.trim_end_matches('/').into())
}

pub fn headers() -> Result<HeaderMap> {
    let cache = || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let home = || variable("HF_HOME").map(PathBuf::from).or_else(|| Some(cache()?.join("huggingface")));
    let file = || variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(home()?.join("token")));
    let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(file()?).ok());
    let Some(token) = token.filter(|token| !token.trim().is_empty()) else { return Ok(HeaderMap::new()) };
    let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut value = value.map_err(|_| misconfigured("the Hub", "check `HF_TOKEN`"))?;
    value.set_sensitive(true);
    Ok([(AUTHORIZATION, value)].into_iter().collect())
}

fn repository_and_revision(address: &Address) -> (&str, &str) {
    address.root.split_once('@').unwrap_or((&address.root, "main"))
}

pub fn file_url(address: &Address) -> Result<String> {
    let (repository, revision) = repository_and_revision(address);
    Ok(format!("{}/{repository}/resolve/{revision}/{}", endpoint()?, utf8_percent_encode(&address.key, ESCAPED)))
}

/// An answer, and the URL of its next page.
async fn page(client: &reqwest::Client, url: &str) -> Result<(Value, Option<Url>), Failure> {
    let attempt = || async {
        let response = client.get(url).send().await?.error_for_status()?;
        let links = response.headers().get(LINK).and_then(|links| links.to_str().ok()).unwrap_or_default();
        let next = links.split(',').find(|link| link.contains("rel=\"next\""));
        let next = next.and_then(|link| Url::parse(link.split(['<', '>']).nth(1)?).ok());
        Ok((serde_json::from_slice(&response.bytes().await?).map_err(|_| Failure::NoRanges)?, next))
    };
    patiently(PATIENCE, attempt).await
}

/// The files under the folder that `address` names.
pub async fn list(
    client: reqwest::Client,
    endpoint: String,
    address: Address,
    is_deep: bool,
) -> Result<Vec<Object>, Failure> {
    let (repository, revision) = repository_and_revision(&address);
    let api =
        format!("{endpoint}/api/{}{repository}", if repository.starts_with("datasets/") { "" } else { "models/" });
    let (about, _) = page(&client, &format!("{api}/revision/{revision}")).await?;
    let commit = about["sha"]
        .as_str()
        .filter(|sha| sha.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .ok_or(Failure::NoRanges)?;
    let pinned = Address { root: format!("{repository}@{commit}"), ..address.clone() };
    let folder = format!("{api}/tree/{commit}/{}", utf8_percent_encode(&address.key, ESCAPED));
    let first = format!("{}?recursive={is_deep}", folder.trim_end_matches('/'));
    let (mut url, mut objects) = (Url::parse(&first).map_err(|_| Failure::BadKey)?, Vec::new());
    loop {
        let (entries, next) = match page(&client, url.as_str()).await {
            Err(Failure::Status(404)) if objects.is_empty() => return Ok(objects),
            outcome => outcome?,
        };
        for entry in entries.as_array().ok_or(Failure::NoRanges)?.iter().filter(|entry| entry["type"] == "file") {
            let fields = entry["path"].as_str().zip(entry["size"].as_u64()).zip(entry["oid"].as_str());
            let ((key, size), oid) = fields.ok_or(Failure::NoRanges)?;
            objects.push(Object::immutable(pinned.with_key(key), size, oid));
        }
        match next {
            None => return Ok(objects),
            // The token goes with every request of this client.
            Some(next) if next.origin() != url.origin() => return Err(Failure::Status(302)),
            Some(next) => url = next,
        }
    }
}
