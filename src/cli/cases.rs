//! A test script that holds several cases, each under a line that names it.

pub const HEADING: &str = "# case: ";

/// Each case's title and code. None for an ordinary script.
pub fn split(script: &str) -> Option<Vec<(String, String)>> {
    let script = script.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let parts = |case: &str| {
        case.split_once('\n').map_or((case.into(), String::new()), |(title, code)| (title.into(), code.into()))
    };
    Some(script.strip_prefix(HEADING)?.split(&format!("\n{HEADING}")).map(|case| parts(case.trim_end())).collect())
}
