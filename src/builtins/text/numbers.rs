//! Between strings and numbers: parsing, printing, code points, hashes and vocabularies.

use std::sync::Arc;

use super::strings::{as_key, dates_as_text, labelled, on_strings, or_empty};
use crate::error::{Result, bail, ensure, fault};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::ops::missing::FillMissing;
use crate::tensor::ops::shape::Measure;
use crate::tensor::ops::text::basic::EachString;
use crate::tensor::ops::text::charset::{Charset, OutputCharset};
use crate::tensor::ops::text::lookup::{Lookup, Vocabulary};
use crate::tensor::ops::text::parse::ToNumber;
use crate::tensor::ops::text::printf::{AsString, Flag, Notation};
use crate::tensor::ops::text::python_format::Format;
use crate::tensor::ops::text::unicode::{Decode, Encode, Errors, Policy};
use crate::tensor::{DType, Dense, MultiOp, Tensor, Traits};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "strings.to_number(input, out_type=float32)",
        doc: "The number that each string spells. Anything else is an error, or missing inside `or_none`.",
        example: r#"strings.to_number(["1", " -2 "], int64)"#,
        run: |call| {
            let op = ToNumber(call.arg("out_type")?);
            on_strings(call, op, &["input"])
        },
    },
    Builtin {
        signature: "strings.format_value(input, format)",
        doc: "Each value in one of Python's formats, as `f\"{x:.2f}\"` writes a scalar.",
        example: r#"strings.format_value([0.25, 0.5], ".0%")"#,
        run: |call| {
            let format = Format::parse(&call.arg::<String>("format")?).map_err(|error| call.blame("format", error))?;
            let input = call.untyped("input")?;
            let input = if input.dtype().is_time() { call.convert(&input, DType::String)? } else { input };
            let is_counted = input.dtype() == DType::Bool && format.is_for_numbers();
            let input = if is_counted { call.convert(&input, DType::Int64)? } else { input };
            Ok(call.apply(format, &[input])?.into())
        },
    },
    Builtin {
        signature: r#"strings.as_string(input, precision=-1, scientific=false, shortest=false, width=-1, fill="")"#,
        doc: "Each value as C's `printf` writes it, floats with 6 decimals by default; `fill` is its flag, such as \"0\".",
        example: r#"strings.as_string([7, 42], width=3, fill="0")"#,
        run: as_string,
    },
    Builtin {
        signature: "strings.to_hash_bucket_fast(input, num_buckets)",
        doc: "A bucket for each string, by the same fixed hash as TensorFlow's.",
        example: r#"strings.to_hash_bucket_fast(["cat", "dog"], 1000)"#,
        run: |call| {
            let op = EachString::HashBucket(call.positive("num_buckets")? as u64);
            hashed(call, op)
        },
    },
    Builtin {
        signature: "strings.to_hash_bucket_strong(input, num_buckets, key)",
        doc: "A bucket for each string, by SipHash under a `key` of two integers, as TensorFlow's.",
        example: r#"strings.to_hash_bucket_strong(["cat", "dog"], 1000, [1, 2])"#,
        run: |call| {
            let [low, high] = call.arg::<Vec<i64>>("key")?[..] else {
                bail!("`key` must be two integers"; "write it like `[123, 456]`")
            };
            let op = EachString::KeyedBucket(call.positive("num_buckets")? as u64, [low as u64, high as u64]);
            hashed(call, op)
        },
    },
    Builtin {
        signature: "lookup(keys, vocabulary, default=-1, num_oov_buckets=0)",
        doc: "The position of each key in a vector; an unknown key gets `default`, or a hash bucket after the last position.",
        example: r#"lookup(["cat", "emu"], ["dog", "cat"], num_oov_buckets=10)"#,
        run: lookup,
    },
    Builtin {
        signature: "strings.unicode_decode(input, input_encoding, errors=\"replace\", replacement_char=65533, \
                    replace_control_characters=false)",
        doc: "The code points of each string, along a new ragged axis; `errors` may also be \"strict\" or \"ignore\".",
        example: r#"strings.unicode_decode("a猫", "UTF-8")"#,
        run: |call| {
            let replace_controls = call.arg("replace_control_characters")?;
            decode(call, replace_controls, None)
        },
    },
    Builtin {
        signature: r#"strings.unicode_split(input, input_encoding, errors="replace", replacement_char=65533)"#,
        doc: "Each code point of each string as a string, along a new ragged axis.",
        example: r#"strings.unicode_split("稀疏张量", "UTF-8")"#,
        run: |call| {
            let charset = call.choice("input_encoding", &OutputCharset::NAMES)?;
            decode(call, false, Some(charset)).and_then(|characters| labelled(call, &characters, charset.dtype()))
        },
    },
    Builtin {
        signature: r#"strings.unicode_encode(input, output_encoding, errors="replace", replacement_char=65533)"#,
        doc: "The code points along the last axis as a string.",
        example: r#"strings.unicode_encode([97, 29483], "UTF-8")"#,
        run: |call| {
            let points = or_empty(call, "input", DType::Int64)?;
            encode(call, points)
        },
    },
    Builtin {
        signature: r#"strings.unicode_transcode(input, input_encoding, output_encoding, errors="replace", replacement_char=65533, replace_control_characters=false)"#,
        doc: "Each string in another encoding.",
        example: r#"strings.unicode_transcode("caf\xe9", "ISO-8859-1", "UTF-8")"#,
        run: |call| {
            let replace_controls = call.arg("replace_control_characters")?;
            let points = decode(call, replace_controls, None).and_then(|points| call.term(&points))?;
            encode(call, points)
        },
    },
];

fn as_string(call: &mut Call) -> Result<Value> {
    const FLAGS: [(&str, Flag); 6] = [
        ("", Flag::Plain),
        ("0", Flag::ZeroPadded),
        ("-", Flag::LeftAligned),
        ("+", Flag::Sign(b'+')),
        (" ", Flag::Sign(b' ')),
        ("#", Flag::Point),
    ];
    let notation = match (call.arg("scientific")?, call.arg("shortest")?) {
        (false, false) => Notation::Fixed,
        (true, false) => Notation::Scientific,
        (false, true) => Notation::Shortest,
        (true, true) => bail!("`scientific` and `shortest` can't both be true"; "choose one"),
    };
    let precision = usize::try_from(call.arg::<i64>("precision")?).ok();
    let width = usize::try_from(call.arg::<i64>("width")?).unwrap_or(0);
    let flag = call.choice("fill", &FLAGS)?;
    call.run(AsString { notation, precision, width, flag }, &["input"])
}

fn hashed(call: &mut Call, op: EachString) -> Result<Value> {
    let keys = or_empty(call, "input", DType::String).and_then(|keys| as_key(call, &keys))?;
    Ok(call.apply(op, &[keys])?.into())
}

fn lookup(call: &mut Call) -> Result<Value> {
    let given = call.untyped("vocabulary")?;
    let keys = or_empty(call, "keys", if given.is_blank() { DType::String } else { given.dtype() })?;
    let keys = as_key(call, &keys)?;
    let words = if given.is_blank() { call.convert(&given, keys.dtype()) } else { dates_as_text(call, &given) }?;
    let buckets = call.arg::<usize>("num_oov_buckets")? as u64;
    let mut op = Lookup { vocabulary: None, default: call.arg("default")?, buckets };
    ensure!(op.default == -1 || buckets == 0, "an unknown key can't get both `default` and a bucket"; "leave one of them out");
    let operands = [keys.operand(), words.operand()];
    (&op as &dyn MultiOp).result_specs(&operands)?;
    (&op as &dyn MultiOp).refuse_optional(&operands)?;
    let stored = |words: &Tensor| words.flat_values().clone().retyped(words.dtype().storage());
    let indexed = words.known().map(|words| Vocabulary::recall(&stored(words))).transpose();
    op.vocabulary = indexed.map_err(|error| call.blame("vocabulary", error))?;
    let marks_unknown_keys = op.default < 0 && op.buckets == 0;
    let unknown = Dense::scalar(op.default).into();
    let mut positions = call.apply(op, &[keys.clone(), words.clone()])?;
    if keys.dtype().is_integer() {
        // A missing integer is an unknown key, with the first bucket if there are any.
        let unknown = if buckets == 0 { unknown } else { call.measure(Measure::Size, &words)? };
        positions = call.apply_multi(FillMissing, &[positions, unknown])?.swap_remove(0);
    }
    let traits = Traits { marks_unknown_keys, ..positions.traits() };
    Ok(positions.with_traits(traits).into())
}

fn decode(call: &mut Call, replace_controls: bool, as_strings: Option<OutputCharset>) -> Result<Value> {
    let name: Arc<[u8]> = call.arg("input_encoding")?;
    let charset = Charset::named(&name).map_err(|error| call.blame("input_encoding", error))?;
    let errors = errors(call)?;
    on_strings(call, Decode { charset, errors, replace_controls, as_strings }, &["input"])
}

fn encode(call: &mut Call, points: Term) -> Result<Value> {
    let charset = call.choice("output_encoding", &OutputCharset::NAMES)?;
    let op = Encode { charset, errors: errors(call)? };
    let strings = call.apply(op, &[points])?;
    Ok(call.retyped(&strings, charset.dtype())?.into())
}

fn errors(call: &mut Call) -> Result<Errors> {
    let policies = [("strict", Policy::Strict), ("replace", Policy::Replace), ("ignore", Policy::Ignore)];
    let (policy, point) = (call.choice("errors", &policies)?, call.arg::<i64>("replacement_char")?);
    let refusal = || fault!("{point} is not the code point of a character"; "use one such as 63, which is `?`");
    let replacement = u32::try_from(point).ok().and_then(char::from_u32);
    Ok(Errors { policy, replacement: replacement.ok_or_else(|| call.blame("replacement_char", refusal()))? })
}
