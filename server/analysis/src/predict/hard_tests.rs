//! Source that is hard to follow costs a fix at most.

use vramlens_protocol::report::Safety;
use vramlens_semantic::Program;

use super::tests::parse;
use crate::fixes::chosen;

const LEAK: &str = "\
import torch
model = torch.nn.Linear(8, 8)
kept = []
for x in torch.utils.data.DataLoader(data):
    kept.append(model(x).sum())
";

/// The grade of the best edit for the leak, which must be found, and whether no question ran out.
fn outcome(rest: &str) -> (Option<Safety>, bool) {
    let modules = parse(&format!("{LEAK}{rest}"));
    assert!(modules[0].is_whole());
    let program = Program::new(modules.iter().collect());
    let found: Vec<_> = super::predict(&program, &[]).iter().map(|it| it.finding(&program)).collect();
    let fixes = &found.iter().find(|it| it.place.line == 5).expect("the leak is found").fixes;
    (chosen(fixes, false).or(chosen(fixes, true)).map(|fix| fix.safety), program.has_answered_all())
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn keys_that_multiply_are_followed_to_the_end() {
    let wrapped = lines(60, |key| format!("    if y: record = {{'key{key}': record}}"));
    assert_eq!(outcome(&format!("record = kept\nfor y in loader:\n{wrapped}")), (Some(Safety::Unsafe), true));
}

#[test]
fn a_helper_returns_a_value_only_to_the_call_that_gave_it() {
    let rest = "def same(value):\n    return value\nsame(kept)\nsame(other).backward()\n";
    assert!(outcome(rest).0.is_some());
}

#[test]
fn a_value_that_is_used_twice_at_each_step_has_its_type_worked_out_once() {
    let steps = lines(30, |_| "        h = h + h.tanh()".to_owned());
    let modules = parse(&format!("{LEAK}def f():\n    for x in loader:\n        h = model(x)\n{steps}        g(h)\n"));
    let program = Program::new(modules.iter().collect());
    assert!(program.is_shown_to_be(program.mentions("h").next_back().unwrap(), vramlens_semantic::Form::Tensor, false));
}

#[test]
fn a_type_that_is_not_worked_out_proves_nothing() {
    let chain = lines(20_000, |at| format!("v{} = v{at}", at + 1));
    let modules = parse(&format!("v0 = None\n{chain}g(v20000)\n"));
    let program = Program::new(modules.iter().collect());
    let last = program.mentions("v20000").next_back().unwrap();
    assert!(!program.is_shown_to_be(last, vramlens_semantic::Form::Tensor, true));
    assert!(!program.has_answered_all());
}

#[test]
fn deep_nesting_elsewhere_costs_the_leak_nothing() {
    for (open, close) in [("[", "]"), ("(", ",)"), ("-", "")] {
        let nested = |inner| format!("{}{inner}{}", open.repeat(4_900), close.repeat(4_900));
        let target = if open == "-" { "a".to_owned() } else { nested("a") };
        let rest = format!("def other():\n    for x in loader:\n        {target} = {}\n", nested("model(x)"));
        assert_eq!(outcome(&rest).0, Some(Safety::Safe), "{open}");
    }
}
