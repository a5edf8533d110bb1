//! Arguments such as `defaults={start: {lat: 0}}`, which say something of some of a record's fields.

use std::sync::Arc;

use crate::error::{Result, bail, ensure};
use crate::tensor::ops::cast::is_json;
use crate::tensor::{DType, Dense, Tensor, Tree, key};
use crate::wording::{names, suggest};

/// `fields`, each with its setting. One given for a record holds for all the leaves under it.
pub fn paired<'a, F, S>(
    fields: &'a Tree<F>,
    given: &'a Tree<S>,
    argument: &str,
) -> Result<Tree<(&'a F, Option<&'a S>)>> {
    let Tree::Record(set, _) = given else {
        let setting = if let Tree::Leaf(setting) = given { Some(setting) } else { None };
        return Ok(fields.map(|field| (field, setting)));
    };
    let known = if let Tree::Record(known, _) = fields { &known[..] } else { &[] };
    if let Some(name) = set.iter().find(|name| !known.contains(name)) {
        bail!(
            "`{argument}` names {}, but there is no such field", names([name]);
            "{}", suggest(name, "fields", known.iter().map(|name| &**name))
        );
    }
    if known.is_empty() {
        return Ok(fields.map(|field| (field, None)));
    }
    let pair = |(name, child): (&Arc<str>, &'a Tree<F>)| match given.field(name) {
        Some(inner) => paired(child, inner, argument),
        None => Ok(child.map(|field| (field, None))),
    };
    Ok(fields.with_children(known.iter().zip(fields.children()).map(pair).collect::<Result<_>>()?))
}

/// The scalar `default` as the `dtype` of the column `name`, unless that would change it.
pub fn converted_default(name: &str, default: &Dense, dtype: DType) -> Result<Dense> {
    let own = default.dtype();
    let fits = match dtype {
        _ if dtype.is_float() => own.is_number(),
        _ if dtype.is_integer() && own.is_integer() => dtype.integer_range().contains(&match own {
            DType::UInt64 => default.values::<u64>()[0].into(),
            _ => default.ints()[0].into(),
        }),
        DType::Bytes => own.is_text_or_bytes(),
        DType::Json => own == dtype || own == DType::String && is_json(default.bytes()),
        _ if dtype.is_time() && !own.is_number() => {
            return default
                .promoted(dtype)
                .map_err(|error| error.within(format_args!("the default of {}", names([name]))));
        }
        _ => own == dtype,
    };
    ensure!(
        fits, "the default {} doesn't suit the {dtype} column {}", Tensor::from(default.clone()).inline(), names([name]);
        "give a default of that dtype, such as `{}`", dtype.example()
    );
    Ok(if own == dtype { default.clone() } else { default.cast(dtype) })
}

/// The argument that sets `value` for the leaf of `fields` at position `leaf`, such as `{start: {lat: 0}}`.
pub fn spelled<F>(fields: &Tree<F>, mut leaf: usize, value: &str) -> String {
    let Tree::Record(keys, children) = fields else { return value.into() };
    for (name, child) in keys.iter().zip(children) {
        match leaf.checked_sub(child.leaves().len()) {
            Some(later) => leaf = later,
            None => return format!("{{{}: {}}}", key(name), spelled(child, leaf, value)),
        }
    }
    value.into()
}
