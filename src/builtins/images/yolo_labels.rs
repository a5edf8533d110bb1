//! Where the labels of YOLO's images lie.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::error::{Result, bail};
use crate::storage::paths::{self, Listing};
use crate::wording::quoted;

/// The folders whose twin `labels` is: that of Ultralytics, and that of Darknet.
const IMAGE_FOLDERS: [&str; 2] = ["/images/", "/JPEGImages/"];

/// `path` in the twin of its last folder of images.
fn in_twin(path: &str) -> Option<String> {
    let path = format!("/{path}");
    let places = IMAGE_FOLDERS.iter().filter_map(|folder| path.rsplit_once(folder));
    let (before, after) = places.min_by_key(|(_, after)| after.len())?;
    Some(format!("{before}/labels/{after}")[1..].to_owned())
}

fn without_extension(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(stem, _)| stem)
}

/// The folder of `path` with a final slash, and its own name.
fn folder_and_name(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// Where an image's labels may be: in the twin of its folder, or beside it.
pub fn label_paths(image: &str) -> impl Iterator<Item = String> {
    let beside = format!("{}.txt", without_extension(image));
    in_twin(&beside).into_iter().chain([beside])
}

/// Refuses an image among the `unlabelled` if a file that belongs to no other image seems to hold its labels: one that
/// is spelled otherwise, or lies in a folder above the right one. The image would be taken for a background.
pub fn refuse_misplaced<'a>(unlabelled: impl Iterator<Item = &'a str>, base: &Path) -> Result<()> {
    // For each folder of labels and the folder of its own images, the images to look for, by lower-case name.
    let mut searches = BTreeMap::<(String, &str), FxHashMap<String, &str>>::new();
    for image in unlabelled {
        let (own_folder, name) = folder_and_name(image);
        let above = own_folder.rmatch_indices('/').map(|(slash, _)| &own_folder[..=slash]);
        let twins = above.filter_map(|folder| Some((in_twin(folder)?, folder)));
        for folders in twins.chain([(own_folder.to_owned(), own_folder)]) {
            let names = [name, without_extension(name)].map(|name| (name.to_lowercase(), image));
            searches.entry(folders).or_default().extend(names);
        }
    }
    // A folder that isn't there, or may not be listed, has nothing to tell.
    let list = |folder: &str, glob: &str| {
        let pattern = format!("{}{glob}", glob::Pattern::escape(folder));
        paths::list(pattern.as_bytes(), base).unwrap_or_else(|_| Listing::of([]))
    };
    for ((label_folder, image_folder), images) in searches {
        let labels = list(&label_folder, "*.[tT][xX][tT]");
        let mut by_stem = None;
        for label in labels.paths() {
            let stem = without_extension(folder_and_name(label).1);
            let Some(&image) = images.get(&stem.to_lowercase()) else { continue };
            let by_stem: &FxHashMap<String, String> = by_stem.get_or_insert_with(|| {
                let files = list(image_folder, "*").filter(|path| !path.to_lowercase().ends_with(".txt"));
                files.paths().map(|path| (without_extension(folder_and_name(path).1).into(), path.into())).collect()
            });
            if by_stem.get(stem).is_none_or(|owner| owner == image) {
                let right = label_paths(image).next().unwrap_or_default();
                bail!(
                    "{} seems to hold the labels of {}, which would be read as having no objects",
                    quoted(label.as_bytes()), quoted(image.as_bytes());
                    "move it to {}; or if the image has no objects, put an empty file there", quoted(right.as_bytes())
                );
            }
        }
    }
    Ok(())
}
