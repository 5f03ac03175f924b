"""Arrays, dtypes, errors, limits and LAPACK: what every other room stands on."""
