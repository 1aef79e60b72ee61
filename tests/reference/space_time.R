# Writes space_time.json: answers of gstat and GpGp, and the tables that they are for.
suppressMessages({library(sp); library(spacetime); library(gstat); library(GpGp)})
set.seed(1)
stations <- data.frame(x = round(runif(12, 0, 10), 3), y = round(runif(12, 0, 10), 3))
d <- merge(stations, data.frame(day = 0:4))
d$z <- round(sin(d$x / 2 + d$day / 3) + rnorm(nrow(d), sd = 0.4), 3)
d$h <- round(runif(nrow(d), 0, 10), 3)
new <- data.frame(x = c(2, 5.5, 8, 3), y = c(3, 5, 1, 9), day = c(0.5, 2, 3.25, 7), h = 1:4)
origin <- as.POSIXct("2020-01-01", tz = "UTC")
as_st <- function(t) STIDF(SpatialPoints(t[c("x", "y")]), origin + t$day * 86400, t["h"])
observed <- as_st(d)
observed$z <- d$z
models <- list(
  metric = vgmST("metric", joint = vgm(1.2, "Exp", 4), stAni = 2),
  separable = vgmST("separable", space = vgm(1, "Sph", 6), time = vgm(1, "Exp", 2), sill = 1.2),
  product_sum = vgmST("productSum", space = vgm(0.5, "Sph", 6), time = vgm(0.4, "Exp", 2), k = 3),
  sum_metric = vgmST("sumMetric", space = vgm(0.5, "Sph", 6), time = vgm(0.4, "Exp", 2),
                     joint = vgm(1.2, "Exp", 4), stAni = 2)
)
kriged <- lapply(models, function(model) {
  attr(model, "temporal unit") <- "days"
  krigeST(z ~ 1, observed, as_st(new), model, computeVar = TRUE)@data
})
tilted <- krige(z ~ 1, ~ x + y + h, d, new, vgm(1, "Exp", 6, anis = c(40, 25, 15, 0.5, 0.2)),
                debug.level = 0)

loglik <- function(covariance) {
  -(determinant(covariance)$modulus[1] + sum(d$z * solve(covariance, d$z)) + nrow(d) * log(2 * pi)) / 2
}
sites <- as.matrix(d[c("x", "y", "day")])
gpgp <- list(
  spacetime = loglik(matern_spacetime(c(1.2, 4, 2, 1.5, 0.1), sites)),
  spheretime = loglik(exponential_spheretime(c(1.2, 0.05, 2, 0.1), sites)),
  varying = loglik(exponential_nonstat_var(c(1.2, 4, 0.1, 0.05), cbind(sites[, 1:2], d$h - mean(d$h))))
)
jsonlite::write_json(
  list(data = d, new = new, kriged = kriged, tilted = tilted[c("var1.pred", "var1.var")],
       gpgp = gpgp),
  "space_time.json", digits = NA, dataframe = "columns", auto_unbox = TRUE, na = "null"
)
