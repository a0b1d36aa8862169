mod forwarding;
mod limits;
mod real_agents;
mod recording;
mod runs;
mod skips;
mod streams;
