//! Every example in the docs runs, beside the examples' data. Those of the reference run with the builtins' own tests.

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;

use common::{files_in, root, scratch, tfp, transcript};

/// Each page's name, and its fenced blocks in `language`.
fn blocks(language: &str) -> impl Iterator<Item = (String, Vec<String>)> {
    let pages = files_in("docs", "md")
        .into_iter()
        .filter(|page| !page.ends_with("builtins.md"))
        .chain([root().join("README.md")]);
    pages.map(move |page| {
        let text = fs::read_to_string(&page).unwrap();
        let fence = format!("\n```{language}\n");
        let blocks = text.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned());
        (page.display().to_string(), blocks.collect())
    })
}

#[test]
fn scripts_run_without_warnings() {
    for (page, scripts) in blocks("tfp") {
        let folder = scratch();
        for script in scripts {
            let (status, output) = transcript(tfp(folder.path(), &["--deny-warnings", "-e", &script]));
            assert_eq!(status, Some(0), "{page}:\n{script}\n{output}");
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
    let tidy =
        |lines: Vec<&str>| lines.into_iter().map(str::trim_end).collect::<Vec<_>>().join("\n").trim_end().to_owned();
    for (page, sessions) in blocks("console") {
        let folder = scratch();
        for session in sessions {
            let shown = session.lines().filter(|line| !line.starts_with("tfp> ") && !line.starts_with("$ "));
            let printed = tidy(replay(&session, folder.path()).lines().collect());
            assert!(printed == tidy(shown.collect()), "{page}:\n{session}\nprints\n{printed}");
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
