//! Turns plain lines, columns and findings into LSP's types.

use std::collections::HashMap;

use tower_lsp_server::ls_types::*;
use vramlens_protocol::probe::Origin;
use vramlens_protocol::report::{Safety, Severity};

use super::pairing::Paired;
use crate::finding::{Finding, Fix};

/// From a column in characters to one in UTF-16 units.
fn position(document: &Paired, line: u32, characters: usize) -> Position {
    let text = document.lines.get(line as usize).copied().unwrap_or_default();
    Position { line, character: text.chars().take(characters).map(|c| c.len_utf16() as u32).sum() }
}

pub fn statement_range(document: &Paired, line: u32) -> Option<Range> {
    let (first, last) = document.statement(line)?;
    let indent = document.lines.get(first as usize)?.chars().take_while(|c| c.is_whitespace()).count();
    Some(Range { start: position(document, first, indent), end: position(document, last, usize::MAX) })
}

pub fn file_uri(origin: &Origin) -> Option<Uri> {
    if let Origin::File(path) = origin { Uri::from_file_path(path) } else { None }
}

pub fn hint(document: &Paired, line: u32, label: String) -> InlayHint {
    InlayHint {
        position: position(document, line, usize::MAX),
        label: InlayHintLabel::String(label),
        kind: None,
        text_edits: None,
        tooltip: None,
        padding_left: Some(true),
        padding_right: None,
        data: None,
    }
}

/// Markdown that shows `text` as it is.
pub fn escaped(text: &str) -> String {
    text.chars().flat_map(|c| r"\`*_[]<>&!#|~$:@".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

pub fn remedy(fix: &Fix) -> String {
    format!("**{}:** {}", if fix.safety == Safety::Advice { "Advice" } else { "Quick fix" }, escaped(&fix.title))
}

pub fn hover(markdown: String) -> Hover {
    Hover {
        contents: HoverContents::Markup(MarkupContent { kind: MarkupKind::Markdown, value: markdown }),
        range: None,
    }
}

pub fn diagnostic(finding: &Finding, range: Range, related: Vec<(Location, String)>) -> Diagnostic {
    Diagnostic {
        range,
        severity: Some(match finding.severity {
            Severity::Error => DiagnosticSeverity::ERROR,
            Severity::Warning => DiagnosticSeverity::WARNING,
            Severity::Information => DiagnosticSeverity::INFORMATION,
        }),
        code: Some(NumberOrString::String(finding.rule.clone())),
        source: Some("vramlens".to_owned()),
        message: finding.message.clone(),
        related_information: Some(
            related.into_iter().map(|(location, message)| DiagnosticRelatedInformation { location, message }).collect(),
        ),
        ..Diagnostic::default()
    }
}

/// The fix of the statement that ran on `line`; `None` for advice.
pub fn action(document: &Paired, line: u32, fix: &Fix, diagnostic: &Diagnostic) -> Option<CodeAction> {
    let (first, _) = document.statement(line).filter(|_| !fix.edits.is_empty())?;
    let edits = fix.edits.iter().map(|edit| {
        let at = |(row, column): (u32, u32)| position(document, first + row - line, column as usize);
        TextEdit { range: Range { start: at(edit.start), end: at(edit.end) }, new_text: edit.text.clone() }
    });
    Some(CodeAction {
        title: fix.title.clone(),
        kind: Some(CodeActionKind::QUICKFIX),
        diagnostics: Some(vec![diagnostic.clone()]),
        edit: Some(WorkspaceEdit::new(HashMap::from([(document.uri.clone(), edits.collect())]))),
        is_preferred: Some(true),
        ..CodeAction::default()
    })
}
