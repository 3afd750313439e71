//! Rows that belong to tasks, in runs of unequal length.

use super::Storage;

/// One task's run of rows. Tasks that share their rows have the same `row`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub task: usize,
    pub row: usize,
    pub len: usize,
}

/// Segments in ascending order of task. Their outputs follow one another in the same order.
pub(crate) struct Ragged<B: Storage> {
    /// Task, first row, first output and length of each segment.
    pub table: B::Indices,
    pub width: usize,
    #[cfg(feature = "gpu")]
    pub outputs: usize,
    #[cfg(feature = "gpu")]
    pub longest: usize,
    /// The count and length of the segments, when they are tasks `0..count` on the same rows.
    pub(super) shared: Option<(usize, usize)>,
}

impl<B: Storage> Ragged<B> {
    pub fn new(backend: &B, segments: &[Segment], width: usize) -> Self {
        let mut table = Vec::with_capacity(4 * segments.len());
        let mut outputs = 0;
        for segment in segments.iter().filter(|segment| segment.len > 0) {
            table.extend(
                [segment.task, segment.row, outputs, segment.len].map(|entry| entry as u32),
            );
            outputs += segment.len;
        }
        let len = segments.first().map_or(0, |first| first.len);
        let same = |(at, segment): (usize, &Segment)| {
            (segment.task, segment.row, segment.len) == (at, 0, len)
        };
        let shared =
            (len > 0 && segments.iter().enumerate().all(same)).then_some((segments.len(), len));
        Self {
            table: backend.upload_indices(table),
            width,
            #[cfg(feature = "gpu")]
            outputs,
            #[cfg(feature = "gpu")]
            longest: segments
                .iter()
                .map(|segment| segment.len)
                .max()
                .unwrap_or(0),
            shared,
        }
    }
}
