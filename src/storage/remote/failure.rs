//! Why a request failed. A library's message may quote a URL or a response, and so a secret; none is passed on.

use std::fmt::{self, Display};
use std::time::Duration;

use super::address::Scheme;
use crate::error::{Culprit, Error, fault};
use crate::wording::describe;

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Refused(Refusal),
    Changed,
    /// A whole answer came, but it isn't of the kind that was asked for.
    Unexpected,
    /// No request can hold the URL or one of the headers.
    Unsendable,
    NoCredentials {
        cause: String,
        may_pass: bool,
    },
    /// No connection could be made to a server that has never answered, so its address may be wrong.
    Unreachable(String),
    Untrusted,
    Network(String),
    /// The local disk has failed.
    Disk(String),
}

/// An answer whose status is not a success.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Refusal {
    pub status: u16,
    /// The store's own word for it, such as `NoSuchBucket`.
    pub code: Option<String>,
    /// Where S3 says that the bucket is.
    pub region: Option<String>,
    /// How long the server asks to be left alone.
    pub wait: Option<Duration>,
}

type Cause<'a> = &'a (dyn std::error::Error + 'static);

fn causes(error: Cause<'_>) -> impl Iterator<Item = Cause<'_>> + Clone {
    std::iter::successors(Some(error), |&error| error.source())
}

impl Failure {
    pub fn cut_short() -> Failure {
        Failure::Network("its answer was cut short or malformed".into())
    }

    pub fn stalled() -> Failure {
        Failure::Network("it stopped answering".into())
    }

    pub fn no_credentials(cause: impl Display) -> Failure {
        Failure::NoCredentials { cause: cause.to_string(), may_pass: false }
    }

    /// `is_known` says whether the server has answered before.
    pub fn of_transport(error: &reqwest::Error, is_known: bool) -> Failure {
        let says = |part: &str| causes(error).skip(1).any(|cause| cause.to_string().to_lowercase().contains(part));
        let system = causes(error).filter_map(|cause| cause.downcast_ref::<std::io::Error>()).last();
        let cause = match system {
            _ if error.is_builder() => return Failure::Unsendable,
            _ if says("certificate") && !is_known => return Failure::Untrusted,
            _ if says("dns error") => "its host is unknown".into(),
            _ if error.is_timeout() => "it doesn't answer".into(),
            Some(cause) if cause.raw_os_error().is_some() => describe(cause),
            _ if error.is_connect() => "no connection could be made".into(),
            _ => return Failure::cut_short(),
        };
        if error.is_connect() && !is_known { Failure::Unreachable(cause) } else { Failure::Network(cause) }
    }

    /// The failure of ours that `object_store` has wrapped, if that is what `error` is.
    pub fn inside(error: &object_store::Error) -> Option<Failure> {
        causes(error).find_map(|cause| cause.downcast_ref::<Failure>()).cloned()
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        if let Failure::Refused(refusal) = self { Some(refusal) } else { None }
    }

    pub fn status(&self) -> Option<u16> {
        self.refusal().map(|refusal| refusal.status)
    }

    pub fn is_missing(&self) -> bool {
        self.status() == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.status() == Some(403)
    }

    /// Whether the same request may succeed later.
    pub fn may_pass(&self) -> bool {
        match self {
            Failure::Refused(Refusal { status: 408 | 429 | 500 | 502.., .. }) => true,
            Failure::Refused(refusal) => refusal.code.as_deref() == Some("RequestTimeout"),
            Failure::NoCredentials { may_pass, .. } => *may_pass,
            Failure::Unreachable(_) | Failure::Network(_) => true,
            _ => false,
        }
    }

    /// `attempt` is such as `read "s3://a/b"`.
    pub fn error(&self, scheme: Scheme, attempt: impl Display) -> Error {
        let fix = match self {
            Failure::Refused(refusal) => match refusal.status {
                404 if scheme == Scheme::Hub => "check the spelling; write a slash in a branch's name as `%2F`",
                404 => "check the spelling",
                401 | 403 => advice_on_credentials(scheme),
                300..=399 if scheme.has_buckets() => "set the bucket's own endpoint, since keys don't follow",
                300..=399 => "check the URL",
                _ if self.may_pass() => "try later",
                _ => "check the endpoint and the credentials",
            },
            Failure::Changed => "start again once its writer has finished",
            Failure::Unexpected => "check the endpoint, and any proxy",
            Failure::Unsendable => "check the URL and the credentials for stray characters",
            Failure::NoCredentials { .. } => advice_on_credentials(scheme),
            Failure::Untrusted if scheme == Scheme::S3 => "name the file of its authority in `AWS_CA_BUNDLE`",
            Failure::Untrusted => "name the file of its authority in `SSL_CERT_FILE`",
            Failure::Unreachable(_) | Failure::Network(_) => "check the network and the endpoint",
            Failure::Disk(_) => "set `TFP_CACHE_DIR` and `TMPDIR` to folders with room",
        };
        fault!("cannot {attempt}: {self}"; "{fix}").blaming(Culprit::Machine)
    }
}

fn advice_on_credentials(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::S3 => "check `AWS_PROFILE` or `AWS_ACCESS_KEY_ID`; for a public bucket set `AWS_SKIP_SIGNATURE=true`",
        Scheme::Google => {
            "run `gcloud auth application-default login`; for a public bucket set `GOOGLE_SKIP_SIGNATURE=true`"
        }
        Scheme::Azure => "check the connection string, or `AZURE_STORAGE_ACCOUNT` and its key, or run `az login`",
        Scheme::Hub => "check its name; if it is private or gated, set `HF_TOKEN`",
        Scheme::Web => "check the URL, and whether it has expired; a password goes in the URL or in `~/.netrc`",
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Failure::Refused(refusal) => refusal.fmt(f),
            Failure::Changed => f.write_str("it has changed since the script named it"),
            Failure::Unexpected => f.write_str("the server answers with something else"),
            Failure::Unsendable => f.write_str("no request can hold that"),
            Failure::NoCredentials { cause, .. } => write!(f, "no credentials could be had: {cause}"),
            Failure::Untrusted => f.write_str("its certificate is not trusted"),
            Failure::Unreachable(cause) | Failure::Network(cause) => f.write_str(cause),
            Failure::Disk(cause) => write!(f, "its copy on the local disk has failed: {cause}"),
        }
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.status {
            404 => f.write_str("it isn't there")?,
            status @ (401 | 403) => write!(f, "access is denied ({status})")?,
            300..=399 => f.write_str("the server redirects it")?,
            status => write!(f, "the server answers {status}")?,
        }
        if let Some(code) = &self.code {
            write!(f, ", with the code {code}")?;
        }
        self.wait.map_or(Ok(()), |wait| write!(f, ", and asks for a wait of {} s", wait.as_secs()))
    }
}

impl std::error::Error for Failure {}

/// The library's own errors are about answers that it can't parse, or that report a failure under the status 200.
impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Failure {
        Failure::inside(&error).unwrap_or_else(Failure::cut_short)
    }
}

impl From<std::io::Error> for Failure {
    fn from(cause: std::io::Error) -> Failure {
        Failure::Disk(describe(&cause))
    }
}
