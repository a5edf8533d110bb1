//! Google's and Azure's stores, with the settings of their own tools that the library doesn't look for.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;

use super::client::{Connector, misconfigured, retries, variable};
use crate::error::Result;

pub fn google(bucket: &str, connector: Connector) -> Result<Arc<dyn ObjectStore>> {
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retries());
    if let Some(host) = variable("STORAGE_EMULATOR_HOST") {
        let url = if host.contains("://") { host } else { format!("http://{host}") };
        // Without a token of its own, an upload would ask the machine's metadata service for one.
        builder =
            builder.with_base_url(url.trim_end_matches('/')).with_skip_signature(true).with_bearer_token("emulator");
    }
    let store = builder.with_http_connector(connector).build();
    Ok(Arc::new(store.map_err(|_| misconfigured("Google Cloud Storage", "check `GOOGLE_APPLICATION_CREDENTIALS`"))?))
}

pub fn azure(container: &str, connector: Connector) -> Result<Arc<dyn ObjectStore>> {
    use AzureConfigKey::*;
    let mut builder = MicrosoftAzureBuilder::from_env().with_container_name(container).with_retry(retries());
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let part = |name: &str| {
        connection.split(';').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    let settings = [
        (AccountName, part("AccountName").or_else(|| variable("AZURE_STORAGE_ACCOUNT"))),
        (AccessKey, part("AccountKey").or_else(|| variable("AZURE_STORAGE_KEY"))),
        (SasKey, part("SharedAccessSignature")),
        (Endpoint, part("BlobEndpoint").or_else(|| variable("AZURE_STORAGE_SERVICE_ENDPOINT"))),
    ];
    for (key, value) in settings.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        builder = builder.with_config(key, value);
    }
    // The library prefers any key or secret to this.
    if std::env::home_dir().is_some_and(|home| home.join(".azure/azureProfile.json").exists()) {
        builder = builder.with_use_azure_cli(true);
    }
    let store = builder.with_http_connector(connector).build();
    let fix = "set `AZURE_STORAGE_ACCOUNT` and its key, or `AZURE_STORAGE_CONNECTION_STRING`";
    Ok(Arc::new(store.map_err(|_| misconfigured("Azure", fix))?))
}
