//! Azure's blobs, with the settings that Azure's own tools would use: a connection string, or else the other variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::azure::{AzureAuthorizer, AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};
use url::Url;

use super::bucket::{Vendor, Writer};
use super::credentials::{Credentials, Lease};
use super::failure::Failure;
use super::http::{Http, Request, no_retries};
use super::pages::Dialect;
use super::settings::{below, endpoint, is_switched_on, is_true, library_settings, misconfigured, path_from, variable};
use crate::error::Result;

const NAME: &str = "Azure";
const EMULATOR_ACCOUNT: &str = "devstoreaccount1";

pub struct Azure {
    http: Http,
    endpoint: Url,
    /// Only a signature by key needs it, so it is empty if nothing tells it.
    account: String,
    credentials: Arc<Credentials<AzureCredential>>,
}

/// The pairs in a text such as `AccountName=a;AccountKey=b`.
struct ConnectionString(String);

impl ConnectionString {
    fn get(&self, name: &str) -> Option<String> {
        let mut pairs = self.0.split(';').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(own, _)| own.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }
}

fn builder_from_environment(http: &Http) -> MicrosoftAzureBuilder {
    let settings = library_settings("AZURE_").into_iter();
    let builder = settings.fold(MicrosoftAzureBuilder::new(), |builder, (key, value)| builder.with_config(key, value));
    builder.with_retry(no_retries()).with_http_connector(http.clone())
}

/// Adds what the library doesn't look for by itself.
fn with_login(mut builder: MicrosoftAzureBuilder, connection: &ConnectionString) -> MicrosoftAzureBuilder {
    if let Some(key) = connection.get("AccountKey") {
        return builder.with_access_key(key).with_credential_type("access_key");
    }
    if let Some(signature) = connection.get("SharedAccessSignature") {
        return builder.with_config(AzureConfigKey::SasKey, signature).with_credential_type("sas_token");
    }
    if let Some(key) = variable("AZURE_STORAGE_KEY") {
        builder = builder.with_access_key(key);
    }
    if let Some(url) = variable("IDENTITY_ENDPOINT") {
        builder = builder.with_msi_endpoint(url);
    }
    // The library prefers any key or secret to this.
    if path_from(variable("AZURE_CONFIG_DIR").as_deref().unwrap_or("~/.azure")).join("azureProfile.json").exists() {
        builder = builder.with_use_azure_cli(true);
    }
    builder
}

/// `ACCOUNT.blob.SUFFIX` at Azure, or the path's first step at an emulator.
fn account_in(endpoint: &Url) -> Option<String> {
    let in_host = endpoint.domain().and_then(|host| Some(host.split_once(".blob.")?.0));
    in_host.or_else(|| endpoint.path_segments()?.find(|step| !step.is_empty())).map(String::from)
}

impl Azure {
    pub fn new(stall: Duration) -> Result<Azure> {
        let http = Http::new(stall)?;
        let connection = ConnectionString(variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default());
        let builder = with_login(builder_from_environment(&http), &connection);
        let is_emulated = is_switched_on("AZURE_STORAGE_USE_EMULATOR")
            || connection.get("UseDevelopmentStorage").is_some_and(|value| is_true(&value));
        let account = connection.get("AccountName").or_else(|| variable("AZURE_STORAGE_ACCOUNT"));
        let account = account.or_else(|| builder.get_config_value(&AzureConfigKey::AccountName));
        let account = account.or_else(|| is_emulated.then(|| EMULATOR_ACCOUNT.into()));

        let by_suffix = |suffix: &str| {
            let protocol = connection.get("DefaultEndpointsProtocol").unwrap_or("https".into());
            Some(format!("{protocol}://{}.blob.{suffix}", account.as_ref()?))
        };
        let emulator = || {
            let server = variable("AZURITE_BLOB_STORAGE_URL").unwrap_or("http://127.0.0.1:10000".into());
            Some(format!("{}/{}", server.trim_end_matches('/'), account.as_ref().filter(|_| is_emulated)?))
        };
        let is_fabric = is_switched_on("AZURE_USE_FABRIC_ENDPOINT");
        let text = (connection.get("BlobEndpoint").or_else(emulator))
            .or_else(|| by_suffix(&connection.get("EndpointSuffix")?))
            .or_else(|| variable("AZURE_STORAGE_SERVICE_ENDPOINT"))
            .or_else(|| builder.get_config_value(&AzureConfigKey::Endpoint))
            .or_else(|| by_suffix(if is_fabric { "fabric.microsoft.com" } else { "core.windows.net" }));
        let fix = "set `AZURE_STORAGE_ACCOUNT`, or `AZURE_STORAGE_CONNECTION_STRING` with an account or an endpoint";
        let endpoint = endpoint(NAME, &text.ok_or_else(|| misconfigured(NAME, fix))?)?;

        let has = |key| builder.get_config_value(&key).is_some();
        let is_bare_endpoint = connection.get("BlobEndpoint").is_some()
            && account.is_none()
            && !(has(AzureConfigKey::SasKey) || has(AzureConfigKey::AccessKey));
        let account = account.or_else(|| account_in(&endpoint)).unwrap_or_default();
        let mut builder = builder.with_account(&account).with_container_name("any").with_use_emulator(is_emulated);
        if is_bare_endpoint || is_switched_on("AZURE_SKIP_SIGNATURE") {
            builder = builder.with_sas_authorization(Vec::new()).with_credential_type("sas_token");
        }
        let fix = "check that the account's key is whole, and that a SAS looks like `sv=...&sig=...`";
        let store = builder.with_endpoint(endpoint.to_string()).build().map_err(|_| misconfigured(NAME, fix))?;
        let credentials = Credentials::new("Azure's login", stall, store, |store| async move {
            Lease::from_library(store.credentials().as_ref()).await
        });
        Ok(Azure { http, endpoint, account, credentials })
    }
}

#[async_trait::async_trait]
impl Vendor for Azure {
    fn http(&self) -> &Http {
        &self.http
    }

    fn dialect(&self) -> Dialect {
        Dialect::Azure
    }

    fn url_of(&self, container: &str) -> String {
        below(&self.endpoint, container)
    }

    async fn signed(&self, _: &str, mut request: Request) -> Result<Request, Failure> {
        let credential = self.credentials.current().await?;
        let authorizer = AzureAuthorizer::new(&credential, &self.account);
        authorizer.try_authorize(&mut request.0).map_err(|_| Failure::Unsendable)?;
        Ok(request)
    }

    fn writer(&self, container: &str) -> object_store::Result<Box<dyn Writer>> {
        let builder = builder_from_environment(&self.http)
            .with_use_emulator(false)
            .with_endpoint(self.endpoint.as_str().trim_end_matches('/').into())
            .with_account(&self.account)
            .with_container_name(container)
            .with_credentials(self.credentials.clone());
        Ok(Box::new(builder.build()?))
    }
}
