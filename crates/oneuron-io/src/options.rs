//! What a caller may say about a table, in place of the guesses.

use oneuron::data::Role;

use crate::column::{Convention, Notation};

/// How a file is read. Each `None` is guessed from its content.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The separator of cells. A space stands for any run of spaces and tabs.
    pub delimiter: Option<u8>,
    /// Whether a number such as `1,234` has a decimal comma.
    pub decimal_comma: Option<bool>,
    /// Whether a date such as `01/02/2024` has its day first.
    pub day_first: Option<bool>,
    /// More marks for a missing value, such as `-200`.
    pub missing: Vec<String>,
    /// The name of the text's encoding, such as `windows-1252`.
    pub encoding: Option<String>,
    /// Whether the first line that is read names the columns.
    pub header: Option<bool>,
    /// Lines to pass over at the start.
    pub skip: usize,
    /// The sheet of a workbook, which is otherwise the first visible one that has the columns.
    pub sheet: Option<String>,
}

impl Reading {
    pub(crate) fn notation(&self) -> Notation {
        Notation {
            decimal: self.decimal_comma.map(|is_comma| if is_comma { Convention::COMMA } else { Convention::POINT }),
            dates: self.day_first.map(|is_day| if is_day { Convention::DAY_FIRST } else { Convention::MONTH_FIRST }),
            missing: self.missing.iter().map(|mark| mark.trim().into()).collect(),
            ..Notation::default()
        }
    }
}

/// Which columns a fit takes.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The column to predict.
    pub target: String,
    /// The inputs. If there are none here, they are all the other columns.
    pub features: Vec<String>,
    /// Columns that are no inputs.
    pub exclude: Vec<String>,
    /// Inputs to take as labels, whatever they look like.
    pub categorical: Vec<String>,
    /// The columns that say what each row stands for, such as its weight.
    pub roles: Vec<(Role, String)>,
    /// Whether the target may be two labels, which stand for 0 and 1.
    pub allows_labels: bool,
    /// The most numbers to hold in memory, if the file can be streamed instead.
    pub most_in_memory: Option<usize>,
}

impl From<&str> for Selection {
    /// This target, and all other columns as inputs.
    fn from(target: &str) -> Self {
        Self { target: target.into(), ..Self::default() }
    }
}

/// How a table falls into many fits.
#[derive(Clone, Debug, Default)]
pub struct Parts {
    /// The columns whose labels tell the groups apart.
    pub by: Vec<String>,
    /// The targets, in place of that of the selection. `rest` stands for every column that has no other use; the input is
    /// then the first of them, unless some are named.
    pub targets: Vec<String>,
}
