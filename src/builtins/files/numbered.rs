//! The readers of files whose records are known by number: Arrow, and corpora of token ids.

use std::sync::Arc;

use super::reading::{element_spec, files, files_of_one_split, name_list};
use crate::error::{Result, bail};
use crate::formats::arrow;
use crate::formats::source::Numbered;
use crate::formats::tokenizer::json::Json;
use crate::formats::tokens::{Flat, Megatron};
use crate::interp::{Builtin, Call};
use crate::plan::{ElementSpec, Node, Stage};
use crate::storage::input::read_whole;
use crate::storage::paths::FilePath;
use crate::storage::remote::{self, is_url};
use crate::storage::stamp::Pattern;
use crate::tensor::{DType, TensorSpec};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "read_arrow(path, columns=none)",
        doc: "The rows of Arrow IPC files or streams, or of the folder that Hugging Face's `save_to_disk` made, as records.",
        example: r#"read_arrow("data/harvest.arrow")"#,
        run: |call| {
            let (columns, paths) = (name_list(call, "columns")?, arrow_files(call));
            let records = paths.and_then(|paths| {
                opened(call, &paths, || arrow::read(&paths, columns.as_deref(), &call.session.mapped, &call.warner()))
            });
            call.source(records, ElementSpec::UNKNOWN)
        },
    },
    Builtin {
        signature: "read_megatron(path)",
        doc: "The documents of Megatron's `.idx` and `.bin` files, named by either or by their prefix, as int64 ids.",
        example: r#"read_megatron("data/tokenized/garden")"#,
        run: |call| {
            let pairs = megatron_files(call);
            let records = pairs.and_then(|pairs| {
                opened(call, pairs.as_flattened(), || Ok(Arc::new(Megatron::open(&pairs, &call.session.mapped)?)))
            });
            call.source(records, TensorSpec::dense(DType::Int64, [None]))
        },
    },
    Builtin {
        signature: "read_tokens(path, length, stride=none, dtype=none)",
        doc: "Windows of `length` int64 ids from flat files, as nanoGPT writes them, that begin `stride` apart. Their \
            `dtype` is found if not given.",
        example: r#"read_tokens("data/tokenized/garden.bin", 9, stride=8)"#,
        run: |call| {
            let length = call.positive("length")?;
            let dtype: Option<DType> = call.arg("dtype")?;
            let stride = if call.has("stride") { call.positive("stride")? } else { length };
            if let Some(dtype) = dtype.filter(|dtype| !dtype.is_integer()) {
                bail!("ids can't be {dtype}"; "use uint16 or uint32");
            }
            let paths = files(call, "path");
            let records = paths.and_then(|paths| {
                opened(call, &paths, || Ok(Arc::new(Flat::open(&paths, dtype, length, stride, &call.session.mapped)?)))
            });
            call.source(records, TensorSpec::dense(DType::Int64, [Some(length)]))
        },
    },
];

/// A check leaves alone what opening would use up or download.
fn opened(call: &Call, files: &[FilePath], open: impl FnOnce() -> Result<Arc<dyn Numbered>>) -> Result<Stage> {
    let is_cheap = |file: &FilePath| file.is_regular() && file.object.is_none() && !file.is_named_as_compressed();
    if call.is_checking() && !files.iter().all(is_cheap) {
        return Err(crate::error::Error::not_known_yet("a check doesn't load it"));
    }
    let records = call.consult_files(open)?;
    Ok(Stage::new(Node::Numbered(records.clone()), &[], element_spec(&records.spec())))
}

fn with_text(pattern: &Pattern, text: String) -> Pattern {
    Pattern { text: text.into_bytes().into(), base: pattern.base.clone() }
}

/// The files of several `names`, each by itself. A store is asked about all of them at once.
fn find_each(call: &mut Call, pattern: &Pattern, names: Vec<String>) -> Result<Vec<Vec<FilePath>>> {
    // The run remembers what a pattern has just matched. A failure is met again below, where it is reported.
    if names.len() > 1 && is_url(&pattern.text) {
        _ = call.consult_files(|| remote::side_by_side(&names, |_| true, |name| remote::expand(name)));
    }
    names.into_iter().map(|name| call.find_files(with_text(pattern, name))).collect()
}

fn arrow_files(call: &mut Call) -> Result<Vec<FilePath>> {
    let mut found = Vec::new();
    for pattern in call.paths("path")? {
        let folder = String::from_utf8_lossy(&pattern.text).trim_end_matches('/').to_owned();
        let inside = |name: &str| match format!("{folder}/{name}") {
            path if is_url(path.as_bytes()) => {
                if folder.contains(['*', '?', '{']) {
                    Ok(None)
                } else {
                    remote::find(&path)
                }
            }
            path => Ok(Some(FilePath::local(&*path, pattern.base.join(&path))).filter(FilePath::is_regular)),
        };
        if let Some(splits) = inside("dataset_dict.json")? {
            bail!("{splits} shows that this folder holds several splits"; "name the folder of one, such as `train`");
        }
        // The folder may also hold what `map` has cached, so its own list counts.
        let Some(state) = inside("state.json")? else {
            found.extend(files_of_one_split(call, pattern)?);
            continue;
        };
        let state = Json::parse(&read_whole(&state)?)?;
        let Json::List(listed) = state.get("_data_files") else {
            bail!("its `state.json` lists no files"; "name the `.arrow` files")
        };
        let names = listed.iter().filter_map(|entry| entry.get("filename").text());
        found.extend(find_each(call, &pattern, names.map(|name| format!("{folder}/{name}")).collect())?.concat());
    }
    Ok(found)
}

fn megatron_files(call: &mut Call) -> Result<Vec<[FilePath; 2]>> {
    let mut pairs = Vec::new();
    for pattern in call.paths("path")? {
        let text = String::from_utf8_lossy(&pattern.text);
        let prefix = text.strip_suffix(".bin").or(text.strip_suffix(".idx")).unwrap_or(&text);
        let indexes = files_of_one_split(call, with_text(&pattern, format!("{prefix}.idx")))?;
        let names = indexes.iter().map(|index| format!("{}.bin", index.shown.strip_suffix(".idx").unwrap_or_default()));
        let data = find_each(call, &pattern, names.collect())?;
        pairs.extend(indexes.into_iter().zip(data).map(|(index, data)| [index, data[0].clone()]));
    }
    Ok(pairs)
}
