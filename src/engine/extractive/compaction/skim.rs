//! Reading less of a text that is hundreds of times longer than its summary.

use crate::{model::Turn, text::Tokens};

/// Bytes of prose read for each token of the budget, and for any budget.
const READ_PER_TOKEN: usize = 60;
const ALWAYS_READ: usize = 48_000;
const OPENING_TURNS: usize = 6;

/// For each turn, whether its prose is read. Half the allowance goes to the newest turns, and half
/// is spread over the others. The opening and the `focus` are never passed over.
pub fn turns_to_read(turns: &[Turn], budget: Tokens, focus: Option<&str>) -> Vec<bool> {
    let half = (budget * READ_PER_TOKEN).0.max(ALWAYS_READ) / 2;
    let mut unread: usize = turns.iter().map(|turn| turn.prose().len()).sum();
    let rate = half as f32 / unread.saturating_sub(half).max(1) as f32;
    let focus = focus.unwrap_or_default().to_lowercase();
    let focus: Vec<_> = focus.split_whitespace().filter(|word| word.len() > 3).take(16).collect();
    let is_in_focus = |prose: &str| {
        let prose = if focus.is_empty() { String::new() } else { prose.to_lowercase() };
        focus.iter().any(|word| prose.contains(word))
    };
    let mut credit = 0.0;
    let choose = |(at, turn): (usize, &Turn)| {
        let prose = turn.prose();
        unread -= prose.len();
        credit += prose.len() as f32 * rate;
        let is_sampled = credit >= prose.len() as f32;
        credit -= if is_sampled { prose.len() as f32 } else { 0.0 };
        is_sampled || at < OPENING_TURNS || unread < half || is_in_focus(prose)
    };
    turns.iter().enumerate().map(choose).collect()
}
