# Writes adjusted.json. From the top of the repository: Rscript tests/data/adjusted.R
suppressMessages(library(lavaan))
pupils <- read.csv("data/pupils.csv")
gaps <- read.csv("data/pupils_with_gaps.csv")
rated <- function(x, columns) {
  for (name in columns) {
    cuts <- if (name %in% c("x2", "x8")) 6 else if (name < "x4" || name > "x6") c(3, 4.5, 5.5) else c(2, 3.5)
    x[[name]] <- findInterval(x[[name]], cuts + 0.001)
  }
  x
}
all <- paste0("x", 1:9)
some <- c("x1", "x2", "x4", "x5", "x9")
three <- "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
plus <- function(...) paste(three, ..., sep = "; ")
wls <- function(model, ordinal, data = "pupils", ...) {
  x <- rated(if (data == "pupils") pupils else gaps, ordinal)
  fit <- sem(model, x, ordered = ordinal, missing = "pairwise", conditional.x = FALSE, fixed.x = FALSE, ...)
  list(fit = fit, call = list(structure = model, data = data, method = "wls", ordinal = ordinal))
}
mlr <- function(model, data = "pupils", group = NULL, equal = NULL) {
  fit <- sem(model, if (data == "pupils") pupils else gaps, estimator = "MLR", group = group, rotation = "varimax",
             missing = if (data == "pupils") "listwise" else "ml", meanstructure = TRUE,
             group.equal = if (is.null(equal)) "" else equal)
  given <- list(structure = model, data = data, method = "ml", robust = TRUE, group = group, equal = equal)
  list(fit = fit, call = Filter(Negate(is.null), given))
}
efa <- function(q) paste(paste0("efa('e')*F", 1:q, collapse = " + "), "=~", paste(all, collapse = " + "))
cases <- list(
  three = wls(three, all),
  freer = wls(plus("visual =~ x9; x2 ~~ x7; x3 ~~ x5"), all),
  equal = wls("visual =~ x1 + a*x2 + a*x3; textual =~ x4 + b*x5 + b*x6; speed =~ x7 + x8 + x9", all),
  second_order = wls(plus("g =~ visual + textual + speed"), all),
  regressions = wls(plus("textual ~ a*visual; speed ~ b*textual + visual; indirect := a*b"), all),
  mixed = wls(three, some),
  mixed_freer = wls(plus("visual =~ x9; x2 ~~ x7"), some),
  pairwise = wls(sub("x2", "a*x2", three), all, "gaps"),
  covariates = wls("visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; visual + textual ~ age + x9; x3 ~ x9", all[1:6]),
  outcomes = wls("x1 + x4 ~ x6 + x3", c("x1", "x4")),
  exploratory = wls(efa(2), all, rotation = "varimax"),
  robust_three = mlr(three),
  robust_freer = mlr(plus("visual =~ x9; x2 ~~ x7")),
  robust_covariates = mlr(plus("visual + speed ~ age + sex"), "gaps"),
  robust_configural = mlr(three, "gaps", "school"),
  robust_scalar = mlr(three, "gaps", "school", c("loadings", "intercepts")),
  robust_exploratory = mlr(efa(2), "gaps")
)
described <- function(case) {
  stopifnot(lavInspect(case$fit, "converged"))
  names <- c("df", "chisq", "chisq.scaled", "cfi.scaled", "tli.scaled", "rmsea.scaled", "srmr")
  estimates <- parameterEstimates(case$fit, standardized = TRUE)[c("lhs", "op", "rhs", "est", "se", "std.all")]
  list(call = case$call, indices = as.list(fitMeasures(case$fit, names)), estimates = as.list(estimates))
}
tested <- function(pair) {
  test <- lavTestLRT(cases[[pair[1]]]$fit, cases[[pair[2]]]$fit)
  list(larger = pair[1], smaller = pair[2], chisq = test[2, "Chisq diff"], df = test[2, "Df diff"])
}
pairs <- list(c("freer", "three"), c("three", "equal"), c("mixed_freer", "mixed"),
              c("robust_freer", "robust_three"), c("robust_configural", "robust_scalar"))
found <- list(lavaan = as.character(packageVersion("lavaan")), cases = lapply(cases, described),
              differences = lapply(pairs, tested))
writeLines(jsonlite::toJSON(found, auto_unbox = TRUE, digits = 6), "tests/data/adjusted.json")
