//! What crosses to and from the GPU, for every method. An iteration's share is the difference between
//! a long and a short run. Allowances count numbers of four bytes.

mod sizes;

use modefold::ndarray::{Array1, ArrayD};
use modefold::{
    Completion, Loss, MultiTask, Observations, Penalty, Regularizer, Report, Tasks, Transfers,
};

use self::sizes::*;
use crate::support::*;

const SHORT: usize = 3;
const LONG: usize = 9;
/// A read brings four sums for each block of ADMM: at most three unfoldings, a loss and a direct penalty.
const SUMS: usize = 4 * (3 + 1 + 1);
/// The manual's bound on what crosses each way outside the iterations, as a multiple of the input and
/// output. Each crosses once, and the half is for weights, a start, and indices.
const ONCE: f64 = 1.5;
/// A count of index tables leaves out those that do not grow with the data, and expects the mean number
/// of random gaps or pairs. This factor covers both.
const MARGIN: f64 = 1.03;

#[derive(Clone, Copy, Debug)]
struct Allowed {
    /// Of the short run and the long one. A direct solve has none.
    iterations: [usize; 2],
    /// Newton steps after the iterations, by which the two runs may differ.
    closing_steps: usize,
    reads: usize,
    /// The numbers each way in an iteration, besides the sums: singular values, or small covariances.
    exchanged: usize,
    /// All that goes up outside the iterations, where tables of indices take it above [`ONCE`].
    set_up: Option<usize>,
}

fn once_with(exchanged: usize) -> Allowed {
    Allowed {
        iterations: [SHORT, LONG],
        closing_steps: 0,
        reads: 1,
        exchanged,
        set_up: None,
    }
}

impl Allowed {
    fn after(self, set_up: usize) -> Self {
        Self {
            set_up: Some(set_up),
            ..self
        }
    }
}

fn counted<P>(report: &Report<P>) -> (usize, Transfers) {
    (report.iterations, report.transfers.unwrap())
}

/// Checks what an iteration adds, and gives the bytes up and down that no iteration accounts for.
fn check_iterations(
    what: impl std::fmt::Debug,
    allowed: Allowed,
    run: impl Fn(usize) -> (usize, Transfers),
) -> [u64; 2] {
    let [(few, short), (many, long)] = allowed.iterations.map(|count| run(count.max(1)));
    let what = format!("{what:?}: {few} {short:?}, then {many} {long:?}");
    assert_eq!([few, many], allowed.iterations, "{what}");
    if many == 0 {
        return [long.bytes_up, long.bytes_down];
    }
    let more = (many - few + allowed.closing_steps) as u64;
    let reads = long.reads - short.reads;
    let (up, down) = (
        long.bytes_up - short.bytes_up,
        long.bytes_down - short.bytes_down,
    );
    let each = |count: usize| more * count as u64;
    assert!(reads <= each(allowed.reads), "{what}");
    assert!(up <= 4 * each(allowed.exchanged), "{what}");
    assert!(
        down <= 4 * each(allowed.exchanged + allowed.reads * SUMS),
        "{what}"
    );
    // A report leaves out the iterations of the starts, but their reads count them.
    [(long.bytes_up, up), (long.bytes_down, down)]
        .map(|(all, added)| all.saturating_sub(added * long.reads / reads))
}

/// `numbers` are those of the input and the output.
fn check(
    what: impl std::fmt::Debug,
    numbers: usize,
    allowed: Allowed,
    run: impl Fn(usize) -> (usize, Transfers),
) {
    let bytes = check_iterations(&what, allowed, run);
    let [up, down] = bytes.map(|bytes| bytes as f64 / 4.0);
    let once = ONCE * numbers as f64;
    let most_up = allowed.set_up.map_or(once, |count| MARGIN * count as f64);
    assert!(
        up <= most_up && down <= once,
        "{what:?}: {up} of {most_up} up, {down} of {once} down"
    );
}

fn gappy(shape: &[usize], share: f64) -> ArrayD<f64> {
    let mut random = Random::new(1);
    let noisy = random.low_rank(shape, 2) + 0.3 * random.normal(shape.to_vec());
    random.thin(&noisy, share)
}

/// Each form of a method that has a solver of its own, with data of the kind that it is for.
fn completions(penalty: Penalty) -> Vec<(Completion, ArrayD<f64>, Allowed)> {
    let plain = Completion::new().penalty(penalty).tol(1e-12);
    let (of, cube, modes) = (
        plain.clone().lambda(0.1),
        || gappy(&CUBE, 0.2),
        // Each unfolding's singular values come down, and their gains go up.
        once_with(CUBE.iter().sum()),
    );
    // Each slice has as many singular values as its shorter side.
    let of_slices = CUBE[0] * CUBE[1].min(CUBE[2]);
    // Each further draw goes up to be multiplied out: a weight and a column of each factor, for each
    // component and for each mode's effects.
    let draw = (CP_RANK + CUBE.len()) * (1 + CUBE.iter().sum::<usize>());
    let (table, sliced) = (
        || gappy(&TABLE, 1.0 - MISSING),
        of.clone().slice_modes([1, 2]),
    );
    match penalty {
        Penalty::Trace => vec![
            (of.clone(), cube(), modes),
            (of.robust(true).mu(0.1), cube(), modes),
        ],
        Penalty::Envelope => vec![(of.alpha(200.0), cube(), modes)],
        Penalty::Latent => vec![(of, cube(), modes)],
        Penalty::Truncated => vec![(of.theta(0.1), cube(), modes)],
        Penalty::Tubal => vec![(sliced, cube(), once_with(of_slices))],
        Penalty::Gradient => vec![(
            sliced.ordered_modes(&[0, 1, 2]),
            cube(),
            once_with(CUBE.len() * of_slices),
        )],
        Penalty::Tucker => vec![(of.ranks(&TUCKER_RANKS), cube(), once_with(BALANCING))],
        Penalty::Cp => [
            (plain.clone().draws(0), MOMENTS),
            (plain.clone().nonnegative(true), MOMENTS),
            (plain.draws(20), MOMENTS + draw),
        ]
        .map(|(builder, exchanged)| (builder.rank(CP_RANK), cube(), once_with(exchanged)))
        .into(),
        Penalty::Smooth => vec![(of.stiffness(&[1.0; 3]).tension(0.5), cube(), once_with(0))],
        Penalty::Gaussian => vec![
            (
                of.clone().rank(TABLE[1]).clusters(2),
                table(),
                once_with(0).after(mixture_set_up(2)),
            ),
            (of.rank(2).clusters(1), table(), once_with(0)),
        ],
        Penalty::Autoregressive => vec![(
            of.time_mode(0).lags(&[1, 2]).rank(2),
            table(),
            once_with(0).after(autoregression_set_up(2)),
        )],
        Penalty::Patches => {
            let patches = of.ordered_modes(&[0, 1]).patch(&[3, 3]).sweeps(LONG);
            // References go up until each cell is in at most 32 refits. Each brings 16 refits, of a patch
            // that is stretched to no fewer than 8 cells. Fewer numbers come down: one for each tile.
            let (side, coverage, refits, patch) = (16, 32, 16, 8);
            let references = side * side * coverage / (refits * patch);
            vec![(patches, gappy(&[side; 2], 0.5), once_with(references))]
        }
        // A network sends fresh examples for each epoch, and `restoring` counts its reads.
        Penalty::Auto | Penalty::None | Penalty::Network => Vec::new(),
        other => panic!("{other} has no case"),
    }
}

#[test]
fn every_completion_keeps_to_its_allowance() {
    let Some(gpu) = gpu() else { return };
    for (builder, seen, allowed) in Penalty::ALL.iter().copied().flat_map(completions) {
        check(&builder, 2 * seen.len(), allowed, |cap| {
            let builder = builder.clone().device(&gpu).max_iter(cap);
            counted(builder.fit(seen.view()).unwrap().report())
        });
    }
}

fn models(model: Regularizer, loss: Loss) -> Option<(MultiTask, Allowed)> {
    use Regularizer::*;
    let plain = MultiTask::new().regularizer(model).loss(loss).tol(1e-12);
    let of = plain.clone().lambda(0.003);
    // These are the singular values of the weights as a matrix, and of their unfoldings as a tensor.
    let (matrix, tensor) = (once_with(WIDTH), once_with(GRID[0] + GRID[1] + WIDTH));
    // Under any other loss, a second read brings the length of a Newton step.
    let hierarchy = |exchanged| Allowed {
        reads: if loss == Loss::Squared { 1 } else { 2 },
        closing_steps: usize::from(loss != Loss::Squared),
        ..once_with(exchanged)
    };
    let closed_form = Allowed {
        iterations: if loss == Loss::Squared {
            [0, 0]
        } else {
            [SHORT, LONG]
        },
        ..once_with(0)
    };
    Some(match model {
        Ridge | Pooled => (of, closed_form),
        L21 => (of, once_with(0)),
        Mean => (of.beta(0.3), closed_form),
        // The graph's Laplacian goes up too.
        Graph => (
            of.gamma(1.0),
            once_with(0).after(design_set_up() + TASKS * TASKS),
        ),
        Trace => (of, matrix),
        MeanTrace => (of.gamma(1.0), matrix),
        // Its convex start is capped too, and not reported, so an iteration counts as two.
        Orthogonal => (
            of.rho(0.01).gamma(0.0),
            Allowed {
                reads: 2,
                ..once_with(2 * WIDTH)
            },
        ),
        Multilinear | Latent => (of, tensor),
        Envelope => (of.alpha(3.0), tensor),
        Tucker | Dictionary | Mixed if loss == Loss::Hinge => return None,
        Tucker => (
            of.ranks(&TUCKER_RANKS),
            once_with(BALANCING).after(factored_set_up()),
        ),
        // The step sizes of the codes and of the atoms each take an eigendecomposition.
        Dictionary => (plain.atoms(3).alpha(2.0), once_with(2 * RECORD)),
        Mixed => {
            // An intercept and a slope vary. The smaller term is dense, with the shared weights.
            let (size, classes) = (2, 2);
            let dense = GRID[1] * size + WIDTH;
            let set_up = mixed_set_up(ROWS, dense, classes) + term_set_up(ROWS, GRID[0], size);
            // `check_iterations` charges an iteration's priors to each of the three reads of the result.
            let charged = 3 * (dense * dense + size * size);
            let allowed = hierarchy(mixed_exchange(dense, 1, size)).after(set_up - charged);
            (plain.varying(&["x0"]).nu(0.0), allowed)
        }
        Clustered if loss == Loss::Squared => (
            plain.clusters(2).nu(3.0),
            hierarchy(clustered_exchange(2, WIDTH)),
        ),
        // `network.rs` counts what an epoch sends.
        Auto | Clustered | Network => return None,
        other => panic!("{other} has no case"),
    })
}

fn check_model(builder: &MultiTask, (table, numbers): (&Tasks, usize), allowed: Allowed) {
    check(builder, numbers, allowed, |cap| {
        counted(builder.clone().max_iter(cap).fit(table).unwrap().report())
    });
}

#[test]
fn every_model_keeps_to_its_allowance() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(2);
    let truth = random.normal((TASKS, WIDTH - 1));
    let study = random.study(&truth, ROWS / TASKS, 1.0).signs();
    // A row has its features, two labels and a target. The result is each task's weights.
    let (table, numbers) = (study.grid(), ROWS * (truth.ncols() + 3) + TASKS * WIDTH);
    for loss in [Loss::Squared, Loss::Logistic, Loss::Hinge] {
        for (builder, allowed) in Regularizer::ALL
            .iter()
            .filter_map(|&model| models(model, loss))
        {
            check_model(&builder.device(&gpu), (&table, numbers), allowed);
        }
    }
}

/// Each read and upload is of a few covariances, whatever the number of tasks or rows.
#[test]
fn hierarchies_and_draws_exchange_only_covariances() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(5);
    let truth = random.normal((200, 3));
    let table = random.study(&truth, 3, 1.0).table();
    let of = |model| MultiTask::new().regularizer(model).tol(1e-12).device(&gpu);
    let (width, varying) = (truth.ncols() + 1, ["x0", "x1"]);
    for (builder, exchanged) in [
        (
            of(Regularizer::Mixed).varying(&varying),
            mixed_exchange(width, 1, varying.len() + 1),
        ),
        (
            of(Regularizer::Clustered).clusters(2).nu(3.0),
            clustered_exchange(2, width),
        ),
    ] {
        check_iterations(&builder, once_with(exchanged), |cap| {
            counted(builder.clone().max_iter(cap).fit(&table).unwrap().report())
        });
    }
    let seen = Random::new(2).normal(vec![10, 12, 14]);
    let cp = Completion::new()
        .penalty(Penalty::Cp)
        .rank(CP_RANK)
        .draws(20)
        .device(&gpu);
    check_iterations(&cp, once_with(MOMENTS), |cap| {
        let model = cp
            .clone()
            .max_iter(cap)
            .fit_cp(&Observations::from_array(seen.view()));
        counted(model.unwrap().report())
    });
}

/// Their conjugate gradients cannot ask when to stop.
#[test]
fn crossed_terms_read_twice_an_iteration() {
    let Some(gpu) = gpu() else { return };
    let mut random = Random::new(5);
    let (rows, [left, right]) = (2000, [300, 200]);
    let (x, effects) = (random.normal((rows, 1)), random.normal(left));
    let levels: Vec<[usize; 2]> = (0..rows)
        .map(|_| [random.below(left), random.below(right)])
        .collect();
    let y = Array1::from_iter(levels.iter().map(|&[a, b]| effects[a] - effects[b]))
        + random.normal(rows);
    let labels = |end: usize| levels.iter().map(move |pair| pair[end].to_string());
    let table = Tasks::new(x.view())
        .task("a", labels(0))
        .task("b", labels(1))
        .target("y", y.view());
    let builder = MultiTask::new()
        .regularizer(Regularizer::Mixed)
        .varying(&[])
        .tol(1e-5);
    let [on_cpu, on_gpu] = [&modefold::Device::cpu(), &gpu].map(|device| {
        let model = builder.clone().device(device).fit(&table).unwrap();
        model.predict(&table).unwrap().scores().to_owned()
    });
    assert!(distance(&on_gpu, &on_cpu) < 1e-3);
    // The rows fall on this many distinct pairs of levels, on average.
    let possible = (left * right) as f64;
    let pairs = (possible * (1.0 - (-(rows as f64) / possible).exp())) as usize;
    // Rows are summed into pairs. Each end's levels are spread to the pairs once, and summed from them twice.
    let end = |levels| contraction(pairs, pairs) + 2 * contraction(levels, pairs);
    let coupling = contraction(pairs, rows) + end(left) + end(right);
    // The intercept and the slope are dense, and only the intercept varies.
    let (dense, size) = (2, 1);
    let terms = term_set_up(rows, left, size) + term_set_up(rows, right, size);
    let allowed = Allowed {
        closing_steps: 0,
        // It converges before LONG.
        iterations: [SHORT, 6],
        reads: 2,
        exchanged: mixed_exchange(dense, 2, size),
        set_up: Some(mixed_set_up(rows, dense, 1) + terms + coupling),
    };
    // A row has a feature, two labels and a target. The result is each level's effect.
    let numbers = rows * 4 + left + right;
    check_model(&builder.tol(1e-5).device(&gpu), (&table, numbers), allowed);
}

/// What validation reads, beyond the fit that it chose: sums and spectra, and a number for each held-out
/// cell in each trial.
#[test]
fn validation_reads_no_estimate() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    let Some(gpu) = gpu() else { return };
    let watched = || {
        let counts = Arc::new([0, 0].map(AtomicU64::new));
        let observed = counts.clone();
        let control = modefold::Control::default().observer(move |iteration| {
            observed[0].fetch_add(u64::from(iteration.number == 1), Relaxed);
            observed[1].fetch_add(1, Relaxed);
            std::ops::ControlFlow::Continue(())
        });
        (control, move || [0, 1].map(|at| counts[at].load(Relaxed)))
    };

    let (seen, (control, counts)) = (gappy(&[16, 16, 16], 0.1), watched());
    let builder = Completion::new()
        .penalty(Penalty::Trace)
        .control(control)
        .device(&gpu)
        .folds(2)
        .max_iter(3);
    let read = builder
        .fit(seen.view())
        .unwrap()
        .report()
        .transfers
        .unwrap()
        .bytes_down
        / 4;
    let ([fits, iterations], held_out) = (
        counts(),
        seen.iter().filter(|value| !value.is_nan()).count() as u64,
    );
    // A read has each unfolding's singular values and four sums. A fit adds two reads to its iterations'.
    let each_read: usize = seen.shape().iter().map(|size| size + 4).sum();
    let spectra = (iterations + 2 * fits) * each_read as u64;
    assert!(
        fits > 4 && read <= fits * held_out + spectra + seen.len() as u64,
        "{read}, {fits}, {iterations}"
    );

    let mut random = Random::new(6);
    let truth = random.normal((30, 40));
    let (study, (control, counts)) = (random.study(&truth, 4, 0.1), watched());
    let builder = MultiTask::new()
        .regularizer(Regularizer::Ridge)
        .control(control)
        .device(&gpu)
        .folds(2);
    let read = builder
        .fit(&study.table())
        .unwrap()
        .report()
        .transfers
        .unwrap()
        .bytes_down
        / 4;
    let ([fits, _], weights) = (counts(), truth.len() as u64);
    // Each of the two folds holds out half the rows. The final weights come down once, and as many
    // numbers again are allowed for the spectra of the set-up.
    let held_out = study.y.len() as u64 / 2;
    assert!(
        fits > 20 && read <= fits * held_out + 2 * weights,
        "{read}, {fits}"
    );
}
