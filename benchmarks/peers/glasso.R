# The graphical lasso, with its penalty chosen by cross-validation, and with or without a penalty on the diagonal.
# Arguments: a CSV of rows whose first column is each row's fold, and the CSV to write the estimate to.
files <- commandArgs(trailingOnly = TRUE)
table <- as.matrix(read.csv(files[1], header = FALSE))
fold <- table[, 1]
rows <- table[, -1]

estimate <- function(rows, rho, diagonal) {
  sd <- apply(rows, 2, sd)
  precision <- glasso::glasso(cor(rows), rho, penalize.diagonal = diagonal, thr = 1e-3)$wi
  solve((precision + t(precision)) / 2) * outer(sd, sd)
}

deviance <- function(rho, diagonal) {
  sum(sapply(unique(fold), function(k) {
    covariance <- estimate(rows[fold != k, ], rho, diagonal)
    held <- sweep(rows[fold == k, ], 2, colMeans(rows[fold != k, ]))
    nrow(held) * determinant(covariance)$modulus + sum(solve(covariance) * crossprod(held))
  }))
}

# From a large penalty down, until the deviance rises: small penalties are the slow ones.
best <- list(deviance = Inf)
for (diagonal in c(TRUE, FALSE)) {
  last <- Inf
  for (rho in min(0.9, 3 / sqrt(nrow(rows)) * 1.4) / 1.4^(0:12)) {
    found <- deviance(rho, diagonal)
    if (found < best$deviance) best <- list(deviance = found, rho = rho, diagonal = diagonal)
    if (found > last) break
    last <- found
  }
}
write.table(estimate(rows, best$rho, best$diagonal), files[2], sep = ",", row.names = FALSE, col.names = FALSE)
