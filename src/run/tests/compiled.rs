//! Random functions give the same results and the same errors whether they are compiled or walked.

use std::path::Path;

use super::try_to_evaluate;
use crate::engine::UNBOUNDED;
use crate::interp::Value;
use crate::tensor::Philox;

/// Elements with a number, a narrow number, a float, a row of one length and a row of any.
const ELEMENTS: &str = "from_range(-6, 30) |> map(n => {n, k: cast(n * 9 % 250, uint8), x: cast(n, float32) / 7, \
    fixed: (range(5) * n + 3) % 11, loose: range(n % 4) * n, gap: if n % 9 == 4 { none } else { n }})";

const DECLARATIONS: &str = "var a = r.n; var b = 0; var c = 3; var k = r.k; var x = r.x; var y = 0.0; var p = false; \
    var last = none; \
    var list = []; var cells = r.fixed; var text = \"\"; var wide = cast(range(20), float32); var u = cast(3, uint64); \
    var h = cast(r.n, int16); var d = cast(r.x, float64); let words = strings.split(f\"to be {r.n} to\")";

const RESULT: &str = "(a, b, c, k, x, y, p, len(list), cells, text, wide[::3], u, h, d)";

/// In these, a capital stands for another random part: an Integer, a Float, a Condition or a Block of statements.
const INTEGERS: &[&str] = &[
    "a",
    "b",
    "c",
    "r.n",
    "1",
    "2",
    "7",
    "-3",
    "(I + I)",
    "(I - I)",
    "(I * I)",
    "(I // 4)",
    "(I % 8)",
    "(I % 5)",
    "(I // (c + 9))",
    "(I & 6)",
    "(a * 3000000000000000)",
    "maximum(I, I)",
    "abs(I)",
    "sign(I)",
    "(I // I)",
    "(I % -I)",
    "(2 ** (I % 70))",
    "bitwise.right_shift(a, I % 70)",
    "r.loose[I % 3 - 1]",
    "(r.gap ?? I)",
    "cast(u % 7, int64)",
    "cells[I % 5]",
    "cells[b % 7 - 5]",
    "len(r.loose)",
    "len(list)",
    "cast(k, int64)",
    "cast(F, int64)",
    "(if C { I } else { I })",
    "search(r.loose, I)",
    "reduce_sum(r.loose)",
    "wrapping_multiply(a, 6364136223846793005) % 9",
    "bitwise.bitwise_xor(a, I)",
    "(I % 3) ** 2",
    "grid[I % 2][I % 3]",
    "random.uniform([], 0, 9, int64)",
    "get({1: 5, 2: 6}, I, 0)",
];
const FLOATS: &[&str] = &[
    "x",
    "r.x",
    "(F + F)",
    "(F * 0.3)",
    "(F - 1.5)",
    "(F / 3)",
    "sqrt(abs(F))",
    "exp(minimum(F, 2))",
    "floor(F)",
    "round(F * 3.5)",
    "maximum(F, log(F))",
    "(F // 0.3)",
    "cast(a / (c + 1), float32)",
    "(F % 2)",
    "cast(I, float32)",
    "(if C { F } else { F })",
    "where(C, F, 0.25)",
    "sin(F)",
    "(x * (I % 9))",
];
const CONDITIONS: &[&str] = &[
    "p",
    "a > b",
    "r.n % 2 == 0",
    "I < I",
    "I == I",
    "I >= I",
    "I != I",
    "F < F",
    "(C and C)",
    "(C or C)",
    "(not C)",
    "k > 99",
    "r.gap > 3",
    "r.gap == none",
    "I in [1, 2, 7]",
    "I not in list",
    "I in r.loose",
    "is_nan(F)",
    "text == \"x\"",
];
const STATEMENTS: &[&str] = &[
    "a = I",
    "b += I",
    "c = I % 50",
    "(a, b) = (b, a)",
    "(a, b, c) = (b, c, I)",
    "x = F",
    "y += F",
    "p = C",
    "if a != last { b += 1 }; last = a",
    "if C { last = none }",
    "b += last ?? 4",
    "k = k // 2 + 100",
    "k += 3",
    "list = [..list, r.n + I]",
    "if len(list) > 0 { b = list[-1] }",
    "cells = set_slice(cells, [I % 5], [r.n + I])",
    "cells = cells * 2 - 1",
    "wide = maximum(wide * 0.5, x) - wide[I % 20]",
    "wide = set_slice(wide, [I % 20], [F])",
    "u = wrapping_multiply(u, 1099511628211) // cast(abs(I) + 1, uint64) + 5",
    "h = cast(I, int16) * ~h % 100",
    "h = cast(F * 9000, int16)",
    "d = d / (I + 0.5) - cast(u, float64) ** 0.5",
    "for word in words { if word == \"to\" or word in [\"be\", \"x\"] { b += 1 } }",
    "text += \"x\"",
    "assert(a != 13, \"unlucky\")",
    "if C { B }",
    "if C { B } else { B }",
    "if C { B } else if C { B } else { B }",
    "if C { EXIT }",
];
const LOOPS: &[&str] = &[
    "for i in range(I % 5) { b += i; B }",
    "for i in range(r.n % 6, 0, -2) { B; a -= i }",
    "for v in r.loose { B; c = v % 9 }",
    "for i in range(r.gap % 3) { B }",
    "for v in [2, 3] { B; b += v }",
    "for (i, v) in enumerate(r.fixed) { a += i * v; B }",
    "{ var turns = 0; while turns < 4 and C { turns += 1; B } }",
    "{ var turns = 0; while true { turns += 1; if turns > r.n % 3 { break }; B } }",
];

struct Writer {
    random: Philox,
    /// The statement that leaves the function.
    exit: String,
    /// Statements that this kind of function has as well.
    others: &'static [&'static str],
    may_draw: bool,
}

impl Writer {
    fn below(&mut self, count: usize) -> usize {
        self.random.below(count as u64) as usize
    }

    /// One of the `forms`, with no parts of its own if there is no `depth` left.
    fn one_of(&mut self, forms: &[&str], depth: usize, is_in_loop: bool) -> String {
        let has_parts = |form: &str| form.replace("EXIT", "").contains(char::is_uppercase);
        let suits = |form: &&&str| (depth > 0 || !has_parts(form)) && (self.may_draw || !form.contains("random"));
        let forms: Vec<_> = forms.iter().filter(suits).collect();
        let form = forms[self.below(forms.len())].replace("EXIT", "$");
        let inner = depth.saturating_sub(1);
        let expand = |character| match character {
            'I' => self.one_of(INTEGERS, inner.min(2), false),
            'F' => self.one_of(FLOATS, inner.min(2), false),
            'C' => self.one_of(CONDITIONS, inner.min(2), false),
            'B' => self.block(inner, is_in_loop),
            '$' => self.exit.clone(),
            other => other.to_string(),
        };
        form.chars().map(expand).collect()
    }

    fn block(&mut self, depth: usize, is_in_loop: bool) -> String {
        let count = 1 + self.below(3);
        let statement = |_| match self.below(8) {
            0 | 1 if depth > 0 => self.one_of(LOOPS, depth, true),
            2 if is_in_loop && depth > 0 => self.one_of(&["if C { break }", "if C { B; continue }"], depth, true),
            3 | 4 if !self.others.is_empty() => self.one_of(self.others, depth, is_in_loop),
            _ => self.one_of(STATEMENTS, depth, is_in_loop),
        };
        (0..count).map(statement).collect::<Vec<_>>().join("; ")
    }
}

/// Each way to use a function: what it returns, the statements that it has as well, and the script around its `BODY`.
const USES: &[(&str, &[&str], &str)] = &[
    (RESULT, &[], "ELEMENTS |> map(r => { BODY })"),
    ("a > b", &[], "ELEMENTS |> filter(r => { BODY })"),
    ("((a % 99, x), RESULT)", &[], "ELEMENTS |> scan((0, 0.5), (s, e) => { let r = {..e, n: s.0, x: s.1}; BODY })"),
    ("", &["yield (a + r.n, x)"], "fn f(r) { yield (r.n, r.x); BODY }; ELEMENTS |> flat_map(f)"),
    (
        "",
        &["yield (a + r.n, x)"],
        "fn f(all) { for r in all { yield (r.n, r.x); BODY } }; f(ELEMENTS |> repeat(3) |> ragged_batch(200) |> first)",
    ),
    (
        "((s.0 + a % 99 + b % 99) % 30, x)",
        &[],
        "from_range(1) |> map(_ => ELEMENTS |> repeat(18) \
            |> reduce((0, 0.5), (s, e) => { let r = {..e, n: s.0}; BODY }))",
    ),
];

fn script(seed: u64) -> String {
    let (result, others, script) = USES[seed as usize % USES.len()];
    let result = result.replace("RESULT", RESULT);
    let may_draw = !script.contains("flat_map") && !script.contains("reduce");
    let mut writer = Writer { random: Philox::new(seed, 0), exit: format!("return {result}"), others, may_draw };
    let body = [DECLARATIONS.into(), writer.one_of(LOOPS, 3, true), writer.block(3, false), result].join("; ");
    let helpers = "let grid = constant([[1, 2, 3], [4, 5, 6]])
        fn search(row, sought) { for i in range(len(row)) { if row[i] >= sought { return i } }; -1 }";
    format!("{helpers}\n{}", script.replace("ELEMENTS", ELEMENTS).replace("BODY", &body))
}

/// Each element or error as text, and whether the last stage is compiled. That is none if it has a graph,
/// or if the script is refused.
fn outcomes(script: &str, uses_rules: bool) -> (Vec<String>, Option<bool>) {
    let Ok((session, Some(Value::Dataset(dataset)))) = try_to_evaluate(script, Path::new("."), (uses_rules, 64, 1))
    else {
        return (vec![], None);
    };
    let describe = |element: crate::error::Result<_>| match element.and_then(|element| Value::from_element(&element)) {
        Ok(value) => format!("{} {}", value.summary(), value.inline()),
        Err(error) => format!("{error:?}"),
    };
    let elements = dataset.start(&session.context(0)).unwrap().elements(UNBOUNDED);
    (elements.map(describe).collect(), dataset.compilation().map(|outcome| outcome.is_ok()))
}

/// `FUNCTIONS=N` tries N of them.
#[test]
fn compiling_cannot_be_observed() {
    let count = std::env::var("FUNCTIONS").map_or(60, |count| count.parse().unwrap());
    let mut compiled = 0;
    let mut failures = Vec::new();
    for seed in 0..count {
        let script = script(seed);
        // The rules drop the dead code of a graph, and its errors.
        let (found, Some(is_compiled)) = outcomes(&script, true) else { continue };
        let (expected, _) = outcomes(&script, false);
        let difference = (0..found.len().max(expected.len())).find(|&at| found.get(at) != expected.get(at));
        let describe =
            |at| format!("seed {seed}, element {at}: {:?}, not {:?}\n{script}", found.get(at), expected.get(at));
        failures.extend(difference.map(describe));
        compiled += u64::from(is_compiled);
    }
    failures.sort_by_key(String::len);
    assert!(
        failures.is_empty(),
        "{} differ, such as\n{}",
        failures.len(),
        failures[..failures.len().min(3)].join("\n")
    );
    assert!(compiled * 2 > count, "only {compiled} of {count} were compiled");
}
