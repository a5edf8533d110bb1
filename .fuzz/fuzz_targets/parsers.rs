//! Feeds each input to the parser that the variable `PARSER` names. Any answer or error will do, but no panic.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use tempfile::TempDir;
use tfpipe::Script;

/// The name of each parser, which is also its file's extension, and the code that reads the file at `path`.
const READERS: [(&str, &str); 11] = [
    ("tar", "read_tar(path)"),
    ("csv", "read_csv(path)"),
    ("jsonl", "read_jsonl(path)"),
    ("svm", "read_libsvm(path)"),
    ("tfrecord", "read_examples(path)"),
    ("example", "io.parse_example(io.read_file(path), {id: int64[?], name: string[?], home: float32[?]})"),
    ("tensor", "io.parse_tensor(io.read_file(path), string)"),
    ("npy", "load(path)"),
    ("npz", "load(path)"),
    ("mtx", "load(path)"),
    ("safetensors", "load(path)"),
];

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("set PARSER to `script` or a format"));
static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

fn script(input: &[u8]) -> Script {
    if *PARSER == "script" {
        // The unknown name lets the text be parsed and resolved, and keeps it from being run.
        return Script::new(format!("no_such_name\n{}", String::from_utf8_lossy(input)));
    }
    let (_, code) = READERS.iter().find(|(name, _)| *name == *PARSER).expect("a known PARSER");
    let path: PathBuf = FOLDER.path().join("input").with_extension(&*PARSER);
    std::fs::write(&path, input).unwrap();
    Script::new(format!("param path\n{code}")).set("path", path.to_str().unwrap())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(elements) = script(input).threads(1).compile().and_then(|pipeline| pipeline.epoch(0)) {
        elements.take(10_000).for_each(drop);
    }
});
