mod daily;
mod hook;
#[cfg(unix)]
mod real_agents;
mod search_and_show;
mod serve;
#[cfg(unix)]
mod setup;
mod without_service;
