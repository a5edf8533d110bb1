//! An object's place, ready for requests.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::Method;
use url::{Origin, Url};

use super::bucket::Bucket;
use super::copies::Copies;
use super::failure::Failure;
use super::http::escaped_path;
use super::reply::Reply;
use super::web::Web;

#[derive(Clone)]
pub struct Target {
    pub route: Route,
    pub shared: Arc<Shared>,
}

#[derive(Clone)]
pub enum Route {
    /// With the object's key.
    Bucket(Bucket, String),
    Web(Arc<Web>, Url),
}

/// What all the targets of a run have in common.
pub struct Shared {
    /// How long a server may be silent.
    pub stall: Duration,
    pub copies: Copies,
    /// The servers whose `Last-Modified` is only the time of the answer.
    pub clocks: Mutex<HashSet<Origin>>,
}

impl Target {
    pub fn stall(&self) -> Duration {
        self.shared.stall
    }

    /// One attempt at a GET or a HEAD. A range is not empty.
    pub async fn read(&self, method: Method, range: Option<Range<u64>>) -> Result<Reply, Failure> {
        let range = range.map(|range| format!("bytes={}-{}", range.start, range.end - 1));
        match &self.route {
            // No URL can end in either of these.
            Route::Bucket(_, key) if key == "." || key == ".." => Err(Failure::Unsendable),
            Route::Bucket(bucket, key) => {
                bucket.send(method, &format!("/{}", escaped_path(key)), range.as_deref()).await
            }
            Route::Web(web, url) => web.read(method, url, range.as_deref()).await,
        }
    }

    pub fn forget_redirects(&self) {
        if let Route::Web(web, url) = &self.route {
            web.forget(url);
        }
    }

    /// Whether a request for a range that has met `failure` might succeed without the range.
    pub fn may_refuse_the_range(&self, failure: &Failure) -> bool {
        match failure.status() {
            Some(416) => true,
            Some(400 | 405 | 501) => matches!(self.route, Route::Web(..)),
            _ => false,
        }
    }
}
