//! Requests to web servers and to the Hub, which may redirect them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::Method;
use url::{Origin, Url};

use super::failure::Failure;
use super::http::{Http, Request};
use super::patience::LONGEST_WAIT;
use super::reply::Reply;
use super::{lock, passwords};

const MOST_REDIRECTS: usize = 10;
const MOST_PLACES: usize = 16_384;
/// A place that fails in a way that may pass is given up only once it is this old, so an outage costs few requests.
const LEAST_AGE: Duration = Duration::from_secs(30);

/// Where a URL's redirects have led, and when. It is locked while they are followed, so that only one request does.
type Place = Arc<tokio::sync::Mutex<Option<(Url, Instant)>>>;

pub struct Web {
    http: Http,
    /// The value of `Authorization` for the server that a URL names.
    token: Option<String>,
    /// Such values by host.
    passwords: HashMap<String, String>,
    places: Mutex<HashMap<Url, Place>>,
    /// Until when servers have asked to be left alone.
    quiet: Mutex<HashMap<Origin, Instant>>,
}

/// Whether a secret for `first` may go to `next`: that is the same server, or the same one with TLS.
fn is_same_server(first: &Url, next: &Url) -> bool {
    let has_usual_ports = first.port().is_none() && next.port().is_none();
    first.origin() == next.origin() || first.host() == next.host() && next.scheme() == "https" && has_usual_ports
}

impl Web {
    pub fn with_passwords(http: Http) -> Web {
        Web { passwords: passwords::in_netrc(), ..Web::with_token(http, None) }
    }

    pub fn with_token(http: Http, token: Option<String>) -> Web {
        Web { http, token, passwords: HashMap::new(), places: Mutex::default(), quiet: Mutex::default() }
    }

    /// One attempt to read from `url`. It goes straight to where the last one was sent, for as long as that serves.
    pub async fn read(&self, method: Method, url: &Url, range: Option<&str>) -> Result<Reply, Failure> {
        let place = self.place_of(url);
        for _ in 0..2 {
            let mut known = place.lock().await;
            let Some((last, since)) = known.clone() else {
                let reply = self.follow(method, url, url, range, None).await?;
                *known = Some((reply.url().clone(), Instant::now()));
                return Ok(reply);
            };
            drop(known);
            let has_moved = last.origin() != url.origin() || last.path() != url.path() || last.query() != url.query();
            let is_stale = |failure: &Failure| !failure.may_pass() || since.elapsed() > LEAST_AGE;
            match self.follow(method.clone(), url, &last, range, None).await {
                Err(failure) if has_moved && failure.status() != Some(429) && is_stale(&failure) => {
                    place.lock().await.take_if(|(_, own)| *own == since);
                }
                outcome => return outcome,
            }
        }
        self.follow(method, url, url, range, None).await
    }

    /// Makes the next read of `url` ask its own server again.
    pub fn forget(&self, url: &Url) {
        lock(&self.places).remove(url);
    }

    /// One attempt at a request that is made only once, so its place is not worth keeping.
    pub async fn send(&self, method: Method, url: &Url, body: Option<&Bytes>) -> Result<Reply, Failure> {
        self.follow(method, url, url, None, body).await
    }

    fn place_of(&self, url: &Url) -> Place {
        let mut places = lock(&self.places);
        if places.len() >= MOST_PLACES {
            places.clear();
        }
        places.entry(url.clone()).or_default().clone()
    }

    /// Begins at `start`, which is `named` or a place that it has led to.
    async fn follow(
        &self,
        method: Method,
        named: &Url,
        start: &Url,
        range: Option<&str>,
        body: Option<&Bytes>,
    ) -> Result<Reply, Failure> {
        let mut url = start.clone();
        let mut redirects = 0;
        loop {
            let authorization = self.authorization(named, &url);
            _ = url.set_username("");
            _ = url.set_password(None);
            url.set_fragment(None);
            let request = || {
                let request = Request::new(method.clone(), url.as_str())?
                    .header("accept-encoding", "identity")?
                    .header_if_any("range", range)?
                    .header_if_any("authorization", authorization.as_deref())?;
                Ok::<_, Failure>(request.body(body.cloned().unwrap_or_default()))
            };
            let quiet = lock(&self.quiet).get(&url.origin()).copied();
            if let Some(until) = quiet {
                tokio::time::sleep_until(until.into()).await;
            }
            let began = Instant::now();
            let reply = match self.http.exchange(request()?).await {
                // Some servers close each connection unannounced. Starting over would meet that at the same step.
                Err(Failure::Network(_)) if began.elapsed() < self.http.stall / 2 => {
                    self.http.exchange(request()?).await?
                }
                reply => reply?,
            };
            // The other redirects ask for a GET, which would write nothing.
            let is_redirect =
                matches!(reply.status(), 307 | 308) || body.is_none() && matches!(reply.status(), 301..=303);
            match reply.header("location").and_then(|location| url.join(location).ok()) {
                Some(next) if is_redirect && redirects < MOST_REDIRECTS => url = next,
                _ => return reply.accepted().await.inspect_err(|failure| self.note_wait(&url, failure)),
            }
            redirects += 1;
        }
    }

    fn authorization(&self, named: &Url, url: &Url) -> Option<String> {
        let own = || self.token.clone().or_else(|| passwords::in_url(named)).filter(|_| is_same_server(named, url));
        let is_downgraded = named.scheme() == "https" && url.scheme() != "https";
        let by_host = || self.passwords.get(url.host_str().filter(|_| !is_downgraded)?).cloned();
        own().or_else(|| passwords::in_url(url)).or_else(by_host)
    }

    /// A server that counts requests would count those that it refuses too, so the others wait with this one.
    fn note_wait(&self, url: &Url, failure: &Failure) {
        let wait = failure.refusal().and_then(|refusal| refusal.wait);
        if let Some(wait) = wait.filter(|wait| failure.may_pass() && *wait <= LONGEST_WAIT) {
            lock(&self.quiet).insert(url.origin(), Instant::now() + wait);
        }
    }
}
