//! `docs/rules.md`, from the rules' own documentation.

use super::RULES;

const INTRODUCTION: &str = "\
# Rules

<!-- Generated from server/src/rules/. To renew it: UPDATE_RULES=1 cargo test -p vramlens manual -->

`vramlens check` and the editor apply these rules without running anything. A warning predicts that tensors pile up on
the device; a note is for what costs less. A run reports the same causes under the same names, with their sizes.

The rules look at one file or notebook at a time, and only at models that they can recognise there: layers of
`torch.nn`, subclasses of `nn.Module`, models of torchvision, timm and transformers, and whatever the code calls
`eval()`, `train()` or `parameters()` on. They say nothing of a model that may be frozen, nor of a file
that only defines things and shows no sign of training or evaluating.

To silence one, end the statement with `# vramlens: ignore[rule]`, or list it in `ignore` under `[tool.vramlens]` in
`pyproject.toml`.
";

pub fn page() -> String {
    RULES.iter().fold(INTRODUCTION.to_owned(), |page, rule| format!("{page}\n## {}\n{}", rule.name, rule.documentation))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_page_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/rules.md");
        if std::env::var_os("UPDATE_RULES").is_some() {
            std::fs::write(path, super::page()).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == super::page(),
            "renew docs/rules.md as its first comment says"
        );
    }
}
