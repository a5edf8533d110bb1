//! Files with labels: a folder for each class, and COCO's and YOLO's annotations.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::builtins::files::reading::files;
use crate::engine::source;
use crate::error::{Error, Result, bail, ensure};
use crate::formats::image::annotations::{self, Object};
use crate::interp::{Builtin, Call, Value};
use crate::plan::{Chunk, ElementSpec, ItemSpec, Lane, Origin, Stage};
use crate::storage::paths::FilePath;
use crate::storage::remote;
use crate::storage::stamp::Pattern;
use crate::tensor::{Column, Dense, Ragged, StringsBuilder, Tree};
use crate::wording::{quoted, suggest};

const MEDIA: [&str; 14] =
    ["jpg", "jpeg", "jfif", "png", "bmp", "gif", "webp", "tif", "tiff", "wav", "flac", "mp3", "ogg", "oga"];
/// What lies beside them and is no example.
const NOTES: [&str; 11] = ["txt", "md", "json", "xml", "csv", "yaml", "yml", "db", "ini", "cache", "pdf"];

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "list_classes(folder)",
        doc: "The sorted names of the folders in `folder` that hold images or sounds.",
        example: r#"list_classes("data/shapes")"#,
        run: |call| {
            let names: BTreeSet<_> = by_class(call)?.into_iter().map(|(class, _)| class).collect();
            Ok(strings(&names).into())
        },
    },
    Builtin {
        signature: "read_class_folders(folder, classes)",
        doc: "A dataset of `{path, label}`, where the label is the position of the file's folder in `classes`.",
        example: r#"read_class_folders("data/shapes", list_classes("data/shapes"))"#,
        run: |call| or_unknown(call, class_folders),
    },
    Builtin {
        signature: "read_coco(annotations, images)",
        doc: "For each image of a COCO file, its path in the folder `images`, and its objects' boxes, labels, outlines and keypoints.",
        example: r#"read_coco("data/scenes/coco.json", "data/scenes/images")"#,
        run: |call| or_unknown(call, coco),
    },
    Builtin {
        signature: "read_yolo(images)",
        doc: "For each image, its path, and the boxes and labels in the text file beside it or in the matching `labels` folder.",
        example: r#"read_yolo("data/scenes/images/*")"#,
        run: |call| or_unknown(call, yolo),
    },
];

fn or_unknown(call: &mut Call, build: fn(&mut Call) -> Result<Stage>) -> Result<Value> {
    let stage = build(call);
    call.source(stage, ElementSpec::UNKNOWN)
}

fn strings<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Dense {
    let mut all = StringsBuilder::default();
    texts.into_iter().for_each(|text| all.push(text.as_ref().as_bytes()));
    all.into_vector()
}

/// The files that `glob` matches in the folder that the argument `name` is, and that folder's own text with a final slash.
fn below(call: &mut Call, name: &str, glob: &str) -> Result<(String, Vec<FilePath>)> {
    let Pattern { text, base } = call.path(name)?;
    let folder = format!("{}/", String::from_utf8_lossy(&text).trim_end_matches('/'));
    let pattern = Pattern { text: format!("{}{glob}", glob::Pattern::escape(&folder)).into_bytes().into(), base };
    Ok((folder, call.find_files(pattern).map_err(|error| call.blame(name, error))?))
}

/// Leaves out notes, and refuses what could be an example but can't be decoded.
fn media(files: Vec<FilePath>) -> Result<Vec<FilePath>> {
    let is_among = |file: &FilePath, kinds: &[&str]| file.extension().is_some_and(|own| kinds.contains(&&*own));
    let examples: Vec<_> =
        files.into_iter().filter(|file| !is_among(file, &NOTES) && file.extension().is_some()).collect();
    if let Some(other) = examples.iter().find(|file| !is_among(file, &MEDIA)) {
        bail!("{other} is not named as an image or a sound that tfp decodes"; "convert or move it, or choose files with `list_files`");
    }
    ensure!(!examples.is_empty(), "there are no images or sounds here"; "check the path");
    Ok(examples)
}

fn by_class(call: &mut Call) -> Result<Vec<(String, FilePath)>> {
    let (folder, found) = below(call, "folder", "*/**/*")?;
    let class = |file: &FilePath| {
        file.shown.get(folder.len()..).and_then(|rest| rest.split('/').next()).unwrap_or_default().to_owned()
    };
    Ok(media(found)?.into_iter().map(|file| (class(&file), file)).filter(|(class, _)| class != "__MACOSX").collect())
}

/// A record for each file, with its `path` and these fields.
fn records(call: &Call, files: &[FilePath], fields: Vec<(&str, Column)>) -> Stage {
    call.session.note_listed(files);
    remote::note_listed(files);
    let names: Arc<[Arc<str>]> = files.iter().map(|file| file.shown.clone()).collect();
    let fields = [("path", Column::Stacked(strings(names.iter())))].into_iter().chain(fields);
    let columns = Tree::record(fields.map(|(name, column)| (name, Tree::Leaf(column))));
    let spec = columns.map(|column| {
        ItemSpec::Tensor(match column {
            Column::Jagged(rows) => rows.spec().row(),
            _ => column.row(0).spec(),
        })
    });
    source::table(
        Chunk::with_origin(
            columns.map(|column| Lane::Tensors(column.clone())),
            files.len(),
            Some(Origin::of_files(names)),
        ),
        spec,
    )
}

fn class_folders(call: &mut Call) -> Result<Stage> {
    let classes: Vec<Arc<[u8]>> = call.arg("classes")?;
    let labels: HashMap<&[u8], i64> = classes.iter().map(|class| &**class).zip(0..).collect();
    ensure!(labels.len() == classes.len(), "`classes` has a name twice"; "list each once");
    let (names, files): (Vec<_>, Vec<_>) = by_class(call)?.into_iter().unzip();
    let label = |name: &String| match labels.get(name.as_bytes()) {
        Some(&label) => Ok(label),
        None => {
            bail!("the folder {} is not among the classes", quoted(name.as_bytes()); "{}", suggest(name, "classes", classes.iter().filter_map(|class| str::from_utf8(class).ok())))
        }
    };
    let labels = Dense::vector(names.iter().map(label).collect::<Result<Vec<i64>>>()?);
    Ok(records(call, &files, vec![("label", Column::Stacked(labels))]))
}

/// `values` has a row for each object of each image.
fn per_image(objects: &[Vec<Object>], values: Dense) -> Column {
    Column::Jagged(Ragged::from_lengths(objects.iter().map(Vec::len), values))
}

fn boxes_and_labels(objects: &[Vec<Object>], format: &str) -> Vec<(&'static str, Column)> {
    let all = || objects.iter().flatten();
    vec![
        ("boxes", per_image(objects, Dense::new(&[all().count(), 4], all().flat_map(|object| object.bbox).collect()))),
        ("box_format", Column::Stacked(strings(objects.iter().map(|_| format)))),
        ("labels", per_image(objects, Dense::vector(all().map(|object| object.category_id).collect()))),
    ]
}

fn coco(call: &mut Call) -> Result<Stage> {
    let [file] = &files(call, "annotations")?[..] else {
        bail!("`annotations` matches several files"; "name one, and `concatenate` the datasets")
    };
    if call.is_checking() && file.size().is_none_or(|size| size > 16 << 20) {
        return Err(Error::not_known_yet("a check doesn't load it"));
    }
    let images = call.consult_files(|| annotations::coco(file))?;
    ensure!(!images.is_empty(), "{file} lists no images"; "check the path");
    let (folder, found) = below(call, "images", "**/*")?;
    let present: HashMap<&str, &FilePath> = found.iter().map(|file| (&*file.shown, file)).collect();
    let path = |image: &annotations::Image| match present
        .get(&*format!("{folder}{}", image.file_name.replace('\\', "/").trim_start_matches("./")))
    {
        Some(&file) => Ok(file.clone()),
        None => {
            bail!("{file} lists {}, which is not in {}", quoted(image.file_name.as_bytes()), quoted(folder.as_bytes()); "check `images`")
        }
    };
    let paths: Vec<_> = images.iter().map(path).collect::<Result<_>>()?;
    let (ids, objects): (Vec<_>, Vec<_>) = images.into_iter().map(|image| (image.id, image.objects)).unzip();
    let (all, mut fields) = (objects.iter().flatten().collect::<Vec<_>>(), boxes_and_labels(&objects, "xywh"));
    fields.push(("image_id", Column::Stacked(Dense::vector(ids))));
    fields
        .push(("iscrowd", per_image(&objects, Dense::bools(&[all.len()], all.iter().map(|object| object.is_crowd())))));
    let outlines = all.iter().map(|object| object.segmentation.as_ref().map_or("[]", |text| text.get()));
    fields.push(("segmentation", per_image(&objects, strings(outlines))));
    if let Some(numbers @ 1..) = all.iter().map(|object| object.keypoints.len()).max() {
        ensure!(all.iter().all(|object| object.keypoints.len().is_multiple_of(3)), "{file} has keypoints that aren't triples"; "give each an x, a y and a visibility");
        let padded =
            all.iter().flat_map(|object| object.keypoints.iter().copied().chain(std::iter::repeat(0.0)).take(numbers));
        fields.push(("keypoints", per_image(&objects, Dense::new(&[all.len(), numbers / 3, 3], padded.collect()))));
    }
    Ok(records(call, &paths, fields))
}

/// Where an image's labels may be: in the last `images` folder's twin, or beside it.
fn label_paths(image: &FilePath) -> impl Iterator<Item = String> {
    let beside = format!("/{}.txt", image.shown.rsplit_once('.').map_or(&*image.shown, |(stem, _)| stem));
    let apart = beside.rsplit_once("/images/").map(|(before, after)| format!("{before}/labels/{after}"));
    apart.into_iter().chain([beside]).map(|path| path[1..].to_owned())
}

fn yolo(call: &mut Call) -> Result<Stage> {
    let images = media(files(call, "images")?)?;
    if call.is_checking() && images.len() > 1000 {
        return Err(Error::not_known_yet("a check doesn't load it"));
    }
    let folder_of = |path: String| path[..path.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
    let places: BTreeSet<Vec<_>> = images.iter().map(|image| label_paths(image).map(folder_of).collect()).collect();
    let (base, mut present) = (call.paths("images")?.remove(0).base, HashMap::new());
    for folders in places {
        let mut list = |folder: &String| {
            let text = format!("{}*.txt", glob::Pattern::escape(folder));
            call.find_files(Pattern { text: text.into_bytes().into(), base: base.clone() })
        };
        let found =
            list(&folders[0]).or_else(|error| folders.get(1).and_then(|beside| list(beside).ok()).ok_or(error))?;
        present.extend(found.into_iter().map(|file| (file.shown.to_string(), file)));
    }
    let labels: Vec<_> = images.iter().map(|image| label_paths(image).find_map(|path| present.get(&path))).collect();
    ensure!(labels.iter().any(Option::is_some), "none of these images has a file of labels"; "put `NAME.txt` beside each, or in a `labels` folder beside `images`");
    let objects = call.consult_files(|| {
        labels.iter().map(|file| file.map_or(Ok(vec![]), annotations::yolo)).collect::<Result<Vec<_>>>()
    })?;
    Ok(records(call, &images, boxes_and_labels(&objects, "rel_cxcywh")))
}
