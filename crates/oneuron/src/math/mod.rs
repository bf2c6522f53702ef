//! General numerical routines, independent of the model.

pub mod minimum;
pub mod normal;
pub mod order;
pub mod quadrature;
pub mod random;
pub mod roots;
pub mod sampling;
pub mod serial;
pub mod tails;
pub mod vector;
