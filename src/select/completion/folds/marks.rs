//! Which of a sample's observations the current fold hides, and which any fold has hidden.

use crate::data::GapKind;
use crate::select::completion::sample::Sample;

pub(super) struct Marks {
    /// The kind and number of the gap that hides each observation.
    pub hidden: Vec<Option<(GapKind, usize)>>,
    pub hidden_count: usize,
    /// How many of those no earlier fold hid.
    pub fresh_count: usize,
    pub was_hidden: Vec<bool>,
    /// Observations in columns that only inform the others are never hidden.
    is_spared: Vec<bool>,
    /// Those that are hidden only with the one before them, which would give them away.
    follows: Vec<bool>,
    /// The gaps of all folds so far.
    gap_count: usize,
}

impl Marks {
    pub fn new(sample: &Sample) -> Self {
        let cells = &sample.seen.cells;
        let each = |holds| {
            cells
                .iter()
                .copied()
                .map(sample.frame.in_variables(holds))
                .collect()
        };
        Self {
            hidden: Vec::new(),
            hidden_count: 0,
            fresh_count: 0,
            was_hidden: vec![false; cells.len()],
            is_spared: each(|variable| variable.is_auxiliary || variable.follows),
            follows: each(|variable| variable.follows && !variable.is_auxiliary),
            gap_count: 0,
        }
    }

    pub fn begin_fold(&mut self) {
        self.hidden = vec![None; self.was_hidden.len()];
        (self.hidden_count, self.fresh_count) = (0, 0);
    }

    /// Hides observations as one gap. Returns how many were not hidden already.
    pub fn hide(&mut self, kind: GapKind, observations: impl IntoIterator<Item = usize>) -> usize {
        let before = self.hidden_count;
        for at in observations {
            if self.hidden[at].is_none() && !self.is_spared[at] {
                let followers = self.follows[at + 1..]
                    .iter()
                    .take_while(|&&follows| follows);
                self.hidden[at..=at + followers.count()].fill(Some((kind, self.gap_count)));
                self.hidden_count += 1;
                self.fresh_count += usize::from(!self.was_hidden[at]);
                self.was_hidden[at] = true;
            }
        }
        self.gap_count += usize::from(self.hidden_count > before);
        self.hidden_count - before
    }
}
