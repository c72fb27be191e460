# lavaan's fit measures and semTools's reliability, at maximum likelihood.
# From the repository's root: Rscript tests/mixed/analysis/measures.R > tests/mixed/analysis/measures.json
suppressMessages({library(lavaan); library(semTools)})
pupils <- HolzingerSwineford1939
incomplete <- pupils
incomplete$x2[seq(1, 301, 5)] <- NA
incomplete$x6[seq(2, 301, 7)] <- NA
three <- "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9"
measures <- function(fit) as.list(fitMeasures(fit, c("chisq", "df", "rmsea", "cfi", "tli", "srmr")))
case <- function(text, data = pupils, ...) {
  fit <- sem(text, data, fixed.x = FALSE, ...)
  interval <- unname(fitMeasures(fit, c("rmsea.ci.lower", "rmsea.ci.upper"))[1:2])
  list(text = text, measures = measures(fit), rmsea_90 = interval)
}
fits <- list(
  three = case(three),
  missing = case(three, incomplete, missing = "ml"),
  covariates = case("x6 ~ x4 + x5\nx1 ~ x6"),
  written_covariance = case("x1 ~ x4 + x5\nx2 ~ x1\nx4 ~~ x5"),
  growth = case(paste("i =~ 1*x6 + 1*x4 + 1*x5 + 1*x1\ns =~ 0*x6 + 1*x4 + 2*x5 + 3*x1",
                      "x4 ~ 0*1; x5 ~ 0*1; x6 ~ 0*1; x1 ~ 0*1; i ~ 1; s ~ 1; s ~~ 0.02*s", sep = "\n"))
)

reliability <- function(text, ..., higher = character(0)) {
  fit <- sem(text, pupils, ...)
  list(text = text, omega_hierarchical = as.list(compRelSEM(fit, obs.var = FALSE, higher = higher)))
}
scales <- list(
  three = c(reliability(three), list(ave = as.list(AVE(cfa(three, pupils), obs.var = FALSE)))),
  outcome = reliability("textual =~ x4 + x5 + x6\nx1 ~ textual"),
  second_order = reliability(paste0(three, "\ng =~ visual + textual + speed"), higher = "g"),
  bifactor = reliability(bifactor <- paste("g =~ x1 + x2 + x3 + x4 + x5 + x6 + x7 + x8 + x9\ntextual =~ x4 + x5 + x6",
                                           "speed =~ x7 + x8 + x9\ng ~~ 0*textual + 0*speed\ntextual ~~ 0*speed", sep = "\n"))
)
scales$bifactor$omega <- list(g = compRelSEM(cfa(bifactor, pupils), obs.var = FALSE, return.total = TRUE)[["total"]])

coarse <- data.frame(lapply(pupils[c("x4", "x5", "x6")], findInterval, c(2, 3, 4)))
probit <- cfa("f =~ x4 + x5 + x6", coarse, ordered = TRUE, std.lv = TRUE)
ordinal <- list(estimates = as.list(coef(probit)), omega = compRelSEM(probit, obs.var = FALSE)[[1]], ave = AVE(probit, obs.var = FALSE)[[1]])

groups <- cfa(three, pupils, group = "school", group.equal = "loadings")
edges <- head(subset(modindices(groups, sort. = TRUE), op != "~1"), 8)
estimates <- subset(parameterEstimates(groups), op %in% c("=~", "~~") & se > 0)
columns <- c("lhs", "op", "rhs", "group")
grouped <- list(measures = measures(groups), modification = edges[c(columns, "mi")], se = estimates[c(columns, "se")],
                omega = compRelSEM(groups, obs.var = FALSE)[c("visual", "textual", "speed")])

test <- lavTestLRT(cfa(three, pupils), cfa(three, pupils, orthogonal = TRUE))[2, ]
difference <- list(chisq_difference = test[["Chisq diff"]], df_difference = test[["Df diff"]], pvalue = test[["Pr(>Chisq)"]])
origin <- paste("lavaan", packageVersion("lavaan"), "and semTools", packageVersion("semTools"), "by measures.R")
all <- list(origin = origin, fits = fits, scales = scales, ordinal = ordinal, groups = grouped, difference = difference)
cat(jsonlite::toJSON(all, auto_unbox = TRUE, digits = I(7), dataframe = "values"), "\n")
