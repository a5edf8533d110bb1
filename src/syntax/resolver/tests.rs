use super::*;
use crate::syntax::parse;
use crate::syntax::testing::{assert_one_error, statements};

struct Builtins;

impl Prelude for Builtins {
    fn contains(&self, name: &str) -> bool {
        self.names().contains(&name)
    }

    fn names(&self) -> Vec<&str> {
        vec!["abs", "gather", "float32", "sparse", "sparse.reorder", "image.resize", "strings.split"]
    }
}

fn resolved_in(globals: &mut Globals, script: &str) -> Result<Block, Vec<Error>> {
    let mut tree = parse(script, 0).unwrap();
    resolve(&mut tree, globals, &Builtins).map(|_| tree)
}

fn resolved(script: &str) -> Result<Block, Vec<Error>> {
    resolved_in(&mut Globals::default(), script)
}

fn assert_ends(cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        let mut tree = resolved(script).unwrap();
        tree.statements.drain(..tree.statements.len() - 1);
        assert_eq!(statements(&tree), *expected, "{script}");
    }
}

fn last_function(script: &str) -> Arc<Function> {
    match resolved(script).unwrap().statements.pop().unwrap().kind {
        StatementKind::Function { function, .. } => function,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_name_means_its_innermost_binding() {
    assert_ends(&[
        ("let a = 1; let a = a; { let a = 2; a }; a", "a@1"),
        ("let k = 1; fn f(a, b=a) { x => k + b + x + k }", "f = fn(a, b=a@0) {fn(x) {(k^0 + b^1 + x@0 + k^0)}}"),
        ("let nan = 1; (inf + 1, nan)", "(tuple (inf + 1), nan@0)"),
        ("nan", "NaN"),
    ]);
}

#[test]
fn a_callee_lists_bindings_up_to_a_sure_function() {
    assert_ends(&[
        ("let f = 0; fn f() {}; let f = 2; var f = x => x; f(f) |> f", "(f@3@2@1 (f@3) |> f@3@2@1)"),
        ("let f = 0; let f = x => x; f()", "(f@1 ())"),
    ]);
}

#[test]
fn dotted_builtins_fold() {
    assert_ends(&[
        ("sparse.reorder", "sparse.reorder"),
        ("sparse(float32[3]) |> sparse.reorder", "(sparse ((float32 [3])) |> sparse.reorder)"),
        ("image => image.resize(image.resize)", "fn(image) {(image.resize ((image@0 .resize)))}"),
        ("image => 1 |> image.resize |> image.crop", "fn(image) {(1 |> image.resize |> (image@0 .crop))}"),
    ]);
}

#[test]
fn a_function_knows_its_frame_and_builtins() {
    let function = last_function("let a = 1; let b = 2; fn f(abs, gather) { let c = () => abs(b, gather, float32) }");
    assert_eq!((function.slots, &function.captures[..]), (3, &[Place::Local(1)][..]));
    assert_eq!(function.builtins, ["abs".into(), "float32".into()]);
}

#[test]
fn a_block_knows_what_happens_inside_it() {
    let facts = |block: &Block| (block.assigned.clone(), block.escapes, block.yields);
    let function =
        last_function("fn f() { var a = 0; while true { var b = 0; b = 1; if true { a += 1; break }; yield a } }");
    let StatementKind::While { body, .. } = &function.body.statements[1].kind else { panic!() };
    assert_eq!(facts(&function.body), (vec![], false, true));
    assert_eq!(facts(body), (vec![0], true, true));
    assert_eq!(facts(&last_function("fn f() { fn g() { yield 1; return } }").body), (vec![], false, false));
}

#[test]
fn guards_become_branches() {
    assert_ends(&[
        (
            "fn f() { if true { return 1 }; 0; if false { return }; return 3 }",
            "f = fn() {(if true {1} else {0; (if false {none} else {3})})}",
        ),
        ("() => if true { return 1 } else { return 2 }", "fn() {(if true {1} else {2})}"),
        ("() => if true { return 1 } else if false { 2 }", "fn() {(if true {return 1} else if false {2})}"),
        ("fn f() { while true { if true { return 1 }; 2 } }", "f = fn() {while true {(if true {return 1}); 2}}"),
        ("fn f() { if true { return }; yield 1 }", "f = fn() {(if true {return}); yield 1}"),
    ]);
    let escapes =
        |guards| last_function(&format!("fn f() {{ {} 0 }}", "if true { return 1 };".repeat(guards))).body.escapes;
    assert_eq!([escapes(MAX_GUARDS), escapes(2000)], [false, true]);
}

#[test]
fn globals_last_between_entries_that_succeed() {
    let mut globals = Globals::default();
    resolved_in(&mut globals, "let a = 1; var b = { let c = 2; c }; let a = 3").unwrap();
    resolved_in(&mut globals, "let d = 1; oops").unwrap_err();
    assert_eq!(statements(&resolved_in(&mut globals, "b = a").unwrap()), "b@2 = a@3");
    assert_eq!(globals.bindings().map(|(name, slot)| (&**name, slot)).collect::<Vec<_>>(), [("b", 2), ("a", 3)]);
    assert_eq!(globals.slots(), 4);
}

#[test]
fn each_error_has_a_fix() {
    let cases = [
        ("let height = 1; heigth", "did you mean `height`?"),
        ("gahter(1)", "did you mean `gather`?"),
        ("split('a')", "did you mean `strings.split`?"),
        ("string.split('a')", "did you mean `strings`?"),
        ("sparse.reordr(1)", "unknown builtin `sparse.reordr`: did you mean `sparse.reorder`?"),
        ("strings.abs(1)", "did you mean `abs`?"),
        ("strings", "holds `strings.split`"),
        ("tf.gather(1)", "write `gather`"),
        ("tf.strings.split(1)", "write `strings.split`"),
        ("math.abs(1)", "write `abs`"),
        ("np.einsum(1)", "none is called `einsum`"),
        ("tf.data.Dataset.range(1)", "write `from_range`"),
        ("from_tensor_slices(1)", "write `from_slices`"),
        ("True", "write `true`"),
        ("x = 1; x", "`let x = ...`"),
        ("fn f() { f() }", "no recursion"),
        ("let f = x => f(x)", "no recursion"),
        ("f(); fn f() {}", "before it is defined"),
        ("{ let a = 1 }; a", "not visible"),
        ("let n = 1; n = 2", "`var n = ...`"),
        ("var n = 1; fn f() { n = 2 }", "another function"),
        ("while true { () => { break } }", "outside a loop"),
        ("return 1", "outside a function"),
        ("fn f() { () => { yield 1 } }", "outside a `fn`"),
        ("fn f() { yield 1; let a = if true { yield 2 } }", "value is used"),
        ("fn f() { return { yield 2 } }", "value is used"),
        ("fn f() { return 1; yield 2 }", "cannot return a value"),
        ("if true { param a }", "top level"),
        ("fn f() { import 'a' as a }", "top level"),
        ("param a; param a", "declared twice"),
    ];
    for (script, words) in cases {
        assert_one_error(script, resolved(script), words);
    }
}

#[test]
fn errors_come_together_in_order() {
    let messages: Vec<_> = resolved("a; break; b").unwrap_err().iter().map(Error::to_string).collect();
    assert_eq!(messages, ["unknown name `a`", "`break` is outside a loop", "unknown name `b`"]);
}
