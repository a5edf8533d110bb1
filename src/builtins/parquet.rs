//! Reading Parquet.

use crate::interp::Builtin;

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "read_parquet(path, columns=none)",
    doc: "A dataset of the rows of Parquet files, as records; only the `columns` asked for are read.",
    example: r#"read_parquet("data/harvest.parquet", columns=["crop", "weights"])"#,
    #[cfg(feature = "parquet")]
    run: reading::read_parquet,
    #[cfg(not(feature = "parquet"))]
    run: |_| Err(crate::formats::parquet::absent()),
}];

#[cfg(feature = "parquet")]
mod reading {
    use std::sync::Arc;

    use crate::builtins::files::{files, numbered_chunk};
    use crate::engine::{ElementSpec, Feed, Feeder, ItemSpec, Size, Stage, source};
    use crate::error::{Error, ErrorKind, Result, fault};
    use crate::formats::parquet::{Reader, Schema};
    use crate::formats::paths::FilePath;
    use crate::interp::{Call, Value};
    use crate::wording::names;

    pub fn read_parquet(call: &mut Call) -> Result<Value> {
        match stage(call) {
            Err(error) if error.kind == ErrorKind::NotKnownYet => {
                call.stage(Stage::placeholder(ElementSpec::UNKNOWN, Size::Unknown, &[]))
            }
            stage => call.stage(stage?),
        }
    }

    fn stage(call: &mut Call) -> Result<Stage> {
        let (wanted, files) = (columns(call)?, files(call, "path")?);
        if call.is_checking() && files.iter().any(FilePath::is_pipe) {
            return Err(Error::not_known_yet("a check leaves pipes unread"));
        }
        let schema = Arc::new(call.consult_files(|| Schema::infer(&files, wanted))?);
        let spec = schema.spec().map(|spec| ItemSpec::Tensor(spec.clone()));
        Ok(source::files(spec, files, move |file| Reader::open(file, schema.clone())))
    }

    fn columns(call: &mut Call) -> Result<Option<Vec<Arc<str>>>> {
        let Some(columns) = call.arg::<Option<Vec<Arc<[u8]>>>>("columns")? else { return Ok(None) };
        let columns: Vec<Arc<str>> = columns.iter().map(|name| String::from_utf8_lossy(name).into()).collect();
        let error = match columns.iter().enumerate().find(|&(position, name)| columns[..position].contains(name)) {
            Some((_, name)) => fault!("`columns` names {} twice", names([name]); "name each once"),
            None if columns.is_empty() => {
                fault!("`columns` is empty"; "name at least one, or leave it out to read all")
            }
            None => return Ok(Some(columns)),
        };
        Err(call.blame("columns", error))
    }

    impl Feeder for Reader {
        fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
            let Some(batch) = self.next_batch(rows)? else { return Ok(Feed::End) };
            Ok(Feed::job(batch.rows, move || {
                let file = batch.path.clone();
                let chunk = |(columns, numbers)| numbered_chunk(&columns, &file.shown, "record", numbers);
                batch.into_pieces().into_iter().map(|piece| piece.map(chunk)).collect()
            }))
        }
    }
}
