//! What a file holds, judged by its extension.

use std::path::Path;

use anyhow::{Result, bail};

const TEXT: [&str; 5] = ["csv", "tsv", "tab", "txt", "dat"];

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
            _ if is_workbook(path)
                || is_parquet(path)
                || TEXT.contains(&inner_extension(path).as_str()) =>
            {
                Self::Table
            }
            "png" | "jpg" | "jpeg" => Self::Image,
            "y4m" | "mp4" | "m4v" | "mov" | "mkv" | "webm" | "avi" | "mpg" | "mpeg" | "ts"
            | "mts" | "m2ts" | "wmv" | "flv" | "ogv" | "3gp" | "mxf" | "nut" | "gif" => Self::Video,
            "xls" | "ods" => bail!(
                "{} is a workbook of another kind; use CSV or .xlsx",
                path.display()
            ),
            "nc" | "nc4" | "cdf" | "tif" | "tiff" | "h5" | "hdf5" | "grib" | "grb" | "zarr" => {
                bail!(
                    "the command does not open {}; in Python, open it with xarray and pass it to modefold.complete, as \
                 the manual's python.md shows under \"NetCDF and xarray\"",
                    path.display()
                )
            }
            _ => bail!(
                "cannot tell the format of {} from its extension; use .npy, .csv, .tsv, .xlsx, .parquet, .png, \
                 .jpg, or a video's such as .y4m or .mp4",
                path.display()
            ),
        })
    }
}

/// Returns the extension in lower case, or an empty string if there is none.
pub(super) fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

pub(super) fn is_gzipped(path: &Path) -> bool {
    extension(path) == "gz"
}

pub(super) fn is_workbook(path: &Path) -> bool {
    matches!(extension(path).as_str(), "xlsx" | "xlsm")
}

pub(super) fn is_parquet(path: &Path) -> bool {
    matches!(extension(path).as_str(), "parquet" | "pq")
}

/// The extension that comes before any `.gz`.
pub(super) fn inner_extension(path: &Path) -> String {
    match is_gzipped(path) {
        true => extension(&path.with_extension("")),
        false => extension(path),
    }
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
        assert_fails(Kind::of("a.ods".as_ref()), "use CSV");
        assert_fails(Kind::of("npy".as_ref()), "extension");
    }
}
