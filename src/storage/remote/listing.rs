//! From a URL to the objects that it means, by the rules of local paths.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};
use glob::{MatchOptions, Pattern};

use super::address::{Address, Scheme, redacted};
use super::client::{Client, Target};
use super::failure::Failure;
use super::object::Object;
use super::{client, hub, lock};
use crate::error::{Result, ensure, fault};
use crate::storage::paths::{FilePath, WILDCARDS, braces, fixed_folders, folder};
use crate::storage::{run_state, shards};
use crate::wording::quoted;

/// Enough for a check to end and its run to begin.
const FRESH: Duration = Duration::from_secs(3);
const LOOKS_AT_ONCE: usize = 64;

fn file(url: &str, object: impl Into<Arc<Object>>) -> FilePath {
    FilePath { shown: url.into(), actual: url.into(), object: Some(object.into()) }
}

fn shown(url: &str) -> String {
    quoted(&redacted(url.as_bytes()))
}

pub fn note_listed(files: &[FilePath]) {
    let objects = files.iter().filter_map(|file| Some((file.shown.clone(), file.object.clone()?)));
    run_state::with(|run| lock(&run.stores.listed).extend(objects));
}

pub fn has_listed() -> bool {
    run_state::with(|run| !lock(&run.stores.listed).is_empty())
}

/// The object as `list_files` found it, if that has named it.
pub fn listed(url: &[u8]) -> Option<FilePath> {
    let url = str::from_utf8(url).ok().filter(|_| super::is_url(url))?;
    run_state::with(|run| lock(&run.stores.listed).get(url).cloned()).map(|object| file(url, object))
}

pub fn expand(pattern: &str) -> Result<Vec<FilePath>> {
    let run = run_state::current();
    lock(&run.stores.recent).retain(|_, (time, _)| time.elapsed() < FRESH);
    if let Some((_, files)) = lock(&run.stores.recent).remove(pattern) {
        return Ok(files);
    }
    let choices = braces::expand(pattern)?.unwrap_or_else(|| vec![pattern.into()]);
    let addresses: Vec<_> = choices.iter().map(|choice| Address::parse(choice)).collect::<Result<_>>()?;
    let client = client()?;
    let mut looks = Vec::new();
    for address in addresses.iter().cloned() {
        let may_be_object = address.scheme == Scheme::Web
            || !(address.key.is_empty() || address.key.ends_with('/') || address.key.contains(['*', '?']));
        let target = may_be_object.then(|| client.target(&address)).transpose()?;
        looks.push(async move { Some(Object::find(address, target?).await) });
    }
    let found: Vec<_> = client.wait(futures_util::stream::iter(looks).buffered(LOOKS_AT_ONCE).collect())?;
    let mut files = Vec::new();
    for ((url, address), found) in choices.iter().zip(&addresses).zip(found) {
        match found {
            Some(Ok(object)) => files.push(file(url, object)),
            None | Some(Err(Failure::Missing)) if address.scheme != Scheme::Web => {
                files.extend(matching(&client, url, address)?)
            }
            _ if url.split('?').next().is_some_and(|path| path.contains('*')) => {
                return Err(
                    fault!("a web server lists no files, so {} can't be matched", shown(url); "name them with braces, as in `part-{{00..15}}.csv`"),
                );
            }
            failure => {
                let failure = failure.and_then(Result::err).unwrap_or(Failure::Missing);
                return Err(failure.error(address.scheme, format_args!("read {}", shown(url))));
            }
        }
    }
    lock(&run.stores.recent).insert(pattern.into(), (Instant::now(), files.clone()));
    Ok(files)
}

/// The object of just this name, if there is one.
pub fn find(url: &str) -> Result<Option<FilePath>> {
    let (address, client) = (Address::parse(url)?, client()?);
    match client.wait(Object::find(address.clone(), client.target(&address)?))? {
        Ok(object) => Ok(Some(file(url, object))),
        Err(Failure::Missing) => Ok(None),
        Err(failure) => Err(failure.error(address.scheme, format_args!("read {}", shown(url)))),
    }
}

/// The objects in the folder at `address`, at any depth or just there.
pub(super) fn objects_in(client: &Client, address: &Address, is_deep: bool) -> Result<Result<Vec<Object>, Failure>> {
    let address = address.with_key(address.key.trim_end_matches('/'));
    if address.scheme == Scheme::Hub {
        return client.wait(hub::list(client.connector(Scheme::Hub)?.0, hub::endpoint()?, address, is_deep));
    }
    let Target { store, path } = client.target(&address)?;
    client.wait(async move {
        let found: Vec<_> = match is_deep {
            true => store.list(Some(&path)).try_collect().await?,
            false => store.list_with_delimiter(Some(&path)).await?.objects,
        };
        // Consoles mark a folder with an empty object of its name.
        let folders: HashSet<_> =
            found.iter().filter_map(|own| Some(own.location.as_ref().rsplit_once('/')?.0)).collect();
        let files = found
            .iter()
            .filter(|own| own.location != path && (own.size > 0 || !folders.contains(own.location.as_ref())));
        Ok(files.map(|own| Object::of(address.with_key(own.location.as_ref()), own)).collect())
    })
}

/// The objects that match `url` as a glob, or lie in it as a folder.
fn matching(client: &Client, url: &str, address: &Address) -> Result<Vec<FilePath>> {
    let is_glob = address.key.contains(WILDCARDS);
    let (prefix, glob) = match is_glob {
        true => (fixed_folders(&address.key).to_owned(), &address.key[fixed_folders(&address.key).len()..]),
        false if address.key.is_empty() => (String::new(), "**"),
        false => (format!("{}/", address.key.trim_end_matches('/')), "**"),
    };
    let pattern = Pattern::new(&if glob.ends_with("**") { format!("{glob}/*") } else { glob.into() })
        .map_err(|bad| fault!("{} in the glob {}", bad.msg, shown(url); "write `**/*.txt` to cross folders, and `[[]` for a bracket"))?;
    let objects = objects_in(client, &address.with_key(&prefix), glob.contains('/') || glob.contains("**"))?;
    let objects = objects.map_err(|failure| failure.error(address.scheme, format_args!("list {}", shown(url))))?;
    let root = url[..url.len() - address.key.len()].trim_end_matches('/');
    let all: Vec<_> =
        objects.into_iter().map(|object| file(&format!("{root}/{}", object.address.key), object)).collect();

    let options =
        MatchOptions { require_literal_separator: true, require_literal_leading_dot: true, ..MatchOptions::new() };
    let start = format!("{root}/{prefix}");
    let is_match =
        |file: &&FilePath| file.shown.strip_prefix(&start).is_some_and(|rest| pattern.matches_with(rest, options));
    let mut files: Vec<_> = all.iter().filter(is_match).cloned().collect();
    ensure!(!files.is_empty(), "no file matches {}", shown(url); "check its spelling; `*` stays in one folder and `**` crosses folders");
    files.sort_by(|a, b| a.shown.cmp(&b.shown));
    shards::refuse_unfinished(&files, &all)?;
    if is_glob {
        return Ok(files);
    }
    folder::as_table(&FilePath::local(url, url), files)
}
