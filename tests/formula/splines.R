# Writes splines.json: the knots and bases of R's ns and rms's rcs, and a fit with each.
# Rscript tests/formula/splines.R, from the repository's root.
library(splines)
n <- 200
spread <- function(n) qexp((seq_len(n) * 0.6180339887) %% 1)
samples <- list(
  skewed = spread(n), few_rows = spread(40), whole = round(3 * spread(n)),
  zeros = pmax(spread(n) - 0.5, 0), capped = pmin(spread(n), 2),
  both_ends = pmin(pmax(spread(120), 0.3), 2), six_values = rep(c(1, 2, 4, 5, 8, 9), 5),
  spike = c(rep(1, 170), spread(30))
)
samples <- lapply(samples, round, 4)
at <- c(-1, 0.2, 1.1, 2.5, 30)
terms <- c(
  "ns(x, 1)", "ns(x, 2)", "ns(x, 4)", "ns(x, df=7)", "ns(x, 4, intercept=TRUE)",
  "ns(x, knots=c(1.2, 1.5))", "ns(x, 3, Boundary.knots=c(0.5, 6))",
  "rcs(x, 3)", "rcs(x, 4)", "rcs(x)", "rcs(x, 7)", "rcs(x, c(0.5, 1, 3))"
)
rcs <- rms::rcs
cases <- list()
for (sample in names(samples)) for (term in terms) {
  x <- samples[[sample]]
  basis <- tryCatch(suppressWarnings(eval(str2lang(term))), error = function(e) NULL)
  if (is.null(basis)) {
    figures <- NULL
  } else if (startsWith(term, "ns")) {
    knots <- sort(c(attr(basis, "knots"), attr(basis, "Boundary.knots")))
    figures <- list(knots = knots, basis = unclass(predict(basis, at))[, , drop = FALSE])
  } else {
    knots <- attr(basis, "parms")
    figures <- list(knots = knots, basis = Hmisc::rcspline.eval(at, knots, inclx = TRUE))
  }
  cases[[paste(sample, sub("TRUE", "True", term))]] <- lapply(figures, unname)
}
heart <- read.csv("src/logitkit/examples/heart.csv")
formula <- "disease ~ ns(age, 4) + rcs(cholesterol, 4)"
heart$disease <- factor(heart$disease)
fit <- glm(formula, binomial, heart, control = list(epsilon = 1e-14))
jsonlite::write_json(
  list(samples = samples, at = at, cases = cases, heart = list(formula = formula, coef = unname(coef(fit)))),
  "tests/formula/splines.json", digits = I(13), auto_unbox = TRUE
)
