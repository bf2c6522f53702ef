//! How rows are divided: into chunks for threads, and each chunk into blocks for the cache.

use std::ops::Range;

/// The minimum work per chunk, in multiplications, that justifies another thread.
const MIN_WORK: usize = 1 << 16;
const MAX_CHUNKS: usize = 64;

/// Consecutive ranges of at most `block_size` rows.
pub(crate) fn split_into_blocks(
    rows: Range<usize>,
    block_size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    let end = rows.end;
    rows.step_by(block_size).map(move |start| start..end.min(start + block_size))
}

/// Partitions `row_count` rows of cost `row_work` into chunks, each with an accumulator of `memory` values.
///
/// The division ignores the number of threads, so sums are always added in the same order.
pub(crate) fn split_into_chunks(
    row_count: usize,
    row_work: usize,
    memory: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    let max_chunks = ((1 << 22) / memory.max(1)).clamp(2, MAX_CHUNKS);
    let count =
        (row_count.saturating_mul(row_work) / MIN_WORK.max(64 * memory)).clamp(1, max_chunks).next_power_of_two();
    split_into_blocks(0..row_count, row_count.div_ceil(count).next_multiple_of(16).max(16))
}
