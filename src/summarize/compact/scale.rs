//! Converting between recap's token count of a list and the provider's.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::text::Tokens;

const ONE: usize = 1000;
/// The highest ratio. No vocabulary needs more than twice our tokens, so anything beyond that is text that we do
/// not see.
const MAX_PER_MILLE: usize = 2 * ONE;
/// The shortest list from which a ratio is taken. In a shorter one, what a provider adds to every request would
/// pass for another vocabulary.
const MIN_SAMPLE_TOKENS: Tokens = Tokens(1000);

/// The provider's own count of the first `messages` of the list, with `system` and `tools`.
#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Measured)]
pub struct ProviderCount {
    pub messages: usize,
    pub tokens: Tokens,
}

/// How the provider's count follows from ours: it counts `per_mille` thousandths of our count with `unseen` added.
/// It never counts less.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenScale {
    per_mille: usize,
    pub(super) unseen: Tokens,
}

impl Default for TokenScale {
    fn default() -> Self {
        Self { per_mille: ONE, unseen: Tokens::ZERO }
    }
}

impl TokenScale {
    /// The scale that follows from two counts of one list.
    pub fn between(ours: Tokens, theirs: Tokens) -> Self {
        let max_per_mille = if ours < MIN_SAMPLE_TOKENS { ONE } else { MAX_PER_MILLE };
        let per_mille = Self::stretching(ours, theirs).per_mille.min(max_per_mille);
        let scale = Self { per_mille, unseen: Tokens::ZERO };
        Self { unseen: scale.ours(theirs) - ours, ..scale }
    }

    /// The scale by which a list that we count as `ours` takes `theirs`, with no upper limit on the ratio.
    pub fn stretching(ours: Tokens, theirs: Tokens) -> Self {
        Self { per_mille: ((theirs * ONE).0 / ours.0.max(1)).max(ONE), unseen: Tokens::ZERO }
    }

    /// This scale, raised if need be so that it turns `ours` into at least `theirs`.
    pub fn raised(self, ours: Tokens, theirs: Tokens) -> Self {
        let raised = Self {
            per_mille: Self::between(ours + self.unseen, theirs).per_mille.max(self.per_mille),
            ..self
        };
        Self { unseen: self.unseen.max(raised.ours(theirs) - ours), ..raised }
    }

    pub fn ours(self, theirs: Tokens) -> Tokens {
        theirs * ONE / self.per_mille
    }

    /// What the provider should count for a list that we count as `ours`.
    pub fn expected(self, ours: Tokens) -> Tokens {
        self.theirs(ours + self.unseen)
    }

    pub(super) fn theirs(self, ours: Tokens) -> Tokens {
        Tokens((ours * self.per_mille).0.div_ceil(ONE))
    }
}

pub(super) struct MessageCost {
    pub tokens: Tokens,
    pub is_estimated: bool,
}

impl ProviderCount {
    /// Corrects the `costs` of the measured messages, and the `overhead` beside them. The error is sought in the
    /// estimates first.
    pub(super) fn correct(self, costs: &mut [MessageCost], overhead: &mut Tokens) -> TokenScale {
        let sum = |costs: &[MessageCost], all: bool| -> Tokens {
            costs.iter().filter(|cost| all || cost.is_estimated).map(|cost| cost.tokens).sum()
        };
        let ours = *overhead + sum(costs, true);
        let estimated = sum(costs, false);
        let scale = TokenScale { unseen: Tokens::ZERO, ..TokenScale::between(ours, self.tokens) };
        let target = scale.ours(self.tokens);
        let (all, from, to) = match ours - estimated {
            exact if estimated > Tokens::ZERO && exact < target => (false, estimated, target - exact),
            _ => (true, ours, target.min(ours)),
        };
        for MessageCost { tokens, .. } in costs.iter_mut().filter(|cost| all || cost.is_estimated) {
            *tokens = *tokens * to.0 / from.0.max(1);
        }
        *overhead = target - sum(costs, true);
        scale
    }
}
