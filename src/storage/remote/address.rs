//! The spelling of an object's place.

use std::borrow::Cow;

use crate::error::{Result, bail, ensure};
use crate::wording::quoted;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Scheme {
    S3,
    Google,
    Azure,
    Web,
    Hub,
}

impl Scheme {
    pub fn has_buckets(self) -> bool {
        !matches!(self, Scheme::Web | Scheme::Hub)
    }
}

/// A revision on the Hub that begins like this has two slashes of its own. Any other slash must be written `%2F`.
const REFERENCES: [&str; 4] = ["refs/convert/", "refs/pr/", "refs/heads/", "refs/tags/"];

const SCHEMES: [(&str, Scheme); 8] = [
    ("s3", Scheme::S3),
    ("s3a", Scheme::S3),
    ("gs", Scheme::Google),
    ("gcs", Scheme::Google),
    ("az", Scheme::Azure),
    ("https", Scheme::Web),
    ("http", Scheme::Web),
    ("hf", Scheme::Hub),
];

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Address {
    pub scheme: Scheme,
    /// A bucket or container; on the Hub, `[datasets/]OWNER/NAME[@REVISION]`; on the web, the whole URL.
    pub root: String,
    pub key: String,
}

/// Whether `text` begins with any scheme, known or not.
pub fn is_url(text: &[u8]) -> bool {
    let length = text.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    length > 1 && text[length..].starts_with(b"://")
}

/// `text` without the password or the query that a URL may have, either of which may be a secret.
pub fn redacted(text: &[u8]) -> Cow<'_, [u8]> {
    let Some((scheme, rest)) = str::from_utf8(text).ok().filter(|_| is_url(text)).and_then(|url| url.split_once("://"))
    else {
        return text.into();
    };
    if scheme.eq_ignore_ascii_case("hf") {
        return text.into();
    }
    let is_web = scheme.to_ascii_lowercase().starts_with("http");
    let rest = rest.split_once('?').filter(|_| is_web).map_or(rest, |(before, _)| before);
    let user = rest.split('/').next().and_then(|host| host.rfind('@'));
    format!("{scheme}://{}", &rest[user.map_or(0, |at| at + 1)..]).into_bytes().into()
}

impl Address {
    pub fn parse(url: &str) -> Result<Address> {
        let (name, rest) = url.split_once("://").unwrap_or_default();
        let shown = || quoted(&redacted(url.as_bytes()));
        let Some(&(_, scheme)) = SCHEMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
            bail!("{} is in no store that tfp knows", shown(); "use s3://, gs://, az://, https:// or hf://")
        };
        let depth = match scheme {
            Scheme::Web => {
                let is_valid = url::Url::parse(url).is_ok();
                // There is no telling where such a password ends, so none of the URL is shown.
                ensure!(
                    is_valid || !url.contains('@'), "a URL with a password is not valid";
                    "in the password, write `/` as `%2F`, `?` as `%3F` and `#` as `%23`"
                );
                ensure!(is_valid, "{} is not a valid URL", shown(); "check its spelling");
                return Ok(Address { scheme, root: url.into(), key: String::new() });
            }
            Scheme::Hub if rest.starts_with("datasets/") => 3,
            Scheme::Hub => 2,
            _ => 1,
        };
        let from_name = rest.splitn(depth, '/').last().unwrap_or_default();
        let revision = from_name.split_once('@').filter(|(name, _)| scheme == Scheme::Hub && !name.contains('/'));
        let has_slashes = revision.is_some_and(|(_, rest)| REFERENCES.iter().any(|start| rest.starts_with(start)));
        let depth = if has_slashes { depth + 2 } else { depth };
        let parts: Vec<_> = rest.splitn(depth + 1, '/').collect();
        let is_name = |part: &&str| {
            let is_allowed =
                |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c) || scheme == Scheme::Hub && "@%+".contains(c);
            !part.trim_matches('.').is_empty() && part.chars().all(is_allowed)
        };
        let example = if scheme == Scheme::Hub { "datasets/OWNER/NAME" } else { "BUCKET" };
        ensure!(
            parts.get(..depth).is_some_and(|root| root.iter().all(is_name)),
            "{} doesn't begin with a valid name", shown();
            "write it like `{name}://{example}/PATH`, and leave keys to the environment"
        );
        Ok(Address {
            scheme,
            root: parts[..depth].join("/"),
            key: parts.get(depth).copied().unwrap_or_default().into(),
        })
    }

    pub fn with_key(&self, key: &str) -> Address {
        Address { key: key.into(), ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_cut_and_nothing_else_is() {
        let cut = |url: &str| String::from_utf8(redacted(url.as_bytes()).into()).unwrap();
        assert_eq!(cut("https://me:p@ss@host/a@b.csv?signature=1"), "https://host/a@b.csv");
        for same in ["s3://bucket/part-?.csv", "hf://datasets/a/b@v1/*", "what?.txt"] {
            assert_eq!(cut(same), same);
        }
    }
}
