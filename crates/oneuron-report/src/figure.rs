//! A chart, apart from how it is drawn.

use oneuron::model::Clock;
use oneuron::{Error, Result};
use serde::{Deserialize, Serialize};

pub(crate) type Points = Vec<[f64; 2]>;

/// One chart of a [`Document`](crate::Document).
#[derive(Clone, Serialize, Deserialize)]
pub struct Figure {
    /// A name for its file, distinct within the document.
    pub name: String,
    pub(crate) title: String,
    pub(crate) axes: [Axis; 2],
    pub(crate) layers: Vec<Layer>,
    pub(crate) size: Size,
}

/// The width and the height of a figure, in pixels, which are points in a PDF. It parses from `600x420`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Size(pub(crate) [f64; 2]);

impl Size {
    /// Fails unless a chart fits in it, and a sheet of such charts fits in memory.
    pub fn new(width: f64, height: f64) -> Result<Self> {
        match [width, height].iter().all(|side| (200.0..=2000.0).contains(side)) {
            true => Ok(Self([width, height])),
            false => Err(Error::Invalid("each side of a figure must be from 200 to 2000 pixels".into())),
        }
    }
}

impl Default for Size {
    fn default() -> Self {
        Self([600.0, 420.0])
    }
}

impl std::str::FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let sides = text.split_once(['x', '×']).and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()));
        let (width, height) =
            sides.ok_or_else(|| Error::Invalid("a size has the form WIDTHxHEIGHT, as 600x420 has".into()))?;
        Self::new(width, height)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Axis {
    pub label: String,
    /// The ends, if they are not those of the data.
    pub range: Option<[f64; 2]>,
    pub is_log: bool,
    /// Whether a log axis has a place for 0, beyond its lowest value.
    #[serde(default)]
    pub shows_zero: bool,
    /// How its values count time, if they do.
    pub clock: Option<Clock>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Layer {
    Series {
        mark: Mark,
        colour: Colour,
        label: String,
        points: Points,
    },
    /// Each place with its lower and upper end.
    Band {
        colour: Colour,
        spans: Vec<[f64; 3]>,
    },
    /// The same, as error bars.
    Bars {
        colour: Colour,
        spans: Vec<[f64; 3]>,
    },
    /// `heights[j][i]` stands at `(x[i], y[j])`.
    Contours {
        x: Vec<f64>,
        y: Vec<f64>,
        heights: Vec<Vec<f64>>,
    },
    /// A dashed line from the bottom to the top.
    Divide {
        at: f64,
        colour: Colour,
        label: String,
    },
    /// Each place with its step.
    Arrows(Vec<[f64; 4]>),
    /// A grid of shares from 0 to 1, with the first row at the bottom.
    Shares {
        columns: Vec<String>,
        rows: Vec<String>,
        shares: Vec<Vec<f64>>,
    },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mark {
    Line,
    Dashes,
    /// Many small dots.
    Cloud,
    /// A few large dots.
    Dots,
    /// Dots on stalks from the bottom.
    Stems,
}

/// A place in the palette.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Colour(pub usize);

impl Colour {
    pub const BLUE: Self = Self(0);
    pub const RED: Self = Self(1);
    pub const GREEN: Self = Self(2);
    pub const BLACK: Self = Self(6);
    pub const GREY: Self = Self(7);
}

impl Axis {
    pub fn log(label: &str) -> Self {
        Self { is_log: true, ..label.into() }
    }

    pub fn between(label: &str, low: f64, high: f64) -> Self {
        Self { range: Some([low, high]), ..label.into() }
    }
}

impl From<&str> for Axis {
    fn from(label: &str) -> Self {
        Self { label: label.into(), ..Self::default() }
    }
}

impl Figure {
    pub(crate) fn new(
        name: impl Into<String>,
        title: impl Into<String>,
        x: impl Into<Axis>,
        y: impl Into<Axis>,
    ) -> Self {
        Self {
            name: name.into(),
            title: title.into(),
            axes: [x.into(), y.into()],
            layers: Vec::new(),
            size: Size::default(),
        }
    }

    pub(crate) fn named(self, name: &str, title: &str) -> Self {
        Self { name: name.into(), title: title.into(), ..self }
    }

    pub(crate) fn layer(mut self, layer: Layer) -> Self {
        self.layers.push(layer);
        self
    }

    /// Adds a series, which is in the legend unless its label is empty.
    pub(crate) fn with(
        self,
        mark: Mark,
        colour: Colour,
        label: &str,
        points: impl IntoIterator<Item = [f64; 2]>,
    ) -> Self {
        self.layer(Layer::Series { mark, colour, label: label.into(), points: points.into_iter().collect() })
    }
}

pub(crate) fn pairs(x: &[f64], y: &[f64]) -> Points {
    x.iter().zip(y).map(|(&x, &y)| [x, y]).collect()
}

/// The least and the greatest of the finite values.
pub(crate) fn extent(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let finite = values.into_iter().filter(|value| value.is_finite());
    finite.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
}
