//! The lines of prose in Markdown, without code, tables and markers.

/// One line, or several that were wrapped in mid-sentence.
pub(super) struct Block {
    pub text: String,
    /// A heading, list item or quotation, as opposed to running text.
    pub is_aside: bool,
}

pub(super) fn blocks(text: &str) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    let (mut in_code, mut may_continue) = (false, false);
    for line in text.lines().map(str::trim) {
        let is_fence = line.starts_with("~~~") || line.starts_with("```") && !line[3..].contains("```");
        in_code ^= is_fence;
        if in_code || is_fence || !is_prose(line) {
            may_continue = false;
            continue;
        }
        let bare = without_marker(line);
        let (is_aside, text) = (bare.len() < line.len(), without_inline_markup(bare));
        match blocks.last_mut() {
            Some(last) if may_continue && !is_aside && text.starts_with(char::is_lowercase) => {
                last.text.push(' ');
                last.text.push_str(&text);
            }
            _ => blocks.push(Block { text, is_aside }),
        }
        may_continue = line.len() > 50 && !line.starts_with('#') && !line.ends_with(['.', ':', '?', '!']);
    }
    blocks
}

fn is_prose(line: &str) -> bool {
    let is_tag = line.starts_with('<') && line.ends_with('>');
    let is_data = line.starts_with("{\"") || line.starts_with("[{") || line.ends_with(['{', '[']);
    !(is_tag || is_data || line.ends_with(");") || line.starts_with(['|', '│']))
        && line.contains(char::is_alphanumeric)
}

pub(in crate::engine) fn without_marker(mut line: &str) -> &str {
    while let Some((marker, rest)) = line.split_once(' ') {
        let number = marker.strip_suffix(['.', ')']).filter(|number| (1..=2).contains(&number.len()));
        let is_marker = marker.chars().all(|c| "#>-*+•✅✓✔❌".contains(c))
            || matches!(marker, "[" | "]" | "[x]")
            || number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()));
        if !is_marker {
            break;
        }
        line = rest.trim_start();
    }
    line
}

/// Code spans stay as they are. Underscores stay too: `__init__` is more common than that emphasis.
pub(in crate::engine) fn without_inline_markup(line: &str) -> String {
    static MARKUP: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        let pattern =
            r"(`[^`]*`)|\*\*([^*/\s](?:[^*]*[^*/\s])?)\*\*|!?\[([^\[\]]+)\]\( ?[^()\s]*[/.#][^()\s]* ?\)";
        regex::Regex::new(pattern).expect("the pattern is valid")
    });
    MARKUP.replace_all(line, "$1$2$3").into_owned()
}
