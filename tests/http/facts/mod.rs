mod harnesses;
mod sessions;
