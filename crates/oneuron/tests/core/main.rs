//! The crate as its users see it. One binary, so that it is linked once.

mod activations;
mod analysis;
mod coherence;
mod dynamics;
mod fitting;
mod layers;
mod samples;
mod search;
mod support;
