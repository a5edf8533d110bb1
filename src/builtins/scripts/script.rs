//! Printing, asserting, seeding and help.

use crate::error::{Result, ensure, fault};
use crate::interp::{Builtin, Call, Term, Value};
use crate::syntax::Prelude;
use crate::tensor::DType;
use crate::tensor::ops::compare::Compare;
use crate::tensor::ops::format::{Assert, Interpolate};
use crate::wording::{commas, nearest, printable, printable_lines};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "assert(condition, message=none)",
        doc: "Stops the script unless every value of `condition` is true.",
        example: r#"assert(range(3) >= 0, "a negative count")"#,
        run: |call| {
            let mut inputs: Vec<Term> = vec![call.arg("condition")?];
            if let Some(message) = call.arg::<Option<Term>>("message")? {
                inputs.push(call.apply(Interpolate, &[message])?);
            }
            call.guard(Assert::True, &inputs).map(|()| Value::None)
        },
    },
    Builtin {
        signature: "assert_equal(a, b)",
        doc: "Stops the script unless two tensors, or tuples or records of them, are equal throughout.",
        example: "assert_equal(range(3), [0, 1, 2])",
        run: |call| {
            let (a, b) = (call.value("a"), call.value("b"));
            assert_equal(call, &a, &b).map(|()| Value::None)
        },
    },
    Builtin {
        signature: "set_seed(seed)",
        doc: "Sets the seed of all random operations and unseeded shuffles, unless `--seed` gives one.",
        example: "set_seed(7)",
        run: |call| {
            ensure!(!call.is_in_stage(), "`set_seed` can't be called in a stage's function"; "call it at the top of the script");
            call.note(|findings| findings.sets_seed = true);
            let seed: i64 = call.arg("seed")?;
            call.set_seed(seed as u64);
            Ok(Value::None)
        },
    },
];

pub const PRINTING: &[Builtin] = &[
    Builtin {
        signature: "print(..values)",
        doc: "Prints its arguments on a line, strings with no quotes.",
        example: r#"print("rows:", len([1, 2]))"#,
        run: |call| {
            let values: Vec<Value> = call.arg("values")?;
            say(call, || values.iter().map(bare).collect::<Vec<_>>().join(" "))
        },
    },
    Builtin {
        signature: "help(name=none)",
        doc: "Prints the signature of a builtin, what it does and an example; with no name, lists them all.",
        example: "help(shuffle)",
        run: |call| {
            let text = match call.value("name") {
                Value::None => index(),
                Value::Builtin(forms) => help(forms[0].name)?,
                _ => help(&call.arg::<String>("name")?)?,
            };
            say(call, || text)
        },
    },
];

fn say(call: &mut Call, text: impl FnOnce() -> String) -> Result<Value> {
    if call.may_act("it prints") {
        call.session.print(&(text() + "\n"))?;
    }
    Ok(Value::None)
}

fn bare(value: &Value) -> String {
    let string = match value {
        Value::Str(bytes) => Some(&bytes[..]),
        Value::Tensor(term)
            if term.dtype().is_string()
                && term.spec().shape.rank() == Some(0)
                && term.known().is_none_or(|text| text.level() == 0) =>
        {
            term.known().map(|string| string.flat_values().bytes())
        }
        _ => None,
    };
    string.map_or_else(|| value.to_string(), printable_lines)
}

/// The names of all the builtins, a line for each heading.
pub fn index() -> String {
    let lines = crate::builtins::table()
        .headings()
        .map(|(title, builtins)| format!("{title}: {}", commas(builtins.map(Builtin::name))));
    lines.collect::<Vec<_>>().join("\n")
}

/// The help text of the builtins called `name`.
pub fn help(name: &str) -> Result<String> {
    let table = crate::builtins::table();
    let members: Vec<_> = table
        .names()
        .into_iter()
        .filter(|own| own.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')))
        .collect();
    if table.forms(name).is_none() && !members.is_empty() {
        return Ok(commas(members));
    } else if DType::from_name(name).is_some() {
        return Ok(format!(
            "{name}\n  A dtype. Convert with `cast(x, {name})`; a spec is written like `{name}[?, 3]`."
        ));
    }
    let forms = table.forms(name).ok_or_else(|| {
        let fix = nearest(name, table.names())
            .map_or("`help()` and `tfp help` list them all".into(), |near| format!("did you mean `{near}`?"));
        fault!("there is no builtin `{}`", printable(name.as_bytes()); "{fix}")
    })?;
    let describe = |Builtin { signature, doc, example, .. }: &Builtin| {
        format!("{signature}\n  {doc}\n  example: {}", example.replace('\n', "\n           "))
    };
    Ok(forms.iter().map(|form| describe(form.builtin)).collect::<Vec<_>>().join("\n"))
}

fn assert_equal(call: &mut Call, a: &Value, b: &Value) -> Result<()> {
    let differ =
        || fault!("assertion failed: {} is not {}", a.describe(), b.describe(); "give both the same structure");
    match (a, b) {
        (Value::Tuple(a), Value::Tuple(b)) if a.len() == b.len() => {
            a.iter().zip(b.iter()).try_for_each(|(a, b)| assert_equal(call, a, b))
        }
        (Value::Record(a), Value::Record(b)) if a.names.len() == b.names.len() => {
            a.iter().try_for_each(|(name, a)| assert_equal(call, a, b.field(name)?))
        }
        (Value::Unknown, _) | (_, Value::Unknown) => Err(Value::Unknown.mismatch("a value")),
        _ if a.is(b) => Ok(()),
        (Value::None | Value::DType(_) | Value::Spec(_) | Value::Tuple(_) | Value::Record(_), _) => Err(differ()),
        _ => {
            let mut terms = [call.untyped_term(a)?, call.untyped_term(b)?];
            call.unify_untyped(&mut terms)?;
            let same = call.apply(Compare::Equal, &terms)?;
            let [a, b] = terms;
            call.guard(Assert::Equal, &[same, a, b])
        }
    }
}
