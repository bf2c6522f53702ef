//! Tables and model files, well and badly formed.

mod columns;
mod formats;
mod models;
mod support;
mod text;
