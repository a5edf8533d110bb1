//! Credentials that expire. They are renewed ahead of time, and the old ones serve on while a renewal fails.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use object_store::CredentialProvider;
use serde_json::Value;

use super::failure::Failure;
use super::patience::Patience;
use crate::wording::{describe, quoted};

/// Renewal begins this long before the expiry, or halfway there if that is later.
const MARGIN: Duration = Duration::from_secs(600);
/// Credentials are given up this long before their expiry, since the store's refusal of them would end the run.
const CLOCK_SKEW: Duration = Duration::from_secs(30);
/// `object_store` keeps a token of its own only while that is good for at least this long.
const LIBRARY_MARGIN: Duration = Duration::from_secs(240);
const PAUSE_WHILE_GOOD: Duration = Duration::from_secs(30);
/// The requests that waited for one renewal share its failure for this long, and don't each try again.
const PAUSE_WITHOUT_ANY: Duration = Duration::from_millis(500);
/// A command may wait for a person to touch a key or to log in.
const LONGEST_FETCH: Duration = Duration::from_secs(300);

pub struct Lease<T> {
    pub credential: Arc<T>,
    /// None if it is good for ever.
    expiry: Option<SystemTime>,
    renewal: Option<SystemTime>,
}

impl<T> Lease<T> {
    pub fn until(credential: T, expiry: Option<SystemTime>) -> Lease<T> {
        let expiry = expiry.map(|expiry| expiry - CLOCK_SKEW.min(time_until(expiry) / 10));
        let renewal = expiry.map(|expiry| expiry - MARGIN.min(time_until(expiry) / 2));
        Lease { credential: Arc::new(credential), expiry, renewal }
    }

    /// What a provider of the library has. That knows the expiry and keeps it to itself, so it is asked every time.
    pub async fn from_library(provider: &dyn CredentialProvider<Credential = T>) -> Result<Lease<T>, Failure> {
        let unknown = || Failure::no_credentials("the login gave no token");
        let credential = provider.get_credential().await;
        let credential = credential.map_err(|error| Failure::inside(&error).unwrap_or_else(unknown))?;
        let now = SystemTime::now();
        Ok(Lease { credential, expiry: Some(now + LIBRARY_MARGIN), renewal: Some(now) })
    }
}

fn time_until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}

/// A time such as `2030-01-01T00:00:00Z`.
pub fn time_of(text: &str) -> Option<SystemTime> {
    text.parse::<jiff::Timestamp>().ok()?.try_into().ok()
}

type Fetch<T> = Box<dyn Fn() -> BoxFuture<'static, Result<Lease<T>, Failure>> + Send + Sync>;

pub struct Credentials<T> {
    /// As a message names it, such as "the container's endpoint".
    source: &'static str,
    fetch: Fetch<T>,
    stall: Duration,
    state: tokio::sync::Mutex<State<T>>,
}

struct State<T> {
    lease: Option<Lease<T>>,
    /// With the time until which it stands.
    failure: Option<(Failure, SystemTime)>,
}

impl<T: Send + Sync + 'static> Credentials<T> {
    /// `fetch` makes one attempt to get them, given `settings`.
    pub fn new<S, F>(source: &'static str, stall: Duration, settings: S, fetch: fn(Arc<S>) -> F) -> Arc<Credentials<T>>
    where
        S: Send + Sync + 'static,
        F: Future<Output = Result<Lease<T>, Failure>> + Send + 'static,
    {
        let settings = Arc::new(settings);
        let fetch: Fetch<T> = Box::new(move || fetch(settings.clone()).boxed());
        Arc::new(Credentials { source, fetch, stall, state: State { lease: None, failure: None }.into() })
    }

    pub async fn current(&self) -> Result<Arc<T>, Failure> {
        let state = &mut *self.state.lock().await;
        let mut time_left = Duration::ZERO;
        if let Some(lease) = &state.lease {
            if lease.renewal.is_none_or(|renewal| SystemTime::now() < renewal) {
                return Ok(lease.credential.clone());
            }
            time_left = lease.expiry.map(time_until).unwrap_or_default();
        }
        if let Some((failure, _)) = state.failure.as_ref().filter(|(_, until)| SystemTime::now() < *until) {
            return Err(failure.clone());
        }
        let outcome = match &state.lease {
            None => self.attempt_briefly().await,
            Some(_) if time_left.is_zero() => self.attempt(LONGEST_FETCH).await,
            // Requests wait meanwhile, so a renewal that hangs must not outlast the old credentials.
            Some(_) => self.attempt(self.stall.min(time_left / 2)).await,
        };
        match (outcome, &mut state.lease) {
            (Ok(lease), held) => Ok(held.insert(lease).credential.clone()),
            (Err(_), Some(lease)) if !time_left.is_zero() => {
                lease.renewal = Some(SystemTime::now() + PAUSE_WHILE_GOOD.min(time_left / 4));
                Ok(lease.credential.clone())
            }
            (Err(failure), held) => {
                let cause = match failure {
                    Failure::NoCredentials { cause, .. } => cause,
                    other => format!("{} has failed: {other}", self.source),
                };
                // A source that has worked before is likely to work again.
                let failure = Failure::NoCredentials { cause, may_pass: held.is_some() };
                state.failure = Some((failure.clone(), SystemTime::now() + PAUSE_WITHOUT_ANY));
                Err(failure)
            }
        }
    }

    async fn attempt(&self, limit: Duration) -> Result<Lease<T>, Failure> {
        tokio::time::timeout(limit, (self.fetch)()).await.map_err(|_| Failure::stalled())?
    }

    async fn attempt_briefly(&self) -> Result<Lease<T>, Failure> {
        let attempts = Patience::brief(self.stall).retry(|| (self.fetch)());
        tokio::time::timeout(LONGEST_FETCH, attempts).await.map_err(|_| Failure::stalled())?
    }
}

impl<T> std::fmt::Debug for Credentials<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.source)
    }
}

#[async_trait::async_trait]
impl<T: Send + Sync + 'static> CredentialProvider for Credentials<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        self.current().await.map_err(|failure| object_store::Error::Generic { store: "tfp", source: failure.into() })
    }
}

/// The JSON that a command prints. Nothing that it prints goes into a message.
pub async fn json_from_command(words: &[String], variables: &[(&str, &str)]) -> Result<Value, Failure> {
    let [program, arguments @ ..] = words else { return Err(Failure::no_credentials("the command is empty")) };
    let failed = |how: &str| Failure::no_credentials(format_args!("the command {} {how}", quoted(program.as_bytes())));
    let mut command = Command::new(program);
    command.args(arguments).envs(variables.iter().copied()).stdin(Stdio::null());
    // A command that hangs keeps its thread, so it gets none of the few that serve the disk.
    let (done, outcome) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().spawn(move || _ = done.send(command.output()));
    let unstarted = |cause| failed(&format!("can't be run: {}", describe(&cause)));
    thread.map_err(unstarted)?;
    let output = outcome.await.map_err(|_| failed("was lost"))?.map_err(unstarted)?;
    if !output.status.success() {
        return Err(failed(&format!("ended with {}", output.status)));
    }
    serde_json::from_slice(&output.stdout).map_err(|_| failed("printed no JSON"))
}

/// A token in a file, which its owner may replace at any time.
pub fn token_in(path: &Path) -> Result<String, Failure> {
    let shown = quoted(path.as_os_str().as_encoded_bytes());
    let unreadable = |cause| Failure::no_credentials(format_args!("cannot read {shown}: {}", describe(&cause)));
    Ok(std::fs::read_to_string(path).map_err(unreadable)?.trim().into())
}

/// The text in the field `name` of a credential file, or of a service's answer.
pub fn field<'a>(object: &'a Value, name: &str) -> Result<&'a str, Failure> {
    let missing = || Failure::no_credentials(format_args!("their JSON has no {}", quoted(name.as_bytes())));
    object[name].as_str().filter(|text| !text.is_empty()).ok_or_else(missing)
}
