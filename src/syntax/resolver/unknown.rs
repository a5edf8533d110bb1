//! The fixes for names that mean nothing.

use rustc_hash::FxHashSet;

use super::instead::{advice, warning_for_numpy};
use crate::wording::{names, nearest};

/// Modules whose functions are builtins with no prefix.
const MODULES: [&str; 10] =
    ["tf", "tensorflow", "math", "nn", "linalg", "RaggedTensor", "np", "numpy", "torch", "Dataset"];

/// `path` is the unknown name with the fields that follow it.
pub fn fix(path: &[&str], bindings: FxHashSet<&str>, builtins: &[&str]) -> String {
    let head = path[0];
    let members: Vec<&str> = builtins.iter().copied().filter(|builtin| namespace(builtin) == Some(head)).collect();
    let guesses = match path {
        _ if let Some(fix) = translation(path, builtins) => return fix,
        [_, member, ..] if !members.is_empty() => {
            let neighbours = similar(member, &members);
            if neighbours.is_empty() { similar(member, builtins) } else { neighbours }
        }
        _ if !members.is_empty() => vec![],
        _ => {
            let namespaces = builtins.iter().filter_map(|builtin| namespace(builtin));
            let all: Vec<&str> = bindings.into_iter().chain(builtins.iter().copied()).chain(namespaces).collect();
            similar(head, &all)
        }
    };
    match guesses[..] {
        [] if members.is_empty() => format!("define it first, as in `let {head} = ...`"),
        [] => format!("`{head}` holds {}", names(members)),
        _ => format!("did you mean `{}`?", guesses.join("` or `")),
    }
}

fn translation(path: &[&str], builtins: &[&str]) -> Option<String> {
    let is_builtin = |name: &String| builtins.contains(&name.as_str());
    if let ["np" | "numpy" | "torch", rest @ ..] = path
        && let Some(warning) = warning_for_numpy(&rest.join("."))
    {
        return Some(warning.into());
    }
    // Modules may stand before a name, and fields after it.
    let starts = 0..if MODULES.contains(&path[0]) { path.len() } else { 1 };
    let spans = starts.flat_map(|start| (start + 1..=path.len()).rev().map(move |end| (start, end)));
    let names =
        spans.filter(|&(start, end)| start == 0 || end == path.len()).map(|(start, end)| path[start..end].join("."));
    for name in names.take_while(|name| !is_builtin(name) || name == path[0]) {
        let plain = name.replace("stateless_", "");
        match advice(&name) {
            Some(advice) => return Some(advice.into()),
            None if plain != name && is_builtin(&plain) => {
                return Some(format!("write `{plain}`: every draw is repeatable already"));
            }
            None => {}
        }
    }
    let [module, .., last] = path else { return None };
    let exact = (0..path.len()).map(|start| path[start..].join(".")).find(is_builtin);
    MODULES.contains(module).then(|| match exact.as_deref().or_else(|| similar(last, builtins).first().copied()) {
        Some(builtin) => format!("builtins need no `{module}.`: write `{builtin}`"),
        None => format!("builtins have TensorFlow's names and need no `{module}.`, but none is called `{last}`"),
    })
}

pub fn namespace(builtin: &str) -> Option<&str> {
    builtin.split_once('.').map(|(namespace, _)| namespace)
}

fn unqualified(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(_, last)| last)
}

/// The choices spelt most like `name`, in whatever namespace; one in none comes first.
fn similar<'a>(name: &str, choices: &[&'a str]) -> Vec<&'a str> {
    // Comparing spellings takes quadratic time, and nobody mistypes a name this long.
    const LONGEST: usize = 100;
    let spellings =
        choices.iter().map(|choice| unqualified(choice)).filter(|word| word.len().max(name.len()) <= LONGEST);
    let best = nearest(name, spellings);
    let mut found: Vec<&str> = choices.iter().copied().filter(|choice| Some(unqualified(choice)) == best).collect();
    found.sort_by_key(|choice| (choice.contains('.'), *choice));
    found.dedup();
    found
}
