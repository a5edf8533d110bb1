//! Files with labels: a folder for each class, and what the readers of annotations share with that.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::engine::source;
use crate::error::{Result, bail, ensure};
use crate::formats::audio;
use crate::interp::{Builtin, Call, Value};
use crate::plan::{Chunk, ElementSpec, ItemSpec, Lane, Origin, Stage};
use crate::storage::paths::Listing;
use crate::storage::splits::Split;
use crate::storage::stamp::{Pattern, Taken};
use crate::tensor::{Column, Dense, StringsBuilder, Tree};
use crate::wording::{names, quoted, suggest};

const IMAGES: [&str; 9] = ["jpg", "jpeg", "jfif", "png", "bmp", "gif", "webp", "tif", "tiff"];
/// What lies beside them and is no example.
const NOTES: [&str; 13] =
    ["txt", "names", "data", "md", "json", "xml", "csv", "yaml", "yml", "db", "ini", "cache", "pdf"];

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "list_classes(folder)",
        doc: "The sorted names of the folders in `folder` that hold images or sounds.",
        example: r#"list_classes("data/shapes")"#,
        run: |call| {
            let names: BTreeSet<_> = by_class(call)?.1.into_iter().map(|run| run.class).collect();
            Ok(strings(&names).into())
        },
    },
    Builtin {
        signature: "read_class_folders(folder, classes)",
        doc: "A dataset of `{path, label}`, where the label is the position of the file's folder in `classes`.",
        example: r#"read_class_folders("data/shapes", list_classes("data/shapes"))"#,
        run: |call| or_unknown(call, class_folders),
    },
];

pub(super) fn or_unknown(call: &mut Call, build: fn(&mut Call) -> Result<Stage>) -> Result<Value> {
    let stage = build(call);
    call.source(stage, ElementSpec::UNKNOWN)
}

pub(super) fn strings<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Dense {
    let mut all = StringsBuilder::default();
    texts.into_iter().for_each(|text| all.push(text.as_ref().as_bytes()));
    all.into_vector()
}

/// The files that `glob` matches in the folder that the argument `name` is, and that folder's own text with a final slash.
pub(super) fn below(call: &mut Call, name: &str, glob: &str) -> Result<(String, Listing)> {
    let Pattern { text, base } = call.path(name)?;
    let folder = format!("{}/", String::from_utf8_lossy(&text).trim_end_matches('/'));
    let pattern = Pattern { text: format!("{}{glob}", glob::Pattern::escape(&folder)).into_bytes().into(), base };
    Ok((folder, call.find_listing(pattern, Taken::Names).map_err(|error| call.blame(name, error))?))
}

/// Leaves out notes, and refuses what could be an example but can't be decoded.
pub(super) fn media(files: &Listing) -> Result<Listing> {
    let mut examples = Vec::with_capacity(files.len());
    // Most files end as the last example did, and then need no closer look.
    let mut last_ending: Option<&[u8]> = None;
    for (position, path) in files.path_bytes().enumerate() {
        if !last_ending.is_some_and(|ending| path.ends_with(ending)) {
            let Some(extension) = files.extension(position).filter(|own| !NOTES.contains(&&**own)) else { continue };
            ensure!(
                IMAGES.contains(&&*extension) || audio::EXTENSIONS.contains(&&*extension),
                "{} is not named as an image or a sound that tfp decodes", files.file(position);
                "convert or move it, or choose files with `list_files`"
            );
            last_ending = files.name(position).rfind('.').map(|dot| &files.name(position).as_bytes()[dot..]);
        }
        examples.push(position);
    }
    ensure!(!examples.is_empty(), "there are no images or sounds here"; "check the path");
    Ok(files.select(&examples))
}

/// Consecutive files of one class.
struct ClassRun {
    class: String,
    files: usize,
}

fn by_class(call: &mut Call) -> Result<(Listing, Vec<ClassRun>)> {
    const ARCHIVE_NOTES: &str = "__MACOSX";
    let (folder, found) = below(call, "folder", "*/**/*")?;
    let class_of =
        |path: &str| path.get(folder.len()..).and_then(|rest| rest.split('/').next()).unwrap_or_default().to_owned();
    let mut examples = media(&found)?;
    if examples.may_mention(&[ARCHIVE_NOTES]) {
        examples = examples.filter(|path| class_of(path) != ARCHIVE_NOTES);
    }
    let mut runs = Vec::<ClassRun>::new();
    let mut class_folder = String::new();
    for (position, path) in examples.path_bytes().enumerate() {
        match runs.last_mut() {
            Some(run) if path.starts_with(class_folder.as_bytes()) => run.files += 1,
            _ => {
                let class = class_of(examples.path(position));
                class_folder = format!("{folder}{class}/");
                runs.push(ClassRun { class, files: 1 });
            }
        }
    }
    let classes: BTreeSet<_> = runs.iter().map(|run| &run.class).collect();
    let has_both_kinds = |own: Vec<Split>| own.contains(&Split::Training) && own.into_iter().any(Split::is_held_out);
    let splits: Option<Vec<_>> = classes.iter().map(|class| Split::named_by(class)).collect();
    ensure!(
        !splits.is_some_and(has_both_kinds),
        "the folders {} are splits, not classes", names(classes); "name the folder of one split, such as `train`"
    );
    Ok((examples, runs))
}

/// A record for each file, with its `path` and these fields.
pub(super) fn records(call: &Call, files: &Listing, fields: Vec<(&str, Column)>) -> Stage {
    call.session.note_listed(files);
    let fields = [("path", Column::Stacked(files.to_tensor()))].into_iter().chain(fields);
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
            Some(Origin::of_files(Arc::new(files.clone()))),
        ),
        spec,
    )
}

fn class_folders(call: &mut Call) -> Result<Stage> {
    let classes: Vec<Arc<[u8]>> = call.arg("classes")?;
    let labels: HashMap<&[u8], i64> = classes.iter().map(|class| &**class).zip(0..).collect();
    ensure!(labels.len() == classes.len(), "`classes` has a name twice"; "list each once");
    let (files, runs) = by_class(call)?;
    let mut label_of_each = Vec::with_capacity(files.len());
    for ClassRun { class, files } in runs {
        let Some(&label) = labels.get(class.as_bytes()) else {
            let known = classes.iter().filter_map(|class| str::from_utf8(class).ok());
            let fix = suggest(&class, "classes", known);
            bail!("the folder {} is not among the classes", quoted(class.as_bytes()); "{fix}")
        };
        label_of_each.extend(std::iter::repeat_n(label, files));
    }
    let labels = Dense::vector(label_of_each);
    Ok(records(call, &files, vec![("label", Column::Stacked(labels))]))
}
