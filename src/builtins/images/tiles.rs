//! The pictures that show an element: its images with their annotations, or its sounds.

use crate::error::{Result, fault};
use crate::plan::{Element, ElementSpec, Item, ItemSpec};
use crate::tensor::ops::audio::mono;
use crate::tensor::ops::image::boxes::BoxFormat;
use crate::tensor::ops::image::sheet::{Tile, spectrogram, waveform};
use crate::tensor::{DType, Dense, Kind, Tensor, TensorSpec, Tree};

/// The names of spectrograms, each with the axis that is time.
const SPECTROGRAMS: [(&str, usize); 3] = [("features", 0), ("spectrogram", 0), ("input_features", 1)];

pub fn check(spec: &ElementSpec) -> Result<()> {
    if spec.field("audio").is_some() { Ok(()) } else { image_leaf(spec).map(drop) }
}

fn field(element: &Element, name: &str) -> Option<Tensor> {
    let Tree::Leaf(Item::Tensor(tensor)) = element.field(name)? else { return None };
    (!matches!(tensor, Tensor::Sparse(_))).then(|| tensor.clone())
}

fn row(batch: &Tensor, row: usize) -> Option<Dense> {
    let own = || batch.as_ragged().map_or_else(|| batch.flat_values().row(row).into(), |ragged| ragged.row(row));
    (batch.rank() > 0 && row < batch.rows()).then(own)?.as_dense().cloned()
}

/// Each of a batch, or the one, as float32.
fn examples(tensor: &Tensor, is_batch: bool) -> Vec<Dense> {
    let all: Vec<_> = if is_batch {
        (0..tensor.rows()).filter_map(|at| row(tensor, at)).collect()
    } else {
        vec![tensor.flat_values().clone()]
    };
    all.into_iter()
        .filter(|own| own.dtype().is_number() && own.rank() > 0 && own.size() > 0)
        .map(|own| own.cast(DType::Float32))
        .collect()
}

fn sounds(element: &Element) -> Vec<Tile> {
    let is_batch = |audio: &Tensor| match field(element, "sample_rate") {
        Some(rate) => rate.rank() > 0 && audio.rank() > 0,
        None => audio.rank() > 2 || audio.rank() == 2 && audio.flat_values().row_size() > 8,
    };
    let waves = field(element, "audio").map_or(vec![], |audio| examples(&audio, is_batch(&audio)));
    let named = SPECTROGRAMS.into_iter().find_map(|(name, time_axis)| Some((field(element, name)?, time_axis)));
    let (features, time_axis) =
        named.map_or((vec![], 0), |(own, time_axis)| (examples(&own, own.rank() > 2), time_axis));
    let pair = |at: usize| {
        let wave = waves.get(at).map(|wave| waveform(mono(wave).values()));
        wave.into_iter().chain(features.get(at).filter(|own| own.rank() == 2).map(|own| spectrogram(own, time_axis)))
    };
    (0..waves.len().max(features.len())).flat_map(pair).map(Tile::from).collect()
}

/// `own` gives this image's part of a field.
fn annotated(image: Dense, own: impl Fn(&str) -> Option<Dense>) -> Result<Tile> {
    let (sides, mut tile) = ([image.shape()[0], image.shape()[1]], Tile::from(image));
    let numbers = |name| own(name).filter(|field| field.dtype().is_number());
    let labels = numbers("labels").map_or(vec![], |labels| labels.cast(DType::Int64).ints().to_vec());
    if let Some(boxes) = numbers("boxes").filter(|boxes| boxes.shape().last() == Some(&4)) {
        let unstated = || fault!("nothing says what the numbers of these `boxes` are"; "add a field such as `box_format: \"xyxy\"`");
        let format = BoxFormat::named(own("box_format").ok_or_else(unstated)?.bytes())?;
        let corners = format.read(&boxes, sides.map(|side| side as f64)).into_iter().zip(labels.into_iter().chain(0..));
        let real = corners.filter(|([left, top, right, bottom], _)| left < right && top < bottom);
        tile.boxes =
            real.map(|(own, label)| ([0, 1, 2, 3].map(|at| own[at] / sides[1 - at % 2] as f64), label)).collect();
    }
    let pixels = sides[0] * sides[1];
    if let Some(mask) = numbers("mask").filter(|mask| mask.size() == pixels) {
        tile.classes = Some(mask.cast(DType::Int64).reshaped(&sides));
    } else if let Some(masks) = numbers("masks").filter(|masks| masks.shape().get(1..) == Some(&sides)) {
        let flags = masks.cast(DType::Bool);
        let object = |pixel: usize| flags.bytes().iter().skip(pixel).step_by(pixels).position(|&flag| flag != 0);
        tile.classes =
            Some(Dense::sizes((0..pixels).map(|pixel| object(pixel).map_or(0, |at| at + 1))).reshaped(&sides));
    }
    Ok(tile)
}

/// At most `most` of them.
pub fn tiles(element: &Element, most: usize) -> Result<Vec<Tile>> {
    let mut tiles = if element.field("image").is_some() { vec![] } else { sounds(element) };
    if !tiles.is_empty() || element.field("audio").is_some() {
        tiles.truncate(most);
        return Ok(tiles);
    }
    let images =
        match field(element, "image").filter(|image| matches!(image.rank(), 2..=4) && image.dtype().is_number()) {
            Some(images) => images,
            None if let Item::Tensor(found) = element.leaves()[image_leaf(&element.map(Item::spec))?] => found.clone(),
            None => return Ok(tiles),
        };
    for (at, image) in each_image(images.flat_values()).take(most).enumerate() {
        let part = |name: &str| {
            field(element, name)
                .and_then(|own| if images.rank() == 4 { row(&own, at) } else { own.as_dense().cloned() })
        };
        tiles.push(annotated(image, part)?);
    }
    Ok(tiles)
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
