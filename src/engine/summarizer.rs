//! Choosing the engine for a request, and the [`Summarizer`] that runs it and adds provenance and grounding.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Engine, Grounding, Label, Outline, Overview, PageSummary, RequestContext, SessionScope, Summary, Turns,
    bytes_of, card,
    extractive::{self, ExtractiveEngine},
    fold::Ledger,
    grounding::{self, sources},
    llm::{ModelEngine, Prompts},
    split_text,
};
use crate::{
    error::{Error, Result},
    facts::Story,
    llm::{Llm, Usage},
    model::{Card, Digest, EngineName, Identity, Owner, Provenance, Role, Time, Turn},
    runtime::cpu,
    text::{Redactor, Tokens},
    transcript::Fields,
};

const MAX_FOCUS_LENGTH: usize = 8 * 1024;
const MAX_LANGUAGE_LENGTH: usize = 100;
/// The smallest budget for five fields: their keys, and a few words for each.
const MIN_FIELDS: Tokens = Tokens(50);

/// The options that every summarizing call accepts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub engine: Option<EngineName>,
    pub prompt_version: Option<String>,
    pub focus: Option<String>,
    pub language: Option<String>,
}

/// What every summarizing call answers with.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Report {
    pub provenance: Provenance,
    /// What this request spent.
    pub usage: Usage,
    pub grounding: Grounding,
}

/// The engines that this server has. It makes a [`Summarizer`] for each request.
#[derive(Clone)]
pub struct Engines {
    model: Option<Arc<ModelEngine>>,
    redactor: Redactor,
}

impl Engines {
    pub fn new(llm: Option<Llm>, redactor: Redactor) -> Self {
        Self { model: llm.map(|llm| Arc::new(ModelEngine::new(llm))), redactor }
    }

    /// The engine that was `asked` for, or else the default. Fails if that needs a model and there is none.
    pub fn choose(&self, asked: Option<EngineName>) -> Result<EngineName> {
        match (asked, &self.model) {
            (Some(EngineName::Llm), None) => Err(Error::invalid(
                "`engine` is llm, but this server has no model: set RECAP_LLM_MODEL, or ask for extractive",
            )),
            (Some(asked), _) => Ok(asked),
            (None, _) => Ok(self.default_engine()),
        }
    }

    pub fn default_engine(&self) -> EngineName {
        if self.model.is_some() { EngineName::Llm } else { EngineName::Extractive }
    }

    pub fn summarizer(&self, identity: Identity, options: Options) -> Result<Summarizer> {
        let name = self.choose(options.engine)?;
        let prompts = Prompts::named(options.prompt_version.as_deref())?;
        let model = self.model.as_ref().filter(|_| name == EngineName::Llm);
        let checked_option = |text: Option<String>, field, max_bytes| match text {
            Some(text) if text.len() > max_bytes => {
                Err(Error::invalid(format!("`{field}` is longer than {max_bytes} bytes")))
            }
            text => Ok(text.filter(|text| !text.trim().is_empty()).map(|text| self.redactor.masked(text))),
        };
        let focus = checked_option(options.focus, "focus", MAX_FOCUS_LENGTH)?;
        let language =
            checked_option(options.language, "language", MAX_LANGUAGE_LENGTH)?.filter(|_| model.is_some());
        Ok(Summarizer {
            engine: model.map_or(Arc::new(ExtractiveEngine) as Arc<dyn Engine>, |model| model.clone()),
            name,
            has_named_prompts: options.prompt_version.is_some(),
            model: model.cloned(),
            context: RequestContext { identity, focus, language, prompts, meter: Arc::default() },
        })
    }
}

/// An engine with the caller and options of one request.
#[derive(Clone)]
pub struct Summarizer {
    engine: Arc<dyn Engine>,
    name: EngineName,
    pub(super) model: Option<Arc<ModelEngine>>,
    pub(super) context: RequestContext,
    /// Whether the request named a `prompt_version`.
    has_named_prompts: bool,
}

impl Summarizer {
    pub fn owner(&self) -> &Owner {
        &self.context.identity.owner
    }

    /// A copy with a new usage meter, for work whose cost is reported to no caller.
    pub fn with_own_meter(&self) -> Self {
        Self { context: RequestContext { meter: Arc::default(), ..self.context.clone() }, ..self.clone() }
    }

    /// A copy that uses the extractive engine. `None` if this one already does.
    pub fn without_model(&self) -> Option<Self> {
        self.model.as_ref().map(|_| Self {
            engine: Arc::new(ExtractiveEngine),
            name: EngineName::Extractive,
            model: None,
            context: RequestContext { language: None, ..self.context.clone() },
            has_named_prompts: false,
        })
    }

    pub fn provenance(&self) -> Provenance {
        let prompt_version = self.model.as_ref().map(|_| self.context.prompts.version.to_owned());
        Provenance {
            engine: self.name,
            model: self.model.as_ref().map(|model| model.name().into()),
            engine_version: prompt_version.is_none().then(|| extractive::VERSION.into()),
            prompt_version,
            generated_at: Time::now(),
            from_agent: Vec::new(),
        }
    }

    /// Whether this is the extractive engine without a focus.
    pub fn is_plain_extractive(&self) -> bool {
        self.model.is_none() && self.context.focus.is_none()
    }

    /// A digest of the engine and options, equal for summarizers that were asked for the same kind of summary.
    /// The extractive engine's version is no part of it, so that stored compactions outlast an upgrade.
    pub fn style(&self) -> Digest {
        self.style_with(if self.model.is_some() { self.context.prompts } else { Prompts::oldest() })
    }

    /// The [style](Self::style) of the extractive engine without a focus.
    pub fn plain_style() -> Digest {
        Digest::default().json(&(EngineName::Extractive, (), Prompts::oldest().version, (), ()))
    }

    /// Whether a stored compaction in this style can be reused. Any prompt version will do, unless one was named.
    pub fn accepts(&self, style: &str) -> bool {
        let others = Prompts::all().iter().filter(|_| !self.has_named_prompts);
        others.map(|prompts| self.style_with(prompts)).chain([self.style()]).any(|own| own.hex() == style)
    }

    fn style_with(&self, prompts: &Prompts) -> Digest {
        let RequestContext { focus, language, .. } = &self.context;
        Digest::default().json(&(
            self.name,
            self.model.as_ref().map(|model| model.name()),
            prompts.version,
            focus,
            language,
        ))
    }

    pub fn usage(&self) -> Usage {
        self.context.meter.read()
    }

    pub fn report(&self, provenance: Provenance, grounding: Grounding) -> Report {
        Report { provenance, usage: self.usage(), grounding }
    }

    /// What summarizing `input` tokens into `budget` would spend.
    pub fn estimate(&self, input: Tokens, budget: Tokens) -> Usage {
        self.engine.estimate(&self.context, input, budget)
    }

    /// [`Summarizer::estimate`] for turns, and the text `beside` them, that are not counted yet.
    pub async fn estimate_turns(&self, turns: Turns, beside: String, budget: Tokens) -> Result<Usage> {
        const LINE_PREFIX: Tokens = Tokens(6);
        let bytes = bytes_of(&turns);
        let count = move || {
            Ok(Tokens::of(&beside) + turns.iter().map(|turn| Tokens::of(&turn.text) + LINE_PREFIX).sum())
        };
        Ok(self.estimate(cpu::over(bytes, count).await?, budget))
    }

    pub async fn outline(&self, turns: Turns) -> Result<Outline> {
        self.engine.outline(&self.context, turns).await
    }

    pub async fn overview(&self, parts: Vec<Label>, scope: SessionScope) -> Result<Overview> {
        self.engine.overview(&self.context, parts, scope).await
    }

    pub async fn page(&self, title: String, text: String) -> Result<(PageSummary, Grounding)> {
        const PIECE_CHARS: usize = 1500;
        let bytes = text.len();
        let cut =
            move || Ok(split_text(&text, PIECE_CHARS).map(|piece| Turn::new(Role::System, piece)).collect());
        let pieces: Turns = Arc::new(cpu::over(bytes, cut).await?);
        let summary = self.engine.page(&self.context, title.clone(), pieces.clone()).await?;
        let grounding = self.check_grounding(summary.words(), title, pieces).await?;
        Ok((summary, grounding))
    }

    /// Checks `summary`, which was written from `turns` and the `earlier` summaries.
    pub async fn check_grounding(&self, summary: String, earlier: String, turns: Turns) -> Result<Grounding> {
        cpu::over(bytes_of(&turns) + summary.len() + earlier.len(), move || {
            let mut ledger = Ledger::default();
            ledger.read_turns(&turns);
            let unsupported = grounding::unsupported(&summary, sources(&earlier, &turns));
            Ok(Grounding { unsupported, dropped: ledger.missing_from(&summary) })
        })
        .await
    }

    /// Returns a session's card: `cited`, which a model wrote, or else one quoted from the story. In an agent's
    /// session, it also sets the `root`'s TL;DR to a rendering of the card.
    pub fn finish_card(&self, root: &mut Label, cited: Option<Card>, story: &Story) -> Card {
        if let Some(card) = cited.filter(|card| !card.is_empty()) {
            root.summary = card::from_model_card(&card);
            return card;
        } else if !story.has_agent {
            return Card::default();
        }
        let quoted = card::summarize_story(story);
        if self.model.is_none() {
            root.title = quoted.title.unwrap_or(std::mem::take(&mut root.title));
        }
        if self.is_plain_extractive() && !quoted.card.is_empty() {
            root.summary = quoted.tldr;
        }
        quoted.card
    }

    /// The smallest budget for five fields with these pins.
    pub fn min_fields_budget(pins: &[String]) -> Tokens {
        MIN_FIELDS + Fields::cost_of_frame(pins) - Fields::cost_of_frame(&[])
    }
}
