# Writes polychoric.json. From the top of the repository: Rscript tests/data/polychoric.R
suppressMessages(library(lavaan))
bfi <- read.csv("data/bfi.csv")
pupils <- read.csv("src/loadstone/data/holzinger_swineford.csv")

statistics <- function(x, ordered) {
  fit <- lavCor(x, ordered = ordered, missing = "pairwise", se = "robust.sem", estimator = "DWLS",
                output = "fit")
  values <- lavInspect(fit, "wls.obs")
  list(names = names(values), values = unname(c(values)), gamma = unname(unclass(lavInspect(fit, "gamma"))))
}
ratings <- with(bfi, data.frame(A1, N1 = (N1 + 1) %/% 2, N2 = 1 * (N2 > 3), N3 = 1 * (N3 > 5)))
mixed <- with(pupils, data.frame(x1 = findInterval(x1, c(4, 6)), x4, x5 = 1 * (x5 > 5), x6))
yes_no <- with(pupils, data.frame(x1 = 1 * (x1 > 5), x4 = 1 * (x4 > 2), x5 = 1 * (x5 > 6)))
cases <- list(
  method = paste("tests/data/polychoric.R, with lavaan", packageVersion("lavaan")),
  ratings = statistics(na.omit(ratings), names(ratings)),
  gaps = statistics(ratings, names(ratings)),
  mixed = statistics(mixed, c("x1", "x5")),
  empty_cell = statistics(yes_no, names(yes_no))
)
writeLines(jsonlite::toJSON(cases, digits = 8, auto_unbox = TRUE), "tests/data/polychoric.json")
