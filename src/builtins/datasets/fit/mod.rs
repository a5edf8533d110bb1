//! Values that are computed once and kept in a file, under the rules of a file cache.

mod file;
mod values;

use self::file::Fitted;
use super::consume::finite;
use crate::builtins::files::reading::files;
use crate::error::{Error, Result, bail, ensure};
use crate::interp::{Builtin, Call, FieldTypes, Value};
use crate::plan::Dataset;
use crate::storage::lock;
use crate::storage::paths::FilePath;
use crate::storage::remote::is_url;
use crate::storage::stamp::Pattern;

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "fit(dataset, path, fit_func, key=none)",
        doc: "What `fit_func` gives for the dataset, kept as JSON at `path`, and computed again only if the data or the code changes.",
        example: r#"from_range(5) |> fit("out/scale.json", stats)"#,
        run: fit,
    },
    Builtin {
        signature: "load_fitted(path)",
        doc: "The value that `fit` kept, without its data.",
        example: r#"load_fitted("data/fitted.json")"#,
        run: load_fitted,
    },
];

fn fit(call: &mut Call) -> Result<Value> {
    ensure!(!call.is_in_stage(), "`fit` can't be called for each element"; "call it at the top level, and use its value here");
    let (input, function, shown) = (finite(call)?, call.value("fit_func"), call.arg::<String>("path"));
    call.note_fitting(&input, true);
    if call.is_checking() {
        let (value, _) = call.fit(&function, input.into())?;
        return values::check(&value).map(|()| value);
    }
    let shown = shown?;
    ensure!(!is_url(shown.as_bytes()), "`fit` can't keep its value in a store"; "give it a local path; `load_fitted` reads a copy from a store");
    let path = FilePath::local(&*shown, call.path("path")?.base.join(&shown));
    let fitted = kept_or_computed(call, &path, &input, &function)?;
    call.note_fitted(path.to_string(), fitted.checksum, fitted.seed.is_some());
    value_of(call, &fitted, &path)
}

/// One process computes it, while any others wait.
fn kept_or_computed(call: &mut Call, path: &FilePath, input: &Dataset, function: &Value) -> Result<Fitted> {
    let provenance = call.provenance(Value::tuple([input.clone().into(), function.clone()])?, call.value("key"))?;
    let (key, seed) = (provenance.key()?, call.session.seed());
    let is_fresh = |kept: &Fitted| {
        kept.key == key && kept.seed.is_none_or(|own| own == seed) && Pattern::first_changed(&kept.files_read).is_none()
    };
    if let Some(kept) = Fitted::replaceable_at(path)?.filter(is_fresh) {
        return Ok(kept);
    }
    path.actual.parent().into_iter().for_each(|folder| _ = std::fs::create_dir_all(folder));
    let _turn = lock::wait_for(&path.actual.with_file_name(format!(".{}.lock", path.name())))?;
    if let Some(made_meanwhile) = Fitted::replaceable_at(path)?.filter(is_fresh) {
        return Ok(made_meanwhile);
    }
    let (value, seed) = call.fit(function, input.clone().into())?;
    ensure!(
        provenance.key()? == key, "a file, or a value that a Python function uses, changed during the fit";
        "start again; if the function only keeps notes in that value, pass `fit` a `key=`"
    );
    let fitted = Fitted::new(values::encode(&value)?, key, seed, provenance.files_read(), FieldTypes::of(input));
    fitted.write(path).map(|()| fitted)
}

fn load_fitted(call: &mut Call) -> Result<Value> {
    let [path] = &files(call, "path")?[..] else { bail!("the path means several files"; "name one") };
    if call.is_checking() && (path.object.is_some() || path.is_pipe()) {
        return Err(Error::not_known_yet("a check doesn't load it"));
    }
    let fitted = call.consult_files(|| Fitted::read(path))?;
    value_of(call, &fitted, path)
}

fn value_of(call: &mut Call, fitted: &Fitted, path: &FilePath) -> Result<Value> {
    call.note_field_types(&fitted.fields);
    let damaged =
        |error: Error| error.within(format_args!("{path} is damaged")).with_help("mend it, or delete it and fit again");
    values::decode(&fitted.stored.value, &fitted.stored.types, call).map_err(damaged)
}
