# Rscript peer.R TABLE FORMULA SETUP CALL
# For each line of input, runs CALL on `data` and `formula`, and prints the seconds that it took.

arguments <- commandArgs(trailingOnly = TRUE)
data <- data.table::fread(arguments[1], data.table = FALSE, stringsAsFactors = TRUE)
formula <- as.formula(arguments[2])
invisible(eval(parse(text = arguments[3])))
timed <- parse(text = arguments[4])

cat("ready\n")
flush(stdout())
requests <- file("stdin", "r")
while (length(readLines(requests, n = 1))) {
  sink(stderr())  # whatever the package prints must not be taken for a time
  start <- Sys.time()
  answer <- eval(timed)
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  sink()
  cat(seconds, "\n")
  flush(stdout())
}
