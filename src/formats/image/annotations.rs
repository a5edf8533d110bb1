//! The objects in images, from COCO's one JSON file or YOLO's text file for each image.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{Result, bail, ensure, fault};
use crate::storage::input::read_whole;
use crate::storage::paths::FilePath;
use crate::wording::{excerpt, printable};

#[derive(Deserialize)]
pub struct Image {
    pub id: i64,
    pub file_name: String,
    #[serde(skip)]
    pub objects: Vec<Object>,
}

#[derive(Default, Deserialize)]
pub struct Object {
    image_id: i64,
    pub category_id: i64,
    pub bbox: [f32; 4],
    #[serde(default)]
    iscrowd: serde_json::Value,
    pub segmentation: Option<Box<RawValue>>,
    #[serde(default)]
    pub keypoints: Vec<f32>,
}

impl Object {
    pub fn is_crowd(&self) -> bool {
        self.iscrowd == 1 || self.iscrowd == true
    }
}

fn text_of(file: &FilePath) -> Result<String> {
    let bytes = read_whole(file)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "{file} is not UTF-8"; "save it as that");
    Ok(text.into_owned())
}

/// In the file's order, with those that have no object.
pub fn coco(file: &FilePath) -> Result<Vec<Image>> {
    #[derive(Deserialize)]
    struct Contents {
        images: Vec<Image>,
        annotations: Vec<Object>,
    }
    let Contents { mut images, annotations } = serde_json::from_str(&text_of(file)?).map_err(|cause| {
        fault!("cannot read {file} as COCO's annotations: {}", printable(cause.to_string().as_bytes()); "name a file of objects, such as `instances_train.json`")
    })?;
    let mut rows = HashMap::with_capacity(images.len());
    for (row, image) in images.iter().enumerate() {
        ensure!(rows.insert(image.id, row).is_none(), "two images in {file} have the id {}", image.id; "give each its own");
    }
    for object in annotations {
        let Some(&row) = rows.get(&object.image_id) else {
            bail!("an annotation in {file} is of image {}, which it doesn't list", object.image_id; "list the image, or remove the annotation")
        };
        images[row].objects.push(object);
    }
    Ok(images)
}

pub fn yolo(file: &FilePath) -> Result<Vec<Object>> {
    // Tools round, so a box may reach a little past the image.
    const SHARES: std::ops::RangeInclusive<f32> = -0.01..=1.01;
    let mut objects = Vec::new();
    for (number, line) in (1..).zip(text_of(file)?.replace("\r\n", "\n").split(['\r', '\n'])) {
        let words = line.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        match words.map(str::parse).collect::<Result<Vec<f32>, _>>().as_deref() {
            Ok([]) => {}
            Ok(&[class, x, y, width, height]) if class >= 0.0 && class.fract() == 0.0 => {
                let bbox = [x, y, width, height];
                ensure!(bbox.iter().all(|share| SHARES.contains(share)), "line {number} of {file} has the box {bbox:?}"; "YOLO's are shares from 0 to 1: divide by the image's sides");
                objects.push(Object { category_id: class as i64, bbox, ..Object::default() });
            }
            _ => {
                bail!("line {number} of {file} is {}", excerpt(line.as_bytes(), 40); "write a class's number, and a box's centre, width and height; outlines and poses aren't read")
            }
        }
    }
    Ok(objects)
}
