//! Checks the edits against `tests/programs/fixes.txt`, and what must hold for any code.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use vramlens_protocol::report::Safety;
use vramlens_semantic::dataflow::Gradient;
use vramlens_semantic::stores::stores;
use vramlens_semantic::{Module, Program};

use super::tests::{examples, findings, parse};
use crate::finding::Fix;
use crate::fixes::apply::{compatible, edited};
use crate::fixes::facts::{Entries, HolderFacts};
use crate::fixes::{advice, chosen, drop_retain_graph, for_store, release_checkpoint, shorten_history};

const PROGRAMS: &str = include_str!("../../../../tests/programs/fixes.txt");

/// One side of a diff.
fn without(sign: char, diff: &str) -> String {
    diff.lines()
        .filter(|line| !line.starts_with(sign))
        .map(|line| format!("{}\n", line.get(1..).unwrap_or("")))
        .collect()
}

fn applied<'f>(modules: &[Module], fixes: impl IntoIterator<Item = &'f Fix>) -> String {
    let (edits, _) = compatible(fixes);
    modules.iter().map(|module| edited(&module.text, edits.get(&module.id).map_or(&[], Vec::as_slice))).collect()
}

/// The fix that a heading names: of the one static finding, or from a builder that only a run calls on.
fn named_fix(heading: &str, modules: &[Module]) -> Option<Fix> {
    let program = Program::new(modules.iter().collect());
    let choice = heading.split(" | ").nth(1)?;
    let fixes = match choice.split(' ').next()? {
        "checkpoint" => release_checkpoint(&program, program.calls("load").next()?.statement()),
        "history" => shorten_history(&program),
        _ => findings(modules).pop()?.fixes,
    };
    fixes.into_iter().nth(choice.rsplit(' ').next()?.parse().ok()?)
}

#[test]
fn each_fix_makes_exactly_its_change() {
    let mut wrong = Vec::new();
    for (heading, diff) in examples(PROGRAMS) {
        let modules = parse(&without('+', &diff));
        let fix = named_fix(heading, &modules);
        let (after, grade) =
            (applied(&modules, &fix), fix.as_ref().map(|fix| format!("{:?}", fix.safety).to_lowercase()));
        if after != without('-', &diff) || grade.as_deref() != heading.split(" | ").nth(2) {
            wrong.push(format!("{heading}: {:?}\n{after}", fix.map(|fix| fix.title)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The same program as another person would have typed it.
fn restyled(text: &str, indent: &str, newline: &str, alias: &str, comment: &str) -> String {
    let line = |line: &str| {
        let (code, depth) = (line.trim_start(), (line.len() - line.trim_start().len()) / 4);
        let code = if code == "import torch" { format!("import torch as {alias}") } else { code.to_owned() };
        let code = if code.contains("import") { code } else { code.replace("torch.", &format!("{alias}.")) };
        format!("{}{code}{}{newline}", indent.repeat(depth), if code.contains("# %%") { "" } else { comment })
    };
    text.lines().map(line).collect()
}

fn fixed(text: &str) -> String {
    let modules = parse(text);
    applied(&modules, findings(&modules).iter().filter_map(|found| chosen(&found.fixes, true)))
}

fn all_programs() -> Vec<String> {
    let curable = examples(PROGRAMS).into_iter().map(|(_, diff)| without('+', &diff));
    curable.chain(examples(include_str!("examples.txt")).into_iter().map(|(_, text)| text)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn fixes_parse_keep_the_style_and_settle(
        program in prop::sample::select(all_programs()),
        indent in prop::sample::select(vec!["    ", "  ", "\t"]),
        newline in prop::sample::select(vec!["\n", "\r\n"]),
        alias in prop::sample::select(vec!["torch", "pt"]),
        comment in prop::sample::select(vec!["", "  ", "  # größe 🙂"]),
        ends_line: bool,
    ) {
        let styled = restyled(&program, indent, newline, alias, comment);
        let before = if ends_line { &styled } else { styled.trim_end() };
        let (modules, has_error) = (parse(before), |text: &str| parse(text).iter().any(|it| !it.is_whole()));
        prop_assume!(!has_error(before));
        let found = findings(&modules);
        prop_assert_eq!(found.len(), findings(&parse(&program)).len());
        for after in found.iter().flat_map(|found| &found.fixes).map(|fix| applied(&modules, [fix])) {
            prop_assert!(!has_error(&after), "{after}");
            prop_assert!(after.matches('🙂').count() == before.matches('🙂').count(), "{after}");
            prop_assert!(after.matches(newline).count() == after.matches('\n').count(), "{after}");
            prop_assert!(alias == "torch" || !after.contains("torch.no_grad"), "{after}");
            prop_assert!(indent != "\t" || after.lines().all(|line| !line.trim_start_matches('\t').starts_with(' ') || line.trim().is_empty() || line.trim().starts_with('#')), "{after}");
        }
        let once = fixed(before);
        prop_assert_eq!(fixed(&once), once);
    }

    #[test]
    fn code_with_a_piece_missing_is_analysed_without_a_panic(
        program in prop::sample::select(all_programs()),
        start: prop::sample::Index,
        length in 1..60usize,
    ) {
        let start = start.index(program.len());
        let damaged = format!("{}{}", &program[..start], program.get(start + length..).unwrap_or(""));
        let is_whole = |text: &str| parse(text).iter().all(Module::is_whole);
        let after = fixed(&damaged);
        prop_assert!(is_whole(&after) || !is_whole(&damaged), "{after}");
    }
}

/// The first remedy for the last store, given measured facts: the changed line, or the advice.
fn first_remedy(text: &str, facts: HolderFacts<'_, 'static>) -> String {
    let modules = parse(text);
    let program = Program::new(modules.iter().collect());
    let store = program.statements().flat_map(stores).last().unwrap();
    let fix =
        for_store(&program, &store, &HolderFacts { repeated_by: store.statement.outermost_loop(), ..facts }).remove(0);
    let after = applied(&modules, [&fix]);
    let changed: Vec<_> =
        after.lines().map(str::trim).filter(|line| !text.lines().any(|old| old.trim() == *line)).collect();
    if changed.is_empty() { fix.title } else { changed.join("\n") }
}

#[test]
fn measured_facts_choose_the_fix() {
    let list = "kept = []\nfor x in xs:\n    kept.append(f(x))\n";
    let tensors = HolderFacts { entries: Entries::Tensors, ..HolderFacts::of("kept") };
    let graph = HolderFacts { graph: true, ..tensors };
    assert_eq!(first_remedy(list, graph), "kept.append(f(x).detach())");
    let scalar = |was_written| first_remedy(list, HolderFacts { scalar: true, was_written, ..graph });
    assert_eq!(scalar(Some(false)), "kept.append(f(x).item())");
    assert_eq!([scalar(Some(true)), scalar(None)], ["kept.append(f(x).detach())"; 2]);
    assert_eq!(first_remedy(list, HolderFacts { slack: true, ..graph }), "kept.append(f(x).detach().clone())");
    assert_eq!(first_remedy(list, HolderFacts { is_large: true, ..tensors }), "kept.append(f(x).cpu())");
    assert!(
        first_remedy(list, HolderFacts { is_large: true, on_host: true, ..tensors }).starts_with("Take each entry")
    );
    assert!(first_remedy(list, HolderFacts { gradient: Gradient::Needed, ..graph }).starts_with("Take the gradient"));
    let nested = HolderFacts { entries: Entries::Nested, ..graph };
    assert_eq!(first_remedy(list, nested), "import torch\nwith torch.no_grad():");
}

#[test]
fn a_buffer_in_forward_is_detached_and_not_put_under_no_grad() {
    let text = "class Norm(nn.Module):\n    def forward(self, x):\n        self.var = 0.9 * self.var + x.var(0)\n        return x / self.var\n";
    let facts = HolderFacts { graph: true, entries: Entries::Tensors, ..HolderFacts::of("norm.var") };
    assert_eq!(first_remedy(text, facts), "self.var = (0.9 * self.var + x.var(0)).detach()");
}

#[test]
fn a_list_that_each_epoch_reads_is_cleared_at_its_end() {
    let text = "kept = []\nfor epoch in range(9):\n    for x in xs:\n        kept.append(f(x))\n    save(kept)\n";
    assert_eq!(first_remedy(text, HolderFacts::of("kept")), "kept.clear()");
    assert!(first_remedy(&format!("{text}save(kept)\n"), HolderFacts::of("kept")).starts_with("Take each entry"));
}

#[test]
fn a_checkpoint_that_is_still_wanted_is_left_alone() {
    let modules = parse("import torch\nsaved = torch.load(path)\ndef ema():\n    return saved['ema'] * weight\n");
    let program = Program::new(modules.iter().collect());
    let fixes = release_checkpoint(&program, modules[0].statement(2).unwrap());
    assert_eq!(fixes.iter().map(|fix| fix.safety).collect::<Vec<_>>(), [Safety::Advice]);
}

#[test]
fn retain_graph_stays_where_a_graph_is_used_again() {
    let count = |text: &str| {
        let modules = parse(&format!("from torch import nn\nnet = nn.Linear(8, 8)\n{text}"));
        let program = Program::new(modules.iter().collect());
        drop_retain_graph(&program, program.statements().find(|it| it.is_loop()).unwrap()).len()
    };
    assert_eq!(count("for x in xs:\n    net(x).sum().backward(retain_graph=True)\n"), 1);
    assert_eq!(count("shared = net(z)\nfor x in xs:\n    (net(x) * shared).sum().backward(retain_graph=True)\n"), 0);
    assert_eq!(count("for x in xs:\n    h = net(h)\n    h.sum().backward(retain_graph=True)\n"), 0);
    assert_eq!(count("for x in xs:\n    y = net(x)\n    y[0].backward(retain_graph=True)\n    y[1].backward()\n"), 0);
}

#[test]
fn advice_names_the_library_that_the_program_uses() {
    let modules = parse("import wandb, torch_geometric\nwandb.watch(model)\n");
    let (known, unknown) = (Program::new(modules.iter().collect()), Program::new(Vec::new()));
    assert!(advice::spike(&known, true)[0].title.contains("wandb.watch"));
    assert!(!advice::spike(&unknown, true)[0].title.contains("wandb"));
    assert!(advice::variable_batch(&known)[0].title.contains("DynamicBatchSampler"));
    assert!(advice::fragmentation()[0].title.contains("expandable_segments"));
}
