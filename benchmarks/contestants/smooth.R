# Times one fit by mgcv. Prints the seconds, then an estimate and its standard error: the intercept of a map, or a
# curve at x = 5.
# Arguments: a CSV file, a call that fits the data frame `d`, and for a map a CSV file of pairs of neighbours.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(mgcv))
d <- read.csv(arguments[1])
if (length(arguments) > 2) {
  pairs <- read.csv(arguments[3])
  d$area <- factor(d$area)
  neighbours <- split(pairs$to + 1, factor(pairs$from, levels(d$area)))
}

# R loads code on first use, which is no part of a fit.
invisible(bam(y ~ s(x), family = poisson, data = data.frame(x = 1:200, y = rpois(200, 3)), discrete = TRUE))
seconds <- system.time(fit <- eval(parse(text = arguments[2])))[["elapsed"]]
if (length(arguments) > 2) {
  cat(seconds, coef(fit)[1], sqrt(fit$Vp[1, 1]))
} else {
  curve <- predict(fit, data.frame(x = 5), se.fit = TRUE)
  cat(seconds, curve$fit, curve$se.fit)
}
