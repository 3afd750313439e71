//! Rubin's rules, which make one inference of the analyses of several imputations.

use ndarray::{ArrayView1, ArrayView2};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::error::{Error, Result, require_positive, require_probability};

/// Beyond so many degrees of freedom, Student's distribution is the normal one.
const NEARLY_NORMAL: f64 = 1e5;

/// One quantity, over all the imputations.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Pooled {
    /// The mean of the estimates.
    pub estimate: f64,
    /// Its standard error, from the variances within the imputations and between them.
    pub error: f64,
    /// The lower end of its confidence interval.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
    /// The share of the information about it that the gaps took.
    pub missing_information: f64,
}

/// Pools `estimates` and their squared standard errors, each with a row for each imputation and a column for each
/// quantity. The intervals have this `level`. With the `freedom` that an analysis of complete data would have, they
/// allow for a small sample (Barnard and Rubin 1999).
///
/// ```
/// use modefold::ndarray::array;
///
/// let pooled = modefold::pool(array![[1.0], [3.0]].view(), array![[1.0], [1.0]].view(), 0.95, None)?;
/// assert_eq!((pooled[0].estimate, pooled[0].error), (2.0, 2.0));
/// # Ok::<(), modefold::Error>(())
/// ```
///
/// # Errors
/// If the shapes differ, there are fewer than two imputations, a number is not finite or a variance is negative.
pub fn pool(
    estimates: ArrayView2<f64>,
    variances: ArrayView2<f64>,
    level: f64,
    freedom: Option<f64>,
) -> Result<Vec<Pooled>> {
    require_probability("level", Some(level))?;
    require_positive("freedom", freedom)?;
    if estimates.dim() != variances.dim() || estimates.nrows() < 2 {
        return Err(Error::data(
            "estimates and variances need the same shape, with a row for each of two or more imputations",
        ));
    } else if !estimates
        .iter()
        .chain(variances)
        .all(|value| value.is_finite())
        || variances.iter().any(|&variance| variance < 0.0)
    {
        return Err(Error::data(
            "estimates and variances must be finite, and no variance negative",
        ));
    }
    let count = estimates.nrows() as f64;
    let pooled = |(estimates, variances): (ArrayView1<f64>, ArrayView1<f64>)| {
        let (estimate, between) = (
            estimates.sum() / count,
            (1.0 + 1.0 / count) * estimates.var(1.0),
        );
        let total = variances.sum() / count + between;
        let share = if total > 0.0 { between / total } else { 0.0 };
        let observed = freedom.map_or(f64::INFINITY, |freedom| {
            (freedom + 1.0) / (freedom + 3.0) * freedom * (1.0 - share)
        });
        let freedom = (share * share / (count - 1.0) + observed.recip()).recip();
        let quantile = match StudentsT::new(0.0, 1.0, freedom) {
            _ if freedom > NEARLY_NORMAL => Normal::standard().inverse_cdf((1.0 + level) / 2.0),
            student => student.map_or(f64::INFINITY, |student| {
                student.inverse_cdf((1.0 + level) / 2.0)
            }),
        };
        let (error, missing_information) =
            (total.sqrt(), share + (1.0 - share) * 2.0 / (freedom + 3.0));
        Pooled {
            estimate,
            error,
            lower: estimate - quantile * error,
            upper: estimate + quantile * error,
            missing_information,
        }
    };
    Ok(estimates
        .columns()
        .into_iter()
        .zip(variances.columns())
        .map(pooled)
        .collect())
}
