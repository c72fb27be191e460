# The figures in test_products.py. Write its `table()` to products.csv first.
library(lavaan)
d <- read.csv("products.csv")
d$mz <- d$m * d$z
first <- sem("m ~ x + z + x:z\n y ~ m + x + w", d)
print(fitMeasures(first, c("chisq", "df", "cfi", "tli")), nd = 6)
print(parameterEstimates(first)[1:6, 1:5], nd = 6)
second <- sem("m ~ a*x + w\n y ~ x + b*m + z + c*mz\n mz ~ x + w + z + m\n index := a*c\n at12 := a*(b + 12*c)", d)
print(fitMeasures(second, c("chisq", "df")), nd = 6)
print(subset(parameterEstimates(second), op == ":=")[, 1:6], nd = 6)
