//! The turns that a user has taken back with a rollback or a rewind. They stay stored, but no longer say what
//! the user wants.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::{Role, Turn};

/// The rolled-back turns, as sorted ranges that do not overlap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TakenBack(pub(super) Vec<Range<usize>>);

impl TakenBack {
    pub fn contains(&self, turn: usize) -> bool {
        self.0.get(self.0.partition_point(|range| range.end <= turn)).is_some_and(|range| range.start <= turn)
    }

    /// The rolled-back turns among the first `count` turns.
    pub fn before(&self, count: usize) -> Self {
        let begun = self.0.iter().take_while(|range| range.start < count);
        Self(begun.map(|range| range.start..range.end.min(count)).collect())
    }

    /// `turns`, which begin at `start`, with an empty one in place of each that was taken back. So the others keep
    /// their numbers. They no longer take anything back, since that has gone.
    pub fn blank_out(&self, start: usize, mut turns: Vec<Turn>) -> Vec<Turn> {
        for (at, turn) in (start..).zip(&mut turns) {
            if self.contains(at) {
                *turn = Turn::new(Role::System, "");
            }
            turn.set_takes_back(0);
        }
        turns
    }
}
