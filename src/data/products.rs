//! Features that are products of a table's columns.
//!
//! A category multiplies by an indicator for each of its labels. As in R, its first label is left out if the
//! product without that category is a feature too, since that one then stands for it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::term::{Term, spell_product};
use super::{Encoder, Features, Tasks};
use crate::error::{Error, Result};
use crate::memory::admit_bytes;

/// A product of categories has a feature for each combination of their labels, and a linear fit takes the cube.
const MOST_PRODUCTS: usize = 2000;

/// One feature: a product of numbers, in the rows that have some labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Product {
    name: String,
    /// Places among the inputs' numbers; and among their categories, with a place among each one's labels.
    numbers: Vec<usize>,
    labels: Vec<[usize; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Products {
    /// The numbers of the table before the products, and its categories that are in one.
    pub inputs: Encoder,
    /// The columns that are not features themselves.
    hidden: Vec<String>,
    products: Vec<Product>,
}

fn sorted(factors: &[String]) -> Vec<String> {
    let mut sorted = factors.to_vec();
    sorted.sort();
    sorted
}

impl Products {
    /// `is_derived` says which columns come from others, as a date's month does. Those stay.
    pub fn fit(table: &Tasks, terms: &[String], is_derived: impl Fn(&str) -> bool) -> Result<Self> {
        let categories = table.categories.iter().map(|column| &column.name);
        let names = BTreeSet::from_iter(
            table
                .feature_names
                .iter()
                .chain(categories)
                .map(String::as_str),
        );
        let (mut listed, mut wanted) = (BTreeSet::from([Vec::new()]), Vec::new());
        for text in terms {
            let term = Term::parse(text, |name| names.contains(name).then(|| name.into()))?;
            let is_new =
                |factors: &Vec<String>| listed.insert(sorted(factors)) && factors.len() > 1;
            wanted.extend(term.products().into_iter().filter(is_new));
        }
        let is_factor = |name: &String| wanted.iter().any(|factors| factors.contains(name));
        let labelled = Vec::from_iter(
            table
                .categories
                .iter()
                .filter(|column| is_factor(&column.name)),
        );
        let is_hidden =
            |name: &&&str| !is_derived(name) && !listed.contains(&vec![name.to_string()]);
        let mut products = Self {
            inputs: Encoder::fit(table, &Vec::from_iter(0..table.rows()), &labelled, false),
            hidden: names
                .iter()
                .filter(is_hidden)
                .map(|&name| name.into())
                .collect(),
            products: Vec::new(),
        };
        for factors in &wanted {
            products.add(table, factors, &listed)?;
        }
        Ok(products)
    }

    /// Adds a feature for each combination of labels that occurs.
    fn add(
        &mut self,
        table: &Tasks,
        factors: &[String],
        listed: &BTreeSet<Vec<String>>,
    ) -> Result<()> {
        let Encoder {
            numeric,
            categories,
            ..
        } = &self.inputs;
        let refuse = |allowed: &str| {
            Error::argument("features", format!("{:?}", spell_product(factors)), allowed)
        };
        let place = |name: &String| numeric.iter().position(|known| known == name);
        let numbers = Vec::from_iter(factors.iter().filter_map(place));
        let mut columns = Vec::new();
        for (at, (name, labels)) in categories.iter().enumerate() {
            let others = Vec::from_iter(factors.iter().filter(|factor| *factor != name).cloned());
            match factors.len() - others.len() {
                0 => {}
                1 => {
                    let first = usize::from(listed.contains(&sorted(&others)));
                    columns.push((at, first, table.labelled(name)?.places_in(labels)));
                }
                _ => return Err(refuse(&format!("without a power of the category {name:?}"))),
            }
        }
        let combination = |row: usize| {
            let labels = columns.iter().map(|(at, first, place_of)| {
                Some([*at, place_of(row).filter(|place| place >= first)?])
            });
            labels.collect::<Option<Vec<_>>>()
        };
        for labels in BTreeSet::from_iter((0..table.rows()).filter_map(combination)) {
            let spell =
                |name: &String| match labels.iter().find(|[at, _]| categories[*at].0 == *name) {
                    Some(&[at, label]) => format!("{name}={}", categories[at].1[label]),
                    None => name.clone(),
                };
            self.products.push(Product {
                name: spell_product(&Vec::from_iter(factors.iter().map(spell))),
                numbers: numbers.clone(),
                labels,
            });
        }
        match self.products.len() > MOST_PRODUCTS {
            true => Err(refuse(&format!(
                "smaller, since products are limited to {MOST_PRODUCTS} features"
            ))),
            false => Ok(()),
        }
    }

    /// The table with the products, and without the hidden columns. A new label counts as the average one.
    pub fn apply(&self, table: &Tasks) -> Result<Tasks> {
        let inputs = &self.inputs;
        let sources = table.locate(inputs.numeric.iter())?;
        let mut columns = Vec::new();
        for ((name, labels), (_, indicators)) in inputs.categories.iter().zip(inputs.indicators()) {
            columns.push((
                table.labelled(name)?.places_in(labels),
                &inputs.centres[indicators],
            ));
        }
        let is_shown = |name: &String| !self.hidden.contains(name);
        let (mut names, mut places) = (Vec::new(), Vec::new());
        for name in &table.feature_names {
            places.push(is_shown(name).then_some(names.len()));
            names.extend(is_shown(name).then(|| name.clone()));
        }
        let (first, shape) = (
            names.len(),
            [table.rows(), names.len() + self.products.len()],
        );
        let what = || format!("{} products on {} rows", self.products.len(), table.rows());
        admit_bytes(what, 8.0 * (self.products.len() * table.rows()) as f64)?;
        let features = Features::from_rows(table.features.is_sparse(), shape, |row, put| {
            table.features.visit_row(row, |column, value| {
                places[column]
                    .into_iter()
                    .for_each(|place| put(place, value))
            });
            let indicator = |&[at, label]: &[usize; 2]| {
                let (place_of, shares) = &columns[at];
                place_of(row).map_or(shares[label], |place| f64::from(place == label))
            };
            for (place, product) in (first..).zip(&self.products) {
                let numbers = product
                    .numbers
                    .iter()
                    .map(|&at| table.features.get(row, sources[at]));
                put(
                    place,
                    numbers
                        .chain(product.labels.iter().map(indicator))
                        .product(),
                );
            }
        });
        let mut derived = table.with_features(features);
        names.extend(self.products.iter().map(|product| product.name.clone()));
        derived.feature_names = names;
        derived.categories.retain(|column| is_shown(&column.name));
        derived.check_names()?;
        derived.check_sizes()?;
        Ok(derived)
    }

    /// Whether the fields agree with one another. Those of a damaged file may not.
    pub fn is_consistent(&self) -> bool {
        let Encoder {
            numeric,
            categories,
            ..
        } = &self.inputs;
        let is_known = |&[at, label]: &[usize; 2]| {
            categories
                .get(at)
                .is_some_and(|column| label < column.1.len())
        };
        let is_sound = |product: &Product| {
            product.numbers.iter().all(|&at| at < numeric.len())
                && product.labels.iter().all(is_known)
        };
        self.inputs.is_consistent() && self.products.iter().all(is_sound)
    }
}
