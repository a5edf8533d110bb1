//! Tells a file's format from its first bytes, and where they don't say, from its name.

use crate::error::{Result, bail};
use crate::formats::{arrays, audio, tar};
use crate::storage::input::Input;
use crate::storage::paths::FilePath;

/// The name of a format, and the code that reads the file at `PATH`.
pub type Reader = (&'static str, &'static str);

const TFRECORD: &[Reader] = &[("TFRecord of examples", "read_examples(PATH)"), ("TFRecord", "read_tfrecord(PATH)")];
const ARRAYS: &[Reader] = &[("arrays", "from_slices(load(PATH))"), ("arrays", "from_tensors(load(PATH))")];
const PARQUET: Reader = ("Parquet", "read_parquet(PATH)");
const TAR: Reader = ("WebDataset", "read_tar(PATH)");
const JSONL: Reader = ("JSON Lines", "read_jsonl(PATH)");
const LIBSVM: Reader = ("libsvm", "read_libsvm(PATH)");
const CSV: Reader = ("CSV", "read_csv(PATH)");
const LINES: Reader = ("text", "read_lines(PATH)");
const SOUND: Reader = (
    "audio",
    "list_files(PATH) |> map(path => audio.decode(io.read_file(path), mixed_rates=true)) \
     |> map(clip => {..clip, seconds: audio.duration(clip), channels: shape(clip.audio)[1]})",
);

const HEAD_BYTES: usize = 4096;

/// The readers to try, the likeliest first.
pub fn readers(file: &FilePath) -> Result<&'static [Reader]> {
    let mut head = Vec::new();
    let mut input = Input::sample(file)?;
    if file.extension().is_some_and(|extension| ["zip", "xlsx", "xls", "ods"].contains(&&*extension)) {
        input = input.into_text()?;
    }
    // Damage is for the reader to report.
    _ = input.read_into(&mut head, HEAD_BYTES);
    let name = file.shown.to_lowercase();
    let is_named = |extensions: &[&str]| {
        name.rsplit('/').take(1).flat_map(|name| name.split('.').skip(1)).any(|part| extensions.contains(&part))
    };
    let text: Vec<u8> = head.iter().copied().filter(|&byte| byte != 0 && byte.is_ascii()).collect();
    let line = text.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
    let is_libsvm_pair = |word: &[u8]| {
        word.first().is_some_and(u8::is_ascii_digit) && word.iter().filter(|&&byte| byte == b':').count() == 1
    };
    let is_binary = head.contains(&0) && !matches!(head[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    Ok(match &head[..] {
        _ if tar::begins_archive(&head) => &[TAR],
        [b'P', b'A', b'R', b'1', ..] => &[PARQUET],
        _ if head.starts_with(b"ARROW1") || is_named(&["arrow", "arrows", "feather"]) => {
            &[("Arrow", "read_arrow(PATH)")]
        }
        _ if head.starts_with(b"MMIDIDX") => &[("Megatron's token ids", "read_megatron(PATH)")],
        _ if audio::begins_sound(&head) => &[SOUND],
        _ if arrays::Format::of_content(&head).is_some() || is_named(&["npy", "npz", "safetensors", "mtx"]) => ARRAYS,
        // A record's length is eight bytes, and text has no run of zeros.
        [_, _, _, _, 0, 0, 0, 0, ..] => TFRECORD,
        _ if is_named(&["tfrecord", "tfrecords"]) => TFRECORD,
        _ if is_binary => {
            bail!("{file} holds binary data in no format that `inspect` knows"; "read it with `io.read_file` or `read_fixed_records`")
        }
        _ if is_named(&["parquet"]) => &[PARQUET],
        _ if is_named(&["csv", "tsv"]) => &[CSV],
        _ if is_named(&["jsonl", "ndjson", "json"]) => &[JSONL],
        _ if is_named(&["svm", "libsvm"]) => &[LIBSVM],
        _ if line.starts_with(b"{") || line.starts_with(b"[") => &[JSONL, LINES],
        _ if line.split(|&byte| byte == b' ').skip(1).take(2).any(is_libsvm_pair) => &[LIBSVM, LINES],
        _ if line.contains(&b'\t')
            || (!is_named(&["txt", "md", "log"]) && line.iter().any(|byte| b",;|".contains(byte))) =>
        {
            &[CSV, LINES]
        }
        _ => &[LINES],
    })
}
