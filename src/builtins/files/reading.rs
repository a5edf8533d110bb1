//! What the builtins that read files share: their common arguments, and the making of the dataset.

use std::collections::HashSet;
use std::sync::Arc;

use crate::engine::read_files;
use crate::error::{Error, Result, bail, ensure, fault};
use crate::formats::encoding::Encoding;
use crate::formats::partitions::Partitions;
use crate::formats::source::Source;
use crate::interp::{Call, FromValue, Machine, Record, Value};
use crate::plan::{ElementSpec, ItemSpec, Stage};
use crate::storage::paths::{FilePath, Listing, fixed_folders};
use crate::storage::splits;
use crate::storage::stamp::{Pattern, Taken};
use crate::tensor::{Dense, Tensor, TensorSpec, Tree};
use crate::wording::names;

/// The files that the argument `name` means: a path, a folder, a glob, or a list of them. There is at least one.
pub fn files(call: &mut Call, name: &str) -> Result<Vec<FilePath>> {
    Ok(for_each_pattern(call, name, files_of_one_split)?.concat())
}

/// What `find` gives for each pattern of the argument `name`. There is at least one.
pub fn for_each_pattern<T>(call: &mut Call, name: &str, find: fn(&mut Call, Pattern) -> Result<T>) -> Result<Vec<T>> {
    match call.paths(name)?.into_iter().map(|pattern| find(call, pattern)).collect::<Result<Vec<_>>>() {
        Ok(found) if found.is_empty() => Err(fault!("the list of paths is empty"; "give at least one path")),
        found => found,
    }
    .map_err(|error| call.blame(name, error))
}

/// The files of a pattern, for a reader whose elements won't show which file they are from.
pub fn files_of_one_split(call: &mut Call, pattern: Pattern) -> Result<Vec<FilePath>> {
    Ok(listing_of_one_split(call, pattern, Taken::Contents)?.to_vec())
}

/// Likewise, for files that may be millions.
pub fn listing_of_one_split(call: &mut Call, pattern: Pattern, taken: Taken) -> Result<Listing> {
    let text = String::from_utf8_lossy(&pattern.text).into_owned();
    let files = call.find_listing(pattern, taken)?;
    match splits::merged(&text, &files) {
        // A glob says which files are wanted, so it may be meant.
        Some(warning) if text.contains(['*', '?', '[']) => call.warner()(warning),
        Some(error) => return Err(error),
        None => {}
    }
    Ok(files)
}

/// The source that `infer` makes from samples of `files`. What a check has made, the run that follows it takes over.
pub fn inferred<S: Source + 'static>(
    call: &Call,
    files: &[FilePath],
    infer: impl FnOnce() -> Result<S>,
) -> Result<Arc<dyn Source>> {
    if call.is_checking() && files.iter().any(FilePath::is_pipe) {
        return Err(Error::not_known_yet("a check leaves pipes unread"));
    }
    call.consult_files(|| call.once_for_check_and_run(files, || Ok(Arc::new(infer()?))))
}

/// The rows of the table at `path`, with the columns that its folders name. `infer` is given the files, and those of the
/// `wanted` columns that they must hold.
pub fn table<S: Source + 'static>(
    call: &mut Call,
    wanted: Option<Vec<Arc<str>>>,
    infer: impl FnOnce(&[FilePath], Option<Vec<Arc<str>>>) -> Result<S>,
) -> Result<Stage> {
    let files = files(call, "path")?;
    let patterns: Vec<_> =
        call.paths("path")?.iter().map(|path| String::from_utf8_lossy(&path.text).into_owned()).collect();
    let partitions = Partitions::of(&files, common_root(&patterns, &files).len())?;
    let source = inferred(call, &files, || infer(&files, partitions.stored(wanted.as_deref())))?;
    Ok(read_files(partitions.added_to(source, wanted.as_deref()), files))
}

/// The folders that every pattern and file begins with. They lead to the table, and are no part of it.
fn common_root<'a>(patterns: &'a [String], files: &[FilePath]) -> &'a str {
    let mut root = fixed_folders(&patterns[0]);
    if let [folder] = patterns
        && files.iter().all(|file| file.shown.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')))
    {
        return folder;
    }
    while !files.iter().all(|file| file.shown.starts_with(root)) {
        root = fixed_folders(&root[..root.len() - 1]);
    }
    root
}

pub fn element_spec(spec: &Tree<TensorSpec>) -> ElementSpec {
    spec.map(|spec| ItemSpec::Tensor(spec.clone()))
}

pub fn encoding(call: &mut Call) -> Result<Encoding> {
    let name: Option<Arc<[u8]>> = call.arg("encoding")?;
    name.map_or(Ok(Encoding::default()), |name| Encoding::named(&name)).map_err(|error| call.blame("encoding", error))
}

/// An argument that is a record, nested or not, of `T`s.
pub fn settings<T: FromValue, U>(call: &mut Call, argument: &str, unwrap: fn(T) -> U) -> Result<Tree<U>> {
    fn tree<T: FromValue, U>(value: &Value, machine: &mut Machine, unwrap: fn(T) -> U) -> Result<Tree<U>> {
        let Value::Record(record) = value else { return Ok(Tree::Leaf(unwrap(T::from_value(value, machine)?))) };
        let fields = record.iter().map(|(name, field)| Ok((name.clone(), tree(field, machine, unwrap)?)));
        Ok(Tree::record(fields.collect::<Result<Vec<_>>>()?))
    }
    match call.arg::<Option<Record>>(argument)? {
        Some(_) => tree(&call.value(argument), call, unwrap).map_err(|error| call.blame(argument, error)),
        None => Ok(Tree::None),
    }
}

pub fn defaults(call: &mut Call) -> Result<Tree<Dense>> {
    settings(call, "defaults", |Scalar(default)| default)
}

pub fn name_list(call: &mut Call, argument: &str) -> Result<Option<Vec<Arc<str>>>> {
    Ok(call.arg::<Option<NameList>>(argument)?.map(|list| list.0))
}

/// At least one name, and none twice.
struct NameList(Vec<Arc<str>>);

impl FromValue for NameList {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<NameList> {
        let given = Vec::<Arc<[u8]>>::from_value(value, machine)?;
        let list: Vec<Arc<str>> = given.iter().map(|name| String::from_utf8_lossy(name).into()).collect();
        ensure!(!list.is_empty(), "the list of names is empty"; "name at least one column");
        let mut seen = HashSet::new();
        if let Some(repeated) = list.iter().find(|&name| !seen.insert(name)) {
            bail!("the name {} is given twice", names([repeated]); "give each once");
        }
        Ok(NameList(list))
    }
}

/// A number as written keeps all its digits.
pub struct Scalar(pub Dense);

impl FromValue for Scalar {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Scalar> {
        match machine.untyped_term(value)?.require_known()? {
            Tensor::Dense(dense) if dense.rank() == 0 => Ok(Scalar(dense.clone())),
            _ => Err(value.mismatch("one number, bool or string")),
        }
    }
}
