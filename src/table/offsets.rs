//! The UTC offset in force at each instant, as inferred from a table's timestamps.

use std::collections::HashMap;

/// Daylight saving moves a clock by at most this many seconds.
pub(super) const LARGEST_SHIFT: i64 = 3600;
/// Offsets that change again within this many seconds come from several time zones.
const SHORTEST_SEASON: i64 = 7 * 86_400;

/// A row's slot: its series, its start by the local clock in seconds, and its offset.
pub(super) type Stamp = (u64, i64, i64);

/// Converts timestamps from other zones to the commonest zone, with its offset at that instant.
pub(super) fn onto_one_clock(clocks: &mut [i64], offsets: &mut [i64]) {
    let mut sorted = offsets.to_vec();
    sorted.sort_unstable();
    let Some(&[usual, ..]) = sorted.chunk_by(|a, b| a == b).max_by_key(|same| same.len()) else {
        return;
    };
    let is_home = |offset: i64| (offset - usual).abs() <= LARGEST_SHIFT;
    let home = clocks
        .iter()
        .zip(&*offsets)
        .filter(|stamp| is_home(*stamp.1));
    let mut home: Vec<(i64, i64)> = home
        .map(|(clock, &offset)| (clock - offset, offset))
        .collect();
    home.sort_unstable();
    for (clock, offset) in clocks
        .iter_mut()
        .zip(offsets)
        .filter(|stamp| !is_home(*stamp.1))
    {
        let instant = *clock - *offset;
        *offset = home[home
            .partition_point(|stamp| stamp.0 <= instant)
            .saturating_sub(1)]
        .1;
        *clock = instant + *offset;
    }
}

/// Periods of constant offset, in order. Each runs from its first timestamp to its last.
#[derive(Clone, Debug, Default)]
struct Seasons(Vec<Season>);

#[derive(Clone, Copy, Debug)]
struct Season {
    first: i64,
    last: i64,
    offset: i64,
}

impl Seasons {
    fn of<'a>(stamps: impl Iterator<Item = &'a Stamp>) -> Self {
        let mut instants: Vec<(i64, i64)> = stamps
            .map(|&(_, clock, offset)| (clock - offset, offset))
            .collect();
        instants.sort_unstable();
        let season = |run: &[(i64, i64)]| Season {
            first: run[0].0,
            last: run[run.len() - 1].0,
            offset: run[0].1,
        };
        Self(instants.chunk_by(|a, b| a.1 == b.1).map(season).collect())
    }

    fn are_one_clock(&self) -> bool {
        let follows = |pair: &[Season]| {
            pair[0].last < pair[1].first && (pair[0].offset - pair[1].offset).abs() <= LARGEST_SHIFT
        };
        let lasts = |three: &[Season]| three[2].first - three[0].last >= SHORTEST_SEASON;
        self.0.windows(2).all(follows) && self.0.windows(3).all(lasts)
    }

    /// An offset holds until a row shows another.
    fn holds(&self, instant: i64, offset: i64) -> bool {
        let begun = self
            .0
            .partition_point(|season| season.first <= instant)
            .max(1);
        let earlier = self.0[..begun - 1].iter().rev();
        let mut overlapping = earlier.take_while(|season| season.last >= instant);
        self.0[begun - 1].offset == offset || overlapping.any(|season| season.offset == offset)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Offsets {
    shared: Seasons,
    /// This is empty if all series share one time zone.
    by_series: HashMap<u64, Seasons>,
    /// The distinct offsets, in the descending order in which a repeated hour passes through them.
    known: Vec<i64>,
}

impl Offsets {
    /// `stamps` are sorted, and there is at least one.
    pub fn of(stamps: &[Stamp]) -> Self {
        let shared = Seasons::of(stamps.iter());
        let mut known: Vec<i64> = shared.0.iter().map(|season| season.offset).collect();
        known.sort_unstable_by(|a, b| b.cmp(a));
        known.dedup();
        let series = stamps.chunk_by(|a, b| a.0 == b.0);
        let by_series = match shared.are_one_clock() {
            true => HashMap::new(),
            false => series
                .map(|stamps| (stamps[0].0, Seasons::of(stamps.iter())))
                .collect(),
        };
        Self {
            shared,
            by_series,
            known,
        }
    }

    /// The offsets at which a series had this local time: none in an hour that daylight saving
    /// skipped, and two in one that it repeated.
    pub fn at_local_time(&self, series: u64, clock: i64) -> impl Iterator<Item = i64> {
        let seasons = match self.by_series.is_empty() {
            true => Some(&self.shared),
            false => self.by_series.get(&series),
        };
        let known = self.known.iter().copied();
        known.filter(move |&offset| match seasons {
            Some(seasons) => seasons.holds(clock - offset, offset),
            // A series without rows has no known time zone.
            None => offset == self.usual(),
        })
    }

    pub fn usual(&self) -> i64 {
        self.shared.0[0].offset
    }
}
