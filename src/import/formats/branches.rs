//! Counting rewound prompts in logs whose entries form a tree, where going back to an earlier entry takes
//! prompts back.

use std::collections::HashMap;

/// The prompts on each branch of a log. A prompt is known by its number in the file.
#[derive(Default)]
pub(super) struct Branches {
    /// For each entry, the last prompt on the path to it.
    last_prompts: HashMap<String, Option<usize>>,
    /// For each prompt, the one before it on its path.
    earlier_prompts: Vec<Option<usize>>,
    /// The prompts that are not taken back, in order.
    live_prompts: Vec<usize>,
    /// The last prompt on the current path.
    current: Option<usize>,
}

impl Branches {
    /// Moves to the entry `parent`, or to the root. Returns how many prompts that takes back.
    pub fn go_to(&mut self, parent: Option<&str>) -> usize {
        let Some(&last) = parent.map_or(Some(&None), |id| self.last_prompts.get(id)) else { return 0 };
        if std::mem::replace(&mut self.current, last) == last {
            return 0;
        }
        let mut path = std::iter::successors(last, |prompt| self.earlier_prompts[*prompt]);
        let kept =
            path.find_map(|prompt| self.live_prompts.binary_search(&prompt).ok()).map_or(0, |at| at + 1);
        self.live_prompts.drain(kept..).count()
    }

    /// Adds an entry to the current path.
    pub fn add(&mut self, id: Option<String>, is_prompt: bool) {
        if is_prompt {
            let prompt = self.earlier_prompts.len();
            self.earlier_prompts.push(self.current.replace(prompt));
            self.live_prompts.push(prompt);
        }
        self.last_prompts.extend(id.map(|id| (id, self.current)));
    }
}
