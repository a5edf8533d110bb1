//! The listing of a bucket, a page at a time. A page that fails is asked for again, and the earlier ones are kept.

use percent_encoding::percent_decode_str;
use reqwest::Method;
use serde::Deserialize;

use super::bucket::Bucket;
use super::credentials::time_of;
use super::failure::Failure;
use super::http::query;
use super::patience::Patience;
use super::reply::{seconds_of, seconds_since_1970};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    S3,
    /// As S3's, but keys are never escaped.
    Google,
    Azure,
}

pub struct Entry {
    pub key: String,
    pub size: u64,
    pub etag: Option<String>,
    /// In seconds since 1970.
    pub modified: Option<i64>,
}

#[derive(Default)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// Those that a shallow listing doesn't enter, each with its slash.
    pub folders: Vec<String>,
    /// The field of the query that asks for the next page.
    next: Option<(&'static str, String)>,
}

impl Bucket {
    /// All the keys that begin with `prefix`; unless it `is_deep`, only those with no further slash.
    pub async fn list(&self, prefix: &str, is_deep: bool, patience: Patience) -> Result<Page, Failure> {
        let mut all = Page::default();
        loop {
            let page = patience.retry(|| self.page(prefix, is_deep, all.next.as_ref())).await?;
            all.entries.extend(page.entries);
            all.folders.extend(page.folders);
            match page.next {
                None => return Ok(all),
                next if next == all.next => return Err(Failure::Unexpected),
                next => all.next = next,
            }
        }
    }

    async fn page(&self, prefix: &str, is_deep: bool, start: Option<&(&'static str, String)>) -> Result<Page, Failure> {
        let dialect = self.vendor.dialect();
        let mut fields = match dialect {
            // XML can't hold every character that a key can.
            Dialect::S3 => vec![("list-type", "2"), ("encoding-type", "url")],
            Dialect::Google => vec![("list-type", "2")],
            Dialect::Azure => vec![("restype", "container"), ("comp", "list")],
        };
        fields.extend((!prefix.is_empty()).then_some(("prefix", prefix)));
        fields.extend((!is_deep).then_some(("delimiter", "/")));
        fields.extend(start.map(|(name, value)| (*name, value.as_str())));
        let text = self.send(Method::GET, &format!("?{}", query(&fields)), None).await?.text().await?;
        match dialect {
            Dialect::Azure => parse::<AzurePage>(&text, "EnumerationResults").map(AzurePage::into_page),
            _ => parse::<S3Page>(&text, "ListBucketResult")?.into_page(),
        }
    }
}

/// Every field of a page may be absent, so only its `root` tells it from another document.
fn parse<'a, T: Deserialize<'a>>(text: &'a str, root: &str) -> Result<T, Failure> {
    let page = quick_xml::de::from_str(text).ok().filter(|_| text.contains(root));
    page.ok_or_else(Failure::cut_short)
}

fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Page {
    #[serde(default)]
    contents: Vec<S3Object>,
    #[serde(default)]
    common_prefixes: Vec<S3Folder>,
    encoding_type: Option<String>,
    is_truncated: Option<bool>,
    next_continuation_token: Option<String>,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Object {
    key: String,
    size: u64,
    e_tag: Option<String>,
    last_modified: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct S3Folder {
    prefix: String,
}

impl S3Page {
    fn into_page(self) -> Result<Page, Failure> {
        let is_escaped = self.encoding_type.as_deref() == Some("url");
        let plain = |key: String| if is_escaped { unescaped(&key.replace('+', " ")) } else { key };
        let entry = |object: S3Object| Entry {
            key: plain(object.key),
            size: object.size,
            etag: object.e_tag,
            modified: object.last_modified.as_deref().and_then(time_of).map(seconds_since_1970),
        };
        let entries: Vec<_> = self.contents.into_iter().map(entry).collect();
        let folders: Vec<_> = self.common_prefixes.into_iter().map(|folder| plain(folder.prefix)).collect();
        let next = match self.next_continuation_token.filter(|token| !token.is_empty()) {
            Some(token) => Some(("continuation-token", token)),
            // A server that knows only the first version of the listing goes on after a key.
            None if self.is_truncated == Some(true) => {
                let last = || entries.iter().map(|entry| &entry.key).chain(&folders).max().cloned();
                let marker = self.next_marker.filter(|marker| !marker.is_empty()).map(plain).or_else(last);
                Some(("marker", marker.ok_or(Failure::Unexpected)?))
            }
            None => None,
        };
        Ok(Page { entries, folders, next })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzurePage {
    #[serde(default)]
    blobs: AzureBlobs,
    next_marker: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct AzureBlobs {
    blob: Vec<AzureBlob>,
    blob_prefix: Vec<AzureFolder>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureBlob {
    name: AzureName,
    properties: AzureProperties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureFolder {
    name: AzureName,
}

#[derive(Deserialize)]
struct AzureName {
    #[serde(rename = "@Encoded", default)]
    is_escaped: bool,
    #[serde(rename = "$text", default)]
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AzureProperties {
    #[serde(rename = "Content-Length")]
    size: u64,
    #[serde(rename = "Last-Modified")]
    last_modified: Option<String>,
    etag: Option<String>,
    resource_type: Option<String>,
}

impl AzurePage {
    fn into_page(self) -> Page {
        let plain = |name: AzureName| if name.is_escaped { unescaped(&name.text) } else { name.text };
        let is_file = |blob: &AzureBlob| blob.properties.resource_type.as_deref() != Some("directory");
        let entry = |AzureBlob { name, properties }| Entry {
            key: plain(name),
            size: properties.size,
            etag: properties.etag,
            modified: properties.last_modified.as_deref().and_then(seconds_of),
        };
        Page {
            entries: self.blobs.blob.into_iter().filter(is_file).map(entry).collect(),
            folders: self.blobs.blob_prefix.into_iter().map(|folder| plain(folder.name)).collect(),
            next: self.next_marker.filter(|marker| !marker.is_empty()).map(|marker| ("marker", marker)),
        }
    }
}
