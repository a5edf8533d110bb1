//! `tfp test`, `fmt`, `explain`, `--profile`, `help` and the REPL's commands.

mod common;

use std::fs;
use std::path::Path;

use common::{scratch, tfp, transcript};

fn run(folder: &Path, arguments: &[&str]) -> (Option<i32>, String) {
    transcript(tfp(folder, arguments))
}

fn repl(folder: &Path, entries: &str) -> String {
    fs::write(folder.join("entries"), entries).unwrap();
    let mut command = tfp(folder, &[]);
    command.stdin(fs::File::open(folder.join("entries")).unwrap());
    transcript(command).1
}

#[test]
fn a_golden_test_is_recorded_passes_from_anywhere_and_fails_with_a_diff() {
    let (home, folder) = (tempfile::tempdir().unwrap(), "suite");
    let file = |name: &str| home.path().join(folder).join(name);
    fs::create_dir(file("")).unwrap();
    fs::write(file("_shared.tfp"), "let n = 5").unwrap();
    fs::write(file("order.tfp"), "import \"_shared.tfp\" as shared\nfrom_range(shared.n) |> shuffle |> batch(5)")
        .unwrap();
    fs::write(file("missing.tfp"), "read_lines(\"absent.txt\")").unwrap();
    assert_eq!(run(home.path(), &["test"]).0, Some(1));
    let updated =
        "updated suite/missing.tfp, which ends in an error\nupdated suite/order.tfp\n0 passed, 2 updated, 0 failed\n";
    assert_eq!(run(home.path(), &["test", "--update"]), (Some(0), updated.into()));
    assert_eq!(fs::read_to_string(file("order.out")).unwrap(), run(&file(""), &["order.tfp", "--seed", "0"]).1);
    assert_eq!(run(&file(""), &["test"]).0, Some(0));

    fs::write(file("order.out"), "old\x1b[2J\n").unwrap();
    let (status, report) = run(home.path(), &["test", "suite/order.tfp"]);
    assert!(status == Some(1) && report.contains("\n-old\\x1b[2J\n+int64[5] "), "{report}");
}

#[test]
fn fmt_rewrites_only_what_parses_and_check_rewrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    fs::write(folder.path().join("a.tfp"), "f( 1").unwrap();
    fs::write(folder.path().join("b.tfp"), "f( 1 )").unwrap();
    assert_eq!((run(folder.path(), &["fmt", "--check", "b.tfp"]).0, read("b.tfp")), (Some(1), "f( 1 )".into()));
    assert_eq!(
        (run(folder.path(), &["fmt"]).0, read("a.tfp"), read("b.tfp")),
        (Some(1), "f( 1".into(), "f(1)\n".into())
    );
    assert_eq!(run(folder.path(), &["fmt", "--check", "b.tfp"]), (Some(0), String::new()));
}

#[test]
fn fmt_keeps_the_cases_of_a_test_apart() {
    let (folder, script) = (tempfile::tempdir().unwrap(), "# case: a\n1 +\n\n# case: b\n[1, 2]\n");
    fs::write(folder.path().join("a.tfp"), script).unwrap();
    assert_eq!(run(folder.path(), &["fmt", "--check"]), (Some(0), String::new()));
}

#[test]
fn a_failed_entry_assigns_nothing() {
    assert!(repl(scratch().path(), "var n = 1\nn = 5; assert(false)\nn").ends_with("\n1\n"));
}

#[test]
fn explain_says_what_runs_by_element_and_why() {
    let code = "let table = load(\"data/points.npy\")\nfrom_range(6)\n|> map(i => table[i])\n|> map(x => { print(x); x })\n|> batch(4)";
    let (_, report) = run(scratch().path(), &["explain", "-e", code]);
    let rows: Vec<_> = report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[1], "2 from_range(6) int64[] 6 by chunk");
    assert!(rows[2].ends_with("6 by chunk") && rows[3].ends_with("6 by element: it prints (line 4)"), "{report}");
    assert!(rows[4].ends_with("2 by element: it or an earlier stage may print or write"), "{report}");
}

#[test]
fn a_profile_counts_each_stage_and_names_a_bottleneck() {
    let code = "from_range(2000)\n|> filter(x => x % 2 == 0)\n|> batch(10)\n|> drain";
    let (_, report) = run(Path::new("."), &["--profile", "-e", code]);
    let counts: Vec<_> = report
        .lines()
        .skip(3)
        .take(3)
        .map(|line| line.rsplit_once(')').unwrap().1.split_whitespace().next().unwrap())
        .collect();
    assert_eq!(counts, ["2,000", "1,000", "100"], "{report}");
    assert!(report.starts_with("100\n") && report.contains("bottleneck: `"), "{report}");
}

#[test]
fn help_knows_builtins_and_commands() {
    for (arguments, expected) in [
        (&["help", "sparse.to_dense"][..], "example:"),
        (&["help", "fmt"], "--check"),
        (&["help", "shufle"], "did you mean `shuffle`"),
        (&["help"], "padded_batch"),
        (&["completions", "bash"], "--checkpoint"),
    ] {
        assert!(run(Path::new("."), arguments).1.contains(expected), "{arguments:?}");
    }
}

#[test]
fn the_repl_saves_what_the_last_result_needs() {
    let folder = scratch();
    let entries = "from_range(3)\nlet ds=from_range(9)\n  |> skip(1)\nds |> count\nlet n = _ // 4\nds\n|> nonsense\n|> batch(n)\n|> take(1)\n:spec\n:vars\n\
                   :save kept.tfp\n:save digits.tfp\n";
    let output = repl(folder.path(), entries);
    let expected =
        "let ds = from_range(9)\n  |> skip(1)\nlet _ = ds |> count\nlet n = _ // 4\nds\n  |> batch(n)\n  |> take(1)\n";
    assert_eq!(fs::read_to_string(folder.path().join("kept.tfp")).unwrap(), expected);
    assert!(
        output.contains("ds: dataset(int64[]), 8 elements\n") && output.contains("digits.tfp is there already"),
        "{output}"
    );
    assert!(repl(folder.path(), ":load kept.tfp\n:time |> unbatch").contains("  [1, 2]\ntook "));
}
