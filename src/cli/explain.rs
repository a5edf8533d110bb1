//! Tables of a script's stages: how each will run, for `tfp explain`, and how long each took, for `--profile`.

use std::time::Duration;

use comfy_table::CellAlignment;
use indicatif::HumanCount;
use rustc_hash::FxHashSet;

use super::table;
use crate::engine::Profile;
use crate::error::Site;
use crate::interp::{Session, UNKNOWN_TO_A_CHECK, Value};
use crate::plan::rules::{Latitude, rewritten};
use crate::plan::{Dataset, Division, Node, Phases, Size, by_split, done_by_every_rank};
use crate::wording::{printable, shortened};

const CODE_CHARS: usize = 36;
const SPEC_CHARS: usize = 52;
const BAR_CELLS: f64 = 20.0;

/// `spec` is that of the script's result.
pub fn stages(session: &Session, spec: &str, mut stages: Vec<Dataset>) -> String {
    // A stage in a function is built for each call, and the last knows most.
    let mut seen = FxHashSet::default();
    stages.reverse();
    let site = |stage: &Dataset| stage.site().unwrap_or_default();
    stages.retain(|stage| seen.insert(site(stage)));
    stages.sort_by_key(|stage| (site(stage).source, site(stage).start));
    if stages.is_empty() {
        return format!("the script makes no dataset; its result is {spec}");
    }
    let (mut rows, mut above) = (table(["line", "stage", "element", "size", "runs"]), String::new());
    for stage in &stages {
        let size = match stage.size {
            Size::Exactly(count) => count.to_string(),
            Size::Endless => "endless".into(),
            Size::Unknown => "unknown".into(),
        };
        let spec = stage.spec().to_string();
        let element = if spec.len() > CODE_CHARS && spec == above { "the same".into() } else { wrapped(&spec) };
        let runs = pace(session, stage);
        above = spec;
        rows.add_row([line(session, site(stage)), code(session, site(stage)), element, size, runs]);
    }
    rows.trim_fmt()
}

/// The plan of a script's `result` as written and as run, if the rules change it; and how ranks share its work.
pub fn plans(result: &Value) -> Option<String> {
    let Value::Dataset(written) = result else { return None };
    let run = rewritten(written, Latitude { skips_work: true, merges: true });
    let [as_written, as_run] = [written, &run].map(|plan| printable(plan.describe().as_bytes()));
    let plans = (as_written != as_run).then(|| format!("\nas written: {as_written}\nas run:     {as_run}"));
    Some(plans.into_iter().chain(ranks(written, &run)).collect::<String>()).filter(|text| !text.is_empty())
}

/// How ranks that can talk would share the work, unless it goes by number, so that each simply does its own.
fn ranks(written: &Dataset, run: &Dataset) -> Option<String> {
    /// The choices depend on this only where there are very few files or elements.
    const RANKS: u64 = 8;
    let name = |stage: &Dataset| match stage.node {
        Node::Merged(_) => "`filter`".into(),
        _ if stage.name.is_empty() => "one stage".into(),
        _ => format!("`{}`", stage.name),
    };
    let why =
        |stage: &Dataset| done_by_every_rank(stage).map_or("its files can be read cheaply only in runs", |own| own.1);
    let Some(Division { last, in_full, .. }) = by_split(written, RANKS, &Phases::of(RANKS), 0) else {
        let (stage, why) = done_by_every_rank(run)?;
        return Some(format!("\nranks:      in full: each runs the whole pipeline up to {}: {why}", name(&stage)));
    };
    let mut text = format!("\nranks:      by split: each runs its own part up to {}: {}", name(&last), why(&last));
    for stage in in_full {
        let why =
            if matches!(stage.node, Node::Files(_)) { "a whole `shuffle` samples all of it" } else { why(&stage) };
        text += &format!("\n            in full up to {}: {why}", name(&stage));
    }
    Some(text)
}

/// Breaks a long spec between its fields.
fn wrapped(spec: &str) -> String {
    let mut lines = vec![String::new()];
    for piece in spec.split_inclusive("], ") {
        match lines.last_mut() {
            Some(line) if line.is_empty() || line.len() + piece.len() <= SPEC_CHARS => line.push_str(piece),
            _ => lines.push(format!(" {piece}")),
        }
    }
    lines.join("\n")
}

fn pace(session: &Session, dataset: &Dataset) -> String {
    let mut parts = dataset.inputs.iter().filter(|input| input.name.is_empty());
    match dataset.compilation().or_else(|| parts.find_map(|part| part.compilation())) {
        Some(Ok(())) => "compiled".into(),
        Some(Err(obstacle)) if obstacle.message == UNKNOWN_TO_A_CHECK => format!("decided in the run: {obstacle}"),
        Some(Err(obstacle)) => {
            let place = obstacle.site.map(|site| format!(" (line {})", line(session, site)));
            format!("by element: {}{}", printable(obstacle.message.as_bytes()), place.unwrap_or_default())
        }
        None if dataset.has_effects => "by element: it or an earlier stage may print or write".into(),
        None => "by chunk".into(),
    }
}

/// With the file's name, if it is an import.
fn line(session: &Session, site: Site) -> String {
    let source = session.source(site.source);
    let number = 1 + source.text[..site.start as usize].matches('\n').count();
    if site.source == 0 { number.to_string() } else { format!("{}:{number}", source.name) }
}

fn code(session: &Session, site: Site) -> String {
    let words = session.source(site.source).text[site.range()].split_whitespace().collect::<Vec<_>>().join(" ");
    shortened(printable(words.as_bytes()), CODE_CHARS)
}

pub fn times(session: &Session, profile: &Profile, elapsed: Duration) -> String {
    let mut meters = profile.meters();
    meters.sort_by_key(|meter| (meter.site.source, meter.site.start));
    let total: Duration = meters.iter().map(|meter| meter.time()).sum();
    let Some(slowest) = meters.iter().max_by_key(|meter| meter.time()) else {
        return format!("no dataset ran; the script took {elapsed:.1?}\n");
    };
    let share = |time: Duration| time.as_secs_f64() / total.as_secs_f64().max(1e-9);
    let mut rows = table(["line", "stage", "elements", "time", "share", ""]);
    for meter in &meters {
        let (time, share) = (meter.time(), share(meter.time()));
        let numbers =
            [HumanCount(meter.elements()).to_string(), format!("{time:.1?}"), format!("{:.0}%", 100.0 * share)];
        let bar = "█".repeat((share * BAR_CELLS).round() as usize);
        rows.add_row([line(session, meter.site), code(session, meter.site)].into_iter().chain(numbers).chain([bar]));
    }
    rows.column_iter_mut().skip(2).take(3).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    let (name, line, percent) = (slowest.name, line(session, slowest.site), 100.0 * share(slowest.time()));
    let mut text = format!(
        "\n{}\n\nbottleneck: `{name}` on line {line}, with {percent:.0}% of the stages' time\n",
        rows.trim_fmt()
    );
    text += &format!("the run took {elapsed:.1?}, and its stages {total:.1?} over all threads\n");
    if total < elapsed / 2 {
        text += "most of it went outside the stages: to the script's top level, or to printing or writing the result\n";
    }
    text
}
