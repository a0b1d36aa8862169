mod claude_code;
mod codex;
mod cursor;
mod documents;
mod gemini;
mod opencode;
mod other_agents;
