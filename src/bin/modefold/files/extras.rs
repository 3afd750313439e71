//! What a video or a picture holds beside its pixels.

use std::path::{Path, PathBuf};

/// The tracks and metadata of a video or a picture. Colour tags have ffmpeg's names.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    pub sound_tracks: usize,
    pub subtitle_tracks: usize,
    /// A file whose first sound track begins and ends with the frames.
    pub sound_source: Option<PathBuf>,
    /// The time of the first frame on that file's clock, in seconds.
    pub start: f64,
    pub uneven_times: Option<FrameTimes>,
    pub has_alpha: bool,
    pub is_interlaced: bool,
    /// The ratio of a pixel's width to its height, or `None` if it is square.
    pub aspect: Option<[usize; 2]>,
    /// The matrix between YUV and RGB. It is applied in reading, so it is never lost.
    pub matrix: Option<String>,
    pub primaries: Option<String>,
    pub transfer: Option<String>,
    pub icc_profile: Option<Vec<u8>>,
}

/// When the frames of a video with a variable rate are shown.
#[derive(Clone, Debug)]
pub struct FrameTimes {
    /// From the first frame.
    pub seconds: Vec<f64>,
    /// The option by which this version of ffmpeg neither drops nor repeats a frame.
    pub every_frame_once: &'static str,
}

impl Extras {
    /// A warning that names what the file at `path` lacks, if it has only `kept`.
    pub fn dropped(&self, kept: &Self, path: &Path) -> Option<String> {
        fn lost<'a, T: PartialEq>(given: &'a Option<T>, kept: &Option<T>) -> Option<&'a T> {
            given.as_ref().filter(|_| given != kept)
        }
        let sound = if kept.sound_tracks == 0 {
            "sound"
        } else {
            "further sound tracks"
        };
        let parts = [
            (kept.sound_tracks < self.sound_tracks).then(|| sound.into()),
            (kept.subtitle_tracks < self.subtitle_tracks).then(|| "subtitles".into()),
            (self.uneven_times.is_some() && kept.uneven_times.is_none())
                .then(|| "variable frame rate".into()),
            (self.has_alpha && !kept.has_alpha).then(|| "transparency".into()),
            (self.is_interlaced && !kept.is_interlaced).then(|| "field order".into()),
            lost(&self.aspect, &kept.aspect)
                .map(|[wide, high]| format!("sample aspect ({wide}:{high})")),
            lost(&self.primaries, &kept.primaries).map(|name| format!("colour primaries ({name})")),
            lost(&self.transfer, &kept.transfer).map(|name| format!("colour transfer ({name})")),
            lost(&self.icc_profile, &kept.icc_profile).map(|_| "ICC profile".into()),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| {
            format!(
                "dropped from {}: the input's {}",
                path.display(),
                parts.join(", ")
            )
        })
    }
}

/// Makes a value for [`Extras::aspect`]. A side of 0 means that the ratio is unknown.
pub fn aspect(wide: usize, high: usize) -> Option<[usize; 2]> {
    (wide != high && wide.min(high) > 0).then_some([wide, high])
}
