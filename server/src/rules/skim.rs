//! Tells from the text alone whether the rules could apply. Parsing costs far more than this look.

const LIBRARIES: [&str; 5] = ["torch", "lightning", "transformers", "timm", ".cuda("];
/// Without any of these, a loop in a class is taken for a part of a model, and not for one that drives it.
const DRIVING: [&str; 9] =
    [".backward(", ".eval()", ".train()", "oader", "batches", "epoch", "_step(", "_batch_end(", "register_forward"];

/// For the texts of one script or notebook.
pub fn may_apply<'t>(texts: impl Iterator<Item = &'t str> + Clone) -> bool {
    let has_any = |words: &[&str]| texts.clone().any(|text| words.iter().any(|word| text.contains(word)));
    has_any(&LIBRARIES) && (texts.clone().any(loops_outside_classes) || has_any(&DRIVING))
}

fn loops_outside_classes(text: &str) -> bool {
    let mut is_in_class = false;
    text.lines().any(|line| {
        if line.starts_with(char::is_alphabetic) {
            is_in_class = line.starts_with("class ");
        }
        let code = line.trim_start();
        // Prose and comprehensions start lines with `for` too.
        let opens_block = code.contains(':') || code.trim_end().ends_with(['(', '[', ',', '\\']);
        !is_in_class && (code.starts_with("for ") || code.starts_with("while")) && opens_block
    })
}
