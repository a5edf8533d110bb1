//! What is learnt from all the elements: statistics, quantiles and vocabularies.

use std::ops::Range;

use super::consume::finite;
use crate::builtins::files::reading::name_list;
use crate::engine::summary::{Request, gather};
use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, Term, Value};
use crate::plan::{Dataset, ElementSpec, ItemSpec};
use crate::tensor::{DType, Dims, Kind, TensorSpec, Tree};
use crate::wording::{names, suggest};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "stats(dataset)",
        doc: "The `count`, `mean`, `std`, `min` and `max` of each part of the elements that holds numbers or times, skipping missing values and NaN.",
        example: "from_slices({x: [1.0, nan, 3.0]}) |> stats",
        run: |call| of_numbers(call, |shape, dtype| Request::Moments { shape, dtype }, Value::record),
    },
    Builtin {
        signature: "quantiles(dataset, num_buckets)",
        doc: "For each numeric part of the elements, the boundaries at which `bucketize` makes buckets of about equal counts.",
        example: "from_range(100) |> quantiles(4)",
        run: |call| {
            let buckets = buckets(call)?;
            of_numbers(
                call,
                |shape, dtype| Request::Quantiles { shape, dtype, buckets },
                |mut results| Ok(results.remove(0).1),
            )
        },
    },
    Builtin {
        signature: "value_counts(dataset, top=none, min_count=1)",
        doc: "The distinct values of all the elements as `{values, counts}`, the commonest first: a vocabulary.",
        example: r#"from_slices(["b", "a", "b"]) |> value_counts"#,
        run: value_counts,
    },
    Builtin {
        signature: "summarize(dataset, num_buckets=none, top=none, min_count=1, categorical=none)",
        doc: "In one pass: `stats` and any `quantiles` of each numeric part, and `value_counts` of strings, dates and `categorical` fields.",
        example: r#"from_slices({km: [1.0, 3.0], town: ["Ely", "Rye"]}) |> summarize(num_buckets=2)"#,
        run: summarize,
    },
];

type Results = Vec<(&'static str, Value)>;

fn buckets(call: &mut Call) -> Result<usize> {
    const MOST: usize = 100_000;
    let buckets = call.positive("num_buckets")?;
    ensure!(buckets <= MOST, "`num_buckets` can't be {buckets}"; "use at most {MOST}");
    Ok(buckets)
}

fn counting(call: &mut Call) -> Result<impl Fn(DType) -> Request + use<>> {
    let (top, min_count) = (call.arg::<Option<usize>>("top")?.unwrap_or(usize::MAX), call.arg("min_count")?);
    Ok(move |dtype| Request::Counts { dtype, top, min_count })
}

/// The axes that statistics keep apart: the last ones, as far as their sizes are known.
fn kept_axes(spec: &TensorSpec) -> Dims {
    let dims = spec.shape.dims().ok().filter(|_| spec.kind != Kind::Sparse).unwrap_or_default();
    let known = dims.iter().rev().take_while(|dim| dim.is_some()).count();
    dims[dims.len() - known..].iter().flatten().copied().collect()
}

/// The argument `dataset` and the spec of its elements; if some of that is unknown, as the first element shows it.
fn input(call: &mut Call) -> Result<(Dataset, ElementSpec)> {
    let input = finite(call)?;
    call.note_fitting(&input, false);
    if input.spec().is_ranked() {
        return Ok((input.clone(), input.spec().clone()));
    }
    let Some(mut reader) = call.open(&input)? else { return Err(Value::Unknown.mismatch("elements")) };
    let Some(first) = reader.next_chunk(1)? else {
        bail!("the dataset is empty, and its spec unknown"; "check its source and its filters")
    };
    Ok((input, first.spec().map_tensors(call.name(), |spec| Ok(spec.with_shape(spec.shape.without_sizes())))?))
}

/// While checking, only their specs.
fn results(
    call: &mut Call,
    input: &Dataset,
    spec: &ElementSpec,
    requests: &[(Range<usize>, Request)],
) -> Result<Vec<Results>> {
    let threads = if call.is_in_stage() { 1 } else { call.session.options.threads };
    let gathered = call.open(input)?.map(|reader| gather(reader, spec, requests, threads)).transpose()?;
    let mut tensors = gathered.into_iter().flatten().flatten();
    let mut result = |(name, spec)| (name, tensors.next().map_or_else(|| Term::opaque(spec).into(), Value::from));
    Ok(requests.iter().map(|(_, request)| request.results().into_iter().map(&mut result).collect()).collect())
}

/// What `present` makes of the results of each leaf's requests, in the structure of the elements.
fn by_leaf(
    call: &mut Call,
    input: &Dataset,
    spec: &ElementSpec,
    wanted: &Tree<Vec<Request>>,
    present: fn(Results) -> Result<Value>,
) -> Result<Value> {
    /// A record leaves out its fields that have no summary.
    fn pruned(tree: &Tree<Value>) -> Result<Value> {
        let children = tree.children().iter().map(pruned).collect::<Result<Vec<_>>>()?;
        match tree {
            Tree::Leaf(value) => Ok(value.clone()),
            Tree::Tuple(_) => Value::tuple(children),
            Tree::Record(names, _) => {
                Value::record(names.iter().cloned().zip(children).filter(|(_, child)| !matches!(child, Value::None)))
            }
            Tree::None => Ok(Value::None),
        }
    }
    let leaves = wanted.leaves().into_iter().enumerate();
    let requests: Vec<_> =
        leaves.flat_map(|(leaf, own)| own.iter().map(move |request| (leaf..leaf + 1, request.clone()))).collect();
    let mut results = results(call, input, spec, &requests)?.into_iter();
    pruned(&wanted.try_map(|own| match own.len() {
        0 => Ok(Value::None),
        count => present(results.by_ref().take(count).flatten().collect()),
    })?)
}

fn of_numbers(
    call: &mut Call,
    request: impl Fn(Dims, DType) -> Request,
    present: fn(Results) -> Result<Value>,
) -> Result<Value> {
    let (input, spec) = input(call)?;
    let wanted = spec.map(|leaf| match leaf {
        ItemSpec::Tensor(spec) if !spec.dtype.is_string() => vec![request(kept_axes(spec), spec.dtype)],
        _ => vec![],
    });
    ensure!(wanted.leaves().iter().any(|own| !own.is_empty()), "there are no numbers in {}", input.spec(); "for strings, use `value_counts`");
    by_leaf(call, &input, &spec, &wanted, present)
}

fn value_counts(call: &mut Call) -> Result<Value> {
    let (counting, (input, spec)) = (counting(call)?, input(call)?);
    let dtype = |leaf: &&ItemSpec| if let ItemSpec::Tensor(spec) = leaf { Some(spec.dtype) } else { None };
    let dtypes: Vec<_> = spec.leaves().iter().map(dtype).collect();
    let Some(&Some(dtype)) = dtypes.first().filter(|first| dtypes.iter().all(|other| other == *first)) else {
        bail!("cannot count the values of {spec} together"; "pick tensors of one dtype, as in `map(r => r.word)`; `summarize` counts each field")
    };
    Value::record(results(call, &input, &spec, &[(0..dtypes.len(), counting(dtype))])?.remove(0))
}

fn summarize(call: &mut Call) -> Result<Value> {
    let buckets = call.has("num_buckets").then(|| buckets(call)).transpose()?;
    let (counting, categorical) = (counting(call)?, name_list(call, "categorical")?.unwrap_or_default());
    let (input, spec) = input(call)?;
    let fields = if let Tree::Record(fields, _) = &spec { &fields[..] } else { &[] };
    if let Some(stray) = categorical.iter().find(|name| !fields.contains(name)) {
        bail!("the elements have no field {}", names([stray]); "{}", suggest(stray, "fields", fields.iter().map(|name| &**name)));
    }
    let requests = |part: &ElementSpec, is_categorical: bool| {
        part.map(|leaf| match leaf {
            ItemSpec::Tensor(spec) if is_categorical || spec.dtype.is_string() || spec.dtype == DType::Date => {
                vec![counting(spec.dtype)]
            }
            ItemSpec::Tensor(spec) => {
                let quantiles =
                    buckets.map(|buckets| Request::Quantiles { shape: kept_axes(spec), dtype: spec.dtype, buckets });
                [Request::Moments { shape: kept_axes(spec), dtype: spec.dtype }].into_iter().chain(quantiles).collect()
            }
            _ => vec![],
        })
    };
    let of_fields = fields.iter().zip(spec.children()).map(|(name, part)| requests(part, categorical.contains(name)));
    let wanted = if fields.is_empty() { requests(&spec, false) } else { spec.with_children(of_fields.collect()) };
    by_leaf(call, &input, &spec, &wanted, Value::record)
}
