# A censored Weibull regression in R, with the shape in place of survreg's log scale. Run by r.py.
library(survival)

fit <- function() {
  found <- survreg(Surv(time, event) ~ X[, -1])
  errors <- sqrt(diag(vcov(found)))
  c(coef(found), 1 / found$scale, errors / c(rep(1, ncol(X)), found$scale))
}

fits <- cbind(fit())
seconds <- system.time(fit())
