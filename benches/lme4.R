# Writes some tables, and lme4's fits to them as lme4.json, into the working directory.
suppressMessages({library(lme4); library(jsonlite)})
set.seed(1)

four_rows <- function(tasks) {
  task <- rep(seq_len(tasks), each = 4)
  x <- round(rnorm(4 * tasks), 3)
  signal <- -0.5 + 0.6 * x + 1.2 * rnorm(tasks)[task]
  sloped <- signal + 0.6 * x * rnorm(tasks)[task]
  trials <- 1 + rpois(4 * tasks, 5)
  data.frame(
    task, x, trials, kind = rep(c("a", "b", "c"), length.out = 4 * tasks),
    binary = rbinom(4 * tasks, 1, plogis(signal)), count = rpois(4 * tasks, exp(signal)),
    successes = rbinom(4 * tasks, trials, plogis(sloped)),
    number = round(sloped + rnorm(4 * tasks) / sqrt(trials), 3)
  )
}
weighed <- function(table) transform(as.data.frame(table), w = 1 + seq_len(nrow(table)) %% 5)
counted <- rbind(transform(cbpp, sick = 1, n = incidence), transform(cbpp, sick = 0, n = size - incidence))
tables <- list(
  generated = four_rows(100), larger = four_rows(500), cbpp = cbpp, counted = counted[counted$n > 0, ],
  single = counted[rep(seq_len(nrow(counted)), counted$n), ],
  toenail = transform(toenail, outcome = as.integer(outcome) - 1), grouseticks = grouseticks,
  sleepstudy = weighed(sleepstudy), Oxboys = weighed(nlme::Oxboys),
  cake = weighed(transform(cake, batch = paste(recipe, replicate), temperature = factor(temp)))
)
for (name in names(tables)) write.csv(tables[[name]], paste0(name, ".csv"), row.names = FALSE)

fits <- list()
record <- function(table, flags, formula, family = NULL, weight = NULL, reml = TRUE) {
  given <- list(formula, tables[[table]], weights = if (!is.null(weight)) tables[[table]][[weight]])
  # By default, lme4 stops its inner search early enough to move the likelihood and the errors.
  control <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-10)
  fit <- if (is.null(family)) do.call(lmer, c(given, REML = reml))
    else do.call(glmer, c(given, family = family, control = list(control)))
  flags <- c(flags, if (!is.null(weight)) paste("--weight", weight), if (!reml) "--likelihood ml")
  fits[[length(fits) + 1]] <<- list(
    table = table, flags = paste(flags, collapse = " "), weights = as.list(fixef(fit)),
    errors = as.list(sqrt(diag(as.matrix(vcov(fit))))), noise = sigma(fit),
    variances = lapply(VarCorr(fit), function(block) I(as.vector(block))),
    log_likelihood = as.numeric(logLik(fit)), parameters = attr(logLik(fit), "df"),
    aic = AIC(fit), bic = BIC(fit)
  )
}
regressions <- function(table, flags, formula, weight) {
  for (reml in c(TRUE, FALSE)) for (by in list(NULL, weight)) record(table, flags, formula, NULL, by, reml)
}

herds <- "--task herd --features period --categorical period --varying none --loss logistic"
record("cbpp", c(herds, "--target incidence --trials size"), cbind(incidence, size - incidence) ~ period + (1 | herd), "binomial")
record("counted", c(herds, "--target sick"), sick ~ period + (1 | herd), "binomial", "n")
record("single", c(herds, "--target sick"), sick ~ period + (1 | herd), "binomial")
record("toenail", "--task patientID --target outcome --features treatment*time --varying none --loss logistic",
  outcome ~ treatment * time + (1 | patientID), "binomial")
record("grouseticks", "--task BROOD,INDEX,LOCATION --target TICKS --features YEAR,cHEIGHT --categorical YEAR --varying none --loss poisson",
  TICKS ~ YEAR + cHEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION), "poisson")
for (table in c("generated", "larger")) {
  record(table, "--task task --target binary --features x --varying none --loss logistic", binary ~ x + (1 | task), "binomial")
  for (by in list(NULL, "trials"))
    record(table, "--task task --target count --features x,x^2 --varying none --loss poisson", count ~ x + I(x^2) + (1 | task), "poisson", by)
  record(table, "--task task --target successes --trials trials --features x --varying x --loss logistic",
    cbind(successes, trials - successes) ~ x + (x | task), "binomial")
}
regressions("generated", "--task task --target number --features x*kind --varying x", number ~ x * kind + (x | task), "trials")
record("generated", "--task task --target number --features x:kind --varying none", number ~ x:kind + (1 | task))
regressions("sleepstudy", "--task Subject --target Reaction --features Days --varying Days", Reaction ~ Days + (Days | Subject), "w")
regressions("cake", "--task batch --target angle --features recipe*temperature --categorical temperature --varying none",
  angle ~ recipe * temperature + (1 | batch), "w")
regressions("Oxboys", "--task Subject --target height --features age,age^2 --varying age", height ~ age + I(age^2) + (age | Subject), "w")
write_json(fits, "lme4.json", auto_unbox = TRUE, digits = 6)
