//! Measuring, cutting, joining and matching strings.

use std::sync::Arc;

use crate::error::{Result, ensure, fault};
use crate::interp::{Builtin, Call, FromValue, Term, Value};
use crate::tensor::ops::axes::ExpandDims;
use crate::tensor::ops::missing::FillMissing;
use crate::tensor::ops::text::Unit;
use crate::tensor::ops::text::basic::{Case, EachString};
use crate::tensor::ops::text::join::{Join, ReduceJoin};
use crate::tensor::ops::text::matching::{FullMatch, Replace};
use crate::tensor::ops::text::ngrams::Ngrams;
use crate::tensor::ops::text::space::Space;
use crate::tensor::ops::text::split::{BytesSplit, Split};
use crate::tensor::ops::text::substr::Substr;
use crate::tensor::{DType, Dense, Op, resolve_axis};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"strings.length(input, unit=none)"#,
        doc: "The characters in each text, or the bytes in bytes; `unit` may choose \"UTF8_CHAR\" or \"BYTE\".",
        example: r#"strings.length(["café", "猫"])"#,
        run: |call| {
            let op = EachString::Length(unit(call)?);
            on_strings(call, op, &["input"])
        },
    },
    Builtin {
        signature: r#"strings.lower(input, encoding=none)"#,
        doc: "Each string in lower case. Of bytes only the ASCII letters change, unless `encoding` is \"utf-8\".",
        example: r#"strings.lower("ÉCOLE")"#,
        run: |call| change_case(call, Case::Lower),
    },
    Builtin {
        signature: r#"strings.upper(input, encoding=none)"#,
        doc: "Each string in upper case. Of bytes only the ASCII letters change, unless `encoding` is \"utf-8\".",
        example: r#"strings.upper(["a", "b"])"#,
        run: |call| change_case(call, Case::Upper),
    },
    Builtin {
        signature: "strings.strip(input)",
        doc: "Each string without the white space at its ends: Unicode's in text, and ASCII's in bytes.",
        example: r#"strings.strip("  a b ")"#,
        run: |call| {
            let op = EachString::Strip(space(call)?);
            on_strings(call, op, &["input"])
        },
    },
    Builtin {
        signature: "strings.split(input, sep=none, maxsplit=-1)",
        doc: "The pieces of each string between `sep`, or else between runs of white space, along a new ragged axis.",
        example: r#"strings.split(["to be", "or not to be"])"#,
        run: |call| {
            let most = usize::try_from(call.arg::<i64>("maxsplit")?).ok();
            let separator = call.arg::<Option<Term>>("sep")?.unwrap_or_else(|| Dense::string(b"").into());
            let input = or_empty(call, "input", DType::String)?;
            Ok(call.apply(Split { most, space: Space::of(input.dtype()) }, &[input, separator])?.into())
        },
    },
    Builtin {
        signature: "strings.bytes_split(input)",
        doc: "Each byte of each string by itself, along a new ragged axis.",
        example: r#"strings.bytes_split("abc")"#,
        run: |call| on_strings(call, BytesSplit, &["input"]).and_then(|bytes| labelled(call, &bytes, DType::Bytes)),
    },
    Builtin {
        signature: r#"strings.join(inputs, separator="")"#,
        doc: "Joins the strings at each position of a list of tensors, which broadcast together.",
        example: r#"strings.join([constant(["a", "b"]), "txt"], ".")"#,
        run: join,
    },
    Builtin {
        signature: r#"strings.reduce_join(inputs, axis=none, keepdims=false, separator="")"#,
        doc: "Joins the strings along `axis`, by default all of them.",
        example: r#"strings.reduce_join([["a", "b"], ["c"]], axis=1, separator=" ")"#,
        run: reduce_join,
    },
    Builtin {
        signature: r#"strings.substr(input, pos, len, unit=none)"#,
        doc: "At most `len` characters of each text, or bytes of bytes, from `pos`, which counts from the end if negative.",
        example: r#"strings.substr("tensor", -4, 2)"#,
        run: |call| {
            let unit = unit(call)?;
            let parts = on_strings(call, Substr(unit), &["input", "pos", "len"])?;
            if unit == Unit::Byte { labelled(call, &parts, DType::Bytes) } else { Ok(parts) }
        },
    },
    Builtin {
        signature: "strings.regex_replace(input, pattern, rewrite, replace_global=true)",
        doc: "Replaces the matches of an RE2 pattern; in `rewrite`, `\\1` is the first group and `\\0` the whole match.",
        example: r#"strings.regex_replace("2024-03", r"(\d+)-(\d+)", r"\2/\1")"#,
        run: |call| {
            let op = Replace { global: call.arg("replace_global")?, space: space(call)? };
            on_strings(call, op, &["input", "pattern", "rewrite"])
        },
    },
    Builtin {
        signature: "strings.regex_full_match(input, pattern)",
        doc: "Whether an RE2 pattern matches the whole of each string.",
        example: r#"strings.regex_full_match(["a1", "a"], r"\w\d")"#,
        run: |call| {
            let op = FullMatch(space(call)?);
            on_strings(call, op, &["input", "pattern"])
        },
    },
    Builtin {
        signature: "strings.ngrams(data, ngram_width, separator=\" \", pad_values=none, padding_width=none, \
                    preserve_short_sequences=false)",
        doc: "Each run of `ngram_width` neighbours along the last axis, joined; for a list of widths, each in turn.",
        example: r#"strings.ngrams(["a", "b", "c"], 2, pad_values=("<s>", "</s>"))"#,
        run: ngrams,
    },
];

/// A tensor argument that has `dtype` if it is written as `[]`.
pub fn or_empty(call: &mut Call, name: &str, dtype: DType) -> Result<Term> {
    let term = call.untyped(name)?;
    if term.is_blank() { call.convert(&term, dtype) } else { dates_as_text(call, &term) }
}

/// The term as it stands alone. A date has only one spelling, so it serves as text and as a key.
pub fn dates_as_text(call: &mut Call, term: &Term) -> Result<Term> {
    call.convert(term, if term.dtype() == DType::Date { DType::String } else { term.settled_dtype() })
}

/// A term as a key for an id, which a model needs for every element. So missing text is the empty string.
pub fn as_key(call: &mut Call, term: &Term) -> Result<Term> {
    let key = dates_as_text(call, term)?;
    if !key.dtype().is_text_or_bytes() || key.spec().shape.rank().is_none() {
        return Ok(key);
    }
    let empty = Dense::zeros(key.dtype(), &[]).into();
    Ok(call.apply_multi(FillMissing, &[key, empty])?.swap_remove(0))
}

/// The `strings` that an operation gave, as text or as bytes, whichever its input was.
pub fn labelled(call: &mut Call, strings: &Value, dtype: DType) -> Result<Value> {
    let strings = call.term(strings)?;
    Ok(call.retyped(&strings, dtype)?.into())
}

/// Applies `op` to the named arguments, of which the first holds strings.
pub fn on_strings(call: &mut Call, op: impl Op, names: &[&str]) -> Result<Value> {
    let first = or_empty(call, names[0], DType::String);
    let inputs = [first].into_iter().chain(names[1..].iter().map(|name| call.arg(name))).collect::<Result<Vec<_>>>()?;
    Ok(call.apply(op, &inputs)?.into())
}

pub fn space(call: &mut Call) -> Result<Space> {
    Ok(Space::of(or_empty(call, "input", DType::String)?.dtype()))
}

fn unit(call: &mut Call) -> Result<Unit> {
    if !call.has("unit") {
        return Ok(if space(call)? == Space::Unicode { Unit::Character } else { Unit::Byte });
    }
    call.choice("unit", &[("BYTE", Unit::Byte), ("UTF8_CHAR", Unit::Character)])
}

fn change_case(call: &mut Call, case: Case) -> Result<Value> {
    let is_unicode = match call.has("encoding") {
        true => call.choice("encoding", &[("", false), ("utf-8", true)])?,
        false => space(call)? == Space::Unicode,
    };
    on_strings(call, if is_unicode { EachString::UnicodeCase(case) } else { EachString::AsciiCase(case) }, &["input"])
}

fn join(call: &mut Call) -> Result<Value> {
    let separator = call.arg("separator")?;
    let (Value::List(items) | Value::Tuple(items)) = call.value("inputs") else {
        return on_strings(call, ReduceJoin { axis: Some(0), separator }, &["inputs"]);
    };
    let inputs = items
        .iter()
        .map(|item| call.term(item).and_then(|term| dates_as_text(call, &term)))
        .collect::<Result<Vec<_>>>();
    let inputs = inputs.map_err(|error| call.blame("inputs", error))?;
    Ok(call.apply(Join { separator }, &inputs)?.into())
}

/// Joins along one axis at a time: those of a dense tensor in the order given, a ragged one's from the inside out.
fn reduce_join(call: &mut Call) -> Result<Value> {
    let (mut joined, separator) = (or_empty(call, "inputs", DType::String)?, call.arg::<Arc<[u8]>>("separator")?);
    let (given, keepdims, spec) = (call.arg::<Option<Vec<i64>>>("axis")?, call.arg("keepdims")?, joined.spec());
    let mut axes = Vec::new();
    for &axis in given.iter().flatten() {
        let axis = resolve_axis(axis, spec.shape.dims()?.len())?;
        ensure!(!axes.contains(&axis), "axis {axis} is given twice"; "name each axis once");
        axes.push(axis);
    }
    if spec.kind.ragged_rank() > 0 {
        axes.sort_unstable_by(|a, b| b.cmp(a));
    }
    for (done, &axis) in axes.iter().enumerate() {
        let axis = axis - axes[..done].iter().filter(|&&gone| gone < axis).count();
        joined = call.apply(ReduceJoin { axis: Some(axis as i64), separator: separator.clone() }, &[joined])?;
    }
    if given.is_none() {
        joined = call.apply(ReduceJoin { axis: None, separator }, &[joined])?;
    }
    if keepdims {
        for axis in (0..spec.shape.dims()?.len()).filter(|axis| given.is_none() || axes.contains(axis)) {
            joined = call.apply(ExpandDims { axis: axis as i64 }, &[joined])?;
        }
    }
    Ok(joined.into())
}

fn ngrams(call: &mut Call) -> Result<Value> {
    let width = |call: &Call, name: &str, width: i64| {
        let refusal = || call.blame(name, fault!("`{name}` can't be {width}"; "use a width from 1 to {}", u32::MAX));
        u32::try_from(width).ok().filter(|&width| width > 0).ok_or_else(refusal)
    };
    let widths: Vec<i64> = call.arg("ngram_width")?;
    let widths = widths.iter().map(|&given| width(call, "ngram_width", given)).collect::<Result<Vec<_>>>()?;
    let padding = match (call.has("pad_values"), call.arg("padding_width")?) {
        (false, None) => 0,
        (false, Some(_)) => return Err(fault!("`padding_width` needs `pad_values`"; "say what to pad with")),
        (true, Some(given)) => width(call, "padding_width", given)?,
        (true, None) => widths.iter().max().map_or(0, |widest| widest - 1),
    };
    let (separator, preserve_short) = (call.arg("separator")?, call.arg("preserve_short_sequences")?);
    let pads = pad_values(call).map_err(|error| call.blame("pad_values", error))?;
    on_strings(call, Ngrams { widths, separator, pads, padding, preserve_short }, &["data"])
}

fn pad_values(call: &mut Call) -> Result<[Arc<[u8]>; 2]> {
    let pads: Vec<Arc<[u8]>> = match call.value("pad_values") {
        Value::None => vec![Arc::default()],
        Value::Tuple(items) => items.iter().map(|item| FromValue::from_value(item, call)).collect::<Result<_>>()?,
        _ => call.arg("pad_values")?,
    };
    match &pads[..] {
        [both] => Ok([both.clone(), both.clone()]),
        [left, right] => Ok([left.clone(), right.clone()]),
        _ => Err(fault!("`pad_values` has {} strings", pads.len(); "give one for both sides, or a pair")),
    }
}
