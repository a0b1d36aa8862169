//! Embeddings as rows of one byte a dimension: a quarter of the memory, and cosines to two decimals.
//!
//! The two innermost loops index their slices. The release profile has no LTO, and without it a `zip`
//! may stay a function call for each piece, which doubles the time of a dot product.

/// A matrix of quantized vectors, one to a row.
#[derive(Clone, Debug, Default)]
pub struct Vectors {
    values: Vec<i8>,
    /// One over each row's length.
    scales: Vec<f32>,
}

impl Vectors {
    /// The bytes that stand for one vector. They are stored, so the recipe never changes.
    pub fn quantize(vector: &[f32]) -> Vec<u8> {
        let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        vector.iter().map(|value| ((value / largest * 127.0).round() as i8).cast_unsigned()).collect()
    }

    /// Collects `rows`, which are quantized already.
    pub fn of(rows: &[&[u8]]) -> Self {
        let values = rows.concat().into_iter().map(u8::cast_signed).collect();
        Self { values, scales: rows.iter().map(|row| scale(row)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.scales.is_empty()
    }

    /// For [`Sketches::add`]: a byte that says how many words a row has, and then the rows' signs.
    pub fn sketches(&self) -> Vec<u8> {
        let width = (self.values.len() / self.scales.len().max(1)).max(1);
        let rows = self.values.chunks_exact(width).flat_map(signs).flat_map(u64::to_le_bytes);
        [width.div_ceil(64) as u8].into_iter().chain(rows).collect()
    }

    /// Each row's cosine with `query`; none if their dimensions differ.
    pub fn cosines<'a>(&'a self, query: &'a QueryVector) -> impl Iterator<Item = f32> + 'a {
        let width = query.values.len().max(1);
        let rows = if self.values.len() == width * self.scales.len() { &self.values[..] } else { &[] };
        let cosine = move |(row, scale): (&[i8], &f32)| dot(row, &query.values) as f32 * scale * query.scale;
        rows.chunks_exact(width).zip(&self.scales).map(cosine)
    }
}

/// Binary quantization: many items' vectors at a bit a dimension, side by side in memory. They give a first
/// look that is ten times as fast.
#[derive(Default)]
pub struct Sketches {
    signs: Vec<u64>,
    /// The catalog slot of each row's item.
    slots: Vec<u32>,
}

impl Sketches {
    /// Adds an item's rows, as [`Vectors::sketches`] gives them. Those of another width than the earlier ones
    /// are left out.
    pub fn add(&mut self, slot: u32, sketches: &[u8]) {
        let Some((&words, rows)) = sketches.split_first() else { return };
        let words = usize::from(words);
        let (rows, _) = rows.as_chunks();
        if words > 0 && self.signs.len() == words * self.slots.len() {
            self.signs.extend(rows.iter().copied().map(u64::from_le_bytes));
            self.slots.resize(self.signs.len() / words, slot);
        }
    }

    /// Each row's slot, and its Hamming distance from the query's signs.
    pub fn distances<'a>(&'a self, query: &'a QueryVector) -> impl Iterator<Item = (u32, u32)> + 'a {
        let signs = &query.signs[..];
        let distance = |row: &[u64]| (0..signs.len()).map(|at| (row[at] ^ signs[at]).count_ones()).sum();
        self.slots.iter().copied().zip(self.signs.chunks_exact(signs.len().max(1)).map(distance))
    }
}

fn signs<T: Default + PartialOrd>(row: &[T]) -> impl Iterator<Item = u64> {
    row.chunks(64).map(|part| part.iter().fold(0, |bits, value| bits << 1 | u64::from(*value > T::default())))
}

/// A query's vector, in the form that multiplies fastest.
#[derive(Clone)]
pub struct QueryVector {
    values: Vec<i16>,
    signs: Vec<u64>,
    scale: f32,
}

impl QueryVector {
    pub fn new(vector: &[f32]) -> Self {
        let bytes = Vectors::quantize(vector);
        let values: Vec<_> = bytes.iter().map(|byte| byte.cast_signed().into()).collect();
        Self { signs: signs(&values).collect(), values, scale: scale(&bytes) }
    }

    /// Estimates the cosine with a sketch at that distance.
    pub fn rough_cosine(&self, distance: u32) -> f32 {
        // The share of signs that differ is the angle's share of a half turn. Near a right angle,
        // where nearly all rows are, the cosine is a straight line.
        std::f32::consts::PI * (0.5 - distance as f32 / self.values.len() as f32)
    }
}

fn scale(row: &[u8]) -> f32 {
    (row.iter().map(|byte| i32::from(byte.cast_signed()).pow(2)).sum::<i32>().max(1) as f32).sqrt().recip()
}

/// The dot product. In pieces of a fixed size the compiler multiplies and adds in one instruction, which
/// halves the time.
fn dot(row: &[i8], query: &[i16]) -> i32 {
    let plain = |a: &[i8], b: &[i16]| (0..a.len()).map(|at| i32::from(a[at]) * i32::from(b[at])).sum::<i32>();
    let (row, row_rest) = row.as_chunks::<32>();
    let (query, query_rest) = query.as_chunks::<32>();
    (0..row.len()).map(|at| plain(&row[at], &query[at])).sum::<i32>() + plain(row_rest, query_rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cosines_survive_quantizing_and_another_width_has_none() {
        let rows = [[3.0, 4.0], [-0.04, 0.03], [0.0, 0.0]].map(|row| Vectors::quantize(&row.repeat(20)));
        let stored = Vectors::of(&rows.each_ref().map(Vec::as_slice));
        let query = QueryVector::new(&[1.0, 0.0].repeat(20));
        assert_eq!(
            stored.cosines(&query).map(|cosine| (cosine * 100.0).round()).collect::<Vec<_>>(),
            [60.0, -80.0, 0.0]
        );
        assert_eq!(stored.cosines(&QueryVector::new(&[1.0, 0.0])).count(), 0);
    }

    #[test]
    fn sketches_count_the_signs_that_differ() {
        let mut sketches = Sketches::default();
        let query = QueryVector::new(&[1.0; 100]);
        let rows = [[1.0, 1.0], [1.0, -1.0]].map(|row| Vectors::quantize(&row.repeat(50)));
        sketches.add(7, &Vectors::of(&rows.each_ref().map(Vec::as_slice)).sketches());
        assert_eq!(sketches.distances(&query).collect::<Vec<_>>(), [(7, 0), (7, 50)]);
        assert_eq!(query.rough_cosine(50), 0.0);
    }
}
