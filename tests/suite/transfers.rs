//! What crosses to and from the GPU, for every method. An iteration's share is the difference between
//! a long and a short run.

use modefold::ndarray::{Array1, ArrayD};
use modefold::{
    Completion, Loss, MultiTask, Observations, Penalty, Regularizer, Report, Tasks, Transfers,
};

use crate::support::*;

const SHORT: usize = 3;
const LONG: usize = 9;
/// Each block has four sums, and no model has more blocks than this.
const SUMS: u64 = 4 * 5;
/// The bytes each way, over those of the input and the output.
const ONCE: f64 = 1.5;
/// For each mode of a CP model of rank 3, a prior goes up and its moments come down.
const MOMENTS: u64 = 3 * 5 * 4;

#[derive(Clone, Copy, Debug)]
struct Allowed {
    /// Of the short run and the long one. A direct solve has none.
    iterations: [usize; 2],
    reads: u64,
    /// The numbers each way in an iteration: singular values, or small covariances.
    spectra: u64,
    /// The multiple of the input and output that may go up. More than [`ONCE`] is for tables of indices
    /// that the host builds.
    up: f64,
}

fn once_with(spectra: u64) -> Allowed {
    Allowed {
        iterations: [SHORT, LONG],
        reads: 1,
        spectra,
        up: ONCE,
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
    let (more, reads) = ((many - few) as u64, long.reads - short.reads);
    let (up, down) = (
        long.bytes_up - short.bytes_up,
        long.bytes_down - short.bytes_down,
    );
    assert!(reads <= more * allowed.reads, "{what}");
    assert!(up <= more * 4 * allowed.spectra, "{what}");
    assert!(
        down <= more * 4 * (allowed.spectra + allowed.reads * SUMS),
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
    let [up, down] = bytes.map(|bytes| bytes as f64 / (4 * numbers) as f64);
    assert!(up <= allowed.up && down <= ONCE, "{what:?}: {up}, {down}");
}

fn tabled(up: f64, allowed: Allowed) -> Allowed {
    Allowed { up, ..allowed }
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
        || gappy(&[14, 16, 18], 0.2),
        once_with(14 + 16 + 18),
    );
    let (table, sliced) = (|| gappy(&[120, 16], 0.8), of.clone().slice_modes([1, 2]));
    match penalty {
        Penalty::Trace => vec![
            (of.clone(), cube(), modes),
            (of.robust(true).mu(0.1), cube(), modes),
        ],
        Penalty::Envelope => vec![(of.alpha(200.0), cube(), modes)],
        Penalty::Latent => vec![(of, cube(), modes)],
        Penalty::Truncated => vec![(of.theta(0.1), cube(), modes)],
        Penalty::Tubal => vec![(sliced, cube(), once_with(14 * 16))],
        Penalty::Gradient => vec![(
            sliced.ordered_modes(&[0, 1, 2]),
            cube(),
            once_with(3 * 14 * 16),
        )],
        Penalty::Tucker => vec![(of.ranks(&[2, 2, 2]), cube(), once_with(36))],
        // Each further draw goes up once more, to be multiplied out.
        Penalty::Cp => [
            (plain.clone().draws(0), MOMENTS),
            (plain.clone().nonnegative(true), MOMENTS),
            (plain.draws(20), MOMENTS + 300),
        ]
        .map(|(builder, spectra)| (builder.rank(3), cube(), once_with(spectra)))
        .into(),
        Penalty::Smooth => vec![(of.stiffness(&[1.0; 3]).tension(0.5), cube(), once_with(0))],
        Penalty::Gaussian => [(16, 2, 2.2), (2, 1, ONCE)]
            .map(|(rank, clusters, up)| {
                (
                    of.clone().rank(rank).clusters(clusters),
                    table(),
                    tabled(up, once_with(0)),
                )
            })
            .into(),
        Penalty::Autoregressive => vec![(
            of.time_mode(0).lags(&[1, 2]).rank(2),
            table(),
            tabled(3.3, once_with(0)),
        )],
        Penalty::Patches => {
            let patches = of.ordered_modes(&[0, 1]).patch(&[3, 3]).sweeps(LONG);
            vec![(patches, gappy(&[16, 16], 0.5), once_with(64))]
        }
        Penalty::Auto | Penalty::None => Vec::new(),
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
    let (of, tensor) = (plain.clone().lambda(0.003), once_with(8 + 3 + 9));
    let hierarchy = Allowed {
        reads: if loss == Loss::Squared { 1 } else { 2 },
        ..tabled(2.7, once_with(350))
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
        // The graph's eigenvectors go up too.
        Graph => (of.gamma(1.0), tabled(1.6, once_with(0))),
        Trace => (of, once_with(9)),
        MeanTrace => (of.gamma(1.0), once_with(9)),
        // Its convex start is capped too, and not reported.
        Orthogonal => (
            of.rho(0.01).gamma(0.0),
            Allowed {
                reads: 2,
                ..once_with(18)
            },
        ),
        Multilinear | Latent => (of, tensor),
        Envelope => (of.alpha(3.0), tensor),
        Tucker | Dictionary | Mixed if loss == Loss::Hinge => return None,
        Tucker => (of.ranks(&[2, 2, 2]), tabled(2.8, once_with(36))),
        Dictionary => (plain.atoms(3).alpha(2.0), once_with(8)),
        Mixed => (plain.varying(&["x0"]).nu(0.0), hierarchy),
        Clustered if loss == Loss::Squared => (plain.clusters(2).nu(3.0), tabled(ONCE, hierarchy)),
        Auto | Clustered => return None,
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
    let truth = random.normal((24, 8));
    let study = random.study(&truth, 12, 1.0).signs();
    // A row has its features, two labels and a target.
    let (table, numbers) = (study.grid(), study.y.len() * (8 + 3) + 24 * 9);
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
    for builder in [
        of(Regularizer::Mixed).varying(&["x0", "x1"]),
        of(Regularizer::Clustered).clusters(2).nu(3.0),
    ] {
        check_iterations(&builder, once_with(100), |cap| {
            counted(builder.clone().max_iter(cap).fit(&table).unwrap().report())
        });
    }
    let seen = Random::new(2).normal(vec![10, 12, 14]);
    let cp = Completion::new()
        .penalty(Penalty::Cp)
        .rank(3)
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
    let (x, effects) = (random.normal((2000, 1)), random.normal(300));
    let levels: Vec<[usize; 2]> = (0..2000)
        .map(|_| [random.below(300), random.below(200)])
        .collect();
    let y = Array1::from_iter(levels.iter().map(|&[a, b]| effects[a] - effects[b]))
        + random.normal(2000);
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
    let allowed = Allowed {
        // It converges before LONG.
        iterations: [SHORT, 6],
        reads: 2,
        spectra: 20,
        up: 10.5,
    };
    check_model(
        &builder.tol(1e-5).device(&gpu),
        (&table, 2000 * 4 + 500),
        allowed,
    );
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
        let own = counts.clone();
        let control = modefold::Control::default().observer(move |iteration| {
            own[0].fetch_add(u64::from(iteration.number == 1), Relaxed);
            own[1].fetch_add(1, Relaxed);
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
    let spectra = (iterations + 2 * fits) * (48 + 12);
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
    assert!(
        fits > 20 && read <= fits * 60 + 2 * weights,
        "{read}, {fits}"
    );
}
