//! The names of a table's columns, and which columns a job needs.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::IndexSet;
use oneuron::data::default_name;
use oneuron::model::Positions;
use oneuron::wording::{quoted, suggestion};

use crate::Selection;
use crate::column::folded;
use crate::error::{Fault, fault};
use crate::survey::Labels;

/// The most columns in a table.
pub(crate) const MAX_COLUMNS: usize = 1_000_001;

#[derive(Default)]
pub(crate) struct Header {
    pub names: Vec<String>,
    /// Whether the file gave the names.
    pub is_named: bool,
    /// The unit of each column that has one.
    pub units: BTreeMap<usize, String>,
    /// The columns that label the rows, as the index of a DataFrame does. They are inputs only on request.
    pub row_labels: Vec<usize>,
    /// The columns that the file declares categorical.
    pub categorical: Vec<usize>,
}

/// The columns of a fit: the inputs, the target, and then each role's.
pub(crate) struct Plan {
    pub places: Vec<usize>,
    pub labels: Vec<Labels>,
    pub inputs: usize,
    pub notes: Vec<String>,
}

/// The names that a job looks for. They show which line of a text is its header, and which sheet is meant.
pub(crate) struct Sought(HashSet<String>);

impl Sought {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        /// More names would decide nothing that these do not.
        const MOST: usize = 100;
        Self(names.into_iter().take(MOST).map(key).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(&key(name))
    }

    /// How many of them are among these names, apart from numbers that could be the place of a column.
    pub fn count_among(&self, names: &[String]) -> usize {
        let found: HashSet<&String> = names.iter().filter_map(|name| self.0.get(&key(name))).collect();
        found.iter().filter(|name| !name.parse().is_ok_and(|place: usize| place < names.len())).count()
    }
}

/// The same for names that differ only in case, in their form of Unicode, or by the `#` of a comment.
fn key(name: &str) -> String {
    let name = name.trim().trim_prefix('#').trim_start();
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric()) { name.to_ascii_lowercase() } else { folded(name) }
}

impl Header {
    pub fn numbered(width: usize) -> Self {
        Self { names: (0..width.min(MAX_COLUMNS + 1)).map(default_name).collect(), ..Self::default() }
    }

    /// Columns without a name are named by their number. At the left, they label the rows.
    pub fn named(mut names: Vec<String>) -> Self {
        let mut row_labels: Vec<usize> = (0..names.len()).take_while(|&j| names[j].is_empty()).collect();
        // What pandas and Dask call an index that had no name.
        let is_index =
            |name: &str| name == "Unnamed: 0" || name.starts_with("__index_level_") || name == "__null_dask_index__";
        row_labels.extend((0..names.len()).filter(|&j| is_index(&names[j])));
        for (j, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = format!("column {}", j + 1);
        }
        Self { names, is_named: true, row_labels, ..Self::default() }
    }

    /// The columns that do not label the rows.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|j| !self.row_labels.contains(j))
    }

    pub fn finder(&self) -> Finder<'_> {
        let mut places = HashMap::new();
        for (j, name) in self.names.iter().enumerate() {
            places.entry(name.as_str()).and_modify(|place| *place = None).or_insert(Some(j));
        }
        Finder { header: self, places, notes: Vec::new() }
    }

    pub fn plan(&self, selection: &Selection) -> Result<Plan, Fault> {
        let mut finder = self.finder();
        let target = finder.find(&selection.target)?;
        let roles = finder.find_all(selection.roles.iter().map(|(_, name)| name))?;
        let features = finder.find_all(&selection.features)?;
        let excluded: HashSet<usize> = finder.find_all(&selection.exclude)?.into_iter().collect();
        let mut declared: HashSet<usize> = finder.find_all(&selection.categorical)?.into_iter().collect();
        declared.extend(&self.categorical);
        if features.contains(&target) || roles.contains(&target) {
            let target = &selection.target;
            return Err(fault!("the target `{target}` cannot be an input too, nor say what a row stands for"));
        }
        let mut places: Vec<usize> = if features.is_empty() {
            self.columns().filter(|j| *j != target && !roles.contains(j)).collect()
        } else {
            IndexSet::<usize>::from_iter(features).into_iter().collect()
        };
        places.retain(|j| !excluded.contains(j));
        places.iter().try_for_each(|&j| finder.find(&self.names[j]).map(drop))?;

        let inputs = places.len();
        let of_input = |j: &usize| if declared.contains(j) { Labels::Declared } else { Labels::IfWords };
        let mut labels: Vec<Labels> = places.iter().map(of_input).collect();
        labels.push(if selection.allows_labels { Labels::IfWords } else { Labels::Never });
        labels.extend(roles.iter().map(|_| Labels::Never));
        places.push(target);
        places.extend(roles);
        let mut notes = finder.notes;
        let is_passed_over = |j: &&usize| !places.contains(j) && !excluded.contains(j) && selection.features.is_empty();
        let passed_over: Vec<&String> =
            self.row_labels.iter().filter(is_passed_over).map(|&j| &self.names[j]).collect();
        if !passed_over.is_empty() {
            notes.push(format!(
                "{} labels the rows, so it is no input unless `--features` names it.",
                quoted(&passed_over)
            ));
        }
        Ok(Plan { places, labels, inputs, notes })
    }
}

/// Finds columns by name.
pub(crate) struct Finder<'a> {
    header: &'a Header,
    /// The place of each name, or `None` for a name that stands twice.
    places: HashMap<&'a str, Option<usize>>,
    /// Sentences on the names that were spelled otherwise.
    pub notes: Vec<String>,
}

impl Finder<'_> {
    /// Without names, a column is `x3` or `3`, or `y` for the last.
    pub fn find(&mut self, name: &str) -> Result<usize, Fault> {
        let Header { names, is_named, .. } = self.header;
        let name = if self.places.contains_key(name) { name } else { name.trim() };
        match (self.places.get(name), name.parse()) {
            (Some(place), _) => place.ok_or_else(|| fault!("two columns are named `{name}`")),
            (None, Ok(place)) if !is_named && place < names.len() => Ok(place),
            (None, _) if !is_named && name == "y" => Ok(names.len() - 1),
            (None, _) => self.find_alike(name),
        }
    }

    pub fn find_all<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) -> Result<Vec<usize>, Fault> {
        names.into_iter().map(|name| self.find(name)).collect()
    }

    fn find_alike(&mut self, name: &str) -> Result<usize, Fault> {
        let names = &self.header.names;
        let wanted = key(name);
        let alike: Vec<usize> = (0..names.len()).filter(|&j| key(&names[j]) == wanted).collect();
        let &[place] = &alike[..] else { return Err(fault!("there is no column `{name}`{}", self.hint(name))) };
        self.notes.push(format!("The column `{}` is taken for `{name}`.", names[place]));
        Ok(place)
    }

    fn hint(&self, name: &str) -> String {
        let Header { names, is_named, .. } = self.header;
        match suggestion(name, names.iter().map(String::as_str)) {
            _ if !is_named => {
                format!("; the table has no header, so count from 0 to {}, or give `y` for the last", names.len() - 1)
            }
            near if !near.is_empty() => near,
            _ => format!("; the columns are {}", quoted(names)),
        }
    }

    /// The places of a model's columns: by name, or by position if either side has no names.
    pub fn matching(
        &mut self,
        needed: &[&str],
        positions: Option<&Positions>,
        has_labels: bool,
    ) -> Result<Vec<usize>, Fault> {
        let number = |name: &&str| name.strip_prefix('x')?.parse().ok().filter(|&k| k < needed.len());
        let numbers: Option<Vec<usize>> = needed.iter().map(number).collect();
        let shares_a_name = needed.iter().any(|name| self.places.contains_key(name));
        if self.header.is_named && (numbers.is_none() || shares_a_name) {
            let places: Vec<usize> = needed.iter().map(|name| self.find(name)).collect::<Result<_, _>>()?;
            // `a` must not stand in for `A` where the model needs both.
            let mut taken = HashSet::new();
            return match places.iter().position(|place| !taken.insert(place)) {
                Some(k) => Err(fault!("the model needs two columns named like `{}`, but there is one", needed[k])),
                None => Ok(places),
            };
        }
        let mut columns: Vec<usize> = self.header.columns().collect();
        if let Some(positions) = positions.filter(|positions| positions.width == columns.len()) {
            columns = positions.inputs.iter().filter_map(|&j| columns.get(j).copied()).collect();
        }
        // Columns of labels come last in a model, so their names alone would say where they stood.
        if columns.len() != needed.len() || numbers.is_none() && has_labels {
            let (need, have) = (needed.len(), columns.len());
            return Err(fault!(
                "without names to match, the table must have exactly the model's {need} column(s), but it has {have}"
            ));
        }
        Ok(numbers.map_or_else(|| columns.clone(), |numbers| numbers.iter().map(|&k| columns[k]).collect()))
    }
}
