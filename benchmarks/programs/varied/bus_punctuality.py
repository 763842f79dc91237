"""Bus tracking records in pandas: missing stops, headways, bunching and a model of delay."""

import pandas as pd


def run(np, routes=24, days=28, trips=54, stops=22):
    rng = np.random.default_rng(37)
    route, day, trip, stop = np.indices((routes, days, trips, stops)).reshape(4, -1)
    planned = 360 + 18 * trip + 2 * stop + route % 7
    rain = rng.gamma(0.5, 3.0, days)
    rush = np.exp(-(((planned - 490) / 60) ** 2)) + np.exp(-(((planned - 1050) / 80) ** 2))
    lost = rng.normal(0.05 + 0.4 * rush + 0.02 * rain[day], 0.7)
    delay = lost.reshape(-1, stops).cumsum(axis=1).ravel()
    delay[(rng.random(delay.size) < 0.03) & (stop > 0)] = np.nan
    log = pd.DataFrame(
        {
            "route": route,
            "day": day,
            "trip": trip,
            "stop": stop,
            "planned": planned,
            "delay": delay,
            "boarding": rng.poisson(2 + 5 * rush),
        }
    )
    log["delay"] = log.groupby(["route", "day", "trip"])["delay"].ffill()
    log["actual"] = log["planned"] + log["delay"]
    log["headway"] = log.groupby(["route", "day", "stop"])["actual"].diff().abs()
    log["hour"] = log["planned"] // 60
    log["on_time"] = log["delay"].between(-1, 5)
    log = log.join(pd.Series(rain, name="rain"), on="day").dropna()
    table = log.pivot_table(index="route", columns="hour", values="on_time", aggfunc="mean")
    log["square"] = np.square(log["headway"])
    sums = log.groupby("stop")[["square", "headway"]].sum()
    waiting = 0.5 * sums["square"] / sums["headway"]
    worst = log.groupby("hour")["delay"].quantile(0.9)
    design = np.column_stack(
        [np.ones(len(log)), log["stop"], log["rain"] * log["stop"], np.log1p(log["boarding"])]
    )
    effects = np.linalg.lstsq(design, log["delay"].to_numpy(), rcond=None)[0]
    felt = np.average(np.maximum(log["delay"].to_numpy(), 0), weights=log["boarding"].to_numpy())
    return {
        "on_time": table.to_numpy(),
        "waiting": waiting.to_numpy(),
        "worst": worst.to_numpy(),
        "effects": effects,
        "felt": felt,
        "bunched": int((log["headway"] < 9).sum()),
    }
