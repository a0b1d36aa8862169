//! Counting how many cases of a kind hold.

/// So many `hits` of a `total`.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub hits: usize,
    pub total: usize,
}

impl Share {
    pub fn add(&mut self, is_hit: bool) {
        self.hits += usize::from(is_hit);
        self.total += 1;
    }

    pub fn percent(self) -> f64 {
        100.0 * self.hits as f64 / self.total as f64
    }
}
