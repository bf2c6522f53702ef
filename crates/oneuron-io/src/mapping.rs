//! The rows of a table as a model's inputs, with exactly one result for each.

use std::collections::BTreeMap;

use oneuron::wording::{printable, quoted};
use oneuron::{Matrix, Model, Runner};

use crate::cells::{Cells, Wanted};
use crate::design::Design;
use crate::encoding::Encoding;
use crate::error::{Fault, fault};
use crate::formats::text::BlankRows;
use crate::formats::{Columnar, for_each_part};
use crate::table::{Opened, Source};

/// What came of each row of a table, in order.
pub struct Mapped<T> {
    /// The result for each row, or `None` if it lacks a value or has a label that the model does not know.
    pub results: Vec<Option<T>>,
    /// The columns that were kept, each with its name.
    pub kept: Vec<(String, Vec<String>)>,
    /// Sentences on the rows that have no result, and on how the table was read.
    pub notes: Vec<String>,
}

/// A missing value in the first `optional_count` columns reaches `work` as NaN. In any other, its row has no result.
pub(crate) fn map_rows<T>(
    table: Opened,
    model: &Model,
    optional_count: usize,
    keep: &[String],
    runner: &Runner,
    mut work: impl FnMut(Matrix) -> oneuron::Result<Vec<T>>,
) -> Result<Mapped<T>, Fault> {
    let Opened { header, source, notation, mut notes, .. } = table;
    let encoding = Encoding::of(model);
    let names: Vec<&str> = encoding.columns().collect();
    let mut finder = header.finder();
    let places = finder.matching(&names, model.positions.as_ref(), !model.categories.is_empty())?;
    let kept_places = finder.find_all(keep)?;
    notes.append(&mut finder.notes);
    let inputs = places.iter().zip(&encoding.fields).map(|(&place, it)| Wanted { place, as_text: it.kind().is_none() });
    let wanted: Vec<Wanted> = inputs.chain(kept_places.iter().map(|&place| Wanted { place, as_text: true })).collect();

    let mut results = Vec::new();
    let mut kept: Vec<_> = kept_places.iter().map(|&place| (header.names[place].clone(), Vec::new())).collect();
    let mut unseen = BTreeMap::new();
    let mut lacks_values = vec![false; names.len()];
    let mut units: BTreeMap<usize, String> =
        places.iter().enumerate().filter_map(|(k, place)| Some((k, header.units.get(place)?.clone()))).collect();
    let mut visit = |mut cells: Cells| {
        for (k, (_, texts)) in (names.len()..).zip(&mut kept) {
            texts.extend(texts_of(&cells, k));
        }
        cells.retain_columns(&Vec::from_iter((0..cells.width).map(|k| k < names.len())));
        cells.blank(&notation.missing_numbers());
        let remarks = encoding.decode(&mut cells, &notation)?;
        units.extend(remarks.units);
        for (k, sentence) in remarks.unseen {
            unseen.entry(k).or_insert(sentence);
        }
        let mut gaps = cells.gaps(runner)?;
        gaps.in_column[..optional_count].fill(0);
        for (row, is_complete) in gaps.is_complete.iter_mut().enumerate().filter(|pair| !*pair.1) {
            *is_complete = cells.is_complete_from(row, optional_count);
        }
        lacks_values.iter_mut().zip(&gaps.in_column).for_each(|(lacks, &count)| *lacks |= count > 0);
        let design = Design::new(cells.into_array(&gaps), &encoding.fields, runner)?;
        let mut values = work(design.matrix())?.into_iter();
        results.extend(gaps.is_complete.iter().map(|&is_complete| if is_complete { values.next() } else { None }));
        Ok(())
    };
    runner.stage("reading");
    match source {
        Source::Text(text) => visit(text.read(&wanted, BlankRows::Kept, &mut notes, runner)?)?,
        Source::Columns(file) => for_each_part(&*file, &wanted, runner, visit)?,
        Source::Arrays(arrays) => for_each_part(&arrays as &dyn Columnar, &wanted, runner, visit)?,
    }
    if results.is_empty() {
        return Err(fault!("the table has no rows"));
    }

    for (k, unit) in units {
        if let Some(fitted) = model.units.get(names[k]).filter(|&fitted| *fitted != unit) {
            notes.push(format!("`{}` is in {unit} here, but was in {fitted} in the fit.", names[k]));
        }
    }
    if let count @ 1.. = results.iter().filter(|result| result.is_none()).count() {
        let cause = if unseen.is_empty() { "a missing value" } else { "a missing value or a new label" };
        let columns: Vec<&str> = (0..names.len()).filter(|&k| lacks_values[k]).map(|k| names[k]).collect();
        notes.push(format!("{count} row(s) have {cause} in {}, and so get NaN.", quoted(&columns)));
        notes.extend(unseen.into_values().map(|sentence| format!("In {sentence}")));
    }
    Ok(Mapped { results, kept, notes: notes.iter().map(|note| printable(note)).collect() })
}

/// The cells of a column that was read as text.
fn texts_of(cells: &Cells, k: usize) -> Vec<String> {
    let mut texts = vec![String::new(); cells.rows()];
    if let Some(column) = cells.columns.get(&k) {
        let spellings: Vec<&String> = column.spellings.0.keys().collect();
        column.spelled().for_each(|(row, code)| texts[row].clone_from(spellings[code]));
    }
    texts
}
