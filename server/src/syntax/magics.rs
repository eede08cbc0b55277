//! Hides IPython's own syntax from the Python parser.

/// The cell with each magic or shell command replaced by a call of the same length, so that offsets hold.
pub fn mask(cell: &str) -> String {
    let mut masked = String::with_capacity(cell.len());
    let mut continues = false;
    for line in cell.split_inclusive('\n') {
        let code = line.trim_end();
        if let Some((start, width)) = timed(code).filter(|_| !continues) {
            let separator = if code[..start].trim().is_empty() { "_();" } else { "" };
            masked.extend([&code[..start], &format!("{separator:width$}"), &line[start + width..]]);
            continue;
        }
        match if continues { Some((0, "")) } else { command_start(code).map(|start| (start, "_()")) } {
            Some((start, call)) => {
                let width = code.len() - start;
                let call = if width < call.len() { "" } else { call };
                masked.extend([&code[..start], call, &" ".repeat(width - call.len()), &line[code.len()..]]);
                continues = code.ends_with('\\');
            }
            None => masked += line,
        }
    }
    masked
}

/// Where `%time` is, and its width. What follows it is Python, and may use what a fix would change.
fn timed(line: &str) -> Option<(usize, usize)> {
    let start = command_start(line)?;
    line[start..].starts_with("%time ").then_some((start, "%time ".len()))
}

fn command_start(line: &str) -> Option<usize> {
    let is_target = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_., \t".contains(c));
    let command =
        line.split_once('=').filter(|(target, _)| is_target(target)).map_or(line, |(_, value)| value).trim_start();
    let is_magic = command.starts_with('%') && command.trim_start_matches('%').starts_with(char::is_alphabetic);
    let is_shell = command.starts_with('!') && !command.starts_with("!=");
    (is_magic || is_shell).then(|| line.len() - command.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn commands_become_calls_and_operators_stay() {
        let cell = "%%time\r\nif x:\n  !é \\\n   b\nf = !ls\ny = (a\n  % b\n  != c)";
        assert_eq!(super::mask(cell), "_()   \r\nif x:\n  _()  \n    \nf = _()\ny = (a\n  % b\n  != c)");
    }

    #[test]
    fn timed_code_stays() {
        assert_eq!(super::mask("  %time a.b()\nc = %time d()"), "  _();  a.b()\nc =       d()");
    }
}
