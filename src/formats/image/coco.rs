//! The objects in images, from COCO's one JSON file, with the liberties that tools take in writing it.

use std::collections::HashMap;
use std::fmt;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::labels::{Labelled, text_of};
use crate::error::{Result, bail, ensure, fault};
use crate::storage::paths::FilePath;
use crate::tensor::ops::image::boxes::bounds;
use crate::tensor::ops::image::keypoints::{pairs_by_name, up_down_pairs_by_name};
use crate::tensor::ops::image::outlines::Outline;
use crate::wording::{printable, quoted};

/// A number, also if it was written as text; or text that is no number.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Id {
    Number(i64),
    Text(String),
}

pub struct Image {
    pub id: Id,
    /// With forward slashes.
    pub file_name: String,
    /// Its height and width, if they are stated.
    pub size: Option<[usize; 2]>,
    pub objects: Vec<Object>,
}

pub struct Object {
    /// The box is a left, a top, a width and a height, in pixels.
    pub labelled: Labelled,
    pub is_crowd: bool,
    pub segmentation: Option<Box<RawValue>>,
    /// An x, a y and a visibility for each.
    pub keypoints: Vec<f32>,
}

pub struct Annotations {
    /// In the file's order, with those that have no object.
    pub images: Vec<Image>,
    /// For each label, the keypoints that trade places in a mirror. It lacks the labels whose keypoints have no names.
    pub keypoint_pairs: HashMap<i64, Vec<[usize; 2]>>,
    /// Likewise for a mirror that turns the image upside down.
    pub keypoint_pairs_up_down: HashMap<i64, Vec<[usize; 2]>>,
}

#[derive(Deserialize)]
struct Contents {
    images: Vec<ImageEntry>,
    /// The file of a test split has none.
    annotations: Option<Vec<ObjectEntry>>,
    categories: Option<Vec<CategoryEntry>>,
}

#[derive(Deserialize)]
struct ImageEntry {
    id: Id,
    file_name: Option<String>,
    /// LVIS names its images only by this.
    coco_url: Option<String>,
    height: Option<Number>,
    width: Option<Number>,
}

#[derive(Deserialize)]
struct ObjectEntry {
    image_id: Id,
    category_id: Option<Id>,
    /// None if the key is absent, and empty if it is null.
    #[serde(default, deserialize_with = "null_as_empty")]
    bbox: Option<Vec<Number>>,
    iscrowd: Option<Number>,
    segmentation: Option<Box<RawValue>>,
    keypoints: Option<Vec<Number>>,
}

#[derive(Deserialize)]
struct CategoryEntry {
    id: Id,
    keypoints: Option<Vec<Id>>,
}

pub fn read(file: &FilePath) -> Result<Annotations> {
    let contents: Contents = serde_json::from_str(&text_of(file)?).map_err(|cause| {
        let cause = printable(cause.to_string().as_bytes());
        fault!(
            "cannot read {file} as COCO's annotations: {cause}";
            "name a file of objects, such as `instances_train.json`"
        )
    })?;
    annotations(contents).map_err(|error| error.within(format_args!("in {file}")))
}

fn annotations(contents: Contents) -> Result<Annotations> {
    let mut images: Vec<_> = contents.images.into_iter().map(image).collect::<Result<_>>()?;
    let mut rows = HashMap::with_capacity(images.len());
    for (row, image) in images.iter().enumerate() {
        ensure!(
            rows.insert(image.id.clone(), row).is_none(), "two images have the id {}", image.id; "give each its own"
        );
    }

    let categories = contents.categories.unwrap_or_default();
    let labels = labels(&categories);
    for entry in contents.annotations.unwrap_or_default() {
        let Some(&row) = rows.get(&entry.image_id) else {
            bail!(
                "an annotation is of image {}, which is not listed", entry.image_id;
                "list the image, or remove the annotation"
            )
        };
        let image = &mut images[row];
        let object = object(entry, &labels).map_err(|error| error.within(format_args!("for image {}", image.id)))?;
        image.objects.extend(object);
    }

    let objects = images.iter().flat_map(|image| &image.objects).filter(|object| !object.keypoints.is_empty());
    let point_counts: HashMap<_, _> =
        objects.map(|object| (object.labelled.label, object.keypoints.len() / 3)).collect();
    let names_of = |category: &CategoryEntry| {
        let label = labels[&category.id];
        let names: Vec<_> = category.keypoints.iter().flatten().map(Id::text).collect();
        // With more or fewer names than points, some sides are unknown.
        point_counts.get(&label).is_none_or(|&count| count == names.len()).then_some(())?;
        Some((label, names))
    };
    let mut keypoint_pairs = HashMap::new();
    let mut keypoint_pairs_up_down = HashMap::new();
    for (label, names) in categories.iter().filter_map(names_of) {
        let Some(pairs) = pairs_by_name(&names) else { continue };
        keypoint_pairs_up_down.insert(label, up_down_pairs_by_name(&names).unwrap_or_else(|| pairs.clone()));
        keypoint_pairs.insert(label, pairs);
    }
    Ok(Annotations { images, keypoint_pairs, keypoint_pairs_up_down })
}

fn image(entry: ImageEntry) -> Result<Image> {
    let Some(file_name) = entry.file_name.or(entry.coco_url) else {
        bail!("image {} has no `file_name`", entry.id; "give it the name of its file")
    };
    let size = [entry.height, entry.width].map(|side| side.map_or(0, |side| side.0 as usize));
    Ok(Image {
        id: entry.id,
        file_name: file_name.replace('\\', "/"),
        size: Some(size).filter(|size| !size.contains(&0)),
        objects: vec![],
    })
}

/// A category's label is its id, or its position in the list if some id is text.
fn labels(categories: &[CategoryEntry]) -> HashMap<&Id, i64> {
    let has_text = categories.iter().any(|category| matches!(category.id, Id::Text(_)));
    let label = |id: &Id, position| match id {
        Id::Number(number) if !has_text => *number,
        _ => position,
    };
    categories.iter().zip(0..).map(|(category, position)| (&category.id, label(&category.id, position))).collect()
}

/// None for an entry with an empty box and no shape, by which tools mark an image that has no objects.
fn object(entry: ObjectEntry, labels: &HashMap<&Id, i64>) -> Result<Option<Object>> {
    let keypoints: Vec<_> = entry.keypoints.iter().flatten().map(|number| number.0 as f32).collect();
    ensure!(keypoints.len().is_multiple_of(3), "keypoints aren't triples"; "give each an x, a y and a visibility");
    let bbox = match entry.bbox.as_deref() {
        Some(&[left, top, width, height]) => [left.0, top.0, width.0, height.0],
        Some([]) | None => match box_of_shape(entry.segmentation.as_deref(), &keypoints)? {
            Some(bbox) => bbox,
            None if entry.bbox.is_some() => return Ok(None),
            None => bail!(
                "an annotation has no `bbox`, outline or keypoints";
                "name a file of objects, such as `instances_train.json`; for captions or classes, use `io.decode_json`"
            ),
        },
        Some(other) => bail!("a box has {} numbers", other.len(); "give it a left, a top, a width and a height"),
    };
    let label = match &entry.category_id {
        Some(id) if let Some(&label) = labels.get(id) => label,
        Some(Id::Number(number)) if labels.keys().all(|id| matches!(id, Id::Number(_))) => *number,
        Some(id) => bail!("an annotation is of category {id}, which is not listed"; "add it to `categories`"),
        None => bail!("an annotation has no `category_id`"; "give it one"),
    };
    Ok(Some(Object {
        labelled: Labelled { label, bbox: bbox.map(|number| number as f32) },
        is_crowd: entry.iscrowd.is_some_and(|flag| flag.0 != 0.0),
        segmentation: entry.segmentation,
        keypoints,
    }))
}

/// The box around an outline, or else around the keypoints that are marked.
fn box_of_shape(outline: Option<&RawValue>, keypoints: &[f32]) -> Result<Option<[f64; 4]>> {
    let mut points =
        outline.map(|text| Outline::parse(text.get().as_bytes())).transpose()?.map_or(vec![], |own| own.corners());
    if points.is_empty() {
        let marked = keypoints.as_chunks().0.iter().filter(|[_, _, visibility]| *visibility > 0.0);
        points.extend(marked.map(|&[x, y, _]| [f64::from(x), f64::from(y)]));
    }
    let [left, top, right, bottom] = bounds(points.iter().copied());
    Ok((!points.is_empty()).then_some([left, top, right - left, bottom - top]))
}

impl Id {
    pub fn text(&self) -> String {
        match self {
            Id::Number(number) => number.to_string(),
            Id::Text(text) => text.clone(),
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Id::Number(number) => number.fmt(f),
            Id::Text(text) => f.write_str(&quoted(text.as_bytes())),
        }
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Id, D::Error> {
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::Number(number) if let Some(number) = number.as_i64() => return Ok(Id::Number(number)),
            // pandas writes the ids of a column that has gaps as `1.0`.
            serde_json::Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
            serde_json::Value::String(text) => text,
            _ => return Err(de::Error::custom("an id must be a number or text")),
        };
        // Text such as "007" is a name, and would be lost in a number.
        let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        Ok(number.map_or(Id::Text(text), Id::Number))
    }
}

/// A number, also if it was written as text or as a bool.
#[derive(Clone, Copy)]
struct Number(f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        deserializer.deserialize_any(NumberVisitor).map(Number)
    }
}

struct NumberVisitor;

impl Visitor<'_> for NumberVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_bool<E>(self, value: bool) -> Result<f64, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        let number = text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

fn null_as_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Number>>, D::Error> {
    Option::deserialize(deserializer).map(|numbers| Some(numbers.unwrap_or_default()))
}
