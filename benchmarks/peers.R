# The benchmark's tasks in the R peers.
# Usage: Rscript peers.R PACKAGE TASK FOLDER COUNT SECONDS, as benchmarks/worker.py.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))
points <- function(table) cbind(table$x, table$y)
extent <- function(table) sqrt(diff(range(table$x))^2 + diff(range(table$y))^2)
known <- function() vgm(1, "Exp", 0.1, 0.1)

geor_likfit <- function(data, z = data$z, ...) {
  likfit(
    coords = points(data), data = z, trend = trend.spatial(~a, data), messages = FALSE,
    ini.cov.pars = c(var(data$z) / 2, extent(data) / 15), nugget = var(data$z) / 10, ...
  )
}

geor_fit <- function(data, ..., free_smoothness = FALSE) {
  fit <- geor_likfit(data, fix.kappa = !free_smoothness, ...)
  c(fit$loglik, fit$sigmasq, fit$phi, if (free_smoothness) fit$kappa, fit$tausq)
}

spmodel_fit <- function(data, family, ...) {
  fit <- splm(z ~ a, data, family, xcoord = x, ycoord = y, estmethod = "ml", ...)
  c(logLik(fit), coef(fit, type = "spcov")[c("de", "range", "ie")])
}

gpgp_fit <- function(data, design, family) {
  fit_model(data$z, points(data), design, family, m_seq = c(10, 30), silent = TRUE)
}

gpgp_estimates <- function(data, family) {
  fit <- gpgp_fit(data, cbind(1, data$a), family)
  c(fit$loglik, head(fit$covparms, -1), tail(fit$covparms, 1) * fit$covparms[1])
}

gstat_krige <- function(data, targets, ...) {
  found <- krige(z ~ 1, ~ x + y, data, targets, known(), beta = 1, debug.level = 0, ...)
  c(found$var1.pred, found$var1.var)
}

gstat_cokrige <- function(data, targets, ...) {
  model <- gstat(NULL, "w", w ~ 1, ~ x + y, data = data[!is.na(data$w), ], model = known(), ...)
  model <- gstat(model, "z", z ~ 1, ~ x + y, data = data, model = known(), ...)
  model <- gstat(model, c("w", "z"), model = vgm(0.8, "Exp", 0.1, 0.08))
  found <- predict(model, targets, debug.level = 0)
  c(found$w.pred, found$w.var, found$z.pred, found$z.var, found$cov.w.z)
}

gstat_indicators <- function(data, targets, ...) {
  c(sapply(quantile(data$z, 1:9 / 10), function(threshold) {
    data$i <- 1 * (data$z <= threshold)
    model <- fit.variogram(variogram(i ~ 1, ~ x + y, data), vgm(NA, "Exp", NA, NA))
    krige(i ~ 1, ~ x + y, data, targets, model, debug.level = 0, ...)$var1.pred
  }))
}

tasks <- list(
  gstat_cokrige = function(data, targets) gstat_cokrige(data, targets),
  gstat_cokrige_local = function(data, targets) gstat_cokrige(data, targets, nmax = 30),
  gstat_indicators = function(data, targets) gstat_indicators(data, targets),
  gstat_indicators_local = function(data, targets) gstat_indicators(data, targets, nmax = 30),
  spBayes_count_posterior = function(data, targets) {
    rate <- log(data$count / data$seconds)
    fit <- spGLM(
      count ~ 1, "poisson", data$seconds, data, coords = points(data), cov.model = "exponential",
      starting = list(beta = mean(rate), phi = 0.01, sigma.sq = 0.3, w = rate - mean(rate)),
      tuning = list(beta = 0.001, phi = 0.3, sigma.sq = 0.1, w = 0.02),
      priors = list("beta.Flat", phi.Unif = c(1 / 2000, 1 / 20), sigma.sq.IG = c(2, 0.3)),
      amcmc = list(n.batch = 100, batch.length = 50, accept.rate = 0.43), verbose = FALSE
    )
    kept <- fit$p.beta.theta.samples[-(1:1000), ]
    c(kept[, "sigma.sq"], 1 / kept[, "phi"], kept[, 1])
  },
  geoR_ml = function(data, targets) geor_fit(data, cov.model = "exponential"),
  geoR_ml_matern = function(data, targets) geor_fit(data, cov.model = "matern", free_smoothness = TRUE),
  geoR_ml_anisotropic = function(data, targets) geor_fit(data, fix.psiA = FALSE, fix.psiR = FALSE),
  geoR_ml_boxcox = function(data, targets) geor_fit(data, exp(data$z), lambda = 0, fix.lambda = FALSE),
  geoR_envelope = function(data, targets) {
    sites <- as.geodata(data[c("x", "y", "z")])
    binned <- variog(sites, breaks = seq(0, extent(data) / 3, length = 16), messages = FALSE)
    with(variog.mc.env(sites, obj.variog = binned, messages = FALSE), (v.lower + v.upper) / 2)
  },
  geoR_conditional = function(data, targets) {
    model <- krige.control(
      trend.d = trend.spatial(~a, data), trend.l = trend.spatial(~a, targets),
      cov.model = "exponential", cov.pars = c(1, 0.1), nugget = 0.1
    )
    found <- krige.conv(
      coords = points(data), data = data$z, locations = points(targets), krige = model,
      output = output.control(n.predictive = 100, messages = FALSE)
    )
    mean(apply(found$simulations, 1, var))
  },
  mgcv_smooths = function(data, targets) {
    fit <- gamm(
      z ~ s(a, bs = "cr") + s(b, bs = "cr"), data = data, method = "REML",
      correlation = corExp(c(0.1, 0.1), ~ x + y, nugget = TRUE)
    )
    c(fitted(fit$gam))
  },
  spmodel_ml = function(data, targets) spmodel_fit(data, "exponential"),
  spmodel_ml_spherical = function(data, targets) spmodel_fit(data, "spherical"),
  spmodel_ml_anisotropic = function(data, targets) spmodel_fit(data, "exponential", anisotropy = TRUE),
  gstat_classical = function(data, targets) {
    binned <- variogram(z ~ 1, ~ x + y, data, cutoff = extent(data) / 3)
    with(fit.variogram(binned, vgm(NA, "Sph", NA, NA)), c(psill[2], range[2], psill[1]))
  },
  gstat_directions = function(data, targets) {
    variogram(z ~ a, ~ x + y, data, cutoff = extent(data) / 3, alpha = 45 * 0:3)$gamma
  },
  gstat_idw = function(data, targets) idw(z ~ 1, ~ x + y, data, targets, debug.level = 0)$var1.pred,
  gstat_blocks = function(data, targets) {
    nodes <- expand.grid(x = (1:4 - 2.5) * 0.005, y = (1:4 - 2.5) * 0.005)
    found <- krige(z ~ a, ~ x + y, data, targets, known(), block = nodes, debug.level = 0)
    c(found$var1.pred, found$var1.var)
  },
  gstat_conditional = function(data, targets) {
    found <- krige(z ~ a, ~ x + y, data, targets, known(), nsim = 100, nmax = 30, debug.level = 0)
    mean(apply(found[-(1:2)], 1, var))
  },
  GpGp_unconditional = function(data, targets) {
    cells <- as.matrix(expand.grid(1:300, 1:300) - 0.5) / 300
    shuffled <- order_maxmin(cells)
    near <- find_ordered_nn(cells[shuffled, ], 30)
    root <- vecchia_Linv(c(1, 0.1, 0), "exponential_isotropic", cells[shuffled, ], near)
    mean(replicate(10, diff(matrix(fast_Gp_sim_Linv(root, near)[order(shuffled)], 300))^2))
  },
  GpGp_vecchia = function(data, targets) gpgp_estimates(data, "exponential_isotropic"),
  GpGp_vecchia_matern = function(data, targets) gpgp_estimates(data, "matern_isotropic"),
  GpGp_satellite = function(data, targets) {
    fit <- gpgp_fit(data, cbind(1, points(data)), "exponential_isotropic")
    predictions(fit, points(targets), cbind(1, points(targets)))
  },
  GpGp_jason3 = function(data, targets) {
    sites <- function(table) cbind(points(table), table$time)
    fit <- fit_model(data$z, sites(data), NULL, "exponential_spheretime", m_seq = c(10, 30), silent = TRUE)
    predictions(fit, sites(targets), matrix(1, nrow(targets)))
  },
  gstat_krige_in_time = function(data, targets) {
    located <- function(table) {
      spacetime::STIDF(sp::SpatialPoints(points(table)), .POSIXct(86400 * table$day, "UTC"), table)
    }
    model <- vgmST("metric", joint = vgm(1, "Exp", 0.1), stAni = 0.02)
    attr(model, "temporal unit") <- "days"
    # Its variances need a matrix of targets by targets, so they go in pieces.
    pieces <- split(targets, seq_len(nrow(targets)) %/% 2500)
    found <- do.call(rbind, lapply(pieces, function(piece) {
      kriged <- krigeST(z ~ 1, located(data), located(piece), model, computeVar = TRUE)@data
      kriged[order(order(piece$day)), c("var1.pred", "var1.var")]
    }))
    c(found$var1.pred, found$var1.var)
  },
  glmmTMB_tweedie = function(data, targets) {
    data$site <- numFactor(data$x, data$y)
    data$all <- factor(1)
    fit <- glmmTMB(density ~ depth_scaled + I(depth_scaled^2) + exp(site + 0 | all), data, family = tweedie())
    c(sigma(fit), family_params(fit))
  },
  gstat_krige = function(data, targets) gstat_krige(data, targets),
  gstat_krige_local = function(data, targets) gstat_krige(data, targets, nmax = 30),
  gstat_variogram = function(data, targets) {
    variogram(z ~ a, ~ x + y, data, cutoff = extent(data) / 3)$gamma
  },
  gstat_leave_one_out = function(data, targets) {
    found <- krige.cv(z ~ a, ~ x + y, data, known(), verbose = FALSE)
    c(found$var1.pred, found$var1.var)
  },
  spBayes_posterior = function(data, targets) {
    spread <- var(data$z)
    fit <- spLM(
      z ~ a, data, coords = points(data), cov.model = "exponential", verbose = FALSE,
      starting = list(phi = 15 / extent(data), sigma.sq = spread / 2, tau.sq = spread / 10),
      priors = list(
        phi.Unif = c(1, 150) / extent(data),
        sigma.sq.IG = c(2, spread / 2), tau.sq.IG = c(2, spread / 10)
      ),
      tuning = list(phi = 0.1, sigma.sq = 0.05, tau.sq = 0.15), n.samples = 10000
    )
    kept <- fit$p.theta.samples[-(1:1000), ]
    c(kept[, "sigma.sq"], 1 / kept[, "phi"], kept[, "tau.sq"])
  }
)

task <- tasks[[paste(arguments[1], arguments[2], sep = "_")]]
path <- function(name, index) file.path(arguments[3], sprintf("%s%d.csv", name, index))
spent <- 0
for (index in seq_len(as.integer(arguments[4])) - 1) {
  data <- read.csv(path("data", index))
  targets <- read.csv(path("targets", index))
  began <- Sys.time()
  answer <- task(data, targets)
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  writeLines(sprintf("%.17g", c(seconds, answer)), path(arguments[1], index))
  spent <- spent + seconds
  if (spent > as.numeric(arguments[5])) break
}
