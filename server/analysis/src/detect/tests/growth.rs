//! Each test is some cells and one holder that grew by 1 MiB in each of 20 iterations of the line marked `# loop`.

use std::collections::BTreeMap;
use std::sync::Arc;

use vramlens_protocol::heap::{Growth, HeapSnapshot, Holder, KeptBytes, Loop, LoopKind, RetainerPath};
use vramlens_protocol::place::{Device, Site};
use vramlens_protocol::probe::{Origin, Source};
use vramlens_semantic::{Module, Program};
use vramlens_session::evidence::Evidence;

use crate::detect::findings;
use crate::observations::Observations;

const GRAPH: KeptBytes = KeptBytes { graph: 1 << 20, tensors: 4, slack: 508 };

/// The storing line's text with its fix applied, `advice`, `bounded` or `silent`.
fn verdict(cells: &[&str], path: &[&str], adjust: impl FnOnce(&mut Holder)) -> String {
    let parse = |(id, text): (u32, &&str)| {
        Module::parse(Source { id, origin: Origin::Cell(None), text: (*text).into(), since: 0, prompt: None })
    };
    let modules: Vec<_> = (0..).zip(cells).map(parse).collect();
    let marked = |marker: &str| {
        let line = |module: &Module| module.text.lines().position(|line| line.ends_with(marker));
        modules.iter().find_map(|module| Some(Site { source: module.id, line: line(module)? as u32 + 1 }))
    };
    let (site, callers) = (marked("# loop").unwrap(), marked("# caller").into_iter().collect());
    let growth = Growth {
        device: Device::Cuda(0),
        in_loop: Loop {
            site,
            loop_kind: LoopKind::Body,
            callers,
            depth: marked("# outer").is_some().into(),
            inside_model: false,
            is_concurrent: false,
        },
        first_block: 0,
        last_block: 19,
        later_outer_iterations: 0,
        is_from_start: false,
        rise: None,
        retains_graph: false,
        iterations: 20,
        gaps: 0,
        later_iterations: 0,
        loop_runs: 1,
        bytes: 20 << 20,
        per_iteration: GRAPH,
        is_concatenated: false,
        runs_backward: false,
        runs_model: true,
        phase: Default::default(),
        stack: Vec::new(),
        allocated_at: Vec::new(),
    };
    let path = path.iter().map(|piece| piece.to_string()).collect();
    let mut holder = Holder {
        retainer: RetainerPath { path, ..RetainerPath::default() },
        entries: Some(20),
        entries_are_tensors: true,
        has_graph: true,
        growth: vec![growth],
        ..Holder::default()
    };
    adjust(&mut holder);
    let mut evidence = Evidence::default();
    evidence.add(&Arc::new(HeapSnapshot { holders: vec![holder], ..HeapSnapshot::default() }));
    let (program, evidence, lines) = (&Program::new(modules.iter().collect()), &evidence, &BTreeMap::new());
    let capacity = &|_| None;
    let observed = Observations {
        program,
        evidence,
        lines,
        totals: &[],
        executed: None,
        was_cut_short: false,
        is_kernel: true,
        has_ended: false,
        capacity,
    };
    let Some(finding) = findings(&observed, &BTreeMap::new()).pop() else { return "silent".to_owned() };
    if finding.kind == vramlens_protocol::report::Kind::Bounded {
        return "bounded".to_owned();
    }
    if finding.fixes[0].edits.is_empty() {
        return "advice".to_owned();
    }
    let mut line: Vec<char> =
        cells[finding.place.source as usize].lines().nth(finding.place.line as usize - 1).unwrap().chars().collect();
    for edit in finding.fixes[0].edits.iter().rev() {
        line.splice(edit.start.1 as usize..edit.end.1 as usize, edit.text.chars());
    }
    String::from_iter(line).trim().to_owned()
}

fn of_list(cells: &[&str]) -> String {
    verdict(cells, &["losses"], |_| {})
}

const LOOP: &str = "for x in xs:  # loop\n    loss = f(x)\n    losses.append(loss)\n";
const FIXED: &str = "losses.append(loss.detach())";

#[test]
fn the_fix_lands_after_the_value_whatever_precedes_it() {
    let cell = "%%time\n!ls\nfor x in xs:  # loop\r\n    é = '🙂'; losses.append(a + b)  # keep\r\n";
    assert_eq!(of_list(&[cell]), "é = '🙂'; losses.append((a + b).detach())  # keep");
}

#[test]
fn a_sum_detaches_what_is_added() {
    let sum = |cell| verdict(&[cell], &["total"], |holder| holder.entries = None);
    assert_eq!(sum("for x in xs:  # loop\n    total = total + f(x)"), "total = total + f(x).detach()");
    assert_eq!(sum("for x in xs:  # loop\n    total += 1\n    total += f(x)"), "total += f(x).detach()");
}

#[test]
fn a_gradient_taken_later_withholds_the_fix() {
    assert_eq!(of_list(&[LOOP, "mean = sum(losses) / 20", "mean.backward()"]), "advice");
    assert_eq!(of_list(&["def fit(terms):\n    sum(terms).backward()", LOOP, "fit(losses)"]), "advice");
    assert_eq!(of_list(&[LOOP, "for term in losses:\n    term.float().backward()"]), "advice");
}

#[test]
fn a_gradient_through_another_value_of_the_same_name_does_not() {
    assert_eq!(of_list(&["loss.backward()", LOOP, "loss = sum(losses)\nloss = g()\nloss.backward()"]), FIXED);
    assert_eq!(of_list(&[LOOP, "numbers = [loss.item() for loss in losses]\nloss.backward()"]), FIXED);
}

#[test]
fn a_returned_value_is_followed_into_the_caller() {
    let function = "def run():\n  losses = []\n  for x in xs:  # loop\n    losses.append(loss)\n  return sum(losses)";
    assert_eq!(of_list(&[function, "while True:  # outer\n  mean = run()  # caller\n  print(mean.item())"]), FIXED);
    assert_eq!(of_list(&[function, "while True:  # outer\n  mean = run()  # caller\n  mean.backward()"]), "silent");
    assert_eq!(of_list(&[function, "while True:  # outer\n  trainer.fit()  # caller"]), "silent");
}

#[test]
fn a_limit_counts_until_the_holder_has_passed_it() {
    for limit in ["if len(losses) > N: losses.pop(0)", "del losses[:-N]", "losses = losses[-N:]"] {
        assert_eq!(of_list(&[&format!("{LOOP}    {}", limit.replace('N', "30"))]), "bounded", "{limit}");
        assert_eq!(of_list(&[&format!("{LOOP}    {}", limit.replace('N', "9"))]), FIXED, "{limit}");
    }
    assert_eq!(of_list(&[&format!("{LOOP}    if step % 30 == 0: losses = []")]), "bounded");
    assert_eq!(verdict(&[LOOP], &["losses"], |holder| holder.limit = Some(50)), "bounded");
}

#[test]
fn waiting_for_enough_entries_is_no_limit() {
    assert_eq!(of_list(&[&format!("{LOOP}    if len(losses) < 9: continue")]), FIXED);
}

#[test]
fn a_namesake_in_another_function_is_not_blamed() {
    let other = "def other():\n    losses = []\n    losses.append(y)";
    assert!(
        of_list(&[other, "for x in xs:  # loop\n    library.keep(losses, x)"]).ends_with("library.keep(losses, x)")
    );
}

#[test]
fn nothing_is_edited_that_may_not_be_a_tensor() {
    assert!(verdict(&[LOOP], &["losses"], |holder| holder.entries_are_tensors = false).ends_with("append(loss)"));
    let extended = of_list(&["for x in xs:  # loop\n    losses.extend(f(x))"]);
    assert_eq!(extended, "losses.extend([tensor.detach() for tensor in f(x)])");
}

#[test]
fn a_buffer_that_another_method_trims_is_no_leak() {
    let class = "class B:\n  def push(self, x):\n    self.items.append(x)\n  def trim(self):\n    del self.items[:-30]";
    let of_buffer = |body| verdict(&[class, &format!("for x in xs:  # loop\n  {body}")], &["b", ".items"], |_| {});
    assert_eq!(of_buffer("b.push(f(x)); b.trim()"), "bounded");
    assert_eq!(of_buffer("b.push(f(x))"), "self.items.append(x.detach())");
}

#[test]
fn tensors_that_the_loop_works_with_are_no_leak() {
    let plain = |holder: &mut Holder| {
        holder.has_graph = false;
        holder.growth[0].per_iteration = KeptBytes { tensors: 1 << 20, ..KeptBytes::default() };
    };
    assert_eq!(verdict(&[&format!("{LOOP}    print(len(losses))")], &["losses"], plain), "losses.append(loss.cpu())");
    assert_eq!(verdict(&[&format!("{LOOP}    attend(past=losses)")], &["losses"], plain), "silent");
}

#[test]
fn a_meters_sum_is_not_a_tensors_nor_is_its_average_needed() {
    let meter = "class M:\n  def add(self, x):\n    self.sum += x\n    self.mean = self.sum / 9\nx.sum().backward()";
    let of_meter = |cell| verdict(&[meter, cell], &["m", ".sum"], |holder| holder.entries = None);
    assert_ne!(of_meter("for x in xs:  # loop\n  m.add(f(x))"), "silent");
    assert_ne!(
        of_meter("def score():\n  f.eval()\n  for x in xs:  # loop\n    m.add(f(x))\n  return m.mean"),
        "silent"
    );
    assert_eq!(
        of_meter("while True:  # outer\n  for x in xs:  # loop\n    m.add(f(x))\n  m.mean.backward()"),
        "silent"
    );
}

#[test]
fn a_list_that_a_thread_is_freeing_has_not_levelled_off() {
    let of_nameless = |is_concurrent| {
        verdict(&["for x in xs:  # loop\n    parts.append(f(x))"], &[], |holder| {
            let growth = &mut holder.growth[0];
            (growth.later_iterations, growth.in_loop.is_concurrent) = (20, is_concurrent);
            growth.stack = vec![Site { source: 0, line: 2 }];
            growth.allocated_at = vec![(growth.stack[0], growth.bytes)];
        })
    };
    assert_eq!([of_nameless(false), of_nameless(true)], ["bounded", "silent"]);
}
