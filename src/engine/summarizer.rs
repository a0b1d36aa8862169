//! An engine at work for one request, with what code adds around it.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Engine, Grounding, Label, Outline, PageSummary, RequestContext, Run, Scope, Turns, bytes_of,
    extractive::{self, ExtractiveEngine},
    fit, grounding,
    ledger::Ledger,
    llm::{ModelEngine, Prompts},
    pieces, pinned,
    record::{self, Record},
};
use crate::{
    error::{Error, Result},
    llm::{Llm, Usage},
    model::{Digest, EngineName, Identity, Owner, Provenance, Role, Time, Turn},
    runtime::cpu,
    text::{Redactor, Tokens},
    transcript::Fields,
};

const LONGEST_FOCUS: usize = 8 * 1024;
const LONGEST_LANGUAGE: usize = 100;
/// With less room than this beside pinned text, no engine is asked for words.
const LEAST_NARRATIVE: Tokens = Tokens(8);
/// The task comes before the record.
const LEAST_TASK: Tokens = Tokens(24);
/// The five keys, and a few words for each.
const LEAST_FIELDS: Tokens = Tokens(50);

/// What every summarizing call may ask for.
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

#[derive(Clone)]
pub struct Engines {
    model: Option<Arc<ModelEngine>>,
    redactor: Redactor,
}

impl Engines {
    pub fn new(llm: Option<Llm>, redactor: Redactor) -> Self {
        Self { model: llm.map(|llm| Arc::new(ModelEngine::new(llm))), redactor }
    }

    /// The engine that `asked` means here.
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
        let steering = |text: Option<String>, field, longest| match text {
            Some(text) if text.len() > longest => {
                Err(Error::invalid(format!("`{field}` is longer than {longest} bytes")))
            }
            text => Ok(text.filter(|text| !text.trim().is_empty()).map(|text| self.redactor.masked(text))),
        };
        let focus = steering(options.focus, "focus", LONGEST_FOCUS)?;
        let language = steering(options.language, "language", LONGEST_LANGUAGE)?.filter(|_| model.is_some());
        Ok(Summarizer {
            engine: model.map_or(Arc::new(ExtractiveEngine) as Arc<dyn Engine>, |model| model.clone()),
            name,
            names_prompts: options.prompt_version.is_some(),
            model: model.map(|model| model.name().to_owned()),
            context: RequestContext { identity, focus, language, prompts, meter: Arc::default() },
        })
    }
}

#[derive(Clone)]
pub struct Summarizer {
    engine: Arc<dyn Engine>,
    name: EngineName,
    model: Option<String>,
    context: RequestContext,
    names_prompts: bool,
}

impl Summarizer {
    pub fn owner(&self) -> &Owner {
        &self.context.identity.owner
    }

    /// For work that no caller is told the cost of.
    pub fn with_own_meter(&self) -> Self {
        Self { context: RequestContext { meter: Arc::default(), ..self.context.clone() }, ..self.clone() }
    }

    /// The extractive engine, asked for the same. `None` if this is it.
    pub fn without_model(&self) -> Option<Self> {
        self.model.as_ref().map(|_| Self {
            engine: Arc::new(ExtractiveEngine),
            name: EngineName::Extractive,
            model: None,
            context: RequestContext { language: None, ..self.context.clone() },
            names_prompts: false,
        })
    }

    pub fn provenance(&self) -> Provenance {
        let prompt_version = self.model.as_ref().map(|_| self.context.prompts.version.to_owned());
        Provenance {
            engine: self.name,
            model: self.model.clone(),
            engine_version: prompt_version.is_none().then(|| extractive::VERSION.into()),
            prompt_version,
            generated_at: Time::now(),
            from_agent: Vec::new(),
        }
    }

    /// Whether it needs no model, and was asked for nothing in particular.
    pub fn is_plain_extractive(&self) -> bool {
        self.model.is_none() && self.context.focus.is_none()
    }

    /// Equal for summarizers that were asked for the same kind of summary. The extractive engine's
    /// version is no part of it, so that stored compactions outlast an upgrade.
    pub fn style(&self) -> Digest {
        self.style_with(if self.model.is_some() { self.context.prompts } else { Prompts::oldest() })
    }

    /// Whether a stored compaction in this style will do. Any prompts will, unless some were named.
    pub fn accepts(&self, style: &str) -> bool {
        let others = Prompts::all().iter().filter(|_| !self.names_prompts);
        others.map(|prompts| self.style_with(prompts)).chain([self.style()]).any(|own| own.hex() == style)
    }

    fn style_with(&self, prompts: &Prompts) -> Digest {
        let RequestContext { focus, language, .. } = &self.context;
        Digest::default().json(&(self.name, &self.model, prompts.version, focus, language))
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

    pub async fn overview(&self, parts: Vec<Label>, scope: Scope) -> Result<Label> {
        self.engine.overview(&self.context, parts, scope).await
    }

    pub async fn page(&self, title: String, text: String) -> Result<(PageSummary, Grounding)> {
        const PIECE_CHARS: usize = 1500;
        let bytes = text.len();
        let cut =
            move || Ok(pieces(&text, PIECE_CHARS).map(|piece| Turn::new(Role::System, piece)).collect());
        let pieces: Turns = Arc::new(cpu::over(bytes, cut).await?);
        let summary = self.engine.page(&self.context, title.clone(), pieces.clone()).await?;
        let grounding = self.ground(summary.words(), title, pieces).await?;
        Ok((summary, grounding))
    }

    /// Checks `summary`, which was written from `turns` and the `earlier` summaries.
    pub async fn ground(&self, summary: String, earlier: String, turns: Turns) -> Result<Grounding> {
        cpu::over(bytes_of(&turns) + summary.len() + earlier.len(), move || {
            let mut ledger = Ledger::default();
            ledger.absorb(&turns);
            let unsupported = grounding::unsupported(&summary, sources(&earlier, &turns));
            Ok(Grounding { unsupported, dropped: ledger.missing_from(&summary) })
        })
        .await
    }

    /// A rolling summary within `budget`: the pinned block, the engine's words with the record, the ledger.
    pub async fn fold(
        &self,
        previous: &str,
        turns: Turns,
        pins: &[String],
        budget: Tokens,
    ) -> Result<(String, Grounding)> {
        let block = pinned::block(pins);
        let (needed, block) = cpu::over(block.len(), move || Ok((Tokens::of(&block), block))).await?;
        if needed > budget {
            let detail = format!(
                "`pinned` alone takes {needed} tokens, more than the {budget} allowed; pin less or allow more"
            );
            return Err(Error::cannot_fit(needed.0, detail));
        }
        let room = if block.is_empty() { budget } else { budget - needed - Tokens(1) };
        let previous = pinned::split(previous).1.to_owned();
        let bytes = bytes_of(&turns) + previous.len() + block.len();

        let mut earlier = previous.clone();
        let (mut ledger, mut record, earlier) = cpu::over(previous.len(), move || {
            Ok((Ledger::take_from(&mut earlier), Record::take_from(&mut earlier), earlier))
        })
        .await?;
        let (for_ledger, for_record) = (turns.clone(), turns.clone());
        let (ledger, record) = tokio::try_join!(
            cpu::over(bytes, move || {
                ledger.absorb(&for_ledger);
                Ok(ledger)
            }),
            cpu::over(bytes, move || {
                record.absorb(&for_record);
                Ok(record.within(room - LEAST_TASK))
            }),
        )?;
        let (share, ledger, record) =
            cpu::over(bytes, move || Ok((record.cost + ledger.share_of(room, record.cost), ledger, record)))
                .await?;
        let narrative = match block.is_empty() || room >= LEAST_NARRATIVE {
            true => self.engine.fold(&self.context, earlier, turns.clone(), room - share).await?,
            false => String::new(),
        };

        cpu::over(bytes, move || {
            let narrative = fit::text(&record::defuse(&narrative), room - share);
            let unsupported = grounding::unsupported(&narrative, sources(&previous, &turns));
            let words = lines([&block, &pinned::defuse(&record.around(&narrative))]);
            let section = ledger.render(&words, budget - Tokens::of(&words) - Tokens(2));
            // Tokens can merge or split where two texts meet.
            let whole = [lines([&words, &section]), words].into_iter().find(|summary| budget.holds(summary));
            let summary = whole.unwrap_or(block);
            let dropped = ledger.missing_from(&summary);
            Ok((summary, Grounding { unsupported, dropped }))
        })
        .await
    }

    /// The least that five fields with these pins can take.
    pub fn least_for_fields(pins: &[String]) -> Tokens {
        LEAST_FIELDS + Self::cost_of_pins(pins)
    }

    fn cost_of_pins(pins: &[String]) -> Tokens {
        pins.iter().map(|pin| Tokens::of(&serde_json::json!(pin).to_string()) + Tokens(1)).sum()
    }

    /// Five fields within `budget`, which is at least [`Summarizer::least_for_fields`]. The pins lead
    /// `goals`, and the ledger ends `note`.
    pub async fn fields(&self, mut run: Run, pins: &[String], budget: Tokens) -> Result<(Fields, Grounding)> {
        let room = budget - Self::cost_of_pins(pins);
        let earlier = run.previous.iter().flat_map(Fields::entries).chain([&run.query]).chain(&run.goal);
        let earlier = lines(earlier);
        let bytes = run.bytes();

        let (ledger, record, run, share) = cpu::over(bytes, move || {
            let mut ledger =
                run.previous.as_mut().map(|fields| Ledger::take_from(&mut fields.note)).unwrap_or_default();
            let stated = run.previous.iter().flat_map(Fields::entries).chain([&run.query]).chain(&run.goal);
            ledger.absorb_text(&lines(stated));
            ledger.absorb(&run.steps);
            let mut record = run.previous.as_mut().map(Record::take_from_fields).unwrap_or_default();
            [&run.query].into_iter().chain(&run.goal).for_each(|task| record.hear(task, false));
            record.absorb(&run.steps);
            let record = record.within(room - LEAST_FIELDS);
            let share = (record.cost + ledger.share_of(room, record.cost)).min(room - LEAST_FIELDS);
            Ok((ledger, record, Arc::new(run), share))
        })
        .await?;
        let mut fields = self.engine.fields(&self.context, run.clone(), room - share).await?;

        let pins = pins.to_vec();
        cpu::over(bytes, move || {
            fields.goals.retain(|goal| !pins.contains(goal));
            fields.entries_mut().for_each(|entry| *entry = record::defuse(entry));
            fit::fields(&mut fields, room - share);
            let unsupported = grounding::unsupported(&lines(fields.entries()), sources(&earlier, &run.steps));
            fields
                .goals
                .extend(record.rules.into_iter().filter(|rule| !pins.iter().any(|pin| rule.ends_with(pin))));
            fields.facts.splice(..0, record.actions);
            fit::fields(&mut fields, room);
            fields.goals.splice(..0, pins);
            // JSON escapes make the section cost more inside `note` than alone.
            let (words, mut left) = (lines(fields.entries()), budget - fields.cost() - Tokens(2));
            while left > Tokens::ZERO {
                let noted =
                    Fields { note: lines([&fields.note, &ledger.render(&words, left)]), ..fields.clone() };
                match noted.cost() - budget {
                    Tokens::ZERO => (fields, left) = (noted, Tokens::ZERO),
                    excess => left = left - excess,
                }
            }
            let dropped = ledger.missing_from(&lines(fields.entries()));
            Ok((fields, Grounding { unsupported, dropped }))
        })
        .await
    }
}

fn lines<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).map(String::as_str).collect::<Vec<_>>().join("\n")
}

fn sources<'a>(earlier: &'a str, turns: &'a [Turn]) -> impl Iterator<Item = &'a str> + Clone {
    let said = turns.iter().flat_map(|turn| turn.name.as_deref().into_iter().chain([turn.text.as_str()]));
    said.chain([earlier])
}
