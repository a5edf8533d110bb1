//! CSV files, and rows of CSV in strings.

use std::collections::HashMap;
use std::sync::Arc;

use super::reading::{Scalar, encoding, name_list, table};
use crate::error::{Result, ensure, fault};
use crate::formats::csv::{Csv, Decode, Delimiter, Marks, Options, one_character};
use crate::interp::{Builtin, Call, FromValue, Machine, Record, Term, Value};
use crate::plan::{ElementSpec, Stage};
use crate::tensor::{Dense, Tensor};
use crate::wording::plural;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "read_csv(path, columns=none, dtypes={}, defaults={}, delimiter=none, header=none, names=none, \
                    encoding=none, decimal=none, quoting=none, backslashes=none)",
        doc: "A dataset with a record for each row of CSV or TSV files; the delimiter, header and dtypes are detected.",
        example: r#"read_csv("data/harvest.csv", columns=["crop", "kilos"])"#,
        run: |call| {
            let stage = read_csv(call);
            call.source(stage, ElementSpec::UNKNOWN)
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
    let delimiter = call.arg::<Option<Arc<[u8]>>>("delimiter")?.map(|text| Delimiter::new(&text)).transpose();
    let decimal = call.has("decimal").then(|| call.choice("decimal", &[(".", Marks::Point), (",", Marks::Comma)]));
    let options = Options {
        columns: None,
        dtypes: by_name(call, "dtypes")?,
        defaults: by_name(call, "defaults")?.into_iter().map(|(name, Scalar(default))| (name, default)).collect(),
        delimiter: delimiter.map_err(|error| call.blame("delimiter", error))?,
        header: call.arg("header")?,
        names: name_list(call, "names")?,
        encoding: encoding(call)?,
        decimal: decimal.transpose()?,
        quoting: call.arg("quoting")?,
        backslashes: call.arg("backslashes")?,
    };
    let wanted = name_list(call, "columns")?;
    table(call, wanted, |files, columns| Csv::infer(files, Options { columns, ..options }))
}

/// A record argument whose fields are all read as `T`.
fn by_name<T: FromValue>(call: &mut Call, argument: &str) -> Result<HashMap<Arc<str>, T>> {
    let record: Option<Record> = call.arg(argument)?;
    let fields =
        record.iter().flat_map(Record::iter).map(|(name, value)| Ok((name.clone(), T::from_value(value, call)?)));
    fields.collect::<Result<_>>().map_err(|error| call.blame(argument, error))
}

fn decode_csv(call: &mut Call) -> Result<Value> {
    let items: Vec<Value> = call.arg("record_defaults")?;
    let defaults = record_defaults(&items, call).map_err(|error| call.blame("record_defaults", error))?;
    let selected = call.arg::<Option<Vec<i64>>>("select_cols")?.map(|fields| selection(&fields, defaults.len()));
    let op = Decode {
        selected: selected.transpose().map_err(|error| call.blame("select_cols", error))?,
        defaults,
        delimiter: one_character(&call.arg::<Arc<[u8]>>("field_delim")?)
            .map_err(|error| call.blame("field_delim", error))?,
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
