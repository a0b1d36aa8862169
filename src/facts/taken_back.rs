//! The turns that a user has taken back. They stay stored, but no longer say what the user wants.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::Turn;

/// Ranges of turns, in order and apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TakenBack(pub(super) Vec<Range<usize>>);

impl TakenBack {
    pub fn contains(&self, turn: usize) -> bool {
        self.0.get(self.0.partition_point(|range| range.end <= turn)).is_some_and(|range| range.start <= turn)
    }

    /// Only those among the first `count` turns.
    pub fn before(&self, count: usize) -> Self {
        let begun = self.0.iter().take_while(|range| range.start < count);
        Self(begun.map(|range| range.start..range.end.min(count)).collect())
    }

    /// The others of `turns`, which begin at `start`. They no longer take anything back, since that has gone.
    pub fn remove_from(&self, start: usize, turns: Vec<Turn>) -> Vec<Turn> {
        let standing = (start..).zip(turns).filter(|(at, _)| !self.contains(*at));
        let mut turns: Vec<_> = standing.map(|(_, turn)| turn).collect();
        turns.iter_mut().for_each(|turn| turn.set_takes_back(0));
        turns
    }
}
