//! Voices: the kinds of text in a turn. Each has a field of its own, so that it can count for more or less.

use std::borrow::Cow;

use crate::{
    events::{Action, Call, EventKind, Reader},
    model::{PartKind, Role, Turn},
    text::unescaped,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    /// What a person or an agent said, the paths that it changed and the commits that it made.
    Said,
    /// Calls, their errors, and what was pasted.
    Done,
    /// What tools printed, and instructions.
    Seen,
}

impl Voice {
    pub const ALL: [Self; 3] = [Self::Said, Self::Done, Self::Seen];
}

/// The turn's texts to index, each with its voice.
pub(super) fn texts_by_voice(turn: &Turn) -> Vec<(Voice, Cow<'_, str>)> {
    let prose = turn.prose();
    let mut texts = match turn.role {
        Role::System => vec![(Voice::Seen, prose.into())],
        // A harness adds tags or whole lines.
        Role::User if prose.contains(['\n', '<']) => {
            let own = Reader::default().read(0, turn).into_iter().filter_map(|event| match event.kind {
                EventKind::Said(_, words) => Some((Voice::Said, words)),
                _ => None,
            });
            let mut texts: Vec<_> = own.collect();
            texts.extend(
                texts.first().is_none_or(|(_, own)| own != prose.trim()).then(|| (Voice::Done, prose.into())),
            );
            texts
        }
        _ => vec![(Voice::Said, prose.into())],
    };
    for call in turn.calls() {
        for action in Call::read(0, call).actions {
            match action {
                Action::Edit(paths) => texts.extend(paths.into_iter().map(|path| (Voice::Said, path.into()))),
                Action::Commit => texts.push((Voice::Said, call.arguments.into())),
                _ => {}
            }
        }
        texts.extend([call.name, call.arguments].map(|text| (Voice::Done, text.into())));
    }
    texts.extend(
        turn.name.as_deref().filter(|_| turn.role == Role::Tool).map(|tool| (Voice::Seen, tool.into())),
    );
    for part in &turn.parts {
        match part.kind() {
            PartKind::Result(_, true) => {
                texts.extend(["error", part.of(&turn.text)].map(|text| (Voice::Done, text.into())))
            }
            PartKind::Result(_, false) => texts.push((Voice::Seen, part.of(&turn.text).into())),
            PartKind::Text | PartKind::Attachment if turn.role == Role::Tool => {
                texts.push((Voice::Seen, part.of(&turn.text).into()))
            }
            _ => {}
        }
    }
    for (_, text) in &mut texts {
        if let Cow::Owned(plain) = unescaped(text) {
            *text = plain.into();
        }
    }
    texts.retain(|(_, text)| !text.is_empty());
    texts
}
