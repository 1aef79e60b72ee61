# Writes conversions.json: ordinary kriging by gstat and geoR under each model that mbgeo converts.
suppressMessages({library(gstat); library(geoR)})
set.seed(1)
sites <- round(data.frame(x = runif(12), y = runif(12), h = runif(12), z = rnorm(12)), 3)
new <- rbind(round(data.frame(x = runif(2), y = runif(2), h = runif(2)), 3), sites[1, 1:3])

json <- function(v) {
  if (is.list(v)) return(paste0("{", toString(sprintf('"%s": %s', names(v), sapply(v, json))), "}"))
  items <- if (is.numeric(v)) sprintf("%.12g", v) else sprintf('"%s"', v)
  if (length(v) == 1) items else paste0("[", toString(items), "]")
}
by_gstat <- function(model, locations = ~x + y) {
  found <- krige(z ~ 1, locations, sites, new, model, debug.level = 0)
  list(mean = found$var1.pred, variance = found$var1.var)
}
gstat_case <- function(...) {
  given <- list(psill = 2, ...)
  solid <- length(given$anis) == 5
  json(c(list(given = given), by_gstat(do.call(vgm, given), if (solid) ~x + y + h else ~x + y)))
}
geor_case <- function(model, kappa = 0.5, aniso = c(0.5, 2.5)) {
  control <- krige.control(cov.model = model, cov.pars = c(2, 0.4), nugget = 0.1, kappa = kappa,
                           aniso.pars = aniso)
  found <- krige.conv(coords = sites[1:2], data = sites$z, locations = new[1:2, 1:2],
                      krige = control, output = output.control(messages = FALSE))
  given <- list(cov_model = model, cov_pars = c(2, 0.4), nugget = 0.1, kappa = kappa,
                aniso_pars = aniso)
  json(list(given = given, mean = found$predict, variance = found$krige.var))
}

tilted <- c(30, 0.4)
gstat <- c(
  sapply(c("Exp", "Sph", "Gau", "Cir", "Mat", "Ste", "Bes", "Exc", "Hol", "Wav"), function(model)
    gstat_case(model = model, range = 0.6, nugget = 0.1, kappa = 1.5, anis = tilted)),
  gstat_case(model = "Pow", range = 1.5, nugget = 0.1),
  gstat_case(model = "Lin", range = 0, nugget = 0.1),
  gstat_case(model = "Exp", range = 0.6, Err = 0.2),
  gstat_case(model = "Exp", range = 0.6, anis = c(30, 0, 0, 0.4, 0.2))
)
geor <- c(
  sapply(c("exponential", "gaussian", "spherical", "circular", "cubic", "wave", "matern",
           "powered.exponential", "stable", "cauchy"), geor_case, kappa = 1.5),
  geor_case("exponential", aniso = c(0, 1))
)
nested <- vgm(1, "Sph", 0.5, anis = c(120, 0.5), add.to = vgm(2, "Exp", 0.3, 0.1))
lines <- function(items) paste0("[\n", paste(items, collapse = ",\n"), "\n]")
writeLines(sprintf(
  '{"source": "gstat %s, geoR %s",\n"sites": %s,\n"new": %s,\n"gstat": %s,\n"geor": %s,\n"nested": %s}',
  packageVersion("gstat"), packageVersion("geoR"), json(sites), json(new), lines(gstat), lines(geor),
  json(c(list(given = as.list(nested)), by_gstat(nested)))
), "conversions.json")
