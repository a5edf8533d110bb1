//! One attempt at one request. It follows no redirect, and fails if nothing moves for too long.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::Either;
use http_body_util::BodyExt;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
};
use object_store::{ClientOptions, RetryConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Method};
use url::{Origin, Url};

use super::failure::Failure;
use super::lock;
use super::reply::Reply;
use super::settings::misconfigured;
use crate::error::Result;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_PATHS: &AsciiSet = &ESCAPED.remove(b'/');
/// A body is handed over in pieces of this size, each of which shows that the upload moves.
const PIECE_BYTES: usize = 64 << 10;

/// A pool of connections. Its clones share them.
#[derive(Clone, Debug)]
pub struct Http {
    client: reqwest::Client,
    pub stall: Duration,
    /// The servers that have answered.
    known: Arc<Mutex<HashSet<Origin>>>,
}

/// A request that is being put together.
pub struct Request(pub HttpRequest);

/// How many requests may be under way at once. Each takes a descriptor or two, and its connection then stays open.
pub fn most_requests() -> usize {
    const MOST: u64 = 128;
    #[cfg(target_os = "linux")]
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(target_os = "linux"))]
    let descriptors: Option<u64> = None;
    descriptors.map_or(MOST, |descriptors| (descriptors / 8).clamp(2, MOST)) as usize
}

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// `key` as a URL's path. A parser of URLs would resolve `.` and `..`, so a key with those has its slashes escaped too.
pub fn escaped_path(key: &str) -> String {
    match key.split('/').any(|part| part == "." || part == "..") {
        true => escaped(key),
        false => utf8_percent_encode(key, ESCAPED_IN_PATHS).to_string(),
    }
}

/// `fields` as a URL's query, or as a form.
pub fn query(fields: &[(&str, &str)]) -> String {
    let pairs: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={}", escaped(value))).collect();
    pairs.join("&")
}

impl Request {
    pub fn new(method: Method, url: &str) -> Result<Request, Failure> {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = method;
        *request.uri_mut() = url.parse().map_err(|_| Failure::Unsendable)?;
        Ok(Request(request))
    }

    pub fn form(url: &str, fields: &[(&str, &str)]) -> Result<Request, Failure> {
        let request = Request::new(Method::POST, url)?.body(query(fields).into());
        request.header(CONTENT_TYPE.as_str(), "application/x-www-form-urlencoded")
    }

    pub fn header(mut self, name: &str, value: &str) -> Result<Request, Failure> {
        let name = HeaderName::try_from(name).map_err(|_| Failure::Unsendable)?;
        let value = HeaderValue::try_from(value).map_err(|_| Failure::Unsendable)?;
        self.0.headers_mut().insert(name, value);
        Ok(self)
    }

    pub fn header_if_any(self, name: &str, value: Option<&str>) -> Result<Request, Failure> {
        match value {
            Some(value) => self.header(name, value),
            None => Ok(self),
        }
    }

    pub fn body(mut self, bytes: Bytes) -> Request {
        *self.0.body_mut() = bytes.into();
        self
    }
}

impl Http {
    pub fn new(stall: Duration) -> Result<Http> {
        Http::adjusted(stall, |builder| builder)
    }

    /// For a service of the machine or the container, which no proxy can reach and none should see.
    pub fn direct(stall: Duration) -> Result<Http> {
        Http::adjusted(stall, ClientBuilder::no_proxy)
    }

    pub fn adjusted(stall: Duration, adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<Http> {
        let builder = reqwest::Client::builder()
            .user_agent(concat!("tfp/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .pool_max_idle_per_host(most_requests())
            .connect_timeout(stall.mul_f64(0.9).min(Duration::from_secs(5)));
        #[cfg(target_os = "linux")]
        let builder = builder.tcp_user_timeout(stall.max(Duration::from_secs(30)));
        let fix = "install the system's CA certificates, and check any proxy";
        let client = adjust(builder).build().map_err(|_| misconfigured("HTTPS", fix))?;
        Ok(Http { client, stall, known: Arc::default() })
    }

    /// The start of the answer, whatever its status.
    pub async fn exchange(&self, request: Request) -> Result<Reply, Failure> {
        let (parts, body) = request.0.into_parts();
        let url = Url::parse(&parts.uri.to_string()).map_err(|_| Failure::Unsendable)?;
        let origin = url.origin();
        let mut request = reqwest::Request::new(parts.method, url);
        *request.headers_mut() = parts.headers;

        let last_move = Arc::new(Mutex::new(Instant::now()));
        let mut silence = self.stall;
        if matches!(*request.method(), Method::PUT | Method::POST) {
            let bytes = body.collect().await.map_err(|_| Failure::Unsendable)?.to_bytes();
            // Buffers on the way take in megabytes at once, and drain unseen. The server must then store them.
            silence *= 3 + (bytes.len() >> 18).min(12) as u32;
            request.headers_mut().insert(CONTENT_LENGTH, bytes.len().into());
            *request.body_mut() = Some(watched(bytes, last_move.clone()));
        }
        let mut answer = std::pin::pin!(self.execute(request));
        let outcome = loop {
            let left = silence.checked_sub(lock(&last_move).elapsed()).ok_or_else(Failure::stalled)?;
            if let Ok(outcome) = tokio::time::timeout(left, &mut answer).await {
                break outcome;
            }
        };
        let response = outcome.map_err(|error| Failure::of_transport(&error, lock(&self.known).contains(&origin)))?;
        lock(&self.known).insert(origin);
        Ok(Reply::new(response, silence))
    }

    /// A server that is swamped by new connections drops some without a word, and a few requests to any store take far
    /// longer than the rest. So one that only reads is sent again if no answer has begun soon, and the first answer counts.
    async fn execute(&self, request: reqwest::Request) -> reqwest::Result<reqwest::Response> {
        const SOON: Duration = Duration::from_secs(2);
        let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let copy = only_reads.then(|| request.try_clone()).flatten();
        let first = std::pin::pin!(self.client.execute(request));
        let Some(copy) = copy else { return first.await };
        let second = std::pin::pin!(async {
            tokio::time::sleep(SOON).await;
            self.client.execute(copy).await
        });
        match futures_util::future::select(first, second).await {
            Either::Left((answer, _)) | Either::Right((answer @ Ok(_), _)) => answer,
            Either::Right((Err(_), first)) => first.await,
        }
    }

    /// The start of the answer, if its status is a success.
    pub async fn send(&self, request: Request) -> Result<Reply, Failure> {
        self.exchange(request).await?.accepted().await
    }
}

/// A body that sets `last_move` whenever the connection takes some of it.
fn watched(bytes: Bytes, last_move: Arc<Mutex<Instant>>) -> reqwest::Body {
    let pieces = (0..bytes.len()).step_by(PIECE_BYTES).map(move |start| {
        *lock(&last_move) = Instant::now();
        Ok::<_, Failure>(bytes.slice(start..bytes.len().min(start + PIECE_BYTES)))
    });
    reqwest::Body::wrap_stream(futures_util::stream::iter(pieces))
}

pub fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// The library only writes and asks for tokens, so its answers are small. [`Failure::inside`] gets a failure back out.
#[async_trait::async_trait]
impl HttpService for Http {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let whole = async {
            let reply = self.send(Request(request)).await?;
            let headers = reply.headers().clone();
            let mut response = HttpResponse::new(reply.bytes().await?.into());
            *response.headers_mut() = headers;
            Ok::<_, Failure>(response)
        };
        whole.await.map_err(|failure| HttpError::new(HttpErrorKind::Unknown, failure))
    }
}
