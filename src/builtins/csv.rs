//! CSV files, and rows of CSV in strings.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::files::{files, numbered_chunk};
use crate::engine::{ElementSpec, Feed, Feeder, ItemSpec, Size, Stage, source};
use crate::error::{Error, ErrorKind, Result, bail, ensure, fault};
use crate::formats::csv::{Decode, Options, Parsed, Reader, Schema, checked_delimiter};
use crate::formats::input::Input;
use crate::formats::paths::FilePath;
use crate::formats::text::Lines;
use crate::interp::{Builtin, Call, FromValue, Machine, Record, Term, Value};
use crate::tensor::{Dense, Tensor};
use crate::wording::{names, plural};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "read_csv(path, columns=none, dtypes={}, defaults={}, delimiter=none, header=none, names=none)",
        doc: "A dataset with a record for each row of CSV or TSV files; the delimiter, header and dtypes are detected.",
        example: r#"read_csv("data/harvest.csv", columns=["crop", "kilos"])"#,
        run: |call| match read_csv(call) {
            Err(error) if error.kind == ErrorKind::NotKnownYet => {
                call.stage(Stage::placeholder(ElementSpec::UNKNOWN, Size::Unknown, &[]))
            }
            stage => call.stage(stage?),
        },
    },
    Builtin {
        signature: "io.decode_csv(records, record_defaults, field_delim=\",\", use_quote_delim=true, na_value=\"\", \
                    select_cols=none)",
        doc: "A list with a tensor for each field of CSV rows. A default gives its field's dtype; a dtype makes it required.",
        example: r#"io.decode_csv(["1,fern", ",moss"], [0, ""])"#,
        run: decode_csv,
    },
];

fn read_csv(call: &mut Call) -> Result<Stage> {
    let options = Options {
        columns: call.arg::<Option<NameList>>("columns")?.map(|list| list.0),
        dtypes: by_name(call, "dtypes")?,
        defaults: by_name(call, "defaults")?.into_iter().map(|(name, Scalar(default))| (name, default)).collect(),
        delimiter: call.has("delimiter").then(|| delimiter(call, "delimiter")).transpose()?,
        header: call.arg("header")?,
        names: call.arg::<Option<NameList>>("names")?.map(|list| list.0),
    };
    let (files, warn) = (files(call, "path")?, call.warner());
    if call.is_checking() && files.iter().any(FilePath::is_pipe) {
        return Err(Error::not_known_yet("a check reads no pipe"));
    }
    let schema = Arc::new(call.consult_files(|| Schema::infer(&files, options))?);
    Ok(source::files(schema.spec().map(|spec| ItemSpec::Tensor(spec.clone())), files, move |file| {
        let reader = Reader::new(Lines::new(Input::open(file)?, warn.clone())?, file, schema.clone())?;
        Ok(RowFeeder { reader, file: file.shown.clone() })
    }))
}

struct RowFeeder {
    reader: Reader,
    file: Arc<str>,
}

impl Feeder for RowFeeder {
    fn feed(&mut self, rows: usize, _: u64) -> Result<Feed> {
        let Some(block) = self.reader.next_block(rows)? else { return Ok(Feed::End) };
        let file = self.file.clone();
        Ok(Feed::job(block.most_rows(), move || {
            let Parsed { columns, lines, pieces } = block.parse();
            let chunk = numbered_chunk(&columns, &file, "line", lines);
            pieces.into_iter().map(|piece| piece.map(|run| chunk.slice(run))).collect()
        }))
    }
}

fn delimiter(call: &mut Call, argument: &str) -> Result<u8> {
    checked_delimiter(&call.arg::<Arc<[u8]>>(argument)?).map_err(|error| call.blame(argument, error))
}

/// A record argument whose fields are all read as `T`.
fn by_name<T: FromValue>(call: &mut Call, argument: &str) -> Result<HashMap<Arc<str>, T>> {
    let record: Option<Record> = call.arg(argument)?;
    let fields =
        record.iter().flat_map(Record::iter).map(|(name, value)| Ok((name.clone(), T::from_value(value, call)?)));
    fields.collect::<Result<_>>().map_err(|error| call.blame(argument, error))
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
struct Scalar(Dense);

impl FromValue for Scalar {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Scalar> {
        match machine.untyped_term(value)?.require_known()? {
            Tensor::Dense(dense) if dense.rank() == 0 => Ok(Scalar(dense.clone())),
            _ => Err(value.mismatch("one number, bool or string")),
        }
    }
}

fn decode_csv(call: &mut Call) -> Result<Value> {
    let items: Vec<Value> = call.arg("record_defaults")?;
    let defaults = record_defaults(&items, call).map_err(|error| call.blame("record_defaults", error))?;
    let selected = call.arg::<Option<Vec<i64>>>("select_cols")?.map(|fields| selection(&fields, defaults.len()));
    let op = Decode {
        selected: selected.transpose().map_err(|error| call.blame("select_cols", error))?,
        defaults,
        delimiter: delimiter(call, "field_delim")?,
        uses_quotes: call.arg("use_quote_delim")?,
        missing: call.arg::<Arc<[u8]>>("na_value")?.to_vec(),
    };
    let records: Term = call.arg("records")?;
    Value::list(call.apply_multi(op, &[records])?)
}

fn record_defaults(items: &[Value], machine: &mut Machine) -> Result<Vec<Dense>> {
    ensure!(!items.is_empty(), "`record_defaults` is empty"; "give it an item for each field, like `[0, 0.0, \"\"]`");
    let default = |item: &Value| match item {
        Value::DType(dtype) => Ok(Dense::zeros(*dtype, &[0])),
        _ => match Tensor::from_value(item, machine)? {
            Tensor::Dense(dense) if dense.size() <= 1 && dense.rank() <= 1 => Ok(dense),
            other => Err(
                fault!("a field has one default, not {}", other.spec(); "give one value, or a dtype if it is required"),
            ),
        },
    };
    items.iter().map(default).collect()
}

fn selection(fields: &[i64], defaults: usize) -> Result<Vec<usize>> {
    ensure!(
        fields.len() == defaults,
        "`select_cols` has {}, but `record_defaults` has {defaults}", plural(fields.len(), "item");
        "give a default for each chosen field"
    );
    ensure!(
        fields[0] >= 0 && fields.is_sorted_by(|a, b| a < b), "`select_cols` must increase from 0 or more, found {fields:?}";
        "list each position once, in order"
    );
    Ok(fields.iter().map(|&field| field as usize).collect())
}
