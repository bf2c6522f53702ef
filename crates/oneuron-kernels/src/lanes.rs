//! The choice of instruction set, and the moves between slices and vectors.

use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::{Level, prelude::*};

/// Lanes in the widest vector of `f64`.
pub(crate) const WIDEST: usize = 8;

/// The length of a buffer that holds `length` numbers in whole vectors.
pub const fn padded(length: usize) -> usize {
    length.next_multiple_of(WIDEST)
}

/// Room for `length` numbers that starts on a cache line. A vector that straddles two lines costs two loads.
pub fn aligned(buffer: &mut Vec<f64>, length: usize) -> &mut [f64] {
    buffer.resize(buffer.len().max(length + WIDEST), 0.0);
    let lead = buffer.as_ptr().align_offset(WIDEST * size_of::<f64>()).min(WIDEST);
    &mut buffer[lead..lead + length]
}

/// The best instruction set of this processor, unless `ONEURON_SIMD` asks for `avx2` or `baseline`.
pub(crate) fn level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| named_level(&std::env::var("ONEURON_SIMD").unwrap_or_default()));
    #[cfg(test)]
    if let Some(level) = testing::FORCED.get() {
        return level;
    }
    *LEVEL
}

fn named_level(name: &str) -> Level {
    let best = Level::new();
    match name {
        "baseline" => Level::baseline(),
        #[cfg(target_arch = "x86_64")]
        "avx2" => best.as_avx2().map_or(best, Level::Avx2),
        _ => best,
    }
}

/// Borrowed numbers in either precision.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// Double precision.
    F64(&'a [f64]),
}

/// Evaluates `$body` with `$slice` bound to the typed slice inside a [`Values`].
macro_rules! typed {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::Values::F32($slice) => $body,
            $crate::Values::F64($slice) => $body,
        }
    };
}
pub(crate) use typed;

impl<'a> Values<'a> {
    /// How many numbers there are.
    pub fn len(&self) -> usize {
        typed!(self, slice => slice.len())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> f64 {
        typed!(self, slice => slice[index].widen())
    }

    /// A copy in double precision.
    pub fn to_vec(self) -> Vec<f64> {
        typed!(self, slice => slice.iter().map(|value| value.widen()).collect())
    }

    /// `(value − centre)·unit` of each number.
    pub fn standardised(&self, centre: f64, unit: f64) -> Vec<f64> {
        typed!(self, slice => slice.iter().map(|value| (value.widen() - centre) * unit).collect())
    }

    /// The numbers in `range`.
    pub fn slice(&self, range: Range<usize>) -> Values<'a> {
        typed!(*self, slice => slice[range].into())
    }

    /// The relative spacing of numbers of this precision.
    pub fn epsilon(&self) -> f64 {
        match self {
            Self::F32(_) => f32::EPSILON.into(),
            Self::F64(_) => f64::EPSILON,
        }
    }
}

impl<'a> From<&'a [f32]> for Values<'a> {
    fn from(slice: &'a [f32]) -> Self {
        Self::F32(slice)
    }
}

impl<'a> From<&'a [f64]> for Values<'a> {
    fn from(slice: &'a [f64]) -> Self {
        Self::F64(slice)
    }
}

impl<'a, T> From<&'a Vec<T>> for Values<'a>
where
    &'a [T]: Into<Self>,
{
    fn from(vector: &'a Vec<T>) -> Self {
        vector.as_slice().into()
    }
}

/// A precision that data may have.
pub(crate) trait Element: Copy + Into<f64> {
    #[inline(always)]
    fn widen(self) -> f64 {
        self.into()
    }
}

impl Element for f32 {}
impl Element for f64 {}

/// The vector that starts at `slice[at]`.
#[inline(always)]
pub(crate) fn load<S: Simd, T: Element>(simd: S, slice: &[T], at: usize) -> S::f64s {
    let slice = &slice[at..at + S::f64s::LEN];
    let mut lanes = [0.0; WIDEST];
    for lane in 0..S::f64s::LEN {
        lanes[lane] = slice[lane].widen();
    }
    S::f64s::from_slice(simd, &lanes[..S::f64s::LEN])
}

/// As [`load`], with zeros for lanes past the end of the slice.
#[inline(always)]
pub(crate) fn load_or_zero<S: Simd, T: Element>(simd: S, slice: &[T], at: usize) -> S::f64s {
    #[cold]
    #[inline(never)]
    fn remainder<T: Element>(slice: &[T], at: usize) -> [f64; WIDEST] {
        std::array::from_fn(|lane| slice.get(at + lane).map_or(0.0, |x| x.widen()))
    }
    if at + S::f64s::LEN <= slice.len() { load(simd, slice, at) } else { load(simd, &remainder(slice, at), 0) }
}

#[inline(always)]
pub(crate) fn store<S: Simd>(vector: S::f64s, slice: &mut [f64], at: usize) {
    vector.store_slice(&mut slice[at..at + S::f64s::LEN]);
}

#[inline(always)]
pub(crate) fn splat<S: Simd>(simd: S, value: f64) -> S::f64s {
    S::f64s::splat(simd, value)
}

/// `vector` with every lane from `count` on set to zero, whatever it held.
#[inline(always)]
pub(crate) fn keep_first<S: Simd>(simd: S, count: usize, vector: S::f64s) -> S::f64s {
    const LANE: [f64; WIDEST] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    load(simd, &LANE, 0).simd_lt(count as f64).select(vector, splat(simd, 0.0))
}

/// Each round of splitting even lanes from odd ones moves one bit of a lane's number into its vector's.
#[inline(always)]
pub(crate) fn transposed<S: Simd>(mut tile: [S::f64s; WIDEST]) -> [S::f64s; WIDEST] {
    let half = S::f64s::LEN / 2;
    for _ in 0..S::f64s::LEN.ilog2() {
        let old = tile;
        for k in 0..half {
            (tile[k], tile[half + k]) = old[2 * k].deinterleave(old[2 * k + 1]);
        }
    }
    tile
}

/// Asks for the cache line of `slice[at]`, which may lie past the end.
#[inline(always)]
pub(crate) fn prefetch<T>(slice: &[T], at: usize) {
    let address = slice.as_ptr().wrapping_add(at);
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

#[cfg(test)]
pub(crate) mod testing {
    use std::cell::Cell;

    use fearless_simd::Level;

    thread_local! {
        pub(super) static FORCED: Cell<Option<Level>> = const { Cell::new(None) };
    }

    /// Runs `test` under each instruction set that this processor has.
    pub(crate) fn at_every_level(test: impl Fn()) {
        for name in ["baseline", "avx2", "best"] {
            FORCED.set(Some(super::named_level(name)));
            test();
        }
    }
}
