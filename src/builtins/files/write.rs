//! Writing files.

use std::path::PathBuf;
use std::sync::Arc;

use crate::builtins::datasets::consume::{finite, opaque_count, require_end};
use crate::engine::blocks::{Blocks, tensor_specs};
use crate::engine::source;
use crate::error::{Culprit, Result, bail, ensure, fault};
use crate::formats::arrays;
use crate::formats::encoder::Formulas;
use crate::formats::tokens::MegatronWriter;
use crate::formats::write::{FORMATS, Format, Writer, by_extension};
use crate::interp::{Builtin, Call, Machine, Value};
use crate::plan::{Dataset, Item, holds_datasets};
use crate::storage::atomic::write_whole;
use crate::storage::output::{Destination, Output};
use crate::storage::shards::other_writing;
use crate::tensor::{Kind, TensorSpec, Tree};
use crate::wording::quoted;

/// A shard's number has five digits.
const MOST_SHARDS: usize = 99_999;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: r#"write(dataset, path, shards=1, format=none, formulas="refuse")"#,
        doc: "Writes the elements in the format of the path's extension, whole or not at all, and gives their number.",
        example: r#"from_range(10) |> write("out/numbers.txt.gz", shards=2)"#,
        run: write,
    },
    Builtin {
        signature: "write_megatron(dataset, path, dtype=int32)",
        doc: "Writes vectors of token ids as the documents of Megatron's `.bin` and `.idx` files, and gives their \
            number.",
        example: r#"from_slices([[5, 6, 7], [8, 9]]) |> write_megatron("out/corpus", dtype=uint16)"#,
        run: write_megatron,
    },
    Builtin {
        signature: "save(value, path)",
        doc: "Writes a tensor, or a record of tensors, as `.npy`, `.npz`, `.safetensors` or `.mtx`, whole or not at all.",
        example: r#"save({x: eye(3), y: range(3)}, "out/pairs.npz")"#,
        run: save,
    },
    Builtin {
        signature: "io.write_file(filename, contents)",
        doc: "Writes the bytes of a string to a file, whole or not at all, and uncompressed whatever its name.",
        example: r#"io.write_file("out/note.txt", "sown in May")"#,
        run: write_file,
    },
];

pub fn destination(call: &mut Call, name: &str) -> Result<Destination> {
    let path = call.path(name)?;
    Destination::new(&path.text, path.base).map_err(|error| call.blame(name, error))
}

fn write(call: &mut Call) -> Result<Value> {
    let (dataset, shards, destination) = (finite(call)?, call.positive("shards")?, destination(call, "path")?);
    if shards > MOST_SHARDS {
        return Err(call.blame("shards", fault!("{shards} shards are too many"; "use at most {MOST_SHARDS}")));
    }
    let format = match call.has("format") {
        true => call.choice("format", FORMATS)?,
        false => by_extension(&destination, FORMATS).map_err(|error| call.blame("path", error))?,
    };
    let ways = [("refuse", Formulas::Refuse), ("escape", Formulas::Escape), ("keep", Formulas::Keep)];
    let formulas = call.choice("formulas", &ways)?;
    Ok(write_dataset(call, &dataset, &destination, shards, format, formulas)?.map_or_else(opaque_count, Value::count))
}

fn require_ids(spec: &Tree<TensorSpec>) -> Result<()> {
    let is_ids = |own: &TensorSpec| {
        own.dtype.is_integer() && own.kind == Kind::Dense && own.shape.rank().is_none_or(|rank| rank == 1)
    };
    ensure!(
        matches!(spec, Tree::Leaf(own) if is_ids(own)), "Megatron's files hold vectors of ids, not {spec}";
        "choose them, as in `map(r => r.ids)`"
    );
    Ok(())
}

fn write_megatron(call: &mut Call) -> Result<Value> {
    let dataset = finite(call)?;
    let [data, index] = destination(call, "path")?.group([".bin", ".idx"]);
    let dtype = call.arg("dtype")?;
    MegatronWriter::code_of(dtype).map_err(|error| call.blame("dtype", error))?;
    tensor_specs(dataset.spec(), "write_megatron")?.iter().try_for_each(require_ids)?;
    let Some(reader) = call.open(&dataset)? else { return Ok(opaque_count()) };
    let mut blocks = Blocks::new(reader, dataset.spec())?;
    let mut writer = MegatronWriter::create(&data, index, dtype)?;
    while let Some((columns, _)) = blocks.next()? {
        require_ids(&columns.map(|column| column.row(0).spec()))?;
        for document in columns.leaves()[0].iter() {
            require_ids(&Tree::Leaf(document.spec()))?;
            writer.write(document.flat_values()).map_err(|error| data.refusal(error))?;
        }
    }
    call.session.mapped.check()?;
    writer.commit().map(Value::count)
}

fn save(call: &mut Call) -> Result<Value> {
    let (value, destination) = (call.value("value"), destination(call, "path")?);
    let format = by_extension(&destination, arrays::FORMATS).map_err(|error| call.blame("path", error))?;
    if let Value::Dataset(_) = value {
        return Err(
            call.blame("value", fault!("`save` takes tensors, not a dataset"; "use `write`, or `collect` it first"))
        );
    }
    save_value(call, &value, &destination, format).map(|()| Value::None)
}

fn save_value(machine: &mut Machine, value: &Value, destination: &Destination, format: arrays::Format) -> Result<()> {
    let refusal = |error| destination.refusal(error);
    if let Some(spec) = tensor_specs(&machine.spec_of(value)?, "save")? {
        format.check(&spec).map_err(refusal)?;
    }
    if !machine.may_act("it writes a file") {
        return Ok(());
    }
    let tensors = machine.element(value)?.try_map(|item| match item {
        Item::Tensor(tensor) => Ok(tensor.clone()),
        Item::Dataset(_) => Err(holds_datasets("save")),
    })?;
    let mut output = Output::create(destination)?;
    output.put(format.encode(&tensors).map_err(refusal)?)?;
    machine.session.mapped.check()?;
    output.finish()?.commit()
}

fn write_file(call: &mut Call) -> Result<Value> {
    let path = destination(call, "filename")?.path();
    let contents: Arc<[u8]> = call.arg("contents")?;
    if call.may_act("it writes a file") {
        write_whole(&path, &contents)?;
    }
    Ok(Value::None)
}

/// What `-o` does with a script's result. While checking, it only refuses what it can.
pub fn write_result(machine: &mut Machine, result: &Value, path: &[u8]) -> Result<()> {
    let destination = Destination::new(path, PathBuf::new())?;
    let dataset = match result {
        Value::None => bail!("the script has no result to write to {destination}"; "end it with a dataset or a tensor"),
        Value::Dataset(dataset) => dataset.clone(),
        _ => match by_extension(&destination, arrays::FORMATS) {
            Ok(format) => return save_value(machine, result, &destination, format),
            Err(_) => Dataset::new(None, source::single(machine.element(result)?)?),
        },
    };
    let format = by_extension(&destination, FORMATS)?;
    require_end(machine, &dataset, format_args!("{destination} would never be complete"))?;
    write_dataset(machine, &dataset, &destination, 1, format, Formulas::Refuse).map(drop)
}

/// Gives the number of elements; none while checking or tracing.
fn write_dataset(
    machine: &mut Machine,
    dataset: &Dataset,
    destination: &Destination,
    shards: usize,
    format: Format,
    formulas: Formulas,
) -> Result<Option<u64>> {
    let declared = tensor_specs(dataset.spec(), "write")?;
    declared.as_ref().map(format).transpose().map_err(|error| destination.refusal(error))?;
    let Some(reader) = machine.open(dataset)? else { return Ok(None) };
    refuse_other_writing(machine, destination, shards)?;
    let mut blocks = Blocks::new(reader, dataset.spec())?;
    let mut writer =
        Writer::create(destination, shards, format, formulas, &blocks.spec, machine.session.options.threads)?;
    let mut count = 0;
    while let Some((columns, rows)) = blocks.next()? {
        writer.write(&columns, rows)?;
        count += rows as u64;
    }
    machine.session.mapped.check()?;
    writer.commit().map(|()| Some(count))
}

/// One file doesn't replace shards of its name, nor they it, so the old rows would still be there to be read. They may
/// be a user's only copy, and so are never deleted. If the script reads them, it is only splitting or joining them.
fn refuse_other_writing(machine: &Machine, destination: &Destination, shards: usize) -> Result<()> {
    let Some(old) = other_writing(&destination.path(), shards)? else { return Ok(()) };
    let error = fault!(
        "{} is an earlier writing of {destination}, and would be left beside the new one",
        quoted(old.file_name().unwrap_or_default().as_encoded_bytes());
        "delete the earlier files, or write under another name"
    );
    match machine.session.has_named(&old) {
        true => machine.session.warn(error),
        false => return Err(error.blaming(Culprit::Machine)),
    }
    Ok(())
}
