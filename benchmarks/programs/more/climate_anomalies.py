"""Monthly anomalies, trends and area means of a gridded record with gaps."""


def run(np, years=30, rows=90, columns=180):
    rng = np.random.default_rng(0)
    months, latitude = np.arange(12 * years), np.deg2rad(np.linspace(-89, 89, rows))
    season = np.sin(2 * np.pi * months / 12)[:, None, None] * np.sin(latitude)[:, None]
    heat = (
        15
        + 10 * season
        + 0.002 * months[:, None, None]
        + rng.normal(size=(12 * years, rows, columns))
    )
    heat[rng.random(heat.shape) < 0.02] = np.nan
    by_year = heat.reshape(years, 12, rows, columns)
    anomaly = (by_year - np.nanmean(by_year, axis=0)).reshape(heat.shape)
    time = (months - months.mean())[:, None, None]
    trend = np.nansum(anomaly * time, 0) / np.sum(time**2 * ~np.isnan(anomaly), 0)
    weights = np.cos(latitude)[:, None] * np.isfinite(anomaly)
    series = np.nansum(anomaly * weights, (1, 2)) / weights.sum((1, 2))
    extremes = (np.abs(anomaly) > 2 * np.nanstd(anomaly, axis=0)).sum(0)
    return trend, np.convolve(series, np.ones(12) / 12, "valid"), extremes
