# Fit model.lav to data.csv, and print lines of part, key and value. The arguments are the ordinal columns.
suppressMessages(library(lavaan))
data <- read.csv("data.csv")
ordinal <- commandArgs(TRUE)
fit <- if (length(ordinal)) sem(readLines("model.lav"), data, ordered = ordinal, parameterization = "theta") else
  sem(readLines("model.lav"), data, fixed.x = FALSE, meanstructure = TRUE, missing = if (anyNA(data)) "ml" else "listwise")
say <- function(part, keys, values) cat(sprintf("%s\t%s\t%.6g\n", part, keys, values), sep = "")

measures <- fitMeasures(fit, c("chisq", "df", "rmsea", "cfi", "baseline.chisq", "baseline.df"))
say("fit", names(measures), measures)
say("r_squared", names(inspect(fit, "r2")), inspect(fit, "r2"))
residuals <- resid(fit, "cor")$cov
pairs <- which(upper.tri(residuals), arr.ind = TRUE)
names <- paste(rownames(residuals)[pairs[, 1]], colnames(residuals)[pairs[, 2]])
say("residuals", names, residuals[pairs])
say("correlations", names, cov2cor(inspect(fit, "sampstat")$cov)[pairs])

defined <- subset(parameterEstimates(fit, standardized = TRUE), op == ":=")
for (part in c("est", "se", "std.all")) say(part, defined$lhs, defined[[part]])

edges <- head(modindices(fit, sort. = TRUE), 16)
names <- with(edges, ifelse(op == "~", paste(rhs, "->", lhs), paste(lhs, ifelse(op == "=~", "->", "<->"), rhs)))
for (part in c("mi", "epc", "sepc.all")) say(part, names[edges$op != "~1"], edges[[part]][edges$op != "~1"])
