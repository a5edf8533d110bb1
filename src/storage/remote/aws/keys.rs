//! Where the keys for S3 come from, in the order in which AWS's own client looks.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::aws::AwsCredential;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use url::{Host, Url};

use super::profile::{Profile, Section};
use super::{configured_endpoint, domain_of};
use crate::error::Result;
use crate::storage::remote::credentials::{Credentials, Lease, field, json_from_command, time_of, token_in};
use crate::storage::remote::failure::Failure;
use crate::storage::remote::http::{Http, Request};
use crate::storage::remote::settings::{below, endpoint, is_switched_on, misconfigured, path_from, variable};

pub type Keys = Arc<Credentials<AwsCredential>>;
type Fetched = Result<Lease<AwsCredential>, Failure>;

const CONTAINER_HOST: &str = "169.254.170.2";
/// Besides the loopback, only these may be given a container's token without TLS.
const CONTAINER_HOSTS: [&str; 4] = [CONTAINER_HOST, "169.254.170.23", "[fd00:ec2::23]", "localhost"];

/// None if requests are to go unsigned.
pub fn find(profile: &Profile, region: &str, http: &Http) -> Result<Option<Keys>> {
    let stall = http.stall;
    let fixed = |keys| Some(Credentials::new("the keys", stall, keys, copy_of));
    let from_command = |words| Some(Credentials::new("the credential process", stall, words, ask_command));
    // Single sign-on and assumed roles are left to AWS's command.
    let export = ["aws", "configure", "export-credentials", "--profile", &profile.name].map(String::from).to_vec();
    let has = |setting: &str| profile.get(setting).is_some();

    if is_switched_on("AWS_SKIP_SIGNATURE") {
        return Ok(None);
    }
    if let Some(keys) = in_environment()? {
        return Ok(fixed(keys));
    }
    if has("role_arn") && !has("web_identity_token_file") {
        return Ok(from_command(export));
    }
    if let Some(identity) = WebIdentity::find(profile, region, http)? {
        return Ok(Some(Credentials::new("the exchange of the web identity", stall, identity, WebIdentity::exchange)));
    }
    if has("sso_session") || has("sso_start_url") {
        return Ok(from_command(export));
    }
    if let Some(keys) = in_section(&profile.credentials)? {
        return Ok(fixed(keys));
    }
    if has("login_session") {
        return Ok(from_command(export));
    }
    if let Some(line) = profile.get("credential_process") {
        let words =
            shlex::split(&line).ok_or_else(|| misconfigured("S3", "close the quote in `credential_process`"))?;
        return Ok(from_command(words));
    }
    if let Some(keys) = in_section(&profile.config)? {
        return Ok(fixed(keys));
    }
    if let Some(url) = container_url()? {
        return Ok(Some(Credentials::new(
            "the container's endpoint",
            stall,
            (Http::direct(stall)?, url),
            ask_container,
        )));
    }
    if is_switched_on("AWS_EC2_METADATA_DISABLED") {
        return Ok(None);
    }
    let settings = (Http::direct(stall)?, metadata_url(profile)?);
    Ok(Some(Credentials::new("none are set, and the machine's metadata service", stall, settings, ask_machine)))
}

fn stated(get: impl Fn(&str) -> Option<String>) -> Result<Option<AwsCredential>> {
    let Some(key_id) = get("aws_access_key_id") else { return Ok(None) };
    let secret_key = get("aws_secret_access_key").ok_or_else(|| misconfigured("S3", "a key needs its secret"))?;
    let token = get("aws_session_token").or_else(|| get("aws_security_token"));
    Ok(Some(AwsCredential { key_id, secret_key, token }))
}

pub fn in_environment() -> Result<Option<AwsCredential>> {
    stated(|name| variable(&name.to_ascii_uppercase()))
}

/// A key, its secret and its token belong together, so they must lie in one file.
fn in_section(section: &Section) -> Result<Option<AwsCredential>> {
    stated(|name| section.get(name).cloned())
}

async fn copy_of(keys: Arc<AwsCredential>) -> Fetched {
    let AwsCredential { key_id, secret_key, token } = &*keys;
    Ok(Lease::until(
        AwsCredential { key_id: key_id.clone(), secret_key: secret_key.clone(), token: token.clone() },
        None,
    ))
}

/// Commands call the token `SessionToken`, and services call it `Token`.
fn in_json(answer: &Value) -> Fetched {
    let keys = AwsCredential {
        key_id: field(answer, "AccessKeyId")?.into(),
        secret_key: field(answer, "SecretAccessKey")?.into(),
        token: field(answer, "SessionToken").or_else(|_| field(answer, "Token")).ok().map(String::from),
    };
    // A time with no zone is in UTC.
    let expiry = answer["Expiration"].as_str().and_then(|time| time_of(time).or_else(|| time_of(&format!("{time}Z"))));
    Ok(Lease::until(keys, expiry))
}

async fn ask_command(words: Arc<Vec<String>>) -> Fetched {
    in_json(&json_from_command(&words, &[]).await?)
}

fn container_url() -> Result<Option<Url>> {
    let relative = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    let text = relative.map(|path| format!("http://{CONTAINER_HOST}{path}"));
    let Some(text) = text.or_else(|| variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) else { return Ok(None) };
    let is_safe = |url: &Url| match url.host() {
        _ if url.scheme() == "https" => true,
        Some(Host::Ipv4(address)) if address.is_loopback() => true,
        Some(Host::Ipv6(address)) if address.is_loopback() => true,
        _ => url.host_str().is_some_and(|host| CONTAINER_HOSTS.contains(&host)),
    };
    let fix = "`AWS_CONTAINER_CREDENTIALS_FULL_URI` must use https://, or name the loopback or the container's agent";
    Url::parse(&text).ok().filter(is_safe).map(Some).ok_or_else(|| misconfigured("S3", fix))
}

async fn ask_container(settings: Arc<(Http, Url)>) -> Fetched {
    let (http, url) = &*settings;
    let token = match variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(path) => Some(token_in(path.as_ref())?),
        None => variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    };
    let request = Request::new(Method::GET, url.as_str())?.header_if_any("authorization", token.as_deref())?;
    in_json(&http.send(request).await?.json().await?)
}

fn metadata_url(profile: &Profile) -> Result<Url> {
    let mode = profile.get_unless_overridden("ec2_metadata_service_endpoint_mode").unwrap_or_default();
    let usual = if mode.eq_ignore_ascii_case("ipv6") { "http://[fd00:ec2::254]" } else { "http://169.254.169.254" };
    let stated = profile.get_unless_overridden("ec2_metadata_service_endpoint");
    endpoint("S3", stated.or_else(|| variable("AWS_METADATA_ENDPOINT")).as_deref().unwrap_or(usual))
}

async fn ask_machine(settings: Arc<(Http, Url)>) -> Fetched {
    let (http, url) = &*settings;
    let machine = Machine::open(http, Some(&below(url, "latest/api/token"))).await?;
    machine.keys(&below(url, "latest/meta-data/iam/security-credentials/")).await
}

/// A session with the metadata service of an EC2 machine.
pub struct Machine<'a> {
    http: &'a Http,
    /// The first version of the service has none.
    token: Option<String>,
}

impl<'a> Machine<'a> {
    pub async fn open(http: &'a Http, token_url: Option<&str>) -> Result<Machine<'a>, Failure> {
        let Some(url) = token_url else { return Ok(Machine { http, token: None }) };
        let request = Request::new(Method::PUT, url)?.header("x-aws-ec2-metadata-token-ttl-seconds", "300")?;
        let token = match http.send(request).await {
            Err(failure) if matches!(failure.status(), Some(403..=405)) => None,
            reply => Some(reply?.text().await?),
        };
        Ok(Machine { http, token })
    }

    pub async fn get(&self, url: &str) -> Result<String, Failure> {
        let request =
            Request::new(Method::GET, url)?.header_if_any("x-aws-ec2-metadata-token", self.token.as_deref())?;
        Ok(self.http.send(request).await?.text().await?.trim().into())
    }

    /// Those of the role that `roles_url` names.
    pub async fn keys(&self, roles_url: &str) -> Fetched {
        let role = self.get(roles_url).await?;
        let answer = self.get(&format!("{}/{role}", roles_url.trim_end_matches('/'))).await?;
        in_json(&serde_json::from_str(&answer).map_err(|_| Failure::cut_short())?)
    }
}

/// A token from another provider, such as Kubernetes, that AWS exchanges for a role's keys.
struct WebIdentity {
    http: Http,
    url: String,
    token_file: PathBuf,
    role: String,
    session: String,
}

impl WebIdentity {
    fn find(profile: &Profile, region: &str, http: &Http) -> Result<Option<WebIdentity>> {
        let Some(token_file) = profile.get_unless_overridden("web_identity_token_file") else { return Ok(None) };
        let role = profile.get_unless_overridden("role_arn");
        let role = role.ok_or_else(|| misconfigured("S3", "a web identity's token file needs `AWS_ROLE_ARN`"))?;
        let usual = || format!("https://sts.{region}.{}", domain_of(region));
        Ok(Some(WebIdentity {
            http: http.clone(),
            url: configured_endpoint(profile, "sts")?.map_or_else(usual, String::from),
            token_file: path_from(&token_file),
            role,
            session: profile.get_unless_overridden("role_session_name").unwrap_or("tfp".into()),
        }))
    }

    async fn exchange(self: Arc<Self>) -> Fetched {
        #[derive(Deserialize)]
        struct Answer {
            #[serde(rename = "AssumeRoleWithWebIdentityResult")]
            outcome: Outcome,
        }
        #[derive(Deserialize)]
        struct Outcome {
            #[serde(rename = "Credentials")]
            keys: Section,
        }
        let token = token_in(&self.token_file)?;
        let fields = [
            ("Action", "AssumeRoleWithWebIdentity"),
            ("Version", "2011-06-15"),
            ("RoleArn", &self.role),
            ("RoleSessionName", &self.session),
            ("WebIdentityToken", &token),
        ];
        let text = self.http.send(Request::form(&self.url, &fields)?).await?.text().await?;
        let answer: Answer = quick_xml::de::from_str(&text).map_err(|_| Failure::cut_short())?;
        in_json(&answer.outcome.keys.into_iter().collect())
    }
}
