//! How a summary is written.

mod draft;
pub mod extractive;
pub mod ledger;

pub use draft::{Label, Outline, Run, Topic};
