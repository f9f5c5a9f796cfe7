# The workloads in R: nlm with a Hessian, and glm.fit for the logistic model. Run by peers.py.
arguments <- commandArgs(trailingOnly = TRUE)
name <- arguments[1]
replicates <- as.integer(arguments[2])
truth <- scan("truth", quiet = TRUE)
samples <- as.matrix(read.table("samples"))
X <- as.matrix(read.table("X"))
n <- ncol(samples)

by_nlm <- function(cost) {
  fit <- suppressWarnings(nlm(cost, truth, hessian = TRUE, typsize = abs(truth), check.analyticals = FALSE))
  c(fit$estimate, sqrt(diag(solve(fit$hessian))))
}

fit <- switch(name,
  beta = function(x) {
    sum_log <- sum(log(x))
    sum_log1m <- sum(log1p(-x))
    by_nlm(function(p) n * lbeta(p[1], p[2]) - (p[1] - 1) * sum_log - (p[2] - 1) * sum_log1m)
  },
  weibull = function(x) {
    log_x <- log(x)
    by_nlm(function(p) {
      z <- log_x - log(p[2])
      sum(exp(p[1] * z)) - (p[1] - 1) * sum(z) - n * log(p[1] / p[2])
    })
  },
  mixture = function(x) {
    by_nlm(function(p) -sum(log(p[1] * dnorm(x, p[2], p[4]) + (1 - p[1]) * dnorm(x, p[3], p[5]))))
  },
  logistic = local({
    family <- binomial()
    function(y) {
      fit <- glm.fit(X, y, start = truth, family = family)
      c(fit$coefficients, sqrt(diag(chol2inv(fit$R))))
    }
  })
)

probabilities <- if (name == "logistic") plogis(drop(X %*% truth))
draw <- switch(name,
  beta = function() rbeta(n, truth[1], truth[2]),
  weibull = function() rweibull(n, truth[1], truth[2]),
  mixture = function() {
    second <- runif(n) > truth[1]
    rnorm(n, truth[2 + second], truth[4 + second])
  },
  logistic = function() as.numeric(runif(n) < probabilities)
)

write.table(t(apply(samples, 1, fit)), "fits", row.names = FALSE, col.names = FALSE)

set.seed(1)
p <- length(truth)
covered <- 0
seconds <- system.time(for (i in seq_len(replicates)) {
  result <- fit(draw())
  covered <- covered + (abs(result[1:p] - truth) < 1.96 * result[p + 1:p])
})
write(c(seconds[["user.self"]] + seconds[["sys.self"]], seconds[["elapsed"]]), "seconds")
