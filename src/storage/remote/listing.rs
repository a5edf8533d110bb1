//! From a URL to the objects that it means, by the rules of local paths.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt};
use glob::{MatchOptions, Pattern};

use super::address::{Address, Scheme, redacted};
use super::bucket::Bucket;
use super::client::{Client, Service};
use super::failure::Failure;
use super::http::most_requests;
use super::object::Object;
use super::pages::Page;
use super::patience::Patience;
use super::{client, lock};
use crate::error::{Error, Result, bail, ensure, fault};
use crate::storage::paths::{FilePath, NO_MATCH, WILDCARDS, braces, fixed_folders, folder};
use crate::storage::{run_state, shards};
use crate::wording::quoted;

/// Enough for a check to end and its run to begin.
const FRESH: Duration = Duration::from_secs(3);

fn file(url: &str, object: impl Into<Arc<Object>>) -> FilePath {
    FilePath { shown: url.into(), actual: url.into(), object: Some(object.into()) }
}

fn shown(url: &str) -> String {
    quoted(&redacted(url.as_bytes()))
}

pub fn note_listed<'a>(files: impl IntoIterator<Item = &'a FilePath>) {
    let objects = files.into_iter().filter_map(|file| Some((file.shown.clone(), file.object.clone()?)));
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
    let mut files = Vec::new();
    for ((url, address), found) in choices.iter().zip(&addresses).zip(look_up(&client, &choices, &addresses)?) {
        files.extend(meant_by(&client, url, address, found)?);
    }
    lock(&run.stores.recent).insert(pattern.into(), (Instant::now(), files.clone()));
    Ok(files)
}

fn unreadable(url: &str, address: &Address, failure: &Failure) -> Error {
    failure.error(address.scheme, format_args!("read {}", shown(url)))
}

/// What the store says of an object of just some name. None for a name that can only be a glob or a folder.
type Found = Option<Result<Object, Failure>>;

fn look_up(client: &Client, urls: &[String], addresses: &[Address]) -> Result<Vec<Found>> {
    let mut looks = Vec::new();
    for (index, address) in addresses.iter().cloned().enumerate() {
        let may_be_object = address.scheme == Scheme::Web
            || !(address.key.is_empty() || address.key.ends_with('/') || address.key.contains(['*', '?']));
        let target = may_be_object.then(|| client.target(&address)).transpose()?;
        looks.push(async move {
            let Some(target) = target else { return Ok(None) };
            match Object::find(&address, &target).await {
                // The rest would only wait as long for the same failure.
                Err(failure) if failure.may_pass() || failure.refusal().is_none() => Err((index, failure)),
                found => Ok(Some(found)),
            }
        });
    }
    let found = client.wait(futures_util::stream::iter(looks).buffered(most_requests() / 2).try_collect())?;
    found.map_err(|(index, failure)| unreadable(&urls[index], &addresses[index], &failure))
}

/// The object that was `found`, or else those in the folder or the glob that `url` is.
fn meant_by(client: &Client, url: &str, address: &Address, found: Found) -> Result<Vec<FilePath>> {
    let has_buckets = address.scheme.has_buckets();
    let unlisted = |failure: Failure| {
        let error = failure.error(address.scheme, format_args!("list {}", shown(url)));
        match has_buckets && failure.is_forbidden() {
            true => error.with_note("credentials that may only read need each file's name, as in `part-{00..15}.csv`"),
            false => error,
        }
    };
    let files = match found {
        // Some tools mark a folder with an empty object of its name.
        Some(Ok(object)) if object.size == 0 && has_buckets => match matching(client, url, address, false)? {
            Ok(files) if !files.is_empty() => files,
            // With no listing, only its name tells an empty file from a folder whose rows would be lost.
            Err(failure) if !(failure.is_forbidden() && FilePath::local(url, url).extension().is_some()) => {
                return Err(unlisted(failure));
            }
            _ => vec![file(url, object)],
        },
        Some(Ok(object)) => vec![file(url, object)],
        Some(Err(failure)) if address.scheme == Scheme::Web => {
            ensure!(
                !url.split('?').next().is_some_and(|path| path.contains('*')),
                "a web server lists no files, so {} can't be matched", shown(url);
                "name them with braces, as in `part-{{00..15}}.csv`"
            );
            return Err(unreadable(url, address, &failure));
        }
        // Credentials may be good for all that is in a folder, and not for the name of the folder itself.
        Some(Err(failure)) if has_buckets && failure.is_forbidden() => match matching(client, url, address, true)? {
            Ok(files) if !files.is_empty() => files,
            Ok(_) => return Err(unreadable(url, address, &failure)),
            Err(_) => {
                let note = "credentials that may not list are also denied a name that is misspelt, or a folder's";
                return Err(unreadable(url, address, &failure).with_note(note));
            }
        },
        Some(Err(failure)) if !failure.is_missing() => return Err(unreadable(url, address, &failure)),
        Some(Err(_)) if address.key.contains('[') => match matching(client, url, address, false)?.map_err(unlisted)? {
            // As on a disk, a folder that is named like a glob is itself.
            files if !files.is_empty() => files,
            _ => matching(client, url, address, true)?.map_err(unlisted)?,
        },
        _ => matching(client, url, address, true)?.map_err(unlisted)?,
    };
    if files.is_empty() && (address.key.starts_with('/') || address.key.contains("//")) {
        bail!("{NO_MATCH} {}", shown(url); "in a store, a doubled slash is part of the name");
    }
    ensure!(
        !files.is_empty(), "{NO_MATCH} {}", shown(url);
        "check its spelling; `*` stays in one folder and `**` crosses folders"
    );
    Ok(files)
}

/// The object of just this name, if there is one.
pub fn find(url: &str) -> Result<Option<FilePath>> {
    let address = Address::parse(url)?;
    let client = client()?;
    let target = client.target(&address)?;
    let own = address.clone();
    let failure = match client.wait(async move { Object::find(&own, &target).await })? {
        Ok(object) => return Ok(Some(file(url, object))),
        Err(failure) => failure,
    };
    // A bucket denies a missing key to those who may not list it, and so does a web server in front of one.
    let is_absent = match address.scheme {
        _ if !failure.is_forbidden() => failure.is_missing(),
        Scheme::Web => true,
        Scheme::Hub => false,
        _ => match objects_in(&client, &address, false, Patience::for_finding(client.stall()))? {
            Ok(objects) => !objects.iter().any(|object| object.address.key == address.key),
            Err(failure) => failure.is_forbidden(),
        },
    };
    if is_absent { Ok(None) } else { Err(unreadable(url, &address, &failure)) }
}

/// The objects whose keys begin with that of `address`, at any depth or with no further slash.
pub(super) fn objects_in(
    client: &Client,
    address: &Address,
    is_deep: bool,
    patience: Patience,
) -> Result<Result<Vec<Object>, Failure>> {
    let service = client.service(address.scheme)?;
    let address = address.clone();
    client.wait(async move {
        match service {
            Service::Buckets(vendor) => {
                let page = Bucket { vendor, name: address.root.clone() }.list(&address.key, is_deep, patience).await?;
                Ok(without_folder_markers(&address, page))
            }
            Service::Hub(hub) => hub.list(&address, is_deep, patience).await,
            Service::Web(_) => Err(Failure::Unsendable),
        }
    })
}

/// Tools mark the folder `a` with the object `a/` or `a_$folder$`, or with an empty `a`.
fn without_folder_markers(bucket: &Address, page: Page) -> Vec<Object> {
    let Page { entries, folders, .. } = page;
    let empty: HashSet<_> = entries.iter().filter(|entry| entry.size == 0).map(|entry| entry.key.as_str()).collect();
    let keys = entries.iter().map(|entry| &entry.key).chain(&folders);
    let above = keys.flat_map(|key| key.match_indices('/').map(|(slash, _)| &key[..slash]));
    let markers: HashSet<_> = above.filter(|folder| empty.contains(folder)).map(String::from).collect();
    let is_marker = |key: &str| key.ends_with('/') || key.ends_with("_$folder$") || markers.contains(key);
    entries.into_iter().filter(|entry| !is_marker(&entry.key)).map(|entry| Object::listed(bucket, entry)).collect()
}

/// `path` with a plain name for each folder that is called `.` or `..`. In a store those are no hidden folders.
fn without_dots(path: &str) -> String {
    path.split('/').map(|part| if part == "." || part == ".." { "_" } else { part }).collect::<Vec<_>>().join("/")
}

/// The objects that lie in `url` as a folder or, if it `may_be_glob`, that match it. There may be none.
fn matching(
    client: &Client,
    url: &str,
    address: &Address,
    may_be_glob: bool,
) -> Result<Result<Vec<FilePath>, Failure>> {
    let is_glob = may_be_glob && address.key.contains(WILDCARDS);
    let (prefix, glob) = match is_glob {
        true => (fixed_folders(&address.key).to_owned(), &address.key[fixed_folders(&address.key).len()..]),
        false if address.key.trim_end_matches('/').is_empty() => (String::new(), "**"),
        false => (format!("{}/", address.key.trim_end_matches('/')), "**"),
    };
    let pattern = Pattern::new(&if glob.ends_with("**") { format!("{glob}/*") } else { glob.into() }).map_err(|bad| {
        fault!("{} in the glob {}", bad.msg, shown(url); "write `**/*.txt` to cross folders, and `[[]` for a bracket")
    })?;
    let is_deep = glob.contains('/') || glob.contains("**");
    let objects = match objects_in(client, &address.with_key(&prefix), is_deep, Patience::for_finding(client.stall()))?
    {
        Ok(objects) => objects,
        Err(failure) => return Ok(Err(failure)),
    };
    let root = url[..url.len() - address.key.len()].trim_end_matches('/');
    let all: Vec<_> =
        objects.into_iter().map(|object| file(&format!("{root}/{}", object.address.key), object)).collect();
    // As on a disk, a file that is named like a glob is itself.
    if let Some(itself) = all.iter().find(|file| *file.shown == *url) {
        return Ok(Ok(vec![itself.clone()]));
    }

    let options =
        MatchOptions { require_literal_separator: true, require_literal_leading_dot: true, ..MatchOptions::new() };
    let start = format!("{root}/{prefix}");
    let matches = |rest: &str| {
        pattern.matches_with(rest, options) || rest.contains("./") && pattern.matches_with(&without_dots(rest), options)
    };
    let is_match = |file: &&FilePath| file.shown.strip_prefix(&start).is_some_and(matches);
    let mut files: Vec<_> = all.iter().filter(is_match).cloned().collect();
    files.sort_by(|a, b| a.shown.cmp(&b.shown));
    shards::refuse_unfinished(&files, &all)?;
    if is_glob || files.is_empty() {
        return Ok(Ok(files));
    }
    folder::as_table(&FilePath::local(url, url), files).map(Ok)
}
