# Print lavaan's fit measures for model.lav on data.csv, with every column ordinal.
suppressMessages(library(lavaan))
fit <- cfa(readLines("model.lav"), read.csv("data.csv"), ordered = TRUE, missing = "pairwise")
measures <- fitMeasures(fit, c("rmsea.robust", "cfi.robust", "rmsea.scaled", "cfi.scaled"))
cat(sprintf("%s %.4f\n", names(measures), measures), sep = "")
