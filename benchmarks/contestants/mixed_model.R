# Times one fit. Prints the seconds and the peak extra bytes, then the fixed effects and each factor's sd,
# or for a Weibull regression the coefficients and the shape.
# Arguments: a package, a CSV file, and a call that fits the data frame `d`.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))
everything <- read.csv(arguments[2])
fit_to <- function(d) eval(parse(text = arguments[3]))

bytes_of <- function(field) {
  if (!file.exists("/proc/self/status")) return(NaN)
  1024 * as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
}

# R loads code on first use, which is no part of a fit.
invisible(suppressMessages(suppressWarnings(fit_to(head(everything, 2000)))))
invisible(gc())
if (file.exists("/proc/self/clear_refs")) cat("5", file = "/proc/self/clear_refs")
before <- bytes_of("VmRSS")
seconds <- system.time(fit <- fit_to(everything))[["elapsed"]]
memory <- bytes_of("VmHWM") - before

if (inherits(fit, "survreg")) {
  estimates <- c(coef(fit), 1 / fit$scale)
} else {
  conditional <- function(part) if (inherits(fit, "glmmTMB")) part$cond else part
  estimates <- c(conditional(fixef(fit)), sapply(conditional(VarCorr(fit)), attr, "stddev"))
}
cat(seconds, memory, estimates)
