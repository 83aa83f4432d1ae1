# Writes measures.json. From the top of the repository: Rscript tests/data/measures.R
suppressMessages(library(semTools))
pupils <- read.csv("src/loadstone/data/holzinger_swineford.csv")
items <- na.omit(read.csv("data/bfi.csv")[1:10])
abilities <- "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
traits <- "A =~ A2 + A1 + A3 + A4 + A5; C =~ C1 + C2 + C3 + C4 + C5"

measures <- function(model, x, ordered = NULL) {
  fit <- cfa(model, x, std.lv = TRUE, ordered = ordered)
  standardized <- lavInspect(fit, "std")
  ratio <- function(htmt2) unclass(htmt(model, x, ordered = ordered, htmt2 = htmt2))
  list(loadings = unclass(standardized$lambda), phi = unclass(standardized$psi),
       ave = unclass(AVE(fit)), htmt = ratio(FALSE), htmt2 = ratio(TRUE))
}

# An item with this probit slope and these cuts. MASS::polr is given the expected answers at z, and
# the curvature of its likelihood, as all the cuts move together, is the information.
slope <- 1.3
cuts <- c(-1.5, -0.2, 0.4, 2)
z <- c(-2, -0.5, 0, 1, 2.5)
information <- function(at) {
  expected <- 1e4 * diff(pnorm(c(-Inf, cuts, Inf) - slope * at))
  fit <- MASS::polr(factor(1:5) ~ 1, weights = expected, start = cuts - slope * at,
                    method = "probit", Hess = TRUE)
  slope^2 * sum(solve(vcov(fit))) / 1e4
}

versions <- sapply(c("lavaan", "semTools", "MASS"), function(x) paste(x, packageVersion(x)))
cases <- list(
  method = paste("tests/data/measures.R, with", paste(versions, collapse = ", ")),
  holzinger = measures(abilities, as.data.frame(scale(pupils))),
  bfi = measures(traits, items, names(items)),
  item = list(slope = slope, cuts = cuts, z = z, information = sapply(z, information))
)
writeLines(jsonlite::toJSON(cases, digits = 8, auto_unbox = TRUE), "tests/data/measures.json")
