//! Why a request failed. A library's message may quote a URL or a response, and so a secret; none is passed on.

use std::error::Error as _;
use std::fmt::Display;

use super::address::Scheme;
use crate::error::{Culprit, Error, fault};

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Missing,
    Changed,
    NoRanges,
    BadKey,
    NoCredentials,
    Status(u16),
    Network(String),
}

impl Failure {
    pub fn is_passing(&self) -> bool {
        matches!(self, Failure::Network(_) | Failure::Status(408 | 429 | 500..))
    }

    fn of_causes(error: &(dyn std::error::Error + 'static)) -> Failure {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        let words = causes.clone().map(|cause| cause.to_string()).collect::<Vec<_>>().join(" ");
        let status = words.split_once("status code: ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        let says = |part: &str| words.to_lowercase().contains(part);
        match (status, causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).last()) {
            _ if ["/latest/api/token", "computemetadata", "oauth2/", "credential process"].into_iter().any(says) => {
                Failure::NoCredentials
            }
            (Some(status), _) => Failure::Status(status),
            _ if says("redirect") => Failure::Status(301),
            _ if says("timed out") => Failure::Network("it stopped answering".into()),
            _ if says("certificate") => Failure::Network("its certificate is not trusted".into()),
            _ if says("dns error") => Failure::Network("its host is unknown".into()),
            (_, Some(cause)) if cause.raw_os_error().is_some() => Failure::Network(crate::wording::describe(cause)),
            _ => Failure::Network("its answer was cut short or malformed".into()),
        }
    }

    /// `attempt` is such as `read "s3://a/b"`.
    pub fn error(&self, scheme: Scheme, attempt: impl Display) -> Error {
        let credentials = match scheme {
            Scheme::S3 => {
                "check `AWS_PROFILE` or `AWS_ACCESS_KEY_ID`; for a public bucket set `AWS_SKIP_SIGNATURE=true`"
            }
            Scheme::Google => {
                "run `gcloud auth application-default login`; for a public bucket set `GOOGLE_SKIP_SIGNATURE=true`"
            }
            Scheme::Azure => "check `AZURE_STORAGE_ACCOUNT` and its key, or run `az login`",
            Scheme::Hub => "check its name; if it is private or gated, set `HF_TOKEN`",
            Scheme::Web => "check the URL, and whether it has expired",
        };
        let (cause, fix) = match self {
            Failure::Missing | Failure::Status(404) => ("it isn't there".into(), "check the spelling"),
            Failure::Changed | Failure::Status(412 | 416) => {
                ("it has changed since the script named it".into(), "start again once its writer has finished")
            }
            Failure::NoRanges => {
                ("the server doesn't serve that request".into(), "copy the data to a disk or a bucket")
            }
            Failure::BadKey => ("a key has an empty part, a `..` or a control character".into(), "rename it"),
            Failure::NoCredentials => ("no credentials could be had".into(), credentials),
            Failure::Status(status @ (401 | 403)) => (format!("access is denied ({status})"), credentials),
            Failure::Status(300..=399) => (
                "the store redirects it, and keys don't follow".into(),
                "set the bucket's own region or endpoint, as in `AWS_REGION`",
            ),
            Failure::Status(status) => {
                (format!("the server answers {status}"), "check the region and the endpoint, or try later")
            }
            Failure::Network(cause) => (cause.clone(), "check the network and the endpoint"),
        };
        fault!("cannot {attempt}: {cause}"; "{fix}").blaming(Culprit::Machine)
    }
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Failure {
        use object_store::Error::*;
        match &error {
            NotFound { .. } => Failure::Missing,
            Precondition { .. } => Failure::Changed,
            NotSupported { .. } => Failure::NoRanges,
            InvalidPath { .. } => Failure::BadKey,
            PermissionDenied { .. } => Failure::Status(403),
            Unauthenticated { .. } => Failure::Status(401),
            _ => Failure::of_causes(error.source().unwrap_or(&error)),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Failure {
        error.status().map_or_else(|| Failure::of_causes(&error), |status| Failure::Status(status.as_u16()))
    }
}

impl From<std::io::Error> for Failure {
    fn from(cause: std::io::Error) -> Failure {
        Failure::Network(crate::wording::describe(&cause))
    }
}
