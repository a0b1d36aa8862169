mod card;
mod fold;
mod grounding;
mod llm;
mod long_input;
mod wording;
