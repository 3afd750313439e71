//! Which of a sample's observations the current fold hides, and which any fold has hidden.

use crate::data::GapKind;

pub(super) struct Marks {
    /// The kind and number of the gap that hides each observation.
    pub hidden: Vec<Option<(GapKind, usize)>>,
    pub hidden_count: usize,
    pub was_hidden: Vec<bool>,
    /// Observations in columns that only inform the others are never hidden.
    pub is_spared: Vec<bool>,
    /// The gaps of all folds so far.
    pub gap_count: usize,
}

impl Marks {
    /// Hides observations as one gap. Returns how many were not hidden already.
    pub fn hide(&mut self, kind: GapKind, observations: impl IntoIterator<Item = usize>) -> usize {
        let before = self.hidden_count;
        for at in observations {
            if !self.is_spared[at] && self.hidden[at].is_none() {
                self.hidden[at] = Some((kind, self.gap_count));
                self.hidden_count += 1;
            }
        }
        self.gap_count += usize::from(self.hidden_count > before);
        self.hidden_count - before
    }
}
