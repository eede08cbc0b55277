//! For the property tests: real messages with faults put in, and all that is done with a session.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::LazyLock;

use flate2::read::GzDecoder;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use vramlens_protocol::recording::Launch;

use vramlens_analysis::diagnosis::Diagnosed;
use vramlens_report::annotated::listings;
use vramlens_report::comparison::{self, Side};
use vramlens_report::html::{self, Assets, Contents};
use vramlens_report::process::of_launch;
use vramlens_report::run_status::RunStatus;
use vramlens_report::{json, sarif, terminal};

/// Of `tests/recordings/every-kind.ipynb`. It stands for all that users have stored in this format: never renew it.
pub const FORMAT_1: &[u8] = include_bytes!("../../../../tests/recordings/format-1.vramlens");

pub static RECORDED: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let mut text = String::new();
    GzDecoder::new(FORMAT_1).read_to_string(&mut text).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
});

/// Which field, and what becomes of it if it is a number, a text or a list.
#[derive(Clone, Debug)]
pub struct Fault(Index, u64, String, bool);

pub fn faults() -> impl Strategy<Value = Vec<Fault>> {
    // Sums of figures that no machine has may wrap, which only a debug build takes for a crash.
    let impossible = if cfg!(debug_assertions) { &[][..] } else { &[1 << 53, i64::MAX as u64, u64::MAX] };
    let edges = select([&[0, 1, 2, 3, 255, 1 << 31, 1 << 40], impossible].concat());
    let fault = (any::<Index>(), prop_oneof![edges, 0..20u64], "[a.\\[\\]()é\n`<:% ]{0,8}", any::<bool>());
    prop::collection::vec(
        fault.prop_map(|(field, number, text, is_drastic)| Fault(field, number, text, is_drastic)),
        1..6,
    )
}

/// Inner values first, each with its last two keys.
fn visit(value: &mut Value, keys: [&str; 2], each: &mut impl FnMut([&str; 2], &mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, keys, each)),
        Value::Object(fields) => fields.iter_mut().for_each(|(key, item)| visit(item, [keys[1], key], each)),
        _ => {}
    }
    each(keys, value);
}

/// As lines of JSON. Values keep their types, so that most faults get past the decoder, and rare fields are hit as
/// often as common ones.
pub fn spoiled(lines: &[Value], faults: &[Fault]) -> Vec<u8> {
    let (fields, mut turn) = (fields(lines, |_| true), 0);
    let mut spoil = |keys: [&str; 2], value: &mut Value| {
        for Fault(_, number, text, is_drastic) in faults.iter().filter(|fault| *fault.0.get(&fields) == keys) {
            turn += 1;
            match &mut *value {
                _ if !is_drastic && turn % 3 == 0 => {}
                Value::Number(_) => *value = json!(number),
                Value::String(old) => old.clone_from(text),
                Value::Bool(old) => *old = !*old,
                Value::Array(items) if *is_drastic && number % 2 == 0 => items.clear(),
                Value::Array(items) if *is_drastic => items.reverse(),
                _ => {}
            }
        }
    };
    changed(lines, &mut spoil)
}

/// One version of the lines for each kind of field that `replace` takes, with all of that kind replaced.
pub fn with_each_field(lines: &[Value], replace: fn(&Value) -> Option<Value>) -> impl Iterator<Item = Vec<u8>> {
    fields(lines, |value| replace(value).is_some()).into_iter().map(move |field| {
        changed(lines, &mut |keys, value| {
            if let Some(other) = replace(value).filter(|_| field == keys) {
                *value = other;
            }
        })
    })
}

fn fields(lines: &[Value], is_wanted: impl Fn(&Value) -> bool) -> Vec<[String; 2]> {
    let mut all = BTreeSet::new();
    for mut line in lines.iter().cloned() {
        visit(&mut line, ["", ""], &mut |keys, value| all.extend(is_wanted(value).then(|| keys.map(str::to_owned))));
    }
    Vec::from_iter(all)
}

fn changed(lines: &[Value], change: &mut impl FnMut([&str; 2], &mut Value)) -> Vec<u8> {
    let text = lines.iter().cloned().flat_map(|mut line| {
        visit(&mut line, ["", ""], change);
        format!("{line}\n").into_bytes()
    });
    text.collect()
}

/// Each case reads and renders a whole run, so there are fewer than usual unless `PROPTEST_CASES` asks for more.
pub fn few_cases() -> ProptestConfig {
    let usual = ProptestConfig::default();
    ProptestConfig { cases: usual.cases / 4, ..usual }
}

/// Returns the page.
pub fn present_in_every_way(sessions: &[Diagnosed], launch: &Launch) -> String {
    let processes = &of_launch(sessions, launch);
    let (run_status, mut report) = (|| RunStatus::of(sessions, processes, launch, None), json::build(processes));
    run_status().add_to(&mut report);
    let (report, listings) = (&report, &listings(processes));
    for is_full in [false, true] {
        terminal::render(report, processes, listings, is_full);
    }
    sarif::log(report, &|_| None);
    let side = || Side {
        recording: String::new(),
        target: None,
        processes: of_launch(sessions, launch),
        run_status: run_status(),
    };
    comparison::sections(&comparison::build(&side(), &side()));
    html::page("", &Contents { report, listings, processes, span: None }, &Assets::default())
}
