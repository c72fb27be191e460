# One probit factor of unit variance, by MCMCpack or JAGS. Writes the draws, and prints the CPU seconds.
#   Rscript ordinal.R mcmcpack|jags ITEMS.csv DRAWS.csv STEPS TUNE
arguments <- commandArgs(TRUE)
items <- read.csv(arguments[2])
steps <- as.integer(arguments[4])
levels <- max(items)
cpu <- function() sum(proc.time()[1:2])

if (arguments[1] == "mcmcpack") {
  suppressMessages(library(MCMCpack))
  ordered_items <- as.data.frame(lapply(items, ordered))
  signs <- setNames(list(list(2, "+")), names(items)[1])
  began <- cpu()
  invisible(capture.output(draws <- MCMCordfactanal(
    reformulate(names(items)), factors = 1, data = ordered_items, lambda.constraints = signs, L0 = 0.1,
    burnin = steps %/% 10, mcmc = steps, tune = as.numeric(arguments[5]), seed = 1
  )))
} else {
  suppressMessages(library(rjags))
  load.module("glm", quiet = TRUE)
  # The glm module's block samplers serve probit and ordered probit regressions.
  outcome <- if (levels == 2) "y[i, j] ~ dbern(phi(loading[j] * f[i] - cut[j, 1]))" else
    "y[i, j] ~ dordered.probit(loading[j] * f[i], cut[j, ])"
  code <- paste("model { for (i in 1:n) { f[i] ~ dnorm(0, 1); for (j in 1:p) {", outcome, "} }",
                "for (j in 1:p) { loading[j] ~ dnorm(0, 0.1); for (t in 1:k) { raw[j, t] ~ dnorm(0, 0.04) }",
                if (levels == 2) "cut[j, 1] <- raw[j, 1] } }" else "cut[j, 1:k] <- sort(raw[j, ]) } }")
  data <- list(y = as.matrix(items) - (levels == 2), n = nrow(items), p = ncol(items), k = levels - 1)
  starts <- list(loading = rep(1, ncol(items)), f = as.vector(scale(rowSums(items))),
                 raw = matrix(qnorm(seq_len(levels - 1) / levels), ncol(items), levels - 1, byrow = TRUE),
                 .RNG.name = "base::Mersenne-Twister", .RNG.seed = 1)
  model <- jags.model(textConnection(code), data, starts, n.adapt = 0, quiet = TRUE)
  began <- cpu()
  invisible(adapt(model, steps %/% 10, end.adaptation = TRUE, progress.bar = "none"))
  draws <- coda.samples(model, c("loading", "cut"), steps, progress.bar = "none")[[1]]
}
cat(cpu() - began)
write.csv(as.matrix(draws), arguments[3], row.names = FALSE)
