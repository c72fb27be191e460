# Writes lavaan_tables.txt: for chosen and random model texts, the parameters that lavaan's functions give them.
# Run it in this folder: Rscript lavaan_tables.R
#
# A block has the text, its parameters (`x>y`, `1>y` or `x:y`), and for each call a sign for each parameter:
# `.` if free, a letter shared by those that are equal, and if fixed its value, in brackets unless it is 0 or 1.
# Covariates' moments that lavaan fixes at the sample's count as free, as do intercepts where there is no mean structure.
library(lavaan)
set.seed(1)
data <- data.frame(matrix(rnorm(200 * 18), 200) + rnorm(200))
names(data) <- c(paste0("x", 1:9), paste0("y", 1:9))

chosen <- c(
  'f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; h =~ x7 + x8 + x9',
  'f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; h =~ x7 + x8 + x9; h ~ f',
  'f =~ 1*x1 + x2; g =~ x3 + x4; h =~ x5 + x6; k =~ x7; f ~~ NA*f; g ~~ 2*g; h ~~ v*h',
  'i =~ x1 + x2 + x3; d =~ y1 + a*y2 + b*y3; e =~ y5 + a*y6 + b*y7; d ~ i; e ~ i + d; y1 ~~ y5; y2 ~~ y3 + y6',
  'f =~ NA*x1 + x2 + x3; f ~~ 1*f; g =~ x4 + 1*x5; f ~~ 0*g',
  'f =~ NA*x1 + a*x1 + a*x2 + x3; g =~ b*x4 + b*x5 + c*x6',
  'f =~ start(0.7)*x1 + start(2)*x2 + 0.5?x3 + -1*x4 + label("k")*x5 + "m"*x6',
  'f =~ x1; g =~ x2; h =~ x2 + x3; k =~ x4; x4 ~~ 0.3*x4; m =~ x5; x5 ~~ x5',
  'f =~ x1 + x2; g =~ x3 + x4; h =~ x5 + x6; top =~ f + g + h; other =~ x7 + x8',
  'f =~ x1 + x2; g =~ f',
  'f =~ x1; f =~ x2 + x3; f ~ y1 + y2; y3 ~ f; y4 ~ f',
  'y1 + y2 ~ x1 + x2 + x3',
  'y1 ~ a*x1; y2 ~ b*y1 + c*x1; y3 ~ y1; indirect := a*b',
  'y1 ~ y2 + x1; y2 ~ y1 + x2; y1 ~~ y2',
  'y1 ~ x1 + x2 + x3 + x4; x1 ~~ x2',
  'y1 ~ x1 + x2 + x3; x1 ~ 1',
  'y1 ~ x1 + 0*x2; y2 ~ x1; y1 ~~ 0*y2',
  'f =~ x1 + x2 + x3; g =~ x4 + x5; g ~ f + y1; y2 ~ f; x1 ~ y3',
  'f =~ x1 + x2 + x3; y1 ~ f + x4 + x5',
  'i =~ 1*y1 + 1*y2 + 1*y3; s =~ 0*y1 + 1*y2 + 2*y3; i ~ 1; s ~ m*1; y1 + y2 + y3 ~ 0*1',
  'y1 ~ 1 + x1; y2 ~ 0; y3 ~ 2.5*1',
  'x1 ~~ x2 + x3; x4 ~~ r*x4; x5 ~~ r*x5; x2 ~~ 0.2*x3',
  'f =~ x1 + x2; g =~ x3 + x4; p =~ 0; p ~~ 1*p; f ~ p',
  'f + g =~ x1 + x2 + x3',
  'f =~ (1/2)*x1 + ((1-0.8)*1.35)*x2 + (a)*x3 + a*x4 + 2*3*x5 + 1/4*x6 + sqrt(4)*x7 + 2^-1*x8 + c(3)*x9',
  'f = ~ + x1 + + x2 + + 2*x3 + (-1)*x4 + 1.*x5; x1 ~ ~ x2; y1 ˜ f',
  'f =~ x1 + x2 + equal("f=~x2")*x3 + equal("f=~x1")*x4; x2 ~~ equal("x1~~x1")*x2',
  'y1 ~ x1 + equal("y1~x1")*x2 + 1; y2 ~ equal("y1~1")*1 + start(1/2)*x1',
  'f =~ x1 + x2 + x3 + x4; .p2. == .p3.',
  'y1 ~ a*x1 + b*x2 + c*x3; a = = b; c == 1/2; d : = pnorm(a)'
)

chance <- function(p) runif(1) < p
pick <- function(from, n = 1) from[sample.int(length(from), min(n, length(from)))]
modified <- function(names, labels, values, p = 0.25) {
  modifiers <- c(labels, labels, values, "NA", "start(0.7)")
  sapply(names, function(name) if (chance(p)) paste0(pick(modifiers), "*", name) else name)
}
formula <- function(left, operator, terms) paste(left, operator, paste(terms, collapse = " + "))

random_text <- function() {
  lines <- latents <- indicators <- character()
  unused <- paste0("x", 1:9)
  if (chance(0.25)) {  # A growth curve or a random-intercept panel.
    indicators <- unused[1:3]
    unused <- unused[-(1:3)]
    lines <- formula("i", "=~", paste0("1*", indicators))
    if (chance(0.6)) {
      latents <- c("i", "s")
      lines <- c(lines, formula("s", "=~", paste0(c("0*", "1*", pick(c("2*", ""))), indicators)))
    } else {
      latents <- c("i", "u", "v", "w")
      lines <- c(lines, paste0(latents[-1], " =~ 1*", indicators))
    }
  }
  for (latent in head(c("f", "g", "h"), pick(if (length(latents)) 0:1 else 0:3))) {
    items <- head(unused, pick(1:3))
    unused <- setdiff(unused, items)
    if (length(indicators) && chance(0.2)) items <- c(items, pick(indicators))
    lines <- c(lines, formula(latent, "=~", modified(items, c("a", "b"), c("1", "(1/2)", "-2"))))
    latents <- c(latents, latent)
    indicators <- union(indicators, items)
  }
  ordered <- pick(c(latents, paste0("y", 1:pick(2:5))), 9)
  named <- c(latents, indicators)
  if (length(latents) > 1 && chance(0.15)) {
    lines <- c(lines, formula("t", "=~", latents[1:2]))
    named <- c(named, "t")
  }
  for (k in seq_along(ordered)[-1]) if (k == 2 || chance(0.55)) {
    parents <- pick(ordered[1:(k - 1)], pick(1:3))
    lines <- c(lines, formula(ordered[k], "~", modified(parents, c("c", "d"), c("0", "0.3"))))
    named <- union(named, c(ordered[k], parents))
  }
  if (length(indicators) && chance(0.2)) {
    lines <- c(lines, formula(pick(indicators), "~", "y9"))
    named <- c(named, "y9")
  }
  for (pair in pick(combn(named, 2, simplify = FALSE), pick(0:2))) {
    lines <- c(lines, formula(pair[1], "~~", modified(pair[2], "r", c("0", "0", "0.1"), 0.5)))
  }
  p_variance <- pick(c(0, 0.3, 1, 1, 1))
  p_intercept <- pick(c(0, 0, 0.2, 0.7))
  for (name in named) {
    if (chance(p_variance)) lines <- c(lines, formula(name, "~~", modified(name, "e", c("1", "0.4", "0"))))
    if (chance(p_intercept)) lines <- c(lines, formula(name, "~", modified("1", "m", c("0", "2"), 0.5)))
  }
  paste(lines, collapse = "; ")
}

# The four functions as they are, then sem() and lavaan() with random switches.
random_calls <- function() {
  options <- pick(c("std.lv", "orthogonal", "orthogonal.x", "orthogonal.y"), pick(1:2))
  switches <- c("auto.fix.first", "auto.fix.single", "auto.cov.lv.x", "auto.cov.y", "meanstructure", "int.ov.free",
                "int.lv.free", "std.lv", "orthogonal", "fixed.x=FALSE")
  list("sem", "cfa", "growth", "lavaan", c("sem", options), c("lavaan", "auto.var", pick(switches, pick(0:5))))
}

signs <- function(text, call) {
  switches <- setNames(as.list(!grepl("=", call[-1])), sub("=.*", "", call[-1]))
  quick <- list(do.fit = FALSE, h1 = FALSE, baseline = FALSE, implied = FALSE, loglik = FALSE, check.start = FALSE)
  table <- parTable(suppressWarnings(do.call(call[1], c(list(text, data), switches, quick))))
  constraints <- subset(table, op == "==")
  table <- subset(table, op %in% c("=~", "~", "~~", "~1") & !(op == "=~" & lhs == rhs))
  value <- with(table, ifelse(free > 0 | exo == 1, NA, ustart))
  tie <- seq_len(nrow(table))
  row <- function(name) which(table$plabel == name | table$label == name)[1]
  for (k in seq_len(nrow(constraints))) {
    one <- row(constraints$lhs[k])
    other <- row(constraints$rhs[k])
    if (is.na(other)) value[one] <- eval(str2lang(constraints$rhs[k])) else tie[tie == tie[other]] <- tie[one]
  }
  letter <- letters[match(tie, unique(tie[duplicated(tie)]))]
  fixed <- ifelse(value %in% 0:1, value, paste0("[", signif(value, 10), "]"))
  names <- with(table, ifelse(op == "~~", paste0(pmin(lhs, rhs), ":", pmax(lhs, rhs)),
                       ifelse(op == "=~", paste0(lhs, ">", rhs), paste0(ifelse(op == "~1", "1", rhs), ">", lhs))))
  found <- setNames(ifelse(is.na(value), ifelse(is.na(letter), ".", letter), fixed), names)
  if (!any(table$op == "~1")) found[paste0("1>", intersect(names(data), c(table$lhs, table$rhs)))] <- "."
  found
}

lines <- paste("# Written by lavaan_tables.R with lavaan", packageVersion("lavaan"))
for (text in c(chosen, replicate(370, random_text()))) {
  calls <- random_calls()
  tables <- try(lapply(calls, signs, text = text), silent = TRUE)
  if (inherits(tables, "try-error")) {
    message("lavaan fails on ", text)
    next
  }
  names <- unique(unlist(lapply(tables, names)))
  rows <- sapply(tables, function(table) paste(ifelse(names %in% names(table), table[names], "0"), collapse = ""))
  lines <- c(lines, "", text, paste(names, collapse = " "), paste(sapply(calls, paste, collapse = ","), rows))
}
writeLines(lines, "lavaan_tables.txt")
