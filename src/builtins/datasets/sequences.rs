//! Generators, and the stages that batch sequences of different lengths.

use std::sync::Arc;

use super::stages::batching;
use crate::engine::stages;
use crate::error::{Result, bail, ensure};
use crate::interp::{Argument, Builtin, Call, FromValue, Machine, Value};
use crate::plan::{Bucket, Collate, Dataset, ElementSpec, ItemSpec, Lengths, Padded, Raggedly, Sparsely, Stacking};
use crate::tensor::token_fields::{has_ids, own_padding};
use crate::tensor::{Dense, Dim, Padding, Tree};
use crate::wording::plural;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "from_generator(generator, spec=none, args=[])",
        doc: "A dataset of what a function yields; without `spec`, the first element sets the dtypes and ranks.",
        example: "fn rows(n) { for i in range(n) { yield range(i) } }\nfrom_generator(rows, spec=int64[?], args=[3])",
        run: from_generator,
    },
    Builtin {
        signature: "padded_batch(dataset, batch_size, padded_shapes=none, padding_values=none, drop_remainder=false, \
            truncate=false, side=\"right\", with_lengths=false, pad_to_multiple_of=1)",
        doc: "Batches elements of different shapes, padded to `padded_shapes` or else to the largest in the batch.",
        example: "from_slices([[1, 2, 3], [4]]) |> padded_batch(2)",
        run: |call| {
            let (input, padded) = (call.arg("dataset")?, padded(call)?);
            batching(call, &input, padded)
        },
    },
    Builtin {
        signature: "ragged_batch(dataset, batch_size, drop_remainder=false)",
        doc: "Batches elements of different shapes as ragged tensors: each `?` axis becomes ragged.",
        example: "from_slices([[1, 2, 3], [4]]) |> ragged_batch(2)",
        run: |call| {
            call.arg::<Dataset>("dataset").and_then(|input| batching(call, &input, Raggedly(input.spec().clone())))
        },
    },
    Builtin {
        signature: "sparse_batch(dataset, batch_size, row_shape, drop_remainder=false)",
        doc: "Batches dense elements of different shapes as the rows of a sparse tensor.",
        example: "from_slices([[1, 2, 3], [4]]) |> sparse_batch(2, row_shape=[5])",
        run: |call| {
            let (input, Sizes(sizes)) = (call.arg("dataset")?, call.arg("row_shape")?);
            batching(call, &input, Sparsely(sizes))
        },
    },
    Builtin {
        signature: "bucket_by_sequence_length(dataset, element_length_func, bucket_boundaries, bucket_batch_sizes, \
            padded_shapes=none, padding_values=none, pad_to_bucket_boundary=false, no_padding=false, \
            drop_remainder=false, truncate=false, side=\"right\", with_lengths=false, pad_to_multiple_of=1)",
        doc: "Pads elements of like length together, with a batch size for each bucket of lengths.",
        example: "from_range(8) |> map(n => range(n)) |> bucket_by_sequence_length(len, [4], [3, 2])",
        run: bucket_by_sequence_length,
    },
];

fn from_generator(call: &mut Call) -> Result<Value> {
    let (spec, arguments): (Option<ElementSpec>, Vec<Value>) = (call.arg("spec")?, call.arg("args")?);
    let arguments = arguments.into_iter().map(|value| Argument::new(value, call.site())).collect();
    let stage = match call.value("generator") {
        Value::Closure(closure) if closure.function.body.yields => call.generator(&closure, arguments, spec)?,
        Value::Foreign(function) => call.foreign_generator(function, arguments, spec),
        other => {
            let help = "pass the name of a `fn` that has a `yield`, and its arguments as `args=[...]`";
            return Err(call.blame("generator", other.mismatch("a generator").with_help(help)));
        }
    };
    call.stage(stage)
}

/// A list of sizes, with `none` or -1 for any.
struct Sizes(Vec<Dim>);

impl FromValue for Sizes {
    fn from_value(value: &Value, machine: &mut Machine) -> Result<Sizes> {
        let sizes = match value {
            Value::List(items) | Value::Tuple(items) => {
                items.iter().map(|item| Option::from_value(item, machine)).collect::<Result<_>>()?
            }
            _ => Vec::<i64>::from_value(value, machine)?.into_iter().map(Some).collect::<Vec<_>>(),
        };
        let dim = |size: Option<i64>| match size {
            Some(size @ ..-1) => bail!("a size can't be {size}"; "use 0 or more, or `none` for the largest"),
            _ => Ok(size.and_then(|size| usize::try_from(size).ok())),
        };
        sizes.into_iter().map(dim).collect::<Result<_>>().map(Sizes)
    }
}

fn padded(call: &mut Call) -> Result<Padded> {
    let plain = Padding {
        truncate: call.arg("truncate")?,
        multiple: call.positive("pad_to_multiple_of")?,
        ..Padding::default()
    };
    padded_by(call, &call.value("padded_shapes"), plain)
}

pub(super) fn padded_by(call: &mut Call, shapes: &Value, plain: Padding) -> Result<Padded> {
    let (input, values): (Dataset, _) = (call.arg("dataset")?, call.value("padding_values"));
    let plain = Padding { left: call.choice("side", &[("left", true), ("right", false)])?, ..plain };
    Ok(Padded {
        paddings: paddings(call, input.spec(), shapes, &values, &plain)?,
        lengths: match call.value("with_lengths") {
            Value::Str(_) => Some(call.choice("with_lengths", &[("all", Lengths::All)])?),
            _ => call.arg::<bool>("with_lengths")?.then_some(Lengths::First),
        },
    })
}

/// The padding of each leaf of `spec`. A shape or value given for a whole tuple or record serves all inside it.
fn paddings(
    call: &mut Call,
    spec: &ElementSpec,
    shapes: &Value,
    values: &Value,
    plain: &Padding,
) -> Result<Tree<Padding>> {
    let is_nested = |value: &Value| matches!(value, Value::Tuple(_) | Value::Record(_));
    // Where the elements' structure is unknown, the arguments tell it.
    let told = [shapes, values].into_iter().find(|value| is_nested(value) && *spec == ElementSpec::UNKNOWN);
    let spec = &told.map_or(Ok(spec.clone()), |value| value.to_tree(&mut |_| Ok(ElementSpec::UNKNOWN)))?;
    let Tree::Leaf(leaf) = spec else {
        let shapes = per_child(spec, shapes).map_err(|error| call.blame("padded_shapes", error))?;
        let each = per_child(spec, values).map_err(|error| call.blame("padding_values", error))?;
        let mut children = Vec::new();
        for (position, (child, value)) in spec.children().iter().zip(&each).enumerate() {
            let is_named = is_nested(values) && !matches!(value, Value::None);
            let value = if !is_named && has_own_padding(spec, position) { &Value::None } else { value };
            children.push(paddings(call, child, &shapes[position], value, &Padding { is_named, ..plain.clone() })?);
        }
        return Ok(spec.with_children(children));
    };
    let shape = Option::<Sizes>::from_value(shapes, call).map_err(|error| call.blame("padded_shapes", error))?;
    let value = (!matches!(values, Value::None)).then(|| padding_value(call, values, leaf)).transpose();
    let value = value.map_err(|error| call.blame("padding_values", error))?;
    Ok(Tree::Leaf(Padding { shape: shape.map(|Sizes(sizes)| sizes), value, ..*plain }))
}

/// Whether the field at `position` is one beside token ids that a value for all the fields doesn't reach.
fn has_own_padding(spec: &ElementSpec, position: usize) -> bool {
    let Tree::Record(names, fields) = spec else { return false };
    has_ids(names)
        && fields[position].as_tensor().is_some_and(|field| own_padding(&names[position], field.dtype).is_some())
}

/// The part of an argument for each child of `spec`. A record may leave fields out.
fn per_child(spec: &ElementSpec, given: &Value) -> Result<Vec<Value>> {
    let count = spec.children().len();
    match (spec, given) {
        (Tree::Tuple(_), Value::Tuple(items)) if items.len() == count => Ok(items.to_vec()),
        (Tree::Record(names, _), Value::Record(record)) => {
            if let Some(extra) = record.names.iter().find(|name| !names.contains(name)) {
                let help = crate::wording::suggest(extra, "fields", names.iter().map(|name| &**name));
                bail!("the elements have no field {}", crate::wording::names([extra]); "{help}");
            }
            Ok(names.iter().map(|name| record.get(name).cloned().unwrap_or_default()).collect())
        }
        (_, Value::Tuple(_) | Value::Record(_)) => {
            bail!("{} doesn't match the elements, {spec}", given.describe(); "give it their structure")
        }
        _ => Ok(vec![given.clone(); count]),
    }
}

pub fn padding_value(machine: &mut Machine, value: &Value, leaf: &ItemSpec) -> Result<Dense> {
    let mut term = machine.untyped_term(value)?;
    ensure!(term.spec().shape.rank() == Some(0), "a padding value must be a scalar, found {}", value.describe(); "pass one value");
    if let ItemSpec::Tensor(spec) = leaf {
        let suits = spec.dtype.is_string() == term.dtype().is_string() || spec.dtype.is_time();
        ensure!(suits, "cannot pad {spec} with {}", value.describe(); "pass a {} value for it", spec.dtype);
        term = machine.convert(&term, spec.dtype)?;
    }
    Ok(term.require_known()?.flat_values().clone())
}

fn bucket_by_sequence_length(call: &mut Call) -> Result<Value> {
    let input: Dataset = call.arg("dataset")?;
    let length = call.callback("element_length_func", input.spec())?;
    let (boundaries, sizes): (Vec<f64>, Vec<i64>) = (call.arg("bucket_boundaries")?, call.arg("bucket_batch_sizes")?);
    let buckets = plural(boundaries.len() + 1, "bucket");
    ensure!(sizes.len() == boundaries.len() + 1, "there are {buckets}, but {}", plural(sizes.len(), "batch size"); "give one more batch size than boundaries");
    ensure!(boundaries.is_sorted_by(|a, b| a < b), "the boundaries [{}] don't ascend", crate::wording::commas(&boundaries); "sort them, with no repeats");
    ensure!(sizes.iter().all(|&size| size > 0), "the batch sizes {sizes:?} must be at least 1"; "use positive numbers");
    let (padded, to_boundary, no_padding) =
        (padded(call)?, call.arg::<bool>("pad_to_bucket_boundary")?, call.arg::<bool>("no_padding")?);
    let collate = |boundary: Option<f64>| -> Result<Option<Arc<dyn Collate>>> {
        Ok(match boundary {
            _ if no_padding => Some(Arc::new(Stacking)),
            _ if !to_boundary => Some(Arc::new(padded.clone())),
            Some(boundary) => Some(Arc::new(padded_to(&padded, input.spec(), (boundary.ceil() - 1.0) as usize)?)),
            None => None,
        })
    };
    let buckets = boundaries.into_iter().map(Some).chain([None]).zip(sizes);
    let buckets =
        buckets.map(|(boundary, size)| Ok(Bucket { boundary, batch_size: size as usize, collate: collate(boundary)? }));
    let (buckets, drop_remainder) = (buckets.collect::<Result<_>>()?, call.arg("drop_remainder")?);
    call.stage(stages::bucket(&input, &length, buckets, drop_remainder)?)
}

/// `padded` with `length` for every size that it leaves open.
fn padded_to(padded: &Padded, spec: &ElementSpec, length: usize) -> Result<Padded> {
    let paddings = padded.paddings.try_zip(spec, |padding, leaf| {
        let dims = match (&padding.shape, leaf) {
            (Some(shape), _) => &shape[..],
            (None, ItemSpec::Tensor(spec)) if spec.shape.rank().is_some() => spec.shape.dims()?,
            _ => {
                bail!("the rank of the elements isn't known"; "with `pad_to_bucket_boundary`, pass `padded_shapes` too")
            }
        };
        Ok(Padding { shape: Some(dims.iter().map(|dim| dim.or(Some(length))).collect()), ..padding.clone() })
    })?;
    Ok(Padded { paddings, ..*padded })
}
