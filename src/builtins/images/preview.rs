//! Looking at a pipeline's images.

use crate::builtins::files::write::destination;
use crate::error::{Result, ensure, fault};
use crate::formats::image::png;
use crate::interp::{Builtin, Call, Value};
use crate::plan::{Dataset, ElementSpec, Item, ItemSpec};
use crate::storage::atomic::write_whole;
use crate::tensor::ops::image::sheet::contact_sheet;
use crate::tensor::{Dense, Kind, TensorSpec};

const MOST_IMAGES: usize = 1024;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "preview(dataset, path=none, count=16, tokenizer=none)",
    doc: "Writes the first images of a dataset, batched or not, to a PNG as a contact sheet; or with a `tokenizer`, prints its first rows of tokens.",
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
        image_leaf(dataset.spec())?;
    }
    let Some(reader) = call.open(&dataset)? else { return Ok(Value::None) };
    let (mut elements, mut images) = (reader.elements(count as u64), Vec::new());
    while images.len() < count
        && let Some(element) = elements.next().transpose()?
    {
        let Item::Tensor(found) = element.leaves()[image_leaf(&element.map(Item::spec))?] else { continue };
        images.extend(each_image(found.flat_values()).take(count - images.len()));
    }
    ensure!(!images.is_empty(), "the dataset has no image to show"; "check its source and its filters");
    write_whole(&path, &png::encode(&contact_sheet(&images))?).map(|()| Value::None)
}

/// The position of the first leaf that has channels; failing that, of the first grey image with no channel axis.
fn image_leaf(spec: &ElementSpec) -> Result<usize> {
    let find = |fits: fn(&[Option<usize>]) -> bool| {
        spec.leaves().iter().position(|leaf| match leaf {
            ItemSpec::Tensor(TensorSpec { kind: Kind::Dense, dtype, shape, .. }) => {
                dtype.is_number() && shape.dims().is_ok_and(fits)
            }
            _ => false,
        })
    };
    find(|dims| matches!(dims, [_, _, None | Some(1..=4)] | [_, _, _, None | Some(1..=4)] | [_, Some(1 | 3), _, _]))
        .or_else(|| find(|dims| matches!(dims.len(), 2 | 3)))
        .ok_or_else(
            || fault!("there is no image in {spec}"; "decode it with `io.decode_image`, to [height, width, channels]"),
        )
}

/// Each as `[height, width, channels]`, even if its channels come first, as PyTorch has them.
fn each_image(found: &Dense) -> impl Iterator<Item = Dense> {
    let ([count, height, width, channels], has_planes) = match *found.shape() {
        [height, width] => ([1, height, width, 1], false),
        [height, width, channels @ ..=4] => ([1, height, width, channels], false),
        [3, height, width] => ([1, height, width, 3], true),
        [count, height, width] => ([count, height, width, 1], false),
        [count, height, width, channels @ ..=4] => ([count, height, width, channels], false),
        [count, channels, height, width] => ([count, height, width, channels], true),
        _ => ([0; 4], false),
    };
    let (values, pixels) = (found.clone().reshaped(&[found.size()]), height * width);
    (0..count).filter(move |_| pixels * channels > 0).map(move |image| {
        let place = |at: usize| {
            image * pixels * channels + if has_planes { at % channels * pixels + at / channels } else { at }
        };
        values.take(&(0..pixels * channels).map(place).collect::<Vec<_>>()).reshaped(&[height, width, channels])
    })
}
