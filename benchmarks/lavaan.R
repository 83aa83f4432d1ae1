# Fits each model in a folder's models.json, and writes results.json beside it.
suppressMessages({library(lavaan); library(jsonlite)})
folder <- commandArgs(TRUE)[1]
results <- lapply(read_json(file.path(folder, "models.json")), function(given) {
  data <- read.csv(file.path(folder, given$data))
  equal <- if (length(given$equal)) unlist(given$equal) else ""
  run <- function() suppressWarnings(sem(
    given$structure, data, group = given$group, group.equal = equal,
    missing = if (given$gaps) "ml" else "listwise"
  ))
  fit <- run()
  list(
    converged = lavInspect(fit, "converged"),
    estimates = parameterEstimates(fit, standardized = TRUE),
    indices = as.list(fitMeasures(fit)),
    modifications = suppressWarnings(modindices(fit, free.remove = TRUE)),
    seconds = vapply(seq_len(given$repeats), function(i) sum(system.time(run())[1:2]), 0)
  )
})
write_json(results, file.path(folder, "results.json"), digits = NA, na = "null")
