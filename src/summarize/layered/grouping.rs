//! Grouping consecutive topics under parent nodes.

use std::{collections::HashSet, ops::Range};

use crate::{
    model::Label,
    text::terms::{Kind, analyse},
};

pub(super) const MAX_CHILDREN: usize = 8;
/// The average size of a group in a long session. It leaves room for later topics to join a parent.
const USUAL_CHILDREN: usize = 6;

/// Consecutive groups of at most eight, divided where neighbours have the least in common. Up to
/// 64 labels give at most eight groups, so that a tree is no deeper than it must be.
pub(super) fn split_into_groups(labels: &[&Label]) -> Vec<Range<usize>> {
    let count = labels.len();
    if count <= MAX_CHILDREN {
        return std::iter::once(0..count).collect();
    }
    let wanted = match count <= MAX_CHILDREN * MAX_CHILDREN {
        true => count.div_ceil(3).clamp(5, MAX_CHILDREN),
        false => count.div_ceil(USUAL_CHILDREN),
    };
    let terms: Vec<_> = labels.iter().map(|label| terms_of(label)).collect();
    let similarity = |at: usize| {
        let (a, b) = (&terms[at - 1], &terms[at]);
        a.intersection(b).count() as f32 / (a.len() + b.len()).max(1) as f32
    };

    let mut groups = Vec::with_capacity(wanted);
    let mut start = 0;
    for later_groups in (1..wanted).rev() {
        let left = count - start;
        let even = (count - start) / (later_groups + 1);
        let min_size = left.saturating_sub(later_groups * MAX_CHILDREN).max(even.saturating_sub(1)).max(1);
        let max_size = (left - later_groups).min(even + 2).min(MAX_CHILDREN).max(min_size);
        let ends = start + min_size..=start + max_size;
        let end = ends.min_by(|a, b| similarity(*a).total_cmp(&similarity(*b))).unwrap_or(start + min_size);
        groups.push(start..end);
        start = end;
    }
    groups.push(start..count);
    groups
}

fn terms_of(label: &Label) -> HashSet<String> {
    let mut terms = HashSet::new();
    analyse(&label.words(), |term| {
        if matches!(term.kind, Kind::Word | Kind::Pair) {
            terms.insert(term.text.to_owned());
        }
    });
    terms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_tile_and_respect_both_bounds() {
        let mut random = fastrand::Rng::with_seed(7);
        for count in 1..300 {
            let label = |_| Label { title: format!("subject{}", random.u8(..4)), ..Label::default() };
            let labels: Vec<_> = (0..count).map(label).collect();
            let groups = split_into_groups(&labels.iter().collect::<Vec<_>>());
            assert!(groups.iter().cloned().flatten().eq(0..count));
            assert!(groups.iter().all(|group| (1..=MAX_CHILDREN).contains(&group.len())), "{groups:?}");
            assert!(count > 64 || groups.len() <= MAX_CHILDREN);
        }
    }
}
