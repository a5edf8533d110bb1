//! Adding the fields of a side table to records.

use std::sync::Arc;

use super::consume::{read_all, require_end};
use crate::builtins::files::reading::name_list;
use crate::error::{Error, Result, bail, ensure};
use crate::interp::{Builtin, Call, FromValue, Record, Value};
use crate::plan::{
    AsOf, Chunk, Dataset, Direction, Element, ElementSpec, ItemSpec, Matching, Missing, Node, Repeated, SideTable,
    Size, Stage,
};
use crate::tensor::{Dense, Dims, Kind, Tree};
use crate::wording::{names, suggest};

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: "join(dataset, table, on=none, missing=\"error\", repeated=\"error\", defaults={}, asof=none, \
                direction=\"backward\", tolerance=none, exact=true)",
    doc: r#"Adds to each record the fields of the table's row with the same `on` fields, and the latest `asof` field up to its own; `missing` may be "drop" or "fill", and `repeated` "first", "last" or "all"."#,
    example: r#"from_slices({item: [2, 1]}) |> join({item: [1, 2], price: [0.5, 3.0]}, on="item")"#,
    run: join,
}];

fn as_of(call: &mut Call) -> Result<Option<AsOf>> {
    let directions =
        [("backward", Direction::Backward), ("forward", Direction::Forward), ("nearest", Direction::Nearest)];
    let direction = call.choice("direction", &directions)?;
    let exact = call.arg("exact")?;
    let tolerance = call
        .has("tolerance")
        .then(|| Ok::<_, Error>(call.untyped("tolerance")?.require_known()?.flat_values().clone()));
    let tolerance = tolerance.transpose()?;
    let Some(field) = call.arg::<Option<String>>("asof")? else {
        ensure!(
            tolerance.is_none() && exact && matches!(direction, Direction::Backward),
            "`direction`, `tolerance` and `exact` need `asof`"; "name the field that holds the time"
        );
        return Ok(None);
    };
    Ok(Some(AsOf { field: field.into(), direction, tolerance, exact }))
}

fn matching(call: &mut Call) -> Result<Matching> {
    let on = name_list(call, "on")?.unwrap_or_default();
    let as_of = as_of(call)?;
    ensure!(!on.is_empty() || as_of.is_some(), "`join` needs `on` or `asof`"; "name the key, as in `on=\"item\"`");
    let missing =
        call.choice("missing", &[("error", Missing::Refuse), ("drop", Missing::Drop), ("fill", Missing::Fill)])?;
    let repeats =
        [("error", Repeated::Refuse), ("first", Repeated::First), ("last", Repeated::Last), ("all", Repeated::All)];
    Ok(Matching { on, as_of, missing, repeated: call.choice("repeated", &repeats)? })
}

fn join(call: &mut Call) -> Result<Value> {
    let input: Dataset = call.arg("dataset")?;
    let matching = matching(call)?;
    let Matching { missing, repeated, .. } = matching;
    let on = matching.shared();
    let defaults: Record = call.arg("defaults")?;
    ensure!(missing == Missing::Fill || defaults.names.is_empty(), "`defaults` would not be used"; "pass `missing=\"fill\"` too");
    let table = match call.value("table") {
        columns @ Value::Record(_) => {
            call.builtin("from_slices", [columns]).and_then(|rows| Dataset::from_value(&rows, call))?
        }
        _ => call.arg("table")?,
    };
    require_end(call, &table, "`join` would never finish reading its table")?;
    let mut spec = ElementSpec::UNKNOWN;
    if *table.spec() != ElementSpec::UNKNOWN && *input.spec() != ElementSpec::UNKNOWN {
        let added = SideTable::added(table.spec(), &on)?;
        let added = if missing == Missing::Fill { filled_spec(&added, &defaults) } else { added };
        spec = SideTable::extended(input.spec(), &added, &on)?;
    }
    let Some(reader) = call.open(&table)? else {
        let stand_in = Stage::new(Node::Identity, &[&input], spec);
        let size = if missing == Missing::Drop || repeated == Repeated::All { Size::Unknown } else { stand_in.size };
        return call.stage(Stage { size, ..stand_in.into_placeholder() });
    };
    let parts = read_all(reader, "the table of `join`")?;
    ensure!(!parts.is_empty(), "the table is empty"; "check its source and its filters");
    let rows = Chunk::concat(&parts)?;
    let added = SideTable::added(&if table.spec().is_ranked() { table.spec().clone() } else { rows.spec() }, &on)?;
    let filler = (missing == Missing::Fill).then(|| filler(call, &added, &defaults)).transpose()?;
    let side = SideTable::new(&rows, matching, filler).map_err(|error| call.blame("table", error))?;
    let stage = Stage::new(Node::Join(Arc::new(side)), &[&input], spec);
    call.stage(Stage { is_random: stage.is_random || table.is_random, ..stage })
}

/// The spec of the `added` fields where the table may have no row.
fn filled_spec(added: &ElementSpec, defaults: &Record) -> ElementSpec {
    let Tree::Record(fields, specs) = added else { unreachable!("a table adds a record") };
    let optional = |leaf: &ItemSpec| match leaf {
        ItemSpec::Tensor(spec) => {
            let is_list = spec.shape.dims().is_ok_and(|dims| dims.contains(&None));
            ItemSpec::Tensor(spec.clone().optional_if(!is_list, is_list))
        }
        _ => leaf.clone(),
    };
    let field = |(name, spec): (&Arc<str>, &ElementSpec)| {
        if defaults.get(name).is_some() { spec.clone() } else { spec.map(optional) }
    };
    added.with_children(fields.iter().zip(specs).map(field).collect())
}

/// What stands for a row that the table lacks: the `defaults`, or else missing values.
fn filler(call: &mut Call, added: &ElementSpec, defaults: &Record) -> Result<Element> {
    let Tree::Record(fields, specs) = added else { unreachable!("a table adds a record") };
    if let Some(stray) = defaults.names.iter().find(|name| !fields.contains(name)) {
        bail!("the table adds no field {}", names([stray]); "{}", suggest(stray, "fields", fields.iter().map(|name| &**name)));
    }
    let mut fill = |name: &str, leaf: &ItemSpec| {
        let (ItemSpec::Tensor(spec), shown) = (leaf, names([name])) else {
            bail!("a table can't hold datasets"; "`collect` them")
        };
        if defaults.get(name).is_none() && spec.kind != Kind::Sparse && spec.shape.dims()?.first() == Some(&None) {
            return Ok(Element::from(spec.none()?));
        }
        ensure!(spec.kind == Kind::Dense, "nothing can stand for a missing {shown}, which is {spec}"; "leave that field out");
        let shape: Dims = spec.shape.dims()?.iter().map(|dim| dim.unwrap_or(0)).collect();
        let value = match defaults.get(name) {
            Some(given) => call
                .untyped_term(given)
                .and_then(|given| call.convert(&given, spec.dtype))?
                .require_known()?
                .flat_values()
                .clone(),
            None => Dense::missing(spec.dtype, &[]),
        };
        ensure!(value.rank() == 0 || value.spec().shape.agrees_with(&spec.shape), "the default for {shown} is {}, not {spec}", value.spec(); "give one value, or all");
        Ok(Element::from(if value.rank() == 0 { value.broadcast_to(&shape) } else { value }))
    };
    let filled = fields.iter().zip(specs).map(|(name, spec)| spec.try_graft(&mut |leaf| fill(name, leaf)));
    Ok(added.with_children(filled.collect::<Result<_>>()?))
}
