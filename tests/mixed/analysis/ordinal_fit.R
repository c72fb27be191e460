# Print lavaan's fit measures for model.lav on each table in data.csv, with every column ordinal.
suppressMessages(library(lavaan))
data <- read.csv("data.csv")
measure <- function(rows) {
  fit <- cfa(readLines("model.lav"), rows[-1], ordered = TRUE)
  fitMeasures(fit, c("rmsea.robust", "cfi.robust", "rmsea.scaled", "cfi.scaled"))
}
write.csv(t(sapply(split(data, data$table), measure)), row.names = FALSE)
