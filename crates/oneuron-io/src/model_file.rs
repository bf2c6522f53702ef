//! The model file: versioned JSON that holds everything needed to predict.

use std::path::Path;

use oneuron::Model;
use oneuron::batch::Models;
use serde::{Deserialize, Serialize};

use crate::error::{Fault, fault};
use crate::{Result, write_atomically};

const FORMAT: &str = "oneuron-model";
const FORMAT_OF_MANY: &str = "oneuron-models";
/// Each version has only more fields and formulas than the one before, so one reader serves them all.
const VERSION: u64 = 3;

#[derive(Serialize)]
struct Saved<'a, T> {
    format: &'a str,
    version: u64,
    #[serde(flatten)]
    model: &'a T,
}

#[derive(Deserialize)]
struct Label {
    format: Option<String>,
    version: Option<u64>,
}

/// Writes a model so that [`load_model`] gives back the same bits.
pub fn save_model(path: impl AsRef<Path>, model: &Model) -> Result<()> {
    model.check()?;
    write_atomically(path, |file| {
        serde_json::to_writer_pretty(&mut *file, &Saved { format: FORMAT, version: VERSION, model })?;
        writeln!(file)
    })
}

/// Writes the models of many fits as one file.
pub fn save_models(path: impl AsRef<Path>, models: &Models) -> Result<()> {
    models.check()?;
    write_atomically(path, |file| {
        crate::write_json(file, &Saved { format: FORMAT_OF_MANY, version: VERSION, model: models })
    })
}

/// What a model file holds.
pub enum ModelFile {
    /// That of [`save_model`].
    One(Box<Model>),
    /// That of [`save_models`].
    Many(Box<Models>),
}

/// Reads a model that [`save_model`] wrote.
pub fn load_model(path: impl AsRef<Path>) -> Result<Model> {
    match load_model_file(&path)? {
        ModelFile::One(model) => Ok(*model),
        ModelFile::Many(_) => {
            Err(fault!("it holds many models, which only `oneuron predict` takes").in_file(path.as_ref()))
        }
    }
}

/// Reads a file of either kind.
pub fn load_model_file(path: impl AsRef<Path>) -> Result<ModelFile> {
    read(path.as_ref()).map_err(|fault| fault.in_file(path.as_ref()))
}

fn read(path: &Path) -> Result<ModelFile, Fault> {
    let bytes = std::fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let damaged = |cause: &dyn std::error::Error| fault!("not a model file, or a damaged one: {cause}");
    match serde_json::from_str(&text).map_err(|cause| damaged(&cause))? {
        Label { format, .. } if !matches!(format.as_deref(), Some(FORMAT | FORMAT_OF_MANY)) => {
            Err(fault!("not a model file: it lacks \"format\": \"{FORMAT}\""))
        }
        Label { version: Some(1..=VERSION), format } if format.as_deref() == Some(FORMAT_OF_MANY) => {
            let models: Models = serde_json::from_str(&text).map_err(|cause| damaged(&cause))?;
            models.check().map_err(|cause| damaged(&cause))?;
            Ok(ModelFile::Many(models.into()))
        }
        Label { version: Some(1..=VERSION), .. } => {
            let model: Model = serde_json::from_str(&text).map_err(|cause| damaged(&cause))?;
            model.check().map_err(|cause| damaged(&cause))?;
            Ok(ModelFile::One(model.into()))
        }
        Label { version: Some(newer), .. } if newer > VERSION => {
            Err(fault!("the model file has version {newer}, and this oneuron reads up to {VERSION}; upgrade oneuron"))
        }
        Label { .. } => Err(fault!("the model file has no valid version")),
    }
}
