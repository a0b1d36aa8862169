//! The stored turns that incoming ones are aligned with.

use super::key::TurnKey;

/// What an item holds, as far as a policy needs to know.
#[derive(Clone, Copy, Default)]
pub struct StoredTurns<'a> {
    pub turn_count: usize,
    /// The position of the first of `keys`.
    pub first: usize,
    pub keys: &'a [TurnKey],
    /// The turns that were deleted or have expired under the same id. A log or a history does not bring them
    /// back.
    pub erased: &'a [TurnKey],
}

/// How many equal turns both lists begin with.
pub fn same_turns(stored: &[TurnKey], incoming: &[TurnKey]) -> usize {
    stored.iter().zip(incoming).take_while(|(stored, new)| stored.is_same_turn(new)).count()
}
