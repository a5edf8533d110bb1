//! The forms of `map`, `filter` and their kin for lists and tensors. A list gives a list, and a tensor a tensor.

use crate::error::{Result, ensure};
use crate::interp::{Builtin, Call, Value, as_rows};
use crate::tensor::DType;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "map(items, map_func)",
        doc: "Applies a function to each item of a list or tuple, each row of a tensor or of a list of objects, or each value of a record.",
        example: "map({a: 1, b: 2}, x => x * 10)",
        run: |call| {
            let items = call.value("items");
            let is_record = matches!(&items, Value::Record(record) if record.lists() == 0);
            let items = if is_record { items } else { sequence(call, "items")? };
            mapped(call, &items, "map_func", is_record)
        },
    },
    Builtin {
        signature: "filter(items, predicate)",
        doc: "The items of a list, or the rows of a tensor, for which a function gives true.",
        example: "filter([3, -1, 4], x => x > 0)",
        run: filter,
    },
    Builtin {
        signature: "enumerate(items, start=0)",
        doc: "Pairs each item of a list, or each row of a tensor, with its position.",
        example: r#"enumerate(["a", "b"])"#,
        run: |call| {
            let items = sequence(call, "items")?;
            let start: i64 = call.arg("start")?;
            if let Value::List(items) | Value::Tuple(items) = &items {
                let positions = (0..items.len() as i64).map(|position| Value::Int(start.saturating_add(position)));
                return zip(call, &[Value::list(positions)?, Value::List(items.clone())]);
            }
            let length = call.builtin("len", [items.clone()])?;
            let end = call.builtin("add", [length, Value::Int(start)])?;
            let positions = call.builtin("range", [Value::Int(start), end])?;
            as_rows(&Value::tuple([positions, items])?)
        },
    },
    Builtin {
        signature: "sort_by(items, key, descending=false)",
        doc: "The items of a list, or the rows of a tensor, in order of a scalar key or of a tuple of them. It is stable.",
        example: r#"sort_by(["pear", "fig"], strings.length)"#,
        run: sort_by,
    },
    Builtin {
        signature: "or_none(x, function)",
        doc: "What `function` gives for `x`, with a missing value wherever bad data would make it fail.",
        example: r#"or_none(["1.5", "n/a"], strings.to_number)"#,
        run: |call| {
            let [argument, function] = ["x", "function"].map(|name| call.value(name));
            call.call_forgivingly(&function, argument)
        },
    },
];

/// An argument that has items or rows.
fn sequence(call: &mut Call, name: &str) -> Result<Value> {
    let value = call.value(name);
    require_sequence(&value).map_err(|error| call.blame(name, error))?;
    Ok(value)
}

fn require_sequence(value: &Value) -> Result<()> {
    let is_sequence = match value {
        Value::Tensor(term) => !term.spec().shape.dims()?.is_empty(),
        Value::Record(_) => value.goes_by_rows()?,
        _ => value.items().is_some(),
    };
    if is_sequence { Ok(()) } else { Err(value.mismatch("a dataset, a list or a tensor with rows")) }
}

/// The function argument `name` of each item, or of each row unless it is to go `by_field`.
fn mapped(call: &mut Call, items: &Value, name: &str, by_field: bool) -> Result<Value> {
    let function = call.value(name);
    match items.items().filter(|_| by_field || !matches!(items, Value::Record(_))) {
        Some(own) => items
            .with_items(own.iter().map(|item| call.call_on_element(&function, item.clone())).collect::<Result<_>>()?),
        None => call.map_rows(items, &function),
    }
}

/// The function argument `name` of each item or row, as a tensor or as columns.
fn mapped_and_stacked(call: &mut Call, items: &Value, name: &str) -> Result<Value> {
    match mapped(call, items, name, false)? {
        Value::List(results) | Value::Tuple(results) => call.stacked(&Value::List(results)),
        stacked => Ok(stacked),
    }
}

/// The items or rows at some `positions`. A list stays one if they are known.
fn picked(call: &mut Call, items: &Value, positions: Value) -> Result<Value> {
    let (Value::List(own) | Value::Tuple(own)) = items else { return call.row(items, positions) };
    match call.term(&positions)?.known() {
        Some(known) => {
            items.with_items(known.flat_values().ints().iter().map(|&at| own[at as usize].clone()).collect())
        }
        None => call.stacked(&Value::List(own.clone())).and_then(|rows| call.row(&rows, positions)),
    }
}

fn filter(call: &mut Call) -> Result<Value> {
    let items = sequence(call, "items")?;
    let flags = mapped_and_stacked(call, &items, "predicate")?;
    let mask = call.untyped_term(&flags).map_err(|error| call.blame("predicate", error))?;
    if mask.is_blank() {
        return picked(call, &items, Value::from(crate::tensor::Dense::sizes([])));
    }
    let flag = mask.settled_spec().row();
    ensure!(
        flag.dtype == DType::Bool && flag.shape.dims()?.is_empty(), "a predicate must give a scalar bool, found {flag}";
        "compare it, as in `x != 0`"
    );
    if !matches!(items, Value::List(_) | Value::Tuple(_)) {
        return call.row(&items, flags);
    }
    let length = call.builtin("len", [flags.clone()])?;
    let all = call.builtin("range", [length])?;
    let kept = call.row(&all, flags)?;
    picked(call, &items, kept)
}

fn sort_by(call: &mut Call) -> Result<Value> {
    let items = sequence(call, "items")?;
    let direction = Value::string(if call.arg("descending")? { "DESCENDING" } else { "ASCENDING" });
    let keys = mapped_and_stacked(call, &items, "key")?;
    let keys = keys.to_tree(&mut |key| call.term(key).map(crate::tensor::Tree::Leaf))?;
    let mut order = None;
    // Each sort is stable, so the first key, which is sorted by last, counts most.
    for key in keys.leaves().into_iter().rev() {
        ensure!(
            key.spec().shape.dims()?.len() == 1, "a key must be a scalar, found {}", key.spec().row();
            "give a tuple for several keys"
        );
        let key = Value::from(key.clone());
        let so_far = order.clone().map_or(Ok(key.clone()), |order| call.row(&key, order))?;
        let moves = call.builtin("argsort", [so_far, Value::Int(0), direction.clone()])?;
        order = Some(order.map_or(Ok(moves.clone()), |order| call.row(&order, moves))?);
    }
    order.map_or(Ok(items.clone()), |order| picked(call, &items, order))
}

/// The tuples of the items of `parts`, until the shortest ends.
pub fn zip(call: &mut Call, parts: &[Value]) -> Result<Value> {
    parts.iter().try_for_each(require_sequence)?;
    let lists =
        parts.iter().map(|part| if let Value::List(items) | Value::Tuple(items) = part { Some(items) } else { None });
    if let Some(lists) = lists.collect::<Option<Vec<_>>>() {
        let rows = 0..lists.iter().map(|list| list.len()).min().unwrap_or(0);
        return Value::list(
            rows.map(|row| Value::tuple(lists.iter().map(|list| list[row].clone()))).collect::<Result<Vec<_>>>()?,
        );
    }
    let mut shortest = call.builtin("len", [parts[0].clone()])?;
    for part in &parts[1..] {
        let length = call.builtin("len", [part.clone()])?;
        shortest = call.builtin("minimum", [shortest, length])?;
    }
    let column = |part: &Value| match part {
        Value::List(items) | Value::Tuple(items) => {
            call.stacked(&Value::List(items.clone())).and_then(|rows| call.first_rows(&rows, &shortest))
        }
        rows => call.first_rows(rows, &shortest),
    };
    as_rows(&Value::tuple(parts.iter().map(column).collect::<Result<Vec<_>>>()?)?)
}
