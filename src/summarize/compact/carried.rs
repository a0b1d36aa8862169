//! Carried text: the rules, skills and directives that stay verbatim when their message is evicted. A harness says
//! them once, and sees no compaction.
//!
//! The choice depends only on the messages before the cut, so it holds for as long as the cut does.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
};

use serde_json::value::RawValue;

use crate::{
    events::injected::{HarnessElement, Lifetime, SplitMessage, subject_of},
    model::{Digest, Role},
    text::Tokens,
    transcript::{Block, Message, json::Object},
};

/// The tokens of the label before a passage in the summary message, and of the joins around it.
const LABEL_COST: Tokens = Tokens(18);
/// A directive longer than this is dropped before any shorter one: it is more likely retrieved text than a rule.
const MAX_SHORT_DIRECTIVE: Tokens = Tokens(128);

/// What a carriable is, which decides how long it is carried.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Harness(Lifetime),
    /// Words beside a tool's result, which may be the user's or a harness's. The newest stay until the next request.
    Aside,
}

/// Something in one message that may be carried. It holds no text.
#[derive(Clone)]
pub(super) struct Carriable {
    pub kind: Kind,
    /// The text block and the bytes in it; `None` for a whole system message.
    pub source: Option<(usize, Range<usize>)>,
    sections: Vec<Section>,
    /// The cost of its label, and of its text outside the sections.
    frame_cost: Tokens,
}

/// A part of a carriable that a later version can replace, such as one rule file.
#[derive(Clone)]
struct Section {
    /// A later section with the same key replaces it.
    key: Digest,
    range: Range<usize>,
    cost: Tokens,
}

/// A text block of a user's message, divided into what was typed and what the harness added.
struct SplitBlock<'m> {
    block: usize,
    text: &'m str,
    split: SplitMessage,
}

/// Returns what a message has that may be carried, and whether it is a request of the user's.
pub(super) fn read(message: &Message, raw: &RawValue) -> (Vec<Carriable>, bool) {
    match message.role {
        Role::System => (vec![Carriable::of_system(message, raw)], false),
        Role::User => {
            let splits: Vec<_> = texts(message)
                .map(|(block, text)| SplitBlock { block, text, split: SplitMessage::of(text) })
                .collect();
            let is_aside =
                message.has_results() && !splits.iter().any(|SplitBlock { split, .. }| split.interrupts);
            let has_words = splits.iter().any(|SplitBlock { split, .. }| !split.typed.is_empty());
            let of_block = |SplitBlock { block, text, split }: SplitBlock| {
                let aside = (is_aside && !split.typed.is_empty())
                    .then(|| Carriable::aside(block, text, split.typed.clone()));
                Carriable::of_split(block, text, split).into_iter().chain(aside)
            };
            (splits.into_iter().flat_map(of_block).collect(), has_words && !is_aside)
        }
        Role::Assistant | Role::Tool => (Vec::new(), false),
    }
}

fn texts(message: &Message) -> impl Iterator<Item = (usize, &str)> {
    let blocks = message.blocks.iter().enumerate();
    blocks.filter_map(
        |(at, block)| if let Block::Text(text) = block { Some((at, text.as_str())) } else { None },
    )
}

/// What the user typed in a message, without their harness's text.
pub(super) fn typed_in(message: &Message) -> Option<String> {
    let typed =
        texts(message).map(|(_, text)| &text[SplitMessage::of(text).typed]).filter(|typed| !typed.is_empty());
    Some(typed.collect::<Vec<_>>().join("\n")).filter(|typed| !typed.is_empty())
}

impl Carriable {
    fn of_system(message: &Message, raw: &RawValue) -> Self {
        let object = Object::parse(raw, "").ok();
        let settings = object.as_ref().and_then(|object| object.raw("output_config"));
        let blocks = object.as_ref().and_then(|object| object.objects("content").ok()).unwrap_or_default();
        let changes_tools =
            blocks.iter().any(|block| block.hint("type").is_some_and(|kind| kind.starts_with("tool_")));
        let subjects: Option<Vec<_>> = texts(message).map(|(_, text)| subject_of(text)).collect();
        let subjects = subjects.filter(|subjects| !subjects.is_empty());
        let is_rule = changes_tools || subjects.is_some() || settings.is_some();
        let key = Digest::default().json(&settings);
        let key = subjects.map_or_else(|| key.json(&message.words()), |subjects| key.json(&subjects));
        Self {
            kind: Kind::Harness(if is_rule { Lifetime::Rules } else { Lifetime::Directive }),
            source: None,
            sections: vec![Section { key, range: 0..0, cost: message.cost() }],
            frame_cost: LABEL_COST,
        }
    }

    pub fn of_split(block: usize, text: &str, split: SplitMessage) -> Vec<Self> {
        let section = |(subject, range): (String, Range<usize>)| Section {
            key: Digest::default().text(&subject),
            cost: Tokens::of(&text[range.clone()]) + Tokens(1),
            range,
        };
        let carriable = |passage: HarnessElement| {
            let sections: Vec<_> = passage.sections.into_iter().map(section).collect();
            let frame = text_without(text, &passage.range, sections.iter().map(|section| &section.range));
            let kind = Kind::Harness(passage.lifetime);
            let frame_cost = Tokens::of(&frame) + LABEL_COST;
            Self { kind, source: Some((block, passage.range)), sections, frame_cost }
        };
        split.elements.into_iter().map(carriable).collect()
    }

    pub fn aside(block: usize, text: &str, range: Range<usize>) -> Self {
        let key = Digest::default().text(&text[range.clone()]);
        let section = Section { key, cost: Tokens::of(&text[range.clone()]), range: range.clone() };
        Self {
            kind: Kind::Aside,
            source: Some((block, range)),
            sections: vec![section],
            frame_cost: LABEL_COST,
        }
    }
}

/// `range` of `text` without some `holes` in it, which are in order.
fn text_without<'r>(
    text: &str,
    range: &Range<usize>,
    holes: impl Iterator<Item = &'r Range<usize>>,
) -> String {
    let mut kept = String::new();
    let mut start = range.start;
    for hole in holes {
        kept += &text[start..hole.start];
        start = hole.end;
    }
    kept + &text[start..range.end]
}

/// A carriable in one list, with the cuts at which it is carried.
pub(super) struct Entry {
    pub carriable: Carriable,
    /// Its message's index in the whole list.
    pub list_index: usize,
    /// Whether it came before the model's first answer.
    pub is_opening: bool,
    /// The cuts at which it is carried.
    cuts: Range<usize>,
    /// For each section, the cut from which a later version replaces it.
    replaced_at: Vec<usize>,
}

impl Entry {
    /// An entry that is carried once the cut is at least `first_cut`.
    pub fn new(carriable: Carriable, list_index: usize, first_cut: usize, is_opening: bool) -> Self {
        let replaced_at = vec![usize::MAX; carriable.sections.len()];
        Self { carriable, list_index, is_opening, cuts: first_cut..usize::MAX, replaced_at }
    }

    fn sections_at(&self, cut: usize, are_replaced: bool) -> impl Iterator<Item = &Section> {
        let sections = self.carriable.sections.iter().zip(&self.replaced_at);
        sections.filter(move |(_, at)| (**at <= cut) == are_replaced).map(|(section, _)| section)
    }

    fn cost_at(&self, cut: usize) -> Tokens {
        self.carriable.frame_cost + self.sections_at(cut, false).map(|section| section.cost).sum()
    }

    /// What is carried of `text`, the block that it is from.
    pub fn text_at(&self, cut: usize, text: &str) -> String {
        let range = self.carriable.source.as_ref().map_or(0..0, |(_, range)| range.clone());
        text_without(text, &range, self.sections_at(cut, true).map(|section| &section.range))
    }
}

/// What each cut of a list carries.
pub(super) struct Carried {
    entries: Vec<Entry>,
    /// At each cut: the cost of what is carried.
    costs: Vec<Tokens>,
    /// At each cut: how many of the carried entries are whole messages.
    messages: Vec<usize>,
}

/// The entries that are carried so far, while going through a list.
#[derive(Default)]
struct Selection {
    entries: Vec<Entry>,
    by_key: HashMap<Digest, SectionIndex>,
    /// Indices in `entries`, oldest first, as in the next three fields. They may name entries that were removed.
    skills: VecDeque<usize>,
    short_directives: VecDeque<usize>,
    long_directives: VecDeque<usize>,
    asides: Vec<usize>,
    cost: Tokens,
    skill_cost: Tokens,
    directive_cost: Tokens,
    messages: usize,
}

/// A section of one of a [`Selection`]'s entries.
#[derive(Clone, Copy)]
struct SectionIndex {
    entry: usize,
    section: usize,
}

impl Selection {
    /// The share of the budget that the entry counts against, if it is not kept at any cost.
    fn share_of(&mut self, at: usize) -> Option<&mut Tokens> {
        match (self.entries[at].carriable.kind, self.entries[at].is_opening) {
            (Kind::Harness(Lifetime::Skill), _) => Some(&mut self.skill_cost),
            (Kind::Harness(Lifetime::Directive), false) => Some(&mut self.directive_cost),
            _ => None,
        }
    }

    fn remove(&mut self, at: usize, cut: usize) {
        if !self.entries[at].cuts.contains(&cut) {
            return;
        }
        let cost = self.entries[at].cost_at(cut);
        self.entries[at].cuts.end = cut;
        self.cost = self.cost - cost;
        self.messages -= usize::from(self.entries[at].carriable.source.is_none());
        if let Some(share) = self.share_of(at) {
            *share = *share - cost;
        }
    }

    fn replace(&mut self, SectionIndex { entry: at, section }: SectionIndex, cut: usize) {
        let entry = &mut self.entries[at];
        // The frame of the first rule files says how to take them, and later versions refer to it.
        let keeps_frame = entry.is_opening && entry.carriable.frame_cost > LABEL_COST * 2;
        if entry.sections_at(cut, false).nth(1).is_none() && !keeps_frame {
            self.remove(at, cut);
        } else if entry.cuts.contains(&cut) {
            entry.replaced_at[section] = cut;
            self.cost = self.cost - entry.carriable.sections[section].cost;
        }
    }

    fn add(&mut self, mut entry: Entry, room: Tokens) {
        let at = self.entries.len();
        let cut = entry.cuts.start;
        let cost = entry.cost_at(entry.cuts.start);
        for (section, key) in entry.carriable.sections.iter().map(|section| section.key).enumerate() {
            let index = SectionIndex { entry: at, section };
            if let Some(earlier) = self.by_key.insert(key, index).filter(|earlier| earlier.entry < at) {
                // A repeat of what was said at the start takes its place, and must last as that would.
                entry.is_opening |= self.entries[earlier.entry].is_opening
                    && entry.carriable.kind == Kind::Harness(Lifetime::Directive);
                self.replace(earlier, cut);
            }
        }
        self.cost += cost;
        self.messages += usize::from(entry.carriable.source.is_none());
        let kind = entry.carriable.kind;
        self.entries.push(entry);
        let Some(share) = self.share_of(at) else {
            self.asides.extend((kind == Kind::Aside).then_some(at));
            return;
        };
        *share += cost;
        match kind {
            Kind::Harness(Lifetime::Skill) if cost <= room / 3 => self.skills.push_back(at),
            Kind::Harness(Lifetime::Directive) if cost <= MAX_SHORT_DIRECTIVE => {
                self.short_directives.push_back(at)
            }
            Kind::Harness(Lifetime::Directive) if cost <= room / 8 => self.long_directives.push_back(at),
            _ => self.remove(at, cut),
        }
        while self.skill_cost > room / 3
            && let Some(oldest) = self.skills.pop_front()
        {
            self.remove(oldest, cut);
        }
        while self.directive_cost > room / 8
            && let Some(oldest) =
                self.long_directives.pop_front().or_else(|| self.short_directives.pop_front())
        {
            self.remove(oldest, cut);
        }
    }
}

impl Carried {
    /// Chooses what each cut carries. `entries` are in the order of their first cuts, and `is_request` says for
    /// each message whether it is a request. Of `room`, skills may take a third and directives an eighth; the
    /// oldest go first.
    pub fn select(entries: Vec<Entry>, is_request: &[bool], room: Tokens) -> Self {
        let mut selection = Selection::default();
        let mut entries = entries.into_iter().peekable();
        let mut costs = Vec::new();
        let mut messages = Vec::new();
        for cut in 0..=is_request.len() {
            let new: Vec<_> =
                std::iter::from_fn(|| entries.next_if(|entry| entry.cuts.start == cut)).collect();
            if cut > 0 && is_request[cut - 1] || new.iter().any(|entry| entry.carriable.kind == Kind::Aside) {
                std::mem::take(&mut selection.asides)
                    .into_iter()
                    .for_each(|aside| selection.remove(aside, cut));
            }
            new.into_iter().for_each(|entry| selection.add(entry, room));
            costs.push(selection.cost);
            messages.push(selection.messages);
        }
        Self { entries: selection.entries, costs, messages }
    }

    pub fn cost(&self, cut: usize) -> Tokens {
        self.costs[cut]
    }

    pub fn has_messages(&self, cut: usize) -> bool {
        self.messages[cut] > 0
    }

    /// The entries that `cut` carries, in the order in which they were said.
    pub fn entries_at(&self, cut: usize) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.cuts.contains(&cut))
    }
}
