//! A server's answer: what its headers say, and its body.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::HeaderMap;
use url::Url;

use super::failure::{Failure, Refusal};

/// Listings and tokens are far smaller, so this stops only a server that sends something else without end.
const MOST_GATHERED_BYTES: usize = 256 << 20;
const MOST_REFUSAL_BYTES: usize = 16 << 10;

pub struct Reply {
    response: reqwest::Response,
    /// How long its body may pause.
    silence: Duration,
}

/// A listing may spell an ETag with other marks around it than a header does.
pub fn bare_etag(etag: &str) -> Option<&str> {
    Some(etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| !etag.is_empty())
}

/// The seconds since 1970 of a time as HTTP spells it.
pub fn seconds_of(time: &str) -> Option<i64> {
    let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(time).ok()?;
    let time: SystemTime = time.try_into().ok()?;
    Some(seconds_since_1970(time))
}

pub fn seconds_since_1970(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64)
}

/// What a server says goes into a message or a host's name only if it is such a word.
fn plain_word(text: &str) -> Option<String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_plain && (1..=48).contains(&text.len())).then(|| text.into())
}

impl Reply {
    pub fn new(response: reqwest::Response, silence: Duration) -> Reply {
        Reply { response, silence }
    }

    pub fn status(&self) -> u16 {
        self.response.status().as_u16()
    }

    pub fn url(&self) -> &Url {
        self.response.url()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.headers().get(name)?.as_bytes()).ok().map(str::trim)
    }

    pub fn is_partial(&self) -> bool {
        self.status() == 206
    }

    /// The offset in the object of the body's first byte.
    pub fn start(&self) -> Option<u64> {
        if !self.is_partial() {
            return Some(0);
        }
        let (first, _) = self.header("content-range")?.strip_prefix("bytes")?.split_once('-')?;
        first.trim().parse().ok()
    }

    /// That of the whole object.
    pub fn size(&self) -> Option<u64> {
        match self.is_partial() {
            true => self.header("content-range")?.rsplit_once('/')?.1.parse().ok(),
            false => self.header("content-length")?.parse().ok(),
        }
    }

    pub fn etag(&self) -> Option<&str> {
        bare_etag(self.header("etag")?)
    }

    /// In seconds since 1970. Servers that don't know the time give 0.
    pub fn modified(&self) -> Option<i64> {
        seconds_of(self.header("last-modified")?).filter(|&seconds| seconds > 0)
    }

    /// The time by the server's own clock, if it tells that.
    pub fn date(&self) -> i64 {
        self.header("date").and_then(seconds_of).unwrap_or_else(|| seconds_since_1970(SystemTime::now()))
    }

    /// Where S3 says that the bucket is.
    pub fn region(&self) -> Option<String> {
        plain_word(self.header("x-amz-bucket-region")?)
    }

    pub fn is_gzip_encoded(&self) -> bool {
        self.header("content-encoding").is_some_and(|encoding| encoding.eq_ignore_ascii_case("gzip"))
    }

    /// The longer of what `Retry-After` says, in seconds or as a time, and the Hub's `RateLimit: "api";r=0;t=55`.
    fn wait(&self) -> Option<Duration> {
        let until = |time: &str| u64::try_from(seconds_of(time)? - self.date()).ok();
        let retry_after = self.header("retry-after").and_then(|text| text.parse().ok().or_else(|| until(text)));
        let limits = self.header("ratelimit").filter(|_| self.status() == 429).unwrap_or_default();
        let reset = |limit: &str| {
            let field = |name| limit.split(';').find_map(|field| field.trim().strip_prefix(name)?.parse::<u64>().ok());
            field("t=").filter(|_| field("r=").unwrap_or(0) == 0)
        };
        limits.split(',').filter_map(reset).chain(retry_after).max().map(Duration::from_secs)
    }

    /// Itself, if its status is a success.
    pub async fn accepted(mut self) -> Result<Reply, Failure> {
        if self.response.status().is_success() {
            return Ok(self);
        }
        let mut body = Vec::new();
        while body.len() < MOST_REFUSAL_BYTES
            && let Ok(Some(piece)) = self.next_piece().await
        {
            body.extend_from_slice(&piece);
        }
        let body = String::from_utf8_lossy(&body);
        let element = |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        let code = element("Code").or_else(|| self.header("x-ms-error-code")).or_else(|| self.header("x-error-code"));
        Err(Failure::Refused(Refusal {
            status: self.status(),
            code: code.and_then(plain_word),
            region: self.region().or_else(|| plain_word(element("Region")?)),
            wait: self.wait(),
        }))
    }

    /// None at the end of the body.
    pub async fn next_piece(&mut self) -> Result<Option<Bytes>, Failure> {
        let piece = tokio::time::timeout(self.silence, self.response.chunk()).await.map_err(|_| Failure::stalled())?;
        piece.map_err(|error| Failure::of_transport(&error, true))
    }

    pub async fn bytes(mut self) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while let Some(piece) = self.next_piece().await? {
            bytes.extend_from_slice(&piece);
            if bytes.len() > MOST_GATHERED_BYTES {
                return Err(Failure::Unexpected);
            }
        }
        Ok(bytes)
    }

    pub async fn text(self) -> Result<String, Failure> {
        String::from_utf8(self.bytes().await?).map_err(|_| Failure::cut_short())
    }

    /// A body with no stated length may be cut between any two bytes, and only its syntax shows that.
    pub async fn json(self) -> Result<serde_json::Value, Failure> {
        let failure =
            |error: serde_json::Error| if error.is_eof() { Failure::cut_short() } else { Failure::Unexpected };
        serde_json::from_slice(&self.bytes().await?).map_err(failure)
    }
}
