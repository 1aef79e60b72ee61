# Writes trend.json: answers of mgcv, nlme, emmeans and lmerTest, and the tables that they are for.
suppressMessages({library(mgcv); library(nlme); library(emmeans); library(lmerTest); library(glmmTMB)})
set.seed(1)
n <- 160
d <- data.frame(x = runif(n), y = runif(n), a = rexp(n), b = runif(n), day = runif(n, 0, 365))
d$f <- factor(sample(c("p", "q"), n, TRUE))
d$g <- factor(sample(c("k", "l", "m"), n, TRUE))
d$lab <- factor(sample(letters[1:8], n, TRUE))
field <- drop(t(chol(0.4 * exp(-as.matrix(dist(d[1:2])) / 0.15))) %*% rnorm(n))
d$z <- log1p(3 * d$a) + sin(6 * d$b) + field + rnorm(n, sd = 0.3)
d$w <- sin(6 * d$b) * (d$f == "p") + cos(2 * pi * d$day / 365) + rnorm(n, sd = 0.3)
d$v <- 0.3 * (d$g == "l") + 0.4 * (d$f == "q") * (d$g == "m") + 0.2 * d$a + field + rnorm(n, sd = 0.3)
d$u <- (0.5 + rnorm(8, sd = 0.6)[d$lab]) * d$b + rnorm(8)[d$lab] + rnorm(n, sd = 0.3)
d$count <- rpois(n, exp(1 + sin(6 * d$b)))
d$spatial <- rpois(n, exp(2 + 0.5 * d$b + field))
d[1:5] <- round(d[1:5], 4)
d[c("z", "w", "v", "u")] <- round(d[c("z", "w", "v", "u")], 4)
new <- data.frame(a = c(0.1, 1, 3, 9), b = c(-0.2, 0.3, 0.7, 0.95), day = c(5, 100, 200, 360),
                  f = factor(c("p", "q", "p", "q")))
for (v in c("a", "b")) {
  new[[paste0(v, 1)]] <- new[[v]] / sd(d[[v]])
  d[[paste0(v, 1)]] <- d[[v]] / sd(d[[v]])
}
curve <- function(m) {
  p <- predict(m, new, se.fit = TRUE)
  list(fit = c(p$fit), se = c(p$se.fit), edf = c(summary(m)$edf), p = c(summary(m)$s.pv))
}
space <- corExp(c(0.15, 0.2), ~ x + y, nugget = TRUE)
mixed <- function(method) {
  m <- gamm(z ~ s(a, bs = "cr") + s(b, bs = "cr"), data = d, correlation = space, method = method)
  c(curve(m$gam), list(loglik = c(logLik(m$lme)),
    range = coef(m$lme$modelStruct$corStruct, unconstrained = FALSE)[[1]]))
}
held <- gls(v ~ f * g + a, d, corExp(c(0.15, 0.2), ~ x + y, nugget = TRUE, fixed = TRUE))
means <- emmeans(held, ~g, mode = "df.error", df = n - 7)
slopes <- lmer(u ~ b + (b || lab), d)
d$site <- numFactor(d$x, d$y); d$all <- factor(1)
reml <- glmmTMB(spatial ~ b + exp(site + 0 | all), d, poisson, REML = TRUE)
answers <- list(
  reml = mixed("REML"), ml = mixed("ML"),
  by = curve(gam(w ~ f + s(b, by = f, bs = "cr") + s(day, bs = "cc", k = 11), data = d,
                 knots = list(day = seq(0, 365, length = 11)), method = "REML")),
  surface = curve(gam(z ~ s(a1, b1), data = d, method = "REML")),
  poisson = curve(gam(count ~ s(b, bs = "cr"), poisson, d, method = "REML")),
  gls = list(variance = sigma(held)^2, table = unname(summary(held)$tTable),
             anova = anova(held, type = "marginal"), means = as.data.frame(means),
             pairs = as.data.frame(summary(pairs(means), infer = TRUE))),
  slopes = list(loglik = c(logLik(slopes)), variances = as.data.frame(VarCorr(slopes))$vcov,
                table = unname(coef(summary(slopes, ddf = "Kenward-Roger")))),
  family_reml = list(coefficients = unname(fixef(reml)$cond), theta = exp(getME(reml, "theta")),
                     loglik = c(logLik(reml))),
  table = d[1:14], new = new[1:4]
)
writeLines(jsonlite::toJSON(answers, digits = 10, auto_unbox = TRUE, dataframe = "columns"), "trend.json")
