//! A bucket of any vendor, and the requests to it.
//!
//! tfp makes its own requests to read and to list, since `object_store` can't name every key, and refuses answers that
//! real servers give. The library signs those requests, and makes the ones that write.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::multipart::MultipartStore;
use reqwest::Method;

use super::failure::Failure;
use super::http::{Http, Request};
use super::pages::Dialect;
use super::reply::Reply;

pub trait Writer: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Writer for T {}

/// A run's account with one vendor. All its buckets share the connections and the credentials.
#[async_trait::async_trait]
pub trait Vendor: Send + Sync {
    fn http(&self) -> &Http;

    fn dialect(&self) -> Dialect;

    /// With no slash at its end.
    fn url_of(&self, bucket: &str) -> String;

    async fn signed(&self, bucket: &str, request: Request) -> Result<Request, Failure>;

    /// It holds the bucket's region as that is known now, so each attempt takes a new one.
    fn writer(&self, bucket: &str) -> object_store::Result<Box<dyn Writer>>;

    /// Where the bucket is believed to be. None if requests need not know.
    fn region(&self, _bucket: &str) -> Option<String> {
        None
    }

    fn set_region(&self, _bucket: &str, _region: String) {}
}

#[derive(Clone)]
pub struct Bucket {
    pub vendor: Arc<dyn Vendor>,
    pub name: String,
}

impl Bucket {
    /// One attempt. `rest` follows the bucket's URL: it is a slash and an escaped key, or `?` and a query.
    pub async fn send(&self, method: Method, rest: &str, range: Option<&str>) -> Result<Reply, Failure> {
        self.in_its_region(|| self.send_as_believed(method.clone(), rest, range)).await
    }

    /// One attempt at `work`.
    pub async fn write<T, F>(&self, work: impl Fn(Box<dyn Writer>) -> F) -> Result<T, Failure>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let attempt = || async {
            let writer = self.vendor.writer(&self.name).map_err(|_| Failure::Unsendable)?;
            Ok(work(writer).await?)
        };
        self.in_its_region(attempt).await
    }

    async fn send_as_believed(&self, method: Method, rest: &str, range: Option<&str>) -> Result<Reply, Failure> {
        let url = format!("{}{rest}", self.vendor.url_of(&self.name));
        let request = Request::new(method, &url)?.header_if_any("range", range)?;
        self.vendor.http().send(self.vendor.signed(&self.name, request).await?).await
    }

    /// Makes `attempt` again if it shows that the bucket is in another region. Only the region's name is taken from
    /// the answer, so the keys go to no host that a server chooses.
    async fn in_its_region<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let Some(believed) = self.vendor.region(&self.name) else { return attempt().await };
        let failure = match attempt().await {
            Err(failure) if matches!(failure.status(), Some(301 | 302 | 307 | 400)) => failure,
            outcome => return outcome,
        };
        let region_in = |failure: &Failure| failure.refusal()?.region.clone();
        let region = match region_in(&failure) {
            Some(region) => Some(region),
            // The answer to a HEAD has no body to tell it in. S3 tells anyone who asks for the bucket itself.
            None => match self.send_as_believed(Method::HEAD, "", None).await {
                Ok(reply) => reply.region(),
                Err(failure) => region_in(&failure),
            },
        };
        let Some(region) = region.filter(|region| *region != believed) else { return Err(failure) };
        self.vendor.set_region(&self.name, region);
        attempt().await
    }
}
