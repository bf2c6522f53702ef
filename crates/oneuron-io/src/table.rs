//! A table in any format.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use oneuron::batch::Models;
use oneuron::{Matrix, Model, Runner};

use crate::column::Notation;
use crate::dataset::{Dataset, Datasets};
use crate::error::{Fault, fault, guarded};
use crate::formats::npy::{Archive, Arrays};
use crate::formats::text::{Stream, Text};
use crate::formats::{Columnar, feather, parquet, workbook};
use crate::grouping::GroupReader;
use crate::header::{Header, MAX_COLUMNS, Sought};
use crate::mapping::{Mapped, map_rows};
use crate::{Parts, Reading, Result, Selection};

/// A file that holds a table: delimited text (perhaps gzipped), a workbook, Parquet, Arrow, NPY or NPZ.
/// They are told apart by content.
pub struct Table {
    path: PathBuf,
    reading: Reading,
    format: Format,
}

enum Format {
    Text(Stream),
    Gzip(Stream),
    Workbook,
    Parquet,
    Arrow,
    Npy,
    Npz(Archive),
}

/// A table whose header has been read.
pub(crate) struct Opened {
    pub header: Header,
    pub source: Source,
    pub notation: Notation,
    /// How the file is read, in words.
    pub description: String,
    /// The columns that the file has for a prediction, if this header has more.
    pub stored_width: Option<usize>,
    /// Sentences on what was passed over.
    pub notes: Vec<String>,
}

pub(crate) enum Source {
    Text(Box<Text>),
    Columns(Box<dyn Columnar>),
    Arrays(Arrays),
}

impl Opened {
    pub fn new(header: Header, source: Source, reading: &Reading, description: impl Into<String>) -> Self {
        let notation = reading.notation();
        Self { header, source, notation, description: description.into(), stored_width: None, notes: Vec::new() }
    }
}

impl Table {
    /// Opens a file, a folder of Parquet files, or `-` for standard input.
    ///
    /// NPY and Parquet files may be read again later, so they must not change while they are in use.
    pub fn open(path: impl AsRef<Path>, reading: &Reading) -> Result<Self> {
        let path = path.as_ref();
        let format = Format::of(path).map_err(|fault| fault.in_file(path))?;
        Ok(Self { path: path.into(), reading: reading.clone(), format })
    }

    /// Reads the columns of a fit. Rows with a missing value in one of them are left out, and counted.
    pub fn dataset(self, selection: &Selection, runner: &Runner) -> Result<Dataset> {
        let path = self.path.clone();
        let mut selection = selection.clone();
        let roles = selection.roles.iter().map(|(_, name)| name);
        let names = [&selection.target].into_iter().chain(roles).chain(&selection.features).chain(&selection.exclude);
        let sought = Sought::new(names.map(String::as_str));
        let opened = self.read_header(&sought, Some(&mut selection));
        opened.and_then(|table| Dataset::new(table, &selection, runner)).map_err(|fault| fault.in_file(&path))
    }

    /// Reads the columns of many fits. A missing target is left out of its own fit only.
    pub fn datasets(self, selection: &Selection, parts: &Parts, runner: &Runner) -> Result<Datasets> {
        let path = self.path.clone();
        let roles = selection.roles.iter().map(|(_, name)| name);
        let names = [&selection.target]
            .into_iter()
            .chain(roles)
            .chain(&selection.features)
            .chain(&parts.by)
            .chain(&parts.targets);
        let sought = Sought::new(names.map(String::as_str).filter(|name| !matches!(*name, "" | "rest")));
        let opened = self.read_header(&sought, None);
        opened.and_then(|table| Datasets::new(table, selection, parts, runner)).map_err(|fault| fault.in_file(&path))
    }

    /// The predictions of many models: for each row, one for each target. A row's labels say which group's are used.
    pub fn predict_many(self, models: &Models, keep: &[String], runner: &Runner) -> Result<Mapped<Vec<f64>>> {
        self.map_groups(models, None, keep, runner, |x, groups| models.predict(x, groups, runner))
    }

    /// Applies `work` to the inputs of `models` and to each row's group. It gives its results target after target, as
    /// [`Models::predict`] does. With a `target_reader`, it takes that model's columns instead, with NaN where one is missing.
    pub fn map_groups<T: Copy>(
        self,
        models: &Models,
        target_reader: Option<Model>,
        keep: &[String],
        runner: &Runner,
        mut work: impl FnMut(Matrix, Option<&[usize]>) -> oneuron::Result<Vec<T>>,
    ) -> Result<Mapped<Vec<T>>> {
        let optional_count = target_reader.as_ref().map_or(0, |model| model.features.len());
        let reader = GroupReader::new(models, target_reader.unwrap_or_else(|| models.template.clone()));
        self.map_columns(&reader.model, optional_count, keep, runner, |x| reader.map(x, &mut work))
    }

    /// Applies `work` to the inputs of `model`, some rows at a time, and copies the columns named in `keep`.
    pub fn map_rows<T>(
        self,
        model: &Model,
        keep: &[String],
        runner: &Runner,
        work: impl FnMut(Matrix) -> oneuron::Result<Vec<T>>,
    ) -> Result<Mapped<T>> {
        self.map_columns(model, 0, keep, runner, work)
    }

    fn map_columns<T>(
        self,
        model: &Model,
        optional_count: usize,
        keep: &[String],
        runner: &Runner,
        work: impl FnMut(Matrix) -> oneuron::Result<Vec<T>>,
    ) -> Result<Mapped<T>> {
        let path = self.path.clone();
        let names = model.numeric_features().iter().chain(model.categories.iter().map(|it| &it.column));
        let opened = self.read_header(&Sought::new(names.map(String::as_str)), None);
        opened
            .and_then(|table| map_rows(table, model, optional_count, keep, runner, work))
            .map_err(|fault| fault.in_file(&path))
    }

    fn read_header(self, sought: &Sought, selection: Option<&mut Selection>) -> Result<Opened, Fault> {
        let Self { path, reading, format } = self;
        let opened = guarded("data", || match format {
            Format::Text(stream) => Text::open(stream, &reading, sought),
            Format::Gzip(stream) => {
                let text = Text::open(Box::new(MultiGzDecoder::new(stream)), &reading, sought)?;
                Ok(Opened { description: format!("gzipped {}", text.description), ..text })
            }
            Format::Workbook => workbook::open(&path, &reading, sought),
            Format::Parquet => parquet::open(&path, &reading),
            Format::Arrow => feather::open(&path, &reading),
            Format::Npy => Ok(Arrays::map(&File::open(&path)?)?.opened(&reading, "NPY")),
            Format::Npz(archive) => archive.opened(&reading, selection),
        })?;
        match opened.header.names.len() {
            1..=MAX_COLUMNS => Ok(opened),
            0 => Err(fault!("the table has no columns")),
            _ => Err(fault!("the table has more than {MAX_COLUMNS} columns, which is the limit")),
        }
    }
}

impl Format {
    fn of(path: &Path) -> Result<Self, Fault> {
        if path.is_dir() {
            return Ok(Self::Parquet);
        }
        let mut stream: Stream =
            if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut magic = Vec::new();
        (&mut stream).take(8).read_to_end(&mut magic)?;
        let whole = Box::new(Cursor::new(magic.clone()).chain(stream));
        let by_name = |format: Self| match path.is_file() {
            true => Ok(format),
            false => Err(fault!("only text can come through a pipe; give this file by name")),
        };
        match magic[..] {
            [0x1f, 0x8b, ..] => Ok(Self::Gzip(whole)),
            [0x93, b'N', b'U', ..] => by_name(Self::Npy),
            [b'P', b'A', b'R', b'1', 0..9 | 14..32, ..] => by_name(Self::Parquet),
            [b'A', b'R', b'R', b'O', b'W', b'1', 0, 0] | [0xff, 0xff, 0xff, 0xff, ..] => by_name(Self::Arrow),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => by_name(Self::Workbook),
            [b'P', b'K', 3 | 5, 4 | 6, ..] => {
                let workbook = by_name(Self::Workbook)?;
                let archive = Archive::open(File::open(path)?)?;
                Ok(if archive.is_workbook() { workbook } else { Self::Npz(archive) })
            }
            _ => Ok(Self::Text(whole)),
        }
    }
}
