//! How a table is read: its layout, and the kind of each column.

use serde::{Deserialize, Serialize};

use super::choice;
use crate::text::strings::listed;

choice! {
    /// What a column holds, which decides how it is modelled and what its fills can be.
    Kind as "kind" {
        /// Any number. Where this kind is given, no value counts as a code or as wild.
        Real = "real",
        /// Whole numbers.
        Integer = "integer",
        /// A few whole numbers. A fill is one of them.
        Ordinal = "ordinal",
        /// Labels that repeat. A fill is the likeliest.
        Category = "category",
        /// Text or whole numbers that seldom repeat. It is never a feature, and never filled.
        Identifier = "identifier",
        /// Tells the series apart. It is filled only where the rows around leave one answer.
        Key = "key",
        /// A time, or a part of one. It is filled only where the rows around leave one answer.
        Time = "time",
        /// Degrees from 0 to 360, which are modelled as their sine and cosine.
        Angle = "angle",
        /// A running total. Its increments are modelled, and add up across each gap.
        Cumulative = "cumulative",
    }
}

impl Kind {
    /// Whether the column is of numbers that are modelled.
    pub(crate) fn is_measure(self) -> bool {
        use Kind::*;
        !matches!(self, Category | Identifier | Key | Time)
    }
}

choice! {
    /// How a table's rows become a tensor.
    Layout as "layout" {
        /// Rows by columns, in which the order of the rows means nothing.
        Rows = "rows",
        /// The modes of the index, then time if there is one, then the columns.
        Tensor = "tensor",
        /// Series on their own clocks, which stay a row for each reading.
        Ragged = "ragged",
        /// One series, whose time is the order of the rows.
        RowOrder = "row-order",
        /// A series in each row, whose times are the names of the columns.
        Header = "header",
    }
}

/// How a simple fill uses the other rows of a group.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Smoother {
    /// Their mean.
    Mean,
    /// A line between the nearest observation on each side.
    Line,
    /// The mean of the nearest few on each side.
    Window,
}

/// What orders the rows of a group.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Along {
    Rows,
    Time,
    Column(usize),
}

/// A fill from the same column's other rows. Columns are counted as in the schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SimpleFill {
    pub smoother: Smoother,
    /// The columns whose values a group shares.
    pub within: Vec<usize>,
    /// A mean has no order.
    pub along: Option<Along>,
}

/// One column of a [`Schema`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct ColumnSchema {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: Kind,
    /// Whether no value counts as a code or as wild.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) as_given: bool,
    /// Whether an ordinal column is modelled as a category.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unordered: bool,
    /// Whether a simple fill gave its labels, since the model's were wrong more often.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) voted: bool,
    /// Whether it stays blank in a series that has no value of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) blank_if_lacking: bool,
    /// The simple fills that are combined into the guess from which its departures are modelled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) first_guess: Vec<SimpleFill>,
}

impl ColumnSchema {
    pub(crate) fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.into(),
            kind,
            as_given: false,
            unordered: false,
            voted: false,
            blank_if_lacking: false,
            first_guess: Vec::new(),
        }
    }
}

/// How a table was read. A report's settings have it, so that they read the table alike again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schema {
    /// Every column, from left to right.
    pub columns: Vec<ColumnSchema>,
    /// The columns that together give each row's time.
    pub time: Vec<String>,
    /// The columns that tell the series apart.
    pub index: Vec<String>,
    /// How the rows become a tensor.
    pub layout: Layout,
    /// The names of that tensor's modes.
    pub modes: Vec<String>,
    /// Whether the layout and first guesses were chosen on held-out cells, and gaps were deduced.
    #[serde(rename = "validated")]
    pub(crate) is_validated: bool,
    /// Whether the order of the rows may inform their fills.
    #[serde(rename = "ordered")]
    pub(crate) is_ordered: bool,
}

impl Schema {
    /// The layout in words, such as `a series for each country, along year`.
    pub fn describe_layout(&self) -> String {
        let (index, time) = (self.index.join(" and "), self.time.join(", "));
        match self.layout {
            Layout::Rows => "rows with no time or index".into(),
            Layout::RowOrder => "one series, in the order of the rows".into(),
            Layout::Header => "a series in each row, along the names of the columns".into(),
            _ if time.is_empty() => format!("indexed by {index}"),
            _ if index.is_empty() => format!("one series, along {time}"),
            Layout::Ragged => format!("a series for each {index}, along its own {time}"),
            Layout::Tensor => format!("a series for each {index}, along {time}"),
        }
    }

    /// The columns of each kind, such as `real: pressure, wind; category: site`.
    pub fn describe_kinds(&self) -> String {
        let of_kind = |&kind: &Kind| {
            let columns = self.columns.iter().filter(|column| column.kind == kind);
            let names = columns.map(|column| column.name.as_str());
            let names: Vec<&str> = names.filter(|name| !name.is_empty()).collect();
            (!names.is_empty()).then(|| format!("{kind}: {}", listed(&names)))
        };
        Vec::from_iter(Kind::ALL.iter().filter_map(of_kind)).join("; ")
    }

    /// The chief source of each column's first guess, such as `the mean within school: score`.
    pub fn describe_guesses(&self) -> String {
        let name = |at: &usize| self.columns.get(*at).map_or("", |column| &column.name);
        let mut sources: Vec<(String, Vec<&str>)> = Vec::new();
        for column in &self.columns {
            let Some(fill) = column.first_guess.first() else {
                continue;
            };
            let mut source = match fill.along {
                None => "the mean".into(),
                Some(Along::Rows) => "nearby rows".into(),
                Some(Along::Time) => "nearby times".into(),
                Some(Along::Column(at)) => format!("rows of a similar {}", name(&at)),
            };
            if !fill.within.is_empty() {
                let keys = Vec::from_iter(fill.within.iter().map(name));
                source += &format!(" within {}", keys.join(" and "));
            }
            match sources.iter_mut().find(|known| known.0 == source) {
                Some(known) => known.1.push(&column.name),
                None => sources.push((source, vec![&column.name])),
            }
        }
        let line = |(source, names): &(String, Vec<&str>)| format!("{source}: {}", listed(names));
        Vec::from_iter(sources.iter().map(line)).join("; ")
    }
}
