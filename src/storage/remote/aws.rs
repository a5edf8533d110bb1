//! S3, with the settings that AWS's own tools would use: the environment first, and then the profile.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ini::Ini;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use object_store::{CredentialProvider, ObjectStore};

use super::client::{Connector, misconfigured, retries, variable};
use crate::error::{Culprit, Result, fault};
use crate::wording::quoted;

/// Each of these lets the library find credentials by itself.
const OTHER_SOURCES: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
];

struct Profile {
    name: String,
    settings: HashMap<String, String>,
}

impl Profile {
    fn chosen() -> Result<Profile> {
        let stated = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let name = stated.clone().unwrap_or("default".into());
        let (mut settings, mut is_found) = (HashMap::new(), false);
        for (setting, file) in [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")]
        {
            let path = variable(setting).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(file)));
            let Some(path) = path.filter(|path| path.exists()) else { continue };
            let options = ini::ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
            let sections =
                Ini::load_from_file_opt(&path, options).map_err(|_| misconfigured("S3", &format!("mend ~/{file}")))?;
            for section in
                [name.clone(), format!("profile {name}")].into_iter().filter_map(|name| sections.section(Some(name)))
            {
                settings.extend(section.iter().map(|(key, value)| (key.to_lowercase(), value.to_owned())));
                is_found = true;
            }
        }
        if stated.is_some() && !is_found {
            let error = fault!("there is no AWS profile {}", quoted(name.as_bytes()); "check `AWS_PROFILE`, or run `aws configure`");
            return Err(error.blaming(Culprit::Machine));
        }
        Ok(Profile { name, settings })
    }

    /// What prints its credentials. Single sign-on and assumed roles are left to AWS's command.
    fn command(&self) -> Option<Vec<String>> {
        if ["role_arn", "sso_session", "sso_start_url", "login_session"]
            .iter()
            .any(|key| self.settings.contains_key(*key))
        {
            return Some(["aws", "configure", "export-credentials", "--profile", &self.name].map(String::from).into());
        }
        shlex::split(self.settings.get("credential_process")?).filter(|words| !words.is_empty())
    }
}

pub fn bucket(name: &str, connector: Connector) -> Result<Arc<dyn ObjectStore>> {
    use AmazonS3ConfigKey::*;
    let profile = Profile::chosen()?;
    let mut builder =
        AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retries()).with_http_connector(connector);
    let mut inherited = vec![(Region, "region"), (Endpoint, "endpoint_url")];
    if variable("AWS_ACCESS_KEY_ID").is_none() {
        if let Some(command) = profile.command() {
            builder = builder.with_credentials(Arc::new(FromCommand { command, last: Default::default() }));
        } else if profile.settings.contains_key("aws_access_key_id") {
            inherited.extend([
                (AccessKeyId, "aws_access_key_id"),
                (SecretAccessKey, "aws_secret_access_key"),
                (Token, "aws_session_token"),
            ]);
        } else if OTHER_SOURCES.into_iter().all(|source| variable(source).is_none())
            && variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        {
            builder = builder.with_skip_signature(true);
        }
    }
    for (key, setting) in inherited {
        if let (None, Some(value)) = (builder.get_config_value(&key), profile.settings.get(setting)) {
            builder = builder.with_config(key, value);
        }
    }
    if let Some(endpoint) = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
    }
    // The library would panic on what no header or URL can hold.
    let is_printable =
        |key| builder.get_config_value(&key).is_none_or(|value| value.bytes().all(|byte| byte.is_ascii_graphic()));
    let is_url =
        |key| builder.get_config_value(&key).is_none_or(|url| url.starts_with("http") && url::Url::parse(&url).is_ok());
    let is_valid =
        [AccessKeyId, Token, Region].into_iter().all(is_printable) && [Endpoint, S3Endpoint].into_iter().all(is_url);
    let store = builder.build().ok().filter(|_| is_valid);
    let fix = "a key needs its secret, neither may hold spaces, and an endpoint begins with https:// or http://";
    Ok(Arc::new(store.ok_or_else(|| misconfigured("S3", fix))?))
}

/// Runs the command again shortly before its credentials expire.
struct FromCommand {
    command: Vec<String>,
    last: tokio::sync::Mutex<Option<(Arc<AwsCredential>, Option<SystemTime>)>>,
}

impl std::fmt::Debug for FromCommand {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a credential process")
    }
}

fn credentials_from(command: &[String]) -> Option<(Arc<AwsCredential>, Option<SystemTime>)> {
    let output = Command::new(&command[0]).args(&command[1..]).stdin(Stdio::null()).output().ok()?;
    let answer: serde_json::Value = serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success())?;
    let field = |name: &str| answer[name].as_str().map(String::from);
    let expiry = field("Expiration").and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let credential = AwsCredential {
        key_id: field("AccessKeyId")?,
        secret_key: field("SecretAccessKey")?,
        token: field("SessionToken"),
    };
    Some((Arc::new(credential), expiry.and_then(|time| time.try_into().ok())))
}

#[async_trait::async_trait]
impl CredentialProvider for FromCommand {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        const MARGIN: Duration = Duration::from_secs(120);
        let mut last = self.last.lock().await;
        if last.as_ref().is_none_or(|(_, expiry)| expiry.is_some_and(|expiry| expiry < SystemTime::now() + MARGIN)) {
            let command = self.command.clone();
            *last = tokio::task::spawn_blocking(move || credentials_from(&command)).await?;
        }
        let failed = || object_store::Error::Generic { store: "S3", source: "the credential process failed".into() };
        last.as_ref().map(|(credential, _)| credential.clone()).ok_or_else(failed)
    }
}
