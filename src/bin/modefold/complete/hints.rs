//! Warnings for input whose gaps are probably not marked as the user intended.

use ndarray::{ArrayD, Axis};

use super::arguments::Arguments;
use super::number::Number;
use crate::files::kind::Kind;

/// Returns a warning, if one applies. `kept` marks the entries that `--mask` and `--keep` keep.
pub fn about<T: Number>(
    arguments: &Arguments,
    values: &ArrayD<T>,
    kept: Option<&ArrayD<bool>>,
) -> Option<String> {
    if let Some(kept) = kept.filter(|kept| kept.iter().any(|&kept| !kept)) {
        let varies = |side: bool| {
            let part = values.iter().zip(kept).filter(|(_, kept)| **kept == side);
            let mut finite = part
                .map(|(&value, _)| value.into())
                .filter(|value: &f64| value.is_finite());
            finite
                .next()
                .is_some_and(|first| finite.any(|value| value != first))
        };
        return (arguments.mask.is_some() && !varies(true) && varies(false)).then(|| {
            "all that --mask keeps is one value, so it looks inverted; if it marks what is missing, give it as --holes".into()
        });
    }
    let needs_no_gaps = arguments.denoise || arguments.outliers.is_some();
    if needs_no_gaps || values.iter().any(|&value| value.into().is_nan()) {
        return None;
    }
    let transparent = match (Kind::of(&arguments.input), values.shape()) {
        (Ok(Kind::Image), &[_, _, channels @ (2 | 4)]) => {
            let alpha = values.index_axis(Axis(2), channels - 1);
            alpha.iter().filter(|&&alpha| alpha.into() == 0.0).count()
        }
        _ => 0,
    };
    Some(match transparent {
        0 => "nothing is missing, so nothing was filled; mark the gaps with NaN, --na or --holes"
            .into(),
        _ => format!(
            "{transparent} pixels are transparent, but none is marked as missing, so nothing was filled; mark them in a picture for --holes"
        ),
    })
}
