//! A server's dialect: the optional request fields that it turns out to accept.

use super::failure::ProviderError;
use crate::config::{CapField, Protocol};

/// How a server is asked for JSON, from the strictest way to the weakest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum JsonMode {
    Schema,
    /// Any JSON object.
    Object,
    /// Only the prompt asks for JSON.
    Prompted,
}

/// The optional fields that are sent to one server. It is downgraded when the server rejects one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Dialect {
    pub json_mode: JsonMode,
    pub cap_field: CapField,
    /// The name under which an OpenAI-compatible server takes the caller.
    pub user_field: Option<&'static str>,
    cap_switched: bool,
}

impl Dialect {
    pub fn new(is_openai_itself: bool, cap_field: Option<CapField>) -> Self {
        // Ollama ignores `max_completion_tokens` without a word, so others start with the old name.
        let (usual_cap, user_field) = match is_openai_itself {
            true => (CapField::MaxCompletionTokens, "safety_identifier"),
            false => (CapField::MaxTokens, "user"),
        };
        let cap_field = cap_field.unwrap_or(usual_cap);
        Self { json_mode: JsonMode::Schema, cap_field, user_field: Some(user_field), cap_switched: false }
    }

    /// The dialect without the field that the server rejected. `None` if the error is about something else.
    pub fn downgrade(
        self,
        protocol: Protocol,
        asked_for_json: bool,
        provider_error: &ProviderError,
    ) -> Option<Self> {
        const JSON: &[&str] = &[
            "response_format",
            "json_schema",
            "json_object",
            "output_config",
            "structured output",
            "output format",
        ];
        if !matches!(provider_error.status, 400 | 404 | 422 | 501) {
            return None;
        }
        if asked_for_json && self.json_mode != JsonMode::Prompted && provider_error.mentions(JSON) {
            let has_object_mode = protocol == Protocol::Openai && self.json_mode == JsonMode::Schema;
            return Some(Self {
                json_mode: if has_object_mode { JsonMode::Object } else { JsonMode::Prompted },
                ..self
            });
        }
        if protocol != Protocol::Openai || !provider_error.refuses_a_field() {
            return None;
        }
        if !self.cap_switched && provider_error.mentions(&[self.cap_name()]) {
            let cap_field = match self.cap_field {
                CapField::MaxTokens => CapField::MaxCompletionTokens,
                CapField::MaxCompletionTokens => CapField::MaxTokens,
            };
            return Some(Self { cap_field, cap_switched: true, ..self });
        }
        self.user_field
            .filter(|field| provider_error.mentions(&[field]))
            .map(|_| Self { user_field: None, ..self })
    }

    pub fn cap_name(self) -> &'static str {
        match self.cap_field {
            CapField::MaxTokens => "max_tokens",
            CapField::MaxCompletionTokens => "max_completion_tokens",
        }
    }
}
