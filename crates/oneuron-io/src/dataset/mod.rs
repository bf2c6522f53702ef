//! The rows of a fit: in memory, or read in parts for each pass.

mod block;
mod choice;
mod many;
mod spool;
mod stream;

use std::collections::BTreeMap;

use oneuron::data::Sharded;
use oneuron::model::{Label, Positions};
use oneuron::wording::printable;
use oneuron::{Data, Fit, Runner};

use crate::Selection;
use crate::cells::Cells;
use crate::column::Kind;
use crate::encoding::{Encoding, Remarks, decode_column, features};
use crate::error::{Fault, fault};
use crate::formats::text::BlankRows;
use crate::formats::{Columnar, for_each_part, read_parts};
use crate::survey::Survey;
use crate::table::{Opened, Source};
use block::Block;
use choice::{Choice, Request};
use stream::Stream;

pub use many::Datasets;

/// The inputs, the target and what each row stands for.
pub struct Dataset {
    storage: Storage,
    features: Vec<String>,
    /// The inputs that are not numbers, the units and the notes.
    encoding: Encoding,
    classes: Option<[Label; 2]>,
    positions: Option<Positions>,
    /// How the file was read, in words.
    pub description: String,
    /// The number of rows that were left out for a missing value.
    pub left_out: usize,
    /// The name of the target, as the table spells it.
    pub target: String,
}

enum Storage {
    Memory(Block),
    Streamed(Box<Sharded<Stream>>),
}

/// The rows, once they have been read.
struct Stored {
    storage: Storage,
    choice: Choice,
    left_out: usize,
    /// The missing values of each column, where they were counted.
    missing: Vec<usize>,
}

impl Dataset {
    pub(crate) fn new(table: Opened, selection: &Selection, runner: &Runner) -> Result<Self, Fault> {
        let Opened { header, source, notation, mut description, stored_width, mut notes } = table;
        let width = (!header.is_named).then(|| stored_width.unwrap_or(header.names.len()));
        let mut request = Request::new(header, selection, notation)?;
        notes.append(&mut request.plan.notes);
        runner.stage("reading");
        let Stored { storage, choice, left_out, missing } = store(source, request, &mut notes, runner)?;
        if matches!(storage, Storage::Streamed(_)) {
            description += ", streamed";
        }
        notes.extend(choice.encoding.notes.iter().cloned());
        notes.extend(choice.note_on_gaps(left_out, &missing));
        notes.extend(choice.notes_on_labels());
        let inputs = choice.wanted[..choice.inputs].iter().map(|wanted| wanted.place);
        let dataset = Self {
            storage,
            features: features(choice.input_fields()),
            positions: width.map(|width| Positions { width, inputs: inputs.collect() }),
            description: printable(&description),
            left_out,
            target: choice.target().name.clone(),
            classes: choice.target().levels().as_array().map(|levels| levels.clone().map(Label::Text)),
            encoding: Encoding {
                fields: choice.input_fields().iter().filter(|it| it.kind() != Some(Kind::Number)).cloned().collect(),
                units: choice.encoding.units,
                notes,
            },
        };
        dataset.data().map_err(|cause| fault!("{cause}"))?;
        Ok(dataset)
    }

    /// The data, ready to fit.
    pub fn data(&self) -> oneuron::Result<Data<'_>> {
        match &self.storage {
            Storage::Memory(block) => block.data()?.with_names(&self.features),
            Storage::Streamed(sharded) => sharded.data().with_names(&self.features),
        }
    }

    /// Gives the model of these data what it needs to read other tables, and puts the notes on them before its own.
    pub fn describe(&self, fit: &mut Fit) {
        self.encoding.describe(fit);
        fit.model.target = Some(self.target.clone());
        fit.model.positions = self.positions.clone();
        fit.model.classes = self.classes.clone();
    }

    /// Sentences on what was left out or merged, and on the columns of labels.
    pub fn notes(&self) -> &[String] {
        &self.encoding.notes
    }
}

/// Uses the rows where they lie if it can, streams them if they are too many, and otherwise gathers them.
fn store(source: Source, request: Request, notes: &mut Vec<String>, runner: &Runner) -> Result<Stored, Fault> {
    let wanted = request.wanted();
    let file: Box<dyn Columnar> = match source {
        Source::Text(text) => return gather(text.read(&wanted, BlankRows::Skipped, notes, runner)?, request, runner),
        Source::Columns(file) => file,
        Source::Arrays(arrays) => match arrays.span(&wanted[..request.plan.inputs], &request.notation, runner)? {
            Some(span) => {
                let choice = request.numbers();
                let storage = Storage::Memory(Block::in_place(arrays, span, &choice));
                return Ok(Stored { storage, choice, left_out: 0, missing: Vec::new() });
            }
            None => Box::new(arrays),
        },
    };
    if request.most_in_memory.is_some_and(|most| file.rows().saturating_mul(wanted.len()) > most) {
        stream(file, request, runner)
    } else {
        gather(read_parts(&*file, 0..file.heights().len(), &wanted, runner)?, request, runner)
    }
}

fn gather(mut cells: Cells, request: Request, runner: &Runner) -> Result<Stored, Fault> {
    cells.blank(&request.notation.missing_numbers());
    let (mut choice, is_kept) = request.choose(&Survey::of(&cells, runner)?)?;
    cells.retain_columns(&is_kept);
    choice.encoding.decode(&mut cells, &choice.notation)?;
    let gaps = cells.gaps(runner)?;
    let complete = gaps.is_complete.iter().filter(|&&is_complete| is_complete).count();
    choice.check_rows(complete, &gaps.in_column)?;

    let mut is_used = BTreeMap::new();
    choice.encoding.mark_levels(&cells, &gaps, &mut is_used);
    for k in choice.encoding.retain_levels(&is_used) {
        decode_column(&choice.encoding.fields[k], k, &mut cells, &choice.notation, &mut Remarks::default())?;
    }
    choice.check_classes()?;
    let left_out = cells.rows() - complete;
    let storage = Storage::Memory(Block::new(cells.into_array(&gaps), &choice, runner)?);
    Ok(Stored { storage, choice, left_out, missing: gaps.in_column })
}

fn stream(file: Box<dyn Columnar>, request: Request, runner: &Runner) -> Result<Stored, Fault> {
    let wanted = request.wanted();
    let marks = request.notation.missing_numbers();
    let survey_of = |mut cells: Cells| {
        cells.blank(&marks);
        Survey::of(&cells, runner)
    };
    // Plain numbers have their meaning at once. Anything else takes a pass over the rows.
    let mut survey = survey_of(read_parts(&*file, 0..1, &wanted, runner)?)?;
    if !survey.is_plain() || request.may_count_rows() {
        survey = Survey::default();
        for_each_part(&*file, &wanted, runner, |cells| survey_of(cells).map(|part| survey.add(&part)))?;
    }
    let (mut choice, _) = request.choose(&survey)?;

    // A level may stand only in rows that are left out.
    let mut missing = vec![0; choice.wanted.len()];
    if choice.lacks_values && choice.encoding.fields.iter().any(|field| field.kind().is_none()) {
        let mut is_used = BTreeMap::new();
        let mut complete = 0;
        for_each_part(&*file, &choice.wanted, runner, |mut cells| {
            let gaps = choice.decode(&mut cells, runner)?;
            missing.iter_mut().zip(&gaps.in_column).for_each(|(total, count)| *total += count);
            complete += gaps.is_complete.iter().filter(|&&is_complete| is_complete).count();
            choice.encoding.mark_levels(&cells, &gaps, &mut is_used);
            Ok(())
        })?;
        choice.check_rows(complete, &missing)?;
        choice.encoding.retain_levels(&is_used);
    }
    choice.check_classes()?;
    let rows = file.rows();
    let sharded = Sharded::new(Stream::new(file, choice.clone()), runner)?;
    let left_out = rows - sharded.data().rows();
    Ok(Stored { storage: Storage::Streamed(Box::new(sharded)), choice, left_out, missing })
}
