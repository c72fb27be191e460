# Run in this folder: simulates levels.csv, and writes lavaan's fits of some two-level models to lavaan-levels.json.
# With the argument "tutorial", it writes lavaan's Demo.twolevel and its fit to the folder named next, for benchmarks/levels.py.
suppressMessages(library(lavaan))

described <- function(model, data, with_scores = FALSE) {
  fit <- sem(model, data, cluster = "cluster", fixed.x = FALSE, missing = if (anyNA(data)) "ml" else "listwise")
  table <- subset(parameterEstimates(fit), op != ":=")
  edge <- with(table, ifelse(op == "=~", paste(lhs, "->", rhs), ifelse(op == "~", paste(rhs, "->", lhs),
    ifelse(op == "~1", paste("_INT ->", lhs), paste(lhs, "<->", rhs)))))
  names <- paste(edge, "@", c("within", "between")[table$block])
  measures <- as.list(fitMeasures(fit, c("logl", "chisq", "df", "npar", "rmsea", "cfi", "tli", "aic", "bic",
    "srmr", "srmr_within", "srmr_between")))
  scores <- if (with_scores) list(scores = list(within = head(lavPredict(fit, level = 1)[, 1], 20),
    between = setNames(as.list(lavPredict(fit, level = 2)[, 1]), lavInspect(fit, "cluster.id"))))
  c(list(model = model), measures, list(parameters = setNames(Map(c, table$est, table$se), names)), scores)
}
save <- function(fits, file) jsonlite::write_json(fits, file, auto_unbox = TRUE, digits = 6)

if (identical(commandArgs(TRUE)[1], "tutorial")) {
  model <- "level: 1\nfw =~ y1 + y2 + y3\nfw ~ x1 + x2 + x3\nlevel: 2\nfb =~ y1 + y2 + y3\nfb ~ w1 + w2"
  write.csv(Demo.twolevel, file.path(commandArgs(TRUE)[2], "tutorial.csv"), row.names = FALSE)
  save(described(model, Demo.twolevel), file.path(commandArgs(TRUE)[2], "tutorial.json"))
  quit()
}

set.seed(1)
J <- 60
cluster <- sample(rep(1:J, rep(c(1, 3, 4, 7, 10), c(4, 14, 12, 20, 10))))
n <- length(cluster)
w <- rnorm(J, 1, 1.5)
x <- rnorm(n, 2, 1)
m <- 0.5 * x + rnorm(n) + (0.2 * w + rnorm(J, 0, 0.8))[cluster]
fw <- 0.5 * x + 0.3 * m + rnorm(n)
fb <- 0.3 * w + rnorm(J, 0, 0.8)
y <- sapply(c(1, 0.8, 1.2, 0.7), function(l) l * (fw + fb[cluster]) + rnorm(n, 0, 0.8) + rnorm(J, 0, 0.7)[cluster])
z <- fb + rnorm(J)
data <- round(data.frame(y = y, m, x, w = w[cluster], z = z[cluster], cluster), 2)
names(data)[1:4] <- paste0("y", 1:4)
write.csv(data, "levels.csv", row.names = FALSE, quote = FALSE)

within <- "level: 1\nfw =~ y1 + y2 + y3 + y4\nfw ~ x\n"
between <- "level: 2\nfb =~ y1 + y2 + y3 + y4\nfb ~ w"
models <- list(
  factors = "level: 1\nfw =~ y1 + y2 + y3\nfw ~ x\nlevel: 2\nfb =~ y1 + y2 + y3\nfb ~ w",
  scored = "level: 1\nfw =~ y1 + y2 + y3\nfw ~ x\nlevel: 2\nfb =~ y1 + y2 + y3",  # lavPredict takes a column only between as 0
  tied = "level: 1\nfw =~ y1 + a*y2 + b*y3 + y4\nlevel: 2\nfb =~ y1 + a*y2 + b*y3 + z",
  mediation = "level: within\nm ~ a*x\ny1 ~ b*m + x\nlevel: between\nm ~ w\ny1 ~ m\nz ~ y1\nab := a*b",
  saturated = "level: 1\nfw =~ y1 + y2 + y3 + y4\nlevel: 2\ny1 ~~ y2 + y3 + y4\ny2 ~~ y3 + y4\ny3 ~~ y4",
  contextual = "level: 1\ny1 ~ m + x\nlevel: 2\ny1 ~ m + w + z",
  no_residuals = "level: 1\nfw =~ y1 + y2 + y3\nlevel: 2\nfb =~ y1 + y2 + y3\ny1 ~~ 0*y1\ny2 ~~ 0*y2",
  two_factors = paste(within, between),
  within_alone = paste(within, "level: 2\ny1 ~~ y2 + y3 + y4 + w\ny2 ~~ y3 + y4 + w\ny3 ~~ y4 + w\ny4 ~~ w"),
  between_alone = paste("level: 1\ny1 + y2 + y3 + y4 ~ x\n", between),
  tied_intercepts = "level: 1\ny1 + y2 ~ x\nlevel: 2\ny1 + y2 ~ i*1\ny1 ~~ y2"
)
incomplete <- data
incomplete$z[cluster %% 10 == 0] <- NA
incomplete$y1[seq(1, n, 5)] <- incomplete$y2[seq(1, n, 7)] <- NA
incomplete <- incomplete[order(cluster), ]  # with missing values, lavaan 0.6-14 converges only on sorted rows
save(c(Map(described, models, list(data), names(models) == "scored"), list(missing = described(models$tied, incomplete))), "lavaan-levels.json")
