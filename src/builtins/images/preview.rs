//! Looking at a pipeline's images.

use super::tiles;
use crate::builtins::files::write::destination;
use crate::error::{Result, ensure, fault};
use crate::formats::image::png;
use crate::interp::{Builtin, Call, Value};
use crate::plan::Dataset;
use crate::storage::atomic::write_whole;
use crate::tensor::ops::image::sheet::contact_sheet;

const MOST_IMAGES: usize = 1024;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "preview(dataset, path=none, count=16, tokenizer=none)",
    doc: "Writes the first images of a dataset with their boxes and masks, or its sounds, batched or not, to a PNG as a contact sheet; or with a `tokenizer`, prints its first rows of tokens.",
    example: r#"list_files("data/shapes/*/*.png") |> map(io.read_file) |> map(io.decode_png) |> preview("out/sheet.png")"#,
    run: preview,
}];

fn preview(call: &mut Call) -> Result<Value> {
    let (dataset, count): (Dataset, _) = (call.arg("dataset")?, call.positive("count")?);
    if call.has("tokenizer") {
        return crate::builtins::text::preview::preview_tokens(call, &dataset, count);
    }
    ensure!(call.has("path"), "`preview` has nowhere to show this"; "pass the path of a PNG, or for tokens `tokenizer=`");
    let path = destination(call, "path")?.path();
    if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("png")) {
        return Err(call.blame("path", fault!("a contact sheet is a PNG"; "end its name in `.png`")));
    }
    ensure!(count <= MOST_IMAGES, "{count} images are too many for one sheet"; "use at most {MOST_IMAGES}");
    if dataset.spec().is_ranked() {
        tiles::check(dataset.spec())?;
    }
    let Some(reader) = call.open(&dataset)? else { return Ok(Value::None) };
    let (mut elements, mut images) = (reader.elements(count as u64), Vec::new());
    while images.len() < count
        && let Some(element) = elements.next().transpose()?
    {
        images.extend(tiles::tiles(&element, count - images.len())?);
    }
    ensure!(!images.is_empty(), "the dataset has no image to show"; "check its source and its filters");
    write_whole(&path, &png::encode(&contact_sheet(&images))?).map(|()| Value::None)
}
