//! A weighted mean of several completions, whose weights may differ by kind of gap and by slice.

use super::{CompletionParams, Part};
use crate::data::{GapKind, Indexer, KINDS};

impl Part {
    pub(crate) fn alone(params: CompletionParams) -> Self {
        Self {
            weight: 1.0,
            except: Vec::new(),
            params,
        }
    }

    pub(crate) fn greatest_weight(&self) -> f64 {
        let exceptions = self.except.iter().map(|exception| exception.weight);
        exceptions.fold(self.weight, f64::max)
    }
}

impl CompletionParams {
    /// Builds the settings of a blend of one or more parts.
    pub(crate) fn blending(parts: Vec<Part>) -> Self {
        Self {
            blend: if parts.len() > 1 {
                parts.clone()
            } else {
                Vec::new()
            },
            ..parts[0].params.clone()
        }
    }

    /// Returns the parts to fit. The bounds that were given apply to every part.
    pub(crate) fn parts(&self) -> Vec<Part> {
        let Self {
            bounds,
            at_least,
            at_most,
            ..
        } = *self;
        let unblended = Self {
            blend: Vec::new(),
            schema: None,
            ..self.clone()
        };
        let bounded = |part: &Part| Part {
            params: Self {
                bounds,
                at_least,
                at_most,
                column_bounds: self.column_bounds.clone(),
                ..part.params.clone()
            },
            ..part.clone()
        };
        let parts: Vec<Part> = self.blend.iter().map(bounded).collect();
        match parts.first() {
            Some(heaviest) if heaviest.params == unblended => parts,
            _ => vec![Part::alone(unblended)],
        }
    }
}

/// Looks up one part's weight in a cell.
pub(crate) struct PartWeights {
    indexer: Indexer,
    /// The mode that has exceptions, with each slice's row of the table.
    slices: Option<(usize, Vec<usize>)>,
    /// The first row is for the slices without exceptions.
    table: Vec<[f64; KINDS]>,
}

impl PartWeights {
    pub fn new(part: &Part, shape: &[usize]) -> Self {
        let (mut table, mut slices) = (vec![[part.weight; KINDS]], None);
        for exception in part
            .except
            .iter()
            .filter(|exception| exception.slice.is_none())
        {
            table[0][exception.gap as usize] = exception.weight;
        }
        for exception in &part.except {
            let exists =
                |&[mode, index]: &[usize; 2]| shape.get(mode).is_some_and(|&size| index < size);
            let Some([mode, index]) = exception.slice.filter(exists) else {
                continue;
            };
            let (first_mode, rows) = slices.get_or_insert_with(|| (mode, vec![0; shape[mode]]));
            if *first_mode == mode {
                if rows[index] == 0 {
                    rows[index] = table.len();
                    table.push(table[0]);
                }
                table[rows[index]][exception.gap as usize] = exception.weight;
            }
        }
        Self {
            indexer: Indexer::new(shape),
            slices,
            table,
        }
    }

    #[inline]
    pub fn at(&self, cell: usize, kind: GapKind) -> f64 {
        let index = |&(mode, _): &(usize, _)| self.indexer.index(cell, mode);
        self.in_slice(self.slices.as_ref().map_or(0, index), kind)
    }

    /// `index` is along the mode that has exceptions, if any has.
    #[inline]
    pub fn in_slice(&self, index: usize, kind: GapKind) -> f64 {
        let row = self.slices.as_ref().map_or(0, |(_, rows)| rows[index]);
        self.table[row][kind as usize]
    }
}
