//! For the property tests: real messages with faults put in, and all that is done with a session.

use std::io::Read;
use std::sync::LazyLock;

use flate2::read::GzDecoder;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use vramlens_protocol::recording::Launch;

use crate::measure::Session;
use crate::present::comparison::{self, Side};
use crate::present::html::{self, Assets, Contents};
use crate::present::listing::listings;
use crate::present::process::of_launch;
use crate::present::{report, sarif, text};

/// Of `tests/recordings/every-kind.ipynb`. It stands for all that users have stored in this format: never renew it.
pub const FORMAT_1: &[u8] = include_bytes!("../../tests/recordings/format-1.vramlens");

pub static RECORDED: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let mut text = String::new();
    GzDecoder::new(FORMAT_1).read_to_string(&mut text).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
});

/// Which value, and what becomes of it if it is a number, a text or a list.
#[derive(Clone, Debug)]
pub struct Fault(Index, u64, String, bool);

pub fn faults() -> impl Strategy<Value = Vec<Fault>> {
    let edges = select(&[0, 1, 2, 3, 255, u32::MAX.into(), 1 << 40, (1 << 53) - 1, i64::MAX as u64, u64::MAX][..]);
    let fault = (any::<Index>(), prop_oneof![edges, 0..20u64], "[a.\\[\\]()é\n`<:% ]{0,8}", any::<bool>());
    prop::collection::vec(fault.prop_map(|(which, number, text, empties)| Fault(which, number, text, empties)), 1..12)
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().enumerate().for_each(|(key, it)| pointers(it, format!("{at}/{key}"), all)),
        Value::Object(items) => items.iter().for_each(|(key, it)| pointers(it, format!("{at}/{key}"), all)),
        _ => {}
    }
    all.push(at);
}

/// As lines of JSON. Values keep their types, so that most faults get past the decoder.
pub fn spoiled(lines: &[Value], faults: &[Fault]) -> Vec<u8> {
    let (mut whole, mut all) = (json!(lines), Vec::new());
    pointers(&whole, String::new(), &mut all);
    all.pop();
    for Fault(which, number, text, empties) in faults {
        match whole.pointer_mut(which.get::<String>(&all)) {
            Some(value @ Value::Number(_)) => *value = json!(number),
            Some(Value::String(old)) => *old = text.clone(),
            Some(Value::Bool(old)) => *old = !*old,
            Some(Value::Array(items)) if *empties => items.clear(),
            Some(Value::Array(items)) => items.reverse(),
            Some(Value::Object(fields)) if *empties => fields.clear(),
            _ => {}
        }
    }
    whole.as_array().unwrap().iter().flat_map(|line| format!("{line}\n").into_bytes()).collect()
}

/// Returns the page.
pub fn present_in_every_way(sessions: &[Session], launch: &Launch) -> String {
    let processes = &of_launch(sessions, launch);
    let (report, listings) = (&report::build(processes), &listings(processes));
    text::render(report, listings);
    sarif::log(report, &|_| None);
    let side = || Side { recording: String::new(), target: None, processes: of_launch(sessions, launch) };
    comparison::sections(&comparison::build(&side(), &side()));
    html::page("", &Contents { report, listings, processes, span: None }, &Assets::default())
}
