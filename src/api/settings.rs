//! The builder methods that each give one of a model's settings.

use super::control::setters;
use super::{Completion, MultiTask};
use crate::data::{Center, Loss, Transform};
use crate::model::completion::{CompletionParams, Penalty};
use crate::model::multitask::{Kernel, Likelihood, MultiTaskParams, Regularizer, Weighting};

impl Completion {
    setters! {
        /// Replaces all model settings, for example by those in an earlier fit's report.
        params(params: CompletionParams) => params = params;
        /// The penalty. The default is [`Penalty::Auto`].
        penalty(penalty: Penalty) => params.penalty = penalty;
        /// The penalty's weight. Zero asks for an exact fit.
        lambda(lambda: f64) => params.lambda = Some(lambda);
        /// The radius of [`Penalty::Envelope`], in the data's units.
        alpha(alpha: f64) => params.alpha = Some(alpha);
        /// The share of each mode that [`Penalty::Truncated`] spares.
        theta(theta: f64) => params.theta = Some(theta);
        /// The core's shape for [`Penalty::Tucker`].
        ranks(ranks: &[usize]) => params.ranks = Some(ranks.to_vec());
        /// Adds a sparse term for observations that are grossly wrong, and so denoises. With
        /// nothing missing, `Auto` then means `Trace`, which parts background from foreground.
        robust(robust: bool) => params.robust = robust;
        /// The weight of the sparse term, relative to lambda.
        mu(mu: f64) => params.mu = Some(mu);
        /// The offset. It is the mean for a named penalty, and validated under `Auto`.
        center(center: Center) => params.center = Some(center);
        /// The ridge on the effects of [`Center::Effects`].
        shrinkage(shrinkage: f64) => params.shrinkage = Some(shrinkage);
        /// Weights of the unfoldings, in place of `1 / N`.
        mode_weights(weights: &[f64]) => params.mode_weights = Some(weights.to_vec());
        /// The two modes of a slice, for [`Penalty::Tubal`] and [`Penalty::Gradient`].
        slice_modes(modes: [usize; 2]) => params.slice_modes = Some(modes);
        /// The modes that [`Penalty::Gradient`] and [`Penalty::Smooth`] take differences along.
        ordered_modes(modes: &[usize]) => params.ordered_modes = Some(modes.to_vec());
        /// Standardises each slice of a mode, for slices in different units.
        scale_by(mode: usize) => params.scale_by = Some(mode);
        /// Fits on another scale.
        transform(transform: Transform) => params.transform = Some(transform);
        /// Adds each fibre's mean at each phase to the offset, for a mode and a number of its indices.
        period(period: [usize; 2]) => params.period = Some(period);
        /// The weight of each mode's second difference in [`Penalty::Smooth`].
        stiffness(weights: &[f64]) => params.stiffness = Some(weights.to_vec());
        /// The weight of the first differences in [`Penalty::Smooth`].
        tension(tension: f64) => params.tension = Some(tension);
        /// The components of [`Penalty::Cp`], or the factors that columns or series share under [`Penalty::Gaussian`] and [`Penalty::Autoregressive`].
        rank(rank: usize) => params.rank = Some(rank);
        /// Allows no negative loading. The fit is then one least-squares `cp`.
        nonnegative(nonnegative: bool) => params.nonnegative = nonnegative.then_some(true);
        /// The only modes that `nonnegative` constrains.
        nonnegative_modes(modes: &[usize]) => params.nonnegative_modes = Some(modes.to_vec());
        /// The draws that `cp` averages, or 0 for one least-squares fit.
        draws(draws: usize) => params.draws = Some(draws);
        /// Whether the draws of `cp` follow which cells each label was observed in.
        pattern(pattern: bool) => params.pattern = Some(pattern);
        /// The Gaussians in the mixture of [`Penalty::Gaussian`].
        clusters(clusters: usize) => params.clusters = Some(clusters);
        /// The steps back that a series depends on under [`Penalty::Autoregressive`], rising.
        lags(lags: &[usize]) => params.lags = Some(lags.to_vec());
        /// The usual size of a patch along each ordered mode, for [`Penalty::Patches`].
        patch(sizes: &[usize]) => params.patch = Some(sizes.to_vec());
        /// The sweeps of [`Penalty::Patches`]. From 7 to 28, each also takes more groups.
        sweeps(sweeps: usize) => params.sweeps = Some(sweeps);
        /// The units in each hidden layer of [`Penalty::Network`].
        width(width: usize) => params.width = Some(width);
        /// The networks that it averages.
        members(members: usize) => params.members = Some(members);
        /// The mode of time for [`Penalty::Autoregressive`] and [`Penalty::Network`].
        time_mode(mode: usize) => params.time_mode = Some(mode);
        /// A mode whose slices are independent, and follow one [`Penalty::Autoregressive`] model.
        subject_mode(mode: usize) => params.subject_mode = Some(mode);
        /// Clips the result after solving. Either end may be infinite. `Auto` then sets no bounds of its own.
        bounds(bounds: [f64; 2]) => params.bounds = Some(bounds);
    }

    /// Clips the fills in one column of a table. Either end may be infinite.
    pub fn column_bounds(mut self, column: &str, bounds: [f64; 2]) -> Self {
        let ends = bounds.map(|end| (!end.is_infinite()).then_some(end));
        self.params.column_bounds.insert(column.into(), ends);
        self
    }
}

impl MultiTask {
    setters! {
        /// Replaces all model settings, for example by those in an earlier fit's report.
        params(params: MultiTaskParams) => params = params;
        /// How tasks share. The default is [`Regularizer::Auto`].
        regularizer(regularizer: Regularizer) => params.model = regularizer;
        /// The loss. The default is [`Loss::Squared`].
        loss(loss: Loss) => params.loss = loss;
        /// The penalty's weight.
        lambda(lambda: f64) => params.lambda = Some(lambda);
        /// For [`Regularizer::Mean`]: 1 fits the tasks apart, and 0 as one.
        beta(beta: f64) => params.beta = Some(beta);
        /// The second weight of `Graph`, `MeanTrace` and `Orthogonal`.
        gamma(gamma: f64) => params.gamma = Some(gamma);
        /// The radius of `Envelope`, or of the codes of `Dictionary`.
        alpha(alpha: f64) => params.alpha = Some(alpha);
        /// The weight on the overlap of the groups of [`Regularizer::Orthogonal`].
        rho(rho: f64) => params.rho = Some(rho);
        /// For [`Regularizer::Tucker`]: a rank for each task column, for the targets if there are
        /// several, and for the features.
        ranks(ranks: &[usize]) => params.ranks = Some(ranks.to_vec());
        /// The size of [`Regularizer::Dictionary`].
        atoms(atoms: usize) => params.atoms = Some(atoms);
        /// A kernel on the inputs, for `Ridge`, `Pooled`, `Mean` and `Graph`.
        kernel(kernel: Kernel) => params.kernel = Some(kernel);
        /// The Gaussian kernel's width.
        bandwidth(bandwidth: f64) => params.bandwidth = Some(bandwidth);
        /// The polynomial kernel's degree.
        degree(degree: u32) => params.degree = Some(degree);
        /// What counts equally in a penalised model's loss.
        weighting(weighting: Weighting) => params.weighting = Some(weighting);
        /// The columns whose weights vary by task under [`Regularizer::Mixed`]. Intercepts always do.
        varying(columns: &[&str]) => params.varying = Some(columns.iter().map(|&name| name.into()).collect());
        /// Whether the combination of all task columns has effects under [`Regularizer::Mixed`].
        combined(combined: bool) => params.combined = Some(combined);
        /// Whether counts may vary by more than their mean under [`Regularizer::Mixed`].
        overdispersed(overdispersed: bool) => params.overdispersed = Some(overdispersed);
        /// What the variances of [`Regularizer::Mixed`] maximise.
        likelihood(likelihood: Likelihood) => params.likelihood = Some(likelihood);
        /// Draws the covariances of `Mixed` and `Clustered` to spherical ones, as if by so many more tasks.
        nu(nu: f64) => params.nu = Some(nu);
        /// Whether `nu` draws the covariances of `Mixed` to diagonal ones instead.
        diagonal(diagonal: bool) => params.diagonal = Some(diagonal);
        /// The Gaussians of [`Regularizer::Clustered`].
        clusters(clusters: usize) => params.clusters = Some(clusters);
        /// The units in each hidden layer of `Network`.
        width(width: usize) => params.width = Some(width);
        /// The networks that it averages.
        members(members: usize) => params.members = Some(members);
        /// One task for each label of the first task column, with the others as indicators.
        flat(flat: bool) => params.flat = flat;
        /// The bare objective: no intercepts, scaling or further shared weights.
        raw(raw: bool) => params.raw = raw;
    }
}
