//! The rows of many fits: in groups, or with several targets.

use std::collections::HashSet;
use std::ops::Range;

use oneuron::Runner;
use oneuron::batch::{Batch, Fits};
use oneuron::data::Role;
use oneuron::model::Positions;
use oneuron::wording::printable;

use super::choice::{Choice, Request};
use crate::array::Array;
use crate::cells::{Cells, Gaps};
use crate::design::Design;
use crate::encoding::{Encoding, features};
use crate::error::{Fault, fault};
use crate::formats::npy::Arrays;
use crate::formats::text::BlankRows;
use crate::formats::{Columnar, read_parts};
use crate::header::Header;
use crate::survey::{Labels, Survey};
use crate::table::{Opened, Source};
use crate::{Parts, Selection};

/// The inputs, the targets, and what each row stands for and belongs to.
pub struct Datasets {
    inputs: Design,
    /// An array, and the columns of it that are the targets.
    targets: (Array, Range<usize>),
    target_names: Vec<String>,
    roles: Vec<(Role, Array)>,
    groups: Option<Groups>,
    features: Vec<String>,
    encoding: Encoding,
    positions: Option<Positions>,
    /// How the file was read, in words.
    pub description: String,
}

struct Groups {
    of_row: Vec<usize>,
    by: Vec<String>,
    labels: Vec<Vec<String>>,
}

impl Datasets {
    pub(crate) fn new(table: Opened, selection: &Selection, parts: &Parts, runner: &Runner) -> Result<Self, Fault> {
        let Opened { header, source, notation, description, stored_width, mut notes } = table;
        let width = (!header.is_named).then(|| stored_width.unwrap_or(header.names.len()));
        let (selection, further) = columns(&header, selection, parts)?;
        let count = 1 + further.iter().filter(|(_, labels)| *labels == Labels::Never).count();
        let first = header.finder().find(&selection.target)?;
        let others = further[..count - 1].iter().map(|(place, _)| *place);
        let target_names = [first].into_iter().chain(others).map(|place| header.names[place].clone()).collect();
        let mut request = Request::with_further(header, &selection, notation, &further)?;
        notes.append(&mut request.plan.notes);
        runner.stage("reading");
        let (choice, array, places) = read(source, request, count, &mut notes, runner)?;

        let inputs = choice.inputs;
        let first_role = inputs + count + parts.by.len();
        notes.extend(choice.encoding.notes.iter().cloned());
        Ok(Self {
            inputs: Design::new(array.copy_of(&places[..inputs]), choice.input_fields(), runner)?,
            roles: choice.roles.iter().zip(&places[first_role..]).map(|(&role, &j)| (role, array.column(j))).collect(),
            groups: (!parts.by.is_empty()).then(|| Groups::new(&choice, &array, inputs + count..first_role)),
            targets: (array, places[inputs]..places[inputs] + count),
            target_names,
            features: features(choice.input_fields()),
            positions: width
                .map(|width| Positions { width, inputs: choice.wanted[..inputs].iter().map(|it| it.place).collect() }),
            encoding: Encoding { fields: choice.input_fields().into(), units: choice.encoding.units, notes },
            description: printable(&description),
        })
    }

    /// The rows, ready to fit.
    pub fn batch(&self) -> oneuron::Result<Batch<'_>> {
        let mut batch = Batch::new(self.inputs.matrix(), self.targets.0.matrix(self.targets.1.clone()))?;
        for (role, values) in &self.roles {
            batch = batch.with(*role, values.matrix(0..1))?;
        }
        if let Some(Groups { of_row, by, labels }) = &self.groups {
            batch = batch.with_groups(of_row, by.clone(), labels.clone())?;
        }
        batch.with_names(&self.features)?.with_targets(self.target_names.clone())
    }

    /// Gives the models of these rows what they need to read other tables.
    pub fn describe(&self, fits: &mut Fits) {
        self.encoding.describe_model(&mut fits.models.template);
        fits.models.template.positions = self.positions.clone();
    }

    /// Sentences on what was left out or merged.
    pub fn notes(&self) -> &[String] {
        &self.encoding.notes
    }
}

/// The selection of a fit to the first target, and the further columns: the other targets, and those of the groups.
fn columns(header: &Header, selection: &Selection, parts: &Parts) -> Result<(Selection, Vec<(usize, Labels)>), Fault> {
    let mut finder = header.finder();
    let by = finder.find_all(&parts.by)?;
    let mut features = finder.find_all(&selection.features)?;
    let targets = match &parts.targets[..] {
        [] => vec![finder.find(&selection.target)?],
        [only] if only == "rest" && !header.names.contains(only) => {
            let named = selection.roles.iter().map(|(_, name)| name).chain(&selection.exclude);
            let taken: HashSet<usize> =
                finder.find_all(named)?.into_iter().chain(by.clone()).chain(features.clone()).collect();
            let mut rest = header.columns().filter(|place| !taken.contains(place));
            if features.is_empty() {
                features.extend(rest.next());
            }
            rest.collect()
        }
        names => finder.find_all(names)?,
    };
    let mut seen = HashSet::new();
    if let Some(&twice) = targets.iter().chain(&by).find(|&&place| !seen.insert(place) || features.contains(&place)) {
        return Err(fault!(
            "column `{}` can be only one of an input, a target and a label of the groups",
            header.names[twice]
        ));
    }
    let Some((&first, others)) = targets.split_first() else { return Err(fault!("no column is left for a target")) };
    let name = |place: &usize| header.names[*place].clone();
    let selection = Selection {
        target: name(&first),
        features: features.iter().map(name).collect(),
        exclude: selection.exclude.iter().cloned().chain(others.iter().chain(&by).map(name)).collect(),
        allows_labels: false,
        ..selection.clone()
    };
    let further =
        others.iter().map(|&place| (place, Labels::Never)).chain(by.iter().map(|&place| (place, Labels::OfGroups)));
    Ok((selection, further.collect()))
}

/// The rows that lack no value but a target, and the place of each chosen column in their array. That is the file itself if
/// the `count` targets lie side by side in it.
fn read(
    source: Source,
    request: Request,
    count: usize,
    notes: &mut Vec<String>,
    runner: &Runner,
) -> Result<(Choice, Array, Vec<usize>), Fault> {
    let wanted = request.wanted();
    let in_parts = |file: &dyn Columnar| read_parts(file, 0..file.heights().len(), &wanted, runner);
    let mut cells: Cells = match source {
        Source::Text(text) => text.read(&wanted, BlankRows::Skipped, notes, runner)?,
        Source::Columns(file) => in_parts(&*file)?,
        Source::Arrays(arrays) if lies_in_place(&arrays, &request, count) => {
            return Ok((request.numbers(), arrays.into_first(), wanted.iter().map(|it| it.place).collect()));
        }
        Source::Arrays(arrays) => in_parts(&arrays)?,
    };
    cells.blank(&request.notation.missing_numbers());
    let (choice, is_kept) = request.choose(&Survey::of(&cells, runner)?)?;
    cells.retain_columns(&is_kept);
    choice.encoding.decode(&mut cells, &choice.notation)?;

    let mut gaps = Gaps { in_column: vec![0; cells.width], is_complete: vec![true; cells.rows()] };
    for k in (0..choice.inputs).chain(choice.inputs + count..cells.width) {
        for (_, is_complete) in cells.column(k).zip(&mut gaps.is_complete).filter(|pair| pair.0.is_nan()) {
            gaps.in_column[k] += 1;
            *is_complete = false;
        }
    }
    let complete = gaps.is_complete.iter().filter(|&&is_complete| is_complete).count();
    choice.check_rows(complete, &gaps.in_column)?;
    notes.extend(choice.note_on_gaps(cells.rows() - complete, &gaps.in_column));
    let places = (0..cells.width).collect();
    Ok((choice, cells.into_array(&gaps), places))
}

fn lies_in_place(arrays: &Arrays, request: &Request, count: usize) -> bool {
    let wanted = request.wanted();
    let are_neighbours = wanted[request.plan.inputs..][..count].array_windows().all(|[a, b]| a.place + 1 == b.place);
    let is_plain = wanted.iter().all(|it| !it.as_text && arrays.find(it.place).1 == it.place);
    are_neighbours && is_plain && request.notation.missing.is_empty()
}

impl Groups {
    /// The combinations of labels that stand in some decoded `columns`, in the order of those labels.
    fn new(choice: &Choice, array: &Array, columns: Range<usize>) -> Self {
        let fields = &choice.encoding.fields[columns.clone()];
        let codes = array.matrix(columns);
        let mut of_row = vec![0; array.rows];
        let mut labels = vec![Vec::new()];
        for (j, field) in fields.iter().enumerate() {
            let levels = field.levels();
            let order = in_order(levels);
            let mut ranks = vec![0; levels.len()];
            order.iter().enumerate().for_each(|(rank, &level)| ranks[level] = rank);
            // Each row first gets a key, and then the place of that among the distinct ones.
            for (i, group) in of_row.iter_mut().enumerate() {
                *group = *group * levels.len() + ranks[codes.get(i, j) as usize];
            }
            let mut distinct: Vec<usize> = of_row.chunk_by(usize::eq).map(|run| run[0]).collect();
            distinct.sort_unstable();
            distinct.dedup();
            for run in of_row.chunk_by_mut(usize::eq) {
                let place = distinct.partition_point(|&key| key < run[0]);
                run.fill(place);
            }
            let label =
                |key: &usize| [&labels[key / levels.len()][..], &levels[order[key % levels.len()]..][..1]].concat();
            labels = distinct.iter().map(label).collect();
        }
        Self { of_row, by: fields.iter().map(|field| field.name.clone()).collect(), labels }
    }
}

/// The places of some sorted `levels`: the numbers by their value, and then the rest.
fn in_order(levels: &[String]) -> Vec<usize> {
    let values: Vec<f64> = levels.iter().map(|level| level.parse().unwrap_or(f64::INFINITY)).collect();
    let mut order = Vec::from_iter(0..levels.len());
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}
