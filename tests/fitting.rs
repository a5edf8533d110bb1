//! A fitted file is used while all that made it is unchanged, and never replaces anything else.

mod common;

use std::fs;
use std::path::Path;

use common::{root, tfp, transcript};

const FIT: &str = r#"(read_lines("a.txt") |> fit("v.json", ds => { print("fitting"); value_counts(ds) })).values"#;

fn run(folder: &Path, arguments: &[&str]) -> String {
    transcript(tfp(folder, arguments)).1
}

fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.txt"), "x\ny\ny\n").unwrap();
    folder
}

#[test]
fn it_is_fitted_again_just_when_the_data_or_the_code_changes() {
    let folder = folder();
    let fits = |script: &str| run(folder.path(), &["-e", script]).contains("fitting");
    assert_eq!([fits(FIT), fits(FIT), fits(&format!("# a note\n{FIT}"))], [true, false, false]);
    fs::write(folder.path().join("a.txt"), "z\n").unwrap();
    assert_eq!([fits(FIT), fits(FIT), fits(&FIT.replace("counts(ds)", "counts(ds, 9)"))], [true, false, true]);
    fs::remove_file(folder.path().join("a.txt")).unwrap();
    assert_eq!(run(folder.path(), &["-e", r#"load_fitted("v.json").values"#]), "string[1] [\"z\"]\n");
}

#[test]
fn it_follows_the_files_that_its_function_reads() {
    let folder = folder();
    let counted = || run(folder.path(), &["-e", r#"from_range(1) |> fit("v.json", _ => count(read_lines("a.txt")))"#]);
    assert!(counted().contains('3'));
    fs::write(folder.path().join("a.txt"), "z\n").unwrap();
    assert!(counted().contains('1'));
}

#[test]
fn it_follows_the_seed_and_leaves_later_draws_alone() {
    let folder = folder();
    let script = r#"let kept = from_range(999) |> fit("v.json", ds => first(shuffle(ds)))
        (kept, first(from_range(999) |> shuffle), random.uniform([]))"#;
    let [first, again, other] = ["1", "1", "2"].map(|seed| run(folder.path(), &["-e", script, "--seed", seed]));
    assert!(first == again && first.split(',').next() != other.split(',').next(), "{first}{again}{other}");
}

#[test]
fn another_file_and_an_edited_value_are_kept() {
    let (folder, fitted) = (folder(), "v.json");
    let path = folder.path().join(fitted);
    run(folder.path(), &["-e", FIT]);
    let edited = fs::read_to_string(&path).unwrap().replace("\"y\",", "\"w\", \"y\",");
    for (content, complaint) in [("{\"mine\": 1}", "won't be overwritten"), (&edited, "was changed after")] {
        fs::write(&path, content).unwrap();
        assert!(run(folder.path(), &["-e", FIT]).contains(complaint));
        assert_eq!(fs::read_to_string(&path).unwrap(), content);
    }
    assert!(run(folder.path(), &["-e", r#"load_fitted("v.json")"#]).contains(r#"["w", "y", "x"]"#));
}

#[test]
fn a_stored_file_gives_every_kind_of_value() {
    let stored = root().join("tests/stored/v2");
    let written = fs::read_to_string(stored.join("fitted.tfp")).unwrap();
    let folder = folder();
    let [direct, kept, loaded] = [
        format!("{written}value"),
        format!("{written}from_range(1) |> fit(\"v.json\", _ => value)"),
        format!("load_fitted({:?})", stored.join("fitted.json")),
    ]
    .map(|script| run(folder.path(), &["-e", &script]));
    assert!(!direct.contains("error") && direct == kept && direct == loaded, "{direct}{kept}{loaded}");
}
