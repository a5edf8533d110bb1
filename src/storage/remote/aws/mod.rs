//! S3, with the settings that AWS's own tools would use: the environment first, and then the profile.

mod authorities;
pub mod keys;
mod profile;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer};
use url::Url;

use self::keys::Keys;
use self::profile::Profile;
use super::bucket::{Vendor, Writer};
use super::failure::Failure;
use super::http::{Http, Request, no_retries};
use super::lock;
use super::pages::Dialect;
use super::settings::{below, endpoint, is_switched_on, is_true, library_settings, misconfigured, path_from, variable};
use crate::error::Result;
use crate::wording::quoted;

pub struct S3 {
    http: Http,
    keys: Option<Keys>,
    /// None for AWS's own.
    endpoint: Option<Url>,
    style: Style,
    /// What AWS's host names have before the region, such as `s3.dualstack`.
    service: String,
    /// Where a bucket is taken to be until it says otherwise.
    region: String,
    moved: Mutex<HashMap<String, String>>,
    requester_pays: bool,
}

/// Where a bucket's name goes in its URL.
#[derive(PartialEq)]
enum Style {
    Path,
    Host,
    /// The endpoint is that of the bucket itself.
    Nowhere,
}

fn domain_of(region: &str) -> &'static str {
    if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" }
}

/// The zone of a directory bucket, which is named like `NAME--ZONE--x-s3`.
fn zone_of(bucket: &str) -> Option<&str> {
    Some(bucket.strip_suffix("--x-s3")?.rsplit_once("--")?.1)
}

/// None if `service`, such as `s3`, is to be reached at AWS.
fn configured_endpoint(profile: &Profile, service: &str) -> Result<Option<Url>> {
    if profile.get_unless_overridden("ignore_configured_endpoint_urls").is_some_and(|value| is_true(&value)) {
        return Ok(None);
    }
    let own = variable(&format!("AWS_ENDPOINT_URL_{}", service.to_ascii_uppercase()));
    let by_other_name = || variable("AWS_ENDPOINT").filter(|_| service == "s3");
    let text = match own.or_else(|| variable("AWS_ENDPOINT_URL")).or_else(by_other_name) {
        Some(text) => Some(text),
        None => profile.endpoint(service)?,
    };
    text.map(|text| endpoint("S3", &text)).transpose()
}

fn connections(profile: &Profile, stall: Duration) -> Result<Http> {
    let Some(bundle) = profile.get_unless_overridden("ca_bundle") else { return Http::new(stall) };
    let shown = quoted(bundle.as_bytes());
    let fix = format!("`AWS_CA_BUNDLE` or `ca_bundle` must name a file of PEM certificates, and {shown} is none");
    let tls = authorities::trusting(&path_from(&bundle)).ok_or_else(|| misconfigured("S3", &fix))?;
    Http::adjusted(stall, |builder| builder.tls_backend_preconfigured(tls))
}

impl S3 {
    pub fn new(stall: Duration) -> Result<S3> {
        let profile = Profile::chosen()?;
        let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
        let region = region.or_else(|| profile.get("region")).unwrap_or("us-east-1".into());
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return Err(misconfigured("S3", "write the region like `eu-west-1`"));
        }
        let endpoint = configured_endpoint(&profile, "s3")?;
        let is_on = |setting: &str| {
            let value = profile.get_unless_overridden(setting).or_else(|| profile.get(&format!("s3.{setting}")));
            value.is_some_and(|value| is_true(&value))
        };
        let fips = if is_on("use_fips_endpoint") { "-fips" } else { "" };
        let dualstack = if is_on("use_dualstack_endpoint") { ".dualstack" } else { "" };
        let is_virtual = profile.get("s3.addressing_style").as_deref() == Some("virtual");
        let style = match (&endpoint, is_switched_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")) {
            (Some(_), true) => Style::Nowhere,
            (Some(url), false) if is_virtual && url.domain().is_some() => Style::Host,
            (None, is_asked_for) if is_asked_for || is_virtual || !fips.is_empty() => Style::Host,
            _ => Style::Path,
        };
        let http = connections(&profile, stall)?;
        Ok(S3 {
            keys: keys::find(&profile, &region, &http)?,
            http,
            endpoint,
            style,
            service: format!("s3{fips}{dualstack}"),
            region,
            moved: Mutex::default(),
            requester_pays: variable("AWS_REQUEST_PAYER").is_some_and(|who| who == "requester" || is_true(&who)),
        })
    }

    fn region_of(&self, bucket: &str) -> String {
        lock(&self.moved).get(bucket).unwrap_or(&self.region).clone()
    }

    fn is_express(&self, bucket: &str) -> bool {
        self.endpoint.is_none() && zone_of(bucket).is_some()
    }
}

#[async_trait::async_trait]
impl Vendor for S3 {
    fn http(&self) -> &Http {
        &self.http
    }

    fn dialect(&self) -> Dialect {
        Dialect::S3
    }

    fn url_of(&self, bucket: &str) -> String {
        let region = self.region_of(bucket);
        let domain = domain_of(&region);
        let server = match (&self.endpoint, zone_of(bucket)) {
            (Some(url), _) if self.style == Style::Path => return below(url, bucket),
            (Some(url), _) => url.as_str().trim_end_matches('/').into(),
            (None, Some(zone)) => return format!("https://{bucket}.s3express-{zone}.{region}.{domain}"),
            (None, None) => format!("https://{}.{region}.{domain}", self.service),
        };
        match self.style {
            Style::Nowhere => server,
            // No certificate covers a host name with more dots.
            Style::Host if !bucket.contains('.') => server.replacen("://", &format!("://{bucket}."), 1),
            _ => format!("{server}/{bucket}"),
        }
    }

    async fn signed(&self, bucket: &str, mut request: Request) -> Result<Request, Failure> {
        let Some(keys) = &self.keys else { return Ok(request) };
        let keys = keys.current().await?;
        let region = self.region_of(bucket);
        let service = if self.is_express(bucket) { "s3express" } else { "s3" };
        let authorizer = AwsAuthorizer::new(&keys, service, &region).with_request_payer(self.requester_pays);
        authorizer.try_authorize(&mut request.0, None).map_err(|_| Failure::Unsendable)?;
        Ok(request)
    }

    fn writer(&self, bucket: &str) -> object_store::Result<Box<dyn Writer>> {
        let settings = library_settings("AWS_").into_iter();
        let builder = settings
            .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
            .with_bucket_name(bucket)
            .with_region(self.region_of(bucket))
            .with_config(AmazonS3ConfigKey::S3Endpoint, self.url_of(bucket))
            .with_virtual_hosted_style_request(true)
            .with_s3_express(self.is_express(bucket))
            .with_skip_signature(self.keys.is_none())
            .with_retry(no_retries())
            .with_http_connector(self.http.clone());
        Ok(Box::new(self.keys.iter().fold(builder, |builder, keys| builder.with_credentials(keys.clone())).build()?))
    }

    fn region(&self, bucket: &str) -> Option<String> {
        Some(self.region_of(bucket))
    }

    fn set_region(&self, bucket: &str, region: String) {
        lock(&self.moved).insert(bucket.into(), region);
    }
}
