//! Settings for stores in the environment. An empty variable counts as unset.

use std::path::PathBuf;
use std::str::FromStr;

use url::Url;

use crate::error::{Culprit, Error, Result, fault};

pub fn misconfigured(what: &str, fix: &str) -> Error {
    fault!("the settings for {what} are incomplete or invalid"; "{fix}").blaming(Culprit::Machine)
}

pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn is_true(value: &str) -> bool {
    ["true", "1", "yes", "y", "on"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

pub fn is_switched_on(name: &str) -> bool {
    variable(name).is_some_and(|value| is_true(&value))
}

/// `text` as a path, in which a leading `~/` is the home folder.
pub fn path_from(text: &str) -> PathBuf {
    match text.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => text.into(),
    }
}

/// The file that the variable `name` gives, or else `usual`.
pub fn file_named_by(name: &str, usual: &str) -> PathBuf {
    path_from(variable(name).as_deref().unwrap_or(usual))
}

/// The variables that begin with `prefix` and that `object_store` knows, each with its key there.
pub fn library_settings<Key: FromStr>(prefix: &str) -> Vec<(Key, String)> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let setting = |name: String| Some((name.to_ascii_lowercase().parse().ok()?, variable(&name)?));
    names.filter(|name| name.starts_with(prefix)).filter_map(setting).collect()
}

/// `text` as the URL of a server of `store`.
pub fn endpoint(store: &str, text: &str) -> Result<Url> {
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https") && url.query().is_none();
    let fix = "write its endpoint like `https://HOST` or `http://HOST:PORT`";
    Url::parse(text).ok().filter(is_web).ok_or_else(|| misconfigured(store, fix))
}

/// `url` with one more step in its path.
pub fn below(url: &Url, name: &str) -> String {
    format!("{}/{name}", url.as_str().trim_end_matches('/'))
}
