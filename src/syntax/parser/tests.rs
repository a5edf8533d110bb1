use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::limits::MAX_DEPTH;
use crate::syntax::parse;
use crate::syntax::testing::{assert_refused, assert_trees};

#[test]
fn operators_bind_in_order() {
    assert_trees(&[
        ("a or b and not c == d", "(a or (b and (not (c == d))))"),
        ("a | b & c + d * e // f - g", "(a | (b & (c + (d * e // f) - g)))"),
        ("-a.b ** ~c ** d", "(- (a .b ** (~ (c ** d))))"),
        ("x + 1 |> abs == y |> a.f(2) |> (g)", "(x + 1 |> abs == (y |> (a .f)(2) |> g))"),
        ("(a < b) & (c < d)", "((a < b) & (c < d))"),
        ("[..a] + [[1], [2]] * [1][0] - [1]", "([..a] + ([[1], [2]] * ([1] [0])) - [1])"),
    ]);
}

#[test]
fn suffixes_join_one_chain() {
    assert_trees(&[
        ("f(a, b=1,)().c", "(f (a, b=1) () .c)"),
        ("x[0, 1:, ::-1, :2, a:b:c, ..., none, ?][]", "(x [0, 1::, ::(- 1), :2:, a:b:c, ..., none, ?] [])"),
    ]);
}

#[test]
fn parentheses_make_groups_tuples_and_parameters() {
    assert_trees(&[
        ("(a); (a,); (a, b); ()", "a; (tuple a); (tuple a, b); (tuple )"),
        ("() => a => a |> f", "fn() {fn(a) {(a |> f)}}"),
        ("((a, _), {b}, {c, d}, _) => { a }", "fn((a, _), {b}, {c, d}, _) {a}"),
        ("((a, b)) => a; {a, b} => {a, b}", "fn((a, b)) {a}; fn({a, b}) {(record a: a, b: b)}"),
    ]);
}

#[test]
fn every_statement_parses() {
    assert_trees(&[
        ("", ""),
        ("let ((a), (b,), {c}) = d; var {e} = f", "let (a, (b), {c}) = d; var {e} = f"),
        ("n = 1; n //= 2; n **= 3", "n = 1; n //= 2; n **= 3"),
        ("fn f((a, b), c=1) { yield a; return }", "f = fn((a, b), c=1) {yield a; return}"),
        ("while a { break; continue }", "while a {break; continue}"),
        ("param a\nparam b = 1\nimport 'c.tfp' as c", "param a; param b = 1; import c.tfp as c"),
        ("if a { 1 } else if b { 2 } else { 3 }", "(if a {1} else if b {2} else {3})"),
    ]);
}

#[test]
fn forms_with_two_readings_are_refused() {
    assert_refused(&[
        ("1 < 2 < 3", "do not chain"),
        ("a < b & c < d", "`&` beside a comparison"),
        ("a | b == c", "`|` beside a comparison"),
        ("ds |> count / 2", "(ds |> count) / 2"),
        ("ds |> first[0]", "in parentheses"),
        ("ds |> f(1)(2)", "in parentheses"),
        ("ds |> f(1).a", "in parentheses"),
        ("ds |> x => x", "a lambda needs parentheses"),
        ("[1] + ids", "`[a, ..b]`"),
        ("3 * [[0, 0]]", "`fill"),
        ("ids += [1]", "one-item list"),
        ("{a: 1, 'a': 2}", "field `a` appears twice"),
        ("(a, {b, a}) => 1", "parameter `a` appears twice"),
        ("let (a, a) = t", "name `a` appears twice"),
        ("f(a=1, a=2)", "argument `a` appears twice"),
        ("f(a=1, 2)", "follows a named one"),
        ("f(?)", "unknown size"),
        ("let type = 1", "reserved"),
        ("fn f(type=1) {}", "reserved"),
    ]);
}

#[test]
fn habits_from_other_languages_get_hints() {
    assert_refused(&[
        ("map(lambda x: x)", "x => x + 1"),
        ("def f(x): x", "fn name"),
        ("if a { 1 } elif b { 2 }", "else if"),
        ("if a { 1 }\nelif (b) { 2 }", "else if"),
        ("if x: 1", "between braces"),
        ("if x { 1 } else: 2", "between braces"),
        ("if x = 1 { 2 }", "`==`"),
        ("a && b", "`and`"),
        ("a || b", "`or`"),
        ("!a", "`not`"),
        ("f(1.)", "`1.0`"),
        ("x * .5", "`0.5`"),
        ("x[0] = 1", "assign to an index"),
        ("r.a = 1", "assign to a field"),
        ("a if c else b", "a choice"),
        ("[x for x in y]", "comprehensions"),
        ("for i, x in y {}", "parentheses"),
        ("import numpy as np", "need no import"),
        ("ds\n  .batch(2)", "no methods"),
        ("fn f() { a: 1 }", "needs its own"),
        ("0xff", "decimal"),
        ("// note", "`#`"),
    ]);
}

#[test]
fn errors_say_what_was_expected() {
    assert_refused(&[
        ("1 +", "expected a value, found the end of the script"),
        ("f(1 2)", "expected `,` or `)`, found a number"),
        ("let x\n", "expected `=`, found the end of the line"),
        ("let 1 = 2", "expected a name"),
        ("fn f {}", "expected `(`"),
        ("a b", "expected the end of the statement, found `b`"),
        ("a\u{a0}", r"(\u{a0})"),
        ("a \x1b", r"`\x1b`"),
    ]);
}

#[test]
fn every_bad_statement_is_reported_at_its_place() {
    let script = "let é = * 2\nfn f() {\n  g(1 2)\n  ok\n  [0] + a\n}\nlast one";
    let errors = parse(script, 7).unwrap_err();
    let places: Vec<_> =
        errors.iter().filter_map(|error| error.site).map(|at| (at.source, &script[at.range()])).collect();
    assert_eq!(places, [(7, "*"), (7, "2"), (7, "[0]"), (7, "one")]);
}

#[test]
fn nesting_is_bounded_and_never_read_twice() {
    let nests = [
        ("(", ")"),
        ("a or b + c * [0, ", "]"),
        ("a |> f(", ")"),
        ("x[", ":]"),
        ("{a: ", "}"),
        ("{ ", " }"),
        ("-", ""),
        ("not ", ""),
        ("2 ** ", ""),
        ("x => ", ""),
        ("if ", " {}"),
        ("if a + ", " {} else {}"),
    ];
    for (open, close) in nests {
        let nest = |depth: usize, core: &str| format!("{}{core}{}", open.repeat(depth), close.repeat(depth));
        assert!(parse(&nest(MAX_DEPTH, "1"), 0).is_ok(), "{open}");
        assert_refused(&[(&nest(MAX_DEPTH, "1 $"), "found `$`"), (&nest(MAX_DEPTH + 1, "1"), "more than 128 deep")]);
    }
}

#[test]
fn flat_chains_are_not_nesting() {
    for link in [" + -a ** 2", "\n|> f(x => x)", " and not a", " else if a {}", ".a", "\nx => -x"] {
        assert!(parse(&format!("if a {{}}{}", link.repeat(2000)), 0).is_ok(), "{link}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn errors_point_into_the_text(
        script in r#"((let|fn|if|else) |f"|r'|é|€|1|\.|\.\.|=>|\|>|\{a\}|\(a\)|[-+*=<,:;?#"'\\ \n(){}\[\]au]){0,10}"#
    ) {
        for error in parse(&script, 0).err().unwrap_or_default() {
            prop_assert!(error.site.is_some_and(|site| script.get(site.range()).is_some()));
        }
    }
}
