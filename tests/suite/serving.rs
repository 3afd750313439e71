//! CP models at work: side features, new labels and top lists.

use modefold::ndarray::{Array2, ArrayD, s};
use modefold::table::{Column, Side};
use modefold::{Center, Completion, Control, CpModel, Device, Observations, Penalty};

use crate::support::*;

const USERS: usize = 90;
const FILMS: usize = 120;

/// Each film's loadings follow its two features.
struct Ratings {
    features: Array2<f64>,
    truth: Array2<f64>,
    random: Random,
}

impl Ratings {
    fn new(seed: u64) -> Self {
        let mut random = Random::new(seed);
        let features = random
            .normal((FILMS, 2))
            .mapv(|value| (value * 100.0).round() / 100.0);
        let loadings = &features + 0.2 * random.normal((FILMS, 2));
        let truth = (random.normal((USERS, 2)) + 0.5).dot(&loadings.t());
        Self {
            features,
            truth,
            random,
        }
    }

    /// A table of about a third of the cells that it `admits`. It has the features too if `is_joined`.
    fn table(&mut self, is_joined: bool, admits: impl Fn(usize, usize) -> bool) -> String {
        let mut text = format!(
            "user,film,stars{}\n",
            if is_joined { ",pace,mood" } else { "" }
        );
        for ((user, film), mean) in self.truth.indexed_iter() {
            if admits(user, film) && (user * 7 + film * film + user * film) % 3 == 1 {
                let (stars, row) = (
                    mean + 0.3 * self.random.normal(1)[0],
                    self.features.row(film),
                );
                let joined = if is_joined {
                    format!(",{},{}", row[0], row[1])
                } else {
                    String::new()
                };
                text += &format!("u{user},f{film},{stars:.3}{joined}\n");
            }
        }
        text
    }

    fn films(&self, count: usize) -> String {
        let row = |film: usize| {
            format!(
                "f{film},{},{}\n",
                self.features[[film, 0]],
                self.features[[film, 1]]
            )
        };
        format!("film,pace,mood\n{}", String::from_iter((0..count).map(row)))
    }

    /// The last 20 films are in `new.csv` alone.
    fn folder(&mut self, is_joined: bool) -> Folder {
        let folder = Folder::new();
        folder.write(
            "old.csv",
            self.table(is_joined, |_, film| film < FILMS - 20),
        );
        folder.write(
            "new.csv",
            self.table(is_joined, |_, film| film >= FILMS - 20),
        );
        folder.write("films.csv", self.films(FILMS));
        folder.write("some.csv", self.films(FILMS - 20));
        folder
    }
}

const FIT: &str = "complete old.csv --index user,film --value stars -o out.csv";
const CP: &str = "--penalty cp --rank 3 --draws 40";

fn error(report: &serde_json::Value) -> f64 {
    number(&report["score"]["rmse"])
}

fn device_flags() -> impl Iterator<Item = &'static str> {
    ["--device cpu"]
        .into_iter()
        .chain(gpu().map(|_| "--device gpu-only"))
}

#[test]
fn side_features_predict_films_that_nobody_rated() {
    let folder = Ratings::new(1).folder(false);
    let without = error(&folder.run(&format!("{FIT} --at new.csv")));
    let default = error(&folder.run(&format!("{FIT} --at new.csv --side FILM=films.csv")));
    assert!(default < 0.55 && without > 1.2, "{default} {without}");
    for device in device_flags() {
        let report = folder.run(&format!(
            "{FIT} {CP} --at new.csv --side film=films.csv {device}"
        ));
        assert_close(error(&report), default, 0.03, device);
    }
}

#[test]
fn columns_that_are_constant_within_a_label_are_side_features() {
    let folder = Ratings::new(1).folder(true);
    assert!(error(&folder.run(&format!("{FIT} --at new.csv"))) < 0.55);
    folder.run(&format!("{FIT} {CP} --at old.csv --save model"));
    assert!(error(&folder.run("predict model new.csv -o out.csv")) < 0.55);
}

#[test]
fn a_saved_model_predicts_for_unknown_labels_and_is_scored() {
    let folder = Ratings::new(2).folder(false);
    folder.run(&format!(
        "{FIT} {CP} --at old.csv --side film=some.csv --save model"
    ));
    let covered = || {
        let numbers = |line: &str| {
            Vec::from_iter(
                line.split(',')
                    .skip(2)
                    .map(|cell| cell.parse::<f64>().unwrap()),
            )
        };
        let rows = Vec::from_iter(folder.text("out.csv").lines().skip(1).map(numbers));
        rows.iter()
            .filter(|row| (row[2]..=row[3]).contains(&row[0]))
            .count() as f64
            / rows.len() as f64
    };
    let bare = folder.run("predict model new.csv -o out.csv");
    assert_warns(&bare, "that are new to the model: 20");
    let described =
        folder.run("predict model new.csv --side film=films.csv --interval 0.9 -o out.csv");
    assert!(error(&described) < 0.55 && error(&bare) > 1.2);
    assert_close(covered(), 0.9, 0.06, "with side features");

    folder.run(&format!("{FIT} {CP} --at old.csv --save model"));
    folder.run("predict model new.csv --interval 0.9 -o out.csv");
    assert_close(covered(), 0.9, 0.08, "without");
    folder.run(&format!(
        "{FIT} --penalty tucker --ranks 2,2 --at old.csv --save model"
    ));
    assert_warns(
        &folder.run("predict model new.csv -o out.csv"),
        "new to the model",
    );
    folder.fails("adapt model new.csv -o grown", 1, &["--penalty cp"]);
}

#[test]
fn side_tables_that_cannot_be_used_are_refused() {
    let folder = Ratings::new(3).folder(false);
    folder.write("twice.csv", "film,pace\nf1,1\nf2,2\nf1,3\n");
    folder.write("other.csv", "film,pace\ng1,1\ng2,2\n");
    folder.write("priced.csv", "film,price\nf1,$12\nf2,$9\n");
    let refused = |side: &str, code, parts| {
        folder.fails(&format!("{FIT} --at new.csv --side {side}"), code, parts)
    };
    refused("films.csv", 2, &["COL=FILE"]);
    refused("actor=films.csv", 2, &["actor", "user, film"]);
    refused("film=twice.csv", 1, &["line 4", "twice"]);
    refused("film=other.csv", 1, &["other.csv", "no label of"]);
    refused("film=priced.csv", 1, &["line 2", "not a plain number"]);
    let unused = folder.run(&format!(
        "{FIT} --at new.csv --side film=films.csv --penalty none"
    ));
    assert_warns(&unused, "were not used");
}

#[test]
fn mistyped_side_features_are_named_when_fitting_and_when_serving() {
    let folder = Ratings::new(3).folder(false);
    let genre = |film: usize| ["crime", "drama"][film % 2];
    let rows = (0..FILMS - 20).map(|film| format!("f{film},{},{film}\n", genre(film)));
    let genres = format!("film,genre,length\n{}", String::from_iter(rows));
    let fit = format!("{FIT} {CP} --at old.csv --side film=genres.csv --save model");
    folder.write("genres.csv", genres.replace("f4,crime", "f4,Crime"));
    assert_warns(&folder.run(&fit), r#"\"Crime\" and \"crime\" count as two"#);

    folder.write("genres.csv", genres);
    folder.run(&fit);
    folder.write("more.csv", "film,genre,length\nf110,Crime,long\n");
    folder.write(
        "beside.csv",
        "user,film,stars,genre,length\nu1,f110,1,Crime,long\n",
    );
    for line in [
        "predict model new.csv --side film=more.csv -o out.csv",
        "predict model new.csv --side film=more.csv --top 2 --per user -o out.csv",
        "adapt model new.csv --side film=more.csv -o grown",
        "predict model beside.csv -o out.csv",
    ] {
        let report = folder.run(line);
        assert_warns(&report, r#"not seen in training, such as \"Crime\""#);
        assert_warns(&report, r#"\"long\" is not a number"#);
    }
}

#[test]
fn the_pattern_is_followed_only_where_it_tells_something() {
    let mut random = Random::new(4);
    let truth = random.low_rank(&[300, 400], 2);
    for (taste, is_followed) in [(1.5, true), (0.0, false)] {
        let (chances, noise) = (
            random.normal(truth.raw_dim()),
            random.normal(truth.raw_dim()),
        );
        let mut seen = &truth + 2.0 * noise;
        seen.zip_mut_with(
            &(chances + taste * truth.mapv(f64::tanh)),
            |value, &chance| {
                *value = if chance > 1.5 + 0.4 * taste {
                    *value
                } else {
                    f64::NAN
                }
            },
        );
        let builder = Completion::new().penalty(Penalty::Cp);
        let params = builder.fit(seen.view()).unwrap().report().params.clone();
        assert_eq!(params.pattern == Some(true), is_followed, "{params:?}");
        let fill = |device: &Device| {
            Completion::new()
                .rank(2)
                .draws(30)
                .pattern(true)
                .penalty(Penalty::Cp)
                .device(device)
                .fit(seen.view())
                .unwrap()
                .into_array()
        };
        if let Some(gpu) = gpu().filter(|_| is_followed) {
            assert_close(
                distance(&fill(&gpu), &fill(&Device::cpu())),
                0.0,
                1e-2,
                "the backends",
            );
        }
    }
}

#[test]
fn adapt_learns_new_users_and_leaves_old_predictions() {
    let (mut ratings, folder) = (Ratings::new(5), Folder::new());
    folder.write("old.csv", ratings.table(false, |user, _| user >= 15));
    folder.write(
        "first.csv",
        ratings.table(false, |user, film| user < 15 && film < 15),
    );
    folder.write(
        "second.csv",
        ratings.table(false, |user, film| user < 15 && (15..40).contains(&film)),
    );
    folder.write(
        "later.csv",
        ratings.table(false, |user, film| user < 15 && film >= 40),
    );
    for model in [CP, "--penalty cp --rank 2 --draws 0"] {
        folder.run(&format!("{FIT} {model} --at old.csv --save model"));
        let (before, prior) = (
            folder.text("out.csv"),
            error(&folder.run("predict model later.csv -o out.csv")),
        );
        for device in device_flags() {
            folder.run(&format!("adapt model first.csv -o grown {device}"));
            let once = error(&folder.run("predict grown later.csv -o out.csv"));
            folder.run(&format!("adapt grown second.csv -o grown {device}"));
            let twice = error(&folder.run("predict grown later.csv -o out.csv"));
            assert!(
                twice < 0.37 && twice < once && once < 0.6 * prior,
                "{model}: {prior} {once} {twice}"
            );
            folder.run("predict grown old.csv -o out.csv");
            assert_eq!(folder.text("out.csv"), before);
        }
    }
    folder.fails(
        "adapt model old.csv -o grown",
        1,
        &["no value for a label that is new"],
    );
}

#[test]
fn adapt_learns_a_new_labels_own_scale_and_effect() {
    let (mut ratings, folder) = (Ratings::new(11), Folder::new());
    // Each user has a level of their own, and the first has the highest.
    for (user, mut row) in ratings.truth.rows_mut().into_iter().enumerate() {
        row += 20.0 - 4.0 * (user % 7) as f64;
    }
    folder.write("old.csv", ratings.table(false, |user, _| user % 21 != 0));
    folder.write(
        "first.csv",
        ratings.table(false, |user, film| user % 21 == 0 && film < 60),
    );
    folder.write(
        "later.csv",
        ratings.table(false, |user, film| user % 21 == 0 && film >= 60),
    );
    for flags in ["--scale-by user", "--center effects --shrinkage 1"] {
        folder.run(&format!("{FIT} {CP} {flags} --at old.csv --save model"));
        folder.run("adapt model first.csv -o grown");
        let found = error(&folder.run("predict grown later.csv -o out.csv"));
        assert!(found < 0.7, "{flags}: {found}");
    }
}

#[test]
fn adapt_counts_a_cell_once_and_takes_no_code_for_a_value() {
    let mut ratings = Ratings::new(12);
    let folder = ratings.folder(false);
    folder.run(&format!("{FIT} {CP} --at old.csv --save model"));
    let after = |model: &str, table: &str| {
        folder.run(&format!("adapt {model} {table} -o grown"));
        folder.run("predict grown new.csv --interval 0.9 -o out.csv");
        folder.text("out.csv")
    };
    let once = after("model", "new.csv");
    assert_eq!(after("grown", "new.csv"), once);
    let codes = String::from_iter((0..9).map(|user| format!("u{},f100,-999\n", 3 * user + 1)));
    folder.write("coded.csv", folder.text("new.csv") + &codes);
    assert_eq!(after("model", "coded.csv"), once);
}

#[test]
fn the_columns_beside_a_new_label_replace_no_features_and_leak_no_value() {
    let folder = Ratings::new(13).folder(false);
    folder.write(
        "critics.csv",
        folder.text("some.csv").replace("pace", "stars"),
    );
    let predicted = |table: &str| {
        folder.write("asked.csv", table);
        folder.run("predict model asked.csv -o out.csv");
        folder
            .text("out.csv")
            .rsplit(',')
            .next()
            .unwrap()
            .to_owned()
    };
    let bare = "user,film\nu1,f110\n";
    for (side, beside) in [
        ("films", "user,film,pace,mood\nu1,f110,,\n"),
        ("critics", "user,film,stars,mood\nu1,f110,3,1\n"),
    ] {
        folder.run(&format!(
            "{FIT} {CP} --at old.csv --side film={side}.csv --save model"
        ));
        assert_eq!(predicted(beside), predicted(bare), "{side}");
    }
    folder.write("asked.csv", "user,film,mood\nu1,f110,1\n");
    assert_warns(
        &folder.run("predict model asked.csv -o out.csv"),
        "does not describe",
    );
}

/// The greatest cells of one index of a mode, other than those `listed`.
fn sorted(
    model: &CpModel,
    (mode, index): (usize, usize),
    listed: &Array2<usize>,
) -> Vec<Vec<usize>> {
    let all = ArrayD::from_elem(model.shape(), ());
    let cells = all
        .indexed_iter()
        .map(|(cell, _)| Vec::from_iter((0..all.ndim()).map(|mode| cell[mode])));
    let cells = Vec::from_iter(cells.filter(|cell| {
        cell[mode] == index && !listed.rows().into_iter().any(|row| row.iter().eq(cell))
    }));
    let values = model
        .predict(
            Array2::from_shape_fn((cells.len(), all.ndim()), |(row, at)| cells[row][at]).view(),
        )
        .unwrap();
    let mut order = Vec::from_iter(0..cells.len());
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order.iter().map(|&at| cells[at].clone()).collect()
}

#[test]
fn top_lists_are_those_of_a_full_sort() {
    let mut random = Random::new(6);
    // The first is large enough for the draws to be compressed, and the second has too many coordinates for buckets.
    for (shape, mode, draws, count) in [
        (&[700, 900][..], 0, 4, 5),
        (&[40, 300], 0, 20, 3),
        (&[9, 40, 7], 1, 0, 10),
        (&[30, 6], 0, 20, 8),
    ] {
        let tensor = random.low_rank(shape, 3) + 0.3 * random.normal(shape);
        let seen = random.thin(&tensor, if shape[0] > 100 { 0.05 } else { 0.8 });
        let builder = Completion::new()
            .rank(3)
            .draws(draws)
            .center(Center::Effects)
            .shrinkage(1.0);
        let model = builder
            .fit_cp(&Observations::from_array(seen.view()))
            .unwrap();
        let listed = Array2::from_shape_fn((60, shape.len()), |(_, at)| random.below(shape[at]));
        let wanted = Vec::from_iter(0..shape[mode]);
        for device in devices() {
            let mut control = Control::default();
            control.device = device;
            let top = model
                .top(&control, (mode, &wanted), listed.view(), count)
                .unwrap();
            for index in wanted.iter().copied().step_by(shape[mode] / 10) {
                let found = top
                    .indices
                    .rows()
                    .into_iter()
                    .filter(|cell| cell[mode] == index);
                let expected = sorted(&model, (mode, index), &listed)
                    .into_iter()
                    .take(count);
                assert_eq!(
                    Vec::from_iter(found.map(|cell| cell.to_vec())),
                    Vec::from_iter(expected),
                    "{shape:?}"
                );
            }
        }
    }
}

#[test]
fn the_command_lists_what_a_table_does_not() {
    let folder = Ratings::new(7).folder(false);
    folder.run(&format!("{FIT} {CP} --at old.csv --save model"));
    folder.run("predict model old.csv --top 3 --per User -o top.csv");
    let (top, old) = (folder.text("top.csv"), folder.text("old.csv"));
    assert!(top.starts_with("user,film,rank,prediction\nu0,"));
    assert_eq!(top.lines().count(), 1 + 3 * USERS);
    let is_listed =
        |line: &str| old.contains(&String::from_iter(line.split_inclusive(',').take(2)));
    assert!(!top.lines().skip(1).any(is_listed));
    folder.write("users.csv", "user\nnobody\nu3\n");
    assert_warns(
        &folder.run("predict model users.csv --top 2 --per user -o top.csv"),
        "nobody",
    );
    assert_eq!(folder.text("top.csv").lines().count(), 5);
    folder.fails(
        "predict model old.csv --top 3 --per stars -o top.csv",
        2,
        &["user, film"],
    );
}

#[test]
fn a_label_that_is_listed_alike_twice_is_one() {
    let films = Column::new("film", ["7", "7.0", "8"]);
    assert!(Side::new(&films, [("year", ["1990", "1990.0", "1995"])]).is_ok());
    assert_fails(
        Side::new(&films, [("year", ["1990", "1991", "1995"])]),
        &["twice", "year"],
    );
}

#[test]
fn tucker_on_a_mostly_observed_tensor_reaches_the_noise() {
    let mut random = Random::new(10);
    let truth = random.low_rank(&[50, 40, 30], 3) + 10.0;
    let noisy = &truth + 0.1 * random.normal(truth.raw_dim());
    let mut seen = random.thin(&noisy, 0.75);
    seen.slice_mut(s![..3, ..10, ..]).fill(f64::NAN);
    for device in devices() {
        let done = Completion::new()
            .ranks(&[4, 4, 4])
            .center(Center::None)
            .denoise(true)
            .device(&device);
        // 500 parameters from 45,000 observations leave a tenth of the noise.
        assert!(
            rmse(&done.fit(seen.view()).unwrap().into_array(), &truth) < 0.013,
            "{device:?}"
        );
    }
}
