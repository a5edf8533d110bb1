//! The token by which another provider vouches for an `external_account`: from a file, a URL, a command or AWS.

use std::sync::Arc;

use object_store::aws::AwsAuthorizer;
use reqwest::Method;
use serde_json::{Value, json};

use crate::storage::remote::aws::keys::{Machine, in_environment};
use crate::storage::remote::credentials::{field, json_from_command, token_in};
use crate::storage::remote::failure::Failure;
use crate::storage::remote::http::{Http, Request, escaped};
use crate::storage::remote::settings::variable;

pub async fn token(file: &Value, http: &Http) -> Result<String, Failure> {
    let source = &file["credential_source"];
    let text = if source["environment_id"] == "aws1" {
        return from_aws(file, http).await;
    } else if source["executable"].is_object() {
        return from_command(file).await;
    } else if let Some(path) = source["file"].as_str() {
        token_in(path.as_ref())?
    } else if let Some(url) = source["url"].as_str() {
        let mut request = Request::new(Method::GET, url)?;
        for (name, value) in source["headers"].as_object().into_iter().flatten() {
            request = request.header_if_any(name, value.as_str())?;
        }
        http.send(request).await?.text().await?
    } else {
        return Err(Failure::no_credentials("their \"credential_source\" names no file, URL or command, nor AWS"));
    };
    if source["format"]["type"] != "json" {
        return Ok(text.trim().into());
    }
    let object = serde_json::from_str(&text).map_err(|_| Failure::no_credentials("their source gives no JSON"))?;
    Ok(field(&object, field(&source["format"], "subject_token_field_name")?)?.into())
}

async fn from_command(file: &Value) -> Result<String, Failure> {
    // Google's clients ask for this, so that a credential file alone can't run a program.
    const CONSENT: &str = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES";
    if variable(CONSENT).as_deref() != Some("1") {
        return Err(Failure::no_credentials(format_args!("their file names a command, which needs `{CONSENT}=1`")));
    }
    let executable = &file["credential_source"]["executable"];
    let mut variables = vec![
        ("GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE", field(file, "audience")?),
        ("GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE", field(file, "subject_token_type")?),
        ("GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE", "0"),
    ];
    let account = file["service_account_impersonation_url"].as_str().and_then(|url| url.rsplit('/').next());
    let email = account.and_then(|account| account.strip_suffix(":generateAccessToken"));
    variables.extend(email.map(|email| ("GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL", email)));
    variables.extend(executable["output_file"].as_str().map(|path| ("GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE", path)));
    let words = shlex::split(field(executable, "command")?).unwrap_or_default();
    let answer = json_from_command(&words, &variables).await?;
    Ok(field(&answer, "saml_response").or_else(|_| field(&answer, "id_token"))?.into())
}

/// A signed request that asks AWS who has signed it. Google sends it.
async fn from_aws(file: &Value, http: &Http) -> Result<String, Failure> {
    let source = &file["credential_source"];
    let unusable = |error: crate::error::Error| Failure::no_credentials(&error.message);
    let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
    let keys = in_environment().map_err(unusable)?;
    let direct = Http::direct(http.stall).map_err(unusable)?;
    let token_url = source["imdsv2_session_token_url"].as_str().filter(|_| region.is_none() || keys.is_none());
    let machine = Machine::open(&direct, token_url).await?;
    let region = match region {
        Some(region) => region,
        // The service gives a zone, such as `us-east-2b`.
        None => machine.get(field(source, "region_url")?).await?.trim_end_matches(char::is_alphabetic).into(),
    };
    let keys = match keys {
        Some(keys) => Arc::new(keys),
        None => machine.keys(field(source, "url")?).await?.credential,
    };
    let url = field(source, "regional_cred_verification_url")?.replace("{region}", &region);
    let parsed = url::Url::parse(&url).map_err(|_| Failure::Unsendable)?;
    let request = Request::new(Method::POST, parsed.as_str())?;
    let mut request = request.header("x-goog-cloud-target-resource", field(file, "audience")?)?;
    AwsAuthorizer::new(&keys, "sts", &region).try_authorize(&mut request.0, None).map_err(|_| Failure::Unsendable)?;
    let request = request.header("host", parsed.authority())?;
    let headers = request.0.headers().iter().map(|(name, value)| {
        let name = if name == "authorization" { "Authorization" } else { name.as_str() };
        json!({"key": name, "value": value.to_str().ok()})
    });
    Ok(escaped(&json!({"url": url, "method": "POST", "headers": headers.collect::<Vec<_>>()}).to_string()))
}
