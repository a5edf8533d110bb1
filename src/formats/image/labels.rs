//! Images that have boxes drawn on them, and how each must be decoded for its boxes to fit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};

use super::Options;
use super::orientation::{UPRIGHT, swaps_sides};
use crate::error::{Culprit, Result, ensure, fault};
use crate::storage::input::read_whole;
use crate::storage::paths::{ByPath, FilePath, Listing};

/// What an image's boxes were drawn on.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub enum Canvas {
    /// It has none.
    #[default]
    None,
    /// The script handles boxes, but it isn't known which image this is.
    Unknown,
    /// The image as a viewer shows it.
    AsShown,
    /// The image in a position that gives it this height and width.
    Sized([usize; 2]),
}

impl Canvas {
    /// Whether to turn an image, whose stored height and width are `sides`, as its `orientation` says.
    pub(super) fn orients(self, sides: [usize; 2], orientation: u8, options: Options) -> Result<bool> {
        let Canvas::Sized(stated) = self else {
            if self == Canvas::Unknown && options.orients.is_none() && (UPRIGHT + 1..=8).contains(&orientation) {
                let error = fault!(
                    "this image has an EXIF orientation, and it is unknown which way up any boxes were drawn on it";
                    "pass `apply_exif_orientation=true` if they were drawn in a viewer, or else `false`; or read the \
                     `path` that `read_coco` or `read_yolo` gives, and decode it in the same function"
                );
                return Err(error.blaming(Culprit::Script));
            }
            return Ok(options.orients.unwrap_or(self == Canvas::AsShown));
        };
        let shrunk = stated.map(|side| side.div_ceil(options.jpeg.ratio as usize));
        let fits = |orients: bool| {
            let result = if orients && swaps_sides(orientation) { [sides[1], sides[0]] } else { sides };
            result == stated || result == shrunk
        };
        let orients = options.orients.unwrap_or(fits(true));
        if !fits(orients) && fits(!orients) {
            let error = fault!(
                "with `apply_exif_orientation={orients}` this image lies on its side, by the size that its \
                 annotations state";
                "leave that argument out, and each image is turned as its boxes need"
            );
            return Err(error.blaming(Culprit::Script));
        }
        ensure!(
            fits(orients),
            "this image has a height and width of {sides:?}, but its boxes were drawn at a size of {stated:?}";
            "use the images that were annotated; or if you rescale the boxes, pass `check_sizes=false` to `read_coco`"
        );
        Ok(orients)
    }
}

/// The images that a run's readers of annotations have named, by path.
#[derive(Default)]
pub struct Canvases {
    by_path: RwLock<ByPath<Canvas>>,
    /// Whether the script has boxes or keypoints, from anywhere.
    has_places: AtomicBool,
}

impl Canvases {
    /// `canvas_at` is given a position among the `images`.
    pub fn add(&self, images: &Listing, canvas_at: impl Fn(usize) -> Canvas + Send + Sync + 'static) {
        self.has_places.store(true, Ordering::Relaxed);
        self.by_path.write().unwrap_or_else(PoisonError::into_inner).add(images, canvas_at);
    }

    /// Call it with the names of the fields of a record that the script handles.
    pub fn note_fields<'a>(&self, mut names: impl Iterator<Item = &'a str>) {
        if names.any(|name| matches!(name, "boxes" | "keypoints")) {
            self.has_places.store(true, Ordering::Relaxed);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_path.read().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// An image that no reader has named may yet have boxes: those of a table, or its own under another path.
    pub fn of(&self, path: Option<&str>) -> Canvas {
        if !self.has_places.load(Ordering::Relaxed) {
            return Canvas::None;
        }
        let by_path = self.by_path.read().unwrap_or_else(PoisonError::into_inner);
        let find = |path: &str| by_path.get(path);
        path.and_then(|path| find(path).or_else(|| find(path.strip_prefix("./")?))).unwrap_or(Canvas::Unknown)
    }
}

/// An object in an image. What the numbers of its box mean depends on the format.
pub struct Labelled {
    pub label: i64,
    pub bbox: [f32; 4],
}

pub(super) fn text_of(file: &FilePath) -> Result<String> {
    let bytes = read_whole(file)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "{file} is not UTF-8"; "save it as that");
    Ok(text.into_owned())
}
