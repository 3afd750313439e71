//! Finds the row of names among a file's first rows, and the first row of data.

use csv::StringRecord;
use modefold::internal::{as_date, may_be_moment};
use modefold::table::parse_number;

use super::missing::is_missing_word;

/// The most rows of units, or of other notes on each column, below the names.
const MOST_UNIT_ROWS: usize = 4;
/// A shorter file does not show what its data is like, so its first row is names and the rest data.
const FEWEST_ROWS: usize = 8;

pub struct Header {
    /// `None` if the file has no names.
    pub names: Option<usize>,
    pub first_data: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Missing,
    Number,
    Date,
    Word,
}

fn cell(row: &StringRecord, column: usize) -> &str {
    row.get(column).unwrap_or_default().trim()
}

fn content(cell: &str) -> Content {
    match parse_number(cell) {
        Some(_) => Content::Number,
        None if is_missing_word(cell) => Content::Missing,
        None if may_be_moment(&as_date(cell)) => Content::Date,
        None => Content::Word,
    }
}

fn filled(row: &StringRecord) -> impl DoubleEndedIterator<Item = usize> {
    (0..row.len()).filter(|&column| !cell(row, column).is_empty())
}

/// `#` starts a comment, and `TOA5` the line in which a Campbell logger describes itself.
pub fn is_comment(row: &StringRecord) -> bool {
    cell(row, 0).starts_with('#') || cell(row, 0) == "TOA5"
}

/// The comments at the top. If every row starts so, they are data.
pub fn count_comments(rows: &[StringRecord]) -> usize {
    rows.iter().position(|row| !is_comment(row)).unwrap_or(0)
}

/// Whether the row's numbers are years in order, or count up evenly, as those in names do.
fn is_numbering(row: &StringRecord) -> bool {
    let numbers = Vec::from_iter(row.iter().filter_map(|cell| parse_number(cell.trim())));
    let are_years = numbers
        .iter()
        .all(|year| (1600.0..2300.0).contains(year) && year.fract() == 0.0);
    let is_even = |three: &[f64]| three[2] - three[1] == three[1] - three[0];
    (numbers.is_sorted_by(|a, b| a < b) || (are_years && numbers.is_sorted_by(|a, b| a > b)))
        && ((are_years && numbers.len() > 1)
            || (numbers.len() > 2 && numbers.windows(3).all(is_even)))
}

/// The later half of the rows, which is taken to be data.
struct Data<'a> {
    rows: &'a [StringRecord],
    /// What each column mostly has, apart from gaps.
    contents: Vec<Content>,
    /// The columns that most rows fill. The first is not among them, since row labels often have no name.
    usual: Vec<usize>,
    /// The most cells that a row fills.
    widest: usize,
}

impl<'a> Data<'a> {
    fn new(rows: &'a [StringRecord]) -> Self {
        let width = rows.iter().map(StringRecord::len).max().unwrap_or(0);
        let commonest = |column: usize| {
            let contents = Vec::from_iter(rows.iter().map(|row| content(cell(row, column))));
            let count = |wanted: &Content| contents.iter().filter(|&other| other == wanted).count();
            [Content::Number, Content::Date, Content::Word]
                .into_iter()
                .max_by_key(count)
                .unwrap_or(Content::Word)
        };
        let is_usual = |&column: &usize| {
            2 * rows
                .iter()
                .filter(|row| !cell(row, column).is_empty())
                .count()
                > rows.len()
        };
        Self {
            rows,
            contents: (0..width).map(commonest).collect(),
            usual: (1..width).filter(is_usual).collect(),
            widest: rows
                .iter()
                .map(|row| filled(row).count())
                .max()
                .unwrap_or(0),
        }
    }

    fn is_wide_enough(&self, row: &StringRecord) -> bool {
        filled(row).count() >= self.widest.min(2)
            && self
                .usual
                .iter()
                .all(|&column| !cell(row, column).is_empty())
    }

    fn has_width(&self, row: &StringRecord) -> bool {
        self.is_wide_enough(row) && filled(row).all(|column| column < self.contents.len())
    }

    fn recurs(&self, row: &StringRecord, column: usize) -> bool {
        self.rows
            .iter()
            .any(|other| cell(other, column) == cell(row, column))
    }

    /// Whether the row has words where the data has numbers and dates, and none of the data's labels.
    fn is_words(&self, row: &StringRecord) -> bool {
        let count = |usual: Content, found: Content| {
            let columns = (0..self.contents.len()).filter(|&column| self.contents[column] == usual);
            columns
                .filter(|&column| content(cell(row, column)) == found)
                .count()
        };
        let has_label =
            |column: usize| content(cell(row, column)) == Content::Word && self.recurs(row, column);
        let words = count(Content::Number, Content::Word) + count(Content::Date, Content::Word);
        // A unit may be 1.
        words > 2 * count(Content::Number, Content::Number)
            && count(Content::Date, Content::Date) == 0
            && !filled(row).any(has_label)
    }

    /// Whether the row has numbers, and each of its cells is like the others of its column.
    fn is_like(&self, row: &StringRecord) -> bool {
        let is_alike = |column: usize| match (content(cell(row, column)), self.contents.get(column))
        {
            (Content::Missing, _) | (Content::Date, Some(Content::Date)) => true,
            (Content::Word, Some(Content::Word)) => self.recurs(row, column),
            (Content::Number, Some(Content::Number)) => {
                let numbers = self
                    .rows
                    .iter()
                    .filter_map(|other| parse_number(cell(other, column)));
                let [low, high] = numbers.fold([f64::MAX, f64::MIN], |[low, high], value| {
                    [low.min(value), high.max(value)]
                });
                // The data is a later stretch, so a trend may have moved by a few ranges.
                let reach =
                    4.0 * (high - low) + (low.abs().max(high.abs())) * f64::from(low == high);
                parse_number(cell(row, column))
                    .is_some_and(|value| (low - reach..=high + reach).contains(&value))
            }
            _ => false,
        };
        let has_number = filled(row).any(|column| content(cell(row, column)) == Content::Number);
        // Among many columns, a few may have an outlier or a new label.
        let unlike = filled(row).filter(|&column| !is_alike(column)).count();
        has_number
            && !is_numbering(row)
            && !cell(row, 0).is_empty()
            && is_alike(0)
            && 4 * unlike < row.len()
    }
}

impl Header {
    /// `rows` are not blank. Each of `breaks` says whether a blank line comes before that row.
    pub fn find(rows: &[StringRecord], breaks: &[bool]) -> Self {
        let comments = count_comments(rows);
        let data = Data::new(&rows[(comments + rows.len()) / 2..]);
        let (early, is_long) = (
            0..(comments + rows.len()) / 2,
            rows.len() >= comments + FEWEST_ROWS,
        );
        let has_number = |row: usize| {
            rows[row]
                .iter()
                .any(|cell| parse_number(cell.trim()).is_some())
        };
        let has_no_units =
            |row: usize| filled(&rows[row]).all(|column| cell(&rows[row], column) == "-");
        let with_units = |names: usize| {
            let below = (names + 1..early.end).take(MOST_UNIT_ROWS);
            let units = below
                .take_while(|&row| is_long && (data.is_words(&rows[row]) || has_no_units(row)))
                .count();
            Self {
                names: Some(names),
                first_data: names + 1 + units,
            }
        };
        let first = |holds: &dyn Fn(&StringRecord) -> bool| {
            (comments..rows.len()).find(|&row| holds(&rows[row]))
        };
        let found = match (
            first(&|row| data.is_wide_enough(row)),
            first(&|row| data.has_width(row)),
        ) {
            (_, Some(exact)) if data.is_words(&rows[exact]) => exact,
            (found, _) => found.unwrap_or(0),
        };
        if !data.is_words(&rows[found]) && !is_numbering(&rows[found]) {
            // The names may be written as a comment.
            let commented = (0..comments)
                .rev()
                .take_while(|&row| data.has_width(&rows[row]))
                .last();
            if let Some(names) = commented {
                return with_units(names);
            } else if found > comments
                && has_number(found)
                && !has_number(found - 1)
                && filled(&rows[found - 1]).count() > 1
                && !breaks[found]
            {
                // Numbers right below a row of words are data with too many cells.
                return with_units(found - 1);
            } else if is_long && data.is_like(&rows[found]) {
                // Rows with gaps may come before the first full one.
                let above = (comments..found)
                    .rev()
                    .take_while(|&row| data.is_like(&rows[row]));
                return Self {
                    names: None,
                    first_data: above.last().unwrap_or(found),
                };
            }
        }
        // Pairs of keys and values have the width of a table of two columns.
        let is_pair = |row: usize| filled(&rows[row]).count() <= 2;
        let pairs = (found..early.end).take_while(|&row| data.widest == 2 && is_pair(row));
        let below_pairs = pairs
            .filter(|&row| breaks[row] && data.has_width(&rows[row]) && data.is_words(&rows[row]))
            .last();
        with_units(below_pairs.filter(|_| is_long).unwrap_or(found))
    }
}
