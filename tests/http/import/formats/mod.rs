mod codex;
mod documents;
mod opencode;
mod other_agents;
