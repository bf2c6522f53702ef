//! The numerical kernels of oneuron: slices in, slices out.
//!
//! Every kernel runs on one thread, picks its instruction set at run time, and does its arithmetic in `f64`
//! whatever the precision of the data, but for the products of whole matrices. Block sizes and other tuning live here and nowhere else.

// Loops over lanes index several arrays at once, and plain ranges are what the compiler unrolls reliably.
#![allow(clippy::needless_range_loop, clippy::too_many_arguments)]

mod algebra;
mod banded;
mod column_major;
mod criterion;
mod curves;
mod exponential;
mod faddeeva;
mod function;
mod hermite;
mod knots;
mod lanes;
mod matrix;
mod moments;
mod normal;
mod piecewise;
mod products;
mod residual;
mod row_major;
mod small;
mod sparse;
mod spline;
mod strip;
mod tape;
mod tile;

pub use algebra::{Basis, Cholesky, Symmetric};
pub use banded::{Banded, BandedFactor};
pub use criterion::{Criterion, Terms};
pub use curves::sums_along_curves;
pub use function::Function;
pub use hermite::hermite_sums;
pub use knots::{Knots, Place, PowerSums};
pub use lanes::{Values, aligned, padded};
pub use matrix::{Matrix, Order};
pub use moments::Moments;
pub use piecewise::Piecewise;
pub use products::{MAX_RANKED, Real, add_transposed_product, multiply, place_of_largest};
pub use residual::{Output, ResidualSums, RowFactors};
pub use spline::{Spline, Tail};
pub use tape::{Op, Registers, Tape, varying};
pub use tile::{LANES, Lanes, Tile, TileSums};
