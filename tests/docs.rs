//! Every example in the docs runs, beside the examples' data. Those of the reference run with the builtins' own tests.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{files_in, root, scratch, tfp, transcript};

/// Each page's name and text.
fn pages() -> impl Iterator<Item = (String, String)> {
    let pages = files_in("docs", "md").into_iter().filter(|page| !page.ends_with("builtins.md"));
    pages.chain([root().join("README.md")]).map(|page| (page.display().to_string(), fs::read_to_string(&page).unwrap()))
}

fn tidy<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().to_owned()
}

/// Without warnings, too. An `output` block belongs to the script just before it.
#[test]
fn scripts_print_what_they_show() {
    for (page, text) in pages() {
        let folder = scratch();
        for rest in text.split("\n```tfp\n").skip(1) {
            let (script, rest) = rest.split_once("```\n").unwrap();
            let (status, printed) = transcript(tfp(folder.path(), &["--deny-warnings", "-e", script]));
            assert_eq!(status, Some(0), "{page}:\n{script}\n{printed}");
            if let Some(shown) = rest.trim_start().strip_prefix("```output\n") {
                let shown = shown.split("```").next().unwrap();
                assert!(tidy(printed.lines()) == tidy(shown.lines()), "{page}:\n{script}\nprints\n{printed}");
            }
        }
    }
}

/// What the entries after each `tfp> `, or else the commands after each `$ `, print.
fn replay(session: &str, folder: &Path) -> String {
    let typed = |prompt| {
        session.lines().filter_map(|line| line.strip_prefix(prompt)).flat_map(|line| [line, "\n"]).collect::<String>()
    };
    fs::write(folder.join("entries"), typed("tfp> ")).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_tfp")).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &if session.starts_with("tfp> ") { "tfp < entries".into() } else { typed("$ ") }]);
    shell.current_dir(folder).env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    transcript(shell).1
}

#[test]
fn sessions_print_what_they_show() {
    for (page, text) in pages() {
        let folder = scratch();
        for session in text.split("\n```console\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let shown = session.lines().filter(|line| !line.starts_with("tfp> ") && !line.starts_with("$ "));
            let printed = tidy(replay(session, folder.path()).lines());
            assert!(printed == tidy(shown), "{page}:\n{session}\nprints\n{printed}");
        }
    }
}

#[test]
fn links_lead_to_files() {
    for page in files_in("docs", "md").into_iter().chain([root().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split('`').step_by(2).collect();
        for target in prose
            .split("](")
            .skip(1)
            .map(|rest| rest.split([')', '#']).next().unwrap())
            .filter(|target| !target.contains("://"))
        {
            assert!(page.parent().unwrap().join(target).exists(), "{} links to {target}", page.display());
        }
    }
}
