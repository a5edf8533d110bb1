//! A folder as one table, as Spark, Hive and Dask write it.

use super::{FilePath, walk};
use crate::error::{Result, bail, ensure};
use crate::storage::logged_tables;
use crate::wording::quoted;

/// Whether writers of tables keep notes under `name`, and no rows.
pub fn is_bookkeeping(name: &str) -> bool {
    let is_marker = ["_SUCCESS", "_metadata", "_common_metadata", "_temporary", "__MACOSX"].contains(&name);
    is_marker
        || ["_committed", "_started"].iter().any(|start| name.starts_with(start))
        || [".crc", "_$folder$"].iter().any(|end| name.ends_with(end))
}

/// The files under `folder` at any depth, sorted. They are of one kind, and there is at least one.
pub fn data_files(folder: &FilePath) -> Result<Vec<FilePath>> {
    let files = walk::matches(&format!("{}/", folder.shown.trim_end_matches('/')), &folder.actual, &["**"])?;
    as_table(folder, files)
}

/// Those of all the `files` under `folder` that hold its rows.
pub fn as_table(folder: &FilePath, mut files: Vec<FilePath>) -> Result<Vec<FilePath>> {
    logged_tables::refuse(&folder.shown, &files)?;
    let shown = format!("{}/", folder.shown.trim_end_matches('/'));
    files.retain(|file| !file.shown[shown.len()..].split('/').any(is_bookkeeping));
    files.sort_by(|a, b| a.shown.cmp(&b.shown));
    ensure!(!files.is_empty(), "the folder {folder} has no files"; "check that its writer has finished");
    if let Some(other) = files.iter().find(|file| kind(file) != kind(&files[0])) {
        let example = format!("{shown}**/*.{}", files[files.len() / 2].extension().unwrap_or_default());
        bail!(
            "the folder {folder} has files of several kinds, such as {} and {other}", files[0];
            "choose among them with a glob, as in {}", quoted(example.as_bytes())
        );
    }
    Ok(files)
}

fn kind(file: &FilePath) -> Option<String> {
    file.extension()
        .filter(|extension| !extension.bytes().all(|byte| byte.is_ascii_digit()) && !extension.contains('-'))
}
