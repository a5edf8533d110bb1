//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum, value_parser};

use crate::error::{Result, bail};
use crate::interp::diagnostic::Source;
use crate::run::Changes;

const MOST_THREADS: i64 = 1024;
const DATA_EXTENSIONS: [&str; 9] = ["csv", "tsv", "jsonl", "parquet", "tfrecord", "npy", "npz", "tar", "gz"];

/// A small, fast scripting language for machine-learning input pipelines. With no script, starts the REPL.
#[derive(Parser)]
#[command(name = "tfp", version, disable_help_subcommand = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    script: Script,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check a script, run it and print its result (the default)
    #[command(mut_group("source", |group| group.required(true)))]
    Run(Script),
    /// Find errors without running, and print the spec of the result
    #[command(mut_group("source", |group| group.required(true)))]
    Check(Script),
    /// Show what data files hold: format, spec, first rows and a summary of each field
    Inspect {
        /// Paths or globs; `-` is standard input
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Show each stage with its element, its size, and whether it runs by chunk or by element
    #[command(mut_group("source", |group| group.required(true)))]
    Explain(Script),
    /// Compare what each NAME.tfp prints with NAME.out
    Test {
        /// Scripts, or folders to search for them
        #[arg(default_value = ".")]
        paths: Vec<PathBuf>,
        /// Write the .out files from the present output
        #[arg(long)]
        update: bool,
    },
    /// Lay scripts out in the one style
    Fmt {
        /// Scripts, or folders to search for them; `-` formats standard input to standard output
        #[arg(default_value = ".")]
        paths: Vec<PathBuf>,
        /// Change nothing, show what would change, and fail if anything would
        #[arg(long)]
        check: bool,
    },
    /// Serve an editor by the Language Server Protocol, on standard input and output
    Lsp {
        /// Some editors pass this, and it changes nothing
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Describe a builtin or a command, or list them all
    Help { name: Option<String> },
    /// Print the script that completes tfp's arguments in a shell
    Completions { shell: clap_complete::Shell },
    #[command(skip)]
    Repl(Script),
}

#[derive(Args, Default)]
#[command(group = clap::ArgGroup::new("source").args(["file", "code"]))]
pub struct Script {
    /// The script
    file: Option<PathBuf>,
    /// A script given here, in place of a file
    #[arg(short = 'e', allow_hyphen_values = true)]
    code: Option<OsString>,
    /// Give a `param` of the script a value
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    pub params: Vec<(String, String)>,
    /// Write the result to a file, in the format of its extension, in place of printing it
    #[arg(short, long, value_name = "OUT", requires = "source")]
    pub output: Option<String>,
    /// Stop after this many elements of the result
    #[arg(long, value_name = "N", requires = "source")]
    pub limit: Option<u64>,
    /// Resume from this file if it is there, and save to it at the end, on Ctrl-C or SIGTERM, and every few seconds
    #[arg(long, value_name = "FILE", requires = "source")]
    pub checkpoint: Option<PathBuf>,
    /// Resume though the mixtures' weights or the batch size, or both, have changed since the checkpoint
    #[arg(long, value_name = "WHAT", value_delimiter = ',', value_parser = Changes::WORDS, requires = "checkpoint")]
    pub changed: Vec<String>,
    /// Leave out the elements before this position, counted from the start, unless the checkpoint is past them
    #[arg(long, value_name = "N", requires = "checkpoint")]
    pub skip_to: Option<u64>,
    /// Fail on any lint
    #[arg(long, requires = "source")]
    pub deny_warnings: bool,
    /// After the run, show where its time went
    #[arg(long, requires = "source")]
    pub profile: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Settings {
    /// The seed of all random operations, in place of the script's
    #[arg(long, global = true, value_name = "N")]
    pub seed: Option<u64>,
    /// How many threads to use; the output is the same for any number [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(1..=MOST_THREADS))]
    pub threads: Option<u16>,
    /// The most bytes in one tensor or record, such as 500MB [default: this machine's memory; 1GiB for a record]
    #[arg(long, global = true, value_name = "SIZE", value_parser = byte_count)]
    pub max_bytes: Option<u64>,
    /// Run each pipeline just as it is written, so that every field is read and every error is met
    #[arg(long, global = true)]
    pub no_rules: bool,
    /// How to print the result
    #[arg(long, global = true, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// One plain JSON value a line
    Json,
    /// One JSON value a line, with dtypes and shapes
    Typed,
}

/// The first argument is the program's name.
pub fn parse(
    arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> Result<(Command, Settings), clap::Error> {
    let Arguments { command, script: outer, settings } = Arguments::try_parse_from(arguments)?;
    let has_source = outer.file.is_some() || outer.code.is_some();
    let command = match command {
        None if has_source => Command::Run(outer),
        None => Command::Repl(outer),
        Some(_) if has_source => {
            return Err(definition().error(ErrorKind::ArgumentConflict, "give one script, after the command"));
        }
        Some(mut command) => {
            if let Command::Run(script) | Command::Check(script) | Command::Explain(script) = &mut command {
                script.params.splice(..0, outer.params);
            }
            command
        }
    };
    Ok((command, settings))
}

pub fn definition() -> clap::Command {
    Arguments::command()
}

impl Command {
    /// The flags that concern a script, which are all unset for a command that takes none.
    pub fn script(&self) -> &Script {
        static NONE: LazyLock<Script> = LazyLock::new(Script::default);
        match self {
            Command::Run(script) | Command::Check(script) | Command::Explain(script) | Command::Repl(script) => script,
            _ => &NONE,
        }
    }
}

impl Script {
    pub fn read(&self) -> Result<Source> {
        match &self.file {
            Some(file)
                if file.extension().is_some_and(|extension| DATA_EXTENSIONS.iter().any(|own| extension == *own)) =>
            {
                let name = super::scripts::shown(file);
                bail!("{name} is data, not a script"; "look at it with `tfp inspect {name}`")
            }
            Some(file) => Source::read(file),
            None => {
                Source::decode("-e".into(), self.code.clone().unwrap_or_default().into_encoded_bytes(), PathBuf::new())
            }
        }
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// `4096`, `1.5GB`, `64MiB`.
fn byte_count(text: &str) -> Result<u64, &'static str> {
    crate::wording::parse_byte_size(text)
        .filter(|&bytes| bytes > 0)
        .ok_or("write a positive size such as 4096, 500MB or 2GiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        assert_eq!(["4_096", "1.5GB", "2k", "1 MiB"].map(byte_count), [4096, 1_500_000_000, 2000, 1 << 20].map(Ok));
        assert!(["0", "-1", "", "GB", "1x", "1kk", "nan"].iter().all(|text| byte_count(text).is_err()));
    }
}
