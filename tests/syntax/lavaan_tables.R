# Fills in lavaan_tables.txt: under each `model:` or `std.lv:` line, the parameters that lavaan's sem() gives it.
# Run it in this folder: Rscript lavaan_tables.R
library(lavaan)
set.seed(1)
data <- data.frame(matrix(rnorm(200 * 18), 200) + rnorm(200))
names(data) <- c(paste0("x", 1:9), paste0("y", 1:9))
lines <- paste("# Written by lavaan_tables.R with lavaan", packageVersion("lavaan"))
for (line in grep("^(model|std.lv):", readLines("lavaan_tables.txt"), value = TRUE)) {
  fit <- sem(sub("^[^:]*:", "", line), data, fixed.x = FALSE, std.lv = startsWith(line, "std"), do.fit = FALSE)
  table <- subset(parTable(fit), op %in% c("=~", "~", "~~") | (op == "~1" & user == 1))
  rows <- with(table, paste(lhs, op, rhs, ifelse(free > 0, "free", ustart), label, sep = "|"))
  lines <- c(lines, "", line, strwrap(paste(rows, collapse = " "), 120))
}
writeLines(lines, "lavaan_tables.txt")
