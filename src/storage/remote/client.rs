//! The threads and connections that a run's requests share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::runtime::{Handle, Runtime};
use url::Url;

use super::address::{Address, Scheme};
use super::aws::S3;
use super::azure::Azure;
use super::blocks::Blocks;
use super::bucket::{Bucket, Vendor};
use super::copies::Copies;
use super::failure::Failure;
use super::google::Google;
use super::http::Http;
use super::hub::Hub;
use super::lock;
use super::patience::Patience;
use super::settings::{misconfigured, variable};
use super::target::{Route, Shared, Target};
use super::web::Web;
use crate::error::{Culprit, Result, fault};
use crate::interrupt;
use crate::wording::describe;

const STALL: Duration = Duration::from_secs(20);

pub struct Client {
    /// None once it is being dropped.
    runtime: Option<Runtime>,
    pub handle: Handle,
    pub blocks: Blocks,
    shared: Arc<Shared>,
    services: Mutex<HashMap<Scheme, Service>>,
}

/// The settings and connections for one scheme, which are made when a script first uses it.
#[derive(Clone)]
pub enum Service {
    Buckets(Arc<dyn Vendor>),
    Web(Arc<Web>),
    Hub(Arc<Hub>),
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
        let shared = Shared { stall, copies: Copies::new(cache_folder.clone())?, clocks: Mutex::default() };
        Ok(Client {
            handle: runtime.handle().clone(),
            blocks: Blocks::new(cache_folder, Patience::for_reading(stall).usual)?,
            runtime: Some(runtime),
            shared: Arc::new(shared),
            services: Mutex::default(),
        })
    }

    pub fn stall(&self) -> Duration {
        self.shared.stall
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

    pub fn service(&self, scheme: Scheme) -> Result<Service> {
        let mut services = lock(&self.services);
        if let Some(known) = services.get(&scheme) {
            return Ok(known.clone());
        }
        let stall = self.stall();
        let service = match scheme {
            Scheme::S3 => Service::Buckets(Arc::new(S3::new(stall)?)),
            Scheme::Google => Service::Buckets(Arc::new(Google::new(stall)?)),
            Scheme::Azure => Service::Buckets(Arc::new(Azure::new(stall)?)),
            Scheme::Web => Service::Web(Arc::new(Web::with_passwords(Http::new(stall)?))),
            Scheme::Hub => Service::Hub(Arc::new(Hub::new(Http::new(stall)?)?)),
        };
        Ok(services.entry(scheme).or_insert(service).clone())
    }

    pub fn target(&self, address: &Address) -> Result<Target> {
        let Address { scheme, root, key } = address;
        let invalid = || Failure::Unsendable.error(*scheme, "use this URL");
        let route = match self.service(*scheme)? {
            Service::Buckets(vendor) => Route::Bucket(Bucket { vendor, name: root.clone() }, key.clone()),
            Service::Web(web) => Route::Web(web, Url::parse(root).map_err(|_| invalid())?),
            Service::Hub(hub) => Route::Web(hub.web.clone(), hub.file_url(address).map_err(|_| invalid())?),
        };
        Ok(Target { route, shared: self.shared.clone() })
    }
}

/// Requests under way are dropped, and not waited for.
impl Drop for Client {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
