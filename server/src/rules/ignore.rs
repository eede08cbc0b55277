//! `# vramlens: ignore[rule]`, for static and measured findings alike.

use crate::finding::{Edit, Finding};
use crate::syntax::{Module, Modules};

/// What follows `vramlens: ignore` in a comment.
fn directive(comment: &str) -> Option<&str> {
    let rest = comment.split_once("vramlens:")?.1.trim_start().strip_prefix("ignore")?;
    Some(rest.trim_start()).filter(|_| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '-'))
}

fn comments(module: &Module, line: u32) -> impl Iterator<Item = (u32, &str)> {
    let extent = module.extent(line);
    module.comments().filter(move |(line, _)| extent.contains(line))
}

/// Whether `ignored` names the rule, or a comment on any line of the statement silences it.
pub fn is_ignored(module: &Module, line: u32, rule: &str, ignored: &[String]) -> bool {
    let covers = |rest: &str| match rest.strip_prefix('[') {
        Some(list) => list.split(']').take(1).flat_map(|names| names.split(',')).any(|name| name.trim() == rule),
        None => true,
    };
    ignored.iter().any(|name| name == rule)
        || comments(module, line).filter_map(|(_, text)| directive(text)).any(covers)
}

/// Silences a rule on the statement that starts on `line`.
pub fn edit(module: &Module, line: u32, rule: &str) -> Edit {
    let length = |line| module.line(line).trim_end().chars().count() as u32;
    let listed = comments(module, line).find_map(|(line, text)| Some((line, directive(text)?.strip_prefix('[')?)));
    let (at, text) = match listed {
        Some((line, rest)) => ((line, length(line) - rest.chars().count() as u32), format!("{rule}, ")),
        // Earlier lines may end in a backslash or within a string.
        None => {
            let last = *module.extent(line).end();
            ((last, length(last)), format!("  # vramlens: ignore[{rule}]"))
        }
    };
    Edit { source: module.id, start: at, end: at, text }
}

/// The findings that no comment and none of the `ignored` rules silence.
pub fn unsilenced<'a>(findings: &'a [Finding], modules: &Modules, ignored: &[String]) -> Vec<&'a Finding> {
    let is_silenced = |Finding { place, rule, .. }: &Finding| {
        modules.get(&place.source).is_some_and(|module| is_ignored(module, place.line, rule, ignored))
    };
    findings.iter().filter(|found| !is_silenced(found)).collect()
}
