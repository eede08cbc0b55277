//! Applies the rules to source alone. Where in doubt it says nothing.

#[cfg(test)]
mod fix_tests;
#[cfg(test)]
mod hard_tests;
mod prefilter;
#[cfg(test)]
mod tests;

use vramlens_protocol::report::Severity;
use vramlens_semantic::{Program, Syntax};

use crate::finding::{Finding, Related};
use crate::fixes::advice;
use crate::ignore;
use crate::prediction::context::StaticContext;
use crate::prediction::hit::Hit;
use crate::rules::{RULES, Rule};

pub use self::prefilter::may_apply;

pub struct Prediction<'a> {
    pub rule: &'static Rule,
    pub hit: Hit<'a>,
}

impl<'a> Prediction<'a> {
    pub fn without_fixes(&self) -> Finding {
        let Hit { statement, grows_in, holder, message, related, .. } = &self.hit;
        let related =
            related.map(|(node, message)| Related { place: node.statement().site(), message: message.to_owned() });
        Finding {
            stack: Vec::new(),
            kind: self.rule.kind,
            rule: self.rule.name,
            severity: if grows_in.is_some() { Severity::Warning } else { Severity::Information },
            measured: false,
            place: statement.site(),
            message: message.clone(),
            device: None,
            holder: holder.map(str::to_owned),
            bytes: None,
            bytes_per_iteration: None,
            related: related.into_iter().filter(|related| related.place != statement.site()).collect(),
            fixes: Vec::new(),
        }
    }

    pub fn finding(&self, program: &Program<'a>) -> Finding {
        let fixes = program.bounded(|| (self.hit.fixes)(program)).unwrap_or_else(|| vec![advice::without_source()]);
        Finding { fixes, ..self.without_fixes() }
    }
}

/// In the order of the code, without those that a comment or `ignored` silences.
pub fn predict<'a>(program: &Program<'a>, ignored: &[String]) -> Vec<Prediction<'a>> {
    predict_in(program, program, ignored)
}

/// The same for only some of a program's cells.
pub fn predict_in<'a>(program: &Program<'a>, part: &Program<'a>, ignored: &[String]) -> Vec<Prediction<'a>> {
    if !may_apply(program.modules.iter().map(|module| &*module.text)) {
        return Vec::new();
    }
    let context = StaticContext::new(program, part);
    let hits = RULES.iter().filter_map(|rule| Some((rule, rule.predict?)));
    let hits = hits.flat_map(|(rule, predict)| predict(&context).into_iter().map(move |hit| Prediction { rule, hit }));
    let mut found: Vec<_> =
        hits.filter(|it| part.modules.iter().any(|module| module.id == it.hit.statement.module.id)).collect();
    let order = |node: Syntax| (program.modules.iter().position(|module| module.id == node.module.id), node.line());
    found.sort_by_cached_key(|found| order(found.hit.statement));
    found.dedup_by_key(|found| found.hit.statement);
    found.retain(|Prediction { rule, hit }| {
        !hit.statement.is_unreachable()
            && !ignore::is_ignored(hit.statement.module, hit.statement.line(), rule.name, ignored)
    });
    found
}
