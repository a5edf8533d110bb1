//! The fixes for names that mean nothing.

use rustc_hash::FxHashSet;

use crate::wording::{names, nearest};

/// Names from Python and TensorFlow that are spelt otherwise here.
const RENAMED: [(&str, &str); 15] = [
    ("True", "true"),
    ("False", "false"),
    ("None", "none"),
    ("null", "none"),
    ("NaN", "nan"),
    ("from_tensor_slices", "from_slices"),
    ("Dataset.range", "from_range"),
    ("TextLineDataset", "read_lines"),
    ("TFRecordDataset", "read_tfrecord"),
    ("FixedLengthRecordDataset", "read_fixed_records"),
    ("make_csv_dataset", "read_csv"),
    ("SparseTensor", "sparse.tensor"),
    ("FixedLenFeature", "float32[3]"),
    ("VarLenFeature", "float32[?]"),
    ("RaggedFeature", "float32[?]"),
];

/// Modules whose functions are builtins with no prefix.
const MODULES: [&str; 6] = ["tf", "tensorflow", "math", "np", "numpy", "Dataset"];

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
    let mut suffixes = (0..path.len()).map(|start| path[start..].join("."));
    if let Some((_, new)) = suffixes.clone().find_map(|suffix| RENAMED.iter().find(|(old, _)| *old == suffix)) {
        return Some(format!("write `{new}`"));
    }
    let [module, .., last] = path else { return None };
    let exact = suffixes.find(|suffix| builtins.contains(&suffix.as_str()));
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
