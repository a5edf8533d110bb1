//! Tables that keep a log. Their deleted rows lie among the live ones, and only the log tells them apart.

use std::collections::BTreeSet;
use std::path::Path;

use super::paths::{self, FilePath, Listing, fixed_folders};
use super::remote::redacted;
use crate::error::{Culprit, Result, fault};
use crate::wording::quoted;

/// A glob for the log within a table's folder, and the kind of table that has it.
const LOGS: [(&str, &str); 3] =
    [("_delta_log/*", "a Delta Lake"), (".hoodie/*", "a Hudi"), ("metadata/*.metadata.json*", "an Iceberg")];
/// Each look into a store costs requests.
const MOST_FOLDERS_IN_A_STORE: usize = 4;

/// Refuses the `files` that a glob or a folder stands for, if they are those of such a table.
pub fn refuse(pattern: &str, listing: &Listing) -> Result<()> {
    let files = listing.named_with(&[".parquet"]);
    let is_parquet = |file: &&FilePath| file.name().ends_with(".parquet") && !file.shown.contains("_delta_log/");
    let Some(first) = files.iter().find(is_parquet).filter(|file| file.object.is_none() || repays_requests(file))
    else {
        return Ok(());
    };
    let mut one_of_each_folder: Vec<_> = files.iter().filter(is_parquet).collect();
    one_of_each_folder.dedup_by_key(|file| file.actual.parent());
    let tables = one_of_each_folder.into_iter().flat_map(|file| possible_tables(pattern, file));
    let tables: BTreeSet<_> = tables.collect();
    let most = if first.object.is_some() { MOST_FOLDERS_IN_A_STORE } else { usize::MAX };
    for table in tables.into_iter().take(most) {
        let has = |log: &str| {
            let glob = format!("{}/{log}", glob::Pattern::escape(&table));
            // Keys that may not list here have nothing more to tell.
            paths::list(glob.as_bytes(), Path::new("")).is_ok()
        };
        if let Some((_, kind)) = LOGS.iter().find(|(log, _)| has(log)) {
            let error = fault!(
                "{} is {kind} table, whose files also hold deleted rows", quoted(&redacted(table.as_bytes()));
                "export it as plain Parquet, or pass the list of its live files that its own library gives"
            );
            return Err(error.blaming(Culprit::Machine));
        }
    }
    Ok(())
}

/// Whether an object is in a bucket, and is named as such tables name their files: as a part, or by a UUID.
fn repays_requests(file: &FilePath) -> bool {
    let is_uuid_start = |pair: &[&str]| [pair[0].len(), pair[1].len()] == [8, 4];
    let words: Vec<_> = file.name().split(['-', '_']).collect();
    let is_in_bucket = !["http", "hf:"].iter().any(|scheme| file.shown.starts_with(scheme));
    is_in_bucket && (words[0] == "part" || words.windows(2).any(is_uuid_start))
}

/// The folders above `file` that could be its table's: all that the pattern leaves open, and above those, as long as
/// they are named as a table's inner folders are.
fn possible_tables(pattern: &str, file: &FilePath) -> Vec<String> {
    let open_folders = file.shown.get(fixed_folders(pattern).len()..).unwrap_or_default().matches('/').count();
    let Some(folder) = file.actual.parent() else { return vec![] };
    if file.object.is_some() {
        return tables_from(folder, open_folders);
    }
    // A link may lead into a table, and a table's own folders may be links.
    let folder = Path::new(".").join(folder);
    let folders = [std::path::absolute(&folder), folder.canonicalize()];
    folders.iter().flatten().flat_map(|folder| tables_from(folder, open_folders)).collect()
}

fn tables_from(innermost: &Path, open_folders: usize) -> Vec<String> {
    let mut tables = Vec::new();
    for (depth, folder) in innermost.ancestors().enumerate() {
        let Some(name) = folder.file_name().map(|name| name.to_string_lossy()) else { break };
        if !name.contains('=') {
            tables.push(folder.to_string_lossy().into_owned());
            if depth >= open_folders && name != "data" {
                break;
            }
        }
    }
    tables.retain(|table| !table.ends_with(':'));
    tables
}
