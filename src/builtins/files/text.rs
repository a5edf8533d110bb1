//! Files as lines, as names and as whole strings.

use std::sync::Arc;

use super::reading::{encoding, files, for_each_pattern};
use crate::builtins::datasets::stages::seed;
use crate::engine::{read_files, source, stages};
use crate::error::{Culprit, Result, Site, fault};
use crate::formats::lines::TextLines;
use crate::interp::{Author, Builtin, Call, Session, Term, Value};
use crate::plan::{Chunk, Lane, Origin, Shuffling, Stage};
use crate::storage::input::read_untouched;
use crate::storage::paths::{self, Listing};
use crate::storage::remote;
use crate::storage::stamp::{Pattern, Taken};
use crate::tensor::{Column, DType, Dense, Job, MultiOp, Op, Operand, Tensor, TensorSpec, Tree};
use crate::wording::quoted;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "read_lines(filenames, compression_type=none, buffer_size=none, num_parallel_reads=none, encoding=none)",
        doc: "A dataset of the lines of text files, as UTF-8 without their endings; compression is detected.",
        example: r#"read_lines("data/notes/*/*.txt")"#,
        run: |call| strings_dataset(call, read_lines),
    },
    Builtin {
        signature: "list_files(file_pattern, shuffle=none, seed=none)",
        doc: "A dataset of the paths that match a glob, spelled like it, and sorted unless `shuffle` is true.",
        example: r#"list_files("data/notes/**/*.txt")"#,
        run: |call| strings_dataset(call, list_files),
    },
    Builtin {
        signature: "io.read_file(filename)",
        doc: "All the bytes of a file as one string, neither decompressed nor decoded.",
        example: r#"io.read_file("data/notes/garden/beans.txt")"#,
        run: read_file,
    },
];

/// The dataset of scalar strings that `build` makes, or a placeholder if its arguments aren't known yet.
fn strings_dataset(call: &mut Call, build: fn(&mut Call) -> Result<Stage>) -> Result<Value> {
    let stage = build(call);
    call.source(stage, TensorSpec::scalar(DType::String))
}

fn read_lines(call: &mut Call) -> Result<Stage> {
    Ok(read_files(Arc::new(TextLines(encoding(call)?)), files(call, "filenames")?))
}

fn list_files(call: &mut Call) -> Result<Stage> {
    let found = for_each_pattern(call, "file_pattern", |call, pattern| call.find_listing(pattern, Taken::Names))?;
    let files = Listing::concat(&found);
    call.session.note_listed(&files);
    let paths = Tree::Leaf(Lane::Tensors(Column::Stacked(files.to_tensor())));
    let listing = Chunk::with_origin(paths, files.len(), Some(Origin::of_files(Arc::new(files))));
    let sorted = source::table(listing, TensorSpec::scalar(DType::String).into());
    if call.arg::<Option<bool>>("shuffle")? != Some(true) {
        return Ok(sorted);
    }
    stages::shuffle(&call.dataset(sorted), Shuffling { buffer_size: None, seed: seed(call)?, each_epoch: true })
}

fn read_file(call: &mut Call) -> Result<Value> {
    let name: Term = call.arg("filename")?;
    let contents = contents_named(call, name.clone())?;
    call.note_contents(&contents, name);
    Ok(contents.into())
}

fn contents_named(call: &mut Call, name: Term) -> Result<Term> {
    let op = ReadFile { session: call.session.clone(), site: call.site() };
    (&op as &dyn MultiOp).result_specs(&[name.operand()])?;
    if name.known().is_some_and(|name| !name.has_missing_values()) {
        let path = call.path("filename")?;
        match call.consult_files(|| find(&path)) {
            Ok(file) if !call.is_checking() => {
                call.note_files(path, &file, Taken::Contents);
                return call.consult_files(|| contents(&file)).map(Term::from);
            }
            Err(error) if error.is_fault() || !call.is_checking() => return Err(call.blame("filename", error)),
            _ => {}
        }
    }
    Ok(call.record(Arc::new(op), &[name])?.swap_remove(0))
}

/// A listing of the one file that `path` names.
fn find(path: &Pattern) -> Result<Listing> {
    match paths::list_listed(&path.text, &path.base)? {
        file if file.path_bytes().eq([&*path.text]) => Ok(file),
        _ => Err(fault!(
            "`io.read_file` reads one file, and {} is a glob or a folder", quoted(&remote::redacted(&path.text));
            "write `list_files(pattern) |> map(io.read_file)`"
        )
        .blaming(Culprit::Script)),
    }
}

fn contents(file: &Listing) -> Result<Tensor> {
    let bytes = read_untouched(&file.file(0))?;
    Ok(Dense::from_offsets(&[], vec![0, bytes.len()].into(), bytes.into()).retyped(DType::Bytes).into())
}

/// An operation, so that it runs in parallel inside a stage's function. Its input is the path.
struct ReadFile {
    session: Arc<Session>,
    site: Site,
}

impl Op for ReadFile {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("filename", "a string", |dtype| dtype == DType::String)?;
        inputs[0].require_scalar("filename")?;
        Ok(TensorSpec::scalar(DType::Bytes))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let path = self.session.pattern(job.dense(0).bytes().into(), Author::Unknown, self.site);
        let file = find(&path)?;
        self.session.note_read(path, &file);
        contents(&file)
    }
}
