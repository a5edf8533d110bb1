//! Images with boxes, from COCO's and YOLO's annotations.

use std::collections::{BTreeSet, HashMap};

use rustc_hash::FxHashMap;

use super::labelled::{below, media, or_unknown, records, strings};
use super::yolo_labels::{label_paths, refuse_misplaced};
use crate::builtins::files::reading::{files, for_each_pattern, listing_of_one_split};
use crate::error::{Error, Result, bail, ensure};
use crate::formats::image::coco::{self, Id};
use crate::formats::image::labels::{Canvas, Labelled};
use crate::formats::image::yolo::{self, Lines};
use crate::interp::{Builtin, Call};
use crate::interrupt;
use crate::plan::Stage;
use crate::storage::paths::{FilePath, Listing, is_no_match};
use crate::storage::remote::is_url;
use crate::storage::splits::Split;
use crate::storage::stamp::{Pattern, Taken};
use crate::storage::{parallel, splits};
use crate::tensor::ops::image::roles::words;
use crate::tensor::{Column, Dense, Ragged};
use crate::wording::quoted;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "read_coco(annotations, images, check_sizes=true)",
        doc: "For each image of a COCO file, its path in the folder `images`, and its objects' boxes, labels, outlines and keypoints.",
        example: r#"read_coco("data/scenes/coco.json", "data/scenes/images")"#,
        run: |call| or_unknown(call, read_coco),
    },
    Builtin {
        signature: r#"read_yolo(images, task="detect")"#,
        doc: "For each image, its path, and the boxes and labels in the text file beside it or in the matching `labels` folder.",
        example: r#"read_yolo("data/scenes/images/*")"#,
        run: |call| or_unknown(call, read_yolo),
    },
];

/// `values` has a row for each object, of which each image has so many as `counts` say.
fn per_image(counts: &[usize], values: Dense) -> Column {
    Column::Jagged(Ragged::from_lengths(counts.iter().copied(), values))
}

fn boxes_and_labels(counts: &[usize], objects: &[&Labelled], format: &str) -> Vec<(&'static str, Column)> {
    let boxes = Dense::new(&[objects.len(), 4], objects.iter().flat_map(|object| object.bbox).collect());
    let labels = Dense::vector(objects.iter().map(|object| object.label).collect());
    vec![
        ("boxes", per_image(counts, boxes)),
        ("box_format", Column::Stacked(strings(counts.iter().map(|_| format)))),
        ("labels", per_image(counts, labels)),
    ]
}

fn read_coco(call: &mut Call) -> Result<Stage> {
    let checks_sizes: bool = call.arg("check_sizes")?;
    let [file] = &files(call, "annotations")?[..] else {
        bail!("`annotations` matches several files"; "name one, and `concatenate` the datasets")
    };
    if call.is_checking() && file.size().is_none_or(|size| size > 16 << 20) {
        return Err(Error::not_known_yet("a check doesn't load it"));
    }
    let coco::Annotations { images, keypoint_pairs, keypoint_pairs_up_down } =
        call.consult_files(|| coco::read(file))?;
    ensure!(!images.is_empty(), "{file} lists no images"; "check the path");
    let paths = image_files(call, file, &images)?;
    let canvas = |image: &coco::Image| match image.size {
        Some(size) if checks_sizes && !image.objects.is_empty() => Canvas::Sized(size),
        _ => Canvas::AsShown,
    };
    let canvases: Vec<_> = images.iter().map(canvas).collect();
    call.session.canvases.add(&paths, move |position| canvases[position]);

    let counts: Vec<_> = images.iter().map(|image| image.objects.len()).collect();
    let objects: Vec<_> = images.iter().flat_map(|image| &image.objects).collect();
    let labelled: Vec<_> = objects.iter().map(|object| &object.labelled).collect();
    let crowds = Dense::bools(&[objects.len()], objects.iter().map(|object| object.is_crowd));
    let outlines = objects.iter().map(|object| object.segmentation.as_ref().map_or("[]", |text| text.get()));
    let mut fields = boxes_and_labels(&counts, &labelled, "xywh");
    fields.push(("image_id", Column::Stacked(image_ids(&images))));
    fields.push(("iscrowd", per_image(&counts, crowds)));
    fields.push(("segmentation", per_image(&counts, strings(outlines))));
    if let Some(numbers @ 1..) = objects.iter().map(|object| object.keypoints.len()).max() {
        let padded = objects.iter().flat_map(|object| padded(object.keypoints.iter().copied(), numbers));
        fields.push(("keypoints", per_image(&counts, Dense::new(&[objects.len(), numbers / 3, 3], padded.collect()))));
        fields.extend(pairs_column(&counts, &objects, &keypoint_pairs).map(|column| ("keypoint_pairs", column)));
        if keypoint_pairs_up_down != keypoint_pairs {
            let column = pairs_column(&counts, &objects, &keypoint_pairs_up_down);
            fields.extend(column.map(|column| ("keypoint_pairs_up_down", column)));
        }
    }
    Ok(records(call, &paths, fields))
}

fn padded<T: Default>(values: impl Iterator<Item = T>, length: usize) -> impl Iterator<Item = T> {
    values.chain(std::iter::repeat_with(T::default)).take(length)
}

/// Integers, or text if any id is.
fn image_ids(images: &[coco::Image]) -> Dense {
    let number = |image: &coco::Image| if let Id::Number(number) = image.id { Some(number) } else { None };
    match images.iter().map(number).collect::<Option<Vec<i64>>>() {
        Some(numbers) => Dense::vector(numbers),
        None => strings(images.iter().map(|image| image.id.text())),
    }
}

/// One matrix of pairs for each image, or for each object if the categories differ in them. None unless the names of
/// all keypoints are known, and show some to have sides.
fn pairs_column(
    counts: &[usize],
    objects: &[&coco::Object],
    by_label: &HashMap<i64, Vec<[usize; 2]>>,
) -> Option<Column> {
    let pairs_of = |object: &coco::Object| by_label.get(&object.labelled.label);
    let has_points = |object: &&&coco::Object| object.keypoints.iter().any(|&number| number != 0.0);
    let kinds: BTreeSet<_> = objects.iter().filter(has_points).map(|object| pairs_of(object)).collect::<Option<_>>()?;
    let most = kinds.iter().map(|pairs| pairs.len()).max().filter(|&most| most > 0)?;
    let stacked = |rows: Vec<Option<&Vec<[usize; 2]>>>| {
        // A pair of 0 and 0 swaps nothing.
        let positions =
            rows.iter().flat_map(|pairs| padded(pairs.iter().copied().flatten().flatten().copied(), 2 * most));
        Dense::new(&[rows.len(), most, 2], positions.map(|position| position as i64).collect())
    };
    Some(match kinds.len() {
        1 => Column::Stacked(stacked(vec![kinds.first().copied(); counts.len()])),
        _ => per_image(counts, stacked(objects.iter().map(|object| pairs_of(object)).collect())),
    })
}

/// The file of each image, in the folder that the argument `images` names.
///
/// Tools often write the path that an image had on their own machine, so a name that isn't found as it is written loses
/// its first folders until it is. Splits often use the same names, so it never loses the folder of another split.
fn image_files(call: &mut Call, annotations: &FilePath, images: &[coco::Image]) -> Result<Listing> {
    let (folder, found) = below(call, "images", "**/*")?;
    let below_folder =
        found.paths().zip(0..).filter_map(|(path, position)| Some((path.strip_prefix(&folder)?, position)));
    let present: FxHashMap<&str, usize> = below_folder.collect();
    let own_split = split_of_folder(&folder);
    let mut name_of_each: Vec<Option<&str>> = vec![None; found.len()];
    let mut positions = Vec::with_capacity(images.len());
    for name in images.iter().map(|image| image.file_name.trim_start_matches("./")) {
        let endings = [0].into_iter().chain(name.match_indices('/').map(|(slash, _)| slash + 1));
        let Some((start, &position)) = endings.filter_map(|start| Some((start, present.get(&name[start..])?))).next()
        else {
            bail!(
                "{annotations} lists {}, which is not in {}", quoted(name.as_bytes()), quoted(folder.as_bytes());
                "check `images`"
            )
        };
        ensure!(
            own_split.is_none() || split_of_folder(&name[..start]).is_none_or(|split| Some(split) == own_split),
            "{annotations} lists {}, but {} seems to be of another split",
            quoted(name.as_bytes()), found.file(position);
            "give `images` the folder of the split that these annotations are for"
        );
        let other = *name_of_each[position].get_or_insert(name);
        ensure!(
            other == name,
            "{annotations} lists {} and {}, and both would be {}",
            quoted(other.as_bytes()), quoted(name.as_bytes()), found.file(position);
            "give `images` the folder that these paths start from"
        );
        positions.push(position);
    }
    Ok(found.select(&positions))
}

/// The split that the last two folders of `path` are named for, the nearer first.
fn split_of_folder(path: &str) -> Option<Split> {
    path.rsplit('/').skip(1).take(2).find_map(Split::named_by)
}

/// Whether the two folders above `image` say that it needs no labels, as `images/test` and `test/images` do.
fn is_unlabelled_by_name(image: &str) -> bool {
    const WORDS: [&str; 7] = ["test", "background", "backgrounds", "negative", "negatives", "unlabeled", "unlabelled"];
    let mut words = image.rsplit('/').skip(1).take(2).flat_map(words);
    words.any(|word| WORDS.contains(&&*word))
}

fn read_yolo(call: &mut Call) -> Result<Stage> {
    let tasks =
        [("detect", Lines::Boxes), ("segment", Lines::Outlines), ("obb", Lines::Outlines), ("pose", Lines::Poses)];
    let lines = call.choice("task", &tasks)?;
    let images = media(&Listing::concat(&for_each_pattern(call, "images", images_in)?))?;
    if call.is_checking() && images.len() > 1000 {
        return Err(Error::not_known_yet("a check doesn't load it"));
    }
    let present = label_files(call, &images)?;
    let label_of = |image| label_paths(images.path(image)).find_map(|path| present.position_of(&path));
    let labels = parallel::map(images.len(), |image| Ok(label_of(image)))?;
    let unlabelled = images.paths().zip(&labels).filter(|(_, label)| label.is_none()).map(|(image, _)| image);
    let base = call.paths("images")?.remove(0).base;
    call.consult_files(|| refuse_misplaced(unlabelled, &base))?;
    ensure!(
        labels.iter().any(Option::is_some) || images.paths().all(is_unlabelled_by_name),
        "none of these images has a file of labels";
        "put `NAME.txt` beside each, or in a `labels` folder beside `images`; or if they have no objects, use \
         `list_files`"
    );
    let read = |image: usize| {
        interrupt::check()?;
        labels[image].map_or(Ok(vec![]), |position| yolo::read(&present.file(position), lines))
    };
    let objects = call.consult_files(|| parallel::map(images.len(), read))?;
    call.session.canvases.add(&images, |_| Canvas::AsShown);
    let counts: Vec<_> = objects.iter().map(Vec::len).collect();
    Ok(records(call, &images, boxes_and_labels(&counts, &objects.iter().flatten().collect::<Vec<_>>(), "rel_cxcywh")))
}

/// The files of a pattern. A folder may hold images of several kinds, with their labels among them.
fn images_in(call: &mut Call, pattern: Pattern) -> Result<Listing> {
    let text = String::from_utf8_lossy(&pattern.text).into_owned();
    let is_folder = match is_url(&pattern.text) {
        true => !text.contains(['*', '?', '[', '{']) && FilePath::local(&*text, &text).extension().is_none(),
        false => pattern.base.join(&text).is_dir(),
    };
    ensure!(
        is_folder || !text.ends_with(".txt"), "{} names text, not images", quoted(text.as_bytes());
        "name the images; for a file that lists their paths, pass `read_lines(file) |> collect`"
    );
    if !is_folder {
        return listing_of_one_split(call, pattern, Taken::Names);
    }
    let glob = format!("{}/**/*", glob::Pattern::escape(text.trim_end_matches('/')));
    let pattern = Pattern { text: glob.into_bytes().into(), base: pattern.base };
    let images = media(&call.find_listing(pattern, Taken::Names)?)?;
    splits::merged(&text, &images).map_or(Ok(images), Err)
}

/// The text files in the folders that may hold the labels of `images`.
fn label_files(call: &mut Call, images: &Listing) -> Result<Listing> {
    let folder_of = |path: String| path[..path.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
    let mut one_of_each_folder: Vec<_> = images.paths().collect();
    one_of_each_folder.dedup_by_key(|image| (*image).rsplit_once('/').map(|(folder, _)| folder));
    let places: BTreeSet<Vec<_>> =
        one_of_each_folder.iter().map(|image| label_paths(image).map(folder_of).collect()).collect();
    let base = call.paths("images")?.remove(0).base;
    let mut present = Vec::new();
    for folders in places {
        for folder in folders {
            let text = format!("{}*.txt", glob::Pattern::escape(&folder));
            match call.find_listing(Pattern { text: text.into_bytes().into(), base: base.clone() }, Taken::Contents) {
                Ok(found) => {
                    present.push(found);
                    break;
                }
                Err(error) if is_no_match(&error) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(Listing::concat(&present))
}
