//! Google Cloud Storage, through its XML API.

mod subject;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use serde_json::Value;
use url::Url;

use super::bucket::{Vendor, Writer};
use super::credentials::Credentials;
use super::failure::Failure;
use super::http::{Http, Request, no_retries};
use super::pages::Dialect;
use super::settings::{below, endpoint, file_named_by, is_switched_on, misconfigured, path_from, variable};
use crate::error::Result;
use crate::wording::{describe, quoted};

const NAME: &str = "Google Cloud Storage";

pub struct Google {
    http: Http,
    endpoint: Url,
    /// None if requests are to go unsigned.
    token: Option<Arc<Credentials<GcpCredential>>>,
}

/// What the user's credential file holds. None if there is none.
fn credential_file() -> Result<Option<Value>> {
    if let Some(text) = variable("GOOGLE_SERVICE_ACCOUNT_KEY") {
        let key = serde_json::from_str(&text);
        return key.map(Some).map_err(|_| misconfigured(NAME, "`GOOGLE_SERVICE_ACCOUNT_KEY` must hold JSON"));
    }
    let names = ["GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_APPLICATION_CREDENTIALS"];
    let usual = file_named_by("CLOUDSDK_CONFIG", "~/.config/gcloud").join("application_default_credentials.json");
    let stated = names.into_iter().find_map(variable).map(|text| path_from(&text));
    let Some(path) = stated.or_else(|| usual.exists().then_some(usual)) else { return Ok(None) };
    let shown = quoted(path.as_os_str().as_encoded_bytes());
    let bad = |cause: String| misconfigured(NAME, &format!("cannot read the credential file {shown}: {cause}"));
    let bytes = std::fs::read(&path).map_err(|cause| bad(describe(&cause)))?;
    serde_json::from_slice(&bytes).map(Some).map_err(|_| bad("it is not JSON".into()))
}

impl Google {
    pub fn new(stall: Duration) -> Result<Google> {
        let http = Http::new(stall)?;
        let with_scheme = |host: String| if host.contains("://") { host } else { format!("http://{host}") };
        let emulator = variable("STORAGE_EMULATOR_HOST").map(with_scheme);
        let is_unsigned = emulator.is_some() || is_switched_on("GOOGLE_SKIP_SIGNATURE");
        let bearer = variable("GOOGLE_BEARER_TOKEN");
        let file = if is_unsigned || bearer.is_some() { None } else { credential_file()? };
        let in_file = |name: &str| Some(file.as_ref()?[name].as_str()?.to_owned());
        let universe = in_file("universe_domain").unwrap_or("googleapis.com".into());
        let stated = emulator.or_else(|| variable("GOOGLE_BASE_URL")).or_else(|| in_file("gcs_base_url"));
        let endpoint = endpoint(NAME, &stated.unwrap_or(format!("https://storage.{universe}")))?;
        let token = match (bearer, file) {
            _ if is_unsigned => None,
            (Some(bearer), _) => Some(tokens::fixed(bearer, stall)),
            (None, Some(file)) if file["disable_oauth"] == true => None,
            (None, Some(file)) => Some(tokens::from_file(file, &http)),
            (None, None) => Some(tokens::from_machine(Http::direct(stall)?)),
        };
        Ok(Google { http, endpoint, token })
    }
}

#[async_trait::async_trait]
impl Vendor for Google {
    fn http(&self) -> &Http {
        &self.http
    }

    fn dialect(&self) -> Dialect {
        Dialect::Google
    }

    fn url_of(&self, bucket: &str) -> String {
        below(&self.endpoint, bucket)
    }

    async fn signed(&self, _: &str, request: Request) -> Result<Request, Failure> {
        // Otherwise Google unpacks an object that is stored with gzip, which then has no length and no ranges.
        let request = request.header("accept-encoding", "gzip")?;
        match &self.token {
            Some(token) => request.header("authorization", &format!("Bearer {}", token.current().await?.bearer)),
            None => Ok(request),
        }
    }

    fn writer(&self, bucket: &str) -> object_store::Result<Box<dyn Writer>> {
        let is_bulk_off = is_switched_on("GOOGLE_DISABLE_BULK_DELETE");
        let builder = GoogleCloudStorageBuilder::new()
            .with_bucket_name(bucket)
            .with_base_url(self.endpoint.as_str().trim_end_matches('/'))
            .with_disable_bulk_delete(is_bulk_off)
            .with_retry(no_retries())
            .with_http_connector(self.http.clone());
        let builder = match &self.token {
            Some(token) => builder.with_credentials(token.clone()),
            // An empty token is not sent. With none, the library would ask the machine's metadata service for one.
            None => builder.with_bearer_token(""),
        };
        Ok(Box::new(builder.build()?))
    }
}
