//! How a summary is written.

mod draft;
pub mod extractive;

pub use draft::{Label, Outline, Run, Topic};
