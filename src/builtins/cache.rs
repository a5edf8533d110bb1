//! Keeping a pass for later ones.

use std::sync::Arc;

use super::stages::reshaping;
use crate::engine::{Dataset, Stage, stages};
use crate::error::Result;
use crate::formats::paths::FilePath;
use crate::interp::{Builtin, Call};

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: r#"cache(dataset, filename="", key=none)"#,
    doc: "Keeps the first whole pass, in memory or in a file, and replays it in every epoch; `key` stands for what Python functions do.",
    example: "from_range(3) |> map(x => x * x) |> cache |> repeat(2)",
    run: |call| reshaping(call, cache),
}];

fn cache(call: &mut Call, input: &Dataset) -> Result<Stage> {
    let shown: Arc<str> = call.arg::<String>("filename")?.into();
    if shown.is_empty() {
        return Ok(stages::cache(input));
    }
    let path = FilePath { actual: call.path("filename")?.base.join(&*shown), shown };
    stages::cache_in_file(input, path, call.provenance(input, call.value("key"))?, call.warner())
}
