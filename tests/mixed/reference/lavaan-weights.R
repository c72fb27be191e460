# Writes lavaan-weights.json. Run it from the project's root.
library(lavaan)
complete <- read.table("examples/abilities.train", header = TRUE)[paste0("x", 1:9)]
row <- seq_len(nrow(complete)) - 1
complete$class <- row %/% 7
complete$half <- ifelse(row < 147, "a", "b")
complete$w <- (1 + row %% 5 / 2 + complete$x1 / 3) * ifelse(row < 147, 1, 2)
incomplete <- complete
for (j in 1:9) incomplete[(row * j + j) %% 11 == 0 & j %% 2 == 1, j] <- NA
factors <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
paths <- "x4 ~ a*x1 + x2\nx5 ~ b*x4 + x3\nab := a*b"
cases <- list(
  factors = list(model = factors),
  missing = list(model = factors, missing = "ml"),
  clusters = list(model = factors, cluster = "class"),
  missing_clusters = list(model = factors, missing = "ml", cluster = "class"),
  groups = list(model = factors, group = "half", group.equal = c("loadings", "intercepts")),
  missing_groups_clusters = list(
    model = factors, missing = "ml", group = "half", group.equal = "loadings", cluster = "class"
  ),
  paths = list(model = paths)
)
fitted <- function(case) {
  data <- if (is.null(case$missing)) complete else incomplete
  do.call("sem", c(case, list(data = data, estimator = "MLR", sampling.weights = "w", meanstructure = TRUE, fixed.x = FALSE)))
}
found <- lapply(cases, function(case) {
  fit <- fitted(case)
  rows <- parameterEstimates(fit)
  rows <- rows[rows$se > 0, ]
  group <- if (is.null(rows$group)) "" else c("a", "b")[rows$group]
  named <- function(values) setNames(as.list(values), paste0(rows$lhs, rows$op, rows$rhs, group))
  measures <- as.list(fitMeasures(fit, c("logl", "chisq", "chisq.scaled", "rmsea")))
  list(case = case, measures = measures, estimate = named(rows$est), se = named(rows$se))
})
tied <- fitted(list(model = sub("x5 + x6", "a*x5 + a*x6", factors, fixed = TRUE)))
difference <- lavTestLRT(fitted(cases$factors), tied)[2, "Chisq diff"]
jsonlite::write_json(
  list(fits = found, difference = difference), "tests/mixed/reference/lavaan-weights.json",
  auto_unbox = TRUE, digits = 6
)
