//! Tables out.

use std::io::{self, Cursor, Write};
use std::path::Path;

use ndarray::{ArrayView1, ArrayView2};
use ndarray_npy::npy::header::{Header, Layout};
use ndarray_npy::{NpzWriter, WritableElement};
use oneuron::Runner;
use oneuron::theory::{Cell, Ending, Simulation, Sweep, Synthetic};
use oneuron::wording::printable;
use serde::Serialize;

use crate::column::number;
use crate::{Result, write_atomically};

/// Writes a header and rows of anything that serialises as a list of cells. Numbers keep every digit.
pub fn write_csv<Row: Serialize>(
    output: &mut dyn Write,
    header: &[impl AsRef<[u8]>],
    rows: impl IntoIterator<Item = Row>,
    runner: &Runner,
) -> io::Result<()> {
    let cause = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    };
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(output);
    writer.write_record(header).map_err(cause)?;
    for row in rows {
        runner.check().map_err(io::Error::other)?;
        writer.serialize(row).map_err(cause)?;
    }
    writer.flush()
}

/// Text for a cell of a CSV file, which neither a spreadsheet nor a terminal will run.
pub fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_number = text.is_ascii() && number::readings(text).exist();
    let lines: Vec<String> = text.lines().map(printable).collect();
    if is_formula && !is_number { format!("'{}", lines.join("\n")) } else { lines.join("\n") }
}

/// Writes one line of JSON.
pub fn write_json(output: &mut dyn Write, result: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *output, result)?;
    writeln!(output)
}

/// Writes the whole simulation if the extension is `json`, and otherwise its trajectories as CSV.
pub fn save_simulation(path: impl AsRef<Path>, simulation: &Simulation) -> Result<()> {
    let (header, columns): (Vec<_>, Vec<_>) = simulation.columns().into_iter().unzip();
    let rows = (0..simulation.time.len()).map(|i| columns.iter().map(|column| column[i]).collect::<Vec<_>>());
    save_result(path.as_ref(), simulation, &header, rows)
}

/// Writes the whole sweep if the extension is `json`, and otherwise its cells as CSV.
/// If it has every trial, each is a row, after the activation, method, dimension and rows of its cell.
pub fn save_sweep(path: impl AsRef<Path>, sweep: &Sweep) -> Result<()> {
    let rows = sweep.cells.iter().map(|cell| match cell.activation.formula().starts_with(['-', '+']) {
        // A spreadsheet would take the bare formula for one of its own.
        true => Ok(Cell { activation: format!("({})", cell.activation).parse()?, ..cell.clone() }),
        false => Ok(cell.clone()),
    });
    let cells = rows.collect::<oneuron::Result<Vec<_>>>()?;
    if sweep.trials.is_empty() {
        return save_result(path.as_ref(), sweep, &Cell::FIELDS, cells);
    }
    let header = [&["activation", "method", "dim", "rows"][..], &Ending::FIELDS].concat();
    let trials = sweep.trials.iter().filter_map(|ending| {
        let Cell { activation, method, dim, rows, .. } = cells.get(ending.cell)?;
        Some((activation, method, dim, rows, ending))
    });
    save_result(path.as_ref(), sweep, &header, trials)
}

fn save_result(
    path: &Path,
    whole: &impl Serialize,
    header: &[impl AsRef<[u8]>],
    rows: impl IntoIterator<Item: Serialize>,
) -> Result<()> {
    write_atomically(path, |file| match path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) {
        true => write_json(file, whole),
        false => write_csv(file, header, rows, &Runner::default()),
    })
}

/// Writes generated data in the format that the extension names: NPY (with the target last), NPZ, or else CSV.
pub fn save_synthetic(path: impl AsRef<Path>, data: &Synthetic, runner: &Runner) -> Result<()> {
    let (path, shape) = (path.as_ref(), data.matrix().map(|x| (x.rows(), x.columns()))?);
    let (x, y) =
        (ArrayView2::from_shape(shape, &data.x).expect("the matrix has this shape"), ArrayView1::from(&data.y));
    runner.stage("writing");
    write_atomically(path, |file| match path.extension().map(|end| end.to_ascii_lowercase()) {
        Some(extension) if extension == "npy" => write_npy(file, data, shape, runner),
        Some(extension) if extension == "npz" => {
            let mut archive = NpzWriter::new(Cursor::new(Vec::new()));
            archive.add_array("X", &x).and_then(|()| archive.add_array("y", &y)).map_err(io::Error::other)?;
            archive.finish().map_err(io::Error::other)?.get_ref().chunks(1 << 20).try_for_each(|bytes| {
                runner.check().map_err(io::Error::other)?;
                file.write_all(bytes)
            })
        }
        _ => {
            let header: Vec<&str> = data.truth.features.iter().map(String::as_str).chain(["y"]).collect();
            write_csv(file, &header, data.x.chunks(shape.1).zip(&data.y), runner)
        }
    })
}

/// One matrix, with the target last.
fn write_npy(
    mut file: &mut dyn Write,
    data: &Synthetic,
    (rows, dim): (usize, usize),
    runner: &Runner,
) -> io::Result<()> {
    let header =
        Header { type_descriptor: f64::type_descriptor(), layout: Layout::Standard, shape: vec![rows, dim + 1] };
    header.write(&mut file).map_err(io::Error::other)?;
    for (x, y) in data.x.chunks(dim).zip(&data.y) {
        runner.check().map_err(io::Error::other)?;
        file.write_all(bytemuck::cast_slice(x))?;
        file.write_all(&y.to_ne_bytes())?;
    }
    Ok(())
}
