"""Station data in pandas: NaNs, quantiles, groupby and datetimes."""

import pandas as pd


def run(np, n=500_000):
    rng = np.random.default_rng(0)
    time = pd.date_range("2020-01-01", periods=n, freq="2min")
    temp = 10 + 8 * np.sin(2 * np.pi * np.arange(n) / (720 * 365)) + rng.normal(0, 2, n)
    temp[rng.random(n) < 0.05] = np.nan
    df = pd.DataFrame(
        {"temp": temp, "wind": rng.gamma(2, 2, n), "station": rng.choice(["a", "b", "c"], n)},
        index=time,
    )
    lo, hi = np.nanpercentile(df["temp"], [1, 99])
    df["clipped"] = df["temp"].clip(lo, hi)
    df["logwind"] = np.log1p(df["wind"])
    df["chill"] = np.where(df["wind"] > 5, df["temp"] - 0.7 * df["wind"], df["temp"])
    df["kind"] = np.where(df["temp"] > 15, "warm", "cold")
    df["z"] = df.groupby("station")["temp"].transform(lambda s: (s - np.nanmean(s)) / np.nanstd(s))
    df.loc[np.abs(df["z"]) > 3, "temp"] = np.nan
    df["hours"] = (df.index - df.index[0]) / np.timedelta64(1, "h")
    monthly = df["temp"].resample("MS").agg(["mean", "std", "count"])
    spread = df.groupby("station")["wind"].agg(np.ptp)
    bands = df.groupby(pd.cut(df["wind"], np.linspace(0, 20, 6)), observed=False)["chill"].quantile(
        0.9
    )
    ok = np.isfinite(df["temp"])
    trend = np.polyfit(df.loc[ok, "hours"], df.loc[ok, "temp"], 1)
    days = np.arange("2020-01-01", "2020-02-01", dtype="datetime64[D]")
    daily = df["temp"].resample("D").mean().reindex(days)
    return {
        "monthly": monthly.to_numpy(),
        "spread": spread.to_numpy(),
        "bands": bands.to_numpy(),
        "trend": trend,
        "daily": daily.to_numpy(),
        "warm": int((df["kind"] == "warm").sum()),
        "describe": df.describe().to_numpy(),
    }
