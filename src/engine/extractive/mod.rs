//! The engine that needs no model.

mod cues;
mod markup;
mod speech;
#[cfg_attr(not(test), expect(dead_code, reason = "the summarizers that read statements come next"))]
mod statements;
