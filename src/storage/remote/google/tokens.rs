//! From each kind of Google's credential files to a token.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use reqwest::Method;
use serde_json::{Value, json};

use super::subject;
use crate::storage::remote::credentials::{Credentials, Lease, field, time_of};
use crate::storage::remote::failure::Failure;
use crate::storage::remote::http::{Http, Request};
use crate::storage::remote::passwords::basic;
use crate::storage::remote::settings::variable;
use crate::wording::quoted;

type Token = Arc<Credentials<GcpCredential>>;
type Fetched = Result<Lease<GcpCredential>, Failure>;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const USER_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// The life of a token that states none, and of one that a service account signs for itself.
const HOUR: u64 = 3600;

fn lasting(bearer: &str, seconds: u64) -> Lease<GcpCredential> {
    Lease::until(GcpCredential { bearer: bearer.into() }, SystemTime::now().checked_add(Duration::from_secs(seconds)))
}

pub fn fixed(bearer: String, stall: Duration) -> Token {
    Credentials::new("the token", stall, bearer, |bearer| async move { Ok(lasting(&bearer, HOUR)) })
}

pub fn from_machine(http: Http) -> Token {
    Credentials::new("none are set, and the machine's metadata service", http.stall, http, |http| async move {
        let host = ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"].into_iter().find_map(variable);
        let host = host.as_deref().unwrap_or("169.254.169.254");
        let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
        ask(&http, Request::new(Method::GET, &url)?.header("metadata-flavor", "Google")?).await
    })
}

pub fn from_file(file: Value, http: &Http) -> Token {
    Credentials::new("Google's token service", http.stall, (file, http.clone()), |settings| async move {
        let (file, http) = &*settings;
        token_for(file, http).await
    })
}

/// It is boxed because one file may hold another.
fn token_for<'a>(file: &'a Value, http: &'a Http) -> BoxFuture<'a, Fetched> {
    async move {
        match file["type"].as_str().unwrap_or("service_account") {
            "service_account" => self_signed(file, http).await,
            "authorized_user" => refreshed(file, http).await,
            "external_account_authorized_user" => {
                let fields = [("grant_type", "refresh_token"), ("refresh_token", field(file, "refresh_token")?)];
                ask_as_client(file, &fields, http).await
            }
            "external_account" if file["service_account_impersonation_url"].is_string() => {
                impersonated(file, exchanged(file, http).await?, http).await
            }
            "external_account" => exchanged(file, http).await,
            "impersonated_service_account" if file["source_credentials"].is_object() => {
                impersonated(file, token_for(&file["source_credentials"], http).await?, http).await
            }
            "impersonated_service_account" => Err(Failure::no_credentials("their file has no \"source_credentials\"")),
            other => Err(Failure::no_credentials(format_args!("tfp can't use the type {}", quoted(other.as_bytes())))),
        }
    }
    .boxed()
}

/// The token in an answer of OAuth's.
async fn ask(http: &Http, request: Request) -> Fetched {
    let answer = http.send(request).await?.json().await?;
    let life = &answer["expires_in"];
    let seconds = life.as_u64().or_else(|| life.as_str()?.parse().ok());
    Ok(lasting(field(&answer, "access_token")?, seconds.unwrap_or(HOUR)))
}

/// Posts `fields` to the file's `token_url`, as the client that it names, if it names one.
async fn ask_as_client(file: &Value, fields: &[(&str, &str)], http: &Http) -> Fetched {
    let secret = file["client_secret"].as_str().unwrap_or_default();
    let client = file["client_id"].as_str().map(|id| basic(id.as_bytes(), secret.as_bytes()));
    ask(http, Request::form(field(file, "token_url")?, fields)?.header_if_any("authorization", client.as_deref())?)
        .await
}

/// The library signs a token with the account's key. That takes no request.
async fn self_signed(file: &Value, http: &Http) -> Fetched {
    let invalid = |_| Failure::no_credentials("the service account's file has no valid key");
    let builder = GoogleCloudStorageBuilder::new().with_bucket_name("any").with_http_connector(http.clone());
    let store = builder.with_service_account_key(file.to_string()).build().map_err(invalid)?;
    Ok(lasting(&store.credentials().get_credential().await.map_err(invalid)?.bearer, HOUR))
}

async fn refreshed(file: &Value, http: &Http) -> Fetched {
    let fields = [
        ("grant_type", "refresh_token"),
        ("client_id", field(file, "client_id")?),
        ("client_secret", field(file, "client_secret")?),
        ("refresh_token", field(file, "refresh_token")?),
    ];
    ask(http, Request::form(field(file, "token_uri").unwrap_or(USER_TOKEN_URL), &fields)?).await
}

/// Google's token in exchange for that of another provider.
async fn exchanged(file: &Value, http: &Http) -> Fetched {
    let subject_token = subject::token(file, http).await?;
    let project = file["workforce_pool_user_project"].as_str().filter(|_| !file["client_id"].is_string());
    let options = project.map(|project| json!({"userProject": project}).to_string());
    let mut fields = vec![
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("scope", SCOPE),
        ("audience", field(file, "audience")?),
        ("subject_token_type", field(file, "subject_token_type")?),
        ("subject_token", &subject_token),
    ];
    fields.extend(options.as_deref().map(|options| ("options", options)));
    ask_as_client(file, &fields, http).await
}

/// The token of the service account that `file` names, for someone who holds `own`.
async fn impersonated(file: &Value, own: Lease<GcpCredential>, http: &Http) -> Fetched {
    let seconds = file["service_account_impersonation"]["token_lifetime_seconds"].as_u64().unwrap_or(HOUR);
    let body = json!({"scope": [SCOPE], "lifetime": format!("{seconds}s"), "delegates": file["delegates"]});
    let request = Request::new(Method::POST, field(file, "service_account_impersonation_url")?)?
        .header("authorization", &format!("Bearer {}", own.credential.bearer))?
        .header("content-type", "application/json")?
        .body(body.to_string().into());
    let answer = http.send(request).await?.json().await?;
    let expiry = time_of(field(&answer, "expireTime")?).ok_or(Failure::Unexpected)?;
    Ok(Lease::until(GcpCredential { bearer: field(&answer, "accessToken")?.into() }, Some(expiry)))
}
