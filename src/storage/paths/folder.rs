//! A folder as one table, as Spark, Hive and Dask write it.

use std::collections::BTreeMap;
use std::path::Path;

use super::{FilePath, Listing, walk};
use crate::error::{Result, bail, ensure};
use crate::storage::logged_tables;
use crate::wording::quoted;

/// The extensions of backups, unfinished copies and notes, which are never the kind to advise.
const LEFTOVERS: [&str; 10] = ["bak", "backup", "log", "md", "md5", "old", "orig", "part", "sha256", "tmp"];

/// Whether writers of tables keep notes under `name`, and no rows.
pub fn is_bookkeeping(name: &str) -> bool {
    let is_marker = ["_SUCCESS", "_metadata", "_common_metadata", "_temporary", "__MACOSX"].contains(&name);
    is_marker
        || ["_committed", "_started"].iter().any(|start| name.starts_with(start))
        || [".crc", "_$folder$"].iter().any(|end| name.ends_with(end))
}

/// The files under `folder` at any depth, sorted. They are of one kind, and there is at least one.
pub fn data_files(folder: &FilePath, base: &Path) -> Result<Listing> {
    rows_among(folder, &walk::matches(base, &format!("{}/", folder.shown.trim_end_matches('/')), &["**"])?)
}

/// Those of all the `files` under `folder` that hold its rows.
pub fn as_table(folder: &FilePath, files: Vec<FilePath>) -> Result<Vec<FilePath>> {
    Ok(rows_among(folder, &Listing::of(files).sorted())?.to_vec())
}

fn rows_among(folder: &FilePath, files: &Listing) -> Result<Listing> {
    logged_tables::refuse(&folder.shown, files)?;
    let shown = format!("{}/", folder.shown.trim_end_matches('/'));
    let files = files.filter(|path| !path[shown.len()..].split('/').any(is_bookkeeping));
    ensure!(!files.is_empty(), "the folder {folder} has no files"; "check that its writer has finished");
    let kind = |position| {
        let is_a_kind =
            |extension: &String| !extension.bytes().all(|byte| byte.is_ascii_digit()) && !extension.contains('-');
        files.extension(position).filter(is_a_kind)
    };
    let first = kind(0);
    if let Some(other) = (1..files.len()).find(|&position| kind(position) != first) {
        let mut counts = BTreeMap::new();
        (0..files.len()).filter_map(kind).for_each(|kind| *counts.entry(kind).or_insert(0) += 1);
        let commonest = counts.iter().max_by_key(|&(kind, count)| (!LEFTOVERS.contains(&&**kind), count));
        let example = format!("{shown}**/*.{}", commonest.map_or("", |(kind, _)| kind));
        bail!(
            "the folder {folder} has files of several kinds, such as {} and {}", files.file(0), files.file(other);
            "choose among them with a glob, as in {}", quoted(example.as_bytes())
        );
    }
    Ok(files)
}
