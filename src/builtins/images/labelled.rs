//! Files with labels: a folder for each class, and what the readers of annotations share with that.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::engine::source;
use crate::error::{Result, bail, ensure};
use crate::formats::audio;
use crate::interp::{Builtin, Call, Value};
use crate::plan::{Chunk, ElementSpec, ItemSpec, Lane, Origin, Stage};
use crate::storage::paths::FilePath;
use crate::storage::remote;
use crate::storage::splits::Split;
use crate::storage::stamp::Pattern;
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
pub(super) fn below(call: &mut Call, name: &str, glob: &str) -> Result<(String, Vec<FilePath>)> {
    let Pattern { text, base } = call.path(name)?;
    let folder = format!("{}/", String::from_utf8_lossy(&text).trim_end_matches('/'));
    let pattern = Pattern { text: format!("{}{glob}", glob::Pattern::escape(&folder)).into_bytes().into(), base };
    Ok((folder, call.find_files(pattern).map_err(|error| call.blame(name, error))?))
}

/// Leaves out notes, and refuses what could be an example but can't be decoded.
pub(super) fn media(files: Vec<FilePath>) -> Result<Vec<FilePath>> {
    let is_among = |file: &FilePath, kinds: &[&str]| file.extension().is_some_and(|own| kinds.contains(&&*own));
    let examples: Vec<_> =
        files.into_iter().filter(|file| !is_among(file, &NOTES) && file.extension().is_some()).collect();
    if let Some(other) = examples.iter().find(|file| !is_among(file, &IMAGES) && !is_among(file, &audio::EXTENSIONS)) {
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
    let examples = media(found)?.into_iter().map(|file| (class(&file), file));
    let examples: Vec<_> = examples.filter(|(class, _)| class != "__MACOSX").collect();
    let classes: BTreeSet<_> = examples.iter().map(|(class, _)| class).collect();
    let splits: Option<Vec<_>> = classes.iter().map(|class| Split::named_by(class)).collect();
    ensure!(
        !splits.is_some_and(|splits| splits.contains(&Split::Training) && splits.contains(&Split::HeldOut)),
        "the folders {} are splits, not classes", names(classes); "name the folder of one split, such as `train`"
    );
    Ok(examples)
}

/// A record for each file, with its `path` and these fields.
pub(super) fn records(call: &Call, files: &[FilePath], fields: Vec<(&str, Column)>) -> Stage {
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
