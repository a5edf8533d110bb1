//! The threads and connections that a run's requests share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use object_store::client::{HttpClient, HttpConnector};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use tokio::runtime::{Handle, Runtime};

use super::address::{Address, Scheme};
use super::blocks::Blocks;
use super::failure::Failure;
use super::{aws, hub, lock, vendors};
use crate::error::{Culprit, Error, Result, fault};
use crate::interrupt;
use crate::wording::describe;

const STALL: Duration = Duration::from_secs(20);
/// A read that fails is tried again for as long as so many stalls.
const STALLS_OF_PATIENCE: u32 = 6;

/// An object, ready for requests.
#[derive(Clone)]
pub struct Target {
    pub store: Arc<dyn ObjectStore>,
    pub path: Path,
}

pub struct Client {
    /// None once it is being dropped.
    runtime: Option<Runtime>,
    pub handle: Handle,
    pub blocks: Blocks,
    stall: Duration,
    connectors: Mutex<HashMap<Scheme, Connector>>,
    buckets: Mutex<HashMap<(Scheme, String), Arc<dyn ObjectStore>>>,
}

/// Gives every store of a scheme the same connections.
#[derive(Clone, Debug)]
pub struct Connector(pub reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

/// Short, so that a wrong endpoint soon shows. Reads go on trying with [`patiently`].
pub fn retries() -> RetryConfig {
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(50), max_backoff: Duration::from_secs(2), base: 3.0 };
    RetryConfig { backoff, max_retries: 6, retry_timeout: Duration::from_secs(30) }
}

/// Repeats `attempt` with growing pauses, while it fails in a way that may pass.
pub async fn patiently<T, F: Future<Output = Result<T, Failure>>>(
    patience: Duration,
    attempt: impl Fn() -> F,
) -> Result<T, Failure> {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(100));
    loop {
        match attempt().await {
            Err(failure) if failure.is_passing() && start.elapsed() + pause < patience => {
                tokio::time::sleep(pause).await
            }
            outcome => return outcome,
        }
        pause = (2 * pause).min(Duration::from_secs(10));
    }
}

pub fn misconfigured(what: &str, fix: &str) -> Error {
    fault!("the settings for {what} are incomplete or invalid"; "{fix}").blaming(Culprit::Machine)
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Client {
    pub fn new(cache_folder: Option<PathBuf>) -> Result<Client> {
        let threads = std::thread::available_parallelism().map_or(1, |cores| usize::from(cores).div_ceil(8).max(2));
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder
            .worker_threads(threads)
            .max_blocking_threads(4 * threads)
            .thread_name("tfp-store")
            .enable_all()
            .build();
        let runtime =
            runtime.map_err(|cause| fault!("cannot start threads: {}", describe(&cause)).blaming(Culprit::Machine))?;
        let stall = variable("TFP_STALL_SECONDS").map_or(Some(STALL), |text| {
            text.parse().ok().filter(|seconds| (0.01..=1e6).contains(seconds)).map(Duration::from_secs_f64)
        });
        let stall = stall.ok_or_else(|| misconfigured("stores", "set `TFP_STALL_SECONDS` to a positive number"))?;
        // It fails only if another has been chosen, which then serves.
        #[expect(deprecated, reason = "the other provider is a long C build, and adds only post-quantum key exchange")]
        let _outcome = rustls::crypto::ring::default_provider().install_default();
        Ok(Client {
            handle: runtime.handle().clone(),
            blocks: Blocks::new(cache_folder, stall * STALLS_OF_PATIENCE)?,
            runtime: Some(runtime),
            stall,
            connectors: Mutex::default(),
            buckets: Mutex::default(),
        })
    }

    /// Waits for `work`, unless the run is interrupted.
    pub fn wait<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        let (done, outcome) = mpsc::channel();
        let task = self.handle.spawn(async move { _ = done.send(work.await) });
        loop {
            match outcome.recv_timeout(Duration::from_millis(50)) {
                Ok(value) => return Ok(value),
                Err(mpsc::RecvTimeoutError::Timeout) => interrupt::check().inspect_err(|_| task.abort())?,
                Err(_) => {
                    return Err(
                        fault!("a request crashed"; "this is a bug in tfp: please report it").blaming(Culprit::Tfp)
                    );
                }
            }
        }
    }

    pub fn connector(&self, scheme: Scheme) -> Result<Connector> {
        let mut connectors = lock(&self.connectors);
        if let Some(known) = connectors.get(&scheme) {
            return Ok(known.clone());
        }
        // reqwest drops `Authorization` on the way to another host, but not the vendors' own headers.
        let follows = matches!(scheme, Scheme::Web | Scheme::Hub);
        let builder = reqwest::Client::builder()
            .user_agent(concat!("tfp/", env!("CARGO_PKG_VERSION")))
            .redirect(if follows { Policy::default() } else { Policy::none() })
            .referer(false)
            .default_headers(if scheme == Scheme::Hub { hub::headers()? } else { HeaderMap::new() })
            .connect_timeout(self.stall.min(Duration::from_secs(5)))
            .read_timeout(self.stall);
        let client = builder
            .build()
            .map_err(|_| misconfigured("HTTPS", "install the system's CA certificates, and check any proxy"))?;
        Ok(connectors.entry(scheme).or_insert(Connector(client)).clone())
    }

    pub fn target(&self, address: &Address) -> Result<Target> {
        let Address { scheme, root, key } = address;
        let connector = self.connector(*scheme)?;
        if let Scheme::Web | Scheme::Hub = scheme {
            let url = if *scheme == Scheme::Hub { hub::file_url(address)? } else { root.clone() };
            let store = HttpBuilder::new().with_url(url).with_retry(retries()).with_http_connector(connector).build();
            let store = store.map_err(|_| misconfigured("this URL", "check its spelling"))?;
            return Ok(Target { store: Arc::new(store), path: Path::default() });
        }
        let path = Path::parse(key).map_err(|_| Failure::BadKey.error(*scheme, "use this URL"))?;
        let mut buckets = lock(&self.buckets);
        let store = match buckets.get(&(*scheme, root.clone())) {
            Some(known) => known.clone(),
            None if *scheme == Scheme::S3 => aws::bucket(root, connector)?,
            None if *scheme == Scheme::Google => vendors::google(root, connector)?,
            None => vendors::azure(root, connector)?,
        };
        buckets.insert((*scheme, root.clone()), store.clone());
        Ok(Target { store, path })
    }
}

/// Requests under way are dropped, and not waited for.
impl Drop for Client {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
