# A fit for each group in R: nlm with a Hessian, and glm.fit for the logistic model. Run by r.py.
family <- binomial()

fit <- switch(name,
  weibull = function(rows) {
    log_x <- log(x[rows])
    cost <- function(p) {
      z <- exp(p[2]) * (log_x - p[1])
      sum(exp(z) - z) - length(z) * p[2]
    }
    found <- suppressWarnings(nlm(cost, c(mean(log_x), log(1.28 / sd(log_x))), hessian = TRUE))
    exp(found$estimate) * c(1, 1, sqrt(diag(solve(found$hessian))))
  },
  logistic = function(rows) {
    found <- glm.fit(cbind(1, a[rows], b[rows]), y[rows], family = family)
    c(found$coefficients, sqrt(diag(chol2inv(found$R))))
  }
)

seconds <- system.time(fits <- sapply(split(seq_along(group), group), fit))
