use super::format;
use crate::syntax::{Kind, lex, parse};
use crate::tensor::mix;

fn formatted(script: &str) -> String {
    format(script, 0).unwrap_or_else(|errors| panic!("{}:\n{script}", errors[0]))
}

#[test]
fn there_is_one_style() {
    for (written, expected) in [
        ("", ""),
        (
            "\u{feff}let  {a}=f( 'b' ,c = - 1, ) ;; a\r\n\r\n\r\nx[ 1 : , ... , :: 2 ] . 0",
            "let {a} = f(\"b\", c=-1)\na\n\nx[1:, ..., ::2].0\n",
        ),
        ("a|>f|>g( (x)=>{x,} )", "a |> f |> g(x => {x,})\n"),
        (
            "a |> f |>\ng\n|> map(r => { let y = r; y })",
            "a\n  |> f\n  |> g\n  |> map(r => {\n    let y = r\n    y\n  })\n",
        ),
        ("if a {\nb\n}\nelse { c }\nfn f(a,b=1){}", "if a {\n  b\n} else {\n  c\n}\nfn f(a, b=1) {}\n"),
        ("[\n[1,2],[3,4]]", "[\n  [1, 2],\n  [3, 4],\n]\n"),
        ("#a\n\n\nf(1,#b\n#c\n2)  #d  \n\n#e", "#a\n\nf(\n  1, #b\n  #c\n  2,\n) #d\n\n#e\n"),
    ] {
        assert_eq!(formatted(written), expected);
    }
}

#[test]
fn a_long_line_is_broken_unless_a_lint_is_allowed_on_it() {
    let long = format!("ds{}", " |> shuffle(100)".repeat(9));
    assert_eq!(formatted(&long), format!("ds{}\n", "\n  |> shuffle(100)".repeat(9)));
    assert_eq!(formatted(&format!("{long} # allow(x)")), format!("{long} # allow(x)\n"));
}

/// `script` with comments, line breaks and long names put in at random.
fn mangled(script: &str, seed: u64) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for (token, position) in lex(script, 0).zip(0..) {
        text += &script[done..token.site.end as usize];
        done = token.site.end as usize;
        let can_break = token.kind.continues_line()
            || token.kind.closer().is_some()
            || matches!(token.kind, Kind::Comma | Kind::Newline);
        text += match mix(seed, position) % 12 {
            0 if can_break => " # note\n",
            1 if can_break => "\n\n# own line\n",
            2 if can_break => "\n",
            3 if token.kind == Kind::Name => "_with_a_name_that_is_long_enough_to_break_its_line",
            _ => "",
        };
    }
    text
}

/// `format` itself fails if the tree or the comments change.
#[test]
fn formatting_keeps_the_meaning_and_is_done_in_one_go() {
    let mut tried = 0;
    for path in ["examples", "tests/golden"]
        .iter()
        .flat_map(|folder| glob::glob(&format!("{}/{folder}/*.tfp", env!("CARGO_MANIFEST_DIR"))).unwrap())
    {
        let text = std::fs::read_to_string(path.unwrap()).unwrap();
        let variants = text
            .split("\n# case: ")
            .flat_map(|case| (0..3).map(move |seed| mangled(&format!("# {case}"), mix(seed, case.len() as u64))));
        for script in variants.filter(|script| parse(script, 0).is_ok()) {
            let once = formatted(&script);
            assert_eq!(formatted(&once), once, "from\n{script}");
            tried += 1;
        }
    }
    assert!(tried > 1000, "{tried}");
}
