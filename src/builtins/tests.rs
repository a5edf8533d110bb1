//! Checks that hold for every builtin in the table.

mod abuse;

use std::os::unix::fs::symlink;

use crate::engine::UNBOUNDED;
use crate::error::Error;
use crate::interp::diagnostic::Source;
use crate::interp::{Interpreter, Mode, Options, Session, Value};

/// Checks and runs a script beside the examples' data, and drains its result. What it writes is thrown away.
fn run(text: &str) -> Result<(), Vec<Error>> {
    let session = Session::new(Options { printer: Box::new(|_| Ok(())), ..Options::default() }, super::table());
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().to_owned();
    symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data"), folder.join("data")).unwrap();
    let source = session.add_source(Source { name: "example".into(), text: text.into(), folder });
    Interpreter::new(session.clone(), Mode::Check).run(source)?;
    if let Some(Value::Dataset(dataset)) = Interpreter::new(session.clone(), Mode::Run).run(source)? {
        let elements = dataset.start(&session.context(0)).map_err(|error| vec![error])?.elements(UNBOUNDED);
        elements.take(1000).try_for_each(|element| element.map(drop)).map_err(|error| vec![error])?;
    }
    Ok(())
}

#[test]
fn every_example_runs_and_uses_its_builtin() {
    for builtin in super::FAMILIES.iter().copied().flatten().flat_map(|family| family.builtins) {
        let (name, _) = builtin.signature.split_once('(').unwrap();
        assert!(builtin.example.contains(name), "the example of `{name}` doesn't use it");
        assert!(builtin.doc.ends_with('.'), "the doc of `{name}` isn't a sentence");
        if let Err(errors) = run(builtin.example) {
            panic!("the example of `{name}` fails: {}", errors[0]);
        }
    }
}

#[test]
fn the_reference_is_current() {
    let mut page =
        String::from("# Builtins\n\nMade from the table in `src/builtins`; `UPDATE_GOLDEN=1 cargo test` renews it.\n");
    for (title, builtins) in super::table().headings() {
        page += &format!("\n## {title}\n");
        for builtin in builtins {
            page += &format!(
                "\n### {}\n\n`{}`\n\n{}\n\n```tfp\n{}\n```\n",
                builtin.name(),
                builtin.signature,
                builtin.doc,
                builtin.example
            );
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/builtins.md");
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|text| text == page),
        "docs/builtins.md is stale: run with UPDATE_GOLDEN=1"
    );
}

#[test]
fn advice_is_for_missing_names_and_leads_to_builtins() {
    let is_builtin = |name: &str| super::table().value(name).is_some();
    let called = regex::Regex::new(r"([a-z_][a-z_0-9.]*)\(|write `([a-z_][a-z_0-9.]*)`").unwrap();
    for (names, advice) in crate::syntax::instead::ADVICE {
        for name in names.split(' ') {
            assert!(!is_builtin(name), "`{name}` is a builtin");
            for script in [format!("{name}(1)"), format!("tf.{name}(1)")] {
                assert_eq!(run(&script).unwrap_err()[0].help.as_deref(), Some(*advice), "{script}");
            }
        }
        for name in called.captures_iter(advice).filter_map(|found| found.get(1).or(found.get(2))) {
            let is_word = ["true", "false", "none", "nan", "z.real"].contains(&name.as_str());
            assert!(is_word || is_builtin(name.as_str()), "the advice for {names} names `{}`", name.as_str());
        }
    }
}
