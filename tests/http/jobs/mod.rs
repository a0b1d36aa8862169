mod queue;
mod retention;
mod sweep;
