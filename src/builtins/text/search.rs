//! Looking inside strings, and their normal forms.

use super::strings::{on_strings, or_empty, space};
use crate::error::Result;
use crate::interp::{Builtin, Call, Value};
use crate::tensor::DType;
use crate::tensor::ops::text::normal::Normalize;
use crate::tensor::ops::text::search::{Count, Has, Matches, ReplaceParts, Wanted};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "strings.contains(input, part)",
        doc: "Whether each string holds `part`, or any of a list of parts.",
        example: r#"strings.contains(["hello", "bye"], "ell")"#,
        run: |call| has(call, Has::Anywhere),
    },
    Builtin {
        signature: "strings.starts_with(input, part)",
        doc: "Whether each string begins with `part`, or with any of a list of parts.",
        example: r#"strings.starts_with(["- a", "b"], ["-", "*"])"#,
        run: |call| has(call, Has::AtStart),
    },
    Builtin {
        signature: "strings.ends_with(input, part)",
        doc: "Whether each string ends with `part`, or with any of a list of parts.",
        example: r#"strings.ends_with(["a.png", "b.txt"], ".png")"#,
        run: |call| has(call, Has::AtEnd),
    },
    Builtin {
        signature: "strings.count(input, part)",
        doc: "How often each string holds `part`, without overlaps.",
        example: r#"strings.count("banana", "an")"#,
        run: |call| on_strings(call, Count, &["input", "part"]),
    },
    Builtin {
        signature: "strings.replace(input, old, new, count=-1)",
        doc: "Each string with `new` in place of `old`, which is no pattern; with `count`, only so many times.",
        example: r#"strings.replace("1.5.2", ".", "-")"#,
        run: |call| {
            let most = usize::try_from(call.arg::<i64>("count")?).unwrap_or(usize::MAX);
            on_strings(call, ReplaceParts { most }, &["input", "old", "new"])
        },
    },
    Builtin {
        signature: "strings.regex_count(input, pattern)",
        doc: "How many matches of an RE2 pattern each string holds.",
        example: r#"strings.regex_count("3 of 12", r"\d+")"#,
        run: |call| matches(call, Wanted::Count),
    },
    Builtin {
        signature: "strings.regex_extract(input, pattern, group=none)",
        doc: "The first match of an RE2 pattern in each string, or its group if it has one. It is missing if there is none.",
        example: r#"strings.regex_extract(["id=7", "none"], r"id=(\d+)")"#,
        run: |call| matches(call, Wanted::First),
    },
    Builtin {
        signature: "strings.regex_find_all(input, pattern, group=none)",
        doc: "Every match of an RE2 pattern in each string, or its group if it has one, along a new ragged axis.",
        example: r#"strings.regex_find_all("3 of 12", r"\d+")"#,
        run: |call| matches(call, Wanted::All),
    },
    Builtin {
        signature: r#"strings.normalize(input, form="NFC")"#,
        doc: r#"Each text in one of Unicode's normal forms: "NFC", "NFD", "NFKC" or "NFKD"."#,
        example: r#"strings.normalize("ﬁn²", "NFKC")"#,
        run: |call| {
            let forms = [
                ("NFC", Normalize::Nfc),
                ("NFD", Normalize::Nfd),
                ("NFKC", Normalize::Nfkc),
                ("NFKD", Normalize::Nfkd),
            ];
            let form = call.choice("form", &forms)?;
            on_strings(call, form, &["input"])
        },
    },
];

fn has(call: &mut Call, op: Has) -> Result<Value> {
    let input = or_empty(call, "input", DType::String)?;
    let parts = match call.value("part") {
        Value::Tuple(parts) => call.term(&Value::List(parts)).map_err(|error| call.blame("part", error))?,
        _ => or_empty(call, "part", DType::String)?,
    };
    Ok(call.apply(op, &[input, parts])?.into())
}

fn matches(call: &mut Call, wanted: Wanted) -> Result<Value> {
    let group = if wanted == Wanted::Count { Some(0) } else { call.arg("group")? };
    let op = Matches { wanted, group, space: space(call)? };
    on_strings(call, op, &["input", "pattern"])
}
