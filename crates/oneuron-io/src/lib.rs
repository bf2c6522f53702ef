//! The files of oneuron: tables in, models and tables out.
//!
//! ```no_run
//! use oneuron::{Options, Runner};
//!
//! let runner = Runner::default();
//! let dataset = oneuron_io::Table::open("concrete.csv", &Default::default())?.dataset(&"y".into(), &runner)?;
//! let mut fit = oneuron::fit(&dataset.data()?, &"tanh".parse()?, &Options::default(), &runner)?;
//! dataset.describe(&mut fit);
//! oneuron_io::save_model("model.json", &fit.model)?;
//! # Ok::<(), oneuron_io::Error>(())
//! ```

mod array;
mod atomic;
mod cells;
mod column;
mod dataset;
mod design;
mod encoding;
mod error;
mod fits_table;
mod formats;
mod frame;
mod grouping;
mod header;
mod mapping;
mod model_file;
mod options;
mod survey;
mod table;
mod write;

pub use atomic::{abandon_outputs, create_folder, write_atomically};
pub use dataset::{Dataset, Datasets};
pub use design::{Design, DesignArrays, Sparse};
pub use encoding::Encoding;
pub use error::{Error, Result};
pub use fits_table::save_fits;
pub use formats::folder::is_parquet;
pub use frame::{Frame, Series};
pub use mapping::Mapped;
pub use model_file::{ModelFile, load_model, load_model_file, save_model, save_models};
pub use options::{Parts, Reading, Selection};
pub use survey::Survey;
pub use table::Table;
pub use write::{inert, save_simulation, save_sweep, save_synthetic, write_csv, write_json};
