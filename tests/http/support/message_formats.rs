//! Conversations in every message format, written from the SDKs' types and apart from recap's readers.

use serde_json::{Value, json};

pub const SYSTEM_PROMPT: &str = "You are a careful agent.";

/// How a provider or a framework writes messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MessageFormat {
    Chat,
    Responses,
    Anthropic,
    LangChain,
    WrappedLangChain,
    Pydantic,
    Vercel,
    Gemini,
    Bedrock,
}

use MessageFormat::*;

impl MessageFormat {
    pub const ALL: [Self; 9] =
        [Chat, Responses, Anthropic, LangChain, WrappedLangChain, Pydantic, Vercel, Gemini, Bedrock];

    fn langchain(self, message: Value) -> Value {
        if self == LangChain { message } else { json!({"type": message["type"], "data": message}) }
    }

    /// The system prompt, where it is in the list, and the first request.
    pub fn opening(self, request: &str) -> Vec<Value> {
        let mut user = self.user(request);
        match self {
            Gemini | Bedrock => vec![user],
            LangChain | WrappedLangChain => {
                vec![self.langchain(json!({"type": "system", "content": SYSTEM_PROMPT})), user]
            }
            Pydantic => {
                user["parts"] =
                    json!([{"part_kind": "system-prompt", "content": SYSTEM_PROMPT}, user["parts"][0]]);
                vec![user]
            }
            _ => vec![json!({"role": "system", "content": SYSTEM_PROMPT}), user],
        }
    }

    pub fn user(self, text: &str) -> Value {
        match self {
            Chat | Responses | Anthropic | Vercel => json!({"role": "user", "content": text}),
            LangChain | WrappedLangChain => self.langchain(json!({"type": "human", "content": text})),
            Pydantic => {
                json!({"kind": "request", "parts": [{"part_kind": "user-prompt", "content": text}], "instructions": null})
            }
            Gemini => json!({"role": "user", "parts": [{"text": text}]}),
            Bedrock => json!({"role": "user", "content": [{"text": text}]}),
        }
    }

    pub fn reply(self, text: &str) -> Value {
        match self {
            Chat | Anthropic | Vercel => {
                json!({"role": "assistant", "content": text, "x_unknown": [1.5, null]})
            }
            Responses => {
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
            }
            LangChain | WrappedLangChain => {
                self.langchain(json!({"type": "ai", "content": text, "tool_calls": [], "name": null}))
            }
            Pydantic => {
                json!({"kind": "response", "parts": [{"part_kind": "text", "content": text}], "timestamp": "2026-03-01T10:00:00Z"})
            }
            Gemini => json!({"role": "model", "parts": [{"text": text}]}),
            Bedrock => {
                json!({"role": "assistant", "content": [{"text": text}, {"cachePoint": {"type": "default"}}]})
            }
        }
    }

    /// Parallel calls of the tool `run`, each an id and its input, with reasoning where the message format has any.
    pub fn calls(self, calls: &[(String, Value)]) -> Vec<Value> {
        let each = |first: Option<Value>, call: fn(&str, &Value) -> Value| -> Vec<Value> {
            first.into_iter().chain(calls.iter().map(|(id, input)| call(id, input))).collect()
        };
        vec![match self {
            Chat => json!({"role": "assistant", "content": null, "tool_calls": each(None, |id, input| {
                json!({"id": id, "type": "function", "function": {"name": "run", "arguments": input.to_string()}})
            })}),
            Responses => {
                return each(Some(json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"})), |id, input| {
                    json!({"type": "function_call", "call_id": id, "name": "run", "arguments": input.to_string()})
                });
            }
            Anthropic => {
                let thinking = json!({"type": "thinking", "thinking": "Musing.", "signature": "EqQB=="});
                json!({"role": "assistant", "content": each(Some(thinking), |id, input| json!({"type": "tool_use", "id": id, "name": "run", "input": input}))})
            }
            // With Anthropic's models, `content` has the calls a second time.
            LangChain | WrappedLangChain => self.langchain(json!({
                "type": "ai",
                "content": each(None, |id, input| json!({"type": "tool_use", "id": id, "name": "run", "input": input})),
                "tool_calls": each(None, |id, input| json!({"type": "tool_call", "id": id, "name": "run", "args": input})),
            })),
            Pydantic => json!({"kind": "response", "parts": each(Some(json!({"part_kind": "thinking", "content": "Musing."})), |id, input| {
                json!({"part_kind": "tool-call", "tool_name": "run", "args": input, "tool_call_id": id})
            })}),
            Vercel => json!({"role": "assistant", "content": each(Some(json!({"type": "reasoning", "text": "Musing."})), |id, input| {
                json!({"type": "tool-call", "toolCallId": id, "toolName": "run", "input": input})
            })}),
            Gemini => json!({"role": "model", "parts": each(Some(json!({"text": "Musing.", "thought": true})), |_, input| {
                json!({"functionCall": {"name": "run", "args": input}, "thoughtSignature": "EqQB"})
            })}),
            Bedrock => {
                let reasoning = json!({"reasoningContent": {"reasoningText": {"text": "Musing.", "signature": "EqQB"}}});
                json!({"role": "assistant", "content": each(Some(reasoning), |id, input| json!({"toolUse": {"toolUseId": id, "name": "run", "input": input}}))})
            }
        }]
    }

    /// The messages that carry those results, each given as its call's id and the output.
    pub fn results(self, results: &[(String, String)]) -> Vec<Value> {
        let each = |result: fn(&str, &str) -> Value| -> Vec<Value> {
            results.iter().map(|(id, output)| result(id, output)).collect()
        };
        match self {
            Chat => each(|id, output| json!({"role": "tool", "tool_call_id": id, "content": output})),
            Responses => {
                each(|id, output| json!({"type": "function_call_output", "call_id": id, "output": output}))
            }
            Anthropic => vec![
                json!({"role": "user", "content": each(|id, output| json!({"type": "tool_result", "tool_use_id": id, "content": output}))}),
            ],
            LangChain | WrappedLangChain => {
                let results = each(
                    |id, output| json!({"type": "tool", "tool_call_id": id, "content": output, "status": "success"}),
                );
                results.into_iter().map(|result| self.langchain(result)).collect()
            }
            Pydantic => vec![json!({"kind": "request", "parts": each(|id, output| {
                json!({"part_kind": "tool-return", "tool_name": "run", "tool_call_id": id, "content": output, "outcome": "success"})
            })})],
            Vercel => vec![json!({"role": "tool", "content": each(|id, output| {
                json!({"type": "tool-result", "toolCallId": id, "toolName": "run", "output": {"type": "text", "value": output}})
            })})],
            Gemini => vec![
                json!({"role": "user", "parts": each(|_, output| json!({"function_response": {"name": "run", "response": {"output": output}}}))}),
            ],
            Bedrock => vec![
                json!({"role": "user", "content": each(|id, output| json!({"toolResult": {"toolUseId": id, "content": [{"text": output}]}}))}),
            ],
        }
    }

    /// Every other run of messages that its provider wants whole or not at all. `WORDS` stands for any text.
    pub fn other_exchanges(self) -> Vec<Value> {
        match self {
            Chat => vec![json!([
                {"role": "assistant", "function_call": {"name": "run", "arguments": "WORDS"}},
                {"role": "function", "name": "run", "content": "WORDS"},
            ])],
            Responses => responses_exchanges(),
            Anthropic => anthropic_exchanges(),
            LangChain | WrappedLangChain => vec![json!([
                self.langchain(json!({"type": "ai", "content": "", "invalid_tool_calls": [{"type": "invalid_tool_call", "id": "bad", "name": "run", "args": "WORDS"}]})),
                self.langchain(json!({"type": "tool", "tool_call_id": "bad", "content": "WORDS", "status": "error"})),
            ])],
            Pydantic => vec![json!([
                {"kind": "response", "parts": [
                    {"part_kind": "builtin-tool-call", "tool_name": "search", "args": "WORDS", "tool_call_id": "b"},
                    {"part_kind": "tool-call", "tool_name": "run", "args": "WORDS", "tool_call_id": "r"},
                ]},
                {"kind": "request", "parts": [{"part_kind": "retry-prompt", "tool_name": "run", "tool_call_id": "r", "content": "WORDS"}]},
                {"kind": "response", "parts": [{"part_kind": "builtin-tool-return", "tool_name": "search", "tool_call_id": "b", "content": "WORDS"}]},
            ])],
            Vercel => vec![json!([
                {"role": "assistant", "content": [
                    {"type": "tool-call", "toolCallId": "p", "toolName": "pay", "input": {"q": "WORDS"}, "providerExecuted": true},
                    {"type": "tool-approval-request", "approvalId": "a", "toolCallId": "p"},
                ]},
                {"role": "tool", "content": [{"type": "tool-approval-response", "approvalId": "a", "approved": true}]},
                {"role": "assistant", "content": [{"type": "tool-result", "toolCallId": "p", "toolName": "pay", "output": {"type": "json", "value": {"q": "WORDS"}}}]},
            ])],
            Gemini => vec![json!([
                {"role": "model", "parts": [
                    {"executableCode": {"id": "x", "code": "WORDS"}},
                    {"toolCall": {"id": "t", "toolType": "GOOGLE_SEARCH_WEB", "args": {"q": "WORDS"}}},
                    {"functionCall": {"id": "f", "name": "run", "args": {}}},
                ]},
                {"role": "user", "parts": [{"functionResponse": {"id": "f", "name": "run", "response": {"rows": ["WORDS"]}}}]},
                {"role": "model", "parts": [
                    {"codeExecutionResult": {"id": "x", "outcome": "OUTCOME_OK", "output": "WORDS"}},
                    {"toolResponse": {"id": "t", "response": {"q": "WORDS"}}},
                ]},
            ])],
            Bedrock => vec![json!([
                {"role": "assistant", "content": [
                    {"toolUse": {"toolUseId": "s", "name": "nova_grounding", "type": "server_tool_use", "input": {"q": "WORDS"}}},
                    {"toolUse": {"toolUseId": "c", "name": "run", "input": {}}},
                ]},
                {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"json": {"q": "WORDS"}}], "status": "error"}}]},
                {"role": "assistant", "content": [{"toolResult": {"toolUseId": "s", "content": [{"text": "WORDS"}]}}]},
            ])],
        }
    }
}

fn responses_exchanges() -> Vec<Value> {
    let tools = ["custom_tool", "computer", "shell", "apply_patch", "clock", "video_metadata", "video_read"];
    let pairs = tools.map(|tool| {
        json!([
            {"type": format!("{tool}_call"), "id": "i", "call_id": "c", "name": tool, "input": "WORDS"},
            {"type": format!("{tool}_call_output"), "call_id": "c", "output": "WORDS"},
        ])
    });
    let others = [
        json!([
            {"type": "local_shell_call", "id": "i", "call_id": "c", "action": {"type": "exec", "command": ["WORDS"]}},
            {"type": "local_shell_call_output", "id": "c", "output": "WORDS"},
        ]),
        json!([
            {"type": "tool_search_call", "call_id": "c", "execution": "client", "arguments": {"q": "WORDS"}},
            {"type": "tool_search_output", "call_id": "c", "tools": [{"type": "function", "name": "f", "description": "WORDS"}]},
        ]),
        json!([
            {"type": "tool_search_call", "call_id": null, "execution": "server", "arguments": {"q": "WORDS"}},
            {"type": "tool_search_output", "call_id": null, "tools": [{"type": "function", "name": "f", "description": "WORDS"}]},
        ]),
        json!([
            {"type": "program", "id": "i", "call_id": "p", "code": "WORDS", "fingerprint": "f"},
            {"type": "function_call", "call_id": "c", "name": "run", "arguments": "WORDS", "caller": {"type": "program", "caller_id": "p"}},
            {"type": "function_call_output", "call_id": "c", "output": "WORDS", "caller": {"type": "program", "caller_id": "p"}},
            {"type": "function_call", "call_id": "d", "name": "run", "arguments": "WORDS", "caller": {"type": "program", "caller_id": "p"}},
            {"type": "function_call_output", "call_id": "d", "output": "WORDS"},
            {"type": "program_output", "id": "o", "call_id": "p", "result": "WORDS", "status": "completed"},
        ]),
        json!([
            {"type": "mcp_approval_request", "id": "a", "name": "pay", "server_label": "s", "arguments": "WORDS"},
            {"type": "mcp_approval_response", "approval_request_id": "a", "approve": true, "reason": "WORDS"},
            {"type": "mcp_call", "id": "m", "name": "pay", "arguments": "WORDS", "approval_request_id": "a", "output": "WORDS"},
        ]),
        json!([
            {"type": "item_reference", "id": "rs_1"},
            {"id": "fc_1"},
            {"type": "function_call_output", "call_id": "held", "output": "WORDS"},
        ]),
        json!([
            {"type": "reasoning", "id": "rs_2", "summary": []},
            {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search", "query": "WORDS"}},
        ]),
    ];
    pairs.into_iter().chain(others).collect()
}

/// An exchange for each server tool. Beside a client's tool, its result opens the next assistant message.
fn anthropic_exchanges() -> Vec<Value> {
    let tools = [
        "web_search",
        "web_fetch",
        "advisor",
        "code_execution",
        "bash_code_execution",
        "text_editor_code_execution",
        "tool_search",
        "mcp",
    ];
    let call = |id: &str| json!({"type": "tool_use", "id": id, "name": "run", "input": {}, "caller": {"type": "code_execution_20260120", "tool_id": "s"}});
    let result = |id: &str| json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "WORDS"}]});
    let exchange = |tool: &str| {
        let kind = if tool == "mcp" { "mcp_tool_use" } else { "server_tool_use" };
        json!([
            {"role": "assistant", "content": [{"type": kind, "id": "s", "name": tool, "input": {"q": "WORDS"}}, call("t")]},
            result("t"),
            {"role": "assistant", "content": [call("u")]},
            result("u"),
            {"role": "assistant", "content": [{"type": format!("{tool}_tool_result"), "tool_use_id": "s", "content": {"stdout": "WORDS"}}]},
        ])
    };
    tools.map(exchange).into()
}
