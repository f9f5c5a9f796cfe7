# The problems in R: nlm with a Hessian, and glm.fit for the logistic model. Run by r.py.
options(warn = -1)
n <- ncol(samples)
p <- length(truth)

by_nlm <- function(cost) {
  fit <- nlm(cost, truth, hessian = TRUE, typsize = pmax(abs(truth), 1), check.analyticals = FALSE)
  c(fit$estimate, sqrt(diag(solve(fit$hessian, tol = 0))))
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
      z <- p[2] * (log_x - log(p[1]))
      sum(exp(z) - z) - n * log(p[2])
    })
  },
  mixture = function(x) {
    by_nlm(function(p) {
      if (min(p[1], 1 - p[1], p[4], p[5]) <= 0) return(1e6)
      first <- p[1] / p[4] * exp((x - p[2])^2 / (-2 * p[4]^2))
      -sum(log(first + (1 - p[1]) / p[5] * exp((x - p[3])^2 / (-2 * p[5]^2))))
    })
  },
  logistic = local({
    family <- binomial()
    function(y) {
      fit <- glm.fit(X, y, start = truth, family = family)
      c(fit$coefficients, sqrt(diag(chol2inv(fit$R))))
    }
  }),
  student_t = function(x) {
    by_nlm(function(p) {
      constant <- lbeta(p[3] / 2, 0.5) + log(p[2]) + log(p[3]) / 2
      (p[3] + 1) / 2 * sum(log(1 + (x - p[1])^2 / (p[2]^2 * p[3]))) + n * constant
    })
  },
  gev = function(x) {
    by_nlm(function(p) {
      t <- 1 + p[3] / p[2] * (x - p[1])
      if (p[2] <= 0 || min(t) <= 0) return(1e6)
      log_t <- log(t)
      (1 + 1 / p[3]) * sum(log_t) + sum(exp(-log_t / p[3])) + n * log(p[2])
    })
  },
  negative_binomial = function(y) {
    exceeding <- n - cumsum(tabulate(y + 1))
    k <- seq_along(exceeding) - 1
    by_nlm(function(p) {
      size <- p[5]
      eta <- drop(X %*% p[-5])
      mean <- exp(eta)
      logs <- log(size + mean)
      ratio <- (y + size) / (size + mean)
      cost <- sum((y + size) * logs - y * eta) - n * size * log(size) - sum(exceeding * log(size + k))
      by_size <- sum(logs + ratio) - n * (log(size) + 1) - sum(exceeding / (size + k))
      attr(cost, "gradient") <- c((ratio * mean - y) %*% X, by_size)
      cost
    })
  },
  maria = function(y) {
    by_nlm(function(p) {
      mean <- X %*% p
      sum(mean - y - y * log(mean / y))
    })
  }
)
# A singular Hessian costs one replicate, and not the study.
safe_fit <- if (name %in% c("mixture", "student_t", "gev")) {
  function(x) tryCatch(fit(x), error = function(error) rep(NA, 2 * p))
} else {
  fit
}

means <- switch(name,
  logistic = plogis(drop(X %*% truth)),
  negative_binomial = exp(drop(X %*% truth[-5])),
  maria = drop(X %*% truth)
)
draw <- switch(name,
  beta = function() rbeta(n, truth[1], truth[2]),
  weibull = function() rweibull(n, truth[2], truth[1]),
  mixture = function() {
    second <- runif(n) > truth[1]
    rnorm(n, truth[2 + second], truth[4 + second])
  },
  logistic = function() as.numeric(runif(n) < means),
  student_t = function() truth[1] + truth[2] * rt(n, truth[3]),
  gev = function() truth[1] + truth[2] * expm1(-truth[3] * log(rexp(n))) / truth[3],
  negative_binomial = function() rnbinom(n, truth[5], mu = means),
  maria = function() rpois(n, means)
)

fits <- apply(samples, 1, safe_fit)

set.seed(1)
count <- covered <- 0
started <- proc.time()
while (count < most_replicates && (proc.time() - started)[[3]] < most_seconds) {
  for (i in seq_len(nrow(samples))) {
    result <- safe_fit(if (simulate) draw() else samples[i, ])
    covered <- covered + (abs(result[1:p] - truth) < 1.96 * result[p + 1:p])
  }
  count <- count + nrow(samples)
}
seconds <- (proc.time() - started) / count
