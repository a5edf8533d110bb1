//! The Hugging Face Hub. A listing pins its revision to a commit, so what it names can't change.

use std::sync::Arc;

use reqwest::Method;
use serde_json::Value;
use url::Url;

use super::address::Address;
use super::failure::Failure;
use super::http::{Http, escaped_path};
use super::object::Object;
use super::patience::Patience;
use super::settings::{self, below, file_named_by, path_from, variable};
use super::web::Web;
use crate::error::Result;

pub struct Hub {
    pub web: Arc<Web>,
    endpoint: Url,
}

fn token() -> Option<String> {
    let usual_home = || file_named_by("XDG_CACHE_HOME", "~/.cache").join("huggingface");
    let home = || variable("HF_HOME").map_or_else(usual_home, |home| path_from(&home));
    let file = || variable("HF_TOKEN_PATH").map_or_else(|| home().join("token"), |file| path_from(&file));
    let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(file()).ok())?;
    Some(token.trim()).filter(|token| !token.is_empty()).map(|token| format!("Bearer {token}"))
}

/// The revision is given as one step of a URL's path.
fn repository_and_revision(address: &Address) -> (&str, String) {
    let (repository, revision) = address.root.split_once('@').unwrap_or((&address.root, "main"));
    (repository, revision.replace('/', "%2F"))
}

impl Hub {
    pub fn new(http: Http) -> Result<Hub> {
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        Ok(Hub { web: Arc::new(Web::with_token(http, token())), endpoint: settings::endpoint("the Hub", &endpoint)? })
    }

    fn url(&self, path: &str) -> Result<Url, Failure> {
        Url::parse(&below(&self.endpoint, path)).map_err(|_| Failure::Unsendable)
    }

    pub fn file_url(&self, address: &Address) -> Result<Url, Failure> {
        let (repository, revision) = repository_and_revision(address);
        self.url(&format!("{repository}/resolve/{revision}/{}", escaped_path(&address.key)))
    }

    /// An answer, and the URL of its next page.
    async fn page(&self, url: &Url, patience: Patience) -> Result<(Value, Option<Url>), Failure> {
        let attempt = || async {
            let reply = self.web.send(Method::GET, url, None).await?;
            let next = reply.header("link").unwrap_or_default().split(',').find(|link| link.contains("rel=\"next\""));
            let next = next.and_then(|link| url.join(link.split(['<', '>']).nth(1)?).ok());
            Ok((reply.json().await?, next))
        };
        patience.retry(attempt).await
    }

    /// The files under the folder that `address` names.
    pub async fn list(&self, address: &Address, is_deep: bool, patience: Patience) -> Result<Vec<Object>, Failure> {
        let (repository, revision) = repository_and_revision(address);
        let api = format!("api/{}{repository}", if repository.starts_with("datasets/") { "" } else { "models/" });
        let (about, _) = self.page(&self.url(&format!("{api}/revision/{revision}"))?, patience).await?;
        let commit = about["sha"].as_str().filter(|sha| sha.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let commit = commit.ok_or(Failure::Unexpected)?;
        let pinned = Address { root: format!("{repository}@{commit}"), ..address.clone() };
        let folder = format!("{api}/tree/{commit}/{}", escaped_path(&address.key));
        let mut url = self.url(&format!("{}?recursive={is_deep}", folder.trim_end_matches('/')))?;
        let mut objects = Vec::new();
        let mut is_first = true;
        loop {
            let (entries, next) = match self.page(&url, patience).await {
                Err(failure) if failure.is_missing() && is_first => return Ok(objects),
                outcome => outcome?,
            };
            for entry in entries.as_array().ok_or(Failure::Unexpected)?.iter().filter(|entry| entry["type"] == "file") {
                let fields = entry["path"].as_str().zip(entry["size"].as_u64()).zip(entry["oid"].as_str());
                let ((key, size), oid) = fields.ok_or(Failure::Unexpected)?;
                objects.push(Object::immutable(pinned.with_key(key), size, oid));
            }
            let Some(next) = next else { return Ok(objects) };
            let last = url.clone();
            match next.origin() == url.origin() {
                true => url = next,
                // A mirror may pass on the Hub's own links, and the token must not follow those.
                false => url.set_query(next.query()),
            }
            if url == last {
                return Err(Failure::Unexpected);
            }
            is_first = false;
        }
    }
}
