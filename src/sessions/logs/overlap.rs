//! Which of a log's turns a session holds already, however the log has changed since.

use std::collections::{HashMap, VecDeque};

use crate::{
    error::Result,
    model::{Role, Turn},
    store::{Edit, NewTurn},
    transcript::wrappers,
};

/// A log that is cut in the middle of a step begins with at most this many pieces of it.
const MOST_PIECES: usize = 32;

pub(super) struct Overlap {
    /// For each turn, where it is stored.
    pub places: Vec<Option<usize>>,
    /// The turn that is the whole of the session's last one, which was read while it was being written.
    pub completes_last: Option<usize>,
    /// Where the log's next undated turn is looked for; `None` for after all that is stored.
    pub resume_at: Option<usize>,
}

impl Overlap {
    /// Undated turns are looked for from `start` on. `may_follow` says that the turns belong at the
    /// session's end if all from there on is theirs.
    pub async fn of(edit: &mut Edit<'_>, start: usize, turns: &[NewTurn], may_follow: bool) -> Result<Self> {
        let (same, count) = (edit.already_stored(start, turns).await?, edit.item.turn_count);
        if same == turns.len() || may_follow && start + same == count {
            let places = (0..turns.len()).map(|at| (at < same).then_some(start + at)).collect();
            return Ok(Self { places, completes_last: None, resume_at: Some(start + turns.len()) });
        }
        let mut overlap = Self::by_fingerprint(&edit.fingerprints(0..count).await?, start, turns);
        overlap.mend_other_readings(edit, start, turns).await?;
        overlap.mend_start(edit, turns).await?;
        overlap.mend_end(edit, start, turns).await?;
        Ok(overlap)
    }

    /// A dated turn is known wherever it stands. Undated ones such as "yes" recur, so they count as
    /// stored only in order, and up to the first that is not.
    fn by_fingerprint(stored: &[i64], start: usize, turns: &[NewTurn]) -> Self {
        let wanted = turns.iter().flat_map(|new| new.fingerprint.either());
        let mut unclaimed: HashMap<_, _> = wanted.map(|fingerprint| (fingerprint, VecDeque::new())).collect();
        for (place, fingerprint) in stored.iter().enumerate() {
            unclaimed.entry(*fingerprint).and_modify(|places| places.push_back(place));
        }
        // A system prompt changes, and results without their calls lose their tool's name. Neither makes the rest new.
        let is_lead = |new: &&NewTurn| matches!(new.turn.role, Role::System | Role::Tool) && start == 0;
        let lead = turns.iter().take_while(is_lead).count();
        let mut resume_at = Some(start);
        let place = |(at, new): (usize, &NewTurn)| {
            let is_ordered = new.turn.timestamp.is_none() && at >= lead;
            let from = if is_ordered { resume_at? } else { 0 };
            let place = new.fingerprint.either().iter().find_map(|fingerprint| {
                let places = unclaimed.get_mut(fingerprint)?;
                std::iter::from_fn(|| places.pop_front()).find(|place| *place >= from)
            });
            if is_ordered {
                resume_at = place.map(|place| place + 1);
            }
            place
        };
        let mut places: Vec<_> = turns.iter().enumerate().map(place).collect();
        // A turn or two from the middle of the session, and then new ones, were only said again.
        let known = places[lead..].iter().take_while(|place| place.is_some()).count();
        let matched = &mut places[lead..lead + known];
        let is_amid =
            matched.iter().flatten().all(|place| *place >= lead + known && place + 1 < stored.len());
        if start == 0
            && resume_at.is_none()
            && known <= 2
            && is_amid
            && turns[lead..lead + known].iter().all(|new| new.turn.timestamp.is_none())
        {
            matched.fill(None);
        }
        Self { places, completes_last: None, resume_at }
    }

    /// An unchanged line can read otherwise than when it was stored, and is then known by its neighbour.
    async fn mend_other_readings(
        &mut self,
        edit: &mut Edit<'_>,
        start: usize,
        turns: &[NewTurn],
    ) -> Result<()> {
        let mut expected = Some(start);
        for (place, new) in self.places.iter_mut().zip(turns) {
            if let Some(at) = expected.filter(|at| place.is_none() && *at < edit.item.turn_count) {
                let stored = edit.turns(at..at + 1).await?.pop();
                *place = stored.filter(|stored| is_other_reading(stored, &new.turn)).map(|_| at);
            }
            expected = place.map(|place| place + 1);
        }
        Ok(())
    }

    /// A log whose beginning was cut off starts with pieces of stored turns.
    async fn mend_start(&mut self, edit: &mut Edit<'_>, turns: &[NewTurn]) -> Result<()> {
        let first =
            self.places.iter().take(MOST_PIECES).enumerate().find_map(|(at, place)| Some((at, (*place)?)));
        let first = first.or((turns.len() <= MOST_PIECES).then_some((turns.len(), edit.item.turn_count)));
        let Some((pieces, place)) = first.filter(|(at, place)| (1..=*place).contains(at)) else {
            return Ok(());
        };
        for (at, whole) in edit.turns(place - pieces..place).await?.iter().enumerate() {
            self.places[at] = holds(whole, &turns[at].turn).then_some(place - pieces + at);
        }
        Ok(())
    }

    /// A reply takes several lines, so the log or the session may end with half of one.
    async fn mend_end(&mut self, edit: &mut Edit<'_>, start: usize, turns: &[NewTurn]) -> Result<()> {
        let last = self.places.iter().enumerate().rev().find_map(|(at, place)| Some((at + 1, (*place)? + 1)));
        let (at, place) = last.unwrap_or((0, start));
        let Some(NewTurn { turn, .. }) = turns.get(at).filter(|new| new.turn.role == Role::Assistant) else {
            return Ok(());
        };
        let stored =
            edit.turns(place..place + 1).await?.pop().filter(|stored| stored.timestamp == turn.timestamp);
        let Some(stored) = stored else { return Ok(()) };
        if place + 1 == edit.item.turn_count && holds(turn, &stored) {
            (self.places[at], self.completes_last) = (Some(place), Some(at));
        } else if at + 1 == turns.len() && holds(&stored, turn) {
            self.places[at] = Some(place);
        }
        Ok(())
    }

    /// Whether the turns add nothing, or only go on from the end of a session of `count` turns.
    pub fn is_continuation(&self, count: usize) -> bool {
        let Some(first_new) = self.places.iter().position(Option::is_none) else { return true };
        let (known, new) = self.places.split_at(first_new);
        known.last().is_some_and(|place| *place == count.checked_sub(1)) && new.iter().all(Option::is_none)
    }
}

/// Whether `whole` is by the same agent or tool, and has every line of `piece`, in order.
fn holds(whole: &Turn, piece: &Turn) -> bool {
    let mut lines = whole.text.lines();
    whole.role == piece.role
        && piece.role != Role::User
        && piece.text.lines().all(|line| lines.any(|own| own == line))
}

/// A large output's file comes and goes, and earlier releases took Codex's preambles for the user's words.
fn is_other_reading(stored: &Turn, new: &Turn) -> bool {
    let has_preview = [stored, new].iter().any(|turn| turn.text.contains(wrappers::PREVIEW));
    let had_preamble =
        || wrappers::after_preamble(&stored.text).is_some_and(|typed| typed.trim() == new.text.trim());
    (stored.role, stored.timestamp) == (new.role, new.timestamp)
        && (new.role == Role::Tool && has_preview || had_preamble())
}
