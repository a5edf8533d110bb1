//! Keeping a pass for later ones.

use std::sync::Arc;

use super::stages::reshaping;
use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call};
use crate::plan::{CacheFile, Dataset, Kept, Node};
use crate::storage::paths::FilePath;
use crate::storage::remote::is_url;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: r#"cache(dataset, filename="", key=none)"#,
    doc: "Keeps the first whole pass, in memory or in a file, and replays it in every epoch; `key` stands for what Python functions do.",
    example: "from_range(3) |> map(x => x * x) |> cache |> repeat(2)",
    run: |call| reshaping(call, Node::Cache(Kept::default()), cache),
}];

fn cache(call: &mut Call) -> Result<Node> {
    let shown: Arc<str> = call.arg::<String>("filename")?.into();
    if shown.is_empty() {
        return Ok(Node::Cache(Kept::default()));
    }
    ensure!(!is_url(shown.as_bytes()), "a cache can't lie in a store"; "give it a local path, or `write` the elements and read them back");
    let path = FilePath::local(shown.clone(), call.path("filename")?.base.join(&*shown));
    let input: Dataset = call.arg("dataset")?;
    let provenance = call.provenance(input.clone().into(), call.value("key"))?;
    input.spec.map_tensors("cache", |spec| Ok(spec.clone()))?;
    Ok(Node::CacheInFile(CacheFile { path, provenance, warn: call.warner() }))
}
