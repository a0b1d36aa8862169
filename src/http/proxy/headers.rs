//! The names of the proxy's own headers.

pub(super) const KEY: &str = "x-recap-key";
pub(super) const TOKEN_BUDGET: &str = "X-Token-Budget";
pub(super) const SESSION: &str = "x-recap-session";
pub(super) const COMPACTED: &str = "x-recap-compacted";
