# Writes lavaan-robust.json. Run it from the project's root.
library(lavaan)
complete <- read.table("examples/abilities.train", header = TRUE)[paste0("x", 1:9)]
row <- seq_len(nrow(complete)) - 1
complete$class <- row %/% 7
complete$half <- ifelse(row < 147, "a", "b")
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
  groups_clusters = list(model = factors, group = "half", group.equal = "loadings", cluster = "class"),
  paths = list(model = paths),
  paths_clusters = list(model = paths, cluster = "class")
)
fitted <- function(case) {
  do.call("sem", c(case, list(data = if (is.null(case$missing)) complete else incomplete, estimator = "MLR")))
}
found <- lapply(cases, function(case) {
  fit <- fitted(case)
  rows <- parameterEstimates(fit)
  rows <- rows[rows$se > 0, ]
  group <- if (is.null(rows$group)) "" else c("a", "b")[rows$group]
  se <- setNames(as.list(rows$se), paste0(rows$lhs, rows$op, rows$rhs, group))
  list(case = case, chisq_scaled = fitMeasures(fit, "chisq.scaled")[[1]], se = se)
})
tied <- fitted(list(model = sub("x5 + x6", "a*x5 + a*x6", factors, fixed = TRUE), cluster = "class"))
difference <- lavTestLRT(fitted(cases$clusters), tied)[2, "Chisq diff"]
jsonlite::write_json(
  list(fits = found, difference = difference), "tests/mixed/reference/lavaan-robust.json",
  auto_unbox = TRUE, digits = 6, pretty = TRUE
)
