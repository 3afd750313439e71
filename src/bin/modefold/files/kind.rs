//! What a file holds, judged by its extension.

use std::path::Path;

use anyhow::{Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Npy,
    Table,
    Image,
    Video,
}

impl Kind {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(match extension(path).as_str() {
            "npy" => Self::Npy,
            "csv" | "tsv" | "tab" | "txt" => Self::Table,
            "png" | "jpg" | "jpeg" => Self::Image,
            "y4m" | "mp4" | "m4v" | "mov" | "mkv" | "webm" | "avi" | "mpg" | "mpeg" | "ts"
            | "mts" | "m2ts" | "wmv" | "flv" | "ogv" | "3gp" | "mxf" | "nut" | "gif" => Self::Video,
            "xlsx" | "xls" | "ods" => bail!("{} is a workbook; use CSV", path.display()),
            _ => bail!(
                "cannot tell the format of {} from its extension; use .npy, .csv, .tsv, .png, \
                 .jpg, or a video's such as .y4m or .mp4",
                path.display()
            ),
        })
    }
}

/// In lower case, and empty if there is none.
pub(super) fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::super::testing::assert_fails;
    use super::*;

    #[test]
    fn extensions_match_in_any_case() {
        let kinds =
            ["a.NPY", "a.b.Csv", "a.JPEG", "a.y4m"].map(|name| Kind::of(name.as_ref()).unwrap());
        assert_eq!(kinds, [Kind::Npy, Kind::Table, Kind::Image, Kind::Video]);
        assert_fails(Kind::of("a.xlsx".as_ref()), "use CSV");
        assert_fails(Kind::of("npy".as_ref()), "extension");
    }
}
