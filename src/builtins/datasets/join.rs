//! Adding the fields of a side table to records.

use std::sync::Arc;

use super::consume::{read_all, require_end};
use crate::builtins::files::reading::name_list;
use crate::error::{Result, bail, ensure};
use crate::interp::{Builtin, Call, FromValue, Record, Value};
use crate::plan::{Chunk, Dataset, Element, ElementSpec, ItemSpec, Missing, Node, Repeated, SideTable, Size, Stage};
use crate::tensor::{DType, Dense, Dims, Kind, Tree};
use crate::wording::{names, suggest};

pub const BUILTINS: &[Builtin] = &[Builtin {
    signature: r#"join(dataset, table, on, missing="error", repeated="error", defaults={})"#,
    doc: r#"Adds to each record the fields of the table's row with the same `on` fields; `missing` may be "drop" or "fill", and `repeated` "first", "last" or "all"."#,
    example: r#"from_slices({item: [2, 1]}) |> join({item: [1, 2], price: [0.5, 3.0]}, on="item")"#,
    run: join,
}];

fn join(call: &mut Call) -> Result<Value> {
    let (input, on): (Dataset, _) = (call.arg("dataset")?, name_list(call, "on")?.unwrap_or_default());
    ensure!(!on.is_empty(), "`on` can't be none"; "name the key, as in `on=\"item\"`");
    let missing =
        call.choice("missing", &[("error", Missing::Refuse), ("drop", Missing::Drop), ("fill", Missing::Fill)])?;
    let repeats =
        [("error", Repeated::Refuse), ("first", Repeated::First), ("last", Repeated::Last), ("all", Repeated::All)];
    let (repeated, defaults): (_, Record) = (call.choice("repeated", &repeats)?, call.arg("defaults")?);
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
        spec = SideTable::extended(input.spec(), &SideTable::added(table.spec(), &on)?, &on)?;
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
    let side = SideTable::new(&rows, on, missing, repeated, filler).map_err(|error| call.blame("table", error))?;
    let stage = Stage::new(Node::Join(Arc::new(side)), &[&input], spec);
    call.stage(Stage { is_random: stage.is_random || table.is_random, ..stage })
}

/// What stands for a missing row: the `defaults`, or else NaN, "" or an empty list.
fn filler(call: &mut Call, added: &ElementSpec, defaults: &Record) -> Result<Element> {
    let Tree::Record(fields, specs) = added else { unreachable!("a table adds a record") };
    if let Some(stray) = defaults.names.iter().find(|name| !fields.contains(name)) {
        bail!("the table adds no field {}", names([stray]); "{}", suggest(stray, "fields", fields.iter().map(|name| &**name)));
    }
    let mut fill = |name: &str, leaf: &ItemSpec| {
        let (ItemSpec::Tensor(spec), shown) = (leaf, names([name])) else {
            bail!("a table can't hold datasets"; "`collect` them")
        };
        ensure!(spec.kind == Kind::Dense, "nothing can stand for a missing {shown}, which is {spec}"; "leave that field out");
        let shape: Dims = spec.shape.dims()?.iter().map(|dim| dim.unwrap_or(0)).collect();
        let value = match defaults.get(name) {
            Some(given) => call
                .untyped_term(given)
                .and_then(|given| call.convert(&given, spec.dtype))?
                .require_known()?
                .flat_values()
                .clone(),
            None if spec.dtype.is_float() => Dense::scalar(f32::NAN).cast(spec.dtype),
            None if spec.dtype == DType::String || shape.contains(&0) => Dense::zeros(spec.dtype, &[]),
            None => {
                bail!("no {} can stand for a missing {shown}", spec.dtype; "choose one, as in `defaults={{{name}: 0}}`")
            }
        };
        ensure!(value.rank() == 0 || value.spec().shape.agrees_with(&spec.shape), "the default for {shown} is {}, not {spec}", value.spec(); "give one value, or all");
        Ok(Element::from(if value.rank() == 0 { value.broadcast_to(&shape) } else { value }))
    };
    let filled = fields.iter().zip(specs).map(|(name, spec)| spec.try_graft(&mut |leaf| fill(name, leaf)));
    Ok(added.with_children(filled.collect::<Result<_>>()?))
}
