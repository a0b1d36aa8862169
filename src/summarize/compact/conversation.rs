//! A message list, counted, with the places where it may be cut.

use serde_json::value::RawValue;

use super::{CompactInput, summary_message};
use crate::{
    error::{Error, Result},
    model::{Digest, Role},
    store::NewTurn,
    text::{Redactor, Tokens},
    transcript::{
        Block, Message, Pairing,
        json::{self, Object},
    },
};

/// A summary message that the client has sent back.
pub(super) struct Earlier {
    pub digest: Digest,
    /// Redacted.
    pub summary: String,
    quote: Option<String>,
}

/// The list is the leading system messages, perhaps a summary message, and the body. Indices here
/// count within the body; a cut is the index of the first message kept.
pub struct Conversation {
    pub(super) input: CompactInput,
    pub(super) redactor: Redactor,
    pub(super) tokens_before: Tokens,
    /// The cost of `system`, `tools` and the leading system messages.
    pub(super) fixed: Tokens,
    pub(super) earlier: Option<Earlier>,
    pub(super) pairing: Pairing,
    lead: usize,
    /// Where each message of the body stands in the list.
    places: Vec<usize>,
    body: Vec<Message>,
    /// At `n`: the cost of the body from `n` on.
    cost_from: Vec<Tokens>,
}

impl Conversation {
    pub(in crate::summarize) fn read(input: CompactInput, redactor: &Redactor) -> Result<Self> {
        let messages = Message::read_all(&input.messages, "messages")?;
        let costs: Vec<_> = messages.iter().map(Message::cost).collect();
        let lead = messages.iter().take_while(|message| message.role == Role::System).count();
        let fixed = beside_messages(&input)? + costs[..lead].iter().copied().sum();
        let tokens_before = fixed + costs[lead..].iter().copied().sum();

        let earlier = messages.get(lead).and_then(typed_text).and_then(|text| {
            let (summary, quote) = summary_message::read(&text)?;
            let (digest, quote) = (Digest::default().text(&text), quote.map(String::from));
            Some(Earlier { digest, summary: redactor.masked(summary), quote })
        });
        let first = lead + usize::from(earlier.is_some());
        let (places, body): (Vec<_>, Vec<_>) = messages.into_iter().enumerate().skip(first).unzip();
        let mut cost_from = vec![Tokens::ZERO; body.len() + 1];
        for at in (0..body.len()).rev() {
            cost_from[at] = cost_from[at + 1] + costs[places[at]];
        }
        let pairing = Pairing::of(&body);
        Ok(Self {
            input,
            redactor: redactor.clone(),
            tokens_before,
            fixed,
            earlier,
            pairing,
            lead,
            places,
            body,
            cost_from,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.body.len()
    }

    /// The body as it would be stored.
    pub(super) fn turns(&self) -> Vec<NewTurn> {
        self.body
            .iter()
            .map(|message| NewTurn::redacted(message.clone().into_turn(), &self.redactor))
            .collect()
    }

    /// The last user turn's index; `None` if it is only quoted in the earlier summary, or absent.
    fn last_request(&self) -> Option<usize> {
        self.body.iter().rposition(|message| message.role == Role::User && !is_summary(message))
    }

    /// What the user last typed before `cut`.
    pub(super) fn request_before(&self, cut: usize) -> Option<String> {
        let typed =
            self.body[..cut].iter().rev().find(|message| message.role == Role::User && !is_summary(message));
        typed.map_or_else(|| self.earlier.as_ref()?.quote.clone(), typed_text)
    }

    /// Whether the last user turn is lost at `cut` unless the summary message quotes it.
    pub(super) fn must_quote(&self) -> impl Fn(usize) -> bool + use<> {
        let last = self.last_request();
        move |cut| last.is_none_or(|last| last < cut)
    }

    /// Whether a tail from a cut starts the current tool loop with thinking, if the loop has any.
    pub(super) fn keeps_thinking(&self) -> impl Fn(usize) -> bool {
        let thinks = |message: &Message| {
            !message.is_item && matches!(message.blocks.first(), Some(Block::Reasoning(_)))
        };
        let opening = self.last_request().map_or(0, |request| request + 1);
        let has_thinking = self.body.get(opening).is_some_and(thinks);
        move |cut| !has_thinking || cut <= opening || self.body.get(cut).is_some_and(thinks)
    }

    /// The earliest cut that leaves no broken pair and no second summary in the tail.
    pub(super) fn first_valid_cut(&self) -> usize {
        let Pairing { orphans, unanswered, .. } = &self.pairing;
        let stray_summary = self.body.iter().rposition(is_summary);
        orphans.iter().chain(unanswered).chain(&stray_summary).max().map_or(0, |broken| broken + 1)
    }

    pub(super) fn tail_cost(&self, cut: usize) -> Tokens {
        self.cost_from[cut]
    }

    pub(super) fn total(&self, summary_message: &str, cut: usize) -> Tokens {
        self.fixed + Message::FRAMING + Tokens::of(summary_message) + self.tail_cost(cut)
    }

    /// What was wrong with the list as it came, or is left open by cutting it at `cut`.
    pub(super) fn warnings(&self, cut: Option<usize>) -> Vec<String> {
        let fate = if cut.is_some() { "; it was summarized" } else { "" };
        let broken = [
            (&self.pairing.orphans, "a tool result without its call"),
            (&self.pairing.unanswered, "a tool call without its result"),
        ];
        let broken =
            broken.into_iter().flat_map(|(found, what)| found.iter().take(20).map(move |at| (at, what)));
        let mut warnings: Vec<_> =
            broken.map(|(at, what)| format!("messages[{}] has {what}{fate}", self.places[*at])).collect();
        if let Some(waiting) =
            self.pairing.waiting_from.filter(|waiting| cut.is_some_and(|cut| cut > *waiting))
        {
            let place = self.places[waiting];
            warnings.push(format!("the call in messages[{place}] did not fit and was summarized; do not send its result as a tool result"));
        }
        warnings
    }

    /// The leading system messages, `summary_message`, and the tail, exactly as received.
    pub(super) fn compacted(&self, summary_message: &str, cut: usize) -> Result<Vec<Box<RawValue>>> {
        let received = self.input.as_received();
        let summary =
            serde_json::value::to_raw_value(&serde_json::json!({"role": "user", "content": summary_message}));
        let tail = self.places[cut..].iter().map(|place| received[*place].clone());
        Ok(received[..self.lead]
            .iter()
            .cloned()
            .chain([summary.map_err(Error::internal)?])
            .chain(tail)
            .collect())
    }
}

fn typed_text(message: &Message) -> Option<String> {
    let texts = message.blocks.iter().filter_map(|part| match part {
        Block::Text(text) if message.role == Role::User => Some(text.as_str()),
        _ => None,
    });
    Some(texts.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty())
}

fn is_summary(message: &Message) -> bool {
    matches!(&message.blocks[..], [Block::Text(text)] if message.role == Role::User && summary_message::read(text).is_some())
}

fn beside_messages(input: &CompactInput) -> Result<Tokens> {
    let tools = input.tools.as_deref().map_or(Tokens::ZERO, |tools| Tokens::of(&json::to_text(tools)));
    let Some(system) = &input.system else { return Ok(tools) };
    let holder =
        RawValue::from_string(format!(r#"{{"system":{}}}"#, system.get())).map_err(Error::internal)?;
    let parts = Block::read_all(&Object::parse(&holder, "")?, "system")?;
    Ok(tools + Message::new(Role::System, parts).cost())
}
